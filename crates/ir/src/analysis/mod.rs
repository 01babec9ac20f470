//! Facts about a function that passes and back ends share. None changes the function.

mod bits;
pub(crate) mod demand;
mod dominators;
pub(crate) mod formula;
mod independence;
mod liveness;
mod loops;
pub(crate) mod masks;
mod records;
mod riding;
mod uniformity;

pub use bits::{Bits, KnownBits};
pub use dominators::{Dominators, reverse_postorder};
pub use independence::{Detour, Independence, TRIPS_AT_ONCE, are_lanes_unaware};
pub use liveness::Liveness;
pub use loops::{Loops, count_back_edges};
pub(crate) use masks::Masks;
pub use uniformity::Uniformity;
