//! Loads and stores of global memory and LDS, of up to [`MAX_BYTES`].
//!
//! An address is a scalar base plus each lane's offset. A step that is not uniform has the operands
//! `[mask, base, offsets, words...]`.

use std::{
    hint::black_box,
    ops::{BitOr, BitXor},
};

use anyhip_ir::Type;

use super::{Handler, step, vector_step};
use crate::frame::{ALL_LANES, Header, Mask, ROW, Slot, lanes_in, mask_where};

pub const MAX_BYTES: u8 = 16;

/// Compiles the body for each size of access, with `$n` set to the number of its words and `$others` more.
macro_rules! for_size {
    ($bytes:ident = $size:expr, $n:ident = $others:literal + words => $body:expr) => {
        for_constant!($bytes: usize = usize::from($size), [1, 2, 4, 8, 12, 16] => {
            const $n: usize = $others + $bytes.div_ceil(4);
            $body
        })
    };
}
pub(super) use for_size;

#[inline(always)]
pub(super) fn pointer(address: u64) -> *mut u8 {
    std::ptr::with_exposed_provenance_mut(address as usize)
}

/// One word of an access of this many bytes, at any alignment.
#[derive(Clone, Copy)]
pub(super) struct Word<const BYTES: usize>(pub *mut u8);

impl<const BYTES: usize> Word<BYTES> {
    #[inline(always)]
    fn at(start: *mut u8, word: usize) -> Self {
        Self(start.wrapping_add(4 * word))
    }

    #[inline(always)]
    pub fn read(self) -> u32 {
        // SAFETY: LDS and scratch addresses have been checked, and `Engine::run`'s caller accepts any global one.
        unsafe {
            match BYTES {
                1 => self.0.read().into(),
                2 => self.0.cast::<u16>().read_unaligned().into(),
                _ => self.0.cast::<u32>().read_unaligned(),
            }
        }
    }

    #[inline(always)]
    pub fn write(self, value: u32) {
        // SAFETY: as for reading.
        unsafe {
            match BYTES {
                1 => self.0.write(value as u8),
                2 => self.0.cast::<u16>().write_unaligned(value as u16),
                _ => self.0.cast::<u32>().write_unaligned(value),
            }
        }
    }

    #[inline(always)]
    fn transfer<const STORE: bool>(self, slot: Slot, lane: usize) {
        if STORE { self.write(slot.lane(lane)) } else { slot.set_lane(lane, self.read()) }
    }
}

/// A lane's part of an address.
trait Offset: Copy + Default + Into<u64> + From<u32> + BitOr<Output = Self> + BitXor<Output = Self> {
    fn plus(self, other: Self) -> Self;
}

impl Offset for u32 {
    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        self.wrapping_add(other)
    }
}

impl Offset for u64 {
    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        self.wrapping_add(other)
    }
}

/// Where a row's lanes point. The bias is added to an offset in its own width, and then the base.
#[derive(Clone, Copy)]
struct Places<'a, T> {
    base: *mut u8,
    bias: T,
    offsets: &'a [T; ROW],
}

impl<T: Offset> Places<'_, T> {
    #[inline(always)]
    fn offset(self, lane: usize) -> T {
        self.offsets[lane % ROW].plus(self.bias)
    }

    #[inline(always)]
    fn of(self, lane: usize) -> *mut u8 {
        self.base.wrapping_add(self.offset(lane).into() as usize)
    }

    /// Whether each lane's is this many bytes after the last one's.
    #[inline(always)]
    fn are_spaced(self, bytes: usize) -> bool {
        if self.of(ROW - 1) != self.of(0).wrapping_add((ROW - 1) * bytes) {
            return false;
        }
        // The optimiser must not see that one lane needs no test, nor how the test ends: either spoils its vectors.
        let (first, mut differences) = (black_box(self.offsets[0]), T::default());
        for (lane, &offset) in self.offsets.iter().enumerate() {
            differences = differences | offset ^ first.plus(T::from((lane * bytes) as u32));
        }
        black_box(differences).into() == 0
    }

    /// Gains nothing from wide vectors: gathers are no faster than single loads on many processors.
    #[inline(never)]
    fn transfer_scattered<const BYTES: usize, const STORE: bool>(self, mask: Mask, words: &[Slot]) {
        let words: [Slot; 4] = std::array::from_fn(|word| words[word % BYTES.div_ceil(4)]);
        let transfer = |lane: usize| {
            let start = self.of(lane);
            (0..BYTES.div_ceil(4)).for_each(|word| Word::<BYTES>::at(start, word).transfer::<STORE>(words[word], lane));
        };
        if mask == ALL_LANES { (0..ROW).for_each(transfer) } else { lanes_in(mask).for_each(transfer) }
    }

    /// Moves the words of the lanes in the mask between memory and slots.
    #[inline(always)]
    fn transfer<const BYTES: usize, const STORE: bool>(self, mask: Mask, words: &[Slot]) {
        if mask == ALL_LANES && !STORE && self.are_spaced(0) {
            for (word, slot) in words.iter().enumerate() {
                slot.set([Word::<BYTES>::at(self.of(0), word).read(); ROW]);
            }
            return;
        }
        if mask != ALL_LANES || !self.are_spaced(BYTES) {
            return self.transfer_scattered::<BYTES, STORE>(mask, words);
        }
        let start = self.of(0);
        let mut rows = [[0; ROW]; MAX_BYTES as usize / 4];
        let rows = &mut rows[..words.len()];
        if STORE {
            rows.iter_mut().zip(words).for_each(|(row, slot)| *row = slot.get());
        }
        for lane in 0..ROW {
            for (word, row) in rows.iter_mut().enumerate() {
                let word = Word::<BYTES>::at(start.wrapping_add(lane * BYTES), word);
                if STORE { word.write(row[lane]) } else { row[lane] = word.read() }
            }
        }
        if !STORE {
            rows.iter().zip(words).for_each(|(row, slot)| slot.set(*row));
        }
    }
}

/// `offsets` is their type.
pub fn global(bytes: u8, store: bool, offsets: Type) -> Handler {
    fn with<T: Offset>(bytes: u8, store: bool) -> Handler {
        for_size!(BYTES = bytes, N = 3 + words => for_constant!(STORE: bool = store, [false, true] => {
            vector_step::<N, _>(
                #[inline(always)]
                |[mask, base, offsets, words @ ..], _| {
                    let places = Places { base: pointer(base.get()), bias: T::default(), offsets: offsets.row() };
                    places.transfer::<BYTES, STORE>(mask.get(), &words);
                },
            )
        }))
    }
    if offsets == Type::B64 { with::<u64>(bytes, store) } else { with::<u32>(bytes, store) }
}

#[cfg(target_arch = "x86_64")]
type Quad = std::arch::x86_64::__m128i;
#[cfg(not(target_arch = "x86_64"))]
type Quad = u128;

/// Moves one lane's words by a single instruction, as [`anyhip_ir::Access::coherent`] asks.
#[inline(always)]
fn transfer_whole<const BYTES: usize, const STORE: bool>(place: *mut u8, words: &mut [u32; 4]) {
    #[derive(Clone, Copy)]
    #[repr(C, packed)]
    struct Unaligned<T>(T);

    #[inline(always)]
    fn by<T: Copy, const STORE: bool>(place: *mut u8, words: &mut [u32; 4]) {
        let (place, words) = (place.cast::<Unaligned<T>>(), words.as_mut_ptr().cast::<Unaligned<T>>());
        // SAFETY: `T` is plain data of at most four words, and `Engine::run`'s caller accepts any global address.
        unsafe { if STORE { place.write_volatile(words.read()) } else { words.write(place.read_volatile()) } }
    }

    match BYTES {
        1 => by::<u8, STORE>(place, words),
        2 => by::<u16, STORE>(place, words),
        4 => by::<u32, STORE>(place, words),
        8 => by::<u64, STORE>(place, words),
        12 => by::<[u32; 3], STORE>(place, words),
        _ => by::<Quad, STORE>(place, words),
    }
}

/// The offsets are 64 bits wide.
pub fn coherent(bytes: u8, store: bool) -> Handler {
    for_size!(BYTES = bytes, N = 3 + words => for_constant!(STORE: bool = store, [false, true] => {
        step::<N, _>(|[mask, base, offsets, slots @ ..], _| {
            for lane in lanes_in(mask.get()) {
                let mut words = [0; 4];
                if STORE {
                    words.iter_mut().zip(slots).for_each(|(word, slot)| *word = slot.lane(lane));
                }
                transfer_whole::<BYTES, STORE>(pointer(base.get::<u64>().wrapping_add(offsets.lane(lane))), &mut words);
                if !STORE {
                    words.into_iter().zip(slots).for_each(|(word, slot)| slot.set_lane(lane, word));
                }
            }
        })
    }))
}

/// `[mask, base, offset, words...]`, all scalars. It happens if the mask has a lane in its first row.
pub fn uniform_global_load(bytes: u8) -> Handler {
    for_size!(BYTES = bytes, N = 3 + words => step::<N, _>(|[mask, base, offset, slots @ ..], _| {
        let mut words = [0; 4];
        if mask.get::<Mask>() != 0 {
            transfer_whole::<BYTES, false>(pointer(base.get::<u64>().wrapping_add(offset.get())), &mut words);
        }
        words.into_iter().zip(slots).for_each(|(word, slot)| slot.set(u64::from(word)));
    }))
}

/// That word of an access to LDS, unless it reaches past the end.
#[inline(always)]
pub(super) fn lds_word<const BYTES: usize>(header: &Header, address: u32, word: usize) -> Option<Word<BYTES>> {
    let start = address as usize + 4 * word;
    (start + BYTES.min(4) <= header.dispatch.lds_bytes as usize).then(|| Word(header.lds.wrapping_add(start)))
}

/// For when an access reaches past the end.
#[cold]
fn transfer_checked<const BYTES: usize, const STORE: bool>(
    mask: Mask,
    places: Places<u32>,
    words: &[Slot],
    header: &Header,
) {
    for lane in lanes_in(mask) {
        for (word, &slot) in words[..BYTES.div_ceil(4)].iter().enumerate() {
            match lds_word::<BYTES>(header, places.offset(lane), word) {
                Some(word) => word.transfer::<STORE>(slot, lane),
                None if STORE => {}
                None => slot.set_lane(lane, 0u32),
            }
        }
    }
}

pub fn lds(bytes: u8, store: bool) -> Handler {
    for_size!(BYTES = bytes, N = 3 + words => for_constant!(STORE: bool = store, [false, true] => vector_step::<N, _>(
        #[inline(always)]
        |[mask, base, offsets, words @ ..], header| {
            let (mut mask, limit) = (mask.get::<Mask>(), header.dispatch.lds_bytes.saturating_sub(BYTES as u32 - 1));
            let places = Places::<u32> { base: header.lds, bias: base.get(), offsets: offsets.row() };
            let outside = mask_where(|lane| places.offset(lane) >= limit);
            if mask & outside != 0 {
                return transfer_checked::<BYTES, STORE>(mask, places, &words, header);
            }
            // Loading for all is quicker than picking out most.
            if !STORE && outside == 0 && mask.count_ones() > ROW as u32 / 2 {
                mask = ALL_LANES;
            }
            Places { offsets: black_box(places.offsets), ..places }.transfer::<BYTES, STORE>(mask, &words);
        },
    )))
}

/// `[base, offset, words...]`, all scalars.
pub fn uniform_lds_load(bytes: u8) -> Handler {
    for_size!(BYTES = bytes, N = 2 + words => step::<N, _>(|[base, offset, slots @ ..], header| {
        let address = base.get::<u32>().wrapping_add(offset.get());
        for (word, slot) in slots.into_iter().enumerate() {
            slot.set(u64::from(lds_word::<BYTES>(header, address, word).map_or(0, Word::read)));
        }
    }))
}
