//! Bits that are the same in every lane and every run, and how large a value can be.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use crate::{
    Binary, Convert, Function, Input, IntCondition, Op, Terminator, Type, Unary, Value, WaveSize,
    analysis::reverse_postorder, eval, passes::KnownArgument,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bits {
    /// The bits that may be 1.
    pub possible: u64,
    /// The bits that are 1.
    pub certain: u64,
    /// No unsigned value is larger.
    pub max: u64,
}

impl Default for Bits {
    fn default() -> Self {
        Self::any(Type::B64)
    }
}

fn ones_through(value: u64) -> u64 {
    u64::MAX.checked_shr(value.leading_zeros()).unwrap_or(0)
}

impl Bits {
    pub fn any(ty: Type) -> Self {
        Self::at_most(ty.ones())
    }

    pub fn exactly(bits: u64) -> Self {
        Self { possible: bits, certain: bits, max: bits }
    }

    fn at_most(max: u64) -> Self {
        Self::new(u64::MAX, 0, max)
    }

    fn new(possible: u64, certain: u64, max: u64) -> Self {
        let possible = possible & ones_through(max);
        Self { possible, certain: certain & possible, max: max.min(possible) }
    }

    pub fn value(self) -> Option<u64> {
        (self.possible == self.certain).then_some(self.certain)
    }

    /// The value is a multiple of 2 to this power.
    pub fn low_zeros(self) -> u32 {
        self.possible.trailing_zeros()
    }

    pub fn either(self, other: Self) -> Self {
        Self::new(self.possible | other.possible, self.certain & other.certain, self.max.max(other.max))
    }

    pub fn both(self, other: Self) -> Self {
        Self::new(self.possible & other.possible, self.certain | other.certain, self.max.min(other.max))
    }

    pub fn multiple_of(self, zeros: u32) -> Self {
        Self::new(self.possible & u64::MAX.checked_shl(zeros).unwrap_or(0), self.certain, self.max)
    }

    fn map(self, map: impl Fn(u64) -> u64) -> Self {
        Self::new(map(self.possible), map(self.certain), u64::MAX)
    }

    fn capped(self, max: Option<u64>) -> Self {
        Self::new(self.possible, self.certain, self.max.min(max.unwrap_or(u64::MAX)))
    }

    fn not(self, ty: Type) -> Self {
        Self::new(!self.certain & ty.ones(), !self.possible, u64::MAX)
    }

    /// A bit of the sum is known where both operands' are, and the smallest and largest sums carry alike into it.
    fn sum(self, other: Self, carry: u64, ty: Type) -> Self {
        let largest = self.possible.wrapping_add(other.possible).wrapping_add(carry);
        let smallest = self.certain.wrapping_add(other.certain).wrapping_add(carry);
        let unknown = (self.possible ^ self.certain) | (other.possible ^ other.certain) | (largest ^ smallest);
        Self::new(smallest | unknown, smallest & !unknown, ty.ones())
    }

    pub fn binary(op: Binary, ty: Type, x: Self, y: Self) -> Self {
        let count = y.value().map(|count| count as u32 % ty.bits());
        let fits = |max: Option<u64>| max.filter(|&max| max <= ty.ones());
        let multiple = |zeros| Self::any(ty).multiple_of(zeros);
        match (op, count) {
            (Binary::Add, _) => x.sum(y, 0, ty).capped(fits(x.max.checked_add(y.max))),
            (Binary::Sub, _) => x.sum(y.not(ty), 1, ty).capped((x.certain >= y.max).then(|| x.max - y.certain)),
            (Binary::Mul, _) => multiple(x.low_zeros() + y.low_zeros()).capped(fits(x.max.checked_mul(y.max))),
            (Binary::MulHighU, _) => Self::at_most((x.max * y.max) >> 32),
            (Binary::And, _) => Self::new(x.possible & y.possible, x.certain & y.certain, x.max.min(y.max)),
            (Binary::Or, _) => Self::new(x.possible | y.possible, x.certain | y.certain, x.max.saturating_add(y.max)),
            (Binary::Xor, _) => Self::new(
                (x.possible | y.possible) & !(x.certain & y.certain),
                (x.certain & !y.possible) | (y.certain & !x.possible),
                u64::MAX,
            ),
            (Binary::Shl, Some(count)) => {
                x.map(|bits| (bits << count) & ty.ones()).capped(fits(x.max.checked_mul(1 << count)))
            }
            (Binary::Shl, None) => multiple(x.low_zeros()),
            (Binary::ShrU, Some(count)) => x.map(|bits| bits >> count).capped(Some(x.max >> count)),
            (Binary::ShrU, None) => Self::at_most(x.max),
            (Binary::ShrS, Some(count)) => x.map(|bits| (ty.signed(bits) >> count) as u64 & ty.ones()),
            (Binary::MinU, _) => x.either(y).capped(Some(x.max.min(y.max))),
            (Binary::MinS | Binary::MaxU | Binary::MaxS, _) => x.either(y),
            _ => Self::any(ty),
        }
    }

    fn compare(condition: IntCondition, ty: Type, x: Self, y: Self) -> Option<bool> {
        let decide = |always: bool, never: bool| (always || never).then_some(always);
        let apart =
            x.certain & !y.possible != 0 || y.certain & !x.possible != 0 || x.max < y.certain || y.max < x.certain;
        let positive = (x.possible | y.possible) & ty.sign_bit() == 0;
        match condition {
            IntCondition::Eq => apart.then_some(false),
            IntCondition::Ne => apart.then_some(true),
            IntCondition::LtS | IntCondition::LeS if !positive => None,
            IntCondition::LtU | IntCondition::LtS => decide(x.max < y.certain, x.certain >= y.max),
            IntCondition::LeU | IntCondition::LeS => decide(x.max <= y.certain, x.certain > y.max),
        }
    }

    fn input(input: Input, wave: WaveSize) -> Self {
        match input {
            Input::Lane => Self::at_most((wave.lanes() - 1).into()),
            Input::Wave => Self::at_most((1024 / wave.lanes() - 1).into()),
            Input::LocalId(_) => Self::at_most(1023),
            Input::GroupSize(_) => Self::at_most(1024),
            Input::ArgumentAddress | Input::PacketAddress => Self::new(!15, 0, (1 << 57) - 1),
            Input::ImageBase => Self::new(!255, 0, (1 << 57) - 1),
            _ => Self::any(input.ty()),
        }
    }

    /// What is known of an instruction's result, given what is known of its operands. Not for phis.
    pub fn of(function: &Function, op: Op, ty: Type, args: &[Value], known: impl Fn(Value) -> Self) -> Self {
        let arg = |index: usize| known(args[index]);
        let operand = || function[args[0]].ty;
        match op {
            Op::Const(bits) => Self::exactly(bits),
            Op::Input(input) => Self::input(input, function.wave),
            Op::Unary(Unary::Not) => arg(0).not(ty),
            Op::Unary(Unary::FAbs) => arg(0).map(|bits| bits & !ty.sign_bit()),
            Op::Unary(Unary::CountOnes) => Self::at_most(arg(0).possible.count_ones().into()),
            Op::Unary(Unary::LeadingZeros | Unary::TrailingZeros) => Self::at_most(ty.bits().into()),
            Op::Binary(op) => Self::binary(op, ty, arg(0), arg(1)),
            Op::Select => arg(1).either(arg(2)),
            Op::Compare(condition) => Self::compare(condition, operand(), arg(0), arg(1))
                .map_or(Self::any(ty), |holds| Self::exactly(holds.into())),
            Op::Convert(Convert::ZeroExtend) | Op::ReadLane | Op::Shuffle => arg(0),
            Op::ReadFirst => arg(1),
            Op::Convert(Convert::SignExtend) => arg(0).map(|bits| operand().signed(bits) as u64 & ty.ones()),
            Op::Convert(Convert::Truncate) => arg(0).map(|bits| bits & ty.ones()).capped(Some(arg(0).max)),
            Op::High => arg(0).map(|bits| bits >> ty.bits()),
            Op::Pack => Self::binary(Binary::Or, ty, arg(0), arg(1).map(|bits| bits << operand().bits())),
            Op::Load(access) if access.bytes < 4 => Self::at_most((1 << (8 * access.bytes)) - 1),
            _ => Self::any(ty),
        }
    }
}

pub struct KnownBits(SecondaryMap<Value, Option<Bits>>);

impl KnownBits {
    pub fn new(function: &Function, arguments: &[KnownArgument]) -> Self {
        let order = reverse_postorder(function);
        let mut known = Self(SecondaryMap::with_capacity(function.insts.len()));
        // Starts from the first trip round each loop, and forgets until nothing changes.
        let limits = counter_limits(function);
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for &block in &order {
                for &phi in &function[block].phis {
                    let incoming = function[phi].args.iter().filter_map(|&arg| known.0[arg]).reduce(Bits::either);
                    let incoming = incoming.unwrap_or(Bits::any(function[phi].ty));
                    let bits = known.0[phi].map_or(incoming, |before| widen(before, incoming, function[phi].ty));
                    let bits = bits.capped(limits.get(&phi).copied());
                    changed |= known.0[phi].replace(bits) != Some(bits);
                }
                for &value in &function[block].body {
                    let inst = &function[value];
                    known.0[value] = Some(match arguments.iter().find(|fact| inst.op == Op::Argument(fact.offset)) {
                        Some(fact) => {
                            Bits::new((fact.bits | !fact.mask).into(), (fact.bits & fact.mask).into(), u64::MAX)
                        }
                        None => Bits::of(function, inst.op, inst.ty, &inst.args, |arg| known.get(arg)),
                    });
                }
            }
        }
        known
    }

    pub fn get(&self, value: Value) -> Bits {
        self.0[value].unwrap_or_default()
    }

    /// What is known of a value in the lanes where `mask` holds, from the upper limits that the mask tests.
    pub fn under(&self, function: &Function, mask: Value, value: Value) -> Bits {
        let mut limits = Vec::new();
        let mut conditions = vec![mask];
        for _ in 0..16 {
            let Some(inst) = conditions.pop().map(|condition| &function[condition]) else { break };
            match (inst.op, &inst.args[..]) {
                (Op::Binary(Binary::And), both) => conditions.extend(both),
                (Op::Compare(IntCondition::LtU), &[x, y]) => limits.push((x, self.get(y).max.saturating_sub(1))),
                (Op::Compare(IntCondition::LeU | IntCondition::Eq), &[x, y]) => limits.push((x, self.get(y).max)),
                _ => {}
            }
        }
        self.limited(function, value, &limits, if limits.is_empty() { 0 } else { 4 })
    }

    fn limited(&self, function: &Function, value: Value, limits: &[(Value, u64)], depth: u32) -> Bits {
        let inst = &function[value];
        let bits = match inst.op {
            Op::Binary(_) if depth > 0 => {
                Bits::of(function, inst.op, inst.ty, &inst.args, |arg| self.limited(function, arg, limits, depth - 1))
            }
            _ => self.get(value),
        };
        bits.capped(limits.iter().filter(|limit| limit.0 == value).map(|limit| limit.1).min())
    }
}

/// The largest value of each counter whose start, step and exit test are constants, found by counting.
fn counter_limits(function: &Function) -> FxHashMap<Value, u64> {
    const MOST_TRIPS: usize = 1024;
    let limit = |header: &crate::BlockData, block, phi: Value| {
        let ty = function[phi].ty;
        let &[first, second] = &function[phi].args[..] else { return None };
        let back = usize::from(function.constant(first).is_some());
        let (start, next) = (function.constant([second, first][back])?, [first, second][back]);
        let (Op::Binary(op), &[counter, step]) = (function[next].op, &function[next].args[..]) else { return None };
        let step = function.constant(step).filter(|_| counter == phi)?;
        let Terminator::Branch { condition, then, .. } = function[header.predecessors[back]].terminator else {
            return None;
        };
        let Op::Compare(test) = function[condition].op else { return None };
        let (mut now, mut largest) = (start, start);
        for _ in 0..MOST_TRIPS {
            let after = eval::binary(op, ty, now, step);
            let operand = |index: usize| match function[condition].args[index] {
                arg if arg == phi => Some(now),
                arg if arg == next => Some(after),
                arg => function.constant(arg),
            };
            if eval::compare(test, ty, operand(0)?, operand(1)?) != (then == block) {
                return Some((phi, largest));
            }
            (now, largest) = (after, largest.max(after));
        }
        None
    };
    let of_block = |(block, data)| {
        let data: &crate::BlockData = data;
        data.phis.iter().filter_map(move |&phi| limit(data, block, phi))
    };
    function.blocks.iter().flat_map(of_block).collect()
}

/// A counter would otherwise take a round for each bit, so a value that changes at all keeps only its low zeros.
fn widen(before: Bits, now: Bits, ty: Type) -> Bits {
    match before.either(now) {
        both if both == before => before,
        both => Bits::new(u64::MAX << both.low_zeros(), 0, ty.ones()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_known_of_a_result_holds_for_every_choice_of_operands() {
        use Binary::*;
        let mut seed = 1u64;
        let mut random = || {
            seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            (seed ^ seed >> 29) >> (seed >> 58) << (seed >> 40 & 7)
        };
        for _ in 0..20_000 {
            for ty in [Type::B16, Type::B32, Type::B64] {
                let [a, b, c, d] = std::array::from_fn(|_| random() & ty.ones());
                let d = if a & 1 == 0 { c } else { d };
                let (x, y) = (Bits::exactly(a).either(Bits::exactly(b)), Bits::exactly(c).either(Bits::exactly(d)));
                for (left, right) in [(a, c), (a, d), (b, c), (b, d)] {
                    for op in [Add, Sub, Mul, And, Or, Xor, Shl, ShrU, ShrS, MinU, MinS, MaxU, MaxS] {
                        let (known, result) = (Bits::binary(op, ty, x, y), eval::binary(op, ty, left, right));
                        assert_eq!(known.either(Bits::exactly(result)), known, "{op:?} {left:#x} {right:#x}");
                    }
                    for condition in [IntCondition::Eq, IntCondition::LtU, IntCondition::LeU, IntCondition::LtS] {
                        assert_ne!(
                            Bits::compare(condition, ty, x, y),
                            Some(!eval::compare(condition, ty, left, right))
                        );
                    }
                }
            }
        }
    }
}
