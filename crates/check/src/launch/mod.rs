//! Checking one launch. Each thread that runs its workgroups has a watcher, which carries out the kernel's probes.

mod faults;
mod global;
mod local;
mod sweep;

use std::{
    ops::Range,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use anyhip_device::{self as device, Geometry, MemoryKind, QUEUE_DESCRIPTOR};
use anyhip_interpret::{Observer, Probe};
use anyhip_ir::{
    Space, Trap,
    launch::{Dispatch, Engine, Scheduler},
};
use parking_lot::Mutex;

use self::{
    faults::{Faults, Suspicions},
    local::Lds,
};
use crate::{
    Allocation, Kernel, Owner,
    kernel::Task,
    memory::Region,
    race::{Held, Order, Races, Stamps},
    report::Stack,
};

/// Compilers widen loads of the arguments by up to this much.
const ARGUMENT_SLACK: u64 = 64;

pub struct Launch {
    kernel: Arc<Kernel>,
    device: u32,
    geometry: Geometry,
    /// As the program asked, and not rounded up as the hardware does.
    lds_bytes: u32,
    scratch_bytes: u32,
    /// What every kernel may read.
    given: [Arc<Region>; 3],
    races: Option<Arc<Races>>,
}

impl Launch {
    /// `addresses` has those that all the launch's dispatches share.
    pub fn new(kernel: &Arc<Kernel>, launch: &device::Launch, addresses: &Dispatch) -> Arc<Self> {
        let (checker, geometry) = (kernel.checker, launch.geometry);
        checker.launches.fetch_add(kernel.is_chosen.into(), Relaxed);
        let device = checker.memory.holding(addresses.image_base).map_or(0, |image| image.allocation().device);
        let given = [
            (addresses.argument_address, launch.kernel.arguments().bytes() as u64 + ARGUMENT_SLACK),
            (addresses.packet_address, device::DISPATCH_PACKET_BYTES as u64),
            (addresses.queue_address, size_of_val(&QUEUE_DESCRIPTOR) as u64),
        ];
        let given = given.map(|(base, bytes)| Allocation {
            base,
            bytes,
            kind: MemoryKind::Pinned,
            owner: Owner::Runtime,
            device,
        });
        let groups = geometry.workgroups().into_iter().fold(1u64, |all, count| all.saturating_mul(count.into()));
        let races = kernel.is_chosen.then(|| Races::new(kernel, groups, geometry.work_items_per_workgroup())).flatten();
        Arc::new(Self {
            kernel: kernel.clone(),
            device,
            geometry,
            lds_bytes: launch.lds_bytes,
            scratch_bytes: launch.scratch_bytes,
            given: given.map(|allocation| Arc::new(Region::plain(allocation, Stack::default()))),
            races: races.map(Arc::new),
        })
    }

    /// An engine for one thread.
    pub fn watcher(self: &Arc<Self>) -> Watcher {
        Watcher(Mutex::new(Watching {
            launch: self.clone(),
            group: 0,
            order: self.races.clone().map(Order::new),
            held: Held::default(),
            regions: Vec::new(),
            lds: Lds::new(if self.races.is_some() { self.lds_bytes } else { 0 }),
            faults: Faults::new(),
            suspicions: Suspicions::default(),
        }))
    }
}

/// It owns all that a run needs, so a fault that discards the run's frames loses nothing.
pub struct Watcher(Mutex<Watching>);

struct Watching {
    launch: Arc<Launch>,
    /// Counted along x, then y, then z.
    group: u64,
    /// `None` if races are not checked.
    order: Option<Order>,
    held: Held,
    /// Those that it has used lately, among them the one whose lock is held.
    regions: Vec<Arc<Region>>,
    lds: Lds,
    /// Of the probe that is being carried out.
    faults: Faults,
    suspicions: Suspicions,
}

impl Watching {
    #[inline(always)]
    fn stamps(&self, probe: &Probe) -> Stamps {
        self.order.as_ref().map(|order| order.stamps(self.launch.item(probe, 0), probe.number)).unwrap_or_default()
    }
}

impl Drop for Watching {
    fn drop(&mut self) {
        self.held.release();
    }
}

impl Engine for Watcher {
    fn workspace_bytes(&self, dispatch: &Dispatch) -> usize {
        self.0.lock().launch.kernel.interpreter.workspace_bytes(dispatch)
    }

    unsafe fn run(
        &self,
        dispatch: &Dispatch,
        groups: Range<u64>,
        workspace: *mut u8,
        scheduler: &mut dyn Scheduler,
    ) -> Result<(), Trap> {
        let watching = &mut *self.0.lock();
        let interpreter = &raw const watching.launch.kernel.interpreter;
        // SAFETY: the contract is the same, and the watcher keeps its kernel.
        unsafe { (*interpreter).run_observed(dispatch, groups, workspace, scheduler, Some(watching)) }
    }
}

impl Observer for Watching {
    fn start_group(&mut self, id: [u32; 3]) {
        let counts = self.launch.geometry.workgroups();
        self.group =
            (0..3).rfold(0, |number: u64, axis| number.wrapping_mul(counts[axis].into()).wrapping_add(id[axis].into()));
        self.suspicions.clear();
        self.lds.start_group();
        if let Some(order) = &mut self.order {
            order.start_group(self.group);
        }
    }

    fn waves_meet(&mut self) {
        self.lds.start_interval();
        self.order.iter_mut().for_each(Order::barrier);
    }

    fn probe(&mut self, mut probe: Probe<'_, '_>) {
        self.order.iter_mut().for_each(|order| order.run_wave(probe.wave));
        match self.launch.kernel.tasks[probe.number as usize] {
            Task::Access(site) => match site.space {
                Space::Global => self.global(&site, &mut probe),
                Space::Lds => self.lds(&site, &mut probe),
                Space::Scratch => self.scratch(&site, &mut probe),
            },
            Task::Use { copied } => lanes_in(probe.mask).for_each(|lane| self.redeem(probe.words[0][lane], copied)),
            Task::Deposit => self.lds.deposit(&probe),
            Task::Fence => self.order.iter_mut().for_each(Order::fence),
            Task::Yield => self.order.iter_mut().for_each(Order::yields),
        }
    }
}

#[inline(always)]
fn lanes_in(mut mask: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

/// The words that a range of bytes touches, each with a bit for each byte of it that is in the range.
#[inline(always)]
fn words_in(Range { start, end }: Range<u64>) -> impl Iterator<Item = (u64, u64)> {
    (start / 4..end.div_ceil(4)).map(move |word| {
        let (before, after) = (start.saturating_sub(4 * word), (4 * word + 4).saturating_sub(end));
        (4 * word, 0xf << before & 0xf >> after)
    })
}

/// Which of these `bytes` of a word a lane's store changes. The word is at `offset` in what the lane stores.
fn changed_bytes(stored: &[&[u32]], lane: usize, offset: u64, bytes: u64, old: impl Fn(u64) -> u8) -> u64 {
    let new = |byte: u64| {
        let place = offset.wrapping_add(byte) as usize;
        stored[place / 4][lane].to_le_bytes()[place % 4]
    };
    (0..4).filter(|&byte| bytes >> byte & 1 == 1 && old(byte) != new(byte)).map(|byte| 1 << byte).sum()
}
