//! The memory that holds kernels' arguments.

use std::sync::atomic::{Ordering::SeqCst, fence};

use anyhip_code_object::{Family, Processor};
use anyhip_device::{Address, Apertures, Launch, Result};
use anyhip_hsa_abi::Pool;
use parking_lot::Mutex;

use crate::{
    device::{Gpu, downcast},
    module::HsaKernel,
    ring::Packet,
};

/// Compilers widen loads of the arguments, so this much after the last of them must be there too.
const OVERRUN: u64 = 64;
const MOST_PREFETCHED: u64 = 512;
const LEAST_BLOCK_BYTES: u64 = 16 << 10;
const MOST_IDLE_BYTES: u64 = 8 << 20;

pub struct Placement {
    pub pool: Pool,
    /// The host's writes cross PCIe, and a doorbell could overtake them.
    pub needs_flush: bool,
    pub alignment: u64,
}

impl Placement {
    pub const LEAST_ALIGNMENT: u64 = 128;

    /// Kernels start sooner with arguments in device memory, but only some GPUs have a known way to flush them.
    pub fn prefers_device(processor: Processor, over_xgmi: bool, chosen: Option<bool>) -> bool {
        let family = processor.family();
        let by_default = matches!(family, Family::Cdna3 | Family::Cdna4);
        chosen.unwrap_or(by_default) && (over_xgmi || by_default || family == Family::Cdna2)
    }

    /// The room that a launch's arguments may take, wherever in a block they fall.
    pub fn room_for(&self, launch: &Launch) -> u64 {
        let kernel: &HsaKernel = downcast(&*launch.kernel);
        let padding = kernel.alignment.saturating_sub(self.alignment);
        (kernel.arguments.bytes() as u64 + padding + self.alignment - 1) & !(self.alignment - 1)
    }
}

#[derive(Default)]
pub struct IdleBlocks(Mutex<Vec<(Address, u64)>>);

/// Memory that is filled from its start. It goes back to its GPU when it is dropped, which is after its kernels end.
pub struct Block {
    gpu: &'static Gpu,
    start: Address,
    bytes: u64,
    next: Address,
}

impl Block {
    pub fn with_room(gpu: &'static Gpu, room: u64) -> Result<Self> {
        let bytes = (room + OVERRUN).next_power_of_two().max(LEAST_BLOCK_BYTES);
        let mut idle = gpu.idle_arguments.0.lock();
        let found = idle.iter().rposition(|&(_, size)| size == bytes).map(|index| idle.remove(index).0);
        drop(idle);
        let users = [gpu.topology.agent, gpu.topology.host];
        let start = found.map_or_else(|| gpu.allocate_from(gpu.topology.arguments.pool, bytes, &users), Ok)?;
        Ok(Self { gpu, start, bytes, next: start })
    }

    pub fn room(&self) -> u64 {
        self.bytes - OVERRUN - (self.next - self.start)
    }

    /// Writes a launch's arguments, for which there is room, and gives its packet.
    pub fn add(&mut self, launch: &Launch, apertures: &Apertures) -> Packet {
        let (kernel, room): (&HsaKernel, _) = (downcast(&*launch.kernel), self.gpu.topology.arguments.room_for(launch));
        assert!(room <= self.room());
        let address = Address((self.next.0 + kernel.alignment - 1) & !(kernel.alignment - 1));
        self.next = self.next + room;
        prefetch(self.next + room, room.min(MOST_PREFETCHED));
        // SAFETY: the range is this block's, the host may write it, and no kernel has been given it yet.
        let place = unsafe { std::slice::from_raw_parts_mut(address.as_ptr(), kernel.arguments.bytes()) };
        kernel.arguments.write(place, launch, apertures);
        Packet::from(launch.dispatch_packet(kernel.descriptor, address))
    }

    /// Makes sure that what was added has arrived. A read does not overtake the writes before it.
    pub fn flush(&self) {
        if self.gpu.topology.arguments.needs_flush {
            let after_the_last = self.next.as_ptr::<u8>();
            // SAFETY: the byte is this block's, and nobody's argument.
            unsafe {
                drain_write_buffers();
                after_the_last.write_volatile(0);
                drain_write_buffers();
                after_the_last.read_volatile();
            }
        }
    }
}

/// Fetches memory that the next launches will write. The GPU had it last, and the next lock would wait for each miss.
pub fn prefetch(start: Address, bytes: u64) {
    #[cfg(target_arch = "x86_64")]
    for offset in (0..bytes).step_by(64) {
        // SAFETY: it is a hint, which no address can make fault, and which older processors ignore.
        unsafe {
            std::arch::asm!("prefetchw [{}]", in(reg) (start + offset).0, options(nostack, readonly, preserves_flags))
        };
    }
    _ = (start, bytes);
}

/// Device memory is write-combining, which the locked instruction of an ordinary fence is not promised to order.
fn drain_write_buffers() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 has SSE2.
    unsafe {
        std::arch::x86_64::_mm_mfence()
    };
    if cfg!(not(target_arch = "x86_64")) {
        fence(SeqCst);
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let mut idle = self.gpu.idle_arguments.0.lock();
        if self.bytes + idle.iter().map(|(_, bytes)| bytes).sum::<u64>() <= MOST_IDLE_BYTES {
            return idle.push((self.start, self.bytes));
        }
        drop(idle);
        self.gpu.free(self.start);
    }
}
