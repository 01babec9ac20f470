//! Compiles the wave IR through LLVM, to CPU machine code or to PTX, and keeps the results on disk.
//!
//! This crate knows no AMD instruction, no queue and no HIP.

mod arithmetic;
mod bounds;
pub mod cache;
pub mod cpu;
mod inputs;
pub mod ptx;
mod variant;
mod writer;

pub use variant::{Alignment, AlignmentHistory, Variant};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("there is no compiler for this processor")]
    UnsupportedHost,
    #[error("LLVM failed: {0}")]
    Llvm(#[from] anyhip_llvm::CompileError),
    #[error("the compiled code cannot be loaded: {0}")]
    Load(String),
}
