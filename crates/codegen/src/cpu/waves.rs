//! A row of workgroups as one function, and the loop that runs each wave until it must wait.
//!
//! Each wave has a word that says where it goes on. A round runs every wave that can. Those at a barrier can only
//! after a round in which none yielded, for then all have arrived or ended.

use std::mem::offset_of;

use anyhip_ir::{
    Block, BlockData, Function, Op, Space, Terminator, Value,
    analysis::{Dominators, Loops, reverse_postorder},
    launch::ROUNDS_PER_STALL,
    passes::Facts,
};
use cranelift_entity::SecondaryMap;
use smallvec::SmallVec;

use super::{
    Vectors, blocks,
    pieces::PAGE,
    plan,
    program::{ABANDONED, Frame, Run},
    values::{Emitter, GROUP_X},
};
use crate::{
    bounds::SCRATCH_PADDING,
    writer::{I1, I32, Label, Odds, Operand, PTR, Variable, Writer},
};

const HEAD: &str = r#"@zeros = private constant [64 x i8] zeroinitializer
attributes #0 = { nounwind null_pointer_is_valid alignstack=64 "no-builtins" "probe-stack"="inline-asm" "min-legal-vector-width"="512" }
define i32 @workgroup(ptr noalias %dispatch, ptr %run, i32 %first, i32 %end, i32 %y, i32 %z, ptr noalias %lds, ptr noalias %saved, ptr noalias %scratch) #0"#;
pub const RUN: Operand = PTR.named("%run");

/// Where a wave goes on. The places after waits are numbered from 2.
const AT_START: u64 = 0;
const ENDED: u64 = 1;
/// How many bytes ahead to prefetch. A workgroup that covers several rows advances slowly along each.
const PREFETCH_ALONG_ROWS: usize = 512;
const PREFETCH_IN_LOOPS: usize = 2048;
/// From how many places a block may be reached for the next wave to be sent straight to each.
const LIKELY_PLACES: usize = 2;

struct Wait {
    resume: Block,
    is_barrier: bool,
}

pub struct Schedule<'a> {
    w: &'a Writer,
    waves: u32,
    waits: Vec<Wait>,
    pub labels: SecondaryMap<Block, Label>,
    /// Where a wave that is at each place is sent.
    gates: Vec<Label>,
    /// Some of the places from which a wave reaches each block without waiting.
    sources: SecondaryMap<Block, SmallVec<[u64; LIKELY_PLACES]>>,
    run_wave: Label,
    end_round: Label,
    /// Whether some wave has not ended, and whether some wave yielded, in this round.
    unfinished: Variable,
    yielded: Variable,
}

pub fn workgroup(mut function: Function, facts: &Facts, vectors: Vectors, parts: usize) -> (String, Frame) {
    let (w, waves) = (Writer::default(), facts.work_items().div_ceil(function.wave.lanes()));
    let waits = split_at_waits(&mut function, waves);
    let resumed: Vec<Block> = waits.iter().map(|wait| wait.resume).collect();
    let mut e = Emitter::new(&w, &function, vectors, &resumed, 4);
    e.window = 0..parts;
    let schedule = Schedule::new(&w, &function, waves, waits);
    let start = w.label();
    w.jump(start);
    let dominators = Dominators::new(&function);
    let (loops, has_rows) = (Loops::new(&function, &dominators), facts.work_items() > facts.group_size[0]);
    let distance = |block| match (loops.depth(block), has_rows) {
        (0, false) => None,
        (0, true) => Some(PREFETCH_ALONG_ROWS),
        _ => Some(PREFETCH_IN_LOOPS),
    };
    e.prefetch_distances = function.blocks.keys().map(|block| (block, distance(block))).collect();
    let plan = plan::plan(&function, &e.shapes, vectors, dominators, &loops);
    blocks::write(&mut e, &schedule, &plan);

    let has_scratch = function.contains(|op| op.space() == Some(Space::Scratch));
    let scratch = if has_scratch { (facts.scratch_bytes + SCRATCH_PADDING) * function.wave.lanes() } else { 0 };
    let [saved, scratch] = [e.saved_bytes, scratch].map(|bytes| u64::from(bytes).next_multiple_of(64));
    // Waves that never wait run one after another in the same memory.
    let waits = u64::from(!resumed.is_empty());
    w.start(start);
    for (stride, bytes) in e.strides.into_iter().zip([saved, scratch]) {
        w.define(stride, format_args!("add i64 {}, 0", bytes * waits));
    }
    schedule.write(&e, saved);
    let copies = 1 + waits * u64::from(waves - 1);
    // Idle lanes may read its first page.
    let frame = Frame {
        saved_bytes: (saved * copies).max(PAGE),
        scratch_bytes: scratch * copies,
        may_stall: schedule.yields(),
    };
    (e.product_functions() + &w.finish(HEAD), frame)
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

impl<'a> Schedule<'a> {
    fn new(w: &'a Writer, function: &Function, waves: u32, waits: Vec<Wait>) -> Self {
        let mut schedule = Self {
            w,
            waves,
            labels: function.blocks.keys().map(|block| (block, w.label())).collect(),
            gates: (0..waits.len() + 2).map(|_| w.label()).collect(),
            waits,
            sources: SecondaryMap::new(),
            run_wave: w.label(),
            end_round: w.label(),
            unfinished: w.variable(I1),
            yielded: w.variable(I1),
        };
        // The second sweep carries places round loops, and they are the likelier ones.
        for block in reverse_postorder(function).repeat(2) {
            let own = if block == Function::ENTRY { Some(AT_START) } else { schedule.place_of(block) };
            let inherited = function[block].predecessors.iter().flat_map(|&from| schedule.sources[from].clone());
            let mut places: SmallVec<_> = own.map_or_else(|| inherited.collect(), |own| [own].into_iter().collect());
            places.sort_unstable_by(|a: &u64, b| b.cmp(a));
            places.dedup();
            places.truncate(LIKELY_PLACES);
            schedule.sources[block] = places;
        }
        schedule
    }

    fn place_of(&self, block: Block) -> Option<u64> {
        Some(ENDED + 1 + self.waits.binary_search_by_key(&block, |wait| wait.resume).ok()? as u64)
    }

    pub fn resumes_at(&self, block: Block) -> bool {
        self.place_of(block).is_some()
    }

    fn yields(&self) -> bool {
        self.waits.iter().any(|wait| !wait.is_barrier)
    }

    /// Ends the current block, for the wave to go on at `resume` or never.
    pub fn leave(&self, e: &Emitter, resume: Option<Block>) {
        let w = self.w;
        let place = resume.and_then(|block| self.place_of(block));
        if let Some(place) = place {
            w.set(self.unfinished, I1.constant(1));
            if !self.waits[(place - ENDED - 1) as usize].is_barrier {
                w.set(self.yielded, I1.constant(1));
            }
        }
        if !self.waits.is_empty() {
            w.store(I32.constant(place.unwrap_or(ENDED)), e.saved, 4);
        }
        // The next wave is nearly always where this one was, so each stretch between waits is a loop of its own.
        self.next_wave(e, &self.sources[e.block]);
    }

    fn next_wave(&self, e: &Emitter, likely_places: &[u64]) {
        let w = self.w;
        let (next, more) = (w.with("add", w.get(e.wave_number), 1), w.label());
        w.set(e.wave_number, next);
        w.branch(w.compare("icmp ult", next, I32.constant(self.waves.into())), Odds::Even, more, self.end_round);
        w.start(more);
        for &place in likely_places.iter().filter(|_| !self.waits.is_empty()) {
            let (is_there, other) = (w.compare("icmp eq", self.place(e), I32.constant(place)), w.label());
            w.branch(is_there, Odds::Likely, self.gates[place as usize], other);
            w.start(other);
        }
        w.jump(self.run_wave);
    }

    fn place(&self, e: &Emitter) -> Operand {
        self.w.load(I32, e.memories_of(self.w.get(e.wave_number))[0], 4)
    }

    fn write(&self, e: &Emitter, saved_bytes: u64) {
        let w = self.w;
        let (group, rounds, release) = (w.variable(I32), w.variable(I32), w.variable(I1));
        let [start_group, round, end_group] = [(); 3].map(|()| w.label());
        w.set(group, I32.named("%first"));

        w.enter(start_group);
        w.define(GROUP_X, format_args!("add {}, 0", w.get(group)));
        for wave in (0..u64::from(self.waves)).filter(|_| !self.waits.is_empty()) {
            w.store(I32.constant(AT_START), w.at(PTR.named("%saved"), (wave * saved_bytes) as usize), 4);
        }
        w.set(rounds, I32.constant(0));
        w.set(self.yielded, I1.constant(0));

        w.enter(round);
        w.set(release, w.with("xor", w.get(self.yielded), 1));
        [self.unfinished, self.yielded].into_iter().for_each(|flag| w.set(flag, I1.constant(0)));
        w.set(e.wave_number, I32.constant(0));
        w.enter(self.run_wave);
        self.send_wave(e, release);

        w.start(self.end_round);
        let [unfinished, stalled, abandoned, done] = [(); 4].map(|()| w.label());
        w.branch(w.get(self.unfinished), Odds::Even, unfinished, end_group);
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

        w.start(end_group);
        let next = w.with("add", GROUP_X, 1);
        w.set(group, next);
        w.branch(w.compare("icmp ne", next, I32.named("%end")), Odds::Even, start_group, done);
        for (label, status) in [(abandoned, ABANDONED), (done, 0)] {
            w.start(label);
            w.statement(format_args!("ret i32 {}", status as i32));
        }
    }

    /// Sends the current wave to its place, unless it has ended or must stay at a barrier.
    fn send_wave(&self, e: &Emitter, release: Variable) {
        let w = self.w;
        if self.waits.is_empty() {
            return w.jump(self.labels[Function::ENTRY]);
        }
        let cases: String =
            self.gates.iter().zip(0..).map(|(gate, place)| format!(" i32 {place}, label {gate}")).collect();
        let [held_back, never] = [w.label(), w.label()];
        w.statement(format_args!("switch {}, label {never} [{cases}]", self.place(e)));
        w.start(never);
        w.statement(format_args!("unreachable"));
        w.start(self.gates[AT_START as usize]);
        w.jump(self.labels[Function::ENTRY]);
        let yields = self.yields();
        for (&gate, wait) in self.gates[ENDED as usize + 1..].iter().zip(&self.waits) {
            w.start(gate);
            let may_go = if wait.is_barrier && yields { w.get(release) } else { I1.constant(1) };
            w.branch(may_go, Odds::Likely, self.labels[wait.resume], held_back);
        }
        w.start(held_back);
        w.set(self.unfinished, I1.constant(1));
        w.enter(self.gates[ENDED as usize]);
        self.next_wave(e, &[]);
    }
}
