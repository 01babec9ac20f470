//! Clang's offload bundle: one code object for each GPU that a program was built for.

use std::io::{self, BufRead, Read};

use bytes::Bytes;

use crate::{CodeObject, Error, Result, Target, compressed, elf, limits};

pub(crate) const MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";

/// A plain or compressed bundle, or a bare code object seen as a bundle of one.
#[derive(Clone)]
pub struct Bundle {
    bytes: Bytes,
    compression: Option<compressed::Header>,
    entries: Vec<Entry>,
}

/// One code object in a bundle.
#[derive(Clone, Debug)]
pub struct Entry {
    /// The GPU as the bundle spells it, such as `gfx90a:xnack-`.
    pub name: String,
    /// `None` for a GPU that this crate does not know.
    pub target: Option<Target>,
    /// Bytes in the code object, after decompression.
    pub size: u64,
    offset: u64,
}

impl Bundle {
    /// Reads the table of contents. Bytes after the end of the bundle are ignored.
    pub fn parse(bytes: impl Into<Bytes>) -> Result<Self> {
        let mut bytes = bytes.into();
        let mut compression = None;
        let entries = match Format::of(&mut &bytes[..])? {
            Format::Elf => {
                let target = elf::identify(&bytes)?.target;
                vec![Entry { name: target.to_string(), target: Some(target), size: bytes.len() as u64, offset: 0 }]
            }
            Format::Plain => {
                let (entries, end) = contents(&mut &bytes[..])?;
                bytes = first(&bytes, end)?;
                entries
            }
            Format::Compressed => {
                let header = compressed::Header::read(&mut &bytes[..])?;
                bytes = first(&bytes, header.total_bytes.unwrap_or(bytes.len() as u64))?;
                limits::check_expansion(header.plain_bytes, bytes.len() as u64)?;
                compression = Some(header);
                contents(&mut header.decoder(&bytes[header.length..])?)?.0
            }
        };
        Ok(Self { bytes, compression, entries })
    }

    /// The entries that hold AMD GPU code.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// The known targets that the bundle has code for.
    pub fn targets(&self) -> impl Iterator<Item = Target> {
        self.entries.iter().filter_map(|entry| entry.target)
    }

    pub fn is_compressed(&self) -> bool {
        self.compression.is_some()
    }

    /// The entry that suits `device` best: its own processor before a generic one, and the first among equals.
    pub fn select(&self, device: Target) -> Result<&Entry> {
        let fitting = self.entries.iter().rev().filter_map(|entry| Some((entry.target?.fit(device)?, entry)));
        fitting.max_by_key(|&(fit, _)| fit).map(|(_, entry)| entry).ok_or_else(|| Error::NoCodeFor {
            device,
            available: self.entries.iter().map(|entry| entry.name.clone()).collect(),
        })
    }

    /// Opens one of this bundle's entries. Of a compressed bundle, only that entry stays in memory.
    pub fn open(&self, entry: &Entry) -> Result<CodeObject> {
        CodeObject::parse(match &self.compression {
            Some(header) => header.extract(&self.bytes[header.length..], entry.offset, entry.size)?.into(),
            None => first(&self.bytes, entry.offset + entry.size)?.slice(entry.offset as usize..),
        })
    }

    /// Opens the entry that suits `device` best.
    pub fn open_for(&self, device: Target) -> Result<CodeObject> {
        self.open(self.select(device)?)
    }
}

/// Works out the length of a bundle or code object that is known only by its address.
///
/// `prefix(n)` gives the first `n` bytes, or fewer if there are no more. It is asked only for bytes that the headers
/// already read say are there.
pub fn container_length<'a>(prefix: impl Fn(usize) -> &'a [u8]) -> Result<usize> {
    let from_start = || Unbounded { prefix: &prefix, position: 0 };
    let length = match Format::of(&mut from_start())? {
        Format::Elf => elf::length(&prefix)?,
        Format::Plain => contents(&mut from_start())?.1,
        Format::Compressed => {
            let mut reader = from_start();
            let header = compressed::Header::read(&mut reader)?;
            match header.total_bytes {
                Some(total) => total,
                None => {
                    header.skip_stream(&mut reader)?;
                    reader.position as u64
                }
            }
        }
    };
    limits::check("the size of a bundle or code object", length, limits::CONTAINER_BYTES)
}

enum Format {
    Elf,
    Plain,
    Compressed,
}

impl Format {
    fn of(reader: &mut impl Read) -> Result<Self> {
        match &field(reader).map_err(|_| Error::NotGpuCode)? {
            b"\x7fELF" => Ok(Self::Elf),
            b"__CL" => Ok(Self::Plain),
            compressed::MAGIC => Ok(Self::Compressed),
            _ => Err(Error::NotGpuCode),
        }
    }
}

/// Reads a plain bundle's table: its GPU entries, and where the bundle ends.
fn contents(reader: &mut impl Read) -> Result<(Vec<Entry>, u64)> {
    if field::<24>(reader)? != MAGIC {
        return Err(Error::NotGpuCode);
    }
    let number = |reader: &mut _, what, limit| limits::check(what, u64::from_le_bytes(field(reader)?), limit);
    let mut entries = Vec::new();
    let (mut table_end, mut end) = (32, 0);
    for _ in 0..number(reader, "the number of entries in a bundle", limits::BUNDLE_ENTRIES)? {
        let offset = number(reader, "the offset of a bundle's entry", limits::CONTAINER_BYTES)? as u64;
        let size = number(reader, "the size of a bundle's entry", limits::CONTAINER_BYTES)? as u64;
        let mut id = vec![0; number(reader, "the length of a bundle entry's name", limits::ENTRY_ID_BYTES)?];
        reader.read_exact(&mut id).map_err(damaged)?;
        table_end += 24 + id.len() as u64;
        if size == 0 {
            continue;
        }
        end = end.max(offset + size);
        // An id is kind-arch-vendor-os-environment-target. Old compilers leave the empty environment out.
        if let Some((_, name)) = String::from_utf8_lossy(&id).split_once("-amd-amdhsa-") {
            let name = name.trim_start_matches("unknown").trim_start_matches('-');
            entries.push(Entry { name: name.into(), target: name.parse().ok(), size, offset });
        }
    }
    Ok((entries, end.max(table_end)))
}

fn first(bytes: &Bytes, length: u64) -> Result<Bytes> {
    if length > bytes.len() as u64 {
        return Err(Error::damaged("bundle", format_args!("it claims {length} bytes and has {}", bytes.len())));
    }
    Ok(bytes.slice(..length as usize))
}

pub(crate) fn field<const N: usize>(reader: &mut impl Read) -> Result<[u8; N]> {
    let mut bytes = [0; N];
    reader.read_exact(&mut bytes).map_err(damaged)?;
    Ok(bytes)
}

pub(crate) fn damaged(error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => Error::damaged("bundle", "it is cut short"),
        io::ErrorKind::OutOfMemory => Error::OutOfMemory,
        _ => Error::damaged("bundle", error),
    }
}

/// Reads memory whose end is unknown, and so never reads ahead.
struct Unbounded<'f, 'a> {
    prefix: &'f dyn Fn(usize) -> &'a [u8],
    position: usize,
}

impl<'a> Unbounded<'_, 'a> {
    fn peek(&self, count: usize) -> &'a [u8] {
        (self.prefix)(self.position + count).get(self.position..).unwrap_or_default()
    }
}

impl Read for Unbounded<'_, '_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.peek(buffer.len()).read(buffer)?;
        self.position += count;
        Ok(count)
    }
}

impl BufRead for Unbounded<'_, '_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        Ok(self.peek(1))
    }

    fn consume(&mut self, count: usize) {
        self.position += count;
    }
}
