//! Memory that graphs allocate. A node's address is fixed when the node is made, and reserved from then on.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use anyhip_device::{Address, MemoryKind};
use parking_lot::Mutex;

use super::{Allocation, Backing, Block, Listed, Origin, Usage};
use crate::stream::Point;
use crate::{Device, Result, Status};

pub struct Reservation {
    /// Dropped before the block, whose address may then be given out again.
    listed: Listed,
    _block: Block,
    /// Memory that a graph has allocated and nothing has freed outlives the graph.
    allocated: Mutex<Option<Arc<Self>>>,
}

impl Reservation {
    pub(crate) fn new(device: &'static Device, bytes: u64) -> Result<Arc<Self>> {
        let block = super::block(device, MemoryKind::Device, bytes)?;
        let allocation = Allocation::new(block.address(), bytes, MemoryKind::Device, device, Origin::Graph);
        device.graph_memory.reserved.add(bytes);
        Ok(Arc::new_cyclic(|this| Self {
            listed: Listed::new(allocation, Backing::Graph(this.clone())),
            _block: block,
            allocated: Mutex::new(None),
        }))
    }

    pub fn address(&self) -> Address {
        self.listed.allocation().base
    }

    pub fn device(&self) -> &'static Device {
        self.listed.allocation().device
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.listed.allocation().bytes
    }

    pub(crate) fn is_allocated(&self) -> bool {
        self.allocated.lock().is_some()
    }

    /// Gives whether that changes anything.
    pub(crate) fn set_allocated(self: &Arc<Self>, allocated: bool) -> bool {
        let was = std::mem::replace(&mut *self.allocated.lock(), allocated.then(|| self.clone())).is_some();
        let used = &self.device().graph_memory.used;
        match (was, allocated) {
            (false, true) => used.add(self.bytes()),
            (true, false) => used.subtract(self.bytes()),
            _ => {}
        }
        was != allocated
    }

    /// Frees it from outside a graph. The memory may go at any time after, so this waits for its last use.
    pub(super) fn free(this: &Weak<Self>, in_use_until: Option<Point>) -> Result<()> {
        let freed = this.upgrade().filter(|reservation| reservation.set_allocated(false));
        let _held =
            freed.ok_or_else(|| Status::InvalidValue.because("the graph's memory is not allocated at present"))?;
        in_use_until.map_or(Ok(()), |point| point.wait())
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.device().graph_memory.reserved.subtract(self.bytes());
    }
}

/// How much of a device's memory graphs have.
#[derive(Default)]
pub struct GraphMemory {
    used: Gauge,
    reserved: Gauge,
}

impl GraphMemory {
    pub fn usage(&self) -> Usage {
        let [used, most_used, reserved, most_reserved] =
            [&self.used.now, &self.used.most, &self.reserved.now, &self.reserved.most].map(|bytes| bytes.load(Relaxed));
        Usage { used, most_used, reserved, most_reserved }
    }

    pub fn reset_most_used(&self) {
        self.used.most.store(0, Relaxed);
    }

    pub fn reset_most_reserved(&self) {
        self.reserved.most.store(0, Relaxed);
    }
}

#[derive(Default)]
struct Gauge {
    now: AtomicU64,
    most: AtomicU64,
}

impl Gauge {
    fn add(&self, bytes: u64) {
        self.most.fetch_max(self.now.fetch_add(bytes, Relaxed) + bytes, Relaxed);
    }

    fn subtract(&self, bytes: u64) {
        self.now.fetch_sub(bytes, Relaxed);
    }
}
