//! The formats of texels, and their codes.

use crate::{FormatFields, Generation};

/// A component that selects this is the number one. Zero selects zero.
pub const ONE_SELECTOR: u32 = 1;
/// This and the three after it select a texel's channels.
pub const FIRST_SELECTOR: u32 = 4;

/// The channels of a texel, by gfx9's code. Zero is no format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape(pub u8);

impl Shape {
    /// For each shape, the bits of its channels from the lowest up.
    pub const WIDTHS: [[u8; 4]; 16] = [
        [0, 0, 0, 0],
        [8, 0, 0, 0],
        [16, 0, 0, 0],
        [8, 8, 0, 0],
        [32, 0, 0, 0],
        [16, 16, 0, 0],
        [11, 11, 10, 0],
        [10, 11, 11, 0],
        [2, 10, 10, 10],
        [10, 10, 10, 2],
        [8, 8, 8, 8],
        [32, 32, 0, 0],
        [16, 16, 16, 16],
        [32, 32, 32, 0],
        [32, 32, 32, 32],
        [0, 0, 0, 0],
    ];

    pub fn with_widths(widths: impl IntoIterator<Item = u8>) -> Option<Self> {
        let mut widths = widths.into_iter().fuse();
        let wanted = [(); 4].map(|()| widths.next().unwrap_or(0));
        let code = Self::WIDTHS.iter().position(|&widths| widths == wanted)?;
        (code != 0 && widths.next().is_none()).then_some(Self(code as u8))
    }

    pub fn widths(self) -> [u8; 4] {
        Self::WIDTHS[usize::from(self.0)]
    }

    pub fn channels(self) -> u32 {
        self.widths().into_iter().filter(|&bits| bits != 0).count() as u32
    }

    pub fn bytes(self) -> u32 {
        self.widths().into_iter().map(u32::from).sum::<u32>() / 8
    }
}

/// What a channel's bits mean, by gfx9's code. All but the two kinds of integer are read as floats.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Number {
    /// From 0 to 1.
    UnsignedFraction = 0,
    /// From -1 to 1.
    SignedFraction = 1,
    UnsignedScaled = 2,
    SignedScaled = 3,
    Unsigned = 4,
    Signed = 5,
    Float = 7,
    /// From 0 to 1, along sRGB's curve in every channel but the fourth.
    Srgb = 9,
}

use Number::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    pub shape: Shape,
    pub number: Number,
}

impl Format {
    /// Each channel as it is, with zeros and then a one for those that are missing.
    pub(crate) fn selectors(self) -> u32 {
        let selector = |index| match index {
            _ if index < self.shape.channels() => FIRST_SELECTOR + index,
            3 => ONE_SELECTOR,
            _ => 0,
        };
        (0..4).map(|index| selector(index) << (3 * index)).sum()
    }

    pub(crate) fn put(self, words: &mut [u32], fields: FormatFields, generation: Generation) {
        match fields {
            FormatFields::Apart { shape, number } => {
                shape.put(words, self.shape.0);
                number.put(words, self.number as u8);
            }
            FormatFields::Unified(field) => {
                let place = generation.formats().position(|format| format == self).unwrap_or(0) as u32;
                field.put(words, place + if self.number == Srgb { generation.gap_before_srgb().1 } else { 0 });
            }
        }
    }
}

impl Generation {
    /// From gfx10 on, the formats in the order of their codes. The first is no format, and those of sRGB are last.
    pub fn formats(self) -> impl Iterator<Item = Format> {
        let numbers = move |shape: Shape| -> &[Number] {
            const ALL: &[Number] =
                &[UnsignedFraction, SignedFraction, UnsignedScaled, SignedScaled, Unsigned, Signed, Float];
            match (shape.widths(), self.0 >= 11) {
                ([0, ..], _) => &ALL[..1],
                ([32, ..], _) => &ALL[4..],
                ([_, 11, ..], true) => &[Float],
                ([2, ..], true) => &[UnsignedFraction, SignedFraction, Unsigned, Signed],
                ([16, ..] | [_, 11, ..], _) => ALL,
                _ => &ALL[..6],
            }
        };
        let of_shape = move |shape| numbers(shape).iter().map(move |&number| Format { shape, number });
        let srgb = [1, 3, 10].map(|code| Format { shape: Shape(code), number: Srgb });
        (0..15).map(Shape).flat_map(of_shape).chain(srgb)
    }

    /// The code of the first format of sRGB, and how many codes before it are skipped.
    pub fn gap_before_srgb(self) -> (u32, u32) {
        if self.0 >= 11 { (64, 0) } else { (128, 50) }
    }
}
