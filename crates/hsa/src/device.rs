//! One AMD GPU.

use std::{
    any::Any,
    sync::{Arc, OnceLock},
};

use anyhip_code_object::CodeObject;
use anyhip_device::{
    Address, Description, Device, Error, MemoryKind, MemoryUsage, Module, Paging, Priority, Queue, Recording, Result,
    Statistics, Timestamp,
};
use anyhip_hsa_abi::attribute::agent;
use parking_lot::Mutex;

use crate::{
    arguments::IdleBlocks,
    blit::Blits,
    machine::{Machine, Topology},
    module::HsaModule,
    queue::{HsaQueue, HsaTimestamp},
    recording::HsaRecording,
    rings::Rings,
    rocr::Rocr,
    staging::Staging,
};

pub struct Gpu {
    pub machine: &'static Machine,
    pub rocr: &'static Rocr,
    pub index: usize,
    pub topology: Topology,
    pub description: Description,
    statistics: Statistics,
    pub rings: Rings,
    pub idle_arguments: IdleBlocks,
    pub staging: Staging,
    pub blits: Later<Blits>,
    /// As on AMD's runtime, a GPU that has faulted fails for good.
    pub fault: OnceLock<Error>,
}

impl Gpu {
    pub fn new(machine: &'static Machine, index: usize, topology: Topology, description: Description) -> Self {
        Self {
            machine,
            rocr: machine.rocr,
            index,
            topology,
            description,
            statistics: Statistics::default(),
            rings: Rings::default(),
            idle_arguments: IdleBlocks::default(),
            staging: Staging::default(),
            blits: Later::default(),
            fault: OnceLock::new(),
        }
    }

    pub fn check_fault(&self) -> Result<()> {
        self.fault.get().map_or(Ok(()), |fault| Err(fault.clone()))
    }
}

/// What is made at its first use. After a failure, the next use tries again.
pub struct Later<T> {
    made: OnceLock<T>,
    making: Mutex<()>,
}

impl<T> Default for Later<T> {
    fn default() -> Self {
        Self { made: OnceLock::new(), making: Mutex::default() }
    }
}

impl<T> Later<T> {
    pub fn if_made(&self) -> Option<&T> {
        self.made.get()
    }

    pub fn get(&self, make: impl FnOnce() -> Result<T>) -> Result<&T> {
        if let Some(made) = self.made.get() {
            return Ok(made);
        }
        let _one_at_a_time = self.making.lock();
        self.made.get().map_or_else(|| make().map(|made| self.made.get_or_init(|| made)), Ok)
    }
}

pub fn downcast<T: Any>(value: &dyn Any) -> &T {
    value.downcast_ref().expect("a back end gets only its own objects")
}

/// What the runtime holds. A GPU lasts as long as the process, which its queues and callbacks count on.
pub struct HsaDevice(pub &'static Gpu);

impl Device for HsaDevice {
    fn description(&self) -> &Description {
        &self.0.description
    }

    fn statistics(&self) -> &Statistics {
        &self.0.statistics
    }

    fn memory_usage(&self) -> Result<MemoryUsage> {
        let (total, free) =
            (self.0.description.memory_bytes, self.0.rocr.agent(self.0.topology.agent, agent::MEMORY_AVAIL)?);
        Ok(MemoryUsage { free: free.min(total), total })
    }

    /// Managed memory stays in the host, as AMD's does on a GPU that cannot recover from page faults.
    fn allocate(&self, kind: MemoryKind, bytes: u64) -> Result<Address> {
        if kind == MemoryKind::Device { self.0.allocate_device(bytes) } else { self.0.allocate_pinned(bytes) }
    }

    fn free(&self, _: MemoryKind, address: Address, _: u64) {
        self.0.free(address);
    }

    fn register_host(&self, address: Address, bytes: u64) -> Result<Address> {
        let (all_gpus, pool) = (std::ptr::null(), self.0.topology.pinned_pool);
        // SAFETY: ROCr checks the range.
        let mapped = unsafe { fetch!(self.0.rocr, hsa_amd_memory_lock_to_pool(address, bytes, all_gpus, 0, pool, 0)) };
        mapped.map_err(|failure| failure.allocating(bytes))
    }

    fn unregister_host(&self, address: Address) {
        // SAFETY: the range is locked, and no queued command uses it.
        unsafe { release!(self.0.rocr, hsa_amd_memory_unlock(address)) }
    }

    fn paging(&self) -> Option<&dyn Paging> {
        Some(self)
    }

    fn enable_peer(&self, peer: &dyn Device) -> Result<()> {
        self.0.enable_peer(downcast::<Self>(peer).0)
    }

    fn can_reach(&self, peer: &dyn Device) -> bool {
        (peer as &dyn Any).downcast_ref::<Self>().is_some_and(|peer| self.0.can_reach(peer.0))
    }

    fn create_queue(&self, priority: Priority) -> Result<Arc<dyn Queue>> {
        Ok(Arc::new(HsaQueue::new(self.0, priority)))
    }

    fn create_timestamp(&self) -> Result<Arc<dyn Timestamp>> {
        Ok(Arc::new(HsaTimestamp::new(self.0)))
    }

    fn create_recording(&self) -> Result<Option<Arc<dyn Recording>>> {
        Ok(Some(Arc::new(HsaRecording::new(self.0))))
    }

    fn load(&self, code: Arc<CodeObject>) -> Result<Arc<dyn Module>> {
        Ok(HsaModule::load(self.0, code)?)
    }
}
