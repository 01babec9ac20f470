//! Steps over an unlimited number of registers, in blocks that are in reverse postorder.

use anyhip_ir::{Type, WaveSize};
use cranelift_entity::{PrimaryMap, SecondaryMap, entity_impl};
use smallvec::SmallVec;

use crate::{
    frame::{ROW, Stop},
    steps::Handler,
};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Register(u32);
entity_impl!(Register);

/// What kind of slot a register needs. Slots of different classes never overlap.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Class {
    /// A scalar at this offset, which no step of the body writes. An invariant one is the same for every wave.
    Fixed { offset: u32, invariant: bool },
    /// A uniform value or a mask.
    Scalar,
    /// 32 bits for each lane.
    Narrow,
    /// 64 bits for each lane.
    Wide,
}

impl Class {
    /// The type of a lane, unless it is a scalar.
    pub fn lane_type(self) -> Option<Type> {
        match self {
            Class::Narrow => Some(Type::B32),
            Class::Wide => Some(Type::B64),
            Class::Fixed { .. } | Class::Scalar => None,
        }
    }

    pub fn row_bytes(self) -> u32 {
        self.lane_type().map_or(0, |ty| ty.bits() / 8 * ROW as u32)
    }
}

#[derive(Clone, Copy)]
pub struct Operand {
    pub register: Register,
    /// How much further on the second row's part is.
    pub stride: u32,
}

impl Operand {
    /// A scalar, or all rows of a register at once.
    pub fn whole(register: Register) -> Self {
        Self { register, stride: 0 }
    }
}

/// How a step is run, and what may be done to it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// Once, on scalars, with a result that depends on nothing else.
    Scalar,
    /// For each row, reading a lane's operands before writing its result, which is not a scalar.
    Lanewise,
    /// Once; results are apart from operands.
    Once,
    /// For each row; results are apart from operands.
    EachRow,
}

pub struct Step {
    pub handler: Handler,
    pub kind: Kind,
    /// The results come last.
    pub operands: SmallVec<[Operand; 4]>,
    pub results: usize,
    pub has_effect: bool,
}

impl Step {
    pub fn reads(&self) -> impl Iterator<Item = Register> {
        self.operands[..self.operands.len() - self.results].iter().map(|operand| operand.register)
    }

    pub fn writes(&self) -> impl Iterator<Item = Register> {
        self.operands[self.operands.len() - self.results..].iter().map(|operand| operand.register)
    }
}

pub struct Edge {
    pub target: usize,
    /// One for each phi of the target.
    pub sources: Vec<Register>,
}

pub enum Exit {
    Jump(Edge),
    /// On whether the mask has any lane.
    Branch {
        mask: Register,
        any: Edge,
        none: Edge,
    },
    Stop(Stop),
}

impl Exit {
    pub fn edges(&self) -> impl Iterator<Item = &Edge> {
        let edges = match self {
            Exit::Jump(edge) => [Some(edge), None],
            Exit::Branch { any, none, .. } => [Some(any), Some(none)],
            Exit::Stop(_) => [None, None],
        };
        edges.into_iter().flatten()
    }

    pub fn reads(&self) -> impl Iterator<Item = Register> {
        let mask = if let Exit::Branch { mask, .. } = self { Some(*mask) } else { None };
        self.edges().flat_map(|edge| edge.sources.iter().copied()).chain(mask)
    }
}

pub struct Block {
    pub phis: Vec<Register>,
    pub steps: Vec<Step>,
    pub exit: Exit,
}

pub struct Code {
    pub wave: WaveSize,
    pub classes: PrimaryMap<Register, Class>,
    pub invariants: Vec<u64>,
    pub prologue: Vec<Step>,
    pub blocks: Vec<Block>,
}

impl Code {
    pub fn rows(&self) -> u32 {
        self.wave.lanes() / ROW as u32
    }

    /// Drops the steps whose work was folded into all of their users.
    pub fn remove_unused(&mut self) {
        let mut used = SecondaryMap::<Register, bool>::with_capacity(self.classes.len());
        self.blocks.iter().flat_map(|block| block.exit.reads()).for_each(|register| used[register] = true);
        for steps in self.blocks.iter_mut().rev().map(|block| &mut block.steps).chain([&mut self.prologue]) {
            steps.reverse();
            steps.retain(|step| {
                let needed = step.has_effect || step.writes().any(|register| used[register]);
                step.reads().for_each(|register| used[register] |= needed);
                needed
            });
            steps.reverse();
        }
    }
}
