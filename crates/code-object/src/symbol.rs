//! A code object's functions and variables, by name and by address.

use std::borrow::Cow;

use bytes::Bytes;
use object::{
    LittleEndian as LE, elf,
    read::elf::{FileHeader, Sym},
};
use rustc_hash::FxHashMap;

use crate::{Error, Result, elf::Header, limits};

#[derive(Clone, Debug)]
pub struct Symbol {
    name: Bytes,
    pub kind: SymbolKind,
    pub address: u64,
    /// Zero where hand-written assembly leaves it out.
    pub size: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SymbolKind {
    Function,
    /// A device variable or a kernel descriptor.
    Variable,
}

impl Symbol {
    /// The mangled name.
    pub fn name(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.name)
    }
}

pub(crate) struct Symbols {
    by_address: Vec<Symbol>,
    by_name: FxHashMap<Bytes, usize>,
}

impl Symbols {
    pub fn read(file: &Bytes, image_bytes: u64) -> Result<Self> {
        let sections = Header::parse(&file[..])?.sections(LE, &file[..])?;
        // The full table repeats the dynamic one and adds local functions, unless it has been stripped.
        let mut table = sections.symbols(LE, &file[..], elf::SHT_SYMTAB)?;
        if table.is_empty() {
            table = sections.symbols(LE, &file[..], elf::SHT_DYNSYM)?;
        }
        let mut symbols = Vec::new();
        let mut name_bytes = 0;
        for entry in table.iter().filter(|entry| !entry.is_undefined(LE) && !entry.is_absolute(LE)) {
            let kind = match entry.st_type() {
                elf::STT_FUNC => SymbolKind::Function,
                elf::STT_OBJECT => SymbolKind::Variable,
                _ => continue,
            };
            let name = file.slice_ref(table.symbol_name(LE, entry)?);
            name_bytes += name.len() as u64;
            limits::check("the length of all symbol names", name_bytes, limits::SYMBOL_NAME_BYTES)?;
            let symbol = Symbol { name, kind, address: entry.st_value(LE), size: entry.st_size(LE) };
            if symbol.address.saturating_add(symbol.size) > image_bytes {
                let cause = format!("the symbol {:?} lies outside the image", symbol.name());
                return Err(Error::damaged("code object", cause));
            }
            symbols.push((symbol, entry.is_local()));
        }
        symbols.sort_by_key(|(symbol, _)| (symbol.address, symbol.size));
        let mut by_name = FxHashMap::with_capacity_and_hasher(symbols.len(), Default::default());
        for (index, (symbol, local)) in symbols.iter().enumerate() {
            let slot = by_name.entry(symbol.name.clone()).or_insert(index);
            if !local {
                *slot = index;
            }
        }
        Ok(Self { by_address: symbols.into_iter().map(|(symbol, _)| symbol).collect(), by_name })
    }

    pub fn all(&self) -> &[Symbol] {
        &self.by_address
    }

    pub fn named(&self, name: &str) -> Option<&Symbol> {
        self.by_name.get(name.as_bytes()).map(|&index| &self.by_address[index])
    }

    pub fn at(&self, address: u64) -> Option<&Symbol> {
        let before = &self.by_address[..self.by_address.partition_point(|symbol| symbol.address <= address)];
        before.last().filter(|symbol| address - symbol.address < symbol.size.max(1))
    }
}
