//! Fills.

use anyhip_device::{Access, Address, Command, Extent, MemoryKind, Pattern, Region};

use super::Allocation;
use super::place::{Place, flatten};
use crate::work::Work;
use crate::{Device, Result, Status};

#[derive(Clone)]
pub struct Fill {
    pub to: Place,
    pub extent: Extent,
    pub pattern: Pattern,
    /// `None` if the fill is empty.
    target: Option<(Region, Allocation)>,
}

impl Fill {
    /// The width counts patterns. An empty fill is valid whatever its pointer.
    pub fn new(to: Place, extent: Extent, pattern: Pattern) -> Result<Self> {
        let extent = Extent { width: extent.width.saturating_mul(pattern.bytes()), ..extent };
        if extent.is_empty() {
            return Ok(Self { to, extent, pattern, target: None });
        }
        // A single row needs no pitch.
        let place = if extent.is_linear() { Place { pitch: extent.width, ..to } } else { to };
        let checked =
            place.check(extent, Access::ReadWrite).map_err(|error| error.with_status(Status::InvalidValue))?;
        let unknown = || Status::InvalidValue.because(format_args!("{} is not memory that HIP knows", to.base));
        Ok(Self { to, extent, pattern, target: Some((checked.region, checked.allocation.ok_or_else(unknown)?)) })
    }

    pub fn linear(to: Address, count: u64, pattern: Pattern) -> Result<Self> {
        Self::new(Place { base: to, ..Place::default() }, Extent::linear(count), pattern)
    }

    pub(crate) fn owner(&self) -> Option<&'static Device> {
        self.target.as_ref().map(|(_, memory)| memory.device)
    }

    /// Device memory is filled by its owner, and host memory by a device that knows it.
    pub(crate) fn device(&self, stream: &'static Device) -> &'static Device {
        match &self.target {
            Some((_, memory))
                if memory.kind == MemoryKind::Device || !memory.provider().shares_backend_with(stream) =>
            {
                memory.provider()
            }
            _ => stream,
        }
    }

    pub(crate) fn command(&self, device: &Device) -> Option<Command<'static>> {
        let (region, memory) = self.target.as_ref()?;
        let mut to = Region { address: memory.address_on(device, region.address), ..*region };
        let extent = flatten([&mut to], self.extent);
        Some(Command::Fill(anyhip_device::Fill { to, extent, pattern: self.pattern }))
    }

    /// HIP returns early only from a fill at the start of plain device memory.
    pub(crate) fn host_can_tell(&self) -> bool {
        self.target.as_ref().is_some_and(|(region, memory)| {
            memory.kind != MemoryKind::Device
                || memory.flags != 0
                || memory.synchronous
                || region.address != memory.base
        })
    }
}

impl From<Fill> for Work<'_> {
    fn from(fill: Fill) -> Self {
        Self::Fill(fill)
    }
}
