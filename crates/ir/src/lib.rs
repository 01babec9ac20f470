//! The wave IR: what one wave of a kernel computes, in SSA form, and the passes that improve it.
//!
//! A [`Function`] runs all lanes of a wave in lockstep. Its branches are the wave's own, so their conditions are
//! uniform; divergence is data, in per-lane booleans that guard [`Op::Select`] and memory operations. Every value has
//! one entry per lane, and [`analysis::Uniformity`] finds those that are the same in all.
//!
//! This crate knows no AMD mnemonic or register, no LLVM and no HIP.
#![deny(unsafe_code)]

pub mod analysis;
mod build;
pub mod eval;
pub mod expand;
mod float16;
mod function;
pub mod launch;
mod matrix;
mod op;
pub mod passes;
mod text;
mod variables;
mod verify;

pub use build::{Build, Builder, rewrite};
pub use function::{Block, BlockData, Function, Inst, Terminator, Trap, Value, WaveSize};
pub use matrix::{Factor, Layout, Product, Stage};
pub use op::{
    Access, AtomicOp, Binary, Compound, Convert, Dimension, FloatCondition, Input, IntCondition, Op, Scope, Space,
    Type, Unary,
};
pub use text::ParseError;
pub use variables::{Variable, Variables};
pub use verify::VerifyError;
