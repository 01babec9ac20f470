//! Runs the wave IR without compiling it: the first tier on the CPU, and the reference for the compilers.
//!
//! A function is prepared, in linear time, as a list of steps over a small frame of slots. A step is a pointer to a
//! function that applies one operation to 32 lanes in SIMD, followed by the offsets of its operands; a wave64 takes
//! each step twice. Uniform values are scalars, and booleans are masks with a bit for each lane.
//!
//! What an operation means comes from [`anyhip_ir::eval`]. This crate knows no AMD instruction, thread or queue.

mod frame;
mod observer;
mod prepare;
mod steps;
mod workgroup;

use std::{ops::Range, ptr::NonNull};

use anyhip_ir::{
    Function, Trap,
    launch::{Dispatch, Engine, Scheduler},
};

pub use crate::observer::{Observer, Probe};
use crate::{prepare::Program, workgroup::Workspace};

/// A kernel that is ready to be interpreted.
pub struct Interpreter(Program);

impl Interpreter {
    /// # Panics
    /// If the function has a compound operation: it must come from [`anyhip_ir::passes::lower`].
    pub fn new(function: &Function) -> Self {
        Self(Program::new(function))
    }

    /// As [`Engine::run`], with an observer for the function's probes. Without one they give zeros.
    ///
    /// # Safety
    /// As for [`Engine::run`].
    pub unsafe fn run_observed(
        &self,
        dispatch: &Dispatch,
        mut groups: Range<u64>,
        workspace: *mut u8,
        scheduler: &mut dyn Scheduler,
        observer: Option<&mut (dyn Observer + 'static)>,
    ) -> Result<(), Trap> {
        // SAFETY: the caller vouches for the memory, the dispatch and the kernel.
        let mut workspace = unsafe { Workspace::new(&self.0, dispatch, workspace, observer.map(NonNull::from)) };
        while let Some(group) = groups.next() {
            if !workspace.run_group(dispatch.group_id(group), &mut || scheduler.stalled(&mut groups))? {
                break;
            }
        }
        Ok(())
    }
}

impl Engine for Interpreter {
    fn workspace_bytes(&self, dispatch: &Dispatch) -> usize {
        Workspace::bytes(&self.0, dispatch)
    }

    unsafe fn run(
        &self,
        dispatch: &Dispatch,
        groups: Range<u64>,
        workspace: *mut u8,
        scheduler: &mut dyn Scheduler,
    ) -> Result<(), Trap> {
        // SAFETY: it has the same contract.
        unsafe { self.run_observed(dispatch, groups, workspace, scheduler, None) }
    }
}
