//! Links LLVM's object file into one block of bytes that runs at any address.

use object::{Object, ObjectSection, ObjectSymbol, RelocationKind, RelocationTarget, SectionKind};
use rustc_hash::FxHashMap;

use crate::Error;

/// Appends the code and its constants to `image`, whose start will be page-aligned, and gives the function's offset.
pub fn link(object: &[u8], image: &mut Vec<u8>) -> Result<usize, Error> {
    let file = object::File::parse(object).map_err(problem)?;
    let is_loaded = |section: &object::Section| matches!(section.kind(), SectionKind::Text | SectionKind::ReadOnlyData);
    let mut starts = FxHashMap::default();
    for section in file.sections().filter(is_loaded) {
        image.resize(image.len().next_multiple_of(section.align().max(1) as usize), 0);
        starts.insert(section.index(), image.len());
        image.extend(section.data().map_err(problem)?);
    }
    let place_of = |symbol: object::Symbol| match symbol.section_index().and_then(|section| starts.get(&section)) {
        Some(start) => Ok(start + symbol.address() as usize),
        None => Err(problem(format_args!("it needs the symbol {}", symbol.name().unwrap_or_default()))),
    };
    for section in file.sections().filter(is_loaded) {
        for (offset, relocation) in section.relocations() {
            let (RelocationKind::Relative | RelocationKind::PltRelative, 32, RelocationTarget::Symbol(symbol)) =
                (relocation.kind(), relocation.size(), relocation.target())
            else {
                return Err(problem(format_args!("it has the relocation {:?}", relocation.flags())));
            };
            let (site, target) =
                (starts[&section.index()] + offset as usize, place_of(file.symbol_by_index(symbol).map_err(problem)?)?);
            let distance = i32::try_from(target as i64 + relocation.addend() - site as i64).map_err(problem)?;
            image[site..site + 4].copy_from_slice(&distance.to_le_bytes());
        }
    }
    place_of(file.symbol_by_name("workgroup").ok_or_else(|| problem("it has no entry"))?)
}

fn problem(cause: impl std::fmt::Display) -> Error {
    Error::Load(cause.to_string())
}
