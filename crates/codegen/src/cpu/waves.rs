//! One workgroup as one function: its blocks, and the loop that runs each wave until it must wait.
//!
//! Each wave has a word that says where it goes on. A round runs every wave that can. Those at a barrier can only
//! after a round in which none yielded, for then all have arrived or ended.

use std::mem::offset_of;

use anyhip_ir::{
    Block, BlockData, Function, Op, Scope, Terminator, Value, analysis::reverse_postorder, launch::ROUNDS_PER_STALL,
    passes::Facts,
};
use cranelift_entity::SecondaryMap;

use super::{
    Vectors,
    program::{ABANDONED, Frame, Run},
    values::Emitter,
};
use crate::{
    bounds::SCRATCH_PADDING,
    writer::{I1, I32, I64, Label, Odds, Operand, Operands, PTR, Variable, Writer},
};

const HEAD: &str = r#"@zeros = private constant [64 x i8] zeroinitializer
attributes #0 = { nounwind null_pointer_is_valid "no-builtins" "probe-stack"="inline-asm" "min-legal-vector-width"="512" }
define i32 @workgroup(ptr noalias %dispatch, ptr %run, i32 %x, i32 %y, i32 %z, ptr noalias %lds, ptr noalias %saved, ptr noalias %scratch) #0"#;
const RUN: Operand = PTR.named("%run");

/// Where a wave goes on. The places after waits are numbered from 2.
const AT_START: u64 = 0;
const ENDED: u64 = 1;

struct Wait {
    resume: Block,
    is_barrier: bool,
}

struct Workgroup<'a> {
    e: Emitter<'a>,
    waits: Vec<Wait>,
    labels: SecondaryMap<Block, Label>,
    phis: SecondaryMap<Value, Vec<Variable>>,
    next_wave: Label,
    /// Whether some wave has not ended, and whether some wave yielded, in this round.
    unfinished: Variable,
    yielded: Variable,
}

pub fn workgroup(mut function: Function, facts: &Facts, vectors: Vectors) -> (String, Frame) {
    let (w, waves) = (Writer::default(), facts.work_items().div_ceil(function.wave.lanes()));
    let waits = split_at_waits(&mut function, waves);
    let resumed: Vec<Block> = waits.iter().map(|wait| wait.resume).collect();
    let mut group = Workgroup {
        e: Emitter::new(&w, &function, vectors, &resumed, 4),
        waits,
        labels: function.blocks.keys().map(|block| (block, w.label())).collect(),
        phis: SecondaryMap::new(),
        next_wave: w.label(),
        unfinished: w.variable(I1),
        yielded: w.variable(I1),
    };
    for phi in function.blocks.values().flat_map(|block| &block.phis) {
        group.phis[*phi] = group.e.layout(*phi).into_iter().map(|ty| w.variable(ty)).collect();
    }
    let start = w.label();
    w.jump(start);
    reverse_postorder(&function).into_iter().for_each(|block| group.block(block));

    // Waves that never wait run one after another in the same memory.
    let copies = if group.waits.is_empty() { 1 } else { waves };
    let scratch = if function.contains(|op| op.space() == Some(anyhip_ir::Space::Scratch)) {
        facts.scratch_bytes + SCRATCH_PADDING
    } else {
        0
    };
    let [saved, scratch] =
        [group.e.saved_bytes, scratch * function.wave.lanes()].map(|bytes| u64::from(bytes).next_multiple_of(64));
    w.start(start);
    group.schedule(waves, saved, scratch);
    (
        group.e.product_functions() + &w.finish(HEAD),
        Frame { saved_bytes: saved * u64::from(copies), scratch_bytes: scratch * u64::from(copies) },
    )
}

/// Makes each wait the end of a block. A lone wave has nobody to meet at a barrier.
fn split_at_waits(function: &mut Function, waves: u32) -> Vec<Wait> {
    let mut waits = Vec::new();
    for mut block in function.blocks.keys() {
        let is_wait = |function: &Function, value: Value| {
            function[value].op == Op::Yield || (function[value].op == Op::Barrier && waves > 1)
        };
        while let Some(place) = function[block].body.iter().position(|&value| is_wait(function, value)) {
            let is_barrier = function[function[block].body[place]].op == Op::Barrier;
            let (body, terminator) = (function[block].body.split_off(place + 1), function[block].terminator);
            let resume = function.blocks.push(BlockData {
                predecessors: [block].into_iter().collect(),
                phis: Vec::new(),
                body,
                terminator,
            });
            for target in terminator.successors() {
                function[target].replace_predecessor(block, resume);
            }
            function[block].terminator = Terminator::Jump(resume);
            waits.push(Wait { resume, is_barrier });
            block = resume;
        }
    }
    waits
}

impl Workgroup<'_> {
    fn block(&mut self, block: Block) {
        let (w, function) = (self.e.w, self.e.function);
        w.start(self.labels[block]);
        self.e.block = block;
        for &phi in &function[block].phis {
            self.e.define(phi, self.phis[phi].iter().map(|&variable| w.get(variable)).collect());
        }
        for &value in &function[block].body {
            let held = self.instruction(value);
            self.e.define(value, held);
        }
        for target in function[block].terminator.successors() {
            let edge = function[target].edge_from(block);
            for &phi in &function[target].phis {
                self.phis[phi]
                    .iter()
                    .zip(self.e.shaped_as(function[phi].args[edge], phi))
                    .for_each(|(&variable, x)| w.set(variable, x));
            }
        }
        match function[block].terminator {
            Terminator::Jump(target) => match self.waits.binary_search_by_key(&target, |wait| wait.resume) {
                Ok(wait) => {
                    w.set(self.unfinished, I1.constant(1));
                    if !self.waits[wait].is_barrier {
                        w.set(self.yielded, I1.constant(1));
                    }
                    self.leave(ENDED + 1 + wait as u64);
                }
                Err(_) => w.jump(self.labels[target]),
            },
            Terminator::Branch { condition, then, otherwise } => {
                w.branch(self.e.scalar(condition), Odds::Even, self.labels[then], self.labels[otherwise])
            }
            Terminator::Return => self.leave(ENDED),
            Terminator::Trap(trap) => w.statement(format_args!("ret i32 {}", trap as u32)),
        }
    }

    fn instruction(&mut self, value: Value) -> Operands {
        let (w, e) = (self.e.w, &mut self.e);
        let inst = &e.function[value];
        match inst.op {
            Op::Load(access) => return e.load(value, access),
            Op::Extract(word) => return e.extract(inst.args[0], word.into()),
            Op::Atomic(space, op) => return e.atomic(value, space, op),
            Op::Matrix(product, _) => return e.product(product, &inst.args),
            Op::Clock => {
                let clock = w.field(PTR, RUN, offset_of!(Run, clock));
                return Operands::from_slice(&[w.value(I64, format_args!("call i64 {clock:#}()"))]);
            }
            Op::Store(access) => e.store(value, access),
            // A workgroup runs on one thread, so its own fences order nothing more.
            Op::Fence(scope) if scope > Scope::Workgroup => w.statement(format_args!("fence seq_cst")),
            _ if inst.args.is_empty() || e.shapes.constants(value).is_some() => {}
            op if op.crosses_lanes() || op == Op::LaneBit => return e.cross_lane(value),
            _ => return e.rejoined(value).unwrap_or_else(|| e.lane_wise(value)),
        }
        Operands::new()
    }

    fn leave(&self, place: u64) {
        if !self.waits.is_empty() {
            self.e.w.store(I32.constant(place), self.e.saved, 4);
        }
        self.e.w.jump(self.next_wave);
    }

    fn schedule(&self, waves: u32, saved_bytes: u64, scratch_bytes: u64) {
        let (e, w) = (&self.e, self.e.w);
        let (wave, rounds, release) = (w.variable(I32), w.variable(I32), w.variable(I1));
        let [round, run_wave, end_round, done] = [(); 4].map(|()| w.label());
        let waits = u64::from(!self.waits.is_empty());
        for wave in 0..u64::from(waves) * waits {
            w.store(I32.constant(AT_START), w.at(PTR.named("%saved"), (wave * saved_bytes) as usize), 4);
        }
        w.set(rounds, I32.constant(0));
        w.set(self.yielded, I1.constant(0));

        w.enter(round);
        w.set(release, w.with("xor", w.get(self.yielded), 1));
        [self.unfinished, self.yielded].into_iter().for_each(|flag| w.set(flag, I1.constant(0)));
        w.set(wave, I32.constant(0));

        w.enter(run_wave);
        w.define(e.wave, format_args!("add {}, 0", w.get(wave)));
        for (name, memory, bytes) in [(e.saved, "%saved", saved_bytes), (e.scratch, "%scratch", scratch_bytes)] {
            let offset = w.with("mul", w.resize(e.wave, 64), bytes * waits);
            w.define(name, format_args!("getelementptr i8, ptr {memory}, {offset}"));
        }
        self.resume(w.get(release));

        w.start(self.next_wave);
        let next = w.with("add", e.wave, 1);
        w.set(wave, next);
        w.branch(w.compare("icmp ult", next, I32.constant(waves.into())), Odds::Even, run_wave, end_round);

        w.start(end_round);
        let [unfinished, stalled, abandoned] = [(); 3].map(|()| w.label());
        w.branch(w.get(self.unfinished), Odds::Even, unfinished, done);
        w.start(unfinished);
        let yielded = w.get(self.yielded);
        let count = w.binary("add", w.get(rounds), w.resize(yielded, 32));
        w.set(rounds, count);
        let is_due = w.binary("and", yielded, w.compare("icmp eq", count, I32.constant(ROUNDS_PER_STALL.into())));
        w.branch(w.with("xor", is_due, 1), Odds::Likely, round, stalled);
        w.start(stalled);
        w.set(rounds, I32.constant(0));
        let callback = w.field(PTR, RUN, offset_of!(Run, stalled));
        w.branch(w.value(I1, format_args!("call zeroext i1 {callback:#}({RUN})")), Odds::Likely, round, abandoned);
        for (label, status) in [(abandoned, ABANDONED), (done, 0)] {
            w.start(label);
            w.statement(format_args!("ret i32 {}", status as i32));
        }
    }

    fn resume(&self, release: Operand) {
        let (w, entry) = (self.e.w, self.labels[Function::ENTRY]);
        if self.waits.is_empty() {
            return w.jump(entry);
        }
        let gates: Vec<Label> = self.waits.iter().map(|_| w.label()).collect();
        let cases: String =
            gates.iter().zip(ENDED + 1..).map(|(gate, place)| format!(" i32 {place}, label {gate}")).collect();
        let (place, [held_back, never]) = (w.load(I32, self.e.saved, 4), [w.label(), w.label()]);
        w.statement(format_args!(
            "switch {place}, label {never} [i32 {AT_START}, label {entry} i32 {ENDED}, label {}{cases}]",
            self.next_wave
        ));
        for (&gate, wait) in gates.iter().zip(&self.waits) {
            w.start(gate);
            let may_go = if wait.is_barrier && self.waits.iter().any(|wait| !wait.is_barrier) {
                release
            } else {
                I1.constant(1)
            };
            w.branch(may_go, Odds::Likely, self.labels[wait.resume], held_back);
        }
        w.start(held_back);
        w.set(self.unfinished, I1.constant(1));
        w.jump(self.next_wave);
        w.start(never);
        w.statement(format_args!("unreachable"));
    }
}
