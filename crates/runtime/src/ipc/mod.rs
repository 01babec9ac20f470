//! Sharing memory, events and pools with other processes of this machine.
//!
//! Each shared thing has a [`SharedFile`], and the 64 bytes that the program passes on say where that is.

mod event;
mod memory;
mod pool;

use std::io;

use anyhip_device::{FileName, SharedFile};

pub(crate) use event::{Record, SharedEvent};
pub(crate) use memory::Export;
pub use memory::{close_memory, export_memory, import_into_pool, open_memory};
pub use pool::{export_pool, import_pool};

use crate::{Error, Result, Status, require};

const MAGIC: u64 = u64::from_le_bytes(*b"anyhip\x001");

/// What HIP's handles for other processes hold.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Ticket {
    magic: u64,
    process: u32,
    descriptor: i32,
    key: u64,
    /// Their meaning depends on what is shared.
    details: [u64; 5],
}

const _: () = assert!(size_of::<Ticket>() == 64);

impl Ticket {
    fn new(file: &SharedFile, details: [u64; 5]) -> Self {
        let FileName { process, descriptor, key } = file.name();
        Self { magic: MAGIC, process, descriptor, key, details }
    }

    /// Whether this process made it.
    fn is_own(&self) -> Result<bool> {
        require!(self.magic == MAGIC, InvalidValue, "the handle was not made by anyhip");
        Ok(self.process == std::process::id())
    }

    fn refuse_own(&self) -> Result<()> {
        require!(!self.is_own()?, InvalidContext, "the handle was made by this process");
        Ok(())
    }

    fn open(&self, purpose: &str, failure: Status) -> Result<SharedFile> {
        let Self { process, descriptor, key, .. } = *self;
        SharedFile::open(FileName { process, descriptor, key }, purpose).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => {
                failure.because(format_args!("process {process} has ended, or no longer has this {purpose}"))
            }
            _ => failure.because(format_args!("the {purpose} of process {process} cannot be opened: {error}")),
        })
    }
}

fn system(error: io::Error) -> Error {
    Status::OperatingSystem.because(format_args!("a file to share with other processes cannot be made: {error}"))
}
