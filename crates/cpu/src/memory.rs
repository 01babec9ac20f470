//! Device memory: blocks in a reserved range, far from the program's own data, so that a stray access faults.
//!
//! The runtime divides and caches what it gets here.

use std::{
    collections::BTreeMap,
    ops::Range,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use anyhip_device::{Address, Error, Result};
use parking_lot::Mutex;

use crate::mapping::{HUGE_PAGE, Mapping};

/// Left unused at each end of the range: as far as a 32-bit index of 16-byte elements reaches.
const MARGIN: u64 = 64 << 30;
/// The least that is left unused after each block.
const GUARD: u64 = HUGE_PAGE;
/// A smaller block would cost more memory in huge pages than it gains in speed.
const HUGE_BLOCK: u64 = 2 * HUGE_PAGE;
/// The largest block, as a multiple of the capacity.
const MOST_OVERSUBSCRIPTION: u64 = 2;

pub struct Arena {
    capacity: u64,
    used: AtomicU64,
    regions: Mutex<Vec<Region>>,
}

struct Region {
    mapping: Mapping,
    room: u64,
    /// The start and end of each unused stretch. No two touch.
    gaps: BTreeMap<u64, u64>,
    /// The search for room starts here, so that a freed block goes on faulting for as long as possible.
    next: u64,
}

impl Region {
    fn new(room: u64, margin: u64) -> Option<Self> {
        let mapping = Mapping::reserve(room + 2 * margin + HUGE_PAGE).ok()?;
        let start = (mapping.addresses().start + margin).next_multiple_of(HUGE_PAGE);
        Some(Self { mapping, room, gaps: [(start, start + room)].into(), next: start })
    }

    fn take(&mut self, span: u64) -> Option<u64> {
        let around = self.gaps.range(..self.next).next_back().map(|(&gap, &end)| (gap, self.next.min(end), end));
        let others = self.gaps.range(self.next..).chain(self.gaps.range(..self.next));
        let mut rooms = around.into_iter().chain(others.map(|(&start, &end)| (start, start, end)));
        let (gap, start, end) = rooms.find(|&(_, start, end)| end - start >= span)?;
        self.gaps.remove(&gap);
        self.gaps.extend((gap < start).then_some((gap, start)));
        self.next = start + span;
        self.gaps.extend((self.next < end).then_some((self.next, end)));
        Some(start)
    }

    fn give_back(&mut self, Range { mut start, end }: Range<u64>) {
        if let Some((&before, _)) = self.gaps.range(..start).next_back().filter(|&(_, &before)| before == start) {
            start = before;
        }
        let end = self.gaps.remove(&end).unwrap_or(end);
        self.gaps.insert(start, end);
    }
}

fn span(bytes: u64) -> u64 {
    bytes.next_multiple_of(HUGE_PAGE) + GUARD
}

impl Arena {
    /// No more than `capacity` bytes can be [set aside](Self::set_aside) at once.
    pub fn new(capacity: u64) -> Self {
        Self { capacity, used: AtomicU64::new(0), regions: Mutex::default() }
    }

    /// Gives zeroed memory, aligned to a huge page, and touches none of it. It sets nothing aside.
    pub fn allocate(&self, bytes: u64) -> Result<Address> {
        let placed = (bytes <= MOST_OVERSUBSCRIPTION * self.capacity).then(|| self.place(bytes));
        placed.flatten().map(Address).ok_or(Error::OutOfMemory { bytes })
    }

    /// Takes some of the capacity, and no addresses.
    pub fn set_aside(&self, bytes: u64) -> Result<()> {
        let more = |used: u64| used.checked_add(bytes).filter(|&sum| sum <= self.capacity);
        self.used.try_update(Relaxed, Relaxed, more).map(drop).map_err(|_| Error::OutOfMemory { bytes })
    }

    pub fn put_back(&self, bytes: u64) {
        self.used.fetch_sub(bytes, Relaxed);
    }

    fn place(&self, bytes: u64) -> Option<u64> {
        let mut regions = self.regions.lock();
        let span = span(bytes);
        let (region, start) = loop {
            if let Some(found) = regions.iter_mut().enumerate().find_map(|(index, it)| Some((index, it.take(span)?))) {
                break (&mut regions[found.0], found.1);
            }
            // A process whose address space is limited gets no more than it asks for.
            regions.push(Region::new(4 * self::span(self.capacity), MARGIN).or_else(|| Region::new(span, GUARD))?);
        };
        if region.mapping.open(start..start + bytes).is_err() {
            region.give_back(start..start + span);
            return None;
        }
        if bytes >= HUGE_BLOCK {
            region.mapping.prefer_huge_pages(start..start + bytes);
        }
        Some(start)
    }

    pub fn free(&self, Address(start): Address, bytes: u64) {
        let mut regions = self.regions.lock();
        let Some(index) = regions.iter().position(|region| region.mapping.addresses().contains(&start)) else { return };
        let region = &mut regions[index];
        if region.room == span(bytes) {
            regions.swap_remove(index);
        } else if region.mapping.close(start..start + bytes).is_ok() {
            region.give_back(start..start + span(bytes));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_stay_apart_and_their_room_comes_back_whole() {
        const CAPACITY: u64 = 256 << 20;
        let (arena, mut rng) = (Arena::new(CAPACITY), fastrand::Rng::with_seed(1));
        let mut blocks: Vec<(Address, u64)> = Vec::new();
        for _ in 0..1000 {
            let (bytes, used) = (4096 << rng.u32(..15), blocks.iter().map(|&(_, bytes)| bytes).sum::<u64>());
            let Ok(start) = arena.set_aside(bytes).and_then(|()| arena.allocate(bytes)) else {
                assert!(used + bytes > CAPACITY);
                let (start, bytes) = blocks.swap_remove(rng.usize(..blocks.len()));
                arena.free(start, bytes);
                arena.put_back(bytes);
                continue;
            };
            assert!(
                blocks.iter().all(|&(other, size)| other + size + GUARD <= start || start + bytes + GUARD <= other)
            );
            // SAFETY: the block is this long.
            assert_eq!(unsafe { (start + (bytes - 1)).as_ptr::<u8>().replace(1) }, 0);
            blocks.push((start, bytes));
        }
        assert_eq!(arena.used.load(Relaxed), blocks.iter().map(|&(_, bytes)| bytes).sum::<u64>());
        blocks.into_iter().for_each(|(start, bytes)| arena.free(start, bytes));
        assert!(arena.regions.lock().iter().all(|it| it.gaps.iter().map(|(start, end)| end - start).eq([it.room])));
    }
}
