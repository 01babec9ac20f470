//! AMD GPU code as programs carry it: bundles, ELF code objects, kernel metadata and descriptors, and GPU names.
//!
//! This crate knows nothing of instructions, devices or HIP. It trusts no byte that it is given, and reads only what
//! is asked for: opening a [`Bundle`] reads its table of contents, opening a [`CodeObject`] its headers, and a
//! [`Kernel`] is decoded when it is named.
//!
//! An *address* is a virtual address within a code object, which is the distance from the start of its loaded image.

#![forbid(unsafe_code)]

mod bundle;
mod code_object;
mod compressed;
mod descriptor;
mod elf;
mod error;
mod file;
mod kernel;
pub mod kpack;
pub mod limits;
mod message_pack;
mod metadata;
mod placed;
mod relocation;
mod symbol;
mod target;

pub use bundle::{Bundle, Entry, container_length};
pub use bytes::Bytes;
pub use code_object::CodeObject;
pub use descriptor::{Denormals, Descriptor, FloatMode, InitialRegisters, Preload, Rounding};
pub use elf::Segment;
pub use error::{Error, Result};
pub use file::bundles_in_file;
pub use kernel::{Argument, ArgumentKind, Hidden, Kernel, KernelKind};
pub use placed::Placed;
pub use relocation::{Relocation, RelocationKind};
pub use symbol::{Symbol, SymbolKind};
pub use target::{Family, Processor, Target};
