//! Compiled code in executable memory, and running workgroups with it.

use std::{ffi::c_void, ops::Range, ptr::null_mut};

use anyhip_ir::{
    Trap,
    launch::{self, Dispatch, Engine, Scheduler},
};
use rustix::mm::{self, MapFlags, MprotectFlags, ProtFlags};

use crate::Error;

/// The status of a workgroup that the scheduler gave up on. Others are 0 or a [`Trap`].
pub const ABANDONED: u32 = u32::MAX;

/// What a workgroup needs besides its LDS. Both sizes are multiples of 64.
#[derive(Clone, Copy)]
pub struct Frame {
    pub saved_bytes: u64,
    pub scratch_bytes: u64,
    /// Whether it may call [`Run::stalled`], which must then know exactly which workgroups have started.
    pub may_stall: bool,
}

/// Compiled bytes start with the entry's offset and the frame's fields.
const HEADER_BYTES: usize = 32;

pub fn package(object: &[u8], frame: Frame) -> Result<Vec<u8>, Error> {
    let mut image = vec![0; HEADER_BYTES];
    let entry = super::link::link(object, &mut image)? as u64;
    image[..HEADER_BYTES].copy_from_slice(
        [entry, frame.saved_bytes, frame.scratch_bytes, frame.may_stall.into()].map(u64::to_le_bytes).as_flattened(),
    );
    Ok(image)
}

/// What compiled code calls back into.
#[repr(C)]
pub struct Run<'a> {
    pub clock: extern "C" fn() -> u64,
    pub stalled: extern "C" fn(&mut Run) -> bool,
    unstarted: Range<u64>,
    scheduler: &'a mut dyn Scheduler,
}

#[allow(improper_ctypes_definitions, reason = "compiled code reads only the two functions")]
extern "C" fn stalled(run: &mut Run) -> bool {
    run.scheduler.stalled(&mut run.unstarted)
}

/// The launch, the callbacks, a range of x and the y and z of the workgroups, their LDS, their waves' saved values
/// and their scratch.
type Entry = unsafe extern "C" fn(&Dispatch, *mut c_void, u32, u32, u32, u32, *mut u8, *mut u8, *mut u8) -> u32;

pub struct Program {
    memory: *mut c_void,
    bytes: usize,
    entry: usize,
    frame: Frame,
}

// SAFETY: the memory is never written once the program exists.
unsafe impl Send for Program {}
// SAFETY: as above.
unsafe impl Sync for Program {}

impl Program {
    /// Takes what [`super::compile`] gave.
    pub fn load(compiled: &[u8]) -> Result<Self, Error> {
        let words = compiled.as_chunks().0.first_chunk().map(|words| words.map(u64::from_le_bytes));
        let Some([entry, saved_bytes, scratch_bytes, stalls]) = words.filter(|words| words[0] < compiled.len() as u64)
        else {
            return Err(Error::Load("it is cut short".into()));
        };
        let refused = |error| Error::Load(format!("the system gave no executable memory: {error}"));
        // SAFETY: a fresh private mapping of the right size is filled, and then made read-only.
        unsafe {
            let flags = MapFlags::PRIVATE | MapFlags::POPULATE;
            let memory = mm::mmap_anonymous(null_mut(), compiled.len(), ProtFlags::READ | ProtFlags::WRITE, flags)
                .map_err(refused)?;
            let program = Self {
                memory,
                bytes: compiled.len(),
                entry: entry as usize,
                frame: Frame { saved_bytes, scratch_bytes, may_stall: stalls != 0 },
            };
            memory.cast::<u8>().copy_from_nonoverlapping(compiled.as_ptr(), compiled.len());
            mm::mprotect(memory, compiled.len(), MprotectFlags::READ | MprotectFlags::EXEC).map_err(refused)?;
            Ok(program)
        }
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and `run` borrows the program for as long as its code runs.
        let _ = unsafe { mm::munmap(self.memory, self.bytes) };
    }
}

impl Engine for Program {
    fn workspace_bytes(&self, dispatch: &Dispatch) -> usize {
        (self.frame.saved_bytes + self.frame.scratch_bytes) as usize + dispatch.lds_bytes as usize
    }

    unsafe fn run(
        &self,
        dispatch: &Dispatch,
        groups: Range<u64>,
        workspace: *mut u8,
        scheduler: &mut dyn Scheduler,
    ) -> Result<(), Trap> {
        // SAFETY: the compiler put a function of this type there.
        let entry = unsafe { std::mem::transmute::<*mut c_void, Entry>(self.memory.byte_add(self.entry)) };
        let scratch = workspace.wrapping_add(self.frame.saved_bytes as usize);
        let lds = scratch.wrapping_add(self.frame.scratch_bytes as usize);
        let mut run = Run { clock: launch::clock, stalled, unstarted: groups, scheduler };
        while !run.unstarted.is_empty() {
            let [x, y, z] = dispatch.group_id(run.unstarted.start);
            let row = if self.frame.may_stall { 1 } else { dispatch.group_count[0] - (x - dispatch.first_group[0]) };
            let count = (run.unstarted.end - run.unstarted.start).min(row.into());
            run.unstarted.start += count;
            let end = x.wrapping_add(count as u32);
            // SAFETY: the caller vouches for the launch and for a workspace that holds these three parts.
            match unsafe { entry(dispatch, (&raw mut run).cast(), x, end, y, z, lds, workspace, scratch) } {
                0 => {}
                status => return Trap::from_code(status).map_or(Ok(()), Err),
            }
        }
        Ok(())
    }
}
