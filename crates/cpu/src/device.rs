//! One simulated GPU.

use std::any::Any;
use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use anyhip_code_object::CodeObject;
use anyhip_device::{
    Address, Backend, Description, Device, Error, MemoryKind, MemoryUsage, Module, Paging, PciAddress, Priority, Queue,
    Result, Statistics, Timestamp,
};
use anyhip_ir::launch::CLOCK_HZ;

use crate::{
    Shared,
    machine::Machine,
    module::CpuModule,
    queue::{CpuQueue, CpuTimestamp},
    residency::Residency,
};

pub const MAX_THREADS_PER_COMPUTE_UNIT: u32 = 2048;
pub const MAX_LDS_BYTES: u32 = 64 << 10;
const MAX_WAVES_PER_COMPUTE_UNIT: u32 = MAX_THREADS_PER_COMPUTE_UNIT / 32;
/// Of those that make hostcalls. More run together if their workgroups are smaller or few.
const LARGEST_LAUNCHES_AT_ONCE: u32 = 2;

pub struct CpuDevice {
    shared: Arc<Shared>,
    description: Description,
    statistics: Arc<Statistics>,
    residency: Arc<Residency>,
    ledger: Arc<Ledger>,
    /// It is a peer only of the devices in its group.
    group: u32,
}

impl CpuDevice {
    pub(crate) fn new(shared: Arc<Shared>, machine: &Machine, ordinal: u32, group: u32) -> Self {
        let description = Description {
            backend: Backend::Cpu,
            target: None,
            name: machine.processor.clone(),
            unique_id: u64::from_be_bytes(*b"anyhip\0\0") + u64::from(ordinal),
            pci: PciAddress { domain: 0, bus: ordinal + 1, device: 0 },
            compute_units: shared.pool.size() as u32,
            max_threads_per_compute_unit: MAX_THREADS_PER_COMPUTE_UNIT,
            max_resident_waves: LARGEST_LAUNCHES_AT_ONCE * shared.pool.size() as u32 * MAX_WAVES_PER_COMPUTE_UNIT,
            clock_khz: machine.clock_khz,
            wall_clock_khz: (CLOCK_HZ / 1000) as u32,
            memory_bytes: machine.memory_bytes,
            memory_clock_khz: 0,
            memory_bus_bits: 0,
            l2_cache_bytes: 0,
            max_lds_bytes: MAX_LDS_BYTES,
            shares_host_memory: true,
            host_atomics: true,
        };
        let residency = Arc::new(Residency::new(description.max_resident_waves));
        let ledger = Arc::new(Ledger { shared: shared.clone(), device_bytes: AtomicU64::new(0) });
        Self { shared, description, statistics: Arc::default(), residency, ledger, group }
    }

    /// Counts device memory that does not come from the arena, until the charge is dropped.
    pub fn charge(&self, bytes: u64) -> Result<Charge> {
        self.ledger.take(MemoryKind::Device, bytes).map(|()| Charge { ledger: self.ledger.clone(), bytes })
    }
}

/// What one device has of the machine's memory.
struct Ledger {
    shared: Arc<Shared>,
    device_bytes: AtomicU64,
}

impl Ledger {
    /// Managed memory is not counted: programs ask for more of it than there is, and touch a part.
    fn take(&self, kind: MemoryKind, bytes: u64) -> Result<()> {
        self.shared.arena.set_aside(if kind == MemoryKind::Managed { 0 } else { bytes })?;
        self.device_bytes.fetch_add(if kind == MemoryKind::Device { bytes } else { 0 }, Relaxed);
        Ok(())
    }

    fn give_back(&self, kind: MemoryKind, bytes: u64) {
        self.shared.arena.put_back(if kind == MemoryKind::Managed { 0 } else { bytes });
        self.device_bytes.fetch_sub(if kind == MemoryKind::Device { bytes } else { 0 }, Relaxed);
    }
}

pub struct Charge {
    ledger: Arc<Ledger>,
    bytes: u64,
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.ledger.give_back(MemoryKind::Device, self.bytes);
    }
}

impl Device for CpuDevice {
    fn description(&self) -> &Description {
        &self.description
    }

    fn statistics(&self) -> &Statistics {
        &self.statistics
    }

    fn memory_usage(&self) -> Result<MemoryUsage> {
        let total = self.description.memory_bytes;
        Ok(MemoryUsage { free: total.saturating_sub(self.ledger.device_bytes.load(Relaxed)), total })
    }

    fn allocate(&self, kind: MemoryKind, bytes: u64) -> Result<Address> {
        // The checker learns by a fault that the host has touched device memory.
        if anyhip_check::checker().is_some() {
            crate::fault::install_handlers();
        }
        self.ledger.take(kind, bytes)?;
        self.shared.arena.allocate(bytes).inspect_err(|_| self.ledger.give_back(kind, bytes))
    }

    fn free(&self, kind: MemoryKind, address: Address, bytes: u64) {
        self.shared.arena.free(address, bytes);
        self.ledger.give_back(kind, bytes);
    }

    /// Kernels see all of the process's memory, so there is nothing to pin.
    fn register_host(&self, address: Address, _: u64) -> Result<Address> {
        Ok(address)
    }

    fn unregister_host(&self, _: Address) {}

    fn paging(&self) -> Option<&dyn Paging> {
        Some(self)
    }

    fn enable_peer(&self, peer: &dyn Device) -> Result<()> {
        let unreachable = || Error::Unsupported("a simulated device reaches only the others of its group".into());
        self.can_reach(peer).then_some(()).ok_or_else(unreachable)
    }

    fn can_reach(&self, peer: &dyn Device) -> bool {
        (peer as &dyn Any).downcast_ref::<Self>().is_some_and(|peer| peer.group == self.group)
    }

    fn create_queue(&self, priority: Priority) -> Result<Arc<dyn Queue>> {
        Ok(CpuQueue::new(self.shared.pool.clone(), priority)?)
    }

    fn create_timestamp(&self) -> Result<Arc<dyn Timestamp>> {
        Ok(Arc::new(CpuTimestamp::default()))
    }

    fn load(&self, code: Arc<CodeObject>) -> Result<Arc<dyn Module>> {
        Ok(Arc::new(CpuModule::load(self.shared.clone(), self.statistics.clone(), self.residency.clone(), code)?))
    }
}
