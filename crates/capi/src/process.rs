//! The runtime's dealings with the C side of the process: exit, fork, stdio and mapped files.

use std::cell::Cell;
use std::ffi::{CStr, OsStr, c_int, c_void};
use std::fs::File;
use std::io;
use std::ops::Deref;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::atomic::AtomicU32;

use anyhip_device::Address;
use anyhip_runtime::{Conversion, Host, Output, Runtime, SharedWords, limits};
use rustix::mm::{self, MapFlags, ProtFlags};

pub struct Process;

thread_local! {
    static UNFLUSHED: Cell<bool> = const { Cell::new(false) };
}

unsafe extern "C" {
    static stdout: *mut libc::FILE;
    static stderr: *mut libc::FILE;
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

extern "C" fn exiting(_status: c_int, _: *mut c_void) {
    // A panic has printed its message, and the process is ending anyway.
    let _ = std::panic::catch_unwind(Runtime::exiting);
}

/// The loader runs this after the destructors of the program and of the libraries that use HIP.
#[used]
#[unsafe(link_section = ".fini_array")]
static LAST: extern "C" fn() = last;

extern "C" fn last() {
    let _ = std::panic::catch_unwind(anyhip_check::finish);
}

extern "C" fn forked() {
    Runtime::forked();
}

/// The file that is mapped at an address, and where that mapping ends. The loader knows too, but asking it takes a lock
/// that is held while libraries' constructors launch kernels.
pub fn file_mapped_at(address: Address) -> Option<(PathBuf, Address)> {
    std::fs::read("/proc/self/maps").ok()?.split(|&byte| byte == b'\n').find_map(|line| {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let (start, end) = str::from_utf8(fields.next()?).ok()?.split_once('-')?;
        let [start, end] = [start, end].map(|digits| u64::from_str_radix(digits, 16).ok().map(Address));
        let path = fields.nth(4).filter(|_| (start..end).contains(&Some(address)))?;
        Some((OsStr::from_bytes(path.trim_ascii_start()).into(), end?))
    })
}

struct MappedWords(&'static [AtomicU32]);

impl Deref for MappedWords {
    type Target = [AtomicU32];

    fn deref(&self) -> &[AtomicU32] {
        self.0
    }
}

impl Drop for MappedWords {
    fn drop(&mut self) {
        // SAFETY: the words are lent only for as long as `self` lives.
        let _ = unsafe { mm::munmap(self.0.as_ptr().cast_mut().cast(), size_of_val(self.0)) };
    }
}

/// Whether every page of a range is in the process's address space.
pub fn is_mapped(address: Address, bytes: u64) -> bool {
    // SAFETY: neither call touches memory. Linux answers `MS_ASYNC` by looking for holes, and does nothing else.
    unsafe {
        let before = address.0 % libc::sysconf(libc::_SC_PAGESIZE) as u64;
        libc::msync(Address(address.0 - before).as_ptr(), bytes.saturating_add(before) as usize, libc::MS_ASYNC) == 0
    }
}

impl Host for Process {
    fn started(&self) {
        // SAFETY: the library is never unloaded, so the handlers stay valid. Being registered after the drivers have
        // started, ours runs before theirs.
        unsafe {
            on_exit(exiting, std::ptr::null_mut());
            libc::pthread_atfork(None, None, Some(forked));
        }
    }

    fn format(&self, specification: &CStr, value: Conversion<'_>, text: &mut Vec<u8>) {
        let print = |buffer: &mut [u8]| {
            let (to, room, format) = (buffer.as_mut_ptr().cast(), buffer.len(), specification.as_ptr());
            // SAFETY: the format has one conversion, of this value's type, and the buffer has that room.
            unsafe {
                match value {
                    Conversion::Integer(value) => libc::snprintf(to, room, format, value),
                    Conversion::Float(value) => libc::snprintf(to, room, format, value),
                    Conversion::Text(value) => libc::snprintf(to, room, format, value.as_ptr()),
                }
            }
        };
        let (start, length) = (text.len(), usize::try_from(print(&mut [])).unwrap_or(0).min(limits::PRINTF_BYTES));
        text.resize(start + length + 1, 0);
        print(&mut text[start..]);
        text.pop();
    }

    fn print(&self, output: Output, text: &[u8]) {
        // SAFETY: the standard streams are valid and do their own locking.
        unsafe {
            let stream = if output == Output::Stderr { stderr } else { stdout };
            libc::fwrite(text.as_ptr().cast(), 1, text.len(), stream);
        }
        UNFLUSHED.set(true);
    }

    fn flush(&self) {
        if UNFLUSHED.replace(false) {
            // SAFETY: as for printing.
            unsafe {
                libc::fflush(stdout);
                libc::fflush(stderr);
            }
        }
    }

    fn map(&self, file: &File) -> io::Result<SharedWords> {
        let (bytes, protection) = (file.metadata()?.len() as usize, ProtFlags::READ | ProtFlags::WRITE);
        // SAFETY: the system chooses an unused range, the file keeps its pages, and any bits are atomic words.
        Ok(Box::new(MappedWords(unsafe {
            let start = mm::mmap(std::ptr::null_mut(), bytes, protection, MapFlags::SHARED, file, 0)?;
            std::slice::from_raw_parts(start.cast(), bytes / size_of::<AtomicU32>())
        })))
    }

    fn call(&self, function: Address, input: &[u64]) -> [u64; 2] {
        type Function = unsafe extern "C" fn(*mut u64, *const u64);
        let mut output = [0; 2];
        // SAFETY: the program's kernel names one of the program's functions, of the type that the service fixes.
        unsafe {
            if let Some(function) = std::mem::transmute::<*mut (), Option<Function>>(function.as_ptr()) {
                function(output.as_mut_ptr(), input.as_ptr());
            }
        }
        output
    }
}
