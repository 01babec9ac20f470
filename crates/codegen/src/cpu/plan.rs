//! Chooses how many lanes run together, where it is proved that none sees another.
//!
//! Fewer than a wave's keep a loop's values in registers, and let lanes that finish early leave sooner.

use std::cell::LazyCell;

use anyhip_ir::{
    Binary, Block, Function, Op, Space, Terminator, Type, Value,
    analysis::{Dominators, Independence, Loops, are_lanes_unaware, count_back_edges},
    passes::{self, Facts},
};
use cranelift_entity::{EntitySet, SecondaryMap};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Vectors, shapes::Shapes, stretches::registers};

/// Registers that a loop needs for each part, besides those that it carries.
const TEMPORARIES: usize = 2;
/// Two vectors hide each other's latency, and more would wait longer for their slowest lane.
const DIVERGENT_PARTS: usize = 2;
/// A gather takes as long for each lane as this many scalar operations, once half of the lanes are idle.
const OPERATIONS_PER_GATHER: usize = 8;
/// The next wave overlaps with one of fewer operations than this.
const SHORT_KERNEL: usize = 100;
/// Larger regions keep the wave's width, which bounds the work for deep nests.
const MOST_BLOCKS: usize = 64;

/// A loop that runs for some parts after others.
pub struct Narrow {
    /// In reverse postorder, so the header is first.
    pub blocks: Vec<Block>,
    pub exit: Block,
    pub parts: usize,
}

/// What lies behind a branch that each lane in `mask` takes by itself, as scalar code.
pub struct Solo {
    pub mask: Value,
    /// In reverse postorder.
    pub blocks: Vec<Block>,
    pub join: Block,
}

#[derive(Default)]
pub struct Plan {
    /// By header.
    pub narrow: FxHashMap<Block, Narrow>,
    /// By the block that ends in the branch.
    pub solo: FxHashMap<Block, Solo>,
    /// The blocks of all of them, but for the headers.
    pub inner: EntitySet<Block>,
}

struct Planner<'a, F> {
    function: &'a Function,
    shapes: &'a Shapes<'a>,
    vectors: Vectors,
    dominators: Dominators,
    homes: SecondaryMap<Value, Block>,
    /// For each value that is not a vector, the blocks that use it.
    scalar_uses: SecondaryMap<Value, Vec<Block>>,
    independence: LazyCell<Independence, F>,
}

/// Whether to run two wave32s as one wave64. Two vectors are too little independent work for a core.
pub fn pairs_waves(function: &Function, facts: &Facts, vectors: Vectors) -> bool {
    let has_work = function.values().count() > SHORT_KERNEL || count_back_edges(function) > 0;
    // Each of a wave's rows has its own scalars.
    let has_long_rows = facts.group_size[0] >= 2 * vectors.lanes();
    function.wave.lanes() == 2 * vectors.lanes() && has_work && has_long_rows && passes::suits_any_width(function)
}

/// How many of a wave's parts to compute: not those of a small workgroup that hold no work-item, if no lane sees them.
pub fn live_parts(function: &Function, facts: &Facts, vectors: Vectors) -> usize {
    let lanes = facts.work_items().next_power_of_two().max(vectors.lanes());
    let is_small = lanes < function.wave.lanes() && are_lanes_unaware(function, &[]);
    ((if is_small { lanes } else { function.wave.lanes() }) / vectors.lanes()) as usize
}

pub fn plan(function: &Function, shapes: &Shapes, vectors: Vectors, dominators: Dominators, loops: &Loops) -> Plan {
    let mut bodies: SecondaryMap<Block, Vec<Block>> = SecondaryMap::new();
    let mut scalar_uses: SecondaryMap<Value, Vec<Block>> = SecondaryMap::new();
    for &block in dominators.order() {
        loops.around(block).take(MOST_BLOCKS).for_each(|header| bodies[header].push(block));
        let operands = function[block].values().flat_map(|value| function[value].args.iter().copied());
        for operand in operands.chain(function[block].terminator.condition()).filter(|&it| !shapes.is_varying(it)) {
            scalar_uses[operand].push(block);
        }
    }
    let independence = LazyCell::new(|| Independence::new(function));
    let planner = Planner { function, shapes, vectors, dominators, homes: function.homes(), scalar_uses, independence };

    let mut plan = Plan::default();
    for &header in planner.dominators.order() {
        let body = &bodies[header];
        if body.is_empty() || body.len() > MOST_BLOCKS || plan.inner.contains(header) {
            continue;
        }
        let is_free = |block: &Block| !plan.inner.contains(*block) && !plan.narrow.contains_key(block);
        if let Some((branch, solo)) = planner.solo(body).filter(|(_, solo)| solo.blocks.iter().all(is_free)) {
            plan.inner.extend(solo.blocks.iter().copied());
            plan.solo.insert(branch, solo);
        } else if let Some(narrow) = planner.narrow(body) {
            plan.inner.extend(body[1..].iter().copied());
            plan.narrow.insert(header, narrow);
        }
    }
    plan
}

impl<F: FnOnce() -> Independence> Planner<'_, F> {
    fn values<'a>(&'a self, blocks: &'a [Block]) -> impl Iterator<Item = Value> + 'a {
        blocks.iter().flat_map(|&block| self.function[block].values())
    }

    fn is_vote(&self, value: Value) -> bool {
        self.function[value].op == Op::Any
    }

    /// Whether the blocks only compute and load, and vote only on branches that a lane may take by itself.
    fn is_independent(&self, blocks: &[Block]) -> bool {
        let is_private = |value: Value| match self.function[value].op {
            Op::Load(access) => !access.coherent,
            op => op == Op::Any || op == Op::Phi || (op.is_pure() && !op.crosses_lanes()),
        };
        self.values(blocks).all(is_private)
            && !self.values(blocks).any(|value| self.is_vote(value) && self.independence.needs_vote(value))
    }

    fn narrow(&self, body: &[Block]) -> Option<Narrow> {
        let (function, shapes) = (self.function, self.shapes);
        let mut exits =
            body.iter().flat_map(|&block| function[block].terminator.successors()).filter(|to| !body.contains(to));
        let exit = exits.next().filter(|_| exits.next().is_none())?;

        let vectors = function[body[0]].phis.iter().filter(|&&phi| shapes.is_varying(phi));
        let carried: usize = vectors.map(|&phi| registers(function[phi].ty, self.vectors)).sum();
        let mut parts = 1 << (self.vectors.registers() / (carried + TEMPORARIES)).max(1).ilog2();
        let diverges = self.values(body).any(|value| self.is_vote(value) && shapes.is_varying(function[value].args[0]));
        if diverges {
            parts = parts.min(DIVERGENT_PARTS);
        }
        // Half a cache line now and the other half much later would fetch it twice.
        if self.values(body).any(|value| function[value].op.space() == Some(Space::Global) && shapes.is_varying(value))
        {
            parts = parts.max(16 / self.vectors.lanes() as usize);
        }

        // A scalar may differ from one turn to the next if it depends on which lanes are there.
        let sees_lanes = |value: Value| match function[value].op {
            Op::Load(_) => shapes.is_uniform(value) && !shapes.is_uniform(function[value].args[0]),
            op => op == Op::Any,
        };
        let escapes = |value: Value| self.scalar_uses[value].iter().any(|block| !body.contains(block));
        let is_narrower = (parts as u32) < function.wave.lanes() / self.vectors.lanes();
        (is_narrower
            && !(self.values(body).any(sees_lanes) && self.values(body).any(escapes))
            && self.is_independent(body))
        .then(|| Narrow { blocks: body.to_vec(), exit, parts })
    }

    /// For a loop in which each lane walks its own array for its own number of steps, and does little else.
    fn solo(&self, body: &[Block]) -> Option<(Block, Solo)> {
        let (function, shapes) = (self.function, self.shapes);
        let is_gather =
            |&value: &Value| matches!(function[value].op, Op::Load(_)) && shapes.is_varying(function[value].args[1]);
        let gathers: Vec<Value> = self.values(body).filter(is_gather).collect();
        let operations = body.iter().map(|&block| function[block].body.len()).sum::<usize>();
        let leaves_on_vote = |&block: &Block| {
            let terminator = function[block].terminator;
            terminator.successors().any(|to| !body.contains(&to))
                && terminator.condition().is_some_and(|it| self.is_vote(it) && shapes.is_varying(function[it].args[0]))
        };
        let is_suited = operations <= OPERATIONS_PER_GATHER * gathers.len()
            && body.iter().any(leaves_on_vote)
            && gathers.iter().any(|&gather| self.walks(function[gather].args[1], body));
        is_suited.then_some(())?;

        let mut guards = std::iter::successors(self.dominators.parent(body[0]), |&it| self.dominators.parent(it));
        let (branch, vote, then, join) = guards.find_map(|block| match function[block].terminator {
            Terminator::Branch { condition, then, otherwise } => Some((block, condition, then, otherwise)),
            _ => None,
        })?;
        let blocks = self.between(then, join).filter(|blocks| blocks.contains(&body[0]))?;
        let is_input = |&value: &Value| !blocks.contains(&self.homes[value]);
        let operands = || self.values(&blocks).flat_map(|value| function[value].args.iter().copied());
        let is_possible = self.is_vote(vote)
            && blocks.iter().all(|&block| self.dominators.dominates(then, block))
            && function[then].predecessors.iter().all(|from| *from == branch || blocks.contains(from))
            && function[join].phis.iter().all(|&phi| shapes.is_varying(phi))
            && !operands().any(|operand| is_input(&operand) && matches!(function[operand].ty, Type::Words(_)))
            && self.is_independent(&blocks)
            && self.independence.branches_per_lane(branch);
        is_possible.then(|| (branch, Solo { mask: function[vote].args[0], blocks, join }))
    }

    /// The blocks from `first` on, if all their paths come to `join`.
    fn between(&self, first: Block, join: Block) -> Option<Vec<Block>> {
        let mut blocks = vec![first];
        for next in 0..MOST_BLOCKS {
            let Some(&block) = blocks.get(next) else {
                blocks.sort_unstable_by_key(|&block| self.dominators.rank(block));
                return Some(blocks);
            };
            let terminator = self.function[block].terminator;
            terminator.successors().next()?;
            for target in terminator.successors() {
                blocks.extend((target != join && !blocks.contains(&target)).then_some(target));
            }
        }
        None
    }

    /// Whether an address moves by constants from trip to trip. The loads of a search wait for each other, and a
    /// gather hides that better; lanes that step together by more are probably side by side.
    fn walks(&self, address: Value, body: &[Block]) -> bool {
        let (mut seen, mut work, mut moves) = (FxHashSet::default(), vec![address], false);
        while let Some(value) = work.pop() {
            let inst = &self.function[value];
            if !body.contains(&self.homes[value]) || inst.ty == Type::Bool || !seen.insert(value) {
                continue;
            }
            match inst.op {
                Op::Load(_) => return false,
                Op::Phi => moves |= inst.args.iter().any(|&next| self.is_short_step(next, value)),
                _ => {}
            }
            work.extend(&inst.args);
        }
        moves
    }

    fn is_short_step(&self, next: Value, phi: Value) -> bool {
        let inst = &self.function[next];
        let is_short = |step: u64| inst.ty.signed(step).unsigned_abs() <= 16;
        match inst.op {
            Op::Select => inst.args[1..].iter().any(|&arm| self.is_short_step(arm, phi)),
            Op::Binary(Binary::Add) => {
                inst.args[0] == phi && self.function.constant(inst.args[1]).is_some_and(is_short)
            }
            _ => false,
        }
    }
}
