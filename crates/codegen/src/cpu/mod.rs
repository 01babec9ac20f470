//! A kernel as SIMD machine code for this CPU.

use std::ops::Range;

use anyhip_ir::{
    Function, Trap,
    launch::{Dispatch, Engine, Scheduler},
    passes::Facts,
};

use crate::Error;

/// Names the processor that [`compile`] writes code for, or gives `None` if it has no compiler.
pub fn host() -> Option<&'static str> {
    None
}

/// Compiles an optimised function to bytes for [`Program::load`].
pub fn compile(_function: &Function, _facts: &Facts) -> Result<Vec<u8>, Error> {
    Err(Error::UnsupportedHost)
}

/// The LLVM IR that [`compile`] generates code from.
pub fn llvm_ir(_function: &Function, _facts: &Facts) -> Result<String, Error> {
    Err(Error::UnsupportedHost)
}

/// Compiled code in executable memory.
pub enum Program {}

impl Program {
    pub fn load(_compiled: &[u8]) -> Result<Self, Error> {
        Err(Error::UnsupportedHost)
    }
}

impl Engine for Program {
    fn workspace_bytes(&self, _: &Dispatch) -> usize {
        match *self {}
    }

    unsafe fn run(&self, _: &Dispatch, _: Range<u64>, _: *mut u8, _: &mut dyn Scheduler) -> Result<(), Trap> {
        match *self {}
    }
}
