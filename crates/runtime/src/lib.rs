//! What HIP means, in safe Rust: devices, contexts, memory, streams, events, modules and graphs.
//!
//! Each rule of HIP is checked here, once, and what passes becomes a command for a back end. This crate does not know
//! C's layouts, nor one ABI from another, nor how a back end runs a command. It never reads or writes through an
//! address that the program gave.

#![forbid(unsafe_code)]

mod affinity;
mod checking;
pub mod context;
mod device;
pub mod discovery;
mod error;
mod event;
pub mod graph;
mod handle;
mod host;
pub mod identity;
pub mod ipc;
pub mod launch;
pub mod limits;
pub mod log;
pub mod memory;
pub mod module;
pub mod partition;
mod runtime;
mod services;
mod status;
pub mod stream;
pub mod texture;
mod thread;
pub mod trace;
mod variables;
pub mod work;

pub use device::{Device, Limit};
pub use error::{Error, Result, ensure};
pub use event::Event;
pub use handle::{Handle, Object};
pub use host::{Conversion, Host, Output, SharedWords};
pub use runtime::Runtime;
pub use services::printf;
pub use status::Status;
