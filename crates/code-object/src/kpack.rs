//! ROCm's kpack format. A library keeps only a marker where its bundles were, and the code objects lie in archives, so
//! that each GPU's can be installed apart.

use std::io::{self, Read, Seek, SeekFrom};

use bytes::Bytes;
use rustc_hash::FxHashMap;

use crate::{Error, Result, Target, limits, message_pack::Cursor};

const MAGIC: &[u8; 4] = b"KPAK";

/// What a library has in place of its bundles.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Marker {
    /// The library's name in the archives.
    pub name: String,
    /// Relative to the library's folder.
    pub search_paths: Vec<String>,
}

impl Marker {
    /// Bytes after its end are ignored.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let mut marker = Self::default();
        let read = Cursor(bytes).map(|key, value| match key {
            "kernel_name" => value.text().map(|name| marker.name = name.into()),
            "kpack_search_paths" => value.array(|path| path.text().map(|path| marker.search_paths.push(path.into()))),
            _ => value.skip(),
        });
        read.map(|()| marker).map_err(|error| error.within("kpack marker"))
    }
}

/// An archive's index. The code objects stay in the file until they are asked for.
#[derive(Default)]
pub struct Archive {
    /// For each bundle's name, the code objects of the GPUs that this crate knows.
    contents: FxHashMap<Box<str>, Vec<Item>>,
    /// The offset and the stored size of each code object.
    blobs: Vec<(u64, u64)>,
    compressed: bool,
}

struct Item {
    target: Target,
    blob: u64,
    plain_bytes: u64,
}

fn damaged(cause: impl ToString) -> Error {
    Error::damaged("kpack archive", cause)
}

fn unreadable(error: io::Error) -> Error {
    crate::bundle::damaged(error).within("kpack archive")
}

fn field<const N: usize>(file: &mut impl Read) -> Result<[u8; N]> {
    crate::bundle::field(file).map_err(|error| error.within("kpack archive"))
}

/// The values of two keys of a map.
fn two_numbers(map: &mut Cursor<'_>, keys: [&str; 2]) -> Result<(u64, u64)> {
    let mut numbers = [None; 2];
    map.map(|key, value| match keys.iter().position(|&wanted| wanted == key) {
        Some(position) => value.large_number().map(|number| numbers[position] = Some(number)),
        None => value.skip(),
    })?;
    numbers[0].zip(numbers[1]).ok_or_else(|| damaged(format_args!("an entry lacks one of {keys:?}")))
}

impl Archive {
    pub fn parse(file: &mut (impl Read + Seek)) -> Result<Self> {
        if field(file)? != *MAGIC {
            return Err(damaged("it does not start with KPAK"));
        }
        let version = u32::from_le_bytes(field(file)?);
        if version != 1 {
            return Err(Error::Unsupported(format!("kpack archive version {version}")));
        }
        let (index_at, end) = (u64::from_le_bytes(field(file)?), file.seek(SeekFrom::End(0)).map_err(damaged)?);
        limits::check("the size of a kpack archive's index", end.saturating_sub(index_at), limits::INDEX_BYTES)?;
        let mut index = Vec::new();
        file.seek(SeekFrom::Start(index_at)).and_then(|_| file.read_to_end(&mut index)).map_err(unreadable)?;

        let (mut archive, mut frames_at) = (Self::default(), 0);
        let read = Cursor(&index).map(|key, value| match key {
            "compression_scheme" => match value.text()? {
                scheme @ ("none" | "zstd-per-kernel") => {
                    archive.compressed = scheme != "none";
                    Ok(())
                }
                other => Err(Error::Unsupported(format!("kpack compression {other:?}"))),
            },
            "zstd_offset" => value.large_number().map(|offset| frames_at = offset),
            "blobs" => value.array(|blob| two_numbers(blob, ["offset", "size"]).map(|blob| archive.blobs.push(blob))),
            "toc" => value.map(|name, targets| archive.read_items(name, targets)),
            _ => value.skip(),
        });
        read.map_err(|error| error.within("kpack archive"))?;
        if archive.compressed {
            archive.blobs = frames(file, frames_at)?;
        }
        Ok(archive)
    }

    fn read_items(&mut self, name: &str, targets: &mut Cursor<'_>) -> Result<()> {
        let items = self.contents.entry(name.into()).or_default();
        targets.map(|target, item| {
            let (blob, plain_bytes) = two_numbers(item, ["ordinal", "original_size"])?;
            limits::check("the size of a code object", plain_bytes, limits::CONTAINER_BYTES)?;
            items.extend(target.parse().map(|target| Item { target, blob, plain_bytes }));
            Ok(())
        })
    }

    /// The targets for which it has the bundle of this name.
    pub fn targets(&self, name: &str) -> impl Iterator<Item = Target> {
        self.contents.get(name).into_iter().flatten().map(|item| item.target)
    }

    /// Reads a code object out of the file that this is the index of. The buffer grows with what the file gives, not
    /// with what the index claims.
    pub fn extract(&self, file: &mut (impl Read + Seek), name: &str, target: Target) -> Result<Bytes> {
        let item = self.contents.get(name).into_iter().flatten().find(|item| item.target == target);
        let found = item.and_then(|item| Some((item.plain_bytes, *self.blobs.get(item.blob as usize)?)));
        let (plain_bytes, (offset, bytes)) = found.ok_or_else(|| damaged(format_args!("{name:?} has no data")))?;
        let end = file.seek(SeekFrom::End(0)).map_err(damaged)?;
        limits::check_expansion(plain_bytes, bytes.min(end.saturating_sub(offset)))?;
        let mut plain = Vec::new();
        let mut read = || -> io::Result<_> {
            file.seek(SeekFrom::Start(offset))?;
            let stored = file.by_ref().take(bytes);
            let decoder: Box<dyn Read> =
                if self.compressed { Box::new(zstd::Decoder::new(stored)?) } else { Box::new(stored) };
            decoder.take(plain_bytes).read_to_end(&mut plain)
        };
        if read().map_err(unreadable)? as u64 != plain_bytes {
            return Err(damaged(format_args!("{name:?} is cut short")));
        }
        Ok(plain.into())
    }
}

/// Finds the compressed frames: a count, then each frame after its length.
fn frames(file: &mut (impl Read + Seek), mut offset: u64) -> Result<Vec<(u64, u64)>> {
    let mut number = |at: &mut u64| {
        file.seek(SeekFrom::Start(*at)).map_err(damaged)?;
        field(file).map(|bytes| u64::from(u32::from_le_bytes(bytes))).inspect(|_| *at += 4)
    };
    let count =
        limits::check("the number of code objects in a kpack archive", number(&mut offset)?, limits::ARCHIVE_ENTRIES)?;
    let next = |_| {
        let bytes = number(&mut offset)?;
        offset += bytes;
        Ok((offset - bytes, bytes))
    };
    (0..count).map(next).collect()
}
