//! A function as text, for people and for tests.
//!
//! ```text
//! kernel "count" wave32 arguments 8
//! b0:
//!   v0: b32 = input.lane
//!   jump b1
//! b1:
//!   v1: b32 = phi b0: 0, b1: v2
//!   v2: b32 = add v1, 1                ; a comment
//!   v3: bool = cmp.lt_u v2, v0
//!   v4: bool = any v3
//!   branch v4, b1, b2
//! b2:
//!   store.global.4 true, 0x1000_b64, v2  @0x1a40
//!   return
//! ```
//!
//! A constant operand is a `b32` unless it has a suffix, and `@` gives an instruction's origin. The parser takes any
//! names for values and blocks, and does not verify what it reads.
//!
//! `{}` numbers values in order and leaves origins out, so that equal functions print alike. `{:#}` shows a function
//! as it is stored, with the numbers that [`crate::VerifyError`] uses.

mod names;
mod parse;
mod print;
#[cfg(test)]
mod tests;

pub use parse::ParseError;
