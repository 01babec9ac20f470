//! A range of addresses that the process owns. Its pages cost nothing until they are touched.

use std::{ffi::c_void, fs::File, io, ops::Range, ptr};

use anyhip_device::Access;
use rustix::mm::{self, Advice, MapFlags, MprotectFlags, MremapFlags, ProtFlags};

/// The size of a transparent huge page, and a multiple of every page size.
pub const HUGE_PAGE: u64 = 2 << 20;

pub struct Mapping(Range<u64>);

fn raw(range: &Range<u64>) -> (*mut c_void, usize) {
    (ptr::with_exposed_provenance_mut(range.start as usize), (range.end - range.start) as usize)
}

fn protection(access: Access) -> ProtFlags {
    match access {
        Access::None => ProtFlags::empty(),
        Access::Read => ProtFlags::READ,
        Access::ReadWrite => ProtFlags::READ | ProtFlags::WRITE,
    }
}

/// Maps the start of a file, or else zeros that are the process's own.
///
/// # Safety
/// As for [`replace`], if the flags say `FIXED`.
unsafe fn map(range: Range<u64>, file: Option<&File>, access: Access, flags: MapFlags) -> io::Result<Range<u64>> {
    let ((start, bytes), protection) = (raw(&range), protection(access));
    // SAFETY: by the caller's word, or else the system chooses an unused range.
    let start = unsafe {
        match file {
            Some(file) => mm::mmap(start, bytes, protection, flags | MapFlags::SHARED, file, 0),
            None => mm::mmap_anonymous(start, bytes, protection, flags | MapFlags::PRIVATE | MapFlags::NORESERVE),
        }
    };
    let start = start?.expose_provenance() as u64;
    Ok(start..start + bytes as u64)
}

/// Puts the start of a file, or else zeros, in place of whole pages.
///
/// # Safety
/// The pages are the caller's, and nothing holds a reference into them.
pub unsafe fn replace(range: Range<u64>, file: Option<&File>, access: Access) -> io::Result<()> {
    // SAFETY: by the caller's word.
    unsafe { map(range, file, access, MapFlags::FIXED) }.map(drop)
}

/// # Safety
/// As for [`replace`].
pub unsafe fn protect(range: Range<u64>, access: Access) -> io::Result<()> {
    let (start, bytes) = raw(&range);
    // SAFETY: by the caller's word.
    Ok(unsafe { mm::mprotect(start, bytes, MprotectFlags::from_bits_retain(protection(access).bits())) }?)
}

impl Mapping {
    /// Any access faults until its part is [opened](Self::open).
    pub fn reserve(bytes: u64) -> io::Result<Self> {
        Self::reserve_near(0, bytes)
    }

    /// It starts at `hint` if there is room there.
    pub fn reserve_near(hint: u64, bytes: u64) -> io::Result<Self> {
        let range = hint.checked_add(bytes).map_or(0..bytes, |end| hint..end);
        // SAFETY: the place is not fixed.
        unsafe { map(range, None, Access::None, MapFlags::empty()) }.map(Self)
    }

    pub fn of_file(file: &File, access: Access) -> io::Result<Self> {
        // SAFETY: the place is not fixed.
        unsafe { map(0..file.metadata()?.len(), Some(file), access, MapFlags::empty()) }.map(Self)
    }

    pub fn addresses(&self) -> Range<u64> {
        self.0.clone()
    }

    fn part(&self, part: Range<u64>) -> Range<u64> {
        assert!(self.0.start <= part.start && part.start <= part.end && part.end <= self.0.end);
        part
    }

    /// Makes whole pages readable and writable.
    pub fn open(&self, part: Range<u64>) -> io::Result<()> {
        // SAFETY: the pages are this mapping's.
        unsafe { protect(self.part(part), Access::ReadWrite) }
    }

    /// Shows the first pages of a mapped file at other addresses too, with the same access.
    ///
    /// # Safety
    /// As for [`replace`].
    pub unsafe fn alias(&self, at: Range<u64>) -> io::Result<()> {
        let ((from, _), (to, bytes)) = (raw(&self.0), raw(&at));
        // SAFETY: by the caller's word. An old size of zero leaves this mapping where it is.
        unsafe { mm::mremap_fixed(from, 0, bytes, MremapFlags::MAYMOVE, to) }?;
        Ok(())
    }

    /// Only a hint: a system without huge pages refuses it.
    pub fn prefer_huge_pages(&self, part: Range<u64>) {
        let (start, bytes) = raw(&self.part(part));
        // SAFETY: the advice leaves the contents as they are.
        _ = unsafe { mm::madvise(start, bytes, Advice::LinuxHugepage) };
    }

    /// Gives the pages back to the system. They fault again, and are zero when next opened.
    pub fn close(&self, part: Range<u64>) -> io::Result<()> {
        // SAFETY: the pages are this mapping's, and it hands out addresses, never references.
        unsafe { replace(self.part(part), None, Access::None) }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        let (start, bytes) = raw(&self.0);
        // SAFETY: as for closing.
        _ = unsafe { mm::munmap(start, bytes) };
    }
}
