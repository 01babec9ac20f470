//! Large copies between pageable memory and the GPU.
//!
//! The copy engines reach only pinned memory. The driver moves pageable bytes through it on one thread, which is several
//! times slower than the bus. Here several threads do so, each filling one buffer while the engine empties its other.

use std::{
    num::NonZero,
    sync::{
        LazyLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    thread,
};

use anyhip_device::{Address, Extent, MemoryKind, Region, Result, Transfer};
use parking_lot::Mutex;

use crate::{
    context::Context,
    copy,
    driver::{CuStream, HOST_MEMORY_FOR_ALL_GPUS, Outcome, output},
    event::Event,
};

const BUFFER_BYTES: u64 = 2 << 20;
/// Less than this is copied in the time that a thread takes to start.
const LEAST_BYTES_PER_THREAD: u64 = 4 << 20;
/// A smaller piece takes longer to ask for than to copy.
const LEAST_PIECE_BYTES: u64 = 64 << 10;
/// More threads than this gain nothing: the memory or the bus is then the limit.
const MOST_THREADS: usize = 12;

/// One GPU's buffers, made when first needed and never freed. They serve one copy at a time.
#[derive(Default)]
pub struct Staging(Mutex<Vec<[Buffer; 2]>>);

struct Buffer {
    address: Address,
    /// Happens when the engine is done with the buffer.
    released: Event,
}

impl Buffer {
    fn new(context: &Context) -> Outcome<Self> {
        let released = Event::plain(context)?;
        // SAFETY: the driver writes one address.
        let address = output(|it| unsafe { context.driver.cuMemHostAlloc(it, BUFFER_BYTES, HOST_MEMORY_FOR_ALL_GPUS) });
        Ok(Self { address: address?, released })
    }

    fn region(&self, Extent { width, height, .. }: Extent) -> Region {
        Region { address: self.address, row_pitch: width, slice_pitch: width * height, kind: Some(MemoryKind::Pinned) }
    }
}

fn threads_for(&Transfer { to, from, extent }: &Transfer) -> usize {
    static CORES: LazyLock<usize> = LazyLock::new(|| thread::available_parallelism().map_or(1, NonZero::get));
    let slice_bytes = extent.width * extent.height;
    match (to.kind, from.kind) {
        (Some(MemoryKind::Device), None) | (None, Some(MemoryKind::Device)) if slice_bytes >= LEAST_PIECE_BYTES => {
            ((slice_bytes * extent.depth / LEAST_BYTES_PER_THREAD) as usize).min(MOST_THREADS).min(*CORES)
        }
        _ => 0,
    }
}

impl Staging {
    /// Does the whole copy, or gives `None` if the driver is to do it.
    ///
    /// # Safety
    /// The stream is alive, idle and of this context, and the regions are valid.
    pub unsafe fn copy(&self, context: &Context, transfer: &Transfer, stream: CuStream) -> Option<Result<()>> {
        let threads = Some(threads_for(transfer)).filter(|&threads| threads > 1)?;
        let mut pairs = self.0.try_lock()?;
        while pairs.len() < threads {
            pairs.push(context.enter(|_| Ok([Buffer::new(context)?, Buffer::new(context)?])).ok()?);
        }
        let pieces = &Pieces::new(*transfer, BUFFER_BYTES);
        // SAFETY: by the caller's word, and each thread has its own buffers.
        let work = |pair| context.enter(|_| unsafe { relay(context, pieces, pair, stream) });
        Some(thread::scope(|scope| {
            // The other threads take the share of one that cannot start.
            let start =
                |pair| thread::Builder::new().name("anyhip-copy".into()).spawn_scoped(scope, move || work(pair));
            let helpers: Vec<_> = pairs[1..threads].iter().flat_map(start).collect();
            let outcomes = helpers.into_iter().map(|helper| helper.join().expect("a copy does not panic"));
            outcomes.fold(work(&pairs[0]), Result::and)
        }))
    }
}

/// Moves pieces through the two buffers in turn until none is left.
///
/// # Safety
/// As for [`Staging::copy`], and the context is current.
unsafe fn relay(context: &Context, pieces: &Pieces, buffers: &[Buffer; 2], stream: CuStream) -> Outcome {
    // SAFETY: a piece fits a buffer, and the host and the engine take turns with it.
    unsafe {
        let start = |buffer: &Buffer, piece: Transfer| {
            let staged = buffer.region(piece.extent);
            let (first, second) = (Transfer { to: staged, ..piece }, Transfer { from: staged, ..piece });
            let (by_engine, left) = if piece.from.kind.is_none() {
                copy_on_host(&first);
                (second, None)
            } else {
                (first, Some(second))
            };
            copy::transfer(context.driver, &by_engine, stream)?;
            buffer.released.record(stream).map(|()| left)
        };
        let mut started: [Option<Option<Transfer>>; 2] = [None, None];
        for turn in (0..2).cycle() {
            if let Some(left) = started[turn].take() {
                buffers[turn].released.spin()?;
                left.inspect(|left| copy_on_host(left));
            }
            match pieces.take() {
                Some(piece) => started[turn] = Some(start(&buffers[turn], piece)?),
                None if started[1 - turn].is_none() => break,
                None => {}
            }
        }
    }
    Ok(())
}

/// # Safety
/// Both regions are host memory, and they do not overlap.
unsafe fn copy_on_host(&Transfer { to, from, extent }: &Transfer) {
    for (to, from) in to.rows(extent).zip(from.rows(extent)) {
        // SAFETY: by the caller's word.
        unsafe { to.as_ptr::<u8>().copy_from_nonoverlapping(from.as_ptr(), extent.width as usize) };
    }
}

/// A copy cut into parts of a row, or bands of rows, for threads to take.
struct Pieces {
    whole: Transfer,
    width: u64,
    height: u64,
    next: AtomicU64,
}

impl Pieces {
    fn new(whole: Transfer, most_bytes: u64) -> Self {
        let width = whole.extent.width.min(most_bytes);
        Self { whole, width, height: most_bytes / width, next: AtomicU64::new(0) }
    }

    fn take(&self) -> Option<Transfer> {
        let Transfer { to, from, extent } = self.whole;
        let (columns, bands) = (extent.width.div_ceil(self.width), extent.height.div_ceil(self.height));
        let index = self.next.fetch_add(1, Relaxed);
        let (x, y, z) = (index % columns * self.width, index / columns % bands * self.height, index / columns / bands);
        let part = |region: Region| Region {
            address: region.address + z * region.slice_pitch + y * region.row_pitch + x,
            ..region
        };
        (z < extent.depth).then(|| {
            let (width, height) = (self.width.min(extent.width - x), self.height.min(extent.height - y));
            Transfer { to: part(to), from: part(from), extent: Extent { width, height, depth: 1 } }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_fit_a_buffer_and_make_up_the_copy() {
        let pairs = |Transfer { to, from, extent }: Transfer| {
            let rows = to.rows(extent).zip(from.rows(extent));
            rows.flat_map(move |(to, from)| (0..extent.width).map(move |x| (to + x, from + x)))
        };
        for (width, height, depth) in [(100, 1, 1), (32, 1, 1), (33, 3, 2), (5, 7, 3), (16, 2, 1)] {
            let region = |start, gap: u64| {
                let row_pitch = width + gap;
                Region { address: Address(start), row_pitch, slice_pitch: row_pitch * (height + gap), kind: None }
            };
            let whole =
                Transfer { to: region(0, 1), from: region(1 << 20, 3), extent: Extent { width, height, depth } };
            let pieces = Pieces::new(whole, 16);
            let taken: Vec<_> = std::iter::from_fn(|| pieces.take()).collect();
            assert!(taken.iter().all(|piece| (1..=16).contains(&pairs(*piece).count())));
            assert!(taken.into_iter().flat_map(pairs).eq(pairs(whole)));
        }
    }
}
