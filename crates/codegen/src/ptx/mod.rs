//! A kernel as PTX.
//!
//! The module has one entry, [`ENTRY`], with one parameter: a [`Header`] and then the argument block, together
//! [`parameter_bytes`] long. Launch it with blocks of its [`BlockShape`], enough for the dispatch's `group_count`,
//! and `lds_bytes` of dynamic shared memory.

mod detour;
mod driver_faults;
mod layout;
mod memory;
mod tensor;
mod thread;
mod warp;

use anyhip_ir::{
    Function,
    launch::Dispatch,
    passes::{self, Facts},
};
use anyhip_llvm::{Machine, Output, Passes};
pub use layout::{BlockShape, Scale};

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

/// The oldest GPU we write code for: it schedules threads independently, and can address a kernel's parameter.
pub const LEAST_CAPABILITY: u32 = 70;

/// From here on the code for a [small](Scale::Small) launch may be started early.
pub const OVERLAP_CAPABILITY: u32 = 90;

/// Compiles an optimised function for a compute capability, such as 90.
pub fn compile(function: &Function, facts: &Facts, capability: u32, scale: Scale) -> Result<String, Error> {
    let is_whole = facts.work_items().is_multiple_of(function.wave.lanes());
    let mut function = if is_whole { passes::assume_whole_waves(function) } else { function.clone() };
    if scale == Scale::Large {
        layout::pair_waves(&mut function, facts);
    }
    function = passes::specialise(&function, facts);
    if scale != Scale::Small {
        function = passes::favour_usual_case(function, Some(facts));
    }
    let function = place_accesses(&function, facts, Threads::OnePerLane);
    let has_tensor_core = |product| tensor::has_tensor_core(product, capability);
    let function = passes::lower_for_threads(&function, thread::has_instruction, has_tensor_core);
    let source = thread::kernel(&function, facts, capability, scale);
    // The driver compiles PTX for the GPU at hand, and nothing that we emit is newer than these.
    let processor = match capability {
        ..80 => "sm_70",
        80..90 => "sm_80",
        90.. => "sm_90",
    };
    // PTX 8.1 is the first to take parameters above 4 KiB.
    let machine = Machine { triple: "nvptx64-nvidia-cuda", processor, features: "+ptx81" };
    Ok(driver_faults::without_unpacking(&String::from_utf8_lossy(&machine.compile(
        &source,
        PASSES,
        Output::Assembly,
    )?)))
}
