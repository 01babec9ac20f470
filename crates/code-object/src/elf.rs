//! A code object's ELF headers: what it is for, how long it is, and how it lies in memory.

use std::ops::Range;

use object::{
    LittleEndian as LE, elf,
    read::elf::{FileHeader, ProgramHeader, SectionHeader},
};

use crate::{Error, Result, Target, limits};

pub(crate) type Header = elf::FileHeader64<LE>;

const OS_ABI_AMDGPU_HSA: u8 = 64;
const NOTE_METADATA: u32 = 32;

pub(crate) struct Identity<'a> {
    pub header: &'a Header,
    pub target: Target,
    pub version: u8,
}

pub(crate) fn identify(bytes: &[u8]) -> Result<Identity<'_>> {
    if !bytes.starts_with(&elf::ELFMAG) {
        return Err(Error::NotGpuCode);
    }
    let header = Header::parse(bytes)?;
    if header.e_machine(LE) != elf::EM_AMDGPU || header.e_ident.os_abi.0 != OS_ABI_AMDGPU_HSA {
        return Err(Error::NotGpuCode);
    }
    let version = header.e_ident.abi_version.saturating_add(2);
    if !(4..=6).contains(&version) {
        return Err(Error::Unsupported(format!("code object version {version} (4 to 6 are)")));
    }
    if header.e_type(LE) != elf::ET_DYN {
        return Err(Error::Unsupported("a code object that has not been linked".into()));
    }
    Ok(Identity { header, target: Target::from_elf_flags(header.e_flags(LE).0)?, version })
}

/// The end of the last thing that the headers mention.
pub(crate) fn length<'a>(prefix: impl Fn(usize) -> &'a [u8]) -> Result<u64> {
    let header = identify(prefix(size_of::<Header>()))?.header;
    let table_end = |offset: u64, count: u16, size: usize| offset.saturating_add(u64::from(count) * size as u64);
    let tables = table_end(header.e_phoff.get(LE), header.e_phnum.get(LE), size_of::<elf::ProgramHeader64<LE>>())
        .max(table_end(header.e_shoff.get(LE), header.e_shnum.get(LE), size_of::<elf::SectionHeader64<LE>>()))
        .max(size_of::<Header>() as u64);
    let bytes = prefix(limits::check("the size of a code object", tables, limits::CONTAINER_BYTES)?);
    let segments = header.program_headers(LE, bytes)?.iter().map(|segment| segment.file_range(LE));
    let sections = header.section_headers(LE, bytes)?.iter().filter_map(|section| section.file_range(LE));
    Ok(segments.chain(sections).map(|(offset, size)| offset.saturating_add(size)).fold(tables, u64::max))
}

/// A part of the image that is loaded from the file.
#[derive(Clone, Debug)]
pub struct Segment {
    pub addresses: Range<u64>,
    pub writable: bool,
    pub executable: bool,
    /// The bytes that fill the start of the segment. The rest is zero.
    pub(crate) file: Range<usize>,
    pub(crate) alignment: u64,
}

fn program_headers(bytes: &[u8]) -> Result<&[elf::ProgramHeader64<LE>]> {
    let headers = Header::parse(bytes)?.program_headers(LE, bytes)?;
    limits::check("the number of segments", headers.len() as u64, limits::SEGMENTS)?;
    Ok(headers)
}

/// The loadable segments, in rising order and without overlap.
pub(crate) fn segments(bytes: &[u8]) -> Result<Vec<Segment>> {
    let mut segments: Vec<Segment> = Vec::new();
    for header in program_headers(bytes)?.iter().filter(|header| header.p_type(LE) == elf::PT_LOAD) {
        let damaged = |cause| Err(Error::damaged("code object", cause));
        let (offset, size) = header.file_range(LE);
        let (start, alignment) = (header.p_vaddr(LE), header.p_align(LE).max(1));
        let end = start.saturating_add(header.p_memsz(LE));
        limits::check("the size of a code object's image", end.max(alignment), limits::IMAGE_BYTES)?;
        if offset.saturating_add(size) > bytes.len() as u64 {
            return damaged("a segment lies outside the file");
        }
        if size > end - start || !alignment.is_power_of_two() {
            return damaged("a segment has an impossible size or alignment");
        }
        if segments.last().is_some_and(|last| last.addresses.end > start) {
            return damaged("segments overlap");
        }
        segments.push(Segment {
            addresses: start..end,
            writable: header.p_flags(LE).0 & elf::PF_W.0 != 0,
            executable: header.p_flags(LE).0 & elf::PF_X.0 != 0,
            file: offset as usize..(offset + size) as usize,
            alignment,
        });
    }
    Ok(segments)
}

/// The MessagePack documents. Linking several objects of hand-written assembly gives one for each.
pub(crate) fn metadata_notes(bytes: &[u8]) -> Result<Vec<&[u8]>> {
    let (mut documents, mut unread) = (Vec::new(), bytes.len() as u64);
    for header in program_headers(bytes)?.iter().filter(|header| header.p_type(LE) == elf::PT_NOTE) {
        let overlap = || Error::damaged("code object", "its notes overlap, or lie outside the file");
        unread = unread.checked_sub(header.p_filesz(LE)).ok_or_else(overlap)?;
        for note in header.notes(LE, bytes)?.into_iter().flatten() {
            let note = note?;
            if note.name() == b"AMDGPU" && note.n_type(LE).0 == NOTE_METADATA {
                documents.push(note.desc());
            }
        }
    }
    Ok(documents)
}
