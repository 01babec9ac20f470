//! The step that calls the observer.

use super::{Handler, step};
use crate::{
    Probe,
    frame::{Header, ROW, Slot},
};

/// An address in LDS, and four words to store there.
const MOST_WORDS: usize = 5;
const MOST_RESULTS: usize = 8;

/// What a step needs to know of its probe, as one scalar.
#[derive(Clone, Copy)]
pub struct Shape {
    pub number: u32,
    pub uniform: bool,
    pub has_addresses: bool,
    pub mask_bits: u8,
    pub results: u8,
}

impl Shape {
    pub fn bits(self) -> u64 {
        let rest = u32::from_le_bytes([self.uniform.into(), self.has_addresses.into(), self.mask_bits, self.results]);
        u64::from(rest) << 32 | u64::from(self.number)
    }

    fn from_bits(bits: u64) -> Self {
        let [.., uniform, has_addresses, mask_bits, results] = bits.to_le_bytes();
        Self { number: bits as u32, uniform: uniform != 0, has_addresses: has_addresses != 0, mask_bits, results }
    }
}

/// `[shape, first lane, mask, addresses if any, words..., results...]`
pub fn probe(operands: usize) -> Handler {
    for_constant!(N: usize = operands, [3, 4, 5, 6, 7, 8, 9, 10, 11, 12] => step::<N, _>(|slots, header| call(&slots, header)))
}

#[inline(never)]
fn call(slots: &[Slot], header: &Header) {
    let Shape { number, uniform, has_addresses, mask_bits, results } = Shape::from_bits(slots[0].get());
    let (operands, results) = slots[3..].split_at(slots.len() - 3 - usize::from(results));
    results.iter().for_each(|slot| if uniform { slot.set(0u64) } else { slot.set([0u32; ROW]) });
    let mask = if mask_bits == 64 { slots[2].get() } else { u64::from(slots[2].get::<u32>()) };
    let Some(mut observer) = header.observer.filter(|_| mask != 0) else { return };

    let (first_lane, mask, lanes) =
        if uniform { (mask.trailing_zeros(), 1, 1) } else { (slots[1].get(), mask as u32, ROW) };
    let (addresses, operands) = operands.split_at(has_addresses.into());
    let mut words: [&[u32]; MOST_WORDS] = Default::default();
    words.iter_mut().zip(operands).for_each(|(word, slot)| *word = slot.lanes(lanes));
    let mut rows: [&mut [u32]; MOST_RESULTS] = Default::default();
    rows.iter_mut().zip(results).for_each(|(row, slot)| *row = slot.lanes_mut(lanes));
    // SAFETY: the workgroup has this much LDS, and only this step is running. The observer is lent to the workspace.
    let (lds, observer) =
        unsafe { (std::slice::from_raw_parts(header.lds, header.dispatch.lds_bytes as usize), observer.as_mut()) };
    observer.probe(Probe {
        number,
        wave: header.wave,
        first_lane,
        mask,
        addresses: addresses.first().map_or(&[], |slot| slot.lanes(lanes)),
        words: &words[..operands.len()],
        results: &mut rows[..results.len()],
        lds,
    });
}
