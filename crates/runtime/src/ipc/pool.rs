//! A pool in two processes. Its descriptor carries only which devices have access: each allocation is shared by itself.

use std::os::fd::{OwnedFd, RawFd};
use std::os::unix::fs::FileExt;

use anyhip_device::SharedFile;

use super::system;
use crate::memory::Pool;
use crate::{Device, Handle, Result, Runtime, Status, require};

const PURPOSE: &str = "pool";
/// A device's unique id, and its access flags.
type Entry = [[u8; 8]; 2];

pub fn export_pool(pool: &Pool) -> Result<OwnedFd> {
    require!(pool.is_exportable(), InvalidValue, "the pool was not created for export");
    let granted = Runtime::get().devices().iter().filter_map(|device| Some((device, pool.access(device)?)));
    let entry = |(device, flags): (&Device, u32)| [device.description().unique_id, flags.into()].map(u64::to_le_bytes);
    let entries: Vec<Entry> = [(pool.device(), 0)].into_iter().chain(granted).map(entry).collect();
    let file = SharedFile::create(PURPOSE).map_err(system)?;
    file.write_all_at(entries.as_flattened().as_flattened(), 0).map_err(system)?;
    Ok(file.into())
}

/// The pool is on the exporter's device if this process sees it, and else on `fallback`.
pub fn import_pool(descriptor: RawFd, fallback: &'static Device) -> Result<Handle<Pool>> {
    let file = SharedFile::reopen(descriptor, PURPOSE).map_err(|error| {
        Status::InvalidValue.because(format_args!("descriptor {descriptor} is not an exported pool: {error}"))
    })?;
    let read = |offset| {
        let mut entry = Entry::default();
        file.read_exact_at(entry.as_flattened_mut(), offset).ok()?;
        let [unique_id, flags] = entry.map(u64::from_le_bytes);
        Some((Runtime::get().devices().iter().find(|it| it.description().unique_id == unique_id), flags as u32))
    };
    let mut entries = (0..).step_by(size_of::<Entry>()).map_while(read);
    let handle = Pool::create(entries.next().and_then(|(owner, _)| owner).unwrap_or(fallback), 0, true);
    let pool = handle.get()?;
    // A device that cannot reach the pool here only goes without access.
    entries.for_each(|(device, flags)| drop(device.map(|device| pool.grant(device, flags))));
    Ok(handle)
}
