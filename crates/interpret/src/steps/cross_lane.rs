//! Steps that depend on a lane's place in its wave, or on the time.

use std::sync::atomic::{Ordering, fence};

use anyhip_ir::{Dimension, WaveSize, launch};

use super::{Handler, step, vector_step};
use crate::frame::{Header, Layout, Scalar, row};

macro_rules! for_lanes {
    ($name:ident = $wave:expr => $body:expr) => {
        for_constant!($name: u32 = $wave.lanes(), [32, 64] => $body)
    };
}

/// `[first lane, result]`
pub fn lane() -> Handler {
    vector_step(
        #[inline(always)]
        |[first, result], _| result.set(row(|lane| first.get::<u32>() + lane as u32)),
    )
}

/// `[first lane, result]`
pub fn local_id(wave: WaveSize, axis: Dimension) -> Handler {
    for_lanes!(LANES = wave => for_constant!(AXIS: usize = axis as usize, [0, 1, 2] => vector_step(
        #[inline(always)]
        |[first, result], header| {
            let first = header.wave * LANES + first.get::<u32>();
            result.set(row(|lane| {
                let item = first + lane as u32;
                let [rows, slices] = header.reciprocals.map(|reciprocal| (item * reciprocal) >> Header::DIVISION_BITS);
                let [width, height, _] = header.dispatch.group_size;
                [item - rows * width, rows - slices * height, slices][AXIS]
            }));
        },
    )))
}

/// `[whole mask, result]`
pub fn any(wave: WaveSize) -> Handler {
    for_lanes!(LANES = wave => step(|[mask, result], _| {
        Scalar::<1>::write(result, |_| (Scalar::<LANES>::read(mask, 0) != 0).into());
    }))
}

/// `[whole value, lane, result]`
pub fn read_lane(wave: WaveSize) -> Handler {
    for_lanes!(LANES = wave => step(|[value, lane, result], _| {
        result.set(u64::from(value.lane::<u32>((lane.get::<u32>() % LANES) as usize)));
    }))
}

/// `[whole mask, whole value, result]`
pub fn read_first(wave: WaveSize) -> Handler {
    for_lanes!(LANES = wave => step(|[mask, value, result], _| {
        let lane = Scalar::<LANES>::read(mask, 0).trailing_zeros() % LANES;
        result.set(u64::from(value.lane::<u32>(lane as usize)));
    }))
}

/// `[whole value, lanes, result]`
pub fn shuffle(wave: WaveSize) -> Handler {
    for_lanes!(LANES = wave => vector_step(
        #[inline(always)]
        |[value, lanes, result], _| result.set(row(|lane| value.lane::<u32>((lanes.lane::<u32>(lane) % LANES) as usize))),
    ))
}

/// `[result]`
pub fn clock() -> Handler {
    step(|[result], _| result.set(launch::clock()))
}

/// `[]`: orders the wave's accesses as other threads see them.
pub fn thread_fence() -> Handler {
    step(|[], _| fence(Ordering::SeqCst))
}
