//! A device, and the code loaded on it.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use anyhip_code_object::{CodeObject, Kernel, Target};

use crate::{
    Address, ArgumentTemplate, MemoryKind, MemoryUsage, Paging, Priority, Queue, Recording, Result, Statistics,
    Timestamp,
};

/// A family of devices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backend {
    Hsa,
    Cuda,
    Cpu,
}

impl Backend {
    /// In the order in which `auto` tries them.
    pub const ALL: [Self; 3] = [Self::Hsa, Self::Cuda, Self::Cpu];

    pub fn name(self) -> &'static str {
        match self {
            Self::Hsa => "hsa",
            Self::Cuda => "cuda",
            Self::Cpu => "cpu",
        }
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PciAddress {
    pub domain: u32,
    pub bus: u32,
    pub device: u32,
}

/// The facts that differ between devices. The runtime derives the rest from the GPU that the device claims to be.
#[derive(Clone, Debug)]
pub struct Description {
    pub backend: Backend,
    /// What an AMD GPU is. A device that translates has none, and runs code for any.
    pub target: Option<Target>,
    pub name: String,
    /// Differs between devices and stays the same between runs.
    pub unique_id: u64,
    /// Differs between devices; a simulated device makes one up.
    pub pci: PciAddress,
    pub compute_units: u32,
    pub max_threads_per_compute_unit: u32,
    /// The most waves, of all queues together, that can be making hostcalls at once.
    pub max_resident_waves: u32,
    pub clock_khz: u32,
    /// The rate of the real-time counter that kernels read.
    pub wall_clock_khz: u32,
    pub memory_bytes: u64,
    /// Zero when unknown, like the two fields after it.
    pub memory_clock_khz: u32,
    pub memory_bus_bits: u32,
    pub l2_cache_bytes: u32,
    /// The most LDS that a workgroup may have.
    pub max_lds_bytes: u32,
    /// Kernels can use any host memory, and the host can use device memory.
    pub shares_host_memory: bool,
    /// An atomic operation on pinned memory is atomic between a kernel and the host.
    pub host_atomics: bool,
}

/// One GPU, real or simulated. Any thread may call any method at any time.
///
/// Finding a device is cheap: it starts threads and driver contexts when it first needs them.
pub trait Device: Any + Send + Sync {
    fn description(&self) -> &Description;

    fn statistics(&self) -> &Statistics;

    fn memory_usage(&self) -> Result<MemoryUsage>;

    /// Gives `bytes` of memory, aligned to at least 256. It may be slow: the runtime asks for slabs (multiples of
    /// 4 KiB), divides them and caches them. Pinned and managed memory has one address for the host and the device.
    fn allocate(&self, kind: MemoryKind, bytes: u64) -> Result<Address>;

    /// Takes back the whole of one allocation, which no queued command uses.
    fn free(&self, kind: MemoryKind, address: Address, bytes: u64);

    /// Pins host memory, and gives the address at which kernels find its first byte. The runtime registers a range
    /// with one device of each back end, and expects all of that back end's devices to reach it.
    fn register_host(&self, address: Address, bytes: u64) -> Result<Address>;

    fn unregister_host(&self, address: Address);

    /// `None` if the device has no virtual memory management, and shares no memory with other processes.
    fn paging(&self) -> Option<&dyn Paging> {
        None
    }

    /// Lets this device's kernels use the memory of `peer`, a device of the same back end, whether it is allocated
    /// before or after. Doing so twice is harmless. Copies work without it.
    fn enable_peer(&self, peer: &dyn Device) -> Result<()>;

    /// Whether [`Device::enable_peer`] can work.
    fn can_reach(&self, peer: &dyn Device) -> bool;

    fn create_queue(&self, priority: Priority) -> Result<Arc<dyn Queue>>;

    /// Gives a timestamp for one [`Command::Mark`](crate::Command::Mark) on one of this device's queues.
    fn create_timestamp(&self) -> Result<Arc<dyn Timestamp>>;

    /// Gives an empty recording, or `None` if commands submitted one by one are as fast.
    fn create_recording(&self) -> Result<Option<Arc<dyn Recording>>> {
        Ok(None)
    }

    /// Puts a relocated copy of the code object's image in device memory. It translates nothing.
    fn load(&self, code: Arc<CodeObject>) -> Result<Arc<dyn Module>>;
}

/// A code object on a device. Its memory lasts as long as it or any of its kernels does.
pub trait Module: Send + Sync {
    /// Where virtual address 0 of the code object lies: a variable is at `base` plus its symbol's address.
    fn base(&self) -> Address;

    /// Makes a kernel ready to launch. The runtime calls it at the kernel's first use and keeps the result. Either this
    /// or the submission of a launch says if the kernel [cannot be translated](crate::Error::Untranslatable).
    fn prepare(self: Arc<Self>, kernel: &Kernel) -> Result<Arc<dyn LoadedKernel>>;
}

/// A kernel that is ready to launch. A queue downcasts it to its own back end's type.
pub trait LoadedKernel: Any + Send + Sync {
    fn arguments(&self) -> &ArgumentTemplate;

    /// How many workgroups of this size one compute unit keeps running together, so that each may wait for the others.
    /// It answers HIP's occupancy queries and limits cooperative launches. `lds_bytes` includes the dynamic part.
    fn resident_workgroups(&self, work_items: u32, lds_bytes: u32) -> Result<u32>;

    /// Puts code in the cache for launches with this workgroup or, given none, for as many launches as it can.
    /// A back end that translates nothing has nothing to do.
    fn fill_cache(&self, _workgroup: Option<[u16; 3]>) -> Result<()> {
        Ok(())
    }
}
