//! The MODE register, which is followed while translating and costs nothing when the kernel runs.

use anyhip_code_object::{Denormals, FloatMode, Rounding};
use anyhip_ir::Type;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Mode {
    /// As `s_getreg_b32` reads it.
    pub bits: u32,
    /// On gfx9, a bit for each of a vector instruction's three sources and its destination that M0 is added to.
    pub indexed: Option<u8>,
    /// gfx12 has neither the DX10 clamp bit nor the IEEE bit.
    legacy: bool,
}

impl Mode {
    pub const ROUNDING: u32 = 0;
    pub const DENORMALS: u32 = 4;
    const DX10_CLAMP: u32 = 8;
    const IEEE: u32 = 9;
    const SATURATE: u32 = 23;
    const VSKIP: u32 = 28;

    pub fn new(float: FloatMode, generation: u32) -> Self {
        let legacy = generation < 12;
        let bits = (float.rounding_f32 as u32 | (float.rounding_f16_f64 as u32) << 2) << Self::ROUNDING
            | (float.denormals_f32 as u32 | (float.denormals_f16_f64 as u32) << 2) << Self::DENORMALS
            | u32::from(legacy && float.dx10_clamp) << Self::DX10_CLAMP
            | u32::from(legacy && float.ieee) << Self::IEEE
            | u32::from(float.saturate_f16) << Self::SATURATE;
        Self { bits, indexed: None, legacy }
    }

    pub fn with_field(self, offset: u32, size: u32, value: u32) -> Self {
        let mask = (u32::MAX >> (32 - size)) << offset;
        Self { bits: self.bits & !mask | value << offset & mask, ..self }
    }

    pub fn with_default_rounding(self) -> Self {
        self.with_field(Self::ROUNDING, 4, 0).with_field(Self::SATURATE, 1, 0)
    }

    pub fn with_indexed(self, indexed: Option<u8>) -> Self {
        Self { indexed, ..self }
    }

    pub fn skips_vector_instructions(self) -> bool {
        self.legacy && self.flag(Self::VSKIP)
    }

    fn setting(self, offset: u32, ty: Type) -> u32 {
        self.bits >> (offset + if ty == Type::B32 { 0 } else { 2 })
    }

    fn flag(self, bit: u32) -> bool {
        self.bits >> bit & 1 == 1
    }

    pub fn rounding(self, ty: Type) -> Rounding {
        Rounding::from_bits(self.setting(Self::ROUNDING, ty))
    }

    pub fn rounds_as_the_ir_does(self) -> bool {
        self.bits >> Self::ROUNDING & 15 == 0 && !self.saturates()
    }

    pub fn flushes_operands(self, ty: Type) -> bool {
        matches!(Denormals::from_bits(self.setting(Self::DENORMALS, ty)), Denormals::Flush | Denormals::FlushOperands)
    }

    pub fn flushes_results(self, ty: Type) -> bool {
        matches!(Denormals::from_bits(self.setting(Self::DENORMALS, ty)), Denormals::Flush | Denormals::FlushResults)
    }

    pub fn clamps_nan_to_zero(self) -> bool {
        !self.legacy || self.flag(Self::DX10_CLAMP)
    }

    /// The hardware ignores `mul:2`, `mul:4` and `div:2` where results must follow IEEE 754.
    pub fn scales_results(self, ty: Type) -> bool {
        self.flushes_results(ty) && !(self.legacy && self.flag(Self::IEEE))
    }

    /// Whether overflow of a float of 16 or 8 bits gives the largest finite number.
    pub fn saturates(self) -> bool {
        self.flag(Self::SATURATE)
    }
}
