//! Compiled kernels on disk.
//!
//! An entry is one file, renamed into place once whole and ending in a checksum, so processes share the cache with no
//! locks and a damaged entry is only a miss. The cache is an aid: when it cannot be read or written, kernels still run.
//!
//! An entry is code that this process runs, so nobody else may have been able to write it, or to put it where it is.

mod build_id;
#[cfg(test)]
mod tests;

use std::{
    env,
    fs::{self, DirBuilder, File, Metadata},
    hash::Hash,
    io::{self, Read, Write},
    os::fd::AsFd,
    os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
    sync::OnceLock,
    time::{Duration, SystemTime},
};

use anyhip_code_object::{CodeObject, Kernel};
use rustix::{
    fs::{CWD, Mode, OFlags},
    process::{Resource, geteuid, getrlimit},
};
use xxhash_rust::xxh3::Xxh3Default;

pub use self::build_id::write_for_library;

/// The most that the cache holds. The entries used longest ago make room for new ones.
pub const MAX_BYTES: u64 = 1 << 30;
/// Each shard is a folder with an equal part of the room, so a write lists one of them and no total is kept.
const SHARDS: u8 = 64;
/// A hit updates an entry's time no more often than this.
const TIME_GRAIN: Duration = Duration::from_secs(3600);
const CHECKSUM_BYTES: usize = size_of::<u128>();

/// Names compiled code by everything that decides it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key(u128);

impl Key {
    /// `options` is all else that the compiler is given: the variant or facts, and the processor that it writes for.
    pub fn new(code: &CodeObject, kernel: &Kernel, options: impl Hash) -> Self {
        Self::of((code.digest(), kernel.descriptor_address, &kernel.name, &kernel.neighbours, options))
    }

    /// For code that depends only on `inputs` and on this build of anyhip.
    pub fn of(inputs: impl Hash) -> Self {
        Self(hash((build_id::get(), inputs)))
    }

    fn checksum(self, payload: &[u8]) -> [u8; CHECKSUM_BYTES] {
        hash((self.0, payload)).to_le_bytes()
    }
}

fn hash(value: impl Hash) -> u128 {
    let mut hasher = Xxh3Default::new();
    value.hash(&mut hasher);
    hasher.digest128()
}

/// The first reason why this process could not store an entry.
static FAILURE: OnceLock<String> = OnceLock::new();

pub fn first_failure() -> Option<&'static str> {
    FAILURE.get().map(String::as_str)
}

/// Opens a file or folder that only this user can change. It follows no link at the end of the path.
fn open_private(from: impl AsFd, path: &Path) -> io::Result<(File, Metadata)> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::openat(from, path, flags, Mode::empty())?);
    let metadata = file.metadata()?;
    if metadata.uid() != geteuid().as_raw() || metadata.mode() & 0o022 != 0 {
        return Err(io::Error::other("other users can write to it"));
    }
    Ok((file, metadata))
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub entries: u64,
    pub bytes: u64,
}

pub struct Cache {
    folder: Option<PathBuf>,
    /// The user named the folder, and so should hear if it is of no use.
    chosen: bool,
    shard_bytes: u64,
}

impl Cache {
    /// A cache in `folder`, or in the user's cache folder. It touches no file.
    pub fn new(folder: Option<&Path>) -> Self {
        let root = match folder {
            // A shell leaves `~` alone inside quotes, as do service and container files.
            Some(folder) => match (folder.strip_prefix("~"), env::home_dir()) {
                (Ok(rest), Some(home)) => Some(home.join(rest)),
                _ => std::path::absolute(folder).ok(),
            },
            None => (env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|xdg| xdg.is_absolute()))
                .or_else(|| Some(env::home_dir()?.join(".cache")))
                .map(|caches| caches.join("anyhip")),
        };
        Self {
            folder: root.map(|root| root.join(format!("kernels-{}", geteuid().as_raw()))),
            chosen: folder.is_some(),
            shard_bytes: MAX_BYTES / u64::from(SHARDS),
        }
    }

    /// Where the entries are. `None` for a user with no home.
    pub fn folder(&self) -> Option<&Path> {
        self.folder.as_deref()
    }

    fn shard(&self, number: u8) -> Option<PathBuf> {
        Some(self.folder.as_ref()?.join(format!("{number:02x}")))
    }

    fn path(&self, key: Key) -> Option<PathBuf> {
        Some(self.shard(key.0 as u8 % SHARDS)?.join(format!("{:032x}", key.0)))
    }

    pub fn get(&self, key: Key) -> Option<Vec<u8>> {
        let (folder, path) = (self.folder()?, self.path(key)?);
        let (mut file, metadata) =
            open_private(open_private(CWD, folder).ok()?.0, path.strip_prefix(folder).ok()?).ok()?;
        if metadata.len() > self.shard_bytes {
            return None;
        }
        let mut bytes = vec![0; metadata.len() as usize];
        file.read_exact(&mut bytes).ok()?;
        let (payload, checksum) = bytes.split_last_chunk()?;
        if key.checksum(payload) != *checksum {
            return None;
        }
        if metadata.modified().is_ok_and(|time| time.elapsed().is_ok_and(|age| age > TIME_GRAIN)) {
            file.set_modified(SystemTime::now()).ok();
        }
        bytes.truncate(payload.len());
        Some(bytes)
    }

    /// Stores an entry if it can.
    pub fn put(&self, key: Key, payload: &[u8]) {
        let (Some(folder), Some(path)) = (self.folder(), self.path(key)) else { return };
        if let Err(error) = self.write(folder, &path, payload, &key.checksum(payload)) {
            let message = format!("compiled kernels are not kept in {folder:?}: {error}");
            if FAILURE.set(message.clone()).is_ok() && self.chosen {
                writeln!(io::stderr(), "anyhip: {message}").ok();
            }
        }
    }

    fn write(&self, folder: &Path, path: &Path, payload: &[u8], checksum: &[u8]) -> io::Result<()> {
        let bytes = (payload.len() + checksum.len()) as u64;
        // Writing past the process's limit on file size would kill it with SIGXFSZ.
        if bytes > self.shard_bytes || getrlimit(Resource::Fsize).current.is_some_and(|limit| bytes > limit) {
            return Ok(());
        }
        let shard = path.parent().unwrap_or(path);
        let create = |folder| DirBuilder::new().recursive(true).mode(0o700).create(folder);
        create(folder).and_then(|()| open_private(CWD, folder)).and_then(|_| create(shard))?;
        shrink(shard, self.shard_bytes - bytes);
        let writer = hash((std::process::id(), std::thread::current().id(), SystemTime::now()));
        let unfinished = path.with_extension(format!("{:08x}", writer as u32));
        let mut file = File::options().write(true).create_new(true).mode(0o600).open(&unfinished)?;
        (file.write_all(payload).and_then(|()| file.write_all(checksum)))
            .and_then(|()| fs::rename(&unfinished, path))
            .inspect_err(|_| drop(fs::remove_file(&unfinished)))
    }

    fn files(&self) -> impl Iterator<Item = (PathBuf, Metadata)> {
        let is_private = self.folder().is_some_and(|folder| open_private(CWD, folder).is_ok());
        let shards = (0..SHARDS).filter(move |_| is_private).filter_map(|number| self.shard(number));
        shards.flat_map(|shard| entries(&shard))
    }

    pub fn usage(&self) -> Usage {
        self.files()
            .fold(Usage::default(), |sum, (_, file)| Usage { entries: sum.entries + 1, bytes: sum.bytes + file.len() })
    }

    /// Removes the entries, and no other file.
    pub fn clear(&self) -> io::Result<()> {
        self.files().try_for_each(|(path, _)| match fs::remove_file(path) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
            _ => Ok(()),
        })
    }
}

/// A shard's entries, and what writers that died left unfinished. Files with other names are not ours.
fn entries(shard: &Path) -> Vec<(PathBuf, Metadata)> {
    let ours = |path: &Path| {
        let stem = path.file_stem().unwrap_or_default().as_encoded_bytes();
        stem.len() == 32 && stem.iter().all(u8::is_ascii_hexdigit)
    };
    let files = fs::read_dir(shard).into_iter().flatten().flatten();
    files.filter_map(|file| Some((file.path(), file.metadata().ok()?))).filter(|(path, _)| ours(path)).collect()
}

/// Keeps the most recently used entries that fit in `room`.
fn shrink(shard: &Path, room: u64) {
    let mut files = entries(shard);
    files.sort_by_key(|(_, file)| std::cmp::Reverse(file.modified().ok()));
    let mut kept = 0;
    for (path, file) in files {
        kept += file.len();
        if kept > room {
            fs::remove_file(path).ok();
        }
    }
}
