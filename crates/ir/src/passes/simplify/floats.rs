//! The compiler's expansions of division and square root, as the operations again.
//!
//! Both are correctly rounded, as ours are. No other float rule changes a rounding.

use super::Simplifier;
use crate::{Binary, Build, Compound, FloatCondition, Op, Type, Unary, Value};

const SQRT: Op = Op::Unary(Unary::Sqrt);

/// The condition with its operands swapped.
pub fn mirrored(condition: FloatCondition) -> FloatCondition {
    let FloatCondition(outcomes) = condition;
    FloatCondition((outcomes & 0b1010) | (outcomes & 1) << 2 | (outcomes & 4) >> 2)
}

impl Simplifier {
    pub(super) fn float_binary(&self, op: Binary, x: Value, y: Value) -> Option<Value> {
        (matches!(op, Binary::FMin | Binary::FMax) && x == y).then_some(x)
    }

    /// Scaling by a constant power of two that is normal, or by one of two, is a product.
    pub(super) fn scaling(&self, x: Value, exponent: Value) -> Option<Value> {
        let most = if self.ty(x) == Type::B64 { 1022 } else { 126 };
        let power = |n: Value| {
            let n = Type::B32.signed(self.constant_of(n)?) as i32;
            (-most..=most).contains(&n).then(|| self.float(self.ty(x), 2f64.powi(n)))
        };
        let factor = match self.operands(exponent, Op::Select) {
            Some([condition, then, otherwise]) => self.select(condition, power(then)?, power(otherwise)?),
            None => power(exponent)?,
        };
        Some(self.fmul(x, factor))
    }

    pub(super) fn division(&self, op: Compound, args: &[Value]) -> Option<Value> {
        let (Compound::DivFixup, &[quotient, denominator, numerator]) = (op, args) else { return None };
        let ty = self.ty(quotient);
        if self.op(quotient) != Op::Compound(Compound::DivFmas) {
            return None;
        }
        let step = |op, x| self.compound(op, &[x, denominator, numerator]);
        let (d, n) = (step(Compound::DivScale, denominator), step(Compound::DivScale, numerator));
        let refine = |r| self.fma(self.fma(self.fneg(d), r, self.float(ty, 1.0)), r, r);
        let remainder = |q| self.fma(self.fneg(d), q, n);
        let mut r = refine(self.compound(Compound::Reciprocal, &[d]));
        let q = if ty == Type::B64 {
            r = refine(r);
            self.fmul(n, r)
        } else {
            self.fma(remainder(self.fmul(n, r)), r, self.fmul(n, r))
        };
        let flag = step(Compound::DivScaleFlag, numerator);
        let last = |x, y| self.compound(Compound::DivFmas, &[x, y, q, flag]) == quotient;
        (last(remainder(q), r) || last(r, remainder(q))).then(|| self.fdiv(numerator, denominator))
    }

    /// The `f32` square root has three steps, each ending in a select: it moves an estimate by one ULP if a neighbour
    /// is nearer, undoes the scaling of a tiny operand, and passes zero and infinity through.
    pub(super) fn square_root(&self, condition: Value, x: Value, y: Value) -> Option<Value> {
        match self.ty(x) {
            Type::B32 => (self.corrected_root(condition, x, y))
                .or_else(|| self.unscaled_root(condition, x, y))
                .or_else(|| self.passed_through(condition, x, y)),
            Type::B64 => self.wide_root(condition, x, y),
            _ => None,
        }
    }

    /// The `f64` square root scales a tiny operand, takes Goldschmidt's steps from an estimate of the reciprocal root,
    /// undoes the scaling, and passes zero and infinity through.
    fn wide_root(&self, special: Value, scaled: Value, root: Value) -> Option<Value> {
        let [x, _] = self.operands(scaled, Op::Binary(Binary::FMul))?;
        let float = |value| self.float(Type::B64, value);
        let tiny = self.fcompare(FloatCondition::LESS, x, float(2f64.powi(-767)));
        let scale = |x, count: i32| {
            self.compound(Compound::Ldexp, &[x, self.select(tiny, self.u32(count.cast_unsigned()), self.u32(0))])
        };
        if scale(x, 256) != scaled {
            return None;
        }
        let estimate = self.compound(Compound::ReciprocalRoot, &[scaled]);
        let (first, half) = (self.fmul(scaled, estimate), self.fmul(estimate, float(0.5)));
        let error = self.fma(self.fneg(half), first, float(0.5));
        let half = self.fma(half, error, half);
        let refine = |root| self.fma(self.fma(self.fneg(root), root, scaled), half, root);
        let passes = self.or(self.eq(self.fabs(scaled), float(0.0)), self.eq(scaled, float(f64::INFINITY)));
        let expected = scale(refine(refine(self.fma(first, error, first))), -128);
        ((root, special) == (expected, passes)).then(|| self.unary(Unary::Sqrt, x))
    }

    fn corrected_root(&self, condition: Value, up: Value, rest: Value) -> Option<Value> {
        let (estimate, 1) = self.with_constant(up, Binary::Add)? else { return None };
        let [radicand] = self.operands(estimate, Op::Compound(Compound::Root))?;
        self.before_scaling(radicand)?;
        let down = self.sub(estimate, self.u32(1));
        let excess = |condition, neighbour| {
            self.fcompare(condition, self.fma(self.fneg(neighbour), estimate, radicand), self.u32(0))
        };
        let at_most = FloatCondition::LESS.or(FloatCondition::EQUAL);
        let expected = (excess(FloatCondition::GREATER, up), self.select(excess(at_most, down), down, estimate));
        ((condition, rest) == expected).then(|| self.unary(Unary::Sqrt, radicand))
    }

    fn unscaled_root(&self, tiny: Value, reduced: Value, root: Value) -> Option<Value> {
        let [radicand] = self.operands(root, SQRT)?;
        let (condition, x) = self.before_scaling(radicand)?;
        (condition == tiny && reduced == self.fmul(root, self.float(Type::B32, 2f64.powi(-16))))
            .then(|| self.unary(Unary::Sqrt, x))
    }

    fn passed_through(&self, special: Value, scaled: Value, root: Value) -> Option<Value> {
        let ([radicand], (_, x)) = (self.operands(root, SQRT)?, self.before_scaling(scaled)?);
        let is_infinite = self.eq(scaled, self.float(Type::B32, f64::INFINITY));
        (radicand == x && special == self.or(self.eq(self.fabs(scaled), self.u32(0)), is_infinite)).then_some(root)
    }

    /// The test and the operand, if `scaled` is the operand made large enough that no residual underflows.
    fn before_scaling(&self, scaled: Value) -> Option<(Value, Value)> {
        let [tiny, enlarged, x] = self.operands(scaled, Op::Select)?;
        let power = |exponent| self.float(Type::B32, 2f64.powi(exponent));
        (tiny == self.fcompare(FloatCondition::LESS, x, power(-96)) && enlarged == self.fmul(x, power(32)))
            .then_some((tiny, x))
    }
}
