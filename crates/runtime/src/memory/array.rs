//! Arrays: boxes of texels in device memory, stored row after row with no gaps.

use std::sync::Arc;

use anyhip_device::{Address, MemoryKind};

use super::Place;
use crate::handle::object;
use crate::{Device, Handle, Result, Status, require};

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
pub struct ArrayShape {
    /// Texels, rows, and slices or layers. Zero is a dimension that the array does not have.
    pub size: [u64; 3],
    pub channel: Channel,
    pub channels: u32,
    pub layered: bool,
    /// It is meant for texture gathers.
    pub gathered: bool,
    /// It is meant for surfaces.
    pub writable: bool,
}

impl ArrayShape {
    pub fn texel_bytes(&self) -> u64 {
        (self.channel.bytes() * self.channels).into()
    }

    fn check(&self) -> Result<()> {
        let (Self { size: [width, height, depth], channels, .. }, size) = (*self, self.size);
        require!(matches!(channels, 1 | 2 | 4), InvalidValue, "an array has 1, 2 or 4 channels, and not {channels}");
        let possible = width != 0 && if self.layered { depth != 0 } else { height != 0 || depth == 0 };
        require!(possible, InvalidValue, "no array of this type has the size {size:?}");
        require!(!self.gathered || (height != 0 && depth == 0), InvalidValue, "only a 2D array can be gathered from");
        Ok(())
    }
}

pub struct Array {
    pub shape: ArrayShape,
    device: &'static Device,
    base: Address,
}

object!(Array, "array", InvalidHandle);

impl Array {
    pub fn create(device: &'static Device, shape: ArrayShape) -> Result<Handle<Self>> {
        shape.check()?;
        let bytes = shape.size.into_iter().fold(shape.texel_bytes(), |bytes, size| bytes.saturating_mul(size.max(1)));
        let base = super::allocate(device, MemoryKind::Device, bytes, 0)?;
        Ok(Handle::new(Arc::new(Self { shape, device, base })))
    }

    pub fn destroy(handle: Handle<Self>) -> Result<()> {
        let stale = if handle.is_null() { Status::InvalidValue } else { Status::ContextIsDestroyed };
        super::free(handle.remove().map_err(|error| error.with_status(stale))?.base)
    }

    /// Their memory goes with the rest of the device's.
    pub(super) fn forget_all(device: &Device) {
        Handle::<Self>::remove_where(|array| array.device == device);
    }
}

impl Handle<Array> {
    /// The place at a position in bytes, rows and slices.
    pub fn place(self, position: [u64; 3]) -> Result<Place> {
        let array = self.get()?;
        let width = array.shape.size[0] * array.shape.texel_bytes();
        Ok(Place { base: array.base, position, pitch: width, width, rows: array.shape.size[1].max(1), array: self })
    }

    /// The address of a byte of a row, for the copies that run on from one row into the next.
    pub fn address(self, x: u64, y: u64) -> Result<Address> {
        let Place { base, width, rows, .. } =
            self.place([0; 3]).map_err(|error| error.with_status(Status::InvalidValue))?;
        require!(x < width && y < rows, InvalidValue, "byte {x} of row {y} is outside the array");
        Ok(base + y * width + x)
    }
}
