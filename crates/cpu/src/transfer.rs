//! Copies and fills. Large ones are cut into pieces for the pool.

use std::{
    ops::Range,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use anyhip_device::{Command, Extent, Fill, Region, Transfer};

use crate::pool::Job;

/// Less than this is done before another thread could be woken.
const LEAST_PIECE: u64 = 512 << 10;
/// However narrow a row is, it takes as long as this many bytes of a wide one.
const LEAST_ROW_BYTES: u64 = 128;
const PIECES_PER_THREAD: u64 = 4;

#[derive(Clone, Copy)]
enum Source {
    Memory(Region),
    Pattern([u8; 4]),
}

/// A copy or fill in progress. Its bytes are numbered row after row.
pub struct Writing {
    to: Region,
    from: Source,
    extent: Extent,
    bytes: u64,
    piece: u64,
    next: AtomicU64,
}

impl Writing {
    /// Gives `None` for any other command.
    pub fn new(command: &Command, threads: usize) -> Option<Self> {
        let (to, from, extent) = match *command {
            Command::Copy(Transfer { to, from, extent }) => (to, Source::Memory(from), extent),
            Command::Fill(Fill { to, extent, pattern }) => {
                (to, Source::Pattern(pattern.repeated().to_le_bytes()), extent)
            }
            _ => return None,
        };
        let bytes = extent.width * extent.height * extent.depth;
        let piece = if threads == 1 { bytes } else { bytes.div_ceil(threads as u64 * PIECES_PER_THREAD) };
        let least =
            if extent.width < LEAST_ROW_BYTES { LEAST_PIECE / LEAST_ROW_BYTES * extent.width } else { LEAST_PIECE };
        Some(Self { to, from, extent, bytes, piece: piece.next_multiple_of(least), next: AtomicU64::new(0) })
    }

    /// Does the work on this thread if it is small, and else gives it to `share`.
    pub fn finish(mut self, share: impl FnOnce(&dyn Job)) {
        if let Some(checker) = anyhip_check::checker() {
            let from = if let Source::Memory(from) = &mut self.from { Some(from) } else { None };
            checker.moving(&mut self.to, from, self.extent);
        }
        if self.bytes <= self.piece { self.write(0..self.bytes) } else { share(&self) }
    }

    fn write(&self, Range { mut start, end }: Range<u64>) {
        let Extent { width, height, .. } = self.extent;
        let (mut x, mut y, mut z) = (start % width, start / width % height, start / width / height);
        while start < end {
            let place = |region: Region| (region.address + z * region.slice_pitch + y * region.row_pitch + x).as_ptr();
            let bytes = (width - x).min(end - start) as usize;
            let to: *mut u8 = place(self.to);
            // SAFETY: the addresses in a command are valid for it.
            unsafe {
                match self.from {
                    Source::Memory(from) => to.copy_from(place(from), bytes),
                    Source::Pattern(word) if word == [word[0]; 4] => to.write_bytes(word[0], bytes),
                    // Rows and pieces are both whole patterns long, so each stretch starts with one.
                    Source::Pattern(word) => {
                        let (words, rest) = std::slice::from_raw_parts_mut(to, bytes).as_chunks_mut();
                        words.fill(word);
                        rest.copy_from_slice(&word[..rest.len()]);
                    }
                }
            }
            start += bytes as u64;
            (x, y, z) = if y + 1 == height { (0, 0, z + 1) } else { (0, y + 1, z) };
        }
    }
}

impl Job for Writing {
    fn wanted(&self, _: usize) -> usize {
        self.bytes.saturating_sub(self.next.load(Relaxed)).div_ceil(self.piece) as usize
    }

    fn work(&self, leave: &dyn Fn() -> bool) {
        loop {
            let start = self.next.fetch_add(self.piece, Relaxed);
            self.write(start..self.bytes.min(start + self.piece));
            if start + self.piece >= self.bytes || leave() {
                return;
            }
        }
    }
}
