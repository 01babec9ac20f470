//! Writing descriptors, and the object that device code finds them in.

use std::ops::RangeInclusive;

use crate::{ALIGNMENT, BufferFields, Format, Generation, ImageFields, Layout, Number, SamplerFields};

/// Eight words of image descriptor, four that the device library reads, and eight for the sampler.
pub const OBJECT_WORDS: usize = 20;

/// Texels in a row of linear memory. An index past them reads as zero.
#[derive(Clone, Copy, Debug)]
pub struct Buffer {
    pub base: u64,
    pub texels: u32,
    pub format: Format,
}

impl Buffer {
    pub fn words(&self, generation: Generation) -> [u32; 8] {
        let mut words = [0; 8];
        BufferFields::BASE.put(&mut words, self.base);
        BufferFields::STRIDE.put(&mut words, self.format.shape.bytes());
        BufferFields::RECORDS.put(&mut words, self.texels);
        BufferFields::SELECTORS.put(&mut words, self.format.selectors());
        BufferFields::RESOURCE_LEVEL.put(&mut words, generation.0 == 10);
        let is_srgb = self.format.number == Number::Srgb;
        BufferFields::SRGB.put(&mut words, is_srgb);
        let number = if is_srgb { Number::UnsignedFraction } else { self.format.number };
        Format { number, ..self.format }.put(&mut words, generation.buffer_fields().format, generation);
        words
    }
}

/// Some levels and layers of an image.
#[derive(Clone, Debug)]
pub struct Image {
    pub base: u64,
    pub layout: Layout,
    pub format: Format,
    /// Of the first level, in bytes. Only an image with one level and no slices may differ from its layout.
    pub pitch: u32,
    pub levels: RangeInclusive<u32>,
    /// Or slices.
    pub layers: RangeInclusive<u32>,
}

impl Image {
    pub fn words(&self) -> [u32; 8] {
        let Layout { generation, geometry, size: [width, height, _], texel_bytes, levels } = self.layout;
        let (mut words, fields) = ([0; 8], generation.image_fields());
        ImageFields::BASE.put(&mut words, self.base / u64::from(ALIGNMENT));
        self.format.put(&mut words, fields.format, generation);
        let has_pitch = generation.levels_share_a_pitch() || (levels == 1 && !geometry.has_slices());
        for (field, value) in [
            (ImageFields::IS_IMAGE, 1),
            (ImageFields::RESOURCE_LEVEL, (generation.0 == 10).into()),
            (ImageFields::GEOMETRY, geometry as u32),
            (ImageFields::SELECTORS, self.format.selectors()),
            (fields.width, width - 1),
            (fields.height, height - 1),
            (fields.pitch, if has_pitch { self.pitch / texel_bytes - 1 } else { 0 }),
            (fields.first_layer, *self.layers.start()),
            (fields.depth, *self.layers.end()),
            (fields.first_level, *self.levels.start()),
            (fields.last_level, *self.levels.end()),
            (fields.last_stored_level, levels - 1),
        ] {
            field.put(&mut words, value);
        }
        words
    }
}

/// What a coordinate outside the image reads, by its code. The odd codes above these mirror once about zero first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum AddressMode {
    #[default]
    Wrap = 0,
    Mirror = 1,
    Clamp = 2,
    /// The coordinate stops at the edge, where a linear filter is half border.
    HalfBorder = 4,
    /// Zero.
    Border = 6,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Filter {
    #[default]
    Point,
    Linear,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Sampler {
    pub modes: [AddressMode; 3],
    /// Coordinates count from 0 to 1, and not in texels.
    pub normalised: bool,
    pub filter: Filter,
    /// With none, only the first level is read.
    pub level_filter: Option<Filter>,
    /// The least and the most level of detail.
    pub details: [f32; 2],
}

impl Sampler {
    pub fn words(&self, generation: Generation) -> [u32; 4] {
        let (mut words, fields) = ([0; 4], generation.sampler_fields());
        for (field, mode) in SamplerFields::ADDRESS_MODES.into_iter().zip(self.modes) {
            field.put(&mut words, mode as u32);
        }
        for (field, detail) in [fields.least_detail, fields.most_detail].into_iter().zip(self.details) {
            let fixed = detail * (1 << SamplerFields::FRACTION_BITS) as f32;
            field.put(&mut words, (fixed as u32).min((1 << field.bits) - 1));
        }
        SamplerFields::UNNORMALISED.put(&mut words, !self.normalised);
        SamplerFields::MAGNIFIES_LINEARLY.put(&mut words, self.filter as u32);
        SamplerFields::MINIFIES_LINEARLY.put(&mut words, self.filter as u32);
        SamplerFields::LEVEL_FILTER.put(&mut words, self.level_filter.map_or(0, |filter| filter as u32 + 1));
        words
    }
}

/// What a texture or surface object points to. Device code reads the width from it, and the format as HSA numbers it.
pub fn object(descriptor: [u32; 8], format: Format, width: u32, sampler: [u32; 4]) -> [u32; OBJECT_WORDS] {
    let size = format.shape.widths()[0].ilog2().saturating_sub(3);
    let channel_type = size
        + match format.number {
            Number::SignedFraction => 0,
            Number::UnsignedFraction | Number::Srgb => 2,
            Number::Signed | Number::SignedScaled => 8,
            Number::Unsigned | Number::UnsignedScaled => 11,
            Number::Float => 13,
        };
    let channel_order = match format.shape.channels() {
        1 => 1,
        2 => 3,
        _ if format.number == Number::Srgb => 14,
        _ => 8,
    };
    let mut words = [0; OBJECT_WORDS];
    words[..8].copy_from_slice(&descriptor);
    words[8..11].copy_from_slice(&[channel_type, channel_order, width]);
    words[12..16].copy_from_slice(&sampler);
    words
}
