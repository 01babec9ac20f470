//! Register pairs and carry chains as 64-bit values.

use smallvec::SmallVec;

use super::{Pairs, Simplifier, phis::View};
use crate::{Binary, Build, Compound, Convert, Op, Type, Value};

const TRUNCATE: Op = Op::Convert(Convert::Truncate);
const ZERO_EXTEND: Op = Op::Convert(Convert::ZeroExtend);
const SIGN_EXTEND: Op = Op::Convert(Convert::SignExtend);

impl Simplifier {
    pub(super) fn conversion(&self, op: Convert, ty: Type, x: Value) -> Option<Value> {
        let inst = self.function()[x].clone();
        match (op, inst.op) {
            (Convert::Truncate, Op::Undefined) => Some(self.undefined(ty)),
            (Convert::Truncate, Op::Pack | TRUNCATE) => Some(self.truncate(ty, inst.args[0])),
            (Convert::Truncate, Op::Convert(widen @ (Convert::ZeroExtend | Convert::SignExtend))) => {
                let inner = inst.args[0];
                Some(if self.ty(inner).bits() < ty.bits() {
                    self.convert(widen, ty, inner)
                } else {
                    self.truncate(ty, inner)
                })
            }
            // The compiler uses `v_mad_u64_u32` for 32-bit indices, with anything in the upper half.
            (Convert::Truncate, Op::Binary(op @ (Binary::Add | Binary::Sub | Binary::Mul))) if inst.ty == Type::B64 => {
                Some(self.binary(op, self.truncate(ty, inst.args[0]), self.truncate(ty, inst.args[1])))
            }
            (Convert::ZeroExtend | Convert::SignExtend, ZERO_EXTEND) => Some(self.zero_extend(ty, inst.args[0])),
            (Convert::ZeroExtend, TRUNCATE) if self.ty(inst.args[0]) == ty => {
                (self.bits(inst.args[0]).max <= inst.ty.ones()).then_some(inst.args[0])
            }
            (Convert::SignExtend, _) => {
                (self.bits(x).possible & inst.ty.sign_bit() == 0).then(|| self.zero_extend(ty, x))
            }
            _ => None,
        }
    }

    pub(super) fn upper_half(&self, ty: Type, x: Value) -> Option<Value> {
        let inst = self.function()[x].clone();
        match inst.op {
            Op::Undefined => Some(self.undefined(ty)),
            Op::Pack => Some(inst.args[1]),
            SIGN_EXTEND if self.ty(inst.args[0]) == ty => {
                Some(self.shr_s(inst.args[0], self.constant(ty, (ty.bits() - 1).into())))
            }
            _ => None,
        }
    }

    pub(super) fn pair(&self, ty: Type, low: Value, high: Value) -> Option<Value> {
        let inst = self.function()[high].clone();
        match (inst.op, &inst.args[..]) {
            (Op::Undefined, _) if low == high => Some(self.undefined(ty)),
            (Op::Const(0) | Op::Undefined, _) => Some(self.zero_extend(ty, low)),
            (Op::High, &[whole]) if self.low(whole) == low => Some(whole),
            _ if self.with_constant(high, Binary::ShrS) == Some((low, (inst.ty.bits() - 1).into())) => {
                Some(self.sign_extend(ty, low))
            }
            _ if ty != Type::B64 => None,
            (Op::Select, &[condition, high_x, high_y]) => {
                let [same, low_x, low_y] = self.operands(low, Op::Select)?;
                (same == condition).then(|| self.select(condition, self.pack(low_x, high_x), self.pack(low_y, high_y)))
            }
            (Op::Phi, _) => (self.pairs == Pairs::Joined && self.are_sibling_phis(low, high))
                .then(|| self.view(View::Pack(low, high))),
            (Op::Compound(Compound::AddWithCarry), &[x, y, carry]) => {
                self.chain(Binary::Add, Compound::CarryOut, low, [x, y], carry)
            }
            (Op::Compound(Compound::SubWithBorrow), &[x, y, borrow]) => {
                self.chain(Binary::Sub, Compound::BorrowOut, low, [x, y], borrow)
            }
            (Op::Binary(Binary::Add | Binary::MulHighU), _) => self.product(low, high),
            _ => None,
        }
    }

    fn chain(&self, op: Binary, out: Compound, low: Value, mut highs: [Value; 2], carry: Value) -> Option<Value> {
        let [x, y, carry_in] = self.operands(carry, Op::Compound(out))?;
        if self.constant_of(carry_in) != Some(0) || self.binary(op, x, y) != low {
            return None;
        }
        // Either pairing gives the same sum, but only one gives back the values that the source had.
        let fit = |[first, second]: [Value; 2]| self.kinship(x, first) + self.kinship(y, second);
        if op == Binary::Add && fit([highs[1], highs[0]]) > fit(highs) {
            highs.reverse();
        }
        Some(self.binary(op, self.pack(x, highs[0]), self.pack(y, highs[1])))
    }

    fn kinship(&self, low: Value, high: Value) -> u32 {
        let one_value = self.operands(high, Op::High).is_some_and(|[whole]| self.low(whole) == low)
            || self.with_constant(high, Binary::ShrS).is_some_and(|(extended, _)| extended == low)
            || self.operands(high, Op::Compound(Compound::AddWithCarry)).is_some_and(|[_, _, carry]| {
                self.operands(carry, Op::Compound(Compound::CarryOut)).is_some_and(|[x, y, _]| self.add(x, y) == low)
            });
        let alike = std::mem::discriminant(&self.op(low)) == std::mem::discriminant(&self.op(high));
        4 * u32::from(one_value) + 2 * u32::from(self.is_uniform(low) == self.is_uniform(high)) + u32::from(alike)
    }

    /// `high` as the upper half of the product of two lower halves, plus up to two cross products.
    fn product(&self, low: Value, high: Value) -> Option<Value> {
        let split = |sum| {
            self.operands(sum, Op::Binary(Binary::Add))
                .map_or(SmallVec::<[Value; 2]>::from_slice(&[sum]), SmallVec::from_buf)
        };
        let terms: SmallVec<[Value; 4]> = split(high).into_iter().flat_map(split).collect();
        let (carried, factors) = terms.iter().enumerate().find_map(|(place, &term)| {
            let [x, y] = self.widening_factors(term)?;
            (self.mul(x, y) == low).then_some((place, [x, y]))
        })?;
        let mut highs = [None; 2];
        for (_, &term) in terms.iter().enumerate().filter(|&(place, _)| place != carried) {
            let [a, b] = self.operands(term, Op::Binary(Binary::Mul))?;
            let pairings = [(0, a, b), (0, b, a), (1, a, b), (1, b, a)];
            let (side, _, upper) =
                pairings.into_iter().find(|&(side, other, _)| highs[side].is_none() && other == factors[1 - side])?;
            highs[side] = Some(upper);
        }
        let whole = |side: usize| self.pack(factors[side], highs[side].unwrap_or(self.u32(0)));
        Some(self.mul(whole(0), whole(1)))
    }

    fn widening_factors(&self, upper: Value) -> Option<[Value; 2]> {
        self.operands(upper, Op::Binary(Binary::MulHighU)).or_else(|| {
            let [x, y] = self.operands(self.operands::<1>(upper, Op::High)?[0], Op::Binary(Binary::Mul))?;
            ((self.bits(x).max | self.bits(y).max) <= Type::B32.ones()).then(|| [self.low(x), self.low(y)])
        })
    }

    pub(super) fn carry(&self, op: Compound, args: &[Value]) -> Option<Value> {
        let &[x, y, carry] = args else { return None };
        let known = (self.constant_of(x), self.constant_of(y), self.constant_of(carry));
        match (op, known) {
            (Compound::AddWithCarry, (.., Some(0))) => Some(self.add(x, y)),
            (Compound::SubWithBorrow, (.., Some(0))) => Some(self.sub(x, y)),
            (Compound::AddWithCarry, (.., Some(_))) => Some(self.add(self.add(x, y), self.u32(1))),
            (Compound::SubWithBorrow, (.., Some(_))) => Some(self.sub(self.sub(x, y), self.u32(1))),
            (Compound::CarryOut, (Some(x), Some(y), Some(carry))) => Some(self.bool(x + y + carry > Type::B32.ones())),
            (Compound::BorrowOut, (Some(x), Some(y), Some(borrow))) => Some(self.bool(x < y + borrow)),
            _ => None,
        }
    }
}
