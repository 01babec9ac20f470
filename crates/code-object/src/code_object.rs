//! The code for one GPU: kernels, device variables and the image that they are loaded as.

use std::{fmt, sync::OnceLock};

use bytes::Bytes;

use crate::{
    Descriptor, Error, Kernel, Relocation, RelocationKind, Result, Segment, Symbol, Target, elf, metadata::Metadata,
    relocation, symbol::Symbols,
};

/// A linked ELF code object, version 4 to 6. Each of its tables is read when first needed, and once.
pub struct CodeObject {
    bytes: Bytes,
    target: Target,
    version: u8,
    segments: Vec<Segment>,
    metadata: OnceLock<Result<Metadata>>,
    symbols: OnceLock<Result<Symbols>>,
    relocations: OnceLock<Result<Vec<Relocation>>>,
    digest: OnceLock<u128>,
}

fn lazy<T>(cell: &OnceLock<Result<T>>, read: impl FnOnce() -> Result<T>) -> Result<&T> {
    cell.get_or_init(read).as_ref().map_err(Error::clone)
}

impl CodeObject {
    /// Checks the headers of a bare code object. [`Bundle`](crate::Bundle) takes bundles too.
    pub fn parse(bytes: impl Into<Bytes>) -> Result<Self> {
        let bytes = bytes.into();
        let elf::Identity { target, version, .. } = elf::identify(&bytes)?;
        Ok(Self {
            target,
            version,
            segments: elf::segments(&bytes)?,
            bytes,
            metadata: OnceLock::new(),
            symbols: OnceLock::new(),
            relocations: OnceLock::new(),
            digest: OnceLock::new(),
        })
    }

    /// The same code in memory of its own.
    pub fn copied(&self) -> Result<Self> {
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(self.bytes.len()).map_err(|_| Error::OutOfMemory)?;
        bytes.extend_from_slice(&self.bytes);
        Self::parse(bytes)
    }

    pub fn target(&self) -> Target {
        self.target
    }

    /// The code object version: 4, 5 or 6.
    pub fn version(&self) -> u8 {
        self.version
    }

    /// The whole ELF file.
    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    /// A hash of the whole file, for cache keys. It is not cryptographic.
    pub fn digest(&self) -> u128 {
        *self.digest.get_or_init(|| xxhash_rust::xxh3::xxh3_128(&self.bytes))
    }

    fn metadata(&self) -> Result<&Metadata> {
        lazy(&self.metadata, || Metadata::index(&self.bytes))
    }

    /// The kernels' mangled names, in the file's order.
    pub fn kernel_names(&self) -> Result<impl ExactSizeIterator<Item = &str>> {
        Ok(self.metadata()?.names())
    }

    /// Decodes every kernel, in the file's order.
    pub fn kernels(&self) -> Result<Vec<Kernel>> {
        self.kernel_names()?.map(|name| self.kernel(name)).collect()
    }

    /// Decodes the kernels that run when the code object is loaded or unloaded.
    pub fn init_and_fini_kernels(&self) -> Result<Vec<Kernel>> {
        self.metadata()?.init_and_fini_names().map(|name| self.kernel(name)).collect()
    }

    /// Decodes the kernel with this mangled name.
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        let metadata = self.metadata()?.kernel(name)?;
        let damaged = |cause| Error::damaged("code object", format_args!("kernel {name:?} {cause}"));
        let descriptor_address = self.symbol(metadata.symbol)?.ok_or_else(|| damaged("has no descriptor"))?.address;
        let bytes = self.bytes_at(descriptor_address).and_then(|bytes| bytes.first_chunk());
        let bytes = bytes.ok_or_else(|| damaged("has its descriptor outside the file"))?;
        let descriptor = Descriptor::decode(bytes, self.target.processor.family()).map_err(damaged)?;
        let entry = descriptor_address.wrapping_add_signed(descriptor.entry_offset);
        if !entry.is_multiple_of(4) || self.code_at(entry).is_none() {
            return Err(damaged("does not start at an instruction"));
        }
        metadata.into_kernel(name, entry, descriptor_address, descriptor)
    }

    /// The format strings of buffered `printf`, as the compiler recorded them.
    pub fn printf_formats(&self) -> Result<&[String]> {
        Ok(&self.metadata()?.printf_formats)
    }

    fn symbol_table(&self) -> Result<&Symbols> {
        lazy(&self.symbols, || Symbols::read(&self.bytes, self.image_bytes()))
    }

    /// The functions and variables, by rising address. Each lies within the image.
    pub fn symbols(&self) -> Result<&[Symbol]> {
        Ok(self.symbol_table()?.all())
    }

    pub fn symbol(&self, name: &str) -> Result<Option<&Symbol>> {
        Ok(self.symbol_table()?.named(name))
    }

    /// The function or variable that holds `address`. A stripped file has no symbols for its local functions.
    pub fn symbol_at(&self, address: u64) -> Result<Option<&Symbol>> {
        Ok(self.symbol_table()?.at(address))
    }

    pub fn segments(&self) -> &[Segment] {
        &self.segments
    }

    pub fn segment_at(&self, address: u64) -> Option<&Segment> {
        self.segments.iter().find(|segment| segment.addresses.contains(&address))
    }

    /// The file's bytes from `address` to the end of its segment, before relocation.
    pub fn bytes_at(&self, address: u64) -> Option<&[u8]> {
        let segment = self.segment_at(address)?;
        let rest = self.bytes[segment.file.clone()].get((address - segment.addresses.start) as usize..)?;
        (!rest.is_empty()).then_some(rest)
    }

    /// As [`Self::bytes_at`], for an address in an executable segment.
    pub fn code_at(&self, address: u64) -> Option<&[u8]> {
        self.segment_at(address).filter(|segment| segment.executable).and_then(|_| self.bytes_at(address))
    }

    /// The places that depend on where the image is loaded, by rising address.
    pub fn relocations(&self) -> Result<&[Relocation]> {
        lazy(&self.relocations, || relocation::read(&self.bytes, self.image_bytes())).map(Vec::as_slice)
    }

    /// The address that the loader stores a pointer to at `address`, as in the global offset table.
    pub fn pointer_at(&self, address: u64) -> Result<Option<u64>> {
        let relocations = self.relocations()?;
        let found = relocations.binary_search_by_key(&address, |relocation| relocation.address).ok();
        let pointer = found.map(|index| relocations[index]);
        Ok(pointer.filter(|it| it.kind == RelocationKind::Whole && it.relative).map(|it| it.value))
    }

    /// The size of the loaded image.
    pub fn image_bytes(&self) -> u64 {
        self.segments.last().map_or(0, |segment| segment.addresses.end)
    }

    /// The alignment that the image's base address needs.
    pub fn image_alignment(&self) -> u64 {
        self.segments.iter().map(|segment| segment.alignment).max().unwrap_or(1)
    }

    /// Writes the image as it must be when loaded at `base`. `image` starts out zeroed, so that large zero-filled
    /// variables cost nothing here.
    ///
    /// # Panics
    /// If `image` is shorter than [`Self::image_bytes`].
    pub fn write_image(&self, base: u64, image: &mut [u8]) -> Result<()> {
        for segment in &self.segments {
            let bytes = &self.bytes[segment.file.clone()];
            image[segment.addresses.start as usize..][..bytes.len()].copy_from_slice(bytes);
        }
        self.relocations()?.iter().for_each(|relocation| relocation.apply(base, image));
        Ok(())
    }
}

impl fmt::Debug for CodeObject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "CodeObject({}, v{}, {} bytes)", self.target, self.version, self.bytes.len())
    }
}
