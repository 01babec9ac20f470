//! Safe wrappers over LLVM's C interface: the AMDGPU disassembler, and compiling modules.
//!
//! This crate knows nothing of waves, kernels or HIP.

mod compiler;
mod disassembler;

pub use compiler::{CompileError, Machine, Output, Passes, host_processor};
pub use disassembler::Disassembler;
