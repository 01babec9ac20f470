//! From addresses to source lines, by DWARF, for code objects and for the host's files.

use std::{
    collections::BTreeMap,
    fs::File,
    path::{Path, PathBuf},
    sync::Arc,
};

use addr2line::{
    Context,
    gimli::{Dwarf, EndianSlice, LittleEndian},
};
use anyhip_code_object::CodeObject;
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind, read::elf::ElfFile64};
use rustc_hash::FxHashMap;
use rustix::mm::{self, MapFlags, ProtFlags};

use super::Frame;

/// A name as the source has it.
pub fn plain_name(name: &str) -> String {
    let symbol = cpp_demangle::Symbol::new(name.as_bytes()).ok().filter(|_| name.starts_with("_Z"));
    symbol.and_then(|symbol| symbol.demangle().ok()).unwrap_or_else(|| name.into())
}

/// The files that findings have needed. They are kept until the process ends.
#[derive(Default)]
pub struct Sources {
    code_objects: FxHashMap<u128, Debugging>,
    files: FxHashMap<PathBuf, Debugging>,
}

/// As much as a file has.
#[derive(Default)]
struct Debugging {
    lines: Option<Context<EndianSlice<'static, LittleEndian>>>,
    /// By their starts, with their sizes.
    functions: BTreeMap<u64, (u64, &'static str)>,
}

impl Debugging {
    fn read(bytes: &'static [u8]) -> Self {
        let Ok(file) = ElfFile64::<object::LittleEndian>::parse(bytes) else { return Self::default() };
        let section = |name| file.section_by_name(name).and_then(|section| section.compressed_data().ok());
        let plain = |name| {
            section(name).filter(|it| it.format == object::CompressionFormat::None).map_or(&[][..], |it| it.data)
        };
        let dwarf = Dwarf::load(|id| Ok::<_, ()>(EndianSlice::new(plain(id.name()), LittleEndian)));
        let symbols = file.symbols().chain(file.dynamic_symbols()).filter(|symbol| symbol.kind() == SymbolKind::Text);
        Self {
            lines: dwarf.ok().and_then(|dwarf| Context::from_dwarf(dwarf).ok()),
            functions: symbols
                .filter_map(|symbol| Some((symbol.address(), (symbol.size(), symbol.name().ok()?))))
                .collect(),
        }
    }

    /// Never none.
    fn frames(&self, address: u64) -> Vec<Frame> {
        let mut frames = Vec::new();
        if let Some(mut found) = self.lines.as_ref().and_then(|lines| lines.find_frames(address).skip_all_loads().ok())
        {
            while let Ok(Some(addr2line::Frame { function, location, .. })) = found.next() {
                let function = function.and_then(|name| Some(plain_name(&name.raw_name().ok()?)));
                let (file, line, column) = location.map(|it| (it.file, it.line, it.column)).unwrap_or_default();
                let (file, column) = (file.map(Into::into), column.filter(|&column| column != 0));
                frames.push(Frame { function, file, line, column, address, ..Frame::default() });
            }
        }
        if frames.is_empty() {
            frames.push(Frame { address, ..Frame::default() });
        }
        let symbol = self.functions.range(..=address).next_back().filter(|(start, (size, _))| address - *start < *size);
        if let Some((outermost, (_, (_, name)))) = frames.last_mut().zip(symbol) {
            outermost.function = Some(plain_name(name));
        }
        frames
    }
}

fn map(path: &Path) -> Option<&'static [u8]> {
    let file = File::open(path).ok()?;
    let bytes = file.metadata().ok()?.len() as usize;
    // SAFETY: the mapping is never removed, and the process is running the file, so nobody may change it.
    unsafe {
        let start = mm::mmap(std::ptr::null_mut(), bytes, ProtFlags::READ, MapFlags::PRIVATE, file, 0).ok()?;
        Some(std::slice::from_raw_parts(start.cast(), bytes))
    }
}

impl Sources {
    pub fn in_code_object(&mut self, code: &Arc<CodeObject>, address: u64) -> Vec<Frame> {
        // The program may unload the file that a code object's bytes lie in.
        let read = || Debugging::read(code.bytes().to_vec().leak());
        self.code_objects.entry(code.digest()).or_insert_with(read).frames(address)
    }

    pub fn in_file(&mut self, path: &Path, address: u64) -> Vec<Frame> {
        let debugging =
            self.files.entry(path.into()).or_insert_with(|| map(path).map(Debugging::read).unwrap_or_default());
        let module = Some(path.to_string_lossy().into_owned());
        debugging.frames(address).into_iter().map(|frame| Frame { module: module.clone(), ..frame }).collect()
    }
}
