//! Loads and stores of scratch. A row's lanes have their words interleaved, so a spill is one vector.

use super::{
    Handler,
    memory::{Word, for_size},
    vector_step,
};
use crate::frame::{Header, Mask, ROW, Slot, lanes_in, mask_where, row};

/// One row's scratch. What lies past its end loads as zero and is not stored.
#[derive(Clone, Copy)]
pub(super) struct Scratch {
    start: *mut u8,
    bytes: usize,
}

impl Scratch {
    #[inline(always)]
    pub fn new(start: Slot, header: &Header) -> Self {
        Self { start: start.get(), bytes: header.dispatch.scratch_bytes as usize }
    }

    /// Where these bytes lie, if they are all in one word of the lane's.
    #[inline(always)]
    fn place<const BYTES: usize>(self, lane: usize, address: usize) -> Option<Word<BYTES>> {
        let (word, byte) = (address / 4, address % 4);
        (address < self.bytes && byte + BYTES.min(4) <= 4)
            .then(|| Word(self.start.wrapping_add(4 * (word * ROW + lane) + byte)))
    }

    /// Reads one word of an access.
    pub fn read<const BYTES: usize>(self, lane: usize, address: usize) -> u32 {
        let byte = |byte| self.place::<1>(lane, address + byte).map_or(0, Word::read) << (8 * byte);
        self.place::<BYTES>(lane, address).map_or_else(|| (0..BYTES.min(4)).map(byte).sum(), Word::read)
    }

    /// Writes one word of an access.
    pub fn write<const BYTES: usize>(self, lane: usize, address: usize, value: u32) {
        if let Some(word) = self.place::<BYTES>(lane, address) {
            return word.write(value);
        }
        for byte in 0..BYTES.min(4) {
            self.place::<1>(lane, address + byte).inspect(|place| place.write(value >> (8 * byte)));
        }
    }

    /// Moves one word of an access, lane by lane.
    #[inline(never)]
    fn transfer_apart<const BYTES: usize, const STORE: bool>(
        self,
        mask: Mask,
        addresses: &[u32; ROW],
        word: usize,
        slot: Slot,
    ) {
        for lane in lanes_in(mask) {
            let address = addresses[lane % ROW] as usize + 4 * word;
            match STORE {
                true => self.write::<BYTES>(lane, address, slot.lane(lane)),
                false => slot.set_lane(lane, self.read::<BYTES>(lane, address)),
            }
        }
    }

    /// Moves the words of an access whose address is the same in each lane.
    #[inline(always)]
    fn transfer_together<const BYTES: usize, const STORE: bool>(self, mask: Mask, address: u32, words: &[Slot]) {
        let (shift, ones) = (address % 4 * 8, u32::MAX >> (32 - 8 * BYTES.min(4)));
        for (word, &slot) in words.iter().enumerate() {
            let Some(Word(first)) = self.place::<BYTES>(0, address as usize + 4 * word) else {
                self.transfer_apart::<BYTES, STORE>(mask, &[address; ROW], word, slot);
                continue;
            };
            // SAFETY: the address is within scratch, so a whole aligned row lies there, and it is no slot.
            let place = unsafe { &mut *first.sub(address as usize % 4).cast::<[u32; ROW]>() };
            let shift = if BYTES < 4 { shift } else { 0 };
            if STORE {
                let stored = |lane| place[lane] & !(ones << shift) | (slot.lane::<u32>(lane) & ones) << shift;
                *place = row(|lane| if mask & 1 << lane != 0 { stored(lane) } else { place[lane] });
            } else {
                slot.set(row(|lane| place[lane] >> shift & ones));
            }
        }
    }
}

/// `[scratch, mask, base, offsets, words...]`. Even here, the lanes of a stack access all have one address.
pub fn varying(bytes: u8, store: bool) -> Handler {
    for_size!(BYTES = bytes, N = 4 + words => for_constant!(STORE: bool = store, [false, true] => vector_step::<N, _>(
        #[inline(always)]
        |[start, mask, base, offsets, words @ ..], header| {
            let (scratch, mask) = (Scratch::new(start, header), mask.get::<Mask>());
            let addresses = row(|lane| base.get::<u32>().wrapping_add(offsets.lane(lane)));
            let first = addresses[mask.trailing_zeros() as usize % ROW];
            if mask & mask_where(|lane| addresses[lane] != first) == 0 {
                return scratch.transfer_together::<BYTES, STORE>(mask, first, &words);
            }
            for (word, slot) in words.into_iter().enumerate() {
                scratch.transfer_apart::<BYTES, STORE>(mask, &addresses, word, slot);
            }
        },
    )))
}

/// `[scratch, mask, base, scalar offset, words...]`
pub fn uniform(bytes: u8, store: bool) -> Handler {
    for_size!(BYTES = bytes, N = 4 + words => for_constant!(STORE: bool = store, [false, true] => vector_step::<N, _>(
        #[inline(always)]
        |[start, mask, base, offset, words @ ..], header| {
            let address = base.get::<u32>().wrapping_add(offset.get());
            Scratch::new(start, header).transfer_together::<BYTES, STORE>(mask.get(), address, &words);
        },
    )))
}
