//! Instructions that run once for a wave. Those that also have a vector form are defined with it.

mod arithmetic;
mod control;
mod state;

pub use state::reads_apertures;

use crate::table::Table;

pub fn define(table: &mut Table) {
    arithmetic::define(table);
    control::define(table);
    state::define(table);
}
