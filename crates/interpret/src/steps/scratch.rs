//! Loads and stores of scratch. A row's lanes have their words interleaved, so a spill is one vector.

use super::{
    Handler,
    memory::{Word, for_size},
    step, vector_step,
};
use crate::frame::{ALL_LANES, Header, Mask, ROW, Slot, lanes_in, row};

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

    #[inline(never)]
    fn transfer<const BYTES: usize, const STORE: bool>(self, lane: usize, address: usize, slot: Slot) {
        match STORE {
            true => self.write::<BYTES>(lane, address, slot.lane(lane)),
            false => slot.set_lane(lane, self.read::<BYTES>(lane, address)),
        }
    }
}

/// `[scratch, mask, base, offsets, words...]`
pub fn varying(bytes: u8, store: bool) -> Handler {
    for_size!(BYTES = bytes, N = 4 + words => for_constant!(STORE: bool = store, [false, true] => {
        step::<N, _>(|[start, mask, base, offsets, words @ ..], header| {
            let scratch = Scratch::new(start, header);
            for lane in lanes_in(mask.get()) {
                let address = base.get::<u32>().wrapping_add(offsets.lane(lane)) as usize;
                for (word, slot) in words.into_iter().enumerate() {
                    scratch.transfer::<BYTES, STORE>(lane, address + 4 * word, slot);
                }
            }
        })
    }))
}

/// `[scratch, mask, base, scalar offset, words...]`
pub fn uniform(bytes: u8, store: bool) -> Handler {
    for_size!(BYTES = bytes, N = 4 + words => for_constant!(STORE: bool = store, [false, true] => vector_step::<N, _>(
        #[inline(always)]
        |[start, mask, base, offset, words @ ..], header| {
            let (scratch, mask) = (Scratch::new(start, header), mask.get::<Mask>());
            for (word, slot) in words.into_iter().enumerate() {
                let address = base.get::<u32>().wrapping_add(offset.get()) as usize + 4 * word;
                let Some(Word(first)) = scratch.place::<BYTES>(0, address).filter(|_| BYTES >= 4) else {
                    lanes_in(mask).for_each(|lane| scratch.transfer::<BYTES, STORE>(lane, address, slot));
                    continue;
                };
                let place = first.cast::<[u32; ROW]>();
                // SAFETY: the address is within scratch, so a whole aligned row lies there.
                unsafe {
                    match (STORE, mask) {
                        (false, _) => slot.set(*place),
                        (true, ALL_LANES) => *place = slot.get(),
                        (true, _) => {
                            let (old, new) = (*place, slot.get::<[u32; ROW]>());
                            *place = row(|lane| if mask & 1 << lane != 0 { new[lane] } else { old[lane] });
                        }
                    }
                }
            }
        },
    )))
}
