//! Stream-ordered allocation. A freed block waits in its pool with the point after which nothing uses it.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use anyhip_device::{Address, MemoryKind};
use parking_lot::Mutex;

use super::heap::sizes_that_suit;
use super::{Allocation, Backing, Block, Origin, table};
use crate::handle::object;
use crate::stream::{Point, Stream};
use crate::work::AllocationRequest;
use crate::{Device, Handle, Result, Status, ensure, limits, require};

/// How many waiting blocks of a suitable size an allocation looks at.
const CANDIDATES: usize = 16;

pub struct Pool {
    device: &'static Device,
    /// Zero for no limit.
    most_bytes: u64,
    exportable: bool,
    state: Mutex<State>,
}

object!(Pool, "memory pool", InvalidValue);

/// When a block that one stream freed may go to another.
#[derive(Clone, Copy, Debug)]
pub enum Reuse {
    /// When the other has waited for an event that was recorded after the free.
    AfterEvent,
    /// When the work before the free happens to be done.
    Opportunistic,
    /// Recorded only.
    ByWaiting,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub used: u64,
    pub most_used: u64,
    pub reserved: u64,
    pub most_reserved: u64,
}

struct State {
    /// By size, then address.
    freed: BTreeMap<(u64, Address), (Block, Option<Point>)>,
    usage: Usage,
    release_threshold: u64,
    reuse: [bool; 3],
    /// The devices that have been given access, with HIP's flags.
    access: BTreeMap<i32, u32>,
}

impl Pool {
    pub fn create(device: &'static Device, most_bytes: u64, exportable: bool) -> Handle<Self> {
        let state = State {
            freed: BTreeMap::new(),
            usage: Usage::default(),
            release_threshold: 0,
            reuse: [true; 3],
            access: BTreeMap::new(),
        };
        let pool = Arc::new(Self { device, most_bytes, exportable, state: Mutex::new(state) });
        device.pools.all.lock().push(pool.clone());
        Handle::new(pool)
    }

    /// Its allocations stay valid until they are freed.
    pub fn destroy(handle: Handle<Self>) -> Result<()> {
        let pools = &handle.get()?.device.pools;
        require!(pools.default.get() != Some(&handle), InvalidValue, "a device's default pool cannot be destroyed");
        handle.remove()?.set_release_threshold(0);
        pools.current.lock().take_if(|current| *current == handle);
        pools.any_freed.store(true, Relaxed);
        pools.release_excess();
        Ok(())
    }

    pub fn device(&self) -> &'static Device {
        self.device
    }

    pub fn is_exportable(&self) -> bool {
        self.exportable
    }

    /// Gives memory that is ready for the work that `stream` gets next.
    pub fn allocate(self: &Arc<Self>, bytes: u64, stream: &Arc<Stream>) -> Result<Address> {
        if bytes == 0 {
            return Ok(Address::NULL);
        }
        let request = AllocationRequest { bytes, ..AllocationRequest::default() };
        if let Some(address) = stream.capture_with(|graph, after| graph.add_allocation(self.device, request, after))? {
            return Ok(address);
        }
        ensure(bytes < limits::ALLOCATION_BYTES, Status::OutOfMemory)?;
        let room = if self.exportable { self.device.heap(MemoryKind::Device).whole_pages(bytes) } else { bytes };
        let reused = self.state.lock().reuse(room, stream);
        let block = reused.map_or_else(|| self.grow(room), Ok)?;
        let allocation = Allocation::new(block.address(), bytes, MemoryKind::Device, self.device, Origin::Allocated);
        let usage = &mut self.state.lock().usage;
        usage.used += block.bytes();
        usage.most_used = usage.most_used.max(usage.used);
        table::insert(allocation, Backing::Pool(self.clone(), block));
        Ok(allocation.base)
    }

    fn grow(&self, bytes: u64) -> Result<Block> {
        let fits = || self.most_bytes == 0 || self.usage().reserved + bytes <= self.most_bytes;
        if !fits() {
            self.release_all();
            ensure(fits(), Status::OutOfMemory)?;
        }
        let block = super::block(self.device, MemoryKind::Device, bytes)?;
        let usage = &mut self.state.lock().usage;
        usage.reserved += block.bytes();
        usage.most_reserved = usage.most_reserved.max(usage.reserved);
        Ok(block)
    }

    pub(super) fn take_back(&self, block: Block, in_use_until: Option<Point>) {
        // Only in a pool that is made for sharing may another process see a block's next use.
        if block.export.is_some() && !self.exportable || crate::checking::is_on() {
            in_use_until.inspect(|point| drop(point.wait()));
            let usage = &mut self.state.lock().usage;
            (usage.used, usage.reserved) = (usage.used - block.bytes(), usage.reserved - block.bytes());
            return;
        }
        let idle = in_use_until.is_none();
        let mut state = self.state.lock();
        state.usage.used -= block.bytes();
        state.freed.insert((block.bytes(), block.address()), (block, in_use_until));
        self.device.pools.any_freed.store(true, Relaxed);
        drop(state);
        if idle {
            self.release_excess();
        }
    }

    /// Gives back idle blocks while the pool holds more than `bytes`.
    pub fn trim_to(&self, bytes: u64) {
        let mut state = self.state.lock();
        if state.usage.reserved <= bytes {
            return;
        }
        let State { freed, usage, .. } = &mut *state;
        // One point that is not past says the same of the later points on its stream, which saves asking a driver.
        let mut pending: Option<Point> = None;
        let release = |_: &_, (block, until): &mut (Block, Option<Point>)| {
            if usage.reserved <= bytes {
                return false;
            }
            if let Some(until) = until
                && (pending.as_ref().is_some_and(|pending| pending.precedes(until)) || !until.is_past())
            {
                pending.get_or_insert_with(|| until.clone());
                return false;
            }
            usage.reserved -= block.bytes();
            true
        };
        let released: Vec<_> = freed.extract_if(.., release).collect();
        drop(state);
        drop(released);
    }

    fn release_excess(&self) {
        self.trim_to(self.release_threshold());
    }

    fn release_all(&self) {
        let points: Vec<_> = self.state.lock().freed.values().filter_map(|(_, until)| until.clone()).collect();
        points.iter().for_each(|point| drop(point.wait()));
        self.trim_to(0);
    }

    pub fn usage(&self) -> Usage {
        self.state.lock().usage
    }

    pub fn reset_most_used(&self) {
        self.state.lock().usage.most_used = 0;
    }

    pub fn reset_most_reserved(&self) {
        self.state.lock().usage.most_reserved = 0;
    }

    pub fn release_threshold(&self) -> u64 {
        self.state.lock().release_threshold
    }

    pub fn set_release_threshold(&self, bytes: u64) {
        self.state.lock().release_threshold = bytes;
    }

    pub fn allows(&self, reuse: Reuse) -> bool {
        self.state.lock().reuse[reuse as usize]
    }

    pub fn allow(&self, reuse: Reuse, allowed: bool) {
        self.state.lock().reuse[reuse as usize] = allowed;
    }

    /// The flags with which `device` was given access.
    pub fn access(&self, device: &Device) -> Option<u32> {
        self.state.lock().access.get(&device.ordinal()).copied()
    }

    pub fn grant(&self, device: &Device, flags: u32) -> Result<()> {
        self.device.lend_memory_to(device)?;
        self.state.lock().access.insert(device.ordinal(), flags);
        Ok(())
    }
}

impl State {
    fn reuse(&mut self, bytes: u64, stream: &Arc<Stream>) -> Option<Block> {
        let sizes = sizes_that_suit(bytes);
        let [after_event, opportunistic, _] = self.reuse;
        let is_ready = |until: &Point| {
            until.is_on(stream) || (after_event && stream.has_awaited(until)) || (opportunistic && until.is_past())
        };
        let candidates = self.freed.range((*sizes.start(), Address::NULL)..(sizes.end() + 1, Address::NULL));
        let (&key, _) = candidates.take(CANDIDATES).find(|(_, (_, until))| until.as_ref().is_none_or(is_ready))?;
        self.freed.remove(&key).map(|(block, _)| block)
    }
}

/// A device's pools.
#[derive(Default)]
pub struct Pools {
    default: OnceLock<Handle<Pool>>,
    current: Mutex<Option<Handle<Pool>>>,
    /// A destroyed pool stays here until all its memory is back.
    all: Mutex<Vec<Arc<Pool>>>,
    any_freed: AtomicBool,
}

impl Device {
    pub fn default_pool(&'static self) -> Handle<Pool> {
        *self.pools.default.get_or_init(|| Pool::create(self, 0, false))
    }

    pub fn current_pool(&'static self) -> Handle<Pool> {
        let current = *self.pools.current.lock();
        current.unwrap_or_else(|| self.default_pool())
    }

    pub fn set_current_pool(&self, pool: Handle<Pool>) -> Result<()> {
        require!(pool.get()?.device == self, InvalidDevice, "the pool belongs to another device");
        *self.pools.current.lock() = Some(pool);
        Ok(())
    }
}

impl Pools {
    fn each(&self, action: impl Fn(&Pool)) {
        let pools = {
            let mut all = self.all.lock();
            all.retain(|pool| Arc::strong_count(pool) > 1 || pool.usage().reserved > 0);
            all.clone()
        };
        pools.iter().for_each(|pool| action(pool));
    }

    /// At each synchronisation, pools give back what they hold beyond their thresholds.
    pub(crate) fn release_excess(&self) {
        if self.any_freed.load(Relaxed) && self.any_freed.swap(false, Relaxed) {
            self.each(|pool| {
                pool.release_excess();
                self.any_freed.fetch_or(!pool.state.lock().freed.is_empty(), Relaxed);
            });
        }
    }

    pub(super) fn release_all(&self) {
        self.each(Pool::release_all);
    }

    pub(super) fn reset(&self, device: &Device) {
        *self.current.lock() = None;
        let default = self.default.get().and_then(|default| default.find());
        let is_default = |pool: &Pool| default.as_deref().is_some_and(|default| std::ptr::eq(default, pool));
        Handle::<Pool>::remove_where(|pool| pool.device == device && !is_default(pool));
        self.release_all();
    }
}
