//! Allocating, freeing and registering memory, and the table that says what an address is.

mod advice;
mod array;
mod copy;
mod fill;
mod heap;
pub mod mapped;
mod place;
mod pool;
mod reservation;
mod run;
pub(crate) mod table;

use std::sync::Arc;

use anyhip_device::{Address, Command, Extent, MemoryKind, MemoryUsage, Pattern, Region};

pub use advice::{Advice, Hints, Location, advise, check_range, hints};
pub use array::{Array, ArrayShape, Channel, Mipmap, Texel};
pub use copy::{Copy, Direction};
pub use fill::Fill;
pub(crate) use heap::{Block, Heap, sizes_that_suit};
pub use place::Place;
pub use pool::{Pool, Pools, Reuse, Usage};
pub use reservation::{GraphMemory, Reservation};
pub use run::Run;
pub use table::{Allocation, Origin, find, set_synchronous};
pub(crate) use table::{Backing, Listed};

use crate::stream::{Point, Stream};
use crate::work::Work;
use crate::{Device, Result, Runtime, Status, checking, ensure, limits, require};

/// Memory from a device's heap.
pub(crate) fn block(device: &'static Device, kind: MemoryKind, bytes: u64) -> Result<Block> {
    ensure(bytes < limits::ALLOCATION_BYTES, Status::OutOfMemory)?;
    reclaiming(|| provider(device, kind).heap(kind).allocate(bytes))
}

/// Idle memory is given back before `obtain` fails.
fn reclaiming<T>(obtain: impl Fn() -> Result<T>) -> Result<T> {
    obtain().or_else(|error| {
        if error.status != Status::OutOfMemory {
            return Err(error);
        }
        // Simulated devices share the host's memory, so any device may hold what is missing.
        for device in Runtime::get().devices() {
            device.pools.release_all();
            device.heaps().iter().for_each(Heap::trim);
        }
        obtain()
    })
}

/// Zeroes memory now, whatever the program has queued.
pub(crate) fn clear(device: &'static Device, kind: MemoryKind, address: Address, bytes: u64) -> Result<()> {
    let (to, extent) = (Region::linear(address, bytes, Some(kind)), Extent::linear(bytes));
    let fill = Command::Fill(anyhip_device::Fill { to, extent, pattern: Pattern::U8(0) });
    if bytes == 0 { Ok(()) } else { device.setup_stream()?.run(&fill) }
}

fn provider(device: &'static Device, kind: MemoryKind) -> &'static Device {
    if kind == MemoryKind::Device { device } else { device.host_memory_provider() }
}

/// No bytes give a null address. `flags` are only kept, for the calls that ask for them.
pub fn allocate(device: &'static Device, kind: MemoryKind, bytes: u64, flags: u32) -> Result<Address> {
    if bytes == 0 {
        return Ok(Address::NULL);
    }
    device.activate();
    ensure(bytes < limits::ALLOCATION_BYTES, Status::OutOfMemory)?;
    let block = reclaiming(|| provider(device, kind).heap(kind).allocate_apart(bytes))?;
    let allocation = Allocation { flags, ..Allocation::new(block.address(), bytes, kind, device, Origin::Allocated) };
    table::insert(allocation, Backing::Heap(block));
    Ok(allocation.base)
}

/// Gives the address and the pitch of `rows` rows of `width` bytes.
pub fn allocate_pitched(device: &'static Device, width: u64, rows: u64) -> Result<(Address, u64)> {
    let pitch = width.checked_next_multiple_of(limits::ALIGNMENT).ok_or(Status::InvalidValue)?;
    Ok((allocate(device, MemoryKind::Device, pitch.saturating_mul(rows), 0)?, pitch))
}

/// The allocation that `address` may free.
fn freeable(address: Address) -> Result<Allocation> {
    anyhip_check::checker().inspect(|checker| checker.freeing(address));
    find(address)
        .filter(|found| matches!(found.origin, Origin::Allocated | Origin::Graph | Origin::Imported))
        .ok_or_else(|| {
            Status::InvalidValue.because(format_args!("{address} was not allocated by HIP, or is freed already"))
        })
}

/// Waits for the allocation's device and frees it, even if the device has faulted. Any address within it will do.
pub fn free(address: Address) -> Result<()> {
    if address.is_null() {
        return Ok(());
    }
    let allocation = freeable(address)?;
    let finished = allocation.device.wait_for_streams();
    let_go(&allocation).and(finished)
}

/// Frees an allocation that no work uses, or ends one [hold](table::hold) on it.
pub(crate) fn let_go(allocation: &Allocation) -> Result<()> {
    table::take(allocation)?.release(None)
}

impl Backing {
    fn release(self, in_use_until: Option<Point>) -> Result<()> {
        match self {
            Self::Pool(pool, block) => {
                pool.take_back(block, in_use_until);
                Ok(())
            }
            Self::Graph(reservation) => Reservation::free(&reservation, in_use_until),
            _held_until_done => in_use_until.map_or(Ok(()), |point| point.wait()),
        }
    }
}

/// Frees an allocation once the work before it in the stream is done.
pub fn free_async(address: Address, stream: &Arc<Stream>) -> Result<()> {
    let free_node = |graph: &Arc<crate::graph::Graph>, after: &[_]| Ok((graph.add(free_node(address)?, after)?, ()));
    if stream.capture_with(free_node)?.is_some() {
        return Ok(());
    }
    let allocation = freeable(address)?;
    stream.follow_null_stream_rules()?;
    // The checker takes memory to be gone as soon as it leaves the table.
    if checking::is_on() {
        stream.end().wait()?;
    }
    table::take(&allocation)?.release(Some(stream.end()))
}

/// The work of a graph node that frees what another node allocated.
pub fn free_node(address: Address) -> Result<Work<'static>> {
    let reservation = table::reservation(address);
    reservation.map(Work::Free).ok_or_else(|| {
        Status::InvalidValue.because(format_args!("a graph can free only what a graph allocated, and not {address}"))
    })
}

/// For the reset of a device, which is idle.
pub(crate) fn free_all(device: &'static Device) {
    for (allocation, backing) in table::take_all(device) {
        if allocation.origin == Origin::Registered {
            allocation.unpin();
        }
        // Only a graph's memory that is not allocated at present can fail.
        let _ = backing.release(None);
    }
    crate::texture::destroy_all(device);
    Array::forget_all(device);
    device.pools.reset(device);
    device.heaps().iter().for_each(Heap::trim);
}

/// Pins the program's memory for every device. Registering a range again succeeds, and one call unregisters it.
pub fn register(device: &'static Device, address: Address, bytes: u64, flags: u32) -> Result<()> {
    let fits = bytes < limits::ALLOCATION_BYTES && address.0.checked_add(bytes).is_some();
    require!(!address.is_null() && bytes != 0 && fits, InvalidValue, "{bytes} bytes at {address} cannot be registered");
    let _one_at_a_time = table::REGISTRATION.lock();
    if let Some(other) = table::find_overlap(address, bytes) {
        let again = other.origin == Origin::Registered && other.holds(address, bytes);
        return ensure(again, Status::HostMemoryAlreadyRegistered);
    }
    let allocation = Allocation::new(address, bytes, MemoryKind::Pinned, device, Origin::Registered).pin()?;
    table::insert(Allocation { flags, ..allocation }, Backing::Borrowed);
    Ok(())
}

pub fn unregister(address: Address) -> Result<()> {
    require!(!address.is_null(), InvalidValue, "the pointer is null");
    let registered = find(address).filter(|found| found.origin == Origin::Registered);
    let allocation = registered.ok_or(Status::HostMemoryNotRegistered)?;
    let finished = allocation.device.wait_for_streams();
    let _one_at_a_time = table::REGISTRATION.lock();
    table::take(&allocation)?;
    allocation.unpin();
    finished
}

/// What the heap holds idle counts as free.
pub fn usage(device: &Device) -> Result<MemoryUsage> {
    let MemoryUsage { free, total } = device.backend.memory_usage()?;
    let free = (free + device.heap(MemoryKind::Device).idle_slab_bytes()).min(total);
    Ok(MemoryUsage { free: free.saturating_sub(Runtime::get().variables.hidden_free_bytes), total })
}
