//! One wave's memory: a header, the values that last for the launch, the slots that its steps share, and scratch.

use std::{marker::PhantomData, ptr::NonNull};

use anyhip_ir::{Trap, launch::Dispatch};

use crate::{Observer, steps::Cursor};

/// The lanes that one step works on.
pub const ROW: usize = 32;
/// A bit for each lane of a row.
pub type Mask = u32;
pub const ALL_LANES: Mask = Mask::MAX;

/// Why a wave is not running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    Ended,
    AtBarrier,
    Yielded,
    Trapped(Trap),
}

/// The start of a frame. Steps name its fields as they name any other scalar.
#[repr(C)]
pub struct Header {
    pub dispatch: Dispatch,
    pub lds: *mut u8,
    /// For each row. As on the hardware, the lanes' words are interleaved.
    pub scratch: [*mut u8; 2],
    /// For each row.
    pub first_lane: [u32; 2],
    pub live: u64,
    pub group: [u32; 3],
    pub wave: u32,
    /// Multiplying a work-item's number by these and dropping [`Self::DIVISION_BITS`] divides it by the size of a
    /// workgroup's row, and of its slice.
    pub reciprocals: [u32; 2],
    pub stop: Stop,
    pub resume: Cursor,
    pub observer: Option<NonNull<dyn Observer>>,
}

impl Header {
    /// Exact for dividends and divisors up to 1024.
    pub const DIVISION_BITS: u32 = 20;
}

/// An operand of the running step.
///
/// Only a step's own dispatch makes one, from an offset that was allocated for a value of the class that the step
/// reads or writes. Its methods rely on that, which is why they are private to this crate.
#[derive(Clone, Copy)]
pub struct Slot<'step>(*mut u8, PhantomData<&'step Header>);

impl<'step> Slot<'step> {
    /// # Safety
    /// `offset` is that of a slot in the frame, and the slot is used only as the class it was allocated for.
    #[inline(always)]
    pub unsafe fn new(frame: *mut Header, offset: u32) -> Self {
        Self(frame.cast::<u8>().wrapping_add(offset as usize), PhantomData)
    }

    #[inline(always)]
    pub fn get<T: Copy>(self) -> T {
        self.lane(0)
    }

    /// For an operand that is apart from the step's results.
    #[inline(always)]
    pub fn row<T>(self) -> &'step [T; ROW] {
        // SAFETY: the slot is initialised, aligned and large enough, and the step does not write it.
        unsafe { &*self.0.cast() }
    }

    /// The first `count` lanes of an operand that is apart from the step's results.
    #[inline(always)]
    pub fn lanes<T>(self, count: usize) -> &'step [T] {
        // SAFETY: as for a row.
        unsafe { std::slice::from_raw_parts(self.0.cast(), count) }
    }

    /// The first `count` lanes of a result, which nothing else reads or writes during the step.
    #[inline(always)]
    pub fn lanes_mut<T>(self, count: usize) -> &'step mut [T] {
        // SAFETY: the slot is initialised, aligned and large enough, and no other reference into it exists.
        unsafe { std::slice::from_raw_parts_mut(self.0.cast(), count) }
    }

    #[inline(always)]
    pub fn set<T: Copy>(self, value: T) {
        self.set_lane(0, value);
    }

    #[inline(always)]
    pub fn lane<T: Copy>(self, lane: usize) -> T {
        // SAFETY: the slot is initialised, aligned and large enough for its class.
        unsafe { self.0.cast::<T>().add(lane).read() }
    }

    #[inline(always)]
    pub fn set_lane<T: Copy>(self, lane: usize, value: T) {
        // SAFETY: as for reading, and no reference into a result's slot exists.
        unsafe { self.0.cast::<T>().add(lane).write(value) }
    }
}

/// `std::array::from_fn`, but certain to be inlined into a function with wider vectors.
#[inline(always)]
pub fn row<T: Copy + Default>(lane: impl Fn(usize) -> T) -> [T; ROW] {
    let mut row = [T::default(); ROW];
    for (number, entry) in row.iter_mut().enumerate() {
        *entry = lane(number);
    }
    row
}

#[inline(always)]
pub fn mask_where(holds: impl Fn(usize) -> bool) -> Mask {
    let mut mask = 0;
    for lane in 0..ROW {
        mask |= if holds(lane) { 1 << lane } else { 0 };
    }
    mask
}

#[inline(always)]
pub fn lanes_in(mut mask: Mask) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

/// How a step reads and writes a slot, in terms of [`anyhip_ir::eval`]'s zero-extended bits.
pub trait Layout {
    const PER_LANE: bool;

    fn read(slot: Slot, lane: usize) -> u64;

    /// Works out every lane before it writes any, so the slot may be one of the operands'.
    fn write(slot: Slot, lane: impl Fn(usize) -> u64);
}

/// A value for each lane. One bit each makes a [`Mask`], and 16 bits are kept in 32.
pub struct Row<const BITS: u32>;

impl<const BITS: u32> Layout for Row<BITS> {
    const PER_LANE: bool = true;

    #[inline(always)]
    fn read(slot: Slot, lane: usize) -> u64 {
        match BITS {
            1 => (slot.get::<Mask>() & 1 << lane != 0).into(),
            64 => slot.lane(lane),
            _ => slot.lane::<u32>(lane).into(),
        }
    }

    #[inline(always)]
    fn write(slot: Slot, lane: impl Fn(usize) -> u64) {
        match BITS {
            1 => slot.set(mask_where(
                #[inline(always)]
                |number| lane(number) != 0,
            )),
            64 => slot.set(row(lane)),
            _ => slot.set(row(
                #[inline(always)]
                |number| lane(number) as u32,
            )),
        }
    }
}

/// One value for the whole wave. A boolean is a mask all the same, with every bit set or none.
pub struct Scalar<const BITS: u32>;

impl<const BITS: u32> Layout for Scalar<BITS> {
    const PER_LANE: bool = false;

    #[inline(always)]
    fn read(slot: Slot, _: usize) -> u64 {
        Row::<BITS>::read(slot, 0)
    }

    #[inline(always)]
    fn write(slot: Slot, lane: impl Fn(usize) -> u64) {
        slot.set(if BITS == 1 { lane(0).wrapping_neg() } else { lane(0) });
    }
}
