//! Safe wrappers over LLVM's C interface: the AMDGPU disassembler, and building and compiling modules.
//!
//! This crate knows nothing of waves, kernels or HIP.
