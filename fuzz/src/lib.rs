//! A fuzz target for each parser. Given any bytes it must give an error or a consistent answer, and never panic.
//!
//! The tests try each on seeded mutations. `cargo xtask fuzz --parsers` runs them under libFuzzer.

#![forbid(unsafe_code)]

mod code;
mod kpack;
mod printf;
#[cfg(test)]
mod tests;

use anyhow::Result;

pub struct Target {
    pub name: &'static str,
    /// Valid inputs to start from. Making them may need clang.
    pub seeds: fn() -> Result<Vec<Vec<u8>>>,
    /// Takes an input and the first seed, and says whether the parser accepted the input.
    pub run: fn(&[u8], &[u8]) -> bool,
}

pub const TARGETS: [Target; 6] = [
    Target { name: "bundle", seeds: code::bundles, run: |input, _| code::use_file(input).is_ok() },
    Target { name: "kpack", seeds: kpack::seeds, run: |input, _| kpack::use_marker_or_archive(input) },
    Target { name: "elf", seeds: code::objects, run: |input, _| code::lift_all(input).is_ok() },
    Target { name: "metadata", seeds: code::notes, run: |input, first| code::use_note(input, first).is_ok() },
    Target { name: "instruction", seeds: code::instructions, run: |input, _| code::parse_instruction(input) },
    Target { name: "printf", seeds: printf::seeds, run: |input, _| printf::print(input) },
];
