//! A device as HIP sees it.

use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::*};
use std::sync::{Arc, OnceLock};

use anyhip_code_object::{Bundle, Placed, Target};
use anyhip_device::{Description, MemoryKind, Paging, Priority};
use parking_lot::Mutex;

use crate::context::Context;
use crate::memory::{self, GraphMemory, Heap, Pools};
use crate::partition::Partition;
use crate::services::Services;
use crate::stream::{BusyStreams, Ordering, Stream};
use crate::{Error, Handle, Result, Runtime, Status, checking, ensure, limits, require, thread};

/// `hipDeviceScheduleSpin`.
const DEFAULT_FLAGS: u32 = 1;
const DEFAULT_STACK_BYTES: u64 = 1024;
const DEFAULT_HEAP_BYTES: u64 = 8 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    StackBytes,
    /// Recorded only: the device heap grows on demand, as AMD's does.
    HeapBytes,
}

pub struct Device {
    ordinal: usize,
    context: Handle<Context>,
    pub(crate) whole_partition: OnceLock<Handle<Partition>>,
    pub(crate) backend: Arc<dyn anyhip_device::Device>,
    heaps: [Heap; 3],
    pub pools: Pools,
    pub graph_memory: GraphMemory,
    pub(crate) services: Services,
    /// The loaded code objects that hold pointers to their functions, which any other's kernels may be given.
    pub(crate) callable: Mutex<Vec<Placed>>,
    null_stream: OnceLock<Arc<Stream>>,
    setup_stream: OnceLock<Arc<Stream>>,
    /// The blocking streams that may have work pending, which the null stream waits for.
    pub(crate) busy_blocking: BusyStreams,
    pub(crate) busy_others: BusyStreams,
    /// A kernel's fault, which fails the device's calls until it is reset.
    fault: Mutex<Option<Status>>,
    faulted: AtomicBool,
    peers: Mutex<Vec<usize>>,
    flags: AtomicU32,
    active: AtomicBool,
    stack_bytes: AtomicU64,
    heap_bytes: AtomicU64,
}

/// The 16 characters of `hipDeviceGetUuid`.
pub fn uuid(description: &Description) -> String {
    format!("{:016x}", description.unique_id)
}

impl Device {
    pub(crate) fn new(ordinal: usize, backend: Arc<dyn anyhip_device::Device>) -> Self {
        let kinds = [MemoryKind::Device, MemoryKind::Pinned, MemoryKind::Managed];
        Self {
            ordinal,
            context: Context::create(ordinal),
            whole_partition: OnceLock::new(),
            heaps: kinds.map(|kind| Heap::new(backend.clone(), kind)),
            backend,
            pools: Pools::default(),
            graph_memory: GraphMemory::default(),
            services: Services::default(),
            callable: Mutex::default(),
            null_stream: OnceLock::new(),
            setup_stream: OnceLock::new(),
            busy_blocking: BusyStreams::default(),
            busy_others: BusyStreams::default(),
            fault: Mutex::new(None),
            faulted: AtomicBool::new(false),
            peers: Mutex::default(),
            flags: AtomicU32::new(DEFAULT_FLAGS),
            active: AtomicBool::new(false),
            stack_bytes: AtomicU64::new(DEFAULT_STACK_BYTES),
            heap_bytes: AtomicU64::new(DEFAULT_HEAP_BYTES),
        }
    }

    pub fn ordinal(&self) -> i32 {
        self.ordinal as i32
    }

    pub(crate) fn index(&self) -> usize {
        self.ordinal
    }

    pub fn context(&self) -> Handle<Context> {
        self.context
    }

    pub fn description(&self) -> &Description {
        self.backend.description()
    }

    /// The GPU that it is, or claims to be.
    pub fn target(&self) -> Target {
        self.target_given(None)
    }

    /// As [`Self::target`], when the program is about to load `bundle`.
    pub(crate) fn target_given(&self, bundle: Option<&Bundle>) -> Target {
        self.description().target.unwrap_or_else(|| Runtime::get().claimed_target(bundle))
    }

    pub fn uuid(&self) -> String {
        uuid(self.description())
    }

    pub fn pci_bus_id(&self) -> String {
        let pci = self.description().pci;
        format!("{:04x}:{:02x}:{:02x}.0", pci.domain, pci.bus, pci.device)
    }

    pub fn make_current(&self) {
        thread::set_device(self.ordinal);
        if Runtime::get().variables.affinity {
            self.draw_thread();
        }
    }

    /// Makes it the calling thread's device until the thread chooses one.
    pub fn make_default(&self) {
        thread::DEFAULT_DEVICE.set(self.ordinal);
    }

    pub(crate) fn shares_backend_with(&self, other: &Self) -> bool {
        self.description().backend == other.description().backend
    }

    pub fn paging(&self) -> Result<&dyn Paging> {
        let lacking = || format!("device {} has no virtual memory management, and shares no memory", self.ordinal);
        self.backend.paging().ok_or_else(|| Status::NotSupported.because(lacking()))
    }

    pub(crate) fn heap(&self, kind: MemoryKind) -> &Heap {
        &self.heaps[kind as usize]
    }

    pub(crate) fn heaps(&self) -> &[Heap] {
        &self.heaps
    }

    pub fn flags(&self) -> u32 {
        self.flags.load(Relaxed)
    }

    pub fn set_flags(&self, flags: u32) {
        self.flags.store(flags, Relaxed);
    }

    /// Whether it has had memory or a stream since it was last reset.
    pub fn is_active(&self) -> bool {
        self.active.load(Relaxed)
    }

    pub(crate) fn activate(&self) {
        self.active.store(true, Relaxed);
    }

    pub fn limit(&self, limit: Limit) -> u64 {
        self.limit_cell(limit).load(Relaxed)
    }

    pub fn set_limit(&self, limit: Limit, bytes: u64) -> Result<()> {
        let most = match limit {
            Limit::StackBytes => limits::STACK_BYTES,
            Limit::HeapBytes => self.description().memory_bytes,
        };
        require!(bytes <= most, InvalidValue, "this limit can be at most {most} bytes");
        self.limit_cell(limit).store(bytes, Relaxed);
        Ok(())
    }

    fn limit_cell(&self, limit: Limit) -> &AtomicU64 {
        match limit {
            Limit::StackBytes => &self.stack_bytes,
            Limit::HeapBytes => &self.heap_bytes,
        }
    }

    pub fn null_stream(&'static self) -> Result<&'static Arc<Stream>> {
        self.own_stream(&self.null_stream, Ordering::Null)
    }

    pub(crate) fn null_stream_if_used(&self) -> Option<&Arc<Stream>> {
        self.null_stream.get()
    }

    /// For the runtime's own work, which must not wait behind the program's.
    pub(crate) fn setup_stream(&'static self) -> Result<&'static Arc<Stream>> {
        self.own_stream(&self.setup_stream, Ordering::NonBlocking)
    }

    fn own_stream(
        &'static self,
        cell: &'static OnceLock<Arc<Stream>>,
        ordering: Ordering,
    ) -> Result<&'static Arc<Stream>> {
        if let Some(stream) = cell.get() {
            return Ok(stream);
        }
        let stream = Stream::new(self, ordering, Priority::Normal)?;
        Ok(cell.get_or_init(|| stream))
    }

    pub fn synchronise(&self) -> Result<()> {
        self.wait_for_streams()?;
        self.pools.release_excess();
        Ok(())
    }

    /// Waits for all of them, even if one fails.
    pub(crate) fn wait_for_streams(&self) -> Result<()> {
        let waits = [self.busy_blocking.wait(), self.busy_others.wait()];
        waits.into_iter().collect::<Result<()>>().and_then(|()| self.check_fault())
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.busy_blocking.are_idle() && self.busy_others.are_idle()
    }

    /// Drops the device's streams, pools, allocations and flags, and forgets its fault.
    pub fn reset(&'static self) -> Result<()> {
        // Clearing a fault is one of the reasons to reset.
        let _ = self.wait_for_streams();
        *self.fault.lock() = None;
        self.faulted.store(false, Release);
        Stream::destroy_all(self);
        memory::free_all(self);
        self.flags.store(DEFAULT_FLAGS, Relaxed);
        self.active.store(false, Relaxed);
        self.services.reset(self)
    }

    /// Prints a queue's fault, once, and keeps it for later calls.
    pub(crate) fn note(&self, error: anyhip_device::Error) -> Error {
        let is_fault = matches!(error, anyhip_device::Error::Fault(_));
        let error = Error::from(error);
        if !is_fault {
            return error;
        }
        let mut fault = self.fault.lock();
        if fault.is_none() {
            crate::log::report(format_args!("device {}: {error}", self.ordinal));
        }
        self.faulted.store(true, Release);
        (*fault.get_or_insert(error.status)).into()
    }

    pub(crate) fn check_fault(&self) -> Result<()> {
        if !self.faulted.load(Acquire) {
            return Ok(());
        }
        self.fault.lock().map_or(Ok(()), |status| Err(status.into()))
    }

    pub fn can_reach(&self, peer: &Self) -> bool {
        self != peer && self.shares_backend_with(peer) && self.backend.can_reach(&*peer.backend)
    }

    pub fn enable_peer(&self, peer: &Self) -> Result<()> {
        require!(self.can_reach(peer), InvalidDevice, "device {} is no peer of device {}", peer.ordinal, self.ordinal);
        let mut peers = self.peers.lock();
        ensure(!peers.contains(&peer.ordinal), Status::PeerAccessAlreadyEnabled)?;
        self.backend.enable_peer(&*peer.backend)?;
        peers.push(peer.ordinal);
        checking::set_peer(self, peer, true);
        Ok(())
    }

    /// Lets another device's kernels use memory from this one's pools and graphs, which needs no peer access.
    pub fn lend_memory_to(&self, user: &Self) -> Result<()> {
        if user == self {
            return Ok(());
        }
        require!(user.can_reach(self), InvalidDevice, "device {} cannot reach device {}", user.ordinal, self.ordinal);
        checking::set_peer(user, self, true);
        Ok(user.backend.enable_peer(&*self.backend)?)
    }

    /// The mapping itself stays: only a faulty kernel could tell.
    pub fn disable_peer(&self, peer: &Self) -> Result<()> {
        require!(self.can_reach(peer), InvalidDevice, "device {} is no peer of device {}", peer.ordinal, self.ordinal);
        let mut peers = self.peers.lock();
        let position = peers.iter().position(|&ordinal| ordinal == peer.ordinal).ok_or(Status::PeerAccessNotEnabled)?;
        peers.swap_remove(position);
        checking::set_peer(self, peer, false);
        Ok(())
    }

    /// The device whose back end pins host memory. Those that share the host's memory reach it whoever pins it.
    pub(crate) fn host_memory_provider(&'static self) -> &'static Self {
        let needs_pinning = |device: &&Self| !device.description().shares_host_memory;
        std::iter::once(self).chain(Runtime::get().devices()).find(needs_pinning).unwrap_or(self)
    }
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        self.ordinal == other.ordinal
    }
}
