//! How an instruction reads an operand's bits.

use anyhip_ir::Type;

/// Named as in mnemonics. The kind decides what a constant operand stands for, and which float modes apply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    U16,
    U32,
    U64,
    I16,
    I32,
    I64,
    F16,
    F32,
    F64,
    BF16,
}

use Kind::*;

impl Kind {
    /// The last type that a mnemonic names. Plain bits count as unsigned.
    pub fn of_mnemonic(mnemonic: &str) -> Self {
        let named = |word| match word {
            "b16" | "u16" => Some(U16),
            "b32" | "u32" => Some(U32),
            "b64" | "u64" => Some(U64),
            "i16" => Some(I16),
            "i32" => Some(I32),
            "i64" => Some(I64),
            "f16" => Some(F16),
            "f32" => Some(F32),
            "f64" => Some(F64),
            "bf16" => Some(BF16),
            _ => None,
        };
        mnemonic.rsplit('_').find_map(named).unwrap_or(U32)
    }

    pub fn ty(self) -> Type {
        match self {
            U16 | I16 | F16 | BF16 => Type::B16,
            U32 | I32 | F32 => Type::B32,
            U64 | I64 | F64 => Type::B64,
        }
    }

    /// Whether it is one of the IR's floats.
    pub fn is_float(self) -> bool {
        matches!(self, F16 | F32 | F64)
    }

    pub fn is_signed(self) -> bool {
        matches!(self, I16 | I32 | I64)
    }

    /// The least and the greatest value of an integer of up to 32 bits.
    pub fn range(self) -> (i64, i64) {
        let ones = self.ty().ones() as i64;
        if self.is_signed() { (!(ones >> 1), ones >> 1) } else { (0, ones) }
    }
}
