//! Arrays and mipmapped arrays: boxes of texels in device memory, laid out as the GPU's texture unit expects.

use std::sync::Arc;

use anyhip_device::{Address, Extent, MemoryKind};
use anyhip_texture::{Geometry, Layout};

use super::Place;
use crate::handle::{Owned, object};
use crate::{Device, Handle, Result, Status, limits, require};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channel {
    Signed { bytes: u32 },
    Unsigned { bytes: u32 },
    Float { bytes: u32 },
}

impl Channel {
    pub fn bytes(self) -> u32 {
        let (Self::Signed { bytes } | Self::Unsigned { bytes } | Self::Float { bytes }) = self;
        bytes
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Texel {
    pub channel: Channel,
    channels: u32,
}

impl Texel {
    pub fn new(channel: Channel, channels: u32) -> Result<Self> {
        require!(matches!(channels, 1 | 2 | 4), InvalidValue, "a texel has 1, 2 or 4 channels, and not {channels}");
        Ok(Self { channel, channels })
    }

    pub fn channels(self) -> u32 {
        self.channels
    }

    pub fn bytes(self) -> u32 {
        self.channel.bytes() * self.channels
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ArrayShape {
    /// Texels, rows, and slices, layers or faces. Zero is a dimension that the array does not have.
    pub size: [u64; 3],
    pub texel: Texel,
    pub layered: bool,
    pub cube: bool,
    /// It is meant for texture gathers.
    pub gathered: bool,
    /// It is meant for surfaces.
    pub writable: bool,
}

impl ArrayShape {
    pub fn texel_bytes(&self) -> u64 {
        self.texel.bytes().into()
    }

    fn geometry(&self) -> Option<Geometry> {
        Some(match (self.size, self.layered, self.cube) {
            ([0, _, _], ..) | ([_, _, 0], true, _) => return None,
            ([width, height, faces], layered, true) => {
                (width == height && if layered { faces % 6 == 0 } else { faces == 6 }).then_some(Geometry::Cube)?
            }
            ([_, 0, _], true, _) => Geometry::Lines,
            (_, true, _) => Geometry::Planes,
            ([_, 0, 0], ..) => Geometry::Line,
            ([_, 0, _], ..) => return None,
            ([_, _, 0], ..) => Geometry::Plane,
            _ => Geometry::Volume,
        })
    }

    fn layout(&self, levels: u32) -> Result<Layout> {
        let (size, most) = (self.size, limits::TEXTURE_SIZE);
        let impossible = || Status::InvalidValue.because(format_args!("no array of this type has the size {size:?}"));
        let geometry = self.geometry().ok_or_else(impossible)?;
        require!(!self.gathered || geometry == Geometry::Plane, InvalidValue, "only a 2D array can be gathered from");
        let fits = size.into_iter().zip(most).all(|(size, most)| size <= most.into());
        require!(fits, InvalidValue, "the size {size:?} is above the limit for arrays, {most:?}");
        let size = size.map(|size| size.max(1) as u32);
        let possible = size.into_iter().fold(1, u32::max).ilog2() + 1;
        require!(levels <= possible, InvalidValue, "the size {size:?} has {possible} levels, and not {levels}");
        let generation = crate::texture::generation();
        Ok(Layout { generation, geometry, size, texel_bytes: self.texel.bytes(), levels: levels.max(1) })
    }
}

/// All levels of an array.
#[derive(Clone, Copy)]
pub(crate) struct Storage {
    device: &'static Device,
    pub base: Address,
    pub layout: Layout,
}

impl Storage {
    fn allocate(device: &'static Device, shape: &ArrayShape, levels: u32) -> Result<Self> {
        let layout = shape.layout(levels)?;
        Ok(Self { device, base: super::allocate(device, MemoryKind::Device, layout.bytes(), 0)?, layout })
    }
}

pub struct Array {
    pub shape: ArrayShape,
    pub(crate) storage: Storage,
    /// Which level of a mipmapped array it is, if any.
    pub(crate) level: Option<u32>,
}

object!(Array, "array", InvalidHandle);

impl Array {
    pub fn create(device: &'static Device, shape: ArrayShape) -> Result<Handle<Self>> {
        Ok(Handle::new(Arc::new(Self { shape, storage: Storage::allocate(device, &shape, 1)?, level: None })))
    }

    /// A level lasts as long as its mipmapped array, though programs written for AMD's runtime free it.
    pub fn destroy(handle: Handle<Self>) -> Result<()> {
        if handle.find().is_some_and(|array| array.level.is_some()) {
            return Ok(());
        }
        let stale = if handle.is_null() { Status::InvalidValue } else { Status::ContextIsDestroyed };
        super::free(handle.remove().map_err(|error| error.with_status(stale))?.storage.base)
    }

    /// Their memory goes with the rest of the device's.
    pub(super) fn forget_all(device: &Device) {
        Handle::<Mipmap>::remove_where(|mipmap| mipmap.storage().device == device);
        Handle::<Self>::remove_where(|array| array.storage.device == device);
    }

    /// In bytes, rows and slices.
    pub(super) fn extent(&self) -> Extent {
        let [width, height, depth] = self.shape.size.map(|size| size.max(1));
        Extent { width: width * self.shape.texel_bytes(), height, depth }
    }
}

impl Handle<Array> {
    /// The place at a position in bytes, rows and slices.
    pub fn place(self, position: [u64; 3]) -> Result<Place> {
        let array = self.get()?;
        let (level, extent) = (array.storage.layout.level(array.level.unwrap_or(0)), array.extent());
        let (base, pitch) = (array.storage.base + level.offset, level.pitch.into());
        Ok(Place { base, position, pitch, width: extent.width, rows: extent.height, array: self })
    }
}

pub struct Mipmap {
    /// Never empty.
    levels: Vec<Owned<Array>>,
}

object!(Mipmap, "mipmapped array", InvalidHandle);

impl Mipmap {
    pub fn create(device: &'static Device, shape: ArrayShape, levels: u32) -> Result<Handle<Self>> {
        let storage = Storage::allocate(device, &shape, levels)?;
        let level = |level| {
            let shrunk = storage.layout.level(level).size;
            let size = std::array::from_fn(|axis| shape.size[axis].min(shrunk[axis].into()));
            Owned::new(Arc::new(Array { shape: ArrayShape { size, ..shape }, storage, level: Some(level) }))
        };
        Ok(Handle::new(Arc::new(Self { levels: (0..storage.layout.levels).map(level).collect() })))
    }

    pub fn destroy(handle: Handle<Self>) -> Result<()> {
        let base = handle.remove().map_err(|error| error.with_status(Status::InvalidValue))?.storage().base;
        super::free(base)
    }

    pub fn level(&self, level: u32) -> Result<Handle<Array>> {
        let (found, count) = (self.levels.get(level as usize), self.levels.len());
        let missing = || Status::InvalidValue.because(format_args!("an array of {count} levels has no level {level}"));
        found.map(Owned::handle).ok_or_else(missing)
    }

    pub fn bytes(&self) -> u64 {
        self.storage().layout.bytes()
    }

    pub(crate) fn first(&self) -> &Arc<Array> {
        &self.levels[0]
    }

    fn storage(&self) -> Storage {
        self.first().storage
    }
}
