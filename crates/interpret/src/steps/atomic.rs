//! Atomic operations, which take their lanes in order.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};

use anyhip_ir::{AtomicOp, Binary, Space, Type, eval};

use super::{
    Handler,
    memory::{Word, lds_word, pointer},
    scratch::Scratch,
    step,
};
use crate::frame::{Header, Layout, Mask, Row, Slot, lanes_in};

/// Replaces a value in global memory, calling `update` again if another thread gets there first.
#[inline(always)]
fn update_global<const BITS: u32>(address: u64, mut update: impl FnMut(u64) -> u64) {
    // Not writing an unchanged value keeps a lock's cache line shared among those who spin on it.
    let mut changed = |old| Some(update(old)).filter(|&new| new != old);
    // SAFETY: the IR says that the address is aligned, and `Engine::run`'s caller accepts any.
    unsafe {
        if BITS == 64 {
            _ = AtomicU64::from_ptr(pointer(address).cast()).fetch_update(SeqCst, SeqCst, changed);
        } else {
            let changed = |old: u32| changed(old.into()).map(|new| new as u32);
            _ = AtomicU32::from_ptr(pointer(address).cast()).fetch_update(SeqCst, SeqCst, changed);
        }
    }
}

/// Replaces a value in memory that only this thread uses.
#[inline(always)]
fn update_words<const BITS: u32>(
    read: impl Fn(usize) -> u32,
    write: impl Fn(usize, u32),
    update: impl FnOnce(u64) -> u64,
) {
    let words = 0..BITS as usize / 32;
    let new = update(words.clone().map(|word| u64::from(read(word)) << (32 * word)).sum());
    words.for_each(|word| write(word, (new >> (32 * word)) as u32));
}

#[inline(always)]
fn run<const BITS: u32>(space: Space, operands: [Slot; 6], header: &Header, stored: impl Fn(u64, u64, u64) -> u64) {
    let [scratch, mask, addresses, operand, expected, result] = operands;
    let apply = |old: u64, lane| {
        if BITS == 64 {
            result.set_lane(lane, old);
        } else {
            result.set_lane(lane, old as u32);
        }
        stored(old, Row::<BITS>::read(operand, lane), Row::<BITS>::read(expected, lane))
    };
    let mut mask = mask.get::<Mask>();
    while let Some(lane) = lanes_in(mask).next() {
        let mut together: Mask = 1 << lane;
        match space {
            // Neighbours with one address, as in a counter or a sum, share one locked instruction.
            Space::Global => {
                let address = addresses.lane::<u64>(lane);
                let same = lanes_in(mask).take_while(|&other| addresses.lane::<u64>(other) == address);
                together = same.map(|other| 1 << other).sum();
                update_global::<BITS>(address, |old| lanes_in(together).fold(old, apply));
            }
            Space::Lds => {
                let place = |word| lds_word::<4>(header, addresses.lane(lane), word);
                let write = |word, value| _ = place(word).inspect(|place| place.write(value));
                update_words::<BITS>(|word| place(word).map_or(0, Word::read), write, |old| apply(old, lane));
            }
            Space::Scratch => {
                let scratch = Scratch::new(scratch, header);
                let address = |word| addresses.lane::<u32>(lane) as usize + 4 * word;
                let write = |word, value| scratch.write::<4>(lane, address(word), value);
                update_words::<BITS>(|word| scratch.read::<4>(lane, address(word)), write, |old| apply(old, lane));
            }
        }
        mask &= !together;
    }
}

/// `[scratch, mask, addresses, operands, expected, result]`
pub fn atomic(space: Space, op: AtomicOp, ty: Type) -> Handler {
    use {AtomicOp::Binary as Of, Binary::*};
    for_constant!(OP: AtomicOp = op, [
        AtomicOp::Swap, AtomicOp::CompareSwap, AtomicOp::Increment, AtomicOp::Decrement,
        Of(Add), Of(Sub), Of(And), Of(Or), Of(Xor), Of(MinU), Of(MinS), Of(MaxU), Of(MaxS), Of(FAdd), Of(FMin), Of(FMax),
    ] => for_constant!(TY: Type = ty, [Type::B32, Type::B64] => {
        for_constant!(SPACE: Space = space, [Space::Global, Space::Lds, Space::Scratch] => step(|operands, header| {
            run::<{ TY.bits() }>(SPACE, operands, header, |old, operand, expected| {
                eval::atomic(OP, TY, old, operand, expected)
            });
        }))
    }))
}
