//! The places in an image that hold addresses.

use object::{
    LittleEndian as LE, SymbolIndex, elf,
    read::elf::{FileHeader, Rela, SectionHeader, Sym},
};

use crate::{Error, Result, elf::Header};

/// A number that the loader stores in the image, with its symbol already looked up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Relocation {
    /// Where it is stored.
    pub address: u64,
    pub kind: RelocationKind,
    pub value: u64,
    /// Whether the image's base address is added to `value`.
    pub relative: bool,
}

/// Which bits of the 64-bit number are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RelocationKind {
    Whole,
    LowHalf,
    HighHalf,
}

impl RelocationKind {
    fn bytes(self) -> std::ops::Range<usize> {
        match self {
            Self::Whole => 0..8,
            Self::LowHalf => 0..4,
            Self::HighHalf => 4..8,
        }
    }
}

impl Relocation {
    pub(crate) fn apply(&self, base: u64, image: &mut [u8]) {
        let number = self.value.wrapping_add(if self.relative { base } else { 0 }).to_le_bytes();
        let bytes = &number[self.kind.bytes()];
        image[self.address as usize..][..bytes.len()].copy_from_slice(bytes);
    }
}

// The `R_AMDGPU_` types that survive linking.
const NONE: u32 = 0;
const ABS32_LO: u32 = 1;
const ABS32_HI: u32 = 2;
const ABS64: u32 = 3;
const ABS32: u32 = 6;
const RELATIVE64: u32 = 13;

pub(crate) fn read(file: &[u8], image_bytes: u64) -> Result<Vec<Relocation>> {
    let sections = Header::parse(file)?.sections(LE, file)?;
    let symbols = sections.symbols(LE, file, elf::SHT_DYNSYM)?;
    let mut relocations = Vec::new();
    // Sections that are not loaded hold relocations that the linker has already applied.
    for section in sections.iter().filter(|section| section.sh_flags(LE).0 & elf::SHF_ALLOC.0 != 0) {
        let Some((entries, _)) = section.rela(LE, file)? else { continue };
        if (relocations.len() + entries.len()) * size_of::<elf::Rela64<LE>>() > file.len() {
            return Err(Error::damaged("code object", "its relocation sections overlap"));
        }
        for entry in entries {
            let number = entry.r_type(LE, false).0;
            let kind = match number {
                NONE => continue,
                ABS32_LO | ABS32 => RelocationKind::LowHalf,
                ABS32_HI => RelocationKind::HighHalf,
                ABS64 | RELATIVE64 => RelocationKind::Whole,
                _ => return Err(Error::Unsupported(format!("relocation type {number}"))),
            };
            let (target, relative) = match (number, entry.r_sym(LE, false)) {
                (RELATIVE64, _) => (0, true),
                (_, 0) => (0, false),
                (_, index) => match symbols.symbol(SymbolIndex(index as usize))? {
                    symbol if !symbol.is_undefined(LE) => (symbol.st_value(LE), !symbol.is_absolute(LE)),
                    symbol if symbol.is_weak() => (0, false),
                    symbol => {
                        let name = String::from_utf8_lossy(symbols.symbol_name(LE, symbol)?);
                        return Err(Error::UndefinedSymbol(name.into()));
                    }
                },
            };
            let address = entry.r_offset(LE);
            if address.saturating_add(kind.bytes().len() as u64) > image_bytes {
                return Err(Error::damaged("code object", "a relocation lies outside the image"));
            }
            let value = target.wrapping_add_signed(entry.r_addend(LE));
            relocations.push(Relocation { address, kind, value, relative });
        }
    }
    relocations.sort_by_key(|relocation| relocation.address);
    Ok(relocations)
}
