//! A file in memory that other processes can open.
//!
//! It has no name in any folder, so it goes with its last user and nothing is left after a crash. Another process opens
//! it through `/proc`, which Linux allows only to those that may read the owner's memory.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::ops::Deref;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};

use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, memfd_create};

pub struct SharedFile {
    file: File,
    key: u64,
}

/// Where a [`SharedFile`] is, for as long as that process keeps it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileName {
    pub process: u32,
    pub descriptor: RawFd,
    /// Tells the file from a later one with the same descriptor.
    pub key: u64,
}

/// The key of the file that a link in `/proc` leads to, if it is for that purpose. This opens nothing.
fn key_at(link: &str, purpose: &str) -> io::Result<u64> {
    let target = fs::read_link(link)?;
    let digits = target.to_str().and_then(|target| target.split_once(&format!("memfd:anyhip-{purpose}-"))?.1.get(..16));
    let key = digits.and_then(|digits| u64::from_str_radix(digits, 16).ok());
    key.ok_or_else(|| io::Error::new(io::ErrorKind::NotFound, "the descriptor is of some other file"))
}

fn own_link(descriptor: RawFd) -> String {
    format!("/proc/self/fd/{descriptor}")
}

impl SharedFile {
    /// It is empty, and can only grow: a mapping of it never loses its pages.
    pub fn create(purpose: &str) -> io::Result<Self> {
        let key = RandomState::new().hash_one(std::process::id());
        let file =
            memfd_create(format!("anyhip-{purpose}-{key:016x}"), MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
        fcntl_add_seals(&file, SealFlags::SHRINK)?;
        Ok(Self { file: file.into(), key })
    }

    pub fn name(&self) -> FileName {
        FileName { process: std::process::id(), descriptor: self.file.as_raw_fd(), key: self.key }
    }

    /// Fails with `NotFound` if that process has ended or has dropped the file.
    pub fn open(name: FileName, purpose: &str) -> io::Result<Self> {
        let file = Self::at(&format!("/proc/{}/fd/{}", name.process, name.descriptor), purpose)?;
        (file.key == name.key).then_some(file).ok_or(io::ErrorKind::NotFound.into())
    }

    /// Opens the file behind a descriptor that the program has, and leaves that one alone.
    pub fn reopen(descriptor: RawFd, purpose: &str) -> io::Result<Self> {
        Self::at(&own_link(descriptor), purpose)
    }

    fn at(link: &str, purpose: &str) -> io::Result<Self> {
        // Opening a pipe or a device could block or have effects, and the descriptor may be reused at any time.
        key_at(link, purpose)?;
        let file = File::options().read(true).write(true).open(link)?;
        Ok(Self { key: key_at(&own_link(file.as_raw_fd()), purpose)?, file })
    }
}

impl Deref for SharedFile {
    type Target = File;

    fn deref(&self) -> &File {
        &self.file
    }
}

impl From<SharedFile> for OwnedFd {
    fn from(shared: SharedFile) -> Self {
        shared.file.into()
    }
}

#[test]
fn a_name_opens_only_the_file_that_it_was_given_for() {
    use std::os::unix::fs::FileExt;

    let file = SharedFile::create("test").unwrap();
    file.write_all_at(b"x", 9).unwrap();
    let name = file.name();
    assert_eq!(SharedFile::open(name, "test").unwrap().metadata().unwrap().len(), 10);
    assert!(file.set_len(1).is_err());
    assert!(SharedFile::open(name, "other").is_err());
    assert!(SharedFile::open(FileName { key: !name.key, ..name }, "test").is_err());
    assert!(SharedFile::open(FileName { descriptor: 2, ..name }, "test").is_err());
    drop(file);
    assert!(SharedFile::open(name, "test").is_err());
}
