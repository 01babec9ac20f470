//! From a function to steps: choose them, give their values slots, and write them out. Each part takes one pass.

mod access;
mod allocate;
mod assemble;
mod code;
mod select;

use anyhip_ir::{Function, Op, WaveSize};

pub struct Program {
    pub wave: WaveSize,
    /// Steps that work out what is the same for every wave of a launch.
    pub prologue: Box<[u32]>,
    pub body: Box<[u32]>,
    /// The scalars that follow a frame's header and never change: constants, and room for the prologue's results.
    pub invariants: Box<[u64]>,
    /// Without scratch.
    pub frame_bytes: usize,
    /// Whether a wave may stop before its end, so that the next one needs a frame of its own.
    pub suspends: bool,
}

impl Program {
    pub fn new(function: &Function) -> Self {
        let mut code = select::select(function);
        code.remove_unused();
        let slots = allocate::allocate(&code);
        Self {
            wave: function.wave,
            prologue: assemble::prologue(&code, &slots),
            body: assemble::body(&code, &slots),
            frame_bytes: slots.frame_bytes as usize,
            invariants: code.invariants.into(),
            suspends: function.contains(Op::suspends),
        }
    }
}
