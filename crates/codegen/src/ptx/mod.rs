//! A kernel as PTX.
//!
//! The module has one entry, [`ENTRY`], with one parameter: a [`Header`] and then the argument block, together
//! [`parameter_bytes`] long. Launch it on a grid of the dispatch's `group_count`, with blocks of [`threads`] by 1 by 1
//! and `lds_bytes` of dynamic shared memory.

mod driver_faults;
mod memory;
mod tensor;
mod thread;
mod warp;

use anyhip_ir::{
    Function, WaveSize,
    launch::Dispatch,
    passes::{self, Facts},
};
use anyhip_llvm::{Machine, Output, Passes};

use crate::{
    Error,
    bounds::{Threads, place_accesses},
};

/// The generic passes learn that a thread's own mask holds inside its branches, and turn the AMD compiler's
/// flag-setting control flow back into plain jumps. LLVM threads no jump once it knows that the target is a GPU.
const PASSES: Passes = Passes {
    generic: c"function(sroa,early-cse,instcombine<no-verify-fixpoint>,gvn,correlated-propagation,\
               instcombine<no-verify-fixpoint>,jump-threading)",
    tuned: c"default<O3>",
};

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

/// From here on a kernel may be started before the one that it follows has ended: it waits for that by itself.
pub const OVERLAP_CAPABILITY: u32 = 90;

/// Compiles an optimised function for a compute capability, such as 90.
pub fn compile(function: &Function, facts: &Facts, capability: u32) -> Result<String, Error> {
    let function = place_accesses(&passes::specialise(function, facts), facts, Threads::OnePerLane);
    let has_tensor_core = |product| tensor::has_tensor_core(product, capability);
    let source = thread::kernel(
        &passes::lower_for_threads(&function, thread::has_instruction, has_tensor_core),
        facts,
        capability,
    );
    // The driver compiles PTX for the GPU at hand, and nothing that we emit is newer than these.
    let processor = match capability {
        ..80 => "sm_70",
        80..90 => "sm_80",
        90.. => "sm_90",
    };
    // PTX 8.1 is the first to take parameters above 4 KiB.
    let machine = Machine { triple: "nvptx64-nvidia-cuda", processor, features: "+ptx81" };
    Ok(String::from_utf8_lossy(&machine.compile(&source, PASSES, Output::Assembly)?).into_owned())
}
