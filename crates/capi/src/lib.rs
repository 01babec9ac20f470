//! HIP's C interface: convert, call the runtime, convert back. Only this crate knows ABI 5 from 6 from 7.
//!
//! It holds no rule of HIP beyond the meaning of flags and enumerations, and knows nothing of back ends.
//!
//! It builds `libanyhip.so`, which has an entry point named `anyhip<ABI>.<version node>.<function>` for each export of
//! each ABI. Each `libamdhip64.so.<ABI>` is a table of jumps to those, made by `cargo xtask dist` from the names. So a
//! process has one runtime, whichever of them it loads.

#[macro_use]
mod export;

#[cfg(test)]
mod bad_handles;
mod boundary;
mod calls;
#[cfg(test)]
mod coverage;
mod destructors;
mod pointer;
mod process;
mod types;

// Its entry points are exported from this library too.
use anyhip_hsa_sim as _;
