//! The checker's own mappings.

use std::{io, marker::PhantomData, ops::Deref, ptr};

use rustix::mm::{self, Advice, MapFlags, MprotectFlags, MremapFlags, ProtFlags};

/// A smaller mapping would cost more memory in huge pages than it gains in speed.
const HUGE_BYTES: usize = 16 << 20;

/// An array whose pages cost nothing until they are written.
pub struct Zeroed<T> {
    start: usize,
    count: usize,
    entries: PhantomData<T>,
}

impl<T> Zeroed<T> {
    /// # Safety
    /// Zeros are a valid `T`.
    pub unsafe fn new(count: usize) -> io::Result<Self> {
        let array = Self::map(count, MapFlags::PRIVATE)?;
        if array.bytes() >= HUGE_BYTES {
            // SAFETY: the advice leaves the contents as they are.
            _ = unsafe { mm::madvise(array.pointer(), array.bytes(), Advice::LinuxHugepage) };
        }
        Ok(array)
    }

    fn map(count: usize, flags: MapFlags) -> io::Result<Self> {
        let (bytes, access) = (count * size_of::<T>(), ProtFlags::READ | ProtFlags::WRITE);
        // SAFETY: the system chooses an unused range.
        let start = unsafe { mm::mmap_anonymous(ptr::null_mut(), bytes, access, flags | MapFlags::NORESERVE) }?;
        Ok(Self { start: start.expose_provenance(), count, entries: PhantomData })
    }

    fn pointer<U>(&self) -> *mut U {
        ptr::with_exposed_provenance_mut(self.start)
    }

    fn bytes(&self) -> usize {
        self.count * size_of::<T>()
    }
}

impl<T> Deref for Zeroed<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: the mapping is this long, and its maker has vouched for zeros.
        unsafe { std::slice::from_raw_parts(self.pointer(), self.count) }
    }
}

impl<T> Drop for Zeroed<T> {
    fn drop(&mut self) {
        // SAFETY: the pages are this array's.
        _ = unsafe { mm::munmap(self.pointer(), self.bytes()) };
    }
}

/// A second address for device memory. Kernels and copies use this one, so the program's own can fault on the host.
pub struct Alias {
    pages: Zeroed<u8>,
    public: u64,
}

impl Alias {
    /// # Safety
    /// The pages at `public` are the caller's to replace.
    pub unsafe fn hide(public: u64, bytes: usize) -> io::Result<Self> {
        let (pages, place) = (Zeroed::map(bytes, MapFlags::SHARED)?, ptr::with_exposed_provenance_mut(public as usize));
        // SAFETY: with no old size, this maps the same pages again.
        unsafe {
            mm::mremap_fixed(pages.pointer(), 0, bytes, MremapFlags::MAYMOVE, place)?;
            mm::mprotect(place, bytes, MprotectFlags::empty())?;
        }
        Ok(Self { pages, public })
    }

    /// What is added to a public address.
    pub fn distance(&self) -> u64 {
        (self.pages.start as u64).wrapping_sub(self.public)
    }

    /// Lets the host use the public address.
    ///
    /// # Safety
    /// The memory has not been freed.
    pub unsafe fn reveal(&self) -> bool {
        let place = ptr::with_exposed_provenance_mut(self.public as usize);
        // SAFETY: the pages are still the allocation's.
        unsafe { mm::mprotect(place, self.pages.bytes(), MprotectFlags::READ | MprotectFlags::WRITE) }.is_ok()
    }
}
