//! The fields and ranges of floats, and scaling by powers of two.

use crate::{Build, FloatCondition, Type, Value};

/// The layout of a `B32` or `B64` float.
#[derive(Clone, Copy)]
pub(super) struct Format {
    pub ty: Type,
    pub bias: i32,
    pub fraction_bits: i32,
}

impl Format {
    pub fn of(b: &impl Build, x: Value) -> Self {
        match b.ty(x) {
            Type::B64 => Self { ty: Type::B64, bias: 1023, fraction_bits: 52 },
            ty => Self { ty, bias: 127, fraction_bits: 23 },
        }
    }

    /// Where the exponent starts in the float's highest word.
    fn exponent_shift(self, b: &impl Build) -> Value {
        int(b, self.fraction_bits % 32)
    }

    /// The biased exponent, as a `B32`.
    pub fn exponent(self, b: &impl Build, x: Value) -> Value {
        let top = if self.ty == Type::B64 { b.high(x) } else { x };
        b.and(b.shr_u(top, self.exponent_shift(b)), int(b, 2 * self.bias + 1))
    }

    /// `2^n`, which must be normal.
    pub fn power(self, b: &impl Build, n: Value) -> Value {
        let top = b.shl(b.add(n, int(b, self.bias)), self.exponent_shift(b));
        if self.ty == Type::B64 { b.pack(b.u32(0), top) } else { top }
    }
}

pub(super) fn int(b: &impl Build, value: i32) -> Value {
    b.u32(value.cast_unsigned())
}

/// Whether `x` is below the constant. A NaN is not.
pub(super) fn below(b: &impl Build, x: Value, limit: f64) -> Value {
    b.fcompare(FloatCondition::LESS, x, b.float(b.ty(x), limit))
}

pub(super) fn equals(b: &impl Build, x: Value, constant: f64) -> Value {
    b.fcompare(FloatCondition::EQUAL, x, b.float(b.ty(x), constant))
}

/// The zero with the sign of `x`.
pub(super) fn sign(b: &impl Build, x: Value) -> Value {
    b.and(x, b.like(x, b.ty(x).sign_bit()))
}

/// Whether `2^n` is normal, and the result if it is.
pub(super) fn short_ldexp(b: &impl Build, x: Value, n: Value) -> [Value; 2] {
    let format = Format::of(b, x);
    [b.lt_u(b.add(n, int(b, format.bias - 1)), int(b, 2 * format.bias)), b.fmul(x, format.power(b, n))]
}

/// Three factors reach across the whole range. The furthest step comes last, so where an earlier product rounds, the
/// result is zero or infinite anyway.
pub(super) fn ldexp(b: &impl Build, x: Value, n: Value) -> Value {
    let format = Format::of(b, x);
    let clamp = |n, steps: i32| b.min_s(b.max_s(n, int(b, steps * (1 - format.bias))), int(b, steps * format.bias));
    let last = clamp(n, 1);
    let rest = clamp(b.sub(n, last), 2);
    let first = b.shr_s(rest, b.u32(1));
    let steps = [first, b.sub(rest, first)].into_iter().filter(|&step| b.constant_of(step) != Some(0));
    steps.chain([last]).fold(x, |x, step| b.fmul(x, format.power(b, step)))
}
