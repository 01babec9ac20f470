//! Runs the waves of a workgroup in turn, each until it ends, reaches a barrier or yields.

use std::ptr::NonNull;

use anyhip_ir::{
    Trap,
    launch::{Dispatch, ROUNDS_PER_STALL, WORKSPACE_ALIGNMENT},
};

use crate::{
    Observer,
    frame::{Header, ROW, Stop},
    prepare::Program,
    steps::Cursor,
};

/// One thread's memory for a launch: LDS, then frames. A wave that ends without stopping leaves its frame, still in
/// cache, to the next.
pub struct Workspace<'a> {
    program: &'a Program,
    dispatch: &'a Dispatch,
    frames: *mut u8,
    frame_stride: usize,
    /// How many frames have their header and invariants.
    ready_frames: usize,
    observer: Option<NonNull<dyn Observer>>,
}

impl<'a> Workspace<'a> {
    fn lds_bytes(dispatch: &Dispatch) -> usize {
        (dispatch.lds_bytes as usize).next_multiple_of(WORKSPACE_ALIGNMENT)
    }

    fn frame_stride(program: &Program, dispatch: &Dispatch) -> usize {
        program.frame_bytes + dispatch.scratch_bytes as usize * program.wave.lanes() as usize
    }

    pub fn bytes(program: &Program, dispatch: &Dispatch) -> usize {
        let frames = if program.suspends { dispatch.waves_per_group(program.wave) as usize } else { 1 };
        Self::lds_bytes(dispatch) + frames * Self::frame_stride(program, dispatch)
    }

    /// # Safety
    /// As for [`anyhip_ir::launch::Engine::run`], for as long as the result lives. So long, too, nothing else uses the
    /// observer.
    pub unsafe fn new(
        program: &'a Program,
        dispatch: &'a Dispatch,
        memory: *mut u8,
        observer: Option<NonNull<dyn Observer>>,
    ) -> Self {
        let frames = memory.wrapping_add(Self::lds_bytes(dispatch));
        let workspace = Self {
            program,
            dispatch,
            frames,
            frame_stride: Self::frame_stride(program, dispatch),
            ready_frames: 1,
            observer,
        };
        let [width, height, _] = dispatch.group_size;
        let header = Header {
            dispatch: *dispatch,
            lds: memory,
            scratch: workspace.scratch(0),
            first_lane: [0, ROW as u32],
            live: 0,
            group: [0; 3],
            wave: 0,
            reciprocals: [width, width * height].map(|by| (1u32 << Header::DIVISION_BITS).div_ceil(by)),
            stop: Stop::Ended,
            resume: Cursor::new(&program.body),
            observer,
        };
        let frame = workspace.frame(0);
        // SAFETY: the memory holds at least one frame, which starts with the header and the invariants.
        unsafe {
            frame.write(header);
            frame.add(1).cast::<u64>().copy_from_nonoverlapping(program.invariants.as_ptr(), program.invariants.len());
            Cursor::new(&program.prologue).run(frame);
        }
        workspace
    }

    fn frame(&self, number: usize) -> *mut Header {
        self.frames.wrapping_add(number * self.frame_stride).cast()
    }

    fn scratch(&self, frame: usize) -> [*mut u8; 2] {
        let start = self.frame(frame).cast::<u8>().wrapping_add(self.program.frame_bytes);
        [start, start.wrapping_add(self.dispatch.scratch_bytes as usize * ROW)]
    }

    /// Sets a frame at the start of a wave. `frame` is no greater than the wave's number, or than the frames used yet.
    fn start(&mut self, frame: usize, group: [u32; 3], wave: u32) {
        let lanes = self.program.wave.lanes();
        let live = lanes.min(self.dispatch.group_size.iter().product::<u32>() - wave * lanes);
        let header = self.frame(frame);
        // SAFETY: a kernel that suspends has a frame for each wave, and no wave is running.
        unsafe {
            if frame == self.ready_frames {
                let bytes = size_of::<Header>() + size_of_val(&*self.program.invariants);
                header.cast::<u8>().copy_from_nonoverlapping(self.frames, bytes);
                (*header).scratch = self.scratch(frame);
                self.ready_frames += 1;
            }
            let header = &mut *header;
            (header.group, header.wave, header.live) = (group, wave, u64::MAX >> (64 - live));
            header.resume = Cursor::new(&self.program.body);
        }
    }

    /// Runs the wave in a frame that has been started, and notes where it stops.
    fn resume(&mut self, frame: usize, stopped: &mut Stopped) -> Result<(), Trap> {
        let header = self.frame(frame);
        // SAFETY: the wave is at the start of a step, and `new`'s caller vouches for the kernel.
        let stop = unsafe {
            (*header).resume.run(header);
            (*header).stop
        };
        match stop {
            Stop::Ended => {}
            Stop::AtBarrier => stopped.at_barrier |= 1 << frame,
            Stop::Yielded => stopped.yielded |= 1 << frame,
            Stop::Trapped(trap) => return Err(trap),
        }
        Ok(())
    }

    fn tell(&mut self, news: impl FnOnce(&mut dyn Observer)) {
        if let Some(observer) = &mut self.observer {
            // SAFETY: `new`'s caller has lent it, and no wave is running.
            news(unsafe { observer.as_mut() });
        }
    }

    /// Gives `false` if `stalled` does, which abandons the workgroup.
    pub fn run_group(&mut self, group: [u32; 3], stalled: &mut dyn FnMut() -> bool) -> Result<bool, Trap> {
        let mut stopped = Stopped::default();
        self.tell(|observer| observer.start_group(group));
        for wave in 0..self.dispatch.waves_per_group(self.program.wave) {
            let frame = (stopped.at_barrier | stopped.yielded).trailing_ones() as usize;
            self.start(frame, group, wave);
            self.resume(frame, &mut stopped)?;
        }
        let mut yielding_rounds = 0u32;
        loop {
            let mut runnable = std::mem::take(&mut stopped.yielded);
            if runnable == 0 {
                runnable = std::mem::take(&mut stopped.at_barrier);
                self.tell(|observer| observer.waves_meet());
            } else {
                yielding_rounds = yielding_rounds.wrapping_add(1);
                if yielding_rounds.is_multiple_of(ROUNDS_PER_STALL) && !stalled() {
                    return Ok(false);
                }
            }
            if runnable == 0 {
                return Ok(true);
            }
            crate::frame::lanes_in(runnable).try_for_each(|frame| self.resume(frame, &mut stopped))?;
        }
    }
}

/// A bit for each frame whose wave can be resumed. A workgroup has at most 32 waves.
#[derive(Default)]
struct Stopped {
    at_barrier: u32,
    yielded: u32,
}
