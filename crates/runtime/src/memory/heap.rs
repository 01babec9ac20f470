//! Dividing and caching a back end's memory, so that allocating seldom calls a driver.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhip_device::{Address, Device, MemoryKind};
use parking_lot::Mutex;

use crate::ipc::Export;
use crate::{Result, checking, limits};

/// Blocks up to this size share slabs. A larger one has a slab to itself, so a small block never pins a large slab.
const SMALL_BYTES: u64 = 1 << 20;
const SHARED_SLAB_BYTES: u64 = 2 << 20;
const SLAB_GRANULE: u64 = 64 << 10;
/// AMD's runtime hands out whole pages for blocks of a page or more, and programs count on that alignment.
const PAGE_BYTES: u64 = 4 << 10;
/// Idle slabs may take this fraction of the device's memory.
const IDLE_SHARE: u64 = 16;
/// Giving small blocks pages of their own may waste this fraction of the device's memory.
const PADDING_SHARE: u64 = 256;

pub struct Heap {
    backend: Arc<dyn Device>,
    kind: MemoryKind,
    /// The least that the back end can share with another process. It is asked only for multiples of this.
    page_bytes: u64,
    padding: AtomicU64,
    /// Never held while the back end is called: freeing may wait for a kernel, which may be waiting to allocate.
    state: Mutex<State>,
}

/// Memory that goes back to its heap when dropped. No queued command may use it by then.
pub struct Block {
    heap: &'static Heap,
    span: Span,
    /// Its part of the heap's padding.
    padding: u64,
    pub export: Option<Arc<Export>>,
}

impl Block {
    pub fn address(&self) -> Address {
        self.span.address
    }

    pub fn bytes(&self) -> u64 {
        self.span.bytes
    }

    /// The size of the pages that it lies in, unless another block may lie in them too.
    pub fn own_pages(&self) -> Option<u64> {
        let Span { bytes, address } = self.span;
        let pages = self.heap.whole_pages(bytes);
        ((bytes > SMALL_BYTES || bytes == pages) && address.0.is_multiple_of(self.heap.page_bytes)).then_some(pages)
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        self.heap.padding.fetch_sub(self.padding, Relaxed);
        // Another process may still have a shared slab mapped, and must not see what the next block puts there.
        if self.export.take().is_some() && self.span.bytes > SMALL_BYTES || checking::is_on() {
            checking::freed(self.span.address);
            return self.heap.give_back(self.span);
        }
        self.heap.state.lock().free(self.span);
        self.heap.trim_to(self.heap.backend.description().memory_bytes / IDLE_SHARE);
    }
}

/// The sizes of cached blocks that hold `bytes` without much waste.
pub fn sizes_that_suit(bytes: u64) -> std::ops::RangeInclusive<u64> {
    let least = block_size(bytes);
    least..=least + least / 4
}

fn block_size(bytes: u64) -> u64 {
    bytes.next_multiple_of(match bytes {
        ..PAGE_BYTES => limits::ALIGNMENT,
        PAGE_BYTES..=SMALL_BYTES => PAGE_BYTES,
        _ => SLAB_GRANULE,
    })
}

impl Heap {
    pub fn new(backend: Arc<dyn Device>, kind: MemoryKind) -> Self {
        let paging = backend.paging().filter(|_| kind == MemoryKind::Device);
        let page_bytes = paging.map_or(1, |paging| paging.page_bytes());
        Self { backend, kind, page_bytes, padding: AtomicU64::new(0), state: Mutex::default() }
    }

    pub fn whole_pages(&self, bytes: u64) -> u64 {
        bytes.next_multiple_of(self.page_bytes)
    }

    /// For memory that the program may later export. It has pages of its own, until that would waste too much.
    pub fn allocate_apart(&'static self, bytes: u64) -> Result<Block> {
        let (packed, most) = (block_size(bytes), self.backend.description().memory_bytes / PADDING_SHARE);
        let padding = self.whole_pages(packed) - packed;
        if packed > SMALL_BYTES || self.padding.load(Relaxed) + padding > most {
            return self.allocate(packed);
        }
        let mut block = self.allocate(packed + padding)?;
        self.padding.fetch_add(padding, Relaxed);
        block.padding = padding;
        Ok(block)
    }

    pub fn allocate(&'static self, bytes: u64) -> Result<Block> {
        let bytes = block_size(bytes);
        if checking::is_on() {
            let bytes = self.whole_pages(bytes);
            let address = self.backend.allocate(self.kind, bytes)?;
            checking::provided(address, bytes, self.kind);
            return Ok(Block { heap: self, span: Span { bytes, address }, padding: 0, export: None });
        }
        let cached = self.state.lock().allocate(bytes);
        let span = match cached {
            Some(span) => span,
            None => {
                let slab_bytes = if bytes <= SMALL_BYTES { SHARED_SLAB_BYTES } else { bytes };
                let address = self.backend.allocate(self.kind, self.whole_pages(slab_bytes))?;
                self.state.lock().allocate_from(Span { bytes: slab_bytes, address }, bytes)
            }
        };
        Ok(Block { heap: self, span, padding: 0, export: None })
    }

    pub fn idle_slab_bytes(&self) -> u64 {
        let mut state = self.state.lock();
        state.settle();
        state.idle_bytes
    }

    /// Gives every idle slab back.
    pub fn trim(&self) {
        self.state.lock().settle();
        self.trim_to(0);
    }

    fn trim_to(&self, idle_bytes: u64) {
        let next = || self.state.lock().take_idle_beyond(idle_bytes);
        while let Some(slab) = next() {
            self.give_back(slab);
        }
    }

    fn give_back(&self, slab: Span) {
        self.backend.free(self.kind, slab.address, self.whole_pages(slab.bytes));
    }
}

/// Ordered by size first, for best fit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Span {
    bytes: u64,
    address: Address,
}

impl Span {
    fn least(bytes: u64) -> Self {
        Self { bytes, address: Address::NULL }
    }

    fn end(self) -> Address {
        self.address + self.bytes
    }
}

#[derive(Default)]
struct State {
    /// The small block that was freed last, kept whole since programs often ask for the same again.
    last_freed: Option<Span>,
    /// The gaps in shared slabs. Blocks of whole pages have slabs of their own, which keeps them aligned.
    gaps: [Gaps; 2],
    /// Each with the time at which it became idle. The oldest is the first to be given back.
    idle: BTreeMap<Span, u64>,
    idle_by_time: BTreeMap<u64, Span>,
    time: u64,
    idle_bytes: u64,
}

#[derive(Default)]
struct Gaps {
    by_size: BTreeSet<Span>,
    by_address: BTreeMap<Address, u64>,
    slabs: BTreeSet<Address>,
}

impl Gaps {
    fn insert(&mut self, gap: Span) {
        self.by_size.insert(gap);
        self.by_address.insert(gap.address, gap.bytes);
    }

    fn remove(&mut self, gap: Span) {
        self.by_size.remove(&gap);
        self.by_address.remove(&gap.address);
    }

    fn split(&mut self, gap: Span, bytes: u64) -> Span {
        if gap.bytes > bytes {
            self.insert(Span { bytes: gap.bytes - bytes, address: gap.address + bytes });
        }
        Span { bytes, address: gap.address }
    }

    /// Joins a freed block with the gaps beside it in its slab. Gives the slab if that empties it.
    fn merge(&mut self, mut gap: Span) -> Option<Span> {
        let span = |(&address, &bytes): (&Address, &u64)| Span { bytes, address };
        let after = self.by_address.get_key_value(&gap.end()).map(span);
        if let Some(after) = after.filter(|after| !self.slabs.contains(&after.address)) {
            self.remove(after);
            gap.bytes += after.bytes;
        }
        let before = self.by_address.range(..gap.address).next_back().map(span);
        if let Some(before) = before.filter(|before| before.end() == gap.address && !self.slabs.contains(&gap.address))
        {
            self.remove(before);
            gap = Span { bytes: before.bytes + gap.bytes, address: before.address };
        }
        if gap.bytes == SHARED_SLAB_BYTES {
            self.slabs.remove(&gap.address);
            return Some(gap);
        }
        self.insert(gap);
        None
    }
}

impl State {
    fn gaps_for(&mut self, bytes: u64) -> &mut Gaps {
        &mut self.gaps[usize::from(bytes >= PAGE_BYTES)]
    }

    fn allocate(&mut self, bytes: u64) -> Option<Span> {
        if let Some(block) = self.last_freed.take_if(|block| block.bytes == bytes) {
            return Some(block);
        }
        self.settle();
        let sizes = if bytes <= SMALL_BYTES {
            let gaps = self.gaps_for(bytes);
            if let Some(&gap) = gaps.by_size.range(Span::least(bytes)..).next() {
                gaps.remove(gap);
                return Some(gaps.split(gap, bytes));
            }
            SHARED_SLAB_BYTES..=SHARED_SLAB_BYTES
        } else {
            sizes_that_suit(bytes)
        };
        let (_, &time) = self.idle.range(Span::least(*sizes.start())..Span::least(sizes.end() + 1)).next()?;
        let slab = self.take_idle(time)?;
        Some(self.allocate_from(slab, bytes))
    }

    fn allocate_from(&mut self, slab: Span, bytes: u64) -> Span {
        if bytes > SMALL_BYTES {
            return slab;
        }
        let gaps = self.gaps_for(bytes);
        gaps.slabs.insert(slab.address);
        gaps.split(slab, bytes)
    }

    fn free(&mut self, block: Span) {
        self.settle();
        if block.bytes <= SHARED_SLAB_BYTES { self.last_freed = Some(block) } else { self.put_back(block) }
    }

    fn settle(&mut self) {
        if let Some(block) = self.last_freed.take() {
            self.put_back(block);
        }
    }

    fn put_back(&mut self, block: Span) {
        let emptied = if block.bytes > SMALL_BYTES { Some(block) } else { self.gaps_for(block.bytes).merge(block) };
        if let Some(slab) = emptied {
            self.time += 1;
            self.idle.insert(slab, self.time);
            self.idle_by_time.insert(self.time, slab);
            self.idle_bytes += slab.bytes;
        }
    }

    fn take_idle_beyond(&mut self, idle_bytes: u64) -> Option<Span> {
        let &oldest = self.idle_by_time.keys().next().filter(|_| self.idle_bytes > idle_bytes)?;
        self.take_idle(oldest)
    }

    fn take_idle(&mut self, time: u64) -> Option<Span> {
        let slab = self.idle_by_time.remove(&time)?;
        self.idle.remove(&slab);
        self.idle_bytes -= slab.bytes;
        Some(slab)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_are_aligned_and_apart_and_every_slab_comes_back() {
        let mut seed = 1u64;
        let mut random = |below: u64| {
            seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            (seed >> 33) % below
        };
        let (mut state, mut slabs, mut live) = (State::default(), BTreeSet::<Span>::new(), Vec::<Span>::new());
        let mut top = Address(SLAB_GRANULE);
        for _ in 0..20_000 {
            if random(400) < live.len() as u64 {
                state.free(live.swap_remove(random(live.len() as u64) as usize));
                continue;
            }
            let scale = 1 << random(23);
            let bytes = block_size(1 + random(scale));
            let block = state.allocate(bytes).unwrap_or_else(|| {
                // Slabs touch, so that a merge across two of them would show.
                let slab = Span { bytes: if bytes <= SMALL_BYTES { SHARED_SLAB_BYTES } else { bytes }, address: top };
                top = slab.end();
                slabs.insert(slab);
                state.allocate_from(slab, bytes)
            });
            assert!(sizes_that_suit(bytes).contains(&block.bytes));
            assert_eq!(block.address.0 % if bytes < PAGE_BYTES { limits::ALIGNMENT } else { PAGE_BYTES }, 0);
            assert!(slabs.iter().any(|slab| slab.address <= block.address && block.end() <= slab.end()));
            assert!(live.iter().all(|other| other.end() <= block.address || block.end() <= other.address));
            live.push(block);
        }
        live.into_iter().for_each(|block| state.free(block));
        state.settle();
        assert_eq!(BTreeSet::from_iter(std::iter::from_fn(|| state.take_idle_beyond(0))), slabs);
    }
}
