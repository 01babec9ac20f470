//! A kernel as PTX.
//!
//! The module has one entry, [`ENTRY`], with one parameter: a [`Header`] and then the argument block, together
//! [`parameter_bytes`] long. Launch it on a grid of the dispatch's `group_count`, with blocks of [`threads`] by 1 by 1
//! and `lds_bytes` of dynamic shared memory.

use anyhip_ir::{Function, WaveSize, launch::Dispatch, passes::Facts};

use crate::Error;

pub const ENTRY: &std::ffi::CStr = c"kernel";

#[derive(Clone, Copy)]
#[repr(C, align(16))]
pub struct Header {
    /// Its argument and packet addresses are ignored: both lie in the parameter.
    pub dispatch: Dispatch,
    pub packet: [u8; 64],
}

pub const fn parameter_bytes(argument_bytes: u32) -> usize {
    size_of::<Header>() + (argument_bytes as usize).next_multiple_of(64)
}

/// A wave is a warp, whatever its size: each thread holds two lanes of a wave64.
pub fn threads(wave: WaveSize, group_size: [u32; 3]) -> u32 {
    group_size.iter().product::<u32>().div_ceil(wave.lanes()) * 32
}

/// The oldest GPU we write code for: it schedules threads independently, and can address a kernel's parameter.
pub const LEAST_CAPABILITY: u32 = 70;

/// Compiles an optimised function for a compute capability, such as 90.
pub fn compile(_function: &Function, _facts: &Facts, _capability: u32) -> Result<String, Error> {
    Err(Error::UnsupportedHost)
}
