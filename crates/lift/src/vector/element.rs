//! The numbers that dot products, matrices and conversions keep side by side in registers.

use anyhip_code_object::Family;
use anyhip_ir::{Build, Type, Value};

use crate::{
    float::Minifloat,
    wave::{Wave, Words},
};

/// Arithmetic is done on a `B32` integer, an `f32` or an `f64`, which an element is widened to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Element {
    Integer {
        bits: u32,
        signed: bool,
    },
    Mini(Minifloat),
    F16,
    BF16,
    /// An `f32` of which only 10 bits of the fraction count.
    XF32,
    F32,
    F64,
}

impl Element {
    /// By its name in mnemonics. `signed` is for `iu8` and `iu4`, which a modifier makes signed.
    pub fn named(name: &str, family: Family, signed: bool) -> Option<Self> {
        Some(match name {
            "f16" => Self::F16,
            "bf16" => Self::BF16,
            "xf32" => Self::XF32,
            "f32" => Self::F32,
            "f64" => Self::F64,
            _ if name.starts_with("iu") => Self::Integer { bits: name[2..].parse().ok()?, signed },
            _ if name.starts_with(['i', 'u']) => {
                Self::Integer { bits: name[1..].parse().ok()?, signed: name.starts_with('i') }
            }
            _ => Self::Mini(Minifloat::named(name, family)?),
        })
    }

    pub fn bits(self) -> u32 {
        match self {
            Self::Integer { bits, .. } => bits,
            Self::Mini(format) => format.bits,
            Self::F16 | Self::BF16 => 16,
            Self::XF32 | Self::F32 => 32,
            Self::F64 => 64,
        }
    }

    pub fn is_integer(self) -> bool {
        matches!(self, Self::Integer { .. })
    }

    /// The registers that hold this many.
    pub fn words(self, count: usize) -> usize {
        (count * self.bits() as usize).div_ceil(32)
    }

    /// The one with this number, widened.
    pub fn read(self, b: &Wave, words: &[Value], index: usize) -> Value {
        let start = index * self.bits() as usize;
        let (mut word, mut offset) = (words[start / 32], start as u32 % 32);
        if offset + self.bits() > 32 && self != Self::F64 {
            (word, offset) = (b.or(b.shr_by(word, offset), b.shl_by(words[start / 32 + 1], 32 - offset)), 0);
        }
        match self {
            Self::Integer { bits, signed } => b.extended_field(word, offset, bits, signed),
            Self::Mini(format) => b.widen_minifloat(format, word, offset),
            Self::F16 => b.resize_float(Type::B32, b.half(word, offset != 0)),
            Self::BF16 => b.widen_bfloat(word, offset != 0),
            Self::XF32 => b.and_with(word, 0xffff_e000),
            Self::F32 => word,
            Self::F64 => b.pack(word, words[start / 32 + 1]),
        }
    }

    /// The bits of the element nearest to a widened value, in a `B32` or `B64`. With the 32 `random` bits, one of the
    /// two nearest, the nearer being the likelier.
    pub fn narrow(self, b: &Wave, x: Value, random: Option<Value>) -> Value {
        let noise = |dropped_bits: u32| random.map(|random| b.shr_by(random, 32 - dropped_bits));
        match self {
            Self::Mini(format) => b.narrow_to_minifloat(format, x, noise(format.dropped_bits())),
            Self::F16 => b.zero_extend(Type::B32, b.resize_float(Type::B16, x)),
            Self::BF16 => b.zero_extend(Type::B32, b.narrow_to_bfloat(x, noise(16))),
            Self::Integer { .. } | Self::XF32 | Self::F32 | Self::F64 => x,
        }
    }

    /// Lays narrowed elements side by side.
    pub fn pack(self, b: &Wave, elements: impl IntoIterator<Item = Value>) -> Words {
        if self.bits() >= 32 {
            return elements.into_iter().flat_map(|element| b.split(element)).collect();
        }
        let mut words = Words::new();
        for (element, index) in elements.into_iter().zip(0..) {
            let offset = index * self.bits() % 32;
            match words.last_mut() {
                Some(word) if offset > 0 => *word = b.or(*word, b.shl_by(element, offset)),
                _ => words.push(element),
            }
            if offset + self.bits() > 32 {
                words.push(b.shr_by(element, 32 - offset));
            }
        }
        words
    }

    /// `x * y + sum`, on widened values.
    pub fn accumulate(self, b: &Wave, sum: Value, x: Value, y: Value) -> Value {
        if self.is_integer() { b.add(sum, b.mul(x, y)) } else { b.builder.fma(x, y, sum) }
    }
}
