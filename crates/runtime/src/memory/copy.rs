//! Copies. The pointers decide the route, whatever direction the program names.

use anyhip_device::{Access, Address, Extent, MemoryKind, Region, Transfer};

use super::place::{Checked, Place, flatten};
use crate::work::Work;
use crate::{Device, Result, Status, require};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    HostToHost,
    HostToDevice,
    DeviceToHost,
    DeviceToDevice,
    /// With a request to use no compute units.
    DeviceToDeviceByEngine,
    Inferred,
}

#[derive(Clone)]
pub struct Copy {
    pub to: Place,
    pub from: Place,
    pub extent: Extent,
    pub direction: Direction,
    /// Destination and source, unless the copy is empty.
    ends: Option<[Checked; 2]>,
}

impl Copy {
    /// An empty copy is valid whatever its pointers.
    pub fn new(to: Place, from: Place, extent: Extent, direction: Direction) -> Result<Self> {
        let check = || -> Result<_> { Ok([to.check(extent, Access::ReadWrite)?, from.check(extent, Access::Read)?]) };
        let ends = if extent.is_empty() { None } else { Some(check()?) };
        let host_only = ends.is_some_and(|ends| ends.iter().all(|end| end.allocation.is_none()));
        let may_be_host_only = matches!(direction, Direction::HostToHost | Direction::Inferred);
        require!(
            !host_only || may_be_host_only,
            InvalidValue,
            "neither pointer is memory that HIP knows; was it freed?"
        );
        Ok(Self { to, from, extent, direction, ends })
    }

    pub fn linear(to: Address, from: Address, bytes: u64, direction: Direction) -> Result<Self> {
        Self::new(Place::linear(to, bytes), Place::linear(from, bytes), Extent::linear(bytes), direction)
    }

    /// A graph's linear copy is held to more than a stream's: it has bytes, and its direction is true of pageable memory.
    pub fn for_node(self) -> Result<Self> {
        let Some(ends) = &self.ends else { return Err(Status::InvalidValue.because("the copy is empty")) };
        let needed = match ends.each_ref().map(|end| end.allocation.is_some()) {
            [true, false] => Direction::HostToDevice,
            [false, true] => Direction::DeviceToHost,
            _ => return Ok(self),
        };
        let on_host = ends.iter().flat_map(|end| &end.allocation).all(|memory| memory.kind != MemoryKind::Device);
        let suits = on_host || [needed, Direction::Inferred].contains(&self.direction);
        require!(suits, InvalidValue, "the pointers make it a copy {needed:?}, and not {:?}", self.direction);
        Ok(self)
    }

    /// Whether HIP returns only once it is done even from the `Async` forms: both ends are the host's memory.
    pub(crate) fn is_within_host(&self) -> bool {
        let is_pinned = |end: &Checked| end.allocation.is_some_and(|memory| memory.kind == MemoryKind::Pinned);
        self.ends.as_ref().is_some_and(|ends| ends.iter().all(is_pinned))
    }

    /// The device whose memory it touches, if there is just one.
    pub(crate) fn sole_owner(&self) -> Option<&'static Device> {
        let mut owners = self.owners();
        owners.next().filter(|&first| owners.all(|other| other == first))
    }

    fn owners(&self) -> impl Iterator<Item = &'static Device> {
        let allocations = self.ends.iter().flatten().filter_map(|end| end.allocation.as_ref());
        allocations.filter(|memory| memory.kind == MemoryKind::Device).map(|memory| memory.device)
    }

    /// The stream's device, unless the copy involves device memory that only another back end can touch.
    pub(crate) fn device(&self, stream: &'static Device) -> &'static Device {
        self.owners()
            .find(|owner| !owner.description().shares_host_memory && !owner.shares_backend_with(stream))
            .unwrap_or(stream)
    }

    /// The command for a queue of `device`, to which other back ends' memory is pageable host memory.
    pub(crate) fn transfer(&self, device: &Device) -> Option<Transfer> {
        let [mut to, mut from] = self.ends.as_ref()?.each_ref().map(|end| {
            let known = end.allocation.is_some_and(|memory| memory.provider().shares_backend_with(device));
            Region { kind: end.region.kind.filter(|_| known), ..end.region }
        });
        let extent = flatten([&mut to, &mut from], self.extent);
        (to != from).then_some(Transfer { to, from, extent })
    }

    /// Whether the host could notice that the copy is not done yet. It cannot within one device's memory.
    pub(crate) fn host_can_tell(&self) -> bool {
        let Some([Checked { allocation: Some(to), .. }, Checked { allocation: Some(from), .. }]) = &self.ends else {
            return true;
        };
        to.device != from.device || [to, from].iter().any(|end| end.kind != MemoryKind::Device || end.synchronous)
    }
}

impl From<Copy> for Work<'_> {
    fn from(copy: Copy) -> Self {
        Self::Copy(copy)
    }
}
