//! The stamps of an allocation's words: 8 bytes for each word that kernels write, and 8 for each that they read.
//!
//! Stamps matter only during their launch. A block of them says which launch that is, and the next one clears it.

use std::{
    io,
    ops::Range,
    ptr::NonNull,
    sync::atomic::{
        AtomicBool, AtomicU32, AtomicU64,
        Ordering::{Acquire, Relaxed, Release},
    },
};

use super::{Order, Stamp, Word};
use crate::{
    kernel::{Action, Site},
    memory::Zeroed,
};

/// Of memory, that share a lock.
const BLOCK_BYTES: u64 = 1024;
const WORDS: usize = BLOCK_BYTES as usize / 4;

type Cells = [AtomicU64; WORDS];
/// Stands for the cells of a block that the launch has not touched in that way. It is never written.
static UNTOUCHED: Cells = [const { AtomicU64::new(0) }; WORDS];

struct Header {
    locked: AtomicBool,
    /// For the reads, then the writes.
    launches: [AtomicU32; 2],
}

pub struct Shadow {
    first: u64,
    headers: Zeroed<Header>,
    cells: [Zeroed<Cells>; 2],
}

/// The lock that a thread has. It is kept off the stack, where a faulting access would lose it.
#[derive(Default)]
pub struct Held(Option<NonNull<AtomicBool>>);

// SAFETY: it points to an atomic.
unsafe impl Send for Held {}

impl Held {
    pub fn release(&mut self) {
        // SAFETY: whoever made the visitor keeps the shadow until now.
        self.0.take().inspect(|locked| unsafe { locked.as_ref() }.store(false, Release));
    }
}

impl Shadow {
    pub fn new(addresses: &Range<u64>) -> io::Result<Self> {
        let first = addresses.start / BLOCK_BYTES;
        let blocks = (addresses.end.div_ceil(BLOCK_BYTES) - first) as usize;
        // SAFETY: atomics may be zero.
        unsafe {
            Ok(Self { first, headers: Zeroed::new(blocks)?, cells: [Zeroed::new(blocks)?, Zeroed::new(blocks)?] })
        }
    }

    #[inline(always)]
    fn cells(&self, index: usize, launch: u32) -> [&Cells; 2] {
        let launches = &self.headers[index].launches;
        let of =
            |side: usize| if launches[side].load(Acquire) == launch { &self.cells[side][index] } else { &UNTOUCHED };
        [of(0), of(1)]
    }

    /// Trades the lock that is held for this block's, and makes room for the launch's stamps on one side.
    #[inline(never)]
    fn lock(&self, index: usize, launch: u32, side: usize, held: &mut Held) {
        let Header { locked, launches } = &self.headers[index];
        if held.0 != Some(locked.into()) {
            held.release();
            if locked.swap(true, Acquire) {
                wait_for(locked);
            }
            held.0 = Some(locked.into());
        }
        if launches[side].load(Relaxed) != launch {
            // Fresh pages are zero already.
            if launches[side].load(Relaxed) != 0 {
                self.cells[side][index].iter().for_each(|cell| cell.store(0, Relaxed));
            }
            launches[side].store(launch, Release);
        }
    }
}

/// Goes from word to word for one instruction, taking a block's lock only if it has to.
pub struct Visitor<'a> {
    shadow: &'a Shadow,
    order: &'a mut Order,
    held: &'a mut Held,
    /// The block that it is in, and that block's cells for reads and for writes.
    block: u64,
    cells: [&'a Cells; 2],
    /// Without the lock, another launch may be taking the block over, so its stamps are only a hint.
    is_locked: bool,
}

impl<'a> Visitor<'a> {
    /// # Safety
    /// The shadow outlasts the lock that is left in `held`.
    #[inline(always)]
    pub unsafe fn new(shadow: &'a Shadow, order: &'a mut Order, held: &'a mut Held) -> Self {
        Self { shadow, order, held, block: u64::MAX, cells: [&UNTOUCHED; 2], is_locked: false }
    }

    #[inline(always)]
    fn word(&self, address: u64) -> Word<'a, false> {
        let [read, write] = self.cells.map(|cells| &cells[address as usize / 4 % WORDS]);
        Word { read, write, address }
    }

    /// As [`Word::visit`].
    #[inline(always)]
    pub fn visit(&mut self, site: &Site, address: u64, stamp: Stamp, changed: impl FnOnce() -> u64) -> Option<Stamp> {
        let (block, launch) = (address / BLOCK_BYTES, self.order.races.id);
        if block != self.block || !self.is_locked {
            let (index, only_reads) =
                ((block - self.shadow.first) as usize, site.action == Action::Load && !site.listens);
            if only_reads && block != self.block {
                (self.block, self.cells, self.is_locked) = (block, self.shadow.cells(index, launch), false);
            }
            if only_reads && (site.marked || self.word(address).ignores(self.order, stamp)) {
                return None;
            }
            self.shadow.lock(index, launch, usize::from(!only_reads), self.held);
            // An atomic moves a plain store that it replaces to the side of the reads.
            if site.marked && site.action != Action::Load {
                self.shadow.lock(index, launch, 0, self.held);
            }
            (self.block, self.cells, self.is_locked) = (block, self.shadow.cells(index, launch), true);
        }
        self.word(address).visit(self.order, site, stamp, changed)
    }
}

#[cold]
fn wait_for(locked: &AtomicBool) {
    const SPINS: u32 = 200;
    for round in 0u32.. {
        if !locked.load(Relaxed) && !locked.swap(true, Acquire) {
            return;
        }
        if round < SPINS { std::hint::spin_loop() } else { std::thread::yield_now() }
    }
}
