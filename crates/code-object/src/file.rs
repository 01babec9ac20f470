//! Finding the GPU code in a file.

use bytes::Bytes;
use object::{
    LittleEndian as LE,
    read::elf::{FileHeader, SectionHeader},
};

use crate::{Bundle, Result, bundle, compressed, container_length, elf};

/// The bundles in a host program, library or object file, or the one bundle or code object that `file` is.
///
/// A host file has a bundle for each translation unit with device code, and may have none.
pub fn bundles_in_file(file: impl Into<Bytes>) -> Result<Vec<Bundle>> {
    let file = file.into();
    let host = match elf::Header::parse(&file[..]) {
        Ok(header) if header.e_machine(LE) != object::elf::EM_AMDGPU => header,
        _ => return Ok(vec![Bundle::parse(file)?]),
    };
    let Some((_, section)) = host.sections(LE, &file[..])?.section_by_name(LE, b".hip_fatbin") else {
        return Ok(Vec::new());
    };
    let mut rest = section.data(LE, &file[..])?;
    let mut bundles = Vec::new();
    // The linker pads between bundles.
    while let Some(start) = (0..rest.len()).find(|&at| starts_bundle(&rest[at..])) {
        rest = &rest[start..];
        let length = container_length(|count| rest.get(..count).unwrap_or(rest))?.min(rest.len());
        bundles.push(Bundle::parse(file.slice_ref(&rest[..length]))?);
        rest = &rest[length..];
    }
    Ok(bundles)
}

fn starts_bundle(bytes: &[u8]) -> bool {
    bytes.starts_with(bundle::MAGIC) || bytes.starts_with(compressed::MAGIC)
}
