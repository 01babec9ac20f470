//! The largest inputs accepted. Each is far above what real libraries hold.

use crate::{Error, Result};

/// Bytes in a bundle, after decompression, or in a code object.
pub const CONTAINER_BYTES: u64 = 16 << 30;
/// Compressed data may stand for this many times its size, and [`EXPANSION_BYTES`] more. So a small file cannot take
/// much time or memory.
pub const EXPANSION: u64 = 1024;
/// Room for a large device variable that is nearly all zeros.
pub const EXPANSION_BYTES: u64 = 256 << 20;
/// Code objects in one bundle.
pub const BUNDLE_ENTRIES: u64 = 1024;
/// Bytes in the name of a bundle's entry.
pub const ENTRY_ID_BYTES: u64 = 1024;
/// Code objects in one kpack archive.
pub const ARCHIVE_ENTRIES: u64 = 1 << 20;
/// Bytes in the index of a kpack archive.
pub const INDEX_BYTES: u64 = 1 << 30;
/// Bytes in a loaded image, zero-filled device variables included.
pub const IMAGE_BYTES: u64 = 64 << 30;
/// Program headers in a code object.
pub const SEGMENTS: u64 = 256;
/// Bytes in all the symbol names of a code object. Names may overlap, so the file's size does not bound this.
pub const SYMBOL_NAME_BYTES: u64 = 1 << 30;
/// Bytes in the arguments of one kernel.
pub const ARGUMENT_BYTES: u64 = 1 << 20;

pub(crate) fn check(what: &'static str, value: u64, limit: u64) -> Result<usize> {
    usize::try_from(value).ok().filter(|_| value <= limit).ok_or(Error::TooLarge { what, value, limit })
}

pub(crate) fn check_expansion(plain_bytes: u64, stored_bytes: u64) -> Result<usize> {
    let limit = stored_bytes.saturating_mul(EXPANSION).saturating_add(EXPANSION_BYTES);
    check("the size that this much compressed data may stand for", plain_bytes, limit)
}
