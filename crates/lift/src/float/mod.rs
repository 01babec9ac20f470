//! The parts of a float, and the hardware's float behaviour that the IR has no operation for.

mod narrow;
mod rounding;

use anyhip_ir::{Build, FloatCondition, Type, Value};

pub use narrow::Minifloat;

use crate::wave::Wave;

/// An IEEE 754 binary format.
#[derive(Clone, Copy)]
pub struct Format {
    pub fraction_bits: u32,
    pub smallest_normal: u64,
    pub infinity: u64,
    pub bias: u32,
}

impl Format {
    pub fn of(ty: Type) -> Self {
        let fraction_bits = match ty {
            Type::B64 => 52,
            Type::B32 => 23,
            _ => 10,
        };
        let (smallest_normal, infinity) = (1 << fraction_bits, ty.sign_bit() - (1 << fraction_bits));
        Self { fraction_bits, smallest_normal, infinity, bias: (infinity >> fraction_bits) as u32 / 2 }
    }

    pub fn quiet_nan(self) -> u64 {
        self.infinity | self.smallest_normal >> 1
    }
}

impl Wave {
    pub fn format_of(&self, x: Value) -> Format {
        Format::of(self.ty(x))
    }

    pub fn float_like(&self, x: Value, value: f64) -> Value {
        self.float(self.ty(x), value)
    }

    pub fn less(&self, x: Value, y: Value) -> Value {
        self.fcompare(FloatCondition::LESS, x, y)
    }

    pub fn either_is_nan(&self, x: Value, y: Value) -> Value {
        self.fcompare(FloatCondition::UNORDERED, x, y)
    }

    pub fn is_finite(&self, x: Value) -> Value {
        self.less(self.fabs(x), self.like(x, self.format_of(x).infinity))
    }

    /// Whether it is zero or denormal.
    fn is_tiny(&self, x: Value) -> Value {
        self.less(self.fabs(x), self.like(x, self.format_of(x).smallest_normal))
    }

    /// Turns a denormal into the zero of its sign.
    pub fn flush(&self, x: Value) -> Value {
        self.select(self.is_tiny(x), self.and_with(x, self.ty(x).sign_bit()), x)
    }

    /// The fraction in [0.5, 1) and the `B32` exponent. Zeros, infinities and NaNs give themselves and 0.
    pub fn frexp(&self, x: Value) -> (Value, Value) {
        let Format { fraction_bits, infinity, bias, .. } = self.format_of(x);
        let (tiny, boost) = (self.is_tiny(x), fraction_bits + 1);
        let normal = self.select(tiny, self.fmul(x, self.float_like(x, (1u64 << boost) as f64)), x);
        let fraction = self.or(self.and_with(normal, !infinity), self.float_like(x, 0.5));
        let offset = self.select(tiny, self.u32(bias - 1 + boost), self.u32(bias - 1));
        let ordinary = self.and(self.is_finite(x), self.less(self.like(x, 0), self.fabs(x)));
        (self.select(ordinary, fraction, x), self.or_zero(ordinary, self.sub(self.biased_exponent(normal), offset)))
    }

    /// As a `B32`.
    pub fn biased_exponent(&self, x: Value) -> Value {
        let format = self.format_of(x);
        let (word, below) =
            if self.ty(x) == Type::B64 { (self.high(x), 32) } else { (self.zero_extend(Type::B32, x), 0) };
        self.field(word, format.fraction_bits - below, format.infinity.count_ones())
    }
}
