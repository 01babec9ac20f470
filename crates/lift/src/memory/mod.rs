//! Loads, stores and atomic operations in every address space, and the order in which they are seen.

mod atomic;
mod buffer;
mod flat;
mod grid_barrier;
mod lds;
mod ordering;
mod scalar;
mod transfer;

pub use buffer::{Element, SCRATCH_DESCRIPTOR};
pub use flat::Apertures;
pub use ordering::{Event, Ordering};
pub use transfer::{Layout, Part, Policy, Route};

use crate::table::Table;

pub fn define(table: &mut Table) {
    buffer::define(table);
    flat::define(table);
    grid_barrier::define(table);
    lds::define(table);
    ordering::define(table);
    scalar::define(table);
}
