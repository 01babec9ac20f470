//! The texel format that a `tbuffer` instruction names.

use anyhip_texture::{Number, Shape};

/// By gfx9's codes, in every generation.
#[derive(Clone, Copy)]
pub struct NamedFormat {
    pub shape: u32,
    pub number: u32,
}

/// Tells a format from the bare number that LLVM prints for a code that is none.
const NAMED: u32 = 1 << 8;

impl NamedFormat {
    /// What LLVM leaves out.
    const DEFAULT: Self = Self { shape: 1, number: Number::UnsignedFraction as u32 };

    /// Gives the modifier's value for `BUF_FMT_8_8_UINT`, or for `BUF_DATA_FORMAT_8_8,BUF_NUM_FORMAT_UINT`.
    pub(super) fn parse(text: &str) -> Option<u32> {
        let (mut format, mut widths) = (Self::DEFAULT, Vec::new());
        // A name has the highest channel first.
        for word in text.rsplit([',', '_']) {
            format.number = match word {
                "BUF" | "FMT" | "DATA" | "NUM" | "FORMAT" => continue,
                "UNORM" => Number::UnsignedFraction,
                "SNORM" => Number::SignedFraction,
                "USCALED" => Number::UnsignedScaled,
                "SSCALED" => Number::SignedScaled,
                "UINT" => Number::Unsigned,
                "SINT" => Number::Signed,
                "FLOAT" => Number::Float,
                _ => {
                    widths.push(word.parse().ok()?);
                    continue;
                }
            } as u32;
        }
        if !widths.is_empty() {
            format.shape = Shape::with_widths(widths)?.0.into();
        }
        Some(NAMED | format.number << 4 | format.shape)
    }

    pub fn of(modifier: Option<u32>) -> Option<Self> {
        let Some(value) = modifier else { return Some(Self::DEFAULT) };
        (value & NAMED != 0).then_some(Self { shape: value & 15, number: value >> 4 & 15 })
    }
}
