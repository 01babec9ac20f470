//! The exports, by subject. Each function converts its arguments, calls the runtime and converts back.

mod array;
mod capture;
mod context;
mod copy;
mod copy_array;
mod copy_batch;
mod copy_pitched;
mod device;
mod error;
mod event;
mod fill;
mod graph;
mod hiprtc;
mod ipc;
mod launch;
mod library;
mod managed;
mod mapped;
mod memory;
mod module;
mod not_built;
mod not_in_amd;
mod occupancy;
mod partition;
mod pointer;
mod pool;
mod properties;
mod registration;
mod stream;
mod texture;
mod values;

use crate::export::Export;

/// The whole table, under the headings of the coverage page.
pub const SECTIONS: &[(&str, &[&[Export]])] = &[
    ("The library", &[library::EXPORTS, error::EXPORTS, registration::EXPORTS]),
    ("Devices", &[device::EXPORTS, properties::EXPORTS]),
    ("Contexts", &[context::EXPORTS, partition::EXPORTS]),
    ("Streams and events", &[stream::EXPORTS, event::EXPORTS, values::EXPORTS]),
    ("Memory", &[memory::EXPORTS, pointer::EXPORTS, managed::EXPORTS]),
    ("Memory pools", &[pool::EXPORTS]),
    ("Virtual memory", &[mapped::EXPORTS]),
    ("Sharing between processes", &[ipc::EXPORTS]),
    ("Copies", &[copy::EXPORTS, copy_pitched::EXPORTS, copy_batch::EXPORTS]),
    ("Arrays", &[array::EXPORTS, copy_array::EXPORTS]),
    ("Textures and surfaces", texture::EXPORTS),
    ("Fills", &[fill::EXPORTS]),
    ("Modules and kernels", &[module::EXPORTS, occupancy::EXPORTS]),
    ("Launches", &[launch::EXPORTS]),
    ("Stream capture", &[capture::EXPORTS]),
    ("Graphs", graph::EXPORTS),
    ("Run-time compilation", &[hiprtc::EXPORTS]),
    ("Not supported by AMD", &[not_in_amd::EXPORTS]),
    ("Not built", &[not_built::EXPORTS]),
];

pub fn all() -> impl Iterator<Item = &'static Export> {
    SECTIONS.iter().flat_map(|(_, tables)| tables.iter().copied().flatten())
}

/// What nearly every module here uses.
mod prelude {
    pub use anyhip_device::Address;
    pub use anyhip_runtime::stream::Stream;
    pub use anyhip_runtime::{Handle, Result, Status, require};

    pub use crate::boundary::{Call, Plain};
    pub use crate::export::Abi;
    pub use crate::pointer::{In, Out, Text};
    pub use crate::types::*;

    /// The error for a number that is not one of an enumeration's.
    pub fn unknown<T>(what: &str, value: impl std::fmt::Display) -> Result<T> {
        Err(Status::InvalidValue.because(format_args!("{value} is not a known {what}")))
    }

    pub fn check_flags(flags: impl Into<u64>, known: u64) -> Result<()> {
        let flags = flags.into();
        require!(flags & !known == 0, InvalidValue, "the flags {:#x} are not known here", flags & !known);
        Ok(())
    }
}
