//! Finds the code that a kernel can reach, and where each of its jumps, calls and returns may lead.

mod inline;
mod known;

use std::{collections::BTreeSet, rc::Rc};

use anyhip_code_object::SymbolKind;
use anyhip_ir::Trap;
use rustc_hash::{FxHashMap, FxHashSet};

pub use inline::Copies;
use known::{Destination, Known};

use crate::{
    Cause,
    decode::{Decoded, Decoder},
    limits,
    syntax::{Place, Register},
    table::Control,
};

/// A place that an instruction may pass control to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Address(u32),
    /// The start of the routine with this index.
    Routine(usize),
    /// The instruction after the call of the current routine.
    Caller,
}

#[derive(Clone, Debug)]
pub enum Flow {
    Next,
    Jump(u32),
    /// There or to the next.
    Branch(u32),
    /// To the target whose address the wave holds. Unless it is `certain` to hold one of them, that is checked.
    Dispatch {
        targets: Vec<Target>,
        certain: bool,
    },
    End,
    Trap(Trap),
}

/// The kernel's body or a function, with all that it reaches by jumps.
#[derive(Default)]
pub struct Routine {
    pub entry: u32,
    /// Where it is given its return address.
    link: Option<Register>,
    /// For each of its instructions.
    pub flows: FxHashMap<u32, Flow>,
    /// The instructions that are jumped to.
    pub labels: FxHashSet<u32>,
    /// Each routine that it may call, and the address that the call returns to.
    calls: Vec<(usize, u32)>,
    never_returns: bool,
}

/// The kernel's body is the first routine.
pub struct Program {
    pub routines: Vec<Routine>,
}

impl Program {
    pub fn discover(decoder: &mut Decoder, entry: u32) -> Result<Self, Cause> {
        let mut search = Search {
            decoder,
            routines: Vec::new(),
            indices: FxHashMap::default(),
            unexplored: Vec::new(),
            candidates: BTreeSet::new(),
            computed: BTreeSet::new(),
            long_branches: BTreeSet::new(),
            guessed: false,
            steps_left: STEPS_PER_INSTRUCTION * limits::INSTRUCTIONS,
        };
        loop {
            search.routine(entry, None, 0)?;
            while let Some(index) = search.unexplored.pop() {
                search.explore(index, 0)?;
            }
            if !search.guessed || !search.widen_candidates()? {
                return Ok(Self { routines: search.routines });
            }
            search.routines.clear();
            search.indices.clear();
        }
    }

    pub fn addresses(&self) -> BTreeSet<u32> {
        self.routines.iter().flat_map(|routine| routine.flows.keys().copied()).collect()
    }
}

/// An instruction is visited again whenever less turns out to be known there.
const STEPS_PER_INSTRUCTION: usize = 8;

/// A function is explored before the rest of its caller, to learn whether it returns, down to this depth.
const EAGER_DEPTH: u32 = 32;

struct Search<'a, 'code> {
    decoder: &'a mut Decoder<'code>,
    routines: Vec<Routine>,
    indices: FxHashMap<(u32, Option<Register>), usize>,
    unexplored: Vec<usize>,
    /// Where a jump to an unknown address may lead.
    candidates: BTreeSet<u32>,
    /// The code addresses that have been seen in registers.
    computed: BTreeSet<u32>,
    long_branches: BTreeSet<u32>,
    /// Whether some jump needs the candidates.
    guessed: bool,
    steps_left: usize,
}

impl Search<'_, '_> {
    /// Adds every function, since another kernel may have taken its address. Tells whether any candidate is new.
    fn widen_candidates(&mut self) -> Result<bool, Cause> {
        let (images, code) = (self.decoder.images.all(), self.decoder.images.all()[0].code);
        let before = self.candidates.len();
        self.candidates.extend(self.computed.difference(&self.long_branches));
        let kernels: FxHashSet<_> = code.kernel_names()?.collect();
        let functions = code.symbols()?.iter().filter(|it| it.kind == SymbolKind::Function);
        let functions = functions.filter(|it| !kernels.contains(&*it.name())).map(|it| it.address);
        self.candidates.extend(functions.filter_map(|it| images[0].place(it)).filter(|&it| self.decoder.is_code(it)));
        for image in images {
            self.candidates.extend(image.code.function_pointers()?.filter_map(|address| image.place(address)));
        }
        Ok(self.candidates.len() > before)
    }

    fn spend(&mut self, steps: usize) -> Result<(), Cause> {
        self.steps_left = self.steps_left.checked_sub(steps).ok_or(Cause::TooLarge)?;
        Ok(())
    }

    fn routine(&mut self, entry: u32, link: Option<Register>, depth: u32) -> Result<usize, Cause> {
        let new = self.routines.len();
        let index = *self.indices.entry((entry, link)).or_insert(new);
        if index == new {
            self.routines.push(Routine { entry, link, ..Routine::default() });
            if depth < EAGER_DEPTH { self.explore(index, depth)? } else { self.unexplored.push(index) }
        }
        Ok(index)
    }

    fn explore(&mut self, index: usize, depth: u32) -> Result<(), Cause> {
        let Routine { entry, link, .. } = self.routines[index];
        let mut routine = Routine { entry, link, never_returns: true, ..Routine::default() };
        let mut before: FxHashMap<u32, Rc<Known>> = FxHashMap::default();
        before.insert(entry, Rc::new(Known::at_entry(link)));
        // Lowest address first: most branches go forward, so few instructions are visited twice.
        let mut work = BTreeSet::from([entry]);
        let mut successors = Vec::new();
        while let Some(address) = work.pop_first() {
            // What cannot be decoded is an error only if the translation reaches it.
            let Ok(decoded) = self.decoder.decode(address) else {
                routine.flows.insert(address, Flow::End);
                continue;
            };
            let mut known = before[&address].clone();
            let flow = self.flow(&decoded, &mut known, link, depth)?;
            self.successors(&flow, decoded.next, &mut successors);
            self.spend(successors.len() + known.len() / 16)?;
            for successor in successors.drain(..) {
                let is_new = !before.contains_key(&successor);
                if Known::meet(before.entry(successor).or_insert_with(|| known.clone()), &known) || is_new {
                    work.insert(successor);
                }
            }
            routine.flows.insert(address, flow);
            if routine.flows.len() > limits::INSTRUCTIONS {
                return Err(Cause::TooLarge);
            }
        }
        self.summarise(&mut routine)?;
        self.routines[index] = routine;
        Ok(())
    }

    /// Those within the routine.
    fn successors(&self, flow: &Flow, next: u32, successors: &mut Vec<u32>) {
        match flow {
            Flow::Next => successors.push(next),
            Flow::Jump(target) => successors.push(*target),
            Flow::Branch(target) => successors.extend([next, *target]),
            Flow::Dispatch { targets, .. } => successors.extend(targets.iter().filter_map(|target| match *target {
                Target::Address(address) => Some(address),
                Target::Routine(callee) => (!self.routines[callee].never_returns).then_some(next),
                Target::Caller => None,
            })),
            Flow::End | Flow::Trap(_) => {}
        }
    }

    fn summarise(&mut self, routine: &mut Routine) -> Result<(), Cause> {
        routine.labels.insert(routine.entry);
        for (&address, flow) in &routine.flows {
            let targets = match flow {
                Flow::Jump(target) | Flow::Branch(target) => &[Target::Address(*target)][..],
                Flow::Dispatch { targets, .. } => targets,
                _ => continue,
            };
            for target in targets {
                match *target {
                    Target::Address(label) => _ = routine.labels.insert(label),
                    Target::Routine(callee) => routine.calls.push((callee, self.decoder.decode(address)?.next)),
                    Target::Caller => routine.never_returns = false,
                }
            }
        }
        routine.calls.sort_unstable();
        Ok(())
    }

    /// Also moves `known` past the instruction.
    fn flow(
        &mut self,
        decoded: &Decoded,
        known: &mut Rc<Known>,
        link: Option<Register>,
        depth: u32,
    ) -> Result<Flow, Cause> {
        let instruction = &decoded.instruction;
        let register = |index: usize| match instruction.operands.get(index)?.place {
            Place::Registers(first, 2) => Some(first),
            _ => None,
        };
        let control = instruction.definition.control;
        Ok(match control {
            Control::Hint => Flow::Next,
            Control::Next => {
                let computed = Known::advance(known, decoded, self.decoder);
                self.computed.extend(computed.filter(|&address| self.decoder.is_code(address)));
                Flow::Next
            }
            Control::Jump => Flow::Jump(decoded.target()),
            Control::Branch => match known.takes_branch(instruction) {
                Some(taken) => Flow::Jump(if taken { decoded.target() } else { decoded.next }),
                None => Flow::Branch(decoded.target()),
            },
            Control::ComputedJump => {
                let (targets, certain) = match known.destination(register(0)) {
                    Some((Destination::Address(address), certain)) => {
                        self.long_branches.insert(address);
                        (vec![Target::Address(address)], certain)
                    }
                    Some((Destination::Caller, certain)) => (vec![Target::Caller], certain),
                    None if link.is_some() && register(0) == link => (vec![Target::Caller], false),
                    None => (
                        self.guess()?.into_iter().map(Target::Address).chain(link.map(|_| Target::Caller)).collect(),
                        false,
                    ),
                };
                Flow::Dispatch { targets, certain }
            }
            Control::Call | Control::ComputedCall => {
                let (entries, certain, depth) = match known.destination(register(1)) {
                    _ if control == Control::Call => (vec![decoded.target()], true, depth + 1),
                    Some((Destination::Address(address), certain)) => (vec![address], certain, depth + 1),
                    _ => (self.guess()?, false, EAGER_DEPTH),
                };
                Known::after_call(known, register(0));
                let callees =
                    entries.into_iter().map(|entry| self.routine(entry, register(0), depth).map(Target::Routine));
                Flow::Dispatch { targets: callees.collect::<Result<_, _>>()?, certain }
            }
            Control::End => Flow::End,
            Control::Trap(trap) => Flow::Trap(trap),
            Control::AbortUnless(harmless) if instruction.number(0) == Some(harmless) => Flow::Next,
            Control::AbortUnless(_) => Flow::Trap(Trap::Abort),
        })
    }

    fn guess(&mut self) -> Result<Vec<u32>, Cause> {
        self.guessed = true;
        self.spend(self.candidates.len())?;
        Ok(self.candidates.iter().copied().collect())
    }
}
