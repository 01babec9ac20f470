//! What a running kernel is given, whichever engine runs it.

use std::{ops::Range, sync::LazyLock, time::Instant};

use crate::{Trap, WaveSize};

/// The upper half of a flat pointer into LDS. No host or device address has it.
pub const LDS_APERTURE: u32 = 0x2000_0000;
/// The upper half of a flat pointer into scratch.
pub const SCRATCH_APERTURE: u32 = 0x3000_0000;
/// The hardware hands out LDS in pieces of this size, and a kernel may use the whole of its last one.
pub const LDS_GRANULE: u32 = 512;
pub const CLOCK_HZ: u64 = 100_000_000;
/// The alignment of [`Engine::run`]'s workspace.
pub const WORKSPACE_ALIGNMENT: usize = 64;

/// What [`crate::Op::Clock`] reads on the CPU.
pub extern "C" fn clock() -> u64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_nanos() as u64 / (1_000_000_000 / CLOCK_HZ)
}

/// A box of workgroups that all have one shape. A grid that ends in partial workgroups is several of these.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Dispatch {
    /// Of the function's `argument_bytes`, rounded up to 64, since the compiler widens loads. Aligned to 16.
    pub argument_address: u64,
    pub packet_address: u64,
    pub queue_address: u64,
    pub image_base: u64,
    pub dispatch_id: u64,
    /// The id of the box's first workgroup.
    pub first_group: [u32; 3],
    pub group_count: [u32; 3],
    pub group_size: [u32; 3],
    /// Fixed and dynamic together, rounded up to [`LDS_GRANULE`].
    pub lds_bytes: u32,
    /// For each lane; a multiple of 4.
    pub scratch_bytes: u32,
}

impl Dispatch {
    pub fn groups(&self) -> u64 {
        self.group_count.iter().map(|&count| u64::from(count)).product()
    }

    pub fn waves_per_group(&self, wave: WaveSize) -> u32 {
        self.group_size.iter().product::<u32>().div_ceil(wave.lanes())
    }

    /// The id of the workgroup with this number, counting along x, then y, then z.
    pub fn group_id(&self, number: u64) -> [u32; 3] {
        let [x, y, _] = self.group_count.map(u64::from);
        let place = [number % x, number / x % y, number / x / y];
        std::array::from_fn(|axis| self.first_group[axis] + place[axis] as u32)
    }
}

/// How often every runnable wave of a workgroup yields between calls of [`Scheduler::stalled`].
pub const ROUNDS_PER_STALL: u32 = 256;

/// Whoever hands workgroups to an engine.
pub trait Scheduler {
    /// The running workgroup seems to be waiting for something outside itself, perhaps for one of `unstarted`, so the
    /// scheduler may take workgroups from there for other threads. `false` abandons the run.
    fn stalled(&mut self, unstarted: &mut Range<u64>) -> bool;
}

/// A kernel made ready to run on the CPU.
pub trait Engine: Send + Sync {
    /// The memory that one thread needs for a workgroup's LDS, scratch and suspended waves.
    fn workspace_bytes(&self, dispatch: &Dispatch) -> usize;

    /// Runs the workgroups with these numbers, in order, on this thread.
    ///
    /// A kernel's stray global access raises a signal here. No frame of an engine owns anything or holds a lock
    /// meanwhile, so the handler may discard them.
    ///
    /// # Safety
    /// The kernel reads and writes whatever addresses it computes. `dispatch` must suit it, and `workspace` must be
    /// initialised memory of `workspace_bytes`, aligned to [`WORKSPACE_ALIGNMENT`], that nothing else uses.
    #[allow(unsafe_code)]
    unsafe fn run(
        &self,
        dispatch: &Dispatch,
        groups: Range<u64>,
        workspace: *mut u8,
        scheduler: &mut dyn Scheduler,
    ) -> Result<(), Trap>;
}
