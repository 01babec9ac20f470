//! A kernel's control-flow graph and instructions, in arrays with small indices.

use std::ops::{Index, IndexMut};

use cranelift_entity::{PrimaryMap, entity_impl};
use smallvec::SmallVec;

use crate::{Binary, Op, Type};

/// An instruction, and the value it gives.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Value(u32);
entity_impl!(Value, "v");

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Block(u32);
entity_impl!(Block, "b");

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum WaveSize {
    W32,
    W64,
}

impl WaveSize {
    pub const fn lanes(self) -> u32 {
        self.mask_type().bits()
    }

    /// The integer with a bit for each lane.
    pub const fn mask_type(self) -> Type {
        match self {
            WaveSize::W32 => Type::B32,
            WaveSize::W64 => Type::B64,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Inst {
    pub op: Op,
    pub ty: Type,
    pub args: SmallVec<[Value; 4]>,
    /// The address in the code object of the machine instruction that this came from.
    pub origin: u32,
}

/// Why a kernel ended its launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[repr(u32)]
pub enum Trap {
    #[error("it aborted or failed an assertion")]
    Abort = 1,
    #[error("it jumped to an address that starts no function")]
    BadJump = 2,
    #[error("it reached an illegal instruction")]
    IllegalInstruction = 3,
}

impl Trap {
    pub fn from_code(code: u32) -> Option<Trap> {
        [Trap::Abort, Trap::BadJump, Trap::IllegalInstruction].into_iter().find(|&trap| trap as u32 == code)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Terminator {
    Jump(Block),
    /// On a uniform `Bool`, to two different blocks.
    Branch {
        condition: Value,
        then: Block,
        otherwise: Block,
    },
    /// The wave ends.
    #[default]
    Return,
    Trap(Trap),
}

impl Terminator {
    pub fn successors(self) -> impl DoubleEndedIterator<Item = Block> {
        let targets = match self {
            Terminator::Jump(target) => [Some(target), None],
            Terminator::Branch { then, otherwise, .. } => [Some(then), Some(otherwise)],
            Terminator::Return | Terminator::Trap(_) => [None, None],
        };
        targets.into_iter().flatten()
    }

    pub fn condition(self) -> Option<Value> {
        match self {
            Terminator::Branch { condition, .. } => Some(condition),
            _ => None,
        }
    }

    pub fn map_condition(mut self, map: impl FnOnce(Value) -> Value) -> Self {
        if let Terminator::Branch { condition, .. } = &mut self {
            *condition = map(*condition);
        }
        self
    }

    pub fn map_targets(self, mut map: impl FnMut(Block) -> Block) -> Self {
        match self {
            Terminator::Jump(target) => Terminator::Jump(map(target)),
            Terminator::Branch { condition, then, otherwise } => {
                Terminator::Branch { condition, then: map(then), otherwise: map(otherwise) }
            }
            end => end,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct BlockData {
    pub predecessors: SmallVec<[Block; 2]>,
    /// All take their values at once, on the edge into the block.
    pub phis: Vec<Value>,
    pub body: Vec<Value>,
    pub terminator: Terminator,
}

impl BlockData {
    pub fn values(&self) -> impl DoubleEndedIterator<Item = Value> + '_ {
        self.phis.iter().chain(&self.body).copied()
    }

    /// Which operand of this block's phis arrives from `predecessor`.
    pub fn edge_from(&self, predecessor: Block) -> usize {
        self.predecessors.iter().position(|&block| block == predecessor).expect("an edge has a predecessor entry")
    }

    /// The edge that came from `old` comes from `new`, and its phi operands stay.
    pub fn replace_predecessor(&mut self, old: Block, new: Block) {
        let edge = self.edge_from(old);
        self.predecessors[edge] = new;
    }
}

/// One kernel, with all that it calls. The graph may be irreducible, and `insts` may hold entries that no block lists.
#[derive(Clone, Debug)]
pub struct Function {
    pub name: String,
    pub wave: WaveSize,
    /// The size of the argument block, hidden arguments included.
    pub argument_bytes: u32,
    pub blocks: PrimaryMap<Block, BlockData>,
    pub insts: PrimaryMap<Value, Inst>,
}

impl Function {
    /// No edge leads here.
    pub const ENTRY: Block = Block(0);

    pub fn new(name: impl Into<String>, wave: WaveSize, argument_bytes: u32) -> Self {
        let blocks = [BlockData::default()].into_iter().collect();
        Self { name: name.into(), wave, argument_bytes, blocks, insts: PrimaryMap::new() }
    }

    /// The same kernel and edges, with no instructions. Branch conditions are left to be replaced.
    pub(crate) fn outline(&self) -> Self {
        let blocks = self.blocks.values().map(|block| BlockData {
            predecessors: block.predecessors.clone(),
            terminator: block.terminator,
            ..BlockData::default()
        });
        Self { blocks: blocks.collect(), ..Self::new(&self.name, self.wave, self.argument_bytes) }
    }

    /// Every value that a block lists.
    pub fn values(&self) -> impl Iterator<Item = Value> + '_ {
        self.blocks.values().flat_map(BlockData::values)
    }

    pub fn contains(&self, test: impl Fn(Op) -> bool) -> bool {
        self.values().any(|value| test(self[value].op))
    }

    pub fn constant(&self, value: Value) -> Option<u64> {
        match self[value].op {
            Op::Const(bits) => Some(bits),
            _ => None,
        }
    }

    /// The operands of `value`, if it is that operation.
    pub fn operands<const N: usize>(&self, value: Value, op: Op) -> Option<[Value; N]> {
        if self[value].op == op { self[value].args[..].try_into().ok() } else { None }
    }

    /// How many times the block's loads change to another mask that is not a constant.
    pub fn load_masks(&self, block: Block) -> usize {
        let loads = self[block].body.iter().map(|&value| &self[value]).filter(|inst| matches!(inst.op, Op::Load(_)));
        let mut masks: Vec<Value> = loads.map(|inst| inst.args[0]).filter(|&it| self.constant(it).is_none()).collect();
        masks.dedup();
        masks.len()
    }

    /// An address as a base and a constant.
    pub fn split_offset(&self, address: Value) -> (Value, u64) {
        let split = |[base, offset]: [Value; 2]| Some((base, self.constant(offset)?));
        self.operands(address, Op::Binary(Binary::Add)).and_then(split).unwrap_or((address, 0))
    }

    /// Replaces each operand and branch condition.
    pub fn map_uses(&mut self, mut map: impl FnMut(Value) -> Value) {
        for block in self.blocks.values_mut() {
            for value in block.values() {
                self.insts[value].args.iter_mut().for_each(|arg| *arg = map(*arg));
            }
            block.terminator = block.terminator.map_condition(&mut map);
        }
    }

    /// Takes `from` out of the predecessors and the phis of `to`.
    pub(crate) fn remove_edge(&mut self, from: Block, to: Block) {
        let block = &mut self.blocks[to];
        let edge = block.edge_from(from);
        block.predecessors.remove(edge);
        for &phi in &block.phis {
            self.insts[phi].args.remove(edge);
        }
    }

    /// Puts a new, empty block on the edge.
    pub(crate) fn split_edge(&mut self, from: Block, to: Block) -> Block {
        let predecessors = SmallVec::from_slice(&[from]);
        let middle =
            self.blocks.push(BlockData { predecessors, terminator: Terminator::Jump(to), ..BlockData::default() });
        self[to].replace_predecessor(from, middle);
        self[from].terminator = self[from].terminator.map_targets(|target| if target == to { middle } else { target });
        middle
    }
}

impl Index<Value> for Function {
    type Output = Inst;
    fn index(&self, value: Value) -> &Inst {
        &self.insts[value]
    }
}

impl IndexMut<Value> for Function {
    fn index_mut(&mut self, value: Value) -> &mut Inst {
        &mut self.insts[value]
    }
}

impl Index<Block> for Function {
    type Output = BlockData;
    fn index(&self, block: Block) -> &BlockData {
        &self.blocks[block]
    }
}

impl IndexMut<Block> for Function {
    fn index_mut(&mut self, block: Block) -> &mut BlockData {
        &mut self.blocks[block]
    }
}
