//! Identities of integer arithmetic and comparison.

use super::Simplifier;
use crate::{Binary, Build, Convert, IntCondition, Op, Type, Unary, Value};

impl Simplifier {
    pub(super) fn arithmetic(&self, op: Binary, ty: Type, x: Value, y: Value) -> Option<Value> {
        if let Some(constant) = self.constant_of(y) {
            return self.by_constant(op, ty, x, constant);
        }
        match op {
            Binary::Sub | Binary::Xor if x == y => Some(self.constant(ty, 0)),
            Binary::And | Binary::Or | Binary::MinU | Binary::MinS | Binary::MaxU | Binary::MaxS if x == y => Some(x),
            Binary::Shl | Binary::ShrU | Binary::ShrS => {
                let (count, kept) = self.with_constant(y, Binary::And)?;
                (!kept & u64::from(ty.bits() - 1) == 0).then(|| self.binary(op, x, count))
            }
            // Constants move outward, where they become the offsets of accesses.
            Binary::Add if ty == Type::B64 => [(x, y), (y, x)].into_iter().find_map(|(sum, other)| {
                let (inner, constant) = self.with_constant(sum, Binary::Add)?;
                Some(self.add(self.add(inner, other), self.u64(constant)))
            }),
            _ => None,
        }
    }

    fn by_constant(&self, op: Binary, ty: Type, x: Value, constant: u64) -> Option<Value> {
        use Binary::*;
        let (bits, of) = (self.bits(x), |bits| self.constant(ty, bits));
        let width = u64::from(ty.bits());
        match op {
            Add | Sub | Or | Xor | Shl | ShrU | ShrS | MaxU if constant == 0 => Some(x),
            Shl | ShrU | ShrS if constant >= width => Some(self.binary(op, x, of(constant % width))),
            Sub => Some(self.add(x, of(constant.wrapping_neg()))),
            Mul if constant.is_power_of_two() => Some(self.shl(x, of(constant.ilog2().into()))),
            Xor if constant == ty.ones() => Some(self.not(x)),
            And if bits.possible & !constant == 0 => Some(x),
            MinU if bits.max <= constant => Some(x),
            ShrS if bits.possible & ty.sign_bit() == 0 => Some(self.shr_u(x, of(constant))),
            Add | And | Or | Xor | Mul if let Some((inner, first)) = self.with_constant(x, op) => {
                Some(self.binary(op, inner, self.binary(op, of(first), of(constant))))
            }
            Shl | ShrU if let Some((inner, first)) = self.with_constant(x, op) => {
                (first + constant < width).then(|| self.binary(op, inner, of(first + constant)))
            }
            ShrU if let Some((inner, count)) = self.with_constant(x, Shl) => {
                // Where the left shift loses no bits, the two shifts are one.
                let kept = self.and(inner, of(ty.ones() >> count));
                let (direction, distance) =
                    if count >= constant { (Shl, count - constant) } else { (ShrU, constant - count) };
                (count == constant || kept == inner).then(|| self.binary(direction, kept, of(distance)))
            }
            ShrU => self.only(x, ty.ones() << constant, 0).map(|x| self.shr_u(x, of(constant))),
            And => self.only(x, constant, 0).map(|x| self.and(x, of(constant))),
            _ => None,
        }
    }

    /// A simpler value that has the same `wanted` bits. This takes packed work-item ids apart.
    fn only(&self, x: Value, wanted: u64, depth: u32) -> Option<Value> {
        if let Some((inner, count)) = self.with_constant(x, Binary::ShrU).filter(|_| depth == 0) {
            return Some(self.shr_u(self.only(inner, wanted << count, 1)?, self.like(x, count)));
        }
        let [a, b] = self.operands(x, Op::Binary(Binary::Or)).filter(|_| depth < 4)?;
        let (simpler_a, simpler_b) = (self.only(a, wanted, depth + 1), self.only(b, wanted, depth + 1));
        match (self.bits(a).possible & wanted, self.bits(b).possible & wanted) {
            (_, 0) => Some(simpler_a.unwrap_or(a)),
            (0, _) => Some(simpler_b.unwrap_or(b)),
            _ => simpler_a.or(simpler_b).map(|_| self.or(simpler_a.unwrap_or(a), simpler_b.unwrap_or(b))),
        }
    }

    pub(super) fn sign_or_not(&self, op: Unary, x: Value) -> Option<Value> {
        let inside = |op| self.operands(x, Op::Unary(op)).map(|[inner]| inner);
        match op {
            Unary::Not | Unary::FNeg => inside(op),
            Unary::FAbs if self.bits(x).possible & self.ty(x).sign_bit() == 0 => Some(x),
            Unary::FAbs => inside(Unary::FNeg).map(|inner| self.fabs(inner)),
            Unary::CountOnes => self.lanes_below(x),
            _ => None,
        }
    }

    /// Booleans that went through a register come back out of it.
    pub(super) fn comparison(&self, condition: IntCondition, x: Value, y: Value) -> Option<Value> {
        if x == y {
            return Some(self.bool(matches!(condition, IntCondition::Eq | IntCondition::LeU | IntCondition::LeS)));
        }
        // The compiler folds two tests against one bound into a minimum or maximum. Apart, each is easier to decide.
        let (least, most) = match condition {
            IntCondition::LtS | IntCondition::LeS => (Op::Binary(Binary::MinS), Op::Binary(Binary::MaxS)),
            _ => (Op::Binary(Binary::MinU), Op::Binary(Binary::MaxU)),
        };
        let is_split = |&[a, b]: &[Value; 2]| self.constant_of(b).is_none() && self.is_uniform(a) != self.is_uniform(b);
        if !matches!(condition, IntCondition::Eq | IntCondition::Ne) {
            if let Some([a, b]) = self.operands(y, least).filter(is_split) {
                return Some(self.and(self.compare(condition, x, a), self.compare(condition, x, b)));
            }
            if let Some([a, b]) = self.operands(x, most).filter(is_split) {
                return Some(self.and(self.compare(condition, a, y), self.compare(condition, b, y)));
            }
        }
        self.constant_of(y)?;
        let inst = self.function()[x].clone();
        let (then, otherwise) = match (inst.op, &inst.args[..]) {
            (Op::Select, &[_, a, b]) => (self.constant_of(a)?, self.constant_of(b)?),
            (Op::Convert(Convert::ZeroExtend), &[flag]) if self.ty(flag) == Type::Bool => (1, 0),
            _ => return None,
        };
        let outcome = |bits| self.compare(condition, self.like(y, bits), y);
        let (then, otherwise) = (outcome(then), outcome(otherwise));
        Some(match (then == otherwise, self.constant_of(then)) {
            (true, _) => then,
            (false, Some(1)) => inst.args[0],
            (false, _) => self.not(inst.args[0]),
        })
    }
}
