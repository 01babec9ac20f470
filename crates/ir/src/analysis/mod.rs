//! Facts about a function that passes and back ends share. None changes the function.

mod dominators;
mod liveness;
mod uniformity;

pub use dominators::{Dominators, reverse_postorder};
pub use liveness::Liveness;
pub use uniformity::Uniformity;
