//! Between the runtime's description of a texture and C's, in the runtime's style and the driver's.

use anyhip_runtime::memory::Texel;
use anyhip_runtime::texture::{Reading, Resource, View};
use anyhip_texture::{AddressMode, Filter};

use crate::calls::array::{driver_format, texel_of};
use crate::calls::prelude::*;

const MODES: [AddressMode; 4] = [AddressMode::Wrap, AddressMode::Clamp, AddressMode::Mirror, AddressMode::Border];
const FILTERS: [Filter; 2] = [Filter::Point, Filter::Linear];

/// The driver's formats in the order of `hipResourceViewFormat`, which has each with 1, 2 and 4 channels.
const VIEW_FORMATS: [u32; 8] = [0x01, 0x08, 0x02, 0x09, 0x03, 0x0a, 0x10, 0x20];

const READ_AS_INTEGER: u32 = 0x01;
const NORMALISED: u32 = 0x02;
const SRGB: u32 = 0x10;

/// Programs leave the fields that do not apply to them unset, so a number that is no choice counts as the first.
fn choice<T: Copy>(choices: &[T], code: u32) -> T {
    *choices.get(code as usize).unwrap_or(&choices[0])
}

fn code<T: PartialEq>(choices: &[T], chosen: T) -> u32 {
    choices.iter().position(|choice| *choice == chosen).unwrap_or(0) as u32
}

fn resource(kind: u32, base: Address, texel: impl FnOnce() -> Result<Texel>, sizes: [u64; 3]) -> Result<Resource> {
    let [width, height, pitch] = sizes;
    Ok(match kind {
        0 => Resource::Array(Handle::from_bits(base.0)),
        1 => Resource::Mipmap(Handle::from_bits(base.0)),
        2 => Resource::Linear { base, texel: texel()?, bytes: width },
        3 => Resource::Pitched { base, texel: texel()?, width, height, pitch },
        _ => return unknown("type of resource", kind),
    })
}

fn parts(resource: Resource) -> (u32, Address, Option<Texel>, [u64; 3]) {
    match resource {
        Resource::Array(array) => (0, Address(array.bits()), None, [0; 3]),
        Resource::Mipmap(mipmap) => (1, Address(mipmap.bits()), None, [0; 3]),
        Resource::Linear { base, texel, bytes } => (2, base, Some(texel), [bytes, 0, 0]),
        Resource::Pitched { base, texel, width, height, pitch } => (3, base, Some(texel), [width, height, pitch]),
    }
}

impl hipResourceDesc {
    pub fn resource(self) -> Result<Resource> {
        resource(self.resType, self.res.base, || self.res.texel.texel(), self.res.sizes)
    }
}

impl From<Resource> for hipResourceDesc {
    fn from(resource: Resource) -> Self {
        let (kind, base, texel, sizes) = parts(resource);
        Self { resType: kind, res: ResourceFields { base, texel: texel.map(Into::into).unwrap_or_default(), sizes } }
    }
}

impl HIP_RESOURCE_DESC {
    pub fn resource(self) -> Result<Resource> {
        resource(self.resType, self.res.base, || texel_of(self.res.format, self.res.channels), self.res.sizes)
    }
}

impl From<Resource> for HIP_RESOURCE_DESC {
    fn from(resource: Resource) -> Self {
        let (kind, base, texel, sizes) = parts(resource);
        let (format, channels) = texel.map_or((0, 0), |texel| (driver_format(texel), texel.channels()));
        Self { resType: kind, res: DriverResourceFields { base, format, channels, sizes, reserved: [0; _] }, flags: 0 }
    }
}

impl hipResourceViewDesc {
    pub fn view(self) -> Result<View> {
        let texel = self.format.checked_sub(1).map(|place| {
            let format = VIEW_FORMATS.get(place as usize / 3);
            format.map_or_else(|| unknown("format of view", self.format), |&format| texel_of(format, 1 << (place % 3)))
        });
        Ok(View {
            texel: texel.transpose()?,
            size: [self.width, self.height, self.depth],
            levels: [self.firstMipmapLevel, self.lastMipmapLevel],
            layers: [self.firstLayer, self.lastLayer],
        })
    }
}

impl From<View> for hipResourceViewDesc {
    fn from(View { texel, size: [width, height, depth], levels, layers }: View) -> Self {
        Self {
            format: texel.map_or(0, |it| 1 + 3 * code(&VIEW_FORMATS, driver_format(it)) + it.channels().ilog2()),
            width,
            height,
            depth,
            firstMipmapLevel: levels[0],
            lastMipmapLevel: levels[1],
            firstLayer: layers[0],
            lastLayer: layers[1],
        }
    }
}

/// What the driver's style keeps in its flags.
pub struct Flags {
    pub as_fractions: bool,
    pub normalised: bool,
    pub srgb: bool,
}

impl From<u32> for Flags {
    fn from(flags: u32) -> Self {
        Self {
            as_fractions: flags & READ_AS_INTEGER == 0,
            normalised: flags & NORMALISED != 0,
            srgb: flags & SRGB != 0,
        }
    }
}

impl From<Reading> for Flags {
    fn from(Reading { as_fractions, normalised, srgb, .. }: Reading) -> Self {
        Self { as_fractions, normalised, srgb }
    }
}

impl Flags {
    pub fn bits(self) -> u32 {
        u32::from(!self.as_fractions) * READ_AS_INTEGER
            + u32::from(self.normalised) * NORMALISED
            + u32::from(self.srgb) * SRGB
    }
}

/// C's three structures give most of their fields the same names.
macro_rules! reading {
    ($given:ident, $flags:expr, $border:expr) => {{
        let Flags { as_fractions, normalised, srgb } = $flags;
        Reading {
            modes: $given.addressMode.map(|code| choice(&MODES, code)),
            filter: choice(&FILTERS, $given.filterMode),
            level_filter: choice(&FILTERS, $given.mipmapFilterMode),
            normalised,
            as_fractions,
            srgb,
            border: $border,
            anisotropy: $given.maxAnisotropy,
            detail_bias: $given.mipmapLevelBias,
            details: [$given.minMipmapLevelClamp, $given.maxMipmapLevelClamp],
        }
    }};
}

macro_rules! written {
    ($reading:ident, $($field:ident: $value:expr),*) => {
        Self {
            addressMode: $reading.modes.map(|mode| code(&MODES, mode)),
            filterMode: code(&FILTERS, $reading.filter),
            mipmapFilterMode: code(&FILTERS, $reading.level_filter),
            borderColor: $reading.border,
            maxAnisotropy: $reading.anisotropy,
            mipmapLevelBias: $reading.detail_bias,
            minMipmapLevelClamp: $reading.details[0],
            maxMipmapLevelClamp: $reading.details[1],
            $($field: $value),*
        }
    };
}

impl From<hipTextureDesc> for Reading {
    fn from(it: hipTextureDesc) -> Self {
        let flags = Flags { as_fractions: it.readMode == 1, normalised: it.normalizedCoords != 0, srgb: it.sRGB == 1 };
        reading!(it, flags, it.borderColor)
    }
}

impl From<HIP_TEXTURE_DESC> for Reading {
    fn from(it: HIP_TEXTURE_DESC) -> Self {
        reading!(it, it.flags.into(), it.borderColor)
    }
}

impl From<textureReference> for Reading {
    fn from(it: textureReference) -> Self {
        reading!(
            it,
            Flags { as_fractions: it.readMode == 1, normalised: it.normalized != 0, srgb: it.sRGB == 1 },
            [0.0; 4]
        )
    }
}

impl From<Reading> for hipTextureDesc {
    fn from(it: Reading) -> Self {
        written!(it, readMode: it.as_fractions.into(), normalizedCoords: it.normalised.into(), sRGB: it.srgb.into())
    }
}

impl From<Reading> for HIP_TEXTURE_DESC {
    fn from(it: Reading) -> Self {
        written!(it, flags: Flags::from(it).bits(), reserved: [0; _])
    }
}
