//! Which bytes of an allocation have been written. Offsets count from its start.

use std::{
    io,
    ops::Range,
    sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
};

use super::Zeroed;

pub struct Written {
    bytes: u64,
    /// With this set, the bits are not looked at.
    all: AtomicBool,
    bits: Zeroed<AtomicU64>,
}

impl Written {
    pub fn none_of(bytes: u64) -> io::Result<Self> {
        // SAFETY: atomics may be zero.
        Ok(Self { bytes, all: AtomicBool::new(false), bits: unsafe { Zeroed::new(bytes.div_ceil(64) as usize) }? })
    }

    /// The words that have a range's bits, and which those are.
    #[inline(always)]
    fn words(&self, Range { mut start, end }: Range<u64>) -> impl Iterator<Item = (&AtomicU64, u64)> {
        std::iter::from_fn(move || {
            let (first, count) = (start, (end - start).min(64 - start % 64));
            start += count;
            (count != 0).then(|| (&self.bits[first as usize / 64], u64::MAX >> (64 - count) << (first % 64)))
        })
    }

    #[inline(always)]
    pub fn has(&self, range: Range<u64>) -> bool {
        self.has_all() || self.words(range).all(|(word, bits)| !word.load(Relaxed) & bits == 0)
    }

    #[inline(always)]
    pub fn has_all(&self) -> bool {
        self.all.load(Relaxed)
    }

    pub fn add_all(&self) {
        self.all.store(true, Relaxed);
    }

    #[inline(always)]
    pub fn add(&self, range: Range<u64>) {
        if range == (0..self.bytes) {
            self.add_all();
        } else if !self.has_all() {
            for (word, bits) in self.words(range).filter(|(word, bits)| !word.load(Relaxed) & bits != 0) {
                if bits == u64::MAX { word.store(bits, Relaxed) } else { _ = word.fetch_or(bits, Relaxed) }
            }
        }
    }

    /// For a copy of `bytes` to `to`: what was not written at its source does not count as written here.
    pub fn add_as_in(&self, to: u64, source: &Self, from: u64, bytes: u64) {
        if source.has(from..from + bytes) {
            self.add(to..to + bytes);
        } else if source.words(from..from + bytes).any(|(word, bits)| word.load(Relaxed) & bits != 0) {
            let half = bytes / 2;
            self.add_as_in(to, source, from, half);
            self.add_as_in(to + half, source, from + half, bytes - half);
        }
    }
}
