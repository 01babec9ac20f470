//! Does all but the last trip of a loop over a wave's lanes at once, as a scan.
//!
//! Where lanes make an atomic update of one address, the compiler has them combine their operands first, one lane at a
//! time. The loop stays, and starts with the state that it would have had before its last lane.

use crate::{
    Binary, Block, Build, Builder, Convert, Function, Input, IntCondition, Op, Terminator, Type, Unary, Value,
};

/// A loop of one block, which visits the lowest lane of `left` and takes it out, until no lane is `waiting`.
struct LaneLoop<'a> {
    function: &'a Function,
    block: Block,
    /// The edge by which it is entered.
    entry: usize,
    left: Value,
    waiting: Value,
}

enum Carried {
    /// Combines each visited lane's entry of the value.
    Total(Binary, Value),
    /// Gives each visited lane what this total was before it.
    Prefix(Value),
}

pub fn shorten_lane_loops(function: &Function) -> Function {
    let b = Builder::new(function.clone());
    for found in function.blocks.keys().filter_map(|block| LaneLoop::of(function, block)) {
        let others = function[found.block].phis.iter().filter(|&&phi| phi != found.left && phi != found.waiting);
        if let Some(carried) = others.map(|&phi| Some((phi, found.carried(phi)?))).collect::<Option<Vec<_>>>() {
            found.skip_ahead(&b, &carried);
        }
    }
    b.finish()
}

/// What combines with any value to give that value.
fn identity(op: Binary) -> Option<u32> {
    match op {
        Binary::Add | Binary::Or | Binary::Xor | Binary::MaxU => Some(0),
        Binary::And | Binary::MinU => Some(u32::MAX),
        Binary::MinS => Some(i32::MAX.cast_unsigned()),
        Binary::MaxS => Some(i32::MIN.cast_unsigned()),
        _ => None,
    }
}

impl<'a> LaneLoop<'a> {
    fn of(function: &'a Function, block: Block) -> Option<Self> {
        let data = &function[block];
        let Terminator::Branch { condition, then, .. } = data.terminator else { return None };
        if then != block || data.predecessors.len() != 2 || !data.body.iter().all(|&it| function[it].op.is_pure()) {
            return None;
        }
        let [stays] = function.operands(condition, Op::Any)?;
        let [waiting, others] = function.operands(stays, Op::Binary(Binary::And))?;
        let [visited] = function.operands(function.operands::<1>(others, Op::Unary(Unary::Not))?[0], Op::LaneBit)?;
        let [one, lowest] = function.operands(visited, Op::Binary(Binary::Shl))?;
        let [left] = function.operands(lowest, Op::Unary(Unary::TrailingZeros))?;
        let found = Self { function, block, entry: 1 - data.edge_from(block), left, waiting };
        let rest = found.partner(left, Op::Binary(Binary::And))?;
        let takes_out = function.operands(rest, Op::Unary(Unary::Not)) == Some([visited]);
        (takes_out && function.constant(one) == Some(1) && found.next(waiting) == Some(stays)).then_some(found)
    }

    fn next(&self, phi: Value) -> Option<Value> {
        self.function[self.block].phis.contains(&phi).then(|| self.function[phi].args[1 - self.entry])
    }

    /// What a trip combines the phi with.
    fn partner(&self, phi: Value, op: Op) -> Option<Value> {
        let [x, y] = self.function.operands(self.next(phi)?, op)?;
        (x == phi).then_some(y).or((y == phi).then_some(x))
    }

    /// Whether it is the number of the lane that is being visited.
    fn is_visited(&self, lane: Value) -> bool {
        let (inst, last) = (&self.function[lane], u64::from(self.function.wave.lanes() - 1));
        match inst.op {
            Op::Unary(Unary::TrailingZeros) => inst.args[0] == self.left,
            Op::Convert(Convert::Truncate) => self.is_visited(inst.args[0]),
            Op::Binary(Binary::And) => {
                self.function.constant(inst.args[1]) == Some(last) && self.is_visited(inst.args[0])
            }
            _ => false,
        }
    }

    fn carried(&self, phi: Value) -> Option<Carried> {
        let (function, next) = (self.function, self.next(phi)?);
        if let Op::Binary(op) = function[next].op {
            let [x, lane] = function.operands(self.partner(phi, Op::Binary(op))?, Op::ReadLane)?;
            let is_fixed = function[self.block].values().all(|value| value != x);
            return (identity(op).is_some() && is_fixed && self.is_visited(lane)).then_some(Carried::Total(op, x));
        }
        let [is_own, total, old] = function.operands(next, Op::Select)?;
        let [own, lane] = function.operands(is_own, Op::Compare(IntCondition::Eq))?;
        let is_total = self.next(total).is_some_and(|next| matches!(function[next].op, Op::Binary(_)));
        let is_prefix = old == phi && function[own].op == Op::Input(Input::Lane) && self.is_visited(lane);
        (is_prefix && is_total && function[total].ty == Type::B32).then_some(Carried::Prefix(total))
    }

    fn skip_ahead(&self, b: &Builder, carried: &[(Value, Carried)]) {
        let first = |phi: Value| self.function[phi].args[self.entry];
        let start_with = |phi: Value, value: Value| b.function_mut()[phi].args[self.entry] = value;
        b.switch_to(self.function[self.block].predecessors[self.entry]);
        let (lane, lanes) = (b.input(Input::Lane), self.function.wave.lanes());
        // No trip before that of the highest waiting lane ends the loop.
        let waiting = b.ballot(first(self.waiting));
        let above = b.unary(Unary::LeadingZeros, b.or(waiting, b.like(waiting, 1)));
        let skipped = b.and(first(self.left), b.shr_u(b.like(waiting, b.ty(waiting).ones() >> 1), above));
        let is_skipped = b.lane_bit(skipped);
        start_with(self.left, b.xor(first(self.left), skipped));
        start_with(self.waiting, b.and(first(self.waiting), b.not(is_skipped)));
        for (total, kind) in carried {
            let &Carried::Total(op, x) = kind else { continue };
            let nothing = b.u32(identity(op).expect("a total has one"));
            let below = |x, by| b.select(b.lt_u(lane, b.u32(by)), nothing, b.shuffle(x, b.sub(lane, b.u32(by))));
            let step = |sums, bit: u32| b.binary(op, sums, below(sums, 1 << bit));
            let sums = (0..lanes.ilog2()).fold(b.select(is_skipped, x, nothing), step);
            start_with(*total, b.binary(op, first(*total), b.read_lane(sums, b.u32(lanes - 1))));
            for &(prefix, _) in carried.iter().filter(|it| matches!(it.1, Carried::Prefix(of) if of == *total)) {
                start_with(prefix, b.select(is_skipped, b.binary(op, first(*total), below(sums, 1)), first(prefix)));
            }
        }
    }
}
