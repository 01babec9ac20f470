//! Steps that return to the interpreter's loop. A target is the distance in words from the operand that holds it.

use anyhip_ir::{Trap, WaveSize};

use super::{Cursor, Handler};
use crate::frame::{Header, Slot, Stop};

/// The most steps in a row that may go by without one of these.
pub const STEPS_PER_RETURN: usize = 128;

#[inline(always)]
unsafe fn follow(target: Cursor) -> Cursor {
    // SAFETY: the caller points at an operand.
    Cursor(target.0.wrapping_offset(unsafe { target.0.read() }.cast_signed() as isize))
}

/// `[target]`
pub fn jump() -> Handler {
    // SAFETY: the operand is a target.
    Handler { run: |operands, _| unsafe { follow(operands) }, operands: 1 }
}

/// `[mask, target]`: jumps if whether the mask has a lane is `when`.
pub fn branch(wave: WaveSize, when: bool) -> Handler {
    unsafe fn run<T: Copy + Into<u64>, const WHEN: bool>(operands: Cursor, frame: *mut Header) -> Cursor {
        // SAFETY: the operands are a scalar slot and a target.
        unsafe {
            let any = Slot::new(frame, operands.0.read()).get::<T>().into() != 0;
            if any == WHEN { follow(operands.after(1)) } else { operands.after(2) }
        }
    }
    let run = for_constant!(WHEN: bool = when, [false, true] => match wave {
        WaveSize::W32 => run::<u32, WHEN> as super::Run,
        WaveSize::W64 => run::<u64, WHEN>,
    });
    Handler { run, operands: 2 }
}

#[inline(always)]
unsafe fn stopped(why: Stop, next: Cursor, frame: *mut Header) -> Cursor {
    // SAFETY: the frame is the running wave's own.
    unsafe { ((*frame).stop, (*frame).resume) = (why, next) };
    Cursor::STOPPED
}

/// `[]`: the wave stops, and if it is resumed goes on with the next step.
pub fn stop(why: Stop) -> Handler {
    for_constant!(WHY: Stop = why, [
        Stop::Ended,
        Stop::AtBarrier,
        Stop::Yielded,
        Stop::Trapped(Trap::Abort),
        Stop::Trapped(Trap::BadJump),
        Stop::Trapped(Trap::IllegalInstruction),
    ] => {
        // SAFETY: a handler is given its wave's frame.
        Handler { run: |next, frame| unsafe { stopped(WHY, next, frame) }, operands: 0 }
    })
}
