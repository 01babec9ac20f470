//! Follows what suspect loads give, so that one is reported only if its value comes to matter.
//!
//! A load that is out of bounds, reads what nothing wrote, or races gives a nonzero ticket beside each bad word. Each
//! value that depends on a load has a ticket in each lane: that of an operand which decides it.

use anyhip_ir::{Binary, Block, Build, Builder, Function, Op, Space, Type, Value, analysis::reverse_postorder};
use cranelift_entity::{EntitySet, SecondaryMap};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

/// A value's ticket is the largest of these. Arithmetic only merges the lists, and so costs nothing when it runs.
type Sources = SmallVec<[Value; 4]>;
const MOST_SOURCES: usize = 4;

pub struct Tickets<'a> {
    b: &'a Builder,
    /// The values that may have one.
    suspects: EntitySet<Value>,
    /// The masks and conditions that steer the wave. They matter as soon as they exist, and are trusted from then on.
    steering: EntitySet<Value>,
    sources: SecondaryMap<Value, Sources>,
    /// Each phi with its ticket.
    phis: Vec<(Block, Value, Value)>,
    /// What has been worked out in the current block.
    known: FxHashMap<Sources, Value>,
}

impl<'a> Tickets<'a> {
    /// Unless they are `wanted`, no value has one.
    pub fn new(b: &'a Builder, wanted: bool) -> Self {
        let (suspects, steering) = if wanted { find_suspects(&b.function()) } else { Default::default() };
        let mut tickets =
            Self { b, suspects, steering, sources: SecondaryMap::new(), phis: Vec::new(), known: <_>::default() };
        let blocks: Vec<_> = b.function().blocks.iter().map(|(block, data)| (block, data.phis.clone())).collect();
        for (block, phis) in blocks {
            for phi in phis.into_iter().filter(|&phi| tickets.suspects.contains(phi)) {
                let ticket = b.phi(block, Type::B32);
                tickets.sources[phi] = smallvec![ticket];
                tickets.phis.push((block, phi, ticket));
            }
        }
        tickets
    }

    pub fn start_block(&mut self, block: Block) {
        self.b.switch_to(block);
        self.known.clear();
    }

    pub fn give(&mut self, value: Value, ticket: Value) {
        self.sources[value] = smallvec![ticket];
    }

    fn sources_of(&self, values: &[Value]) -> Sources {
        let mut sources: Sources = values.iter().flat_map(|&value| &self.sources[value]).copied().collect();
        sources.sort_unstable();
        sources.dedup();
        sources
    }

    fn largest(&mut self, sources: Sources) -> Option<Value> {
        let b = self.b;
        let (&last, others) = sources.split_last()?;
        let work_out = || others.iter().fold(last, |largest, &other| b.max_u(largest, other));
        Some(*self.known.entry(sources.clone()).or_insert_with(work_out))
    }

    /// One that stands for those of all the values, unless none can have any.
    pub fn of(&mut self, values: &[Value]) -> Option<Value> {
        self.largest(self.sources_of(values))
    }

    fn or_zero(&mut self, value: Value) -> Value {
        self.of(&[value]).unwrap_or_else(|| self.b.u32(0))
    }

    /// Takes the ticket away from a value that steers, for the caller to hand in.
    pub fn take_if_steering(&mut self, value: Value) -> Option<Value> {
        let sources = self.steering.contains(value).then(|| std::mem::take(&mut self.sources[value]))?;
        self.largest(sources)
    }

    /// For a pure operation that has just been added.
    pub fn follow(&mut self, value: Value) {
        let (b, inst) = (self.b, self.b.function()[value].clone());
        let (args, mut sources) = (&inst.args[..], self.sources_of(&inst.args));
        if sources.is_empty() {
            return;
        }
        match inst.op {
            Op::Select if self.sources[args[1]] != self.sources[args[2]] => {
                let chosen = b.select(args[0], self.or_zero(args[1]), self.or_zero(args[2]));
                sources = self.sources_of(&args[..1]);
                sources.push(chosen);
            }
            // An operand that is trusted, and settles the result, makes the other irrelevant.
            Op::Binary(op @ (Binary::And | Binary::Or)) if inst.ty == Type::Bool => {
                let (zero, mut ticket) = (b.u32(0), self.largest(sources).expect("it has sources"));
                for (&arg, &other) in args.iter().zip(args.iter().rev()) {
                    if !self.sources[other].is_empty() {
                        let own = self.of(&[arg]).unwrap_or(zero);
                        ticket =
                            if op == Binary::And { b.select(arg, ticket, own) } else { b.select(arg, own, ticket) };
                    }
                }
                sources = smallvec![ticket];
            }
            Op::ReadLane | Op::Shuffle | Op::ReadFirst => {
                let (moved, mut moving) = (usize::from(inst.op == Op::ReadFirst), inst.args.clone());
                sources = self.sources_of(&[args[1 - moved]]);
                if let Some(ticket) = self.of(&[args[moved]]) {
                    moving[moved] = ticket;
                    sources.push(b.push(inst.op, Type::B32, &moving));
                }
            }
            _ => {}
        }
        if sources.len() > MOST_SOURCES {
            sources = self.largest(sources).into_iter().collect();
        }
        self.sources[value] = sources;
    }

    /// Gives the tickets of phis their operands, once all blocks are done.
    pub fn finish(mut self) {
        for (block, phi, ticket) in std::mem::take(&mut self.phis) {
            let (predecessors, args) =
                (self.b.function()[block].predecessors.clone(), self.b.function()[phi].args.clone());
            let on_edge = |(from, arg)| {
                self.start_block(from);
                self.or_zero(arg)
            };
            let args = predecessors.into_iter().zip(args).map(on_edge).collect();
            self.b.function_mut()[ticket].args = args;
        }
    }
}

fn find_suspects(function: &Function) -> (EntitySet<Value>, EntitySet<Value>) {
    let (mut suspects, mut steering) = (EntitySet::new(), EntitySet::new());
    let steers = |op: Op| op.space().is_some() || matches!(op, Op::Any | Op::Ballot | Op::ReadFirst);
    let masks = function.values().filter(|&value| steers(function[value].op)).map(|value| function[value].args[0]);
    for value in masks.chain(function.blocks.values().filter_map(|block| block.terminator.condition())) {
        steering.insert(value);
    }
    let (order, mut changed) = (reverse_postorder(function), true);
    while std::mem::take(&mut changed) {
        for value in order.iter().flat_map(|&block| function[block].values()) {
            let inst = &function[value];
            let is_suspect = match inst.op {
                Op::Load(access) => access.space != Space::Scratch,
                op => {
                    !op.has_effect() && inst.args.iter().any(|&arg| suspects.contains(arg) && !steering.contains(arg))
                }
            };
            changed |= is_suspect && suspects.insert(value);
        }
    }
    (suspects, steering)
}
