//! The passes, and the order they run in.

mod specialise;
mod tidy;

pub use specialise::{Facts, KnownArgument, specialise};

use crate::Function;

/// Recovers what the compiler knew. Every engine starts from the result.
pub fn optimise(mut function: Function) -> Function {
    function.tidy();
    function
}

/// Prepares a function, optimised or literal, for the CPU: no compound operation is left, and waiting loops yield.
pub fn lower(function: &Function) -> Function {
    crate::expand::expand(function, |_, _| false)
}
