//! One GPU: its description and its memory.

use std::{
    any::Any,
    ffi::CStr,
    sync::{Arc, OnceLock, Weak},
};

use anyhip_code_object::CodeObject;
use anyhip_codegen::cache::Cache;
use anyhip_device::{
    Address, Backend, Description, Device, Error, MemoryKind, MemoryUsage, Module, Paging, PciAddress, Priority, Queue,
    Recording, Result, Statistics, Timestamp,
};
use anyhip_ir::launch::{CLOCK_HZ, LDS_GRANULE};

use crate::{
    context::Context,
    driver::{
        CuDevice, DeviceAttribute::*, Driver, GRANULARITY_MINIMUM, HOST_MEMORY_FOR_ALL_GPUS, MEM_ATTACH_GLOBAL,
        Outcome, PageProperties, output, status,
    },
    event::{Event, Stamp},
    graph::Graph,
    module::Image,
    queue::Stream,
};

/// What AMD's GPUs give a workgroup. NVIDIA's have more, but programs take this figure for a sign of which GPU it is.
const MOST_LDS_BYTES: u32 = 64 << 10;

pub struct Gpu {
    this: Weak<Self>,
    driver: &'static Driver,
    pub handle: CuDevice,
    description: Description,
    statistics: Statistics,
    context: OnceLock<Outcome<Arc<Context>>>,
    /// Ten times the major number, plus the minor.
    pub capability: u32,
    pub max_shared_bytes: u32,
    /// `None` without virtual memory management.
    pub page_bytes: Option<u64>,
    pub cache: Arc<Cache>,
}

impl Gpu {
    pub fn describe(driver: &'static Driver, ordinal: i32, cache: Arc<Cache>) -> Outcome<Arc<Self>> {
        let mut name = [0; 256];
        // SAFETY: each call writes one value of the pointer's type, or a name within the length given.
        let (handle, uuid, memory_bytes) = unsafe {
            let handle = output(|device| driver.cuDeviceGet(device, ordinal))?;
            driver.cuDeviceGetName(name.as_mut_ptr(), name.len() as i32, handle)?;
            let uuid = u128::from_be_bytes(output(|uuid| driver.cuDeviceGetUuid_v2(uuid, handle))?);
            (handle, uuid, output(|bytes| driver.cuDeviceTotalMem_v2(bytes, handle))?)
        };
        // SAFETY: the driver writes one integer.
        let get =
            |which| output(|value| unsafe { driver.cuDeviceGetAttribute(value, which, handle) }).map(|it| it as u32);
        let capability = 10 * get(ComputeCapabilityMajor)? + get(ComputeCapabilityMinor)?;
        let max_shared_bytes = get(MaxSharedMemoryPerBlockOptin)?;
        let properties = PageProperties::new(handle, false);
        // SAFETY: the driver writes one size.
        let granularity =
            || output(|bytes| unsafe { driver.cuMemGetAllocationGranularity(bytes, &properties, GRANULARITY_MINIMUM) });
        let page_bytes = (get(VirtualMemoryManagementSupported)? != 0).then(granularity).and_then(Result::ok);
        let description = Description {
            backend: Backend::Cuda,
            target: None,
            name: CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into(),
            unique_id: (uuid >> 64) as u64,
            pci: PciAddress { domain: get(PciDomainId)?, bus: get(PciBusId)?, device: get(PciDeviceId)? },
            compute_units: get(MultiprocessorCount)?,
            max_threads_per_compute_unit: get(MaxThreadsPerMultiprocessor)?,
            max_resident_waves: get(MultiprocessorCount)? * get(MaxThreadsPerMultiprocessor)?.div_ceil(32),
            clock_khz: get(ClockRate)?,
            wall_clock_khz: (CLOCK_HZ / 1000) as u32,
            memory_bytes,
            memory_clock_khz: get(MemoryClockRate).unwrap_or(0),
            memory_bus_bits: get(GlobalMemoryBusWidth).unwrap_or(0),
            l2_cache_bytes: get(L2CacheSize).unwrap_or(0),
            max_lds_bytes: MOST_LDS_BYTES.min(max_shared_bytes / LDS_GRANULE * LDS_GRANULE),
            shares_host_memory: false,
            host_atomics: get(HostNativeAtomicSupported)? != 0,
        };
        Ok(Arc::new_cyclic(|this| Self {
            this: this.clone(),
            driver,
            handle,
            description,
            statistics: Statistics::default(),
            context: OnceLock::new(),
            capability,
            max_shared_bytes,
            page_bytes,
            cache,
        }))
    }

    pub fn context(&self) -> Result<&Arc<Context>> {
        let context = self.context.get_or_init(|| Context::create(self.driver, self.handle));
        context.as_ref().map_err(|failure| Error::Unavailable(format!("{}: {failure}", self.description.name)))
    }

    pub fn enter<T>(&self, calls: impl FnOnce(&'static Driver) -> Outcome<T>) -> Result<T> {
        self.context()?.enter(calls)
    }

    /// Makes a call that takes `bytes` of memory or of addresses.
    pub fn obtain<T: Default>(&self, bytes: u64, call: impl FnOnce(&Driver, *mut T) -> Outcome) -> Result<T> {
        let obtained = self.enter(|driver| match output(|it| call(driver, it)) {
            // The driver calls an absurd size invalid.
            Err(failure) if matches!(failure.status, status::OUT_OF_MEMORY | status::INVALID_VALUE) => Ok(None),
            outcome => outcome.map(Some),
        });
        obtained?.ok_or(Error::OutOfMemory { bytes })
    }
}

/// Another of this back end's objects, from behind the trait that it implements.
pub fn ours<T: Any>(object: &dyn Any) -> Result<&T> {
    object.downcast_ref().ok_or_else(|| Error::Unsupported("an NVIDIA GPU was given another back end's object".into()))
}

impl Device for Gpu {
    fn description(&self) -> &Description {
        &self.description
    }

    fn statistics(&self) -> &Statistics {
        &self.statistics
    }

    fn memory_usage(&self) -> Result<MemoryUsage> {
        let mut usage = MemoryUsage { free: 0, total: 0 };
        // SAFETY: the driver writes two sizes.
        self.enter(|driver| unsafe { driver.cuMemGetInfo_v2(&mut usage.free, &mut usage.total) })?;
        Ok(usage)
    }

    fn allocate(&self, kind: MemoryKind, bytes: u64) -> Result<Address> {
        // SAFETY: the driver writes one address.
        self.obtain(bytes, |driver, address| unsafe {
            match kind {
                MemoryKind::Device => driver.cuMemAlloc_v2(address, bytes),
                MemoryKind::Pinned => driver.cuMemHostAlloc(address, bytes, HOST_MEMORY_FOR_ALL_GPUS),
                MemoryKind::Managed => driver.cuMemAllocManaged(address, bytes, MEM_ATTACH_GLOBAL),
            }
        })
    }

    fn free(&self, kind: MemoryKind, address: Address, _: u64) {
        // SAFETY: the runtime gives back what `allocate` gave it, once. A failure here shows in every later call.
        let _ = self.enter(|driver| unsafe {
            match kind {
                MemoryKind::Pinned => driver.cuMemFreeHost(address),
                MemoryKind::Device | MemoryKind::Managed => driver.cuMemFree_v2(address),
            }
        });
    }

    fn register_host(&self, address: Address, bytes: u64) -> Result<Address> {
        // SAFETY: the driver checks the range, and writes one address.
        self.enter(|driver| unsafe {
            driver.cuMemHostRegister_v2(address, bytes, HOST_MEMORY_FOR_ALL_GPUS)?;
            output(|device| driver.cuMemHostGetDevicePointer_v2(device, address, 0))
                .inspect_err(|_| _ = driver.cuMemHostUnregister(address))
        })
    }

    fn unregister_host(&self, address: Address) {
        // SAFETY: the driver checks that the address is registered.
        let _ = self.enter(|driver| unsafe { driver.cuMemHostUnregister(address) });
    }

    fn paging(&self) -> Option<&dyn Paging> {
        self.page_bytes.map(|_| self as _)
    }

    fn enable_peer(&self, peer: &dyn Device) -> Result<()> {
        let peer = ours::<Self>(peer)?.context()?.handle;
        // SAFETY: contexts are never destroyed.
        self.enter(|driver| match unsafe { driver.cuCtxEnablePeerAccess(peer, 0) } {
            Err(failure) if failure.status == status::PEER_ACCESS_ALREADY_ENABLED => Ok(()),
            outcome => outcome,
        })
    }

    fn can_reach(&self, peer: &dyn Device) -> bool {
        ours::<Self>(peer).is_ok_and(|peer| {
            // SAFETY: the driver writes one integer.
            let can = output(|can| unsafe { self.driver.cuDeviceCanAccessPeer(can, self.handle, peer.handle) });
            can.is_ok_and(|can| can != 0)
        })
    }

    fn create_queue(&self, priority: Priority) -> Result<Arc<dyn Queue>> {
        Ok(Arc::new(Stream::create(self.context()?.clone(), priority)?))
    }

    fn create_timestamp(&self) -> Result<Arc<dyn Timestamp>> {
        let context = self.context()?;
        let event = context.enter(|_| Event::timed(context))?;
        Ok(Arc::new(Stamp { context: context.clone(), event: Arc::new(event) }))
    }

    fn create_recording(&self) -> Result<Option<Arc<dyn Recording>>> {
        Ok(Some(Arc::new(Graph::new(self.context()?.clone()))))
    }

    fn load(&self, code: Arc<CodeObject>) -> Result<Arc<dyn Module>> {
        let this = self.this.upgrade().expect("a GPU is only ever in an Arc");
        Ok(Arc::new(Image::load(this, code)?))
    }
}
