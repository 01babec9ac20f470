//! Host memory to share with kernels.

use std::ops::Deref;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::Address;

const PAGE_BYTES: usize = 4 << 10;
const WORD_BYTES: usize = size_of::<u64>();

/// Whole pages, which a back end can pin without pinning a neighbour. They are atomic words because kernels write them.
pub struct HostPages {
    storage: Box<[AtomicU64]>,
    used: std::ops::Range<usize>,
}

impl HostPages {
    /// `alignment` is a power of two.
    pub fn zeroed(bytes: usize, alignment: usize) -> Self {
        let (bytes, alignment) = (bytes.max(1).next_multiple_of(PAGE_BYTES), alignment.max(PAGE_BYTES));
        let storage: Box<[_]> = (0..(bytes + alignment) / WORD_BYTES).map(|_| AtomicU64::new(0)).collect();
        let start = storage.as_ptr().addr().wrapping_neg() % alignment / WORD_BYTES;
        Self { storage, used: start..start + bytes / WORD_BYTES }
    }

    pub fn holding(value: &[u8], alignment: usize) -> Self {
        let pages = Self::zeroed(value.len(), alignment);
        for (word, bytes) in pages.iter().zip(value.chunks(WORD_BYTES)) {
            word.store(bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)), Relaxed);
        }
        pages
    }

    pub fn address(&self) -> Address {
        Address::of(self.as_ptr())
    }
}

impl Deref for HostPages {
    type Target = [AtomicU64];

    fn deref(&self) -> &[AtomicU64] {
        &self.storage[self.used.clone()]
    }
}
