//! A range of addresses that the process owns. Its pages cost nothing until they are touched.

use std::{io, ops::Range, ptr};

use rustix::mm::{self, Advice, MapFlags, MprotectFlags, ProtFlags};

/// The size of a transparent huge page, and a multiple of every page size.
pub const HUGE_PAGE: u64 = 2 << 20;

pub struct Mapping(Range<u64>);

impl Mapping {
    const FLAGS: MapFlags = MapFlags::PRIVATE.union(MapFlags::NORESERVE);

    /// Any access faults until its part is [opened](Self::open).
    pub fn reserve(bytes: u64) -> io::Result<Self> {
        // SAFETY: the system chooses an unused range.
        let start = unsafe { mm::mmap_anonymous(ptr::null_mut(), bytes as usize, ProtFlags::empty(), Self::FLAGS) }?;
        let start = start.expose_provenance() as u64;
        Ok(Self(start..start + bytes))
    }

    pub fn addresses(&self) -> Range<u64> {
        self.0.clone()
    }

    fn part(&self, part: &Range<u64>) -> (*mut std::ffi::c_void, usize) {
        assert!(self.0.start <= part.start && part.start <= part.end && part.end <= self.0.end);
        (ptr::with_exposed_provenance_mut(part.start as usize), (part.end - part.start) as usize)
    }

    /// Makes whole pages readable and writable.
    pub fn open(&self, part: Range<u64>) -> io::Result<()> {
        let (start, bytes) = self.part(&part);
        // SAFETY: the pages are this mapping's.
        Ok(unsafe { mm::mprotect(start, bytes, MprotectFlags::READ | MprotectFlags::WRITE) }?)
    }

    /// Only a hint: a system without huge pages refuses it.
    pub fn prefer_huge_pages(&self, part: Range<u64>) {
        let (start, bytes) = self.part(&part);
        // SAFETY: the advice leaves the contents as they are.
        _ = unsafe { mm::madvise(start, bytes, Advice::LinuxHugepage) };
    }

    /// Gives the pages back to the system. They fault again, and are zero when next opened.
    pub fn close(&self, part: Range<u64>) -> io::Result<()> {
        let (start, bytes) = self.part(&part);
        // SAFETY: the pages are this mapping's, and it hands out addresses, never references.
        unsafe { mm::mmap_anonymous(start, bytes, ProtFlags::empty(), Self::FLAGS | MapFlags::FIXED) }?;
        Ok(())
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        let (start, bytes) = self.part(&self.0);
        // SAFETY: as for closing.
        _ = unsafe { mm::munmap(start, bytes) };
    }
}
