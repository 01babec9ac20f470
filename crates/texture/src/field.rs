//! Where each generation keeps the fields of its descriptors.

use crate::Generation;

/// Bits counted from the start of a descriptor. They may run on into the next word.
#[derive(Clone, Copy, Debug)]
pub struct Field {
    pub first: u32,
    pub bits: u32,
}

const fn field(word: u32, bit: u32, bits: u32) -> Field {
    Field { first: 32 * word + bit, bits }
}

impl Field {
    /// Fills a field that is still zero, with as much of the value as fits.
    pub(crate) fn put(self, words: &mut [u32], value: impl Into<u64>) {
        let shifted = (value.into() & ((1 << self.bits) - 1)) << (self.first % 32);
        for (word, part) in words[self.first as usize / 32..].iter_mut().zip([shifted, shifted >> 32]) {
            *word |= part as u32;
        }
    }
}

#[derive(Clone, Copy)]
pub enum FormatFields {
    Apart {
        shape: Field,
        number: Field,
    },
    /// One code for both, from [`Generation::formats`].
    Unified(Field),
}

pub struct BufferFields {
    pub format: FormatFields,
    /// Nonzero if the elements of neighbouring records are interleaved.
    pub swizzle: Field,
}

impl BufferFields {
    pub const BASE: Field = field(0, 0, 48);
    pub const STRIDE: Field = field(1, 16, 14);
    pub const RECORDS: Field = field(2, 0, 32);
    /// Three bits for each of x, y, z and w, which say what it reads.
    pub const SELECTORS: Field = field(3, 0, 12);
    /// The logarithm of how many records are interleaved, less 3.
    pub const INTERLEAVED: Field = field(3, 21, 2);
    /// The lane's number is added to the index.
    pub const ADD_LANE: Field = field(3, 23, 1);
    /// From gfx10 on, how the range is checked.
    pub const RANGE_RULE: Field = field(3, 28, 2);
    /// No format of a buffer has sRGB's curve, so anyhip asks for it with a bit that the hardware does not use.
    pub const SRGB: Field = field(3, 20, 1);
    /// gfx10 needs this set.
    pub(crate) const RESOURCE_LEVEL: Field = field(3, 24, 1);
}

/// Sizes are stored less one.
pub struct ImageFields {
    pub format: FormatFields,
    pub width: Field,
    pub height: Field,
    /// The last slice or layer.
    pub depth: Field,
    /// In texels. From gfx10 on it shares its bits with the depth, and only an image with one level and no slices has it.
    pub pitch: Field,
    pub first_layer: Field,
    /// The levels that may be reached.
    pub first_level: Field,
    pub last_level: Field,
    /// The last level that lies in memory.
    pub last_stored_level: Field,
}

impl ImageFields {
    /// In units of [`crate::ALIGNMENT`].
    pub const BASE: Field = field(0, 0, 40);
    pub const SELECTORS: Field = BufferFields::SELECTORS;
    pub const GEOMETRY: Field = field(3, 28, 3);
    /// Without it, the first four words describe a buffer.
    pub const IS_IMAGE: Field = field(3, 31, 1);
    /// gfx10 needs this set.
    pub(crate) const RESOURCE_LEVEL: Field = field(2, 31, 1);
}

/// Levels of detail, with [`Self::FRACTION_BITS`] after the point.
pub struct SamplerFields {
    pub least_detail: Field,
    pub most_detail: Field,
}

impl SamplerFields {
    /// Also the precision of a filter's weights.
    pub const FRACTION_BITS: u32 = 8;
    pub const ADDRESS_MODES: [Field; 3] = [field(0, 0, 3), field(0, 3, 3), field(0, 6, 3)];
    pub const UNNORMALISED: Field = field(0, 15, 1);
    pub const MAGNIFIES_LINEARLY: Field = field(2, 20, 1);
    pub const MINIFIES_LINEARLY: Field = field(2, 22, 1);
    /// Zero for the first level alone, else one more than a [`crate::Filter`].
    pub const LEVEL_FILTER: Field = field(2, 26, 2);
}

impl Generation {
    pub fn buffer_fields(self) -> BufferFields {
        let (format, swizzle) = match self.0 {
            ..=9 => (FormatFields::Apart { shape: field(3, 15, 4), number: field(3, 12, 3) }, field(1, 31, 1)),
            10 => (FormatFields::Unified(field(3, 12, 7)), field(1, 31, 1)),
            _ => (FormatFields::Unified(field(3, 12, 6)), field(1, 30, 2)),
        };
        BufferFields { format, swizzle }
    }

    pub fn image_fields(self) -> ImageFields {
        let gfx10 = ImageFields {
            format: FormatFields::Unified(field(1, 20, 9)),
            width: field(1, 30, 14),
            height: field(2, 14, 14),
            depth: field(4, 0, 13),
            pitch: field(4, 0, 14),
            first_layer: field(4, 16, 13),
            first_level: field(3, 12, 4),
            last_level: field(3, 16, 4),
            last_stored_level: field(5, 4, 4),
        };
        match self.0 {
            ..=9 => ImageFields {
                format: FormatFields::Apart { shape: field(1, 20, 4), number: field(1, 26, 4) },
                width: field(2, 0, 14),
                pitch: field(4, 13, 16),
                first_layer: field(5, 0, 13),
                last_stored_level: field(5, 28, 4),
                ..gfx10
            },
            10 => gfx10,
            11 => ImageFields {
                format: FormatFields::Unified(field(1, 20, 8)),
                last_stored_level: field(1, 16, 4),
                ..gfx10
            },
            _ => ImageFields {
                format: FormatFields::Unified(field(1, 17, 8)),
                width: field(1, 30, 16),
                height: field(2, 14, 16),
                depth: field(4, 0, 14),
                pitch: field(4, 0, 16),
                first_level: field(1, 25, 5),
                last_level: field(3, 15, 5),
                last_stored_level: field(1, 12, 5),
                ..gfx10
            },
        }
    }

    pub fn sampler_fields(self) -> SamplerFields {
        let bits = if self.0 >= 12 { 13 } else { 12 };
        SamplerFields { least_detail: field(1, 0, bits), most_detail: field(1, bits, bits) }
    }
}
