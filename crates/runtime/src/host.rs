//! What the runtime needs from the C side of the process.

use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::ops::Deref;
use std::sync::atomic::AtomicU32;

use anyhip_device::Address;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Output {
    Stdout,
    Stderr,
}

/// The value for one of `printf`'s conversions.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Conversion<'a> {
    Integer(u64),
    Float(f64),
    Text(&'a CStr),
}

pub type SharedWords = Box<dyn Deref<Target = [AtomicU32]> + Send + Sync>;

pub trait Host: Sync {
    /// The back ends have started. [`Runtime::exiting`](crate::Runtime::exiting) is due when the process exits, and
    /// [`Runtime::forked`](crate::Runtime::forked) in the child of a fork.
    fn started(&self);

    /// Appends what C's `printf` makes of one conversion, which has no `*` and agrees with the value's type.
    fn format(&self, specification: &CStr, value: Conversion<'_>, text: &mut Vec<u8>);

    /// Writes through C's streams, to keep the order of the program's own output.
    fn print(&self, output: Output, text: &[u8]);

    /// Flushes what this thread has printed.
    fn flush(&self);

    /// Maps the whole of a file that cannot shrink, and that other processes map too.
    fn map(&self, file: &File) -> io::Result<SharedWords>;

    /// Calls a function of the program on a kernel's behalf.
    fn call(&self, function: Address, input: &[u64]) -> [u64; 2];
}
