//! A kernel made ready for checking: its function with probes, and what each probe stands for.

mod instrument;
mod signals;
mod tickets;
mod used;

use std::{
    ops::Range,
    sync::{Arc, OnceLock},
};

use anyhip_code_object::CodeObject;
use anyhip_interpret::Interpreter;
use anyhip_ir::{AtomicOp, Function, Space};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

pub use signals::Listening;

use crate::{
    Checker,
    report::{Frame, Kind, Tally, plain_name},
};

/// A probe moves at most this much for each lane.
pub const MOST_BYTES: u8 = 16;

/// What a probe is for. Each has a mask first.
#[derive(Clone, Copy)]
pub enum Task {
    /// `[address, stored words]`, giving the loaded words and then, for a load, a ticket for each. In global memory the
    /// probe makes the access. Elsewhere it comes just before it, and gives only tickets.
    Access(Site),
    /// `[ticket]`: what a load gave has come to matter. If it is `copied`, that is only by being stored as it is.
    Use {
        copied: bool,
    },
    /// `[address, ticket]`: a word that has just been stored in LDS has this ticket, for whoever loads it.
    Deposit,
    /// For the device or the system.
    Fence,
    Yield,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Load,
    Store,
    Atomic(AtomicOp),
}

#[derive(Clone, Copy)]
pub struct Site {
    /// The instruction's address.
    pub origin: u32,
    pub action: Action,
    pub space: Space,
    pub bytes: u8,
    /// A bit for each byte that is loaded and not plainly thrown away.
    pub used: u16,
    /// It is meant to meet other waves' accesses: an atomic, or volatile.
    pub marked: bool,
    /// It may learn that another wave has come to some point.
    pub listens: bool,
}

impl Site {
    /// A bit for each byte that counts as accessed.
    #[inline(always)]
    pub fn touched(&self) -> u64 {
        if self.action == Action::Load { self.used.into() } else { (1 << self.bytes) - 1 }
    }

    /// The stretches of those bytes, none of which crosses from one word of the access to the next.
    pub fn parts(&self) -> impl Iterator<Item = Range<u64>> + use<> {
        let mut bytes = self.touched();
        std::iter::from_fn(move || {
            let start = (bytes != 0).then(|| bytes.trailing_zeros())?;
            let end = (start + (bytes >> start).trailing_ones()).min(start / 4 * 4 + 4);
            bytes &= u64::MAX << end;
            Some(start.into()..end.into())
        })
    }

    /// Whether what the memory held matters.
    #[inline(always)]
    pub fn reads(&self) -> bool {
        self.action != Action::Store && (self.action != Action::Atomic(AtomicOp::Swap) || self.used != 0)
    }
}

pub struct Kernel {
    pub(crate) checker: &'static Checker,
    pub(crate) interpreter: Interpreter,
    /// By the probe's number.
    pub(crate) tasks: Vec<Task>,
    pub(crate) listening: Listening,
    /// One that the user has left out still has to say what it writes.
    pub(crate) is_chosen: bool,
    pub(crate) name: String,
    pub(crate) lanes: u32,
    code: Arc<CodeObject>,
    kernel: anyhip_code_object::Kernel,
    assembly: OnceLock<String>,
    /// By the two sites, so that a repeat is counted without being described.
    pub(crate) tallies: Mutex<FxHashMap<(Kind, u32, u32), Tally>>,
}

impl Checker {
    /// `function` is the kernel's, lowered for the interpreter.
    pub fn prepare(
        &'static self,
        code: &Arc<CodeObject>,
        kernel: &anyhip_code_object::Kernel,
        function: Function,
    ) -> Arc<Kernel> {
        let name = plain_name(&kernel.name);
        let is_chosen = self.options.chooses(&kernel.name, &name);
        let (function, tasks, listening) = instrument::instrument(function, is_chosen);
        Arc::new(Kernel {
            checker: self,
            interpreter: Interpreter::new(&function),
            tasks,
            listening,
            is_chosen,
            name,
            lanes: function.wave.lanes(),
            code: code.clone(),
            kernel: kernel.clone(),
            assembly: OnceLock::new(),
            tallies: Mutex::default(),
        })
    }
}

impl Kernel {
    pub(crate) fn site(&self, number: u32) -> &Site {
        let Task::Access(site) = &self.tasks[number as usize] else { unreachable!("only accesses leave stamps") };
        site
    }

    /// The source lines of an instruction, innermost first, or else the instruction.
    pub(crate) fn frames(&self, origin: u32) -> Vec<Frame> {
        let frames = self.checker.sources.lock().in_code_object(&self.code, origin.into());
        if frames.iter().any(|frame| frame.file.is_some()) {
            return frames;
        }
        let listing = self.assembly.get_or_init(|| anyhip_lift::assembly(&self.code, &self.kernel).unwrap_or_default());
        let label = format!("{origin:#x}:");
        let instruction = listing.lines().find_map(|line| Some(line.trim_start().strip_prefix(&label)?.trim().into()));
        let function = self.code.symbol_at(origin.into()).ok().flatten().map(|symbol| plain_name(&symbol.name()));
        vec![Frame { function, instruction, address: origin.into(), ..Frame::default() }]
    }
}
