//! bfloat16 and the floats of 8 bits and fewer, which the IR handles as `f32`.

use anyhip_code_object::Family;
use anyhip_ir::{Build, Type, Value};

use crate::wave::Wave;

const F32_INFINITY: u32 = 0x7f80_0000;
const F32_NAN: u32 = 0x7fc0_0000;

/// What a format does with the ends of its range.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Specials {
    Ieee,
    /// No infinity, and the largest magnitude is NaN.
    LargestIsNan,
    /// No infinity, and the code for -0 is NaN.
    NegativeZeroIsNan,
    None,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Minifloat {
    pub bits: u32,
    fraction_bits: u32,
    bias: u32,
    specials: Specials,
}

impl Minifloat {
    /// By its name in mnemonics. gfx942 has its own 8-bit formats, and later GPUs have the Open Compute Project's.
    pub fn named(name: &str, family: Family) -> Option<Self> {
        let (bits, fraction_bits, bias, specials) = match (name, family == Family::Cdna3) {
            ("fp8", true) => (8, 3, 8, Specials::NegativeZeroIsNan),
            ("bf8", true) => (8, 2, 16, Specials::NegativeZeroIsNan),
            ("fp8", false) => (8, 3, 7, Specials::LargestIsNan),
            ("bf8", false) => (8, 2, 15, Specials::Ieee),
            ("fp6", _) => (6, 3, 1, Specials::None),
            ("bf6", _) => (6, 2, 3, Specials::None),
            ("fp4", _) => (4, 1, 1, Specials::None),
            _ => return None,
        };
        Some(Self { bits, fraction_bits, bias, specials })
    }

    fn sign_bit(self) -> u32 {
        1 << (self.bits - 1)
    }

    /// The code of the largest finite number.
    fn largest(self) -> u32 {
        match self.specials {
            Specials::Ieee => self.sign_bit() - (1 << self.fraction_bits) - 1,
            Specials::LargestIsNan => self.sign_bit() - 2,
            Specials::NegativeZeroIsNan | Specials::None => self.sign_bit() - 1,
        }
    }

    /// The fraction bits that an `f32` has and this format lacks.
    pub fn dropped_bits(self) -> u32 {
        23 - self.fraction_bits
    }
}

impl Wave {
    /// From the low or the high half of a `B32`.
    pub fn widen_bfloat(&self, word: Value, high: bool) -> Value {
        if high { self.and_with(word, 0xffff_0000) } else { self.shl_by(word, 16) }
    }

    /// To a `B16`. Rounds to nearest even, or adds `noise` below the last place and truncates.
    pub fn narrow_to_bfloat(&self, x: Value, noise: Option<Value>) -> Value {
        let bump = noise.unwrap_or_else(|| self.plus(self.field(x, 16, 1), 0x7fff));
        self.high(self.select(self.either_is_nan(x, x), self.or(x, self.u32(F32_NAN)), self.add(x, bump)))
    }

    /// The number at bit `offset` of a `B32`.
    pub fn widen_minifloat(&self, format: Minifloat, word: Value, offset: u32) -> Value {
        let magnitude = self.field(word, offset, format.bits - 1);
        let sign = self.shl_by(self.shr_by(word, offset + format.bits - 1), 31);
        // The code, read as a normal number of the wrong exponent, exceeds a denormal by the implied leading one.
        let as_normal = self.plus(self.shl_by(magnitude, format.dropped_bits()), i64::from(127 - format.bias) << 23);
        let smallest_normal = self.u32((128 - format.bias) << 23);
        let denormal = self.builder.fsub(self.plus(as_normal, 1 << 23), smallest_normal);
        let finite = self.select(self.is_below(magnitude, 1 << format.fraction_bits), denormal, as_normal);
        let (nan, beyond) = (self.u32(F32_NAN), self.u32(format.largest() + 1));
        let unsigned = match format.specials {
            Specials::Ieee => {
                let special = self.select(self.eq(magnitude, beyond), self.u32(F32_INFINITY), nan);
                self.select(self.lt_u(magnitude, beyond), finite, special)
            }
            Specials::LargestIsNan => self.select(self.lt_u(magnitude, beyond), finite, nan),
            Specials::NegativeZeroIsNan => {
                self.select(self.eq(self.field(word, offset, format.bits), self.u32(format.sign_bit())), nan, finite)
            }
            Specials::None => finite,
        };
        self.or(unsigned, sign)
    }

    /// To the low bits of a `B32`. Rounds to nearest even, or adds `noise` below the last place and truncates.
    pub fn narrow_to_minifloat(&self, format: Minifloat, x: Value, noise: Option<Value>) -> Value {
        let (magnitude, dropped) = (self.fabs(x), format.dropped_bits());
        // Adding the smallest normal number gives a denormal the spacing, and so the rounding, of its format.
        let smallest_normal = self.u32((128 - format.bias) << 23);
        let tiny = self.lt_u(magnitude, smallest_normal);
        let lifted = self.builder.fadd(magnitude, smallest_normal);
        let residue = self.builder.fsub(magnitude, self.builder.fsub(lifted, smallest_normal));
        let lost = |x, y| self.zero_extend(Type::B32, self.less(x, y));
        let truncated = self.sub(lifted, lost(residue, self.u32(0)));
        let sticky = self.or(truncated, lost(self.u32(0), self.fabs(residue)));
        let rebased = self.select(tiny, self.plus(sticky, -(1 << 23)), magnitude);
        let rebased = self.plus(rebased, -(i64::from(127 - format.bias) << 23));
        let bump = noise.unwrap_or_else(|| self.plus(self.field(rebased, dropped, 1), (1 << (dropped - 1)) - 1));
        let code = self.shr_by(self.add(rebased, bump), dropped);

        let largest = self.u32(format.largest());
        let beyond = self.u32(format.largest() + 1);
        let limit = match format.specials {
            Specials::None => largest,
            _ if self.mode.get().saturates() => self.select(self.is_finite(x), largest, beyond),
            _ => beyond,
        };
        let mut code = self.min_u(code, limit);
        let mut sign = self.and_with(self.shr_by(x, 32 - format.bits), format.sign_bit().into());
        match format.specials {
            Specials::Ieee => code = self.select(self.either_is_nan(x, x), self.u32(format.sign_bit() - 1), code),
            Specials::NegativeZeroIsNan => sign = self.or_zero(self.is_nonzero(code), sign),
            Specials::LargestIsNan | Specials::None => {}
        }
        self.or(code, sign)
    }
}
