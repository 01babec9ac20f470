//! What a program says of a texture, and the descriptors that follow from it.

use std::ops::RangeInclusive;

use anyhip_device::Address;
use anyhip_texture::{
    AddressMode, Buffer, Filter, Format, Generation, Geometry, Image, Layout, Number, OBJECT_WORDS, Sampler, Shape,
};

use crate::memory::{self, Array, Channel, Mipmap, Texel};
use crate::{Device, Handle, Result, Runtime, Status, limits, require};

#[derive(Clone, Copy, Debug)]
pub enum Resource {
    Array(Handle<Array>),
    Mipmap(Handle<Mipmap>),
    Linear { base: Address, texel: Texel, bytes: u64 },
    Pitched { base: Address, texel: Texel, width: u64, height: u64, pitch: u64 },
}

/// How texels are read.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reading {
    pub modes: [AddressMode; 3],
    pub filter: Filter,
    pub level_filter: Filter,
    /// Coordinates count from 0 to 1.
    pub normalised: bool,
    /// Integers of 8 and 16 bits are read as fractions of their largest value.
    pub as_fractions: bool,
    pub srgb: bool,
    /// Only kept: the border is zero, as with AMD's runtime.
    pub border: [f32; 4],
    pub anisotropy: u32,
    pub detail_bias: f32,
    /// The least and the most level of detail. A most of zero is no limit.
    pub details: [f32; 2],
}

/// An array seen in another format, or only in part.
#[derive(Clone, Copy, Debug, Default)]
pub struct View {
    pub texel: Option<Texel>,
    /// Only kept.
    pub size: [u64; 3],
    /// The first and the last. Two zeros stand for all, since AMD's runtime reads only the format.
    pub levels: [u32; 2],
    pub layers: [u32; 2],
}

#[derive(Clone, Copy, Debug)]
pub struct Description {
    pub resource: Resource,
    pub reading: Reading,
    pub view: Option<View>,
}

pub(crate) fn generation() -> Generation {
    Generation(Runtime::get().target().processor.family().generation())
}

/// In texels, for pitched memory.
pub fn most_pitch() -> u32 {
    1 << generation().image_fields().pitch.bits
}

impl Resource {
    /// Moves the start of linear or pitched memory down to where a texture may begin, and gives the distance. Linear
    /// memory ends with its allocation at the latest, since a binding's default size is 4 GiB.
    pub fn align(&mut self) -> u64 {
        let (Self::Linear { base, .. } | Self::Pitched { base, .. }) = self else { return 0 };
        let offset = base.0 % limits::ALIGNMENT;
        let room = memory::find(*base).map_or(u64::MAX, |found| found.bytes - (*base - found.base));
        base.0 -= offset;
        match self {
            Self::Linear { bytes, .. } => *bytes = room.min(*bytes).saturating_add(offset),
            Self::Pitched { width, texel, .. } => *width = width.saturating_add(offset / u64::from(texel.bytes())),
            _ => {}
        }
        offset
    }
}

impl Reading {
    fn format(&self, texel: Texel) -> Result<Format> {
        let bits = 8 * texel.channel.bytes() as u8;
        let as_fractions = self.as_fractions && bits < 32;
        let number = match texel.channel {
            Channel::Float { .. } => Number::Float,
            Channel::Unsigned { bytes: 1 } if as_fractions && self.srgb => Number::Srgb,
            Channel::Unsigned { .. } if as_fractions => Number::UnsignedFraction,
            Channel::Signed { .. } if as_fractions => Number::SignedFraction,
            Channel::Unsigned { .. } => Number::Unsigned,
            Channel::Signed { .. } => Number::Signed,
        };
        let shape = Shape::with_widths((0..texel.channels()).map(|_| bits)).ok_or(Status::InvalidValue)?;
        Ok(Format { shape, number })
    }

    fn sampler(&self, geometry: Geometry, has_levels: bool) -> Sampler {
        let mode = |mode| match mode {
            _ if geometry == Geometry::Cube => AddressMode::Clamp,
            AddressMode::Wrap | AddressMode::Mirror if !self.normalised => AddressMode::Clamp,
            mode => mode,
        };
        let [least, most] = self.details;
        Sampler {
            modes: self.modes.map(mode),
            normalised: self.normalised,
            filter: self.filter,
            level_filter: has_levels.then_some(self.level_filter),
            details: [least, if most == 0.0 { f32::INFINITY } else { most }],
        }
    }
}

/// Where the device's kernels find memory that a texture is to read.
fn reach(device: &Device, base: Address, bytes: u64) -> Result<u64> {
    let alignment = limits::ALIGNMENT;
    require!(
        base.0.is_multiple_of(alignment),
        InvalidValue,
        "a texture starts at a multiple of {alignment}, not at {base}"
    );
    let found = memory::find(base).filter(|found| found.holds(base, bytes));
    let outside = || Status::InvalidValue.because(format_args!("no allocation holds {bytes} bytes at {base}"));
    Ok(found.ok_or_else(outside)?.address_on(device, base).0)
}

/// The part of `all` that a view asks for.
fn part(all: RangeInclusive<u32>, [first, last]: [u32; 2], what: &str) -> Result<RangeInclusive<u32>> {
    let (start, count) = (*all.start(), all.end() - all.start() + 1);
    require!(first <= last && last < count, InvalidValue, "the view has {what} {first} to {last} of {count}");
    Ok(if last == 0 { all } else { start + first..=start + last })
}

impl Description {
    pub fn of_surface(resource: Resource) -> Self {
        Self { resource, reading: Reading::default(), view: None }
    }

    pub(super) fn surface_words(&self, device: &Device) -> Result<[u32; OBJECT_WORDS]> {
        let Resource::Array(array) = self.resource else {
            return Err(Status::InvalidValue.because("only an array can be a surface"));
        };
        let shape = array.get().map_err(|error| error.with_status(Status::InvalidValue))?.shape;
        let may_be_written = shape.writable || !(shape.layered || shape.cube || shape.gathered);
        require!(may_be_written, InvalidValue, "the array has flags, and hipArraySurfaceLoadStore is not among them");
        self.texture_words(device)
    }

    pub(super) fn texture_words(&self, device: &Device) -> Result<[u32; OBJECT_WORDS]> {
        let (Self { resource, reading, view }, generation) = (*self, generation());
        let is_array = matches!(resource, Resource::Array(_) | Resource::Mipmap(_));
        require!(is_array || view.is_none(), InvalidValue, "only an array can have a view");
        let is_plain = reading.anisotropy == 0 && reading.detail_bias == 0.0;
        require!(is_plain, NotSupported, "AMD's runtime has no anisotropic filter and no bias for the level of detail");
        let invalid = |error: crate::Error| error.with_status(Status::InvalidValue);
        let image = match resource {
            Resource::Array(array) => self.of_array(&*array.get().map_err(invalid)?, false)?,
            Resource::Mipmap(mipmap) => self.of_array(mipmap.get().map_err(invalid)?.first(), true)?,
            Resource::Pitched { base, texel, width, height, pitch } => {
                self.of_pitched(device, base, texel, [width, height], pitch)?
            }
            Resource::Linear { base, texel, bytes } => {
                let (texels, most) = (bytes / u64::from(texel.bytes()), limits::LINEAR_TEXTURE_WIDTH);
                require!(
                    (1..=most.into()).contains(&texels),
                    InvalidValue,
                    "a linear texture has 1 to {most} texels, not {texels}"
                );
                let buffer =
                    Buffer { base: reach(device, base, bytes)?, texels: texels as u32, format: reading.format(texel)? };
                let sampler = reading.sampler(Geometry::Line, false).words(generation);
                return Ok(anyhip_texture::object(buffer.words(generation), buffer.format, buffer.texels, sampler));
            }
        };
        let sampler = reading.sampler(image.layout.geometry, matches!(resource, Resource::Mipmap(_)));
        let width = image.layout.level(*image.levels.start()).size[0];
        Ok(anyhip_texture::object(image.words(), image.format, width, sampler.words(generation)))
    }

    fn of_array(&self, array: &Array, all_levels: bool) -> Result<Image> {
        let (view, layout, level) = (self.view.unwrap_or_default(), array.storage.layout, array.level.unwrap_or(0));
        let texel = view.texel.unwrap_or(array.shape.texel);
        require!(
            texel.bytes() == layout.texel_bytes,
            InvalidValue,
            "the view's texels differ in size from the array's"
        );
        let layers = if layout.geometry.has_layers() { view.layers } else { [0; 2] };
        Ok(Image {
            base: array.storage.base.0,
            layout,
            format: self.reading.format(texel)?,
            pitch: layout.level(0).pitch,
            levels: if all_levels { part(0..=layout.levels - 1, view.levels, "levels")? } else { level..=level },
            layers: part(0..=layout.size[2] - 1, layers, "layers")?,
        })
    }

    fn of_pitched(&self, device: &Device, base: Address, texel: Texel, size: [u64; 2], pitch: u64) -> Result<Image> {
        let ([width, height], most, texel_bytes) = (size, limits::TEXTURE_SIZE[0], u64::from(texel.bytes()));
        let fits = size.iter().all(|size| (1..=most.into()).contains(size));
        require!(fits, InvalidValue, "a pitched texture is 1 to {most} texels wide and high, not {width} by {height}");
        let (row, most, alignment) = (width * texel_bytes, u64::from(most_pitch()) * texel_bytes, limits::ALIGNMENT);
        let suits = (row..=most).contains(&pitch) && pitch.is_multiple_of(alignment);
        require!(suits, InvalidValue, "the pitch must be a multiple of {alignment} from {row} to {most}, not {pitch}");
        let bytes = pitch * (height - 1) + row;
        require!(bytes <= 1 << 32, InvalidValue, "a pitched texture spans at most 4 GiB, not {bytes} bytes");
        let size = [width as u32, height as u32, 1];
        Ok(Image {
            base: reach(device, base, bytes)?,
            layout: Layout {
                generation: generation(),
                geometry: Geometry::Plane,
                size,
                texel_bytes: texel.bytes(),
                levels: 1,
            },
            format: self.reading.format(texel)?,
            pitch: pitch as u32,
            levels: 0..=0,
            layers: 0..=0,
        })
    }
}
