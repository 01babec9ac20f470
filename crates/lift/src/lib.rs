//! Translates a kernel's AMD machine code to the wave IR. What each instruction means is written here, once for all
//! GPU families, encodings, wave sizes and engines.
//!
//! The result is literal: registers are variables, EXEC is one of them, and every vector write is merged with the old
//! contents. It does not depend on where the kernel's code object is loaded. This crate knows nothing of optimisation, engines,
//! devices or HIP.
//!
//! `flow` finds the instructions that a kernel can reach, `syntax` parses LLVM's text for each, and `table` gives the
//! definition of its mnemonic, from `scalar`, `vector`, `memory` or `texture`. `translate` runs the definitions on a
//! `wave`.
#![forbid(unsafe_code)]

mod bits;
mod decode;
mod entry;
mod error;
mod float;
mod flow;
mod formula;
mod images;
mod kind;
pub mod limits;
mod memory;
mod mode;
mod scalar;
mod step;
mod syntax;
mod table;
mod texture;
mod translate;
mod vector;
mod wave;

use anyhip_code_object::{CodeObject, Kernel};
use anyhip_ir::Function;

use decode::Decoder;
pub use error::{Cause, Error, Problem};
use flow::Program;
use images::Images;

/// The kernel, with all that it calls.
pub fn lift(code: &CodeObject, kernel: &Kernel) -> Result<Function, Error> {
    with_program(code, kernel, |decoder, program| translate::translate(decoder, program, kernel))
}

/// The instructions that the kernel can reach, one on a line after its address, and the names of its functions.
pub fn assembly(code: &CodeObject, kernel: &Kernel) -> Result<String, Error> {
    with_program(code, kernel, |decoder, program| {
        let mut listing = String::new();
        for address in program.addresses() {
            if let Some(symbol) = code.symbol_at(address.into())?.filter(|symbol| symbol.address == address.into()) {
                listing += &format!("{}:\n", symbol.name());
            }
            listing += &format!("{address:#8x}:  {}\n", decoder.text(address));
        }
        Ok(listing)
    })
}

/// Every mnemonic that can be lifted, sorted, as LLVM prints it but without `_e32`, `_e64`, `_dpp` or `_sdwa`.
pub fn mnemonics() -> Vec<&'static str> {
    table::mnemonics()
}

/// Whether this is an instruction that can be lifted, as LLVM prints it.
pub fn is_instruction(text: &str) -> bool {
    syntax::Instruction::parse(text, 0).is_ok()
}

fn with_program<T>(
    code: &CodeObject,
    kernel: &Kernel,
    work: impl FnOnce(&mut Decoder, &Program) -> Result<T, Cause>,
) -> Result<T, Error> {
    let run = || {
        let images = Images::new(code, kernel)?;
        let mut decoder = Decoder::new(&images, kernel)?;
        let program = Program::discover(&mut decoder, entry::address(kernel))?;
        work(&mut decoder, &program)
    };
    run().map_err(|cause| Error { kernel: kernel.name.clone(), cause })
}
