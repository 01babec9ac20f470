//! Which accesses are meant to meet those of other waves, and which of them may be waiting for a signal.
//!
//! Machine code marks atomic updates, and loads of global memory that are atomic or volatile. It does not mark such
//! loads of LDS, and most families do not mark atomic stores.

use anyhip_ir::{Access, AtomicOp, Function, Op, Scope, Space, Value, passes::waiting_loops};
use cranelift_entity::EntitySet;

/// Whether the kernel's waves may order their accesses by signals in that memory.
#[derive(Clone, Copy, Default)]
pub struct Listening {
    pub global: bool,
    pub lds: bool,
}

pub struct Signals {
    pub listening: Listening,
    marked: EntitySet<Value>,
    listeners: EntitySet<Value>,
}

impl Signals {
    pub fn new(function: &Function) -> Self {
        let guesses = first_guesses(function);
        let polls = waiting_loops(function).into_iter().flat_map(|found| found.polls);
        let polls = polls.filter(|&poll| function[poll].op.space() == Some(Space::Lds));
        // A loop's first round is often peeled off, so it is the address that counts.
        let polled: Vec<_> = polls.map(|poll| function[poll].args[1]).collect();
        let has_fence = function.contains(|op| matches!(op, Op::Fence(Scope::Device | Scope::System)));

        let mut signals =
            Self { listening: Listening::default(), marked: EntitySet::new(), listeners: EntitySet::new() };
        for value in function.values() {
            let inst = &function[value];
            let is_polled = || polled.contains(&inst.args[1]);
            let (marked, listens) = match inst.op {
                Op::Load(_) if guesses.contains(value) => (true, false),
                Op::Load(Access { space: Space::Lds, .. }) => (is_polled(), is_polled()),
                Op::Load(access) => (access.coherent, access.coherent),
                Op::Store(access) => (access.coherent || access.space == Space::Lds && is_polled(), false),
                Op::Atomic(Space::Lds, _) => (true, !polled.is_empty()),
                Op::Atomic(space, _) => (true, has_fence && space == Space::Global),
                _ => continue,
            };
            if marked {
                signals.marked.insert(value);
            }
            if listens {
                signals.listeners.insert(value);
                let Listening { global, lds } = &mut signals.listening;
                *(if inst.op.space() == Some(Space::Lds) { lds } else { global }) = true;
            }
        }
        signals
    }

    pub fn is_marked(&self, access: Value) -> bool {
        self.marked.contains(access)
    }

    pub fn listens(&self, access: Value) -> bool {
        self.listeners.contains(access)
    }
}

/// The values that a compare-and-swap expects. A load among them only starts a loop off, and may be stale.
fn first_guesses(function: &Function) -> EntitySet<Value> {
    let is_swap = |&value: &Value| matches!(function[value].op, Op::Atomic(_, AtomicOp::CompareSwap));
    let mut work: Vec<_> = function.values().filter(is_swap).map(|swap| function[swap].args[3]).collect();
    let mut guesses = EntitySet::new();
    while let Some(value) = work.pop() {
        let inst = &function[value];
        match inst.op {
            _ if !guesses.insert(value) => {}
            Op::Phi | Op::Pack | Op::Extract(_) => work.extend(&inst.args),
            Op::Select => work.extend(&inst.args[1..]),
            _ => {}
        }
    }
    guesses
}
