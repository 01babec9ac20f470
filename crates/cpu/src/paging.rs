//! Virtual memory management, and sharing with other processes: both map files that lie in memory.

use std::{
    io,
    os::{
        fd::{OwnedFd, RawFd},
        unix::fs::FileExt,
    },
    slice,
};

use anyhip_device::{Access, Address, Claim, Error, Pages, Paging, Result, SharedFile};

use crate::{
    device::{Charge, CpuDevice},
    fault,
    mapping::{self, HUGE_PAGE, Mapping},
};

const PURPOSE: &str = "pages";
const SMALL_PAGE: u64 = 4 << 10;

fn claim(mapping: Mapping) -> Claim {
    Claim::new(Address(mapping.addresses().start), move || drop(mapping))
}

struct FilePages {
    /// Holds the pages, so that only an exportable file takes up one of the process's descriptors.
    whole: Mapping,
    file: Option<SharedFile>,
    _charge: Option<Charge>,
}

impl Pages for FilePages {
    fn map(&self, Address(start): Address, bytes: u64) -> Result<Claim> {
        let size = self.whole.addresses().count();
        if bytes > size as u64 {
            return Err(Error::System(format!("the memory has only {size} bytes")));
        }
        // SAFETY: the runtime has reserved the addresses for this mapping, and keeps them until the claim is dropped.
        unsafe { self.whole.alias(start..start + bytes) }?;
        // SAFETY: as above.
        let unmap = move || _ = unsafe { mapping::replace(start..start + bytes, None, Access::None) };
        Ok(Claim::new(Address(start), unmap))
    }

    fn export(&self) -> Result<OwnedFd> {
        let file = self.file.as_ref().ok_or_else(|| Error::Unsupported("the memory is not exportable".into()))?;
        Ok(file.try_clone()?.into())
    }
}

/// Writes only the stretches that are not zero, so pages that the program never touched go on costing nothing.
fn write_sparsely(contents: &[u8], file: &SharedFile) -> io::Result<()> {
    const ZEROS: &[u8] = &[0; 64 << 10];
    file.set_len(contents.len() as u64)?;
    let stretches = (0..).step_by(ZEROS.len()).zip(contents.chunks(ZEROS.len()));
    stretches.filter(|(_, part)| !ZEROS.starts_with(part)).try_for_each(|(at, part)| file.write_all_at(part, at))
}

impl Paging for CpuDevice {
    /// The runtime's blocks are aligned to small pages only, so on a system with larger ones it must share whole slabs.
    fn page_bytes(&self) -> u64 {
        if rustix::param::page_size() as u64 == SMALL_PAGE { SMALL_PAGE } else { HUGE_PAGE }
    }

    fn reserve(&self, bytes: u64, alignment: u64, hint: Address) -> Result<Claim> {
        let at_hint = Mapping::reserve_near(hint.0, bytes).ok().filter(|it| it.addresses().start % alignment == 0);
        let mapping =
            at_hint.or_else(|| Mapping::reserve(bytes + alignment).ok()).ok_or(Error::OutOfMemory { bytes })?;
        Ok(Claim::new(Address(mapping.addresses().start.next_multiple_of(alignment)), move || drop(mapping)))
    }

    fn create_pages(&self, bytes: u64, exportable: bool) -> Result<Box<dyn Pages>> {
        let (charge, file) = (self.charge(bytes)?, SharedFile::create(PURPOSE)?);
        file.set_len(bytes)?;
        let whole = Mapping::of_file(&file, Access::None).map_err(|_| Error::OutOfMemory { bytes })?;
        Ok(Box::new(FilePages { whole, file: exportable.then_some(file), _charge: Some(charge) }))
    }

    fn import_pages(&self, descriptor: RawFd) -> Result<Box<dyn Pages>> {
        let file = SharedFile::reopen(descriptor, PURPOSE)?;
        Ok(Box::new(FilePages { whole: Mapping::of_file(&file, Access::None)?, file: Some(file), _charge: None }))
    }

    fn set_access(&self, Address(start): Address, bytes: u64, access: Access) -> Result<()> {
        // SAFETY: the range is one of the runtime's mappings.
        Ok(unsafe { mapping::protect(start..start + bytes, access) }?)
    }

    /// Device memory starts out private, which lets it have huge pages. This moves it into the file, in place.
    fn share(&self, address: Address, bytes: u64, file: &SharedFile) -> Result<Claim> {
        let range = move || address.0..address.0 + bytes;
        // SAFETY: the range is allocated until the claim is dropped, and nothing can write it while it is read.
        let (moved, retried) = fault::holding_writers(range(), || unsafe {
            mapping::protect(range(), Access::Read)?;
            write_sparsely(slice::from_raw_parts(address.as_ptr(), bytes as usize), file)
                .and_then(|()| mapping::replace(range(), Some(file), Access::ReadWrite))
                .inspect_err(|_| _ = mapping::protect(range(), Access::ReadWrite))
        });
        moved?;
        Ok(Claim::new(address, move || {
            // SAFETY: as above.
            _ = unsafe { mapping::replace(range(), None, Access::ReadWrite) };
            drop(retried);
        }))
    }

    fn attach(&self, file: &SharedFile, bytes: u64) -> Result<Claim> {
        if file.metadata()?.len() < bytes {
            return Err(Error::System("the shared memory is smaller than its handle says".into()));
        }
        Ok(claim(Mapping::of_file(file, Access::ReadWrite)?))
    }
}
