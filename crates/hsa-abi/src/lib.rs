//! The binary interface of `libhsa-runtime64.so.1`: the part of ROCr's headers that HIP runtimes and `rocminfo` use.
//!
//! The HSA back end calls it and the simulator implements it, so each would accept the other's mistakes. Every
//! declaration here therefore names its counterpart in C, and a test holds it against AMD's headers.

#![forbid(unsafe_code)]

#[macro_use]
mod declare;

pub mod attribute;
mod constants;
pub mod function;
#[cfg(test)]
mod headers;
mod packet;
mod structures;

pub use attribute::Attribute;
pub use constants::*;
pub use packet::*;
pub use structures::*;
