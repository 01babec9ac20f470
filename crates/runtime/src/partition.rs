//! Execution contexts: a share of a device's compute units, and the streams that are made for it. The shares are kept and
//! can be read back, but kernels use the whole device.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use anyhip_device::Priority;
use parking_lot::Mutex;

use crate::handle::object;
use crate::stream::Stream;
use crate::{Device, Event, Handle, Result, require};

static NEXT_ID: AtomicU64 = AtomicU64::new(1);

/// A run of a device's compute units.
#[derive(Clone, Copy)]
pub struct Units {
    pub device: &'static Device,
    /// The split that gave it, or zero. Only the parts of one split are known not to overlap.
    pub split: u64,
    pub first: u32,
    pub count: u32,
}

impl Units {
    pub fn all_of(device: &'static Device) -> Self {
        Self { device, split: 0, first: 0, count: device.description().compute_units }
    }

    /// Gives parts of these sizes, and what is left.
    pub fn divide(self, sizes: impl IntoIterator<Item = u32>) -> Result<(Vec<Self>, Self)> {
        let mut rest = Self { split: NEXT_ID.fetch_add(1, Relaxed), ..self };
        let take = |count| {
            let left = rest.count;
            require!(
                (1..=left).contains(&count),
                InvalidResourceConfiguration,
                "a group has {count} compute units, and {left} are left"
            );
            let part = Self { count, ..rest };
            rest = Self { first: rest.first + count, count: left - count, ..rest };
            Ok(part)
        };
        let parts = sizes.into_iter().map(take).collect::<Result<_>>()?;
        Ok((parts, rest))
    }
}

/// Parts of one split, from which a partition is made. There is at least one.
pub struct UnitSet(Box<[Units]>);

object!(UnitSet, "resource descriptor", InvalidValue);

impl UnitSet {
    pub fn create(parts: Vec<Units>) -> Result<Handle<Self>> {
        require!(!parts.is_empty(), InvalidValue, "no resource is given");
        let related = parts.iter().all(|part| (part.device, part.split) == (parts[0].device, parts[0].split));
        require!(related, InvalidResourceConfiguration, "the resources do not come from one split");
        Ok(Handle::new(Arc::new(Self(parts.into()))))
    }
}

pub struct Partition {
    pub id: u64,
    units: Arc<UnitSet>,
    /// The program's handle for the units, which ends with the partition.
    described_by: Handle<UnitSet>,
    streams: Mutex<Vec<Weak<Stream>>>,
}

object!(Partition, "execution context", InvalidValue);

impl Device {
    pub fn whole_partition(&'static self) -> Handle<Partition> {
        *self
            .whole_partition
            .get_or_init(|| Partition::of(Arc::new(UnitSet([Units::all_of(self)].into())), Handle::NULL))
    }
}

impl Partition {
    fn of(units: Arc<UnitSet>, described_by: Handle<UnitSet>) -> Handle<Self> {
        Handle::new(Arc::new(Self {
            id: NEXT_ID.fetch_add(1, Relaxed),
            units,
            described_by,
            streams: Mutex::default(),
        }))
    }

    pub fn create(device: &Device, described_by: Handle<UnitSet>) -> Result<Handle<Self>> {
        let units = described_by.get()?;
        require!(units.0[0].device == device, InvalidDevice, "the resources belong to another device");
        Ok(Self::of(units, described_by))
    }

    /// Its streams take no more work, and are left for the program to destroy.
    pub fn destroy(handle: Handle<Self>) -> Result<()> {
        require!(!handle.get()?.described_by.is_null(), InvalidValue, "a device's own context cannot be destroyed");
        let partition = handle.remove()?;
        drop(partition.described_by.remove());
        partition.streams().iter().for_each(Stream::detach);
        Ok(())
    }

    pub fn device(&self) -> &'static Device {
        self.units()[0].device
    }

    pub fn units(&self) -> &[Units] {
        &self.units.0
    }

    pub fn create_stream(&self, blocking: bool, priority: Priority) -> Result<Handle<Stream>> {
        let handle = Stream::create(self.device(), blocking, priority)?;
        let (stream, mut mask) = (handle.get()?, vec![0; Units::all_of(self.device()).count.div_ceil(32) as usize]);
        for unit in self.units().iter().flat_map(|part| part.first..part.first + part.count) {
            mask[unit as usize / 32] |= 1 << (unit % 32);
        }
        stream.compute_unit_mask.get_or_init(|| mask.into());
        let mut streams = self.streams.lock();
        if streams.len() == streams.capacity() {
            streams.retain(|stream| stream.strong_count() > 0);
        }
        streams.push(Arc::downgrade(&stream));
        Ok(handle)
    }

    fn streams(&self) -> Vec<Arc<Stream>> {
        self.streams.lock().iter().filter_map(Weak::upgrade).collect()
    }

    pub fn synchronise(&self) -> Result<()> {
        self.streams().iter().try_for_each(Stream::synchronise)
    }

    /// The event stands for the work of all its streams, and holds none of them up.
    pub fn record(&self, event: &Event) -> Result<()> {
        let collector = Stream::new(self.device(), crate::stream::Ordering::NonBlocking, Priority::Normal)?;
        self.streams().iter().try_for_each(|stream| collector.wait_for(&stream.end()))?;
        event.record(&collector)
    }

    pub fn wait_for(&self, event: &Event) -> Result<()> {
        self.streams().iter().try_for_each(|stream| event.hold(stream))
    }
}
