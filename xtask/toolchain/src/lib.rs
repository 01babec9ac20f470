//! What the tests, examples and benchmarks share: where things are, compiling for AMD GPUs, and running on `dist/`.
//!
//! This crate uses none of anyhip's own, so it builds before LLVM is installed and sees anyhip only as a user does.

#![forbid(unsafe_code)]

mod amd;
mod compile;
mod compiler;
pub mod paths;
pub mod process;
mod run;

pub use amd::AmdRuntime;
pub use compile::{Build, accepted_assembly, assemble};
pub use compiler::Compiler;
pub use run::{Engine, Outcome, Run, kernels_launched};
