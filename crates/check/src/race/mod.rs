//! Races between the waves of a launch.
//!
//! Two accesses to a byte race if one writes, they are not both atomic, and nothing orders them: not the program of one
//! wave, a barrier, or a chain of signals. That does not depend on which ran first. Each word keeps the [`Stamp`] of a
//! write and of a read, and `order` says whether a stamp comes before the running wave.

mod clock;
mod order;
mod shadow;
mod stamp;
mod word;

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicBool, AtomicU32, Ordering::Relaxed},
};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use self::clock::Clock;
pub use self::{
    order::Order,
    shadow::{Held, Shadow, Visitor},
    stamp::{Fields, Stamp, Stamps},
    word::Word,
};
use crate::Kernel;

/// Bounds the memory for clocks. In a launch that needs more, a signal orders everything.
const MOST_SNAPSHOTS: u32 = 1 << 17;
const BUCKETS: usize = 1 << 12;
const MOST_RUNNING: u64 = 1 << 12;

/// What a wave knew, from some time on.
type Snapshots = Vec<(u32, Clock)>;
/// The latest few stamps that were spilled here, each with its word.
type Bucket = [(u64, Stamp); 4];

/// What the threads of a launch share.
pub struct Races {
    kernel: Arc<Kernel>,
    /// Not zero.
    id: u32,
    pub fields: Fields,
    groups: u64,
    waves: u32,
    /// By workgroup, modulo the length.
    running: Box<[AtomicBool]>,
    /// A workgroup's time has run out, so the order of what follows is not known.
    abandoned: AtomicBool,
    /// By workgroup and wave.
    snapshots: Mutex<FxHashMap<(u64, u32), Snapshots>>,
    snapshot_count: AtomicU32,
    spills: OnceLock<Box<[Mutex<Bucket>]>>,
}

impl Races {
    /// `None` if the launch is too large.
    pub fn new(kernel: &Arc<Kernel>, groups: u64, items: u32) -> Option<Self> {
        static LAUNCHES: AtomicU32 = AtomicU32::new(0);
        Some(Self {
            kernel: kernel.clone(),
            id: LAUNCHES.fetch_add(1, Relaxed) % u32::MAX + 1,
            fields: Fields::new(groups, kernel.tasks.len(), kernel.lanes)?,
            groups,
            waves: items.div_ceil(kernel.lanes),
            running: (0..groups.next_power_of_two().min(MOST_RUNNING)).map(|_| AtomicBool::new(false)).collect(),
            abandoned: AtomicBool::new(false),
            snapshots: Mutex::default(),
            snapshot_count: AtomicU32::new(0),
            spills: OnceLock::new(),
        })
    }

    pub fn is_abandoned(&self) -> bool {
        self.abandoned.load(Relaxed)
    }

    fn running(&self, group: u64) -> &AtomicBool {
        &self.running[group as usize & (self.running.len() - 1)]
    }

    /// Keeps what a wave knows, for whoever hears a signal that it gives from this time on.
    fn publish(&self, group: u64, wave: u32, time: u32, clock: &Clock) {
        if self.snapshot_count.load(Relaxed) < MOST_SNAPSHOTS {
            self.snapshot_count.fetch_add(1, Relaxed);
            self.snapshots.lock().entry((group, wave)).or_default().push((time, clock.clone()));
        }
    }

    /// What the wave knew when it gave a signal.
    fn known_at(&self, signal: Stamp) -> Clock {
        if self.snapshot_count.load(Relaxed) >= MOST_SNAPSHOTS {
            return Clock::Everything;
        }
        let (all, time) = (self.snapshots.lock(), self.fields.time(signal));
        let snapshots = all.get(&(self.fields.group(signal), self.fields.wave(signal))).map_or(&[][..], Vec::as_slice);
        let before = &snapshots[..snapshots.partition_point(|&(from, _)| from <= time)];
        before.last().map(|(_, clock)| clock.clone()).unwrap_or_default()
    }

    fn bucket(&self, key: u64) -> &Mutex<Bucket> {
        let buckets = self.spills.get_or_init(|| (0..BUCKETS).map(|_| Mutex::default()).collect());
        &buckets[(key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - BUCKETS.ilog2())) as usize]
    }

    /// Keeps a stamp that its word has no room for, until later ones push it out.
    fn spill(&self, key: u64, stamp: Stamp) {
        let mut bucket = self.bucket(key).lock();
        let [first, second, third, _] = *bucket;
        *bucket = [(key, stamp), first, second, third];
    }

    fn spilled(&self, key: u64) -> impl Iterator<Item = Stamp> + use<> {
        let bucket = *self.bucket(key).lock();
        bucket.into_iter().filter(move |&(other, stamp)| other == key && !stamp.is_none()).map(|(_, stamp)| stamp)
    }
}
