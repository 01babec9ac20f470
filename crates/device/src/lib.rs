//! The line between HIP and the hardware: the traits a back end implements, and what all back ends share (commands,
//! kernel arguments, hostcall, settings, statistics, tracing).
//!
//! Nothing here knows HIP's handles, error codes or stream rules, nor how a kernel is translated. The runtime checks a
//! command once, so a back end sees only valid ones.

#![forbid(unsafe_code)]

mod arguments;
mod command;
mod device;
mod dispatch;
mod error;
pub mod hostcall;
mod launch;
mod memory;
mod pages;
mod paging;
mod queue;
mod recording;
pub mod selection;
pub mod settings;
mod shared_file;
mod statistics;
pub mod trace;

pub use arguments::{Apertures, ArgumentTemplate};
pub use command::{Command, Fill, HostCall, Pattern, Transfer};
pub use device::{Backend, Description, Device, LoadedKernel, Module, PciAddress};
pub use dispatch::QUEUE_DESCRIPTOR;
pub use error::{Error, Fault, FaultKind, Result};
pub use launch::{DISPATCH_PACKET_BYTES, Geometry, Launch, Services};
pub use memory::{Address, Extent, MemoryKind, MemoryUsage, Region};
pub use pages::HostPages;
pub use paging::{Access, Claim, Pages, Paging};
pub use queue::{Point, Priority, Queue, Tick, Timestamp};
pub use recording::{Recording, Step};
pub use settings::Settings;
pub use shared_file::{FileName, SharedFile};
pub use statistics::Statistics;
