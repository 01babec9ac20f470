//! The identity of the program or library that holds the translator.

use std::{
    ffi::{c_int, c_void},
    fs::File,
    io,
    path::Path,
    slice,
    sync::OnceLock,
};

use object::{
    NativeEndian, Object, ReadCache,
    elf::{ELF_NOTE_GNU, FileHeader64, NT_GNU_BUILD_ID},
    read::elf::NoteIterator,
};

static ID: OnceLock<u128> = OnceLock::new();

/// The hash of the linker's build id or, where it wrote none, of the code and constants themselves.
pub(super) fn get() -> u128 {
    *ID.get_or_init(|| {
        let mut id = 0u128;
        // SAFETY: `visit` takes the pointer for what it is, and only during this call.
        unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut id).cast()) };
        id
    })
}

/// Makes this process's keys those of a library that was built with it, and so has the same translator. It must come
/// before the first key is made.
pub fn write_for_library(library: &Path) -> io::Result<()> {
    let bytes = ReadCache::new(File::open(library)?);
    let id = object::File::parse(&bytes).and_then(|file| file.build_id()).map_err(io::Error::other)?;
    let id = id.ok_or_else(|| io::Error::other("it has no build id"))?;
    ID.set(super::hash(id)).map_err(|_| io::Error::other("the cache is already in use"))
}

unsafe extern "C" fn visit(object: *mut libc::dl_phdr_info, _: usize, id: *mut c_void) -> c_int {
    // SAFETY: the loader describes one loaded object, and `get` passes its own variable.
    let (object, id) = unsafe { (&*object, &mut *id.cast::<u128>()) };
    // SAFETY: the loader keeps an object's program headers mapped.
    let headers = unsafe { slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into()) };
    let of_type = |kind| headers.iter().filter(move |header| header.p_type == kind);
    let start = |header: &libc::Elf64_Phdr| object.dlpi_addr.wrapping_add(header.p_vaddr);
    let here = get as *const () as u64;
    if !of_type(libc::PT_LOAD).any(|header| here.wrapping_sub(start(header)) < header.p_memsz) {
        return 0;
    }
    // SAFETY: only notes and read-only segments are given, and they are mapped for as long as this code is.
    let bytes = |header| unsafe { slice::from_raw_parts(start(header) as *const u8, header.p_filesz as usize) };
    let notes = of_type(libc::PT_NOTE).filter_map(|header| {
        NoteIterator::<FileHeader64<NativeEndian>>::new(NativeEndian, header.p_align, bytes(header)).ok()
    });
    let mut notes = notes.flat_map(|notes| notes.map_while(Result::ok));
    *id = match notes.find(|note| note.name() == ELF_NOTE_GNU && note.n_type(NativeEndian) == NT_GNU_BUILD_ID) {
        Some(note) => super::hash(note.desc()),
        None => {
            let constant = of_type(libc::PT_LOAD).filter(|it| it.p_flags & (libc::PF_R | libc::PF_W) == libc::PF_R);
            super::hash(constant.map(bytes).collect::<Vec<_>>())
        }
    };
    1
}
