//! A wave as a warp: each thread runs the function for its own lane, or its two lanes of a wave64.
//!
//! Every value is held once for each of the thread's lanes, except that a uniform one is held once.

use std::{cell::RefCell, mem::offset_of};

use anyhip_ir::{
    Block, Compound, Convert, Dimension, Function, Input, Op, Scope, Terminator, Type, Unary, Value,
    analysis::{Independence, Uniformity, reverse_postorder},
    launch::{CLOCK_HZ, Dispatch},
    passes::Facts,
};
use cranelift_entity::{EntitySet, SecondaryMap};
use rustc_hash::FxHashSet;

use super::{BlockShape, Header, OVERLAP_CAPABILITY, Scale, memory::Alignments, parameter_bytes, tensor::Factors};
use crate::{
    arithmetic::{Arithmetic, read_as_bits},
    bounds::SCRATCH_PADDING,
    inputs::dispatch_field,
    writer::{I32, I64, Label, Odds, Operand, Operands, PTR, Ty, Variable, Writer},
};

const PARAMETER: Operand = PTR.named("%parameter");

/// Those for `f32` flush denormals as AMD's do, and are within 2 ULP. The GPU's logarithm, sine and cosine have only
/// absolute bounds, which the math library's scaling and range reduction cannot live with.
pub fn has_instruction(op: Compound, ty: Type) -> bool {
    approximation(op, ty).is_some()
}

fn approximation(op: Compound, ty: Type) -> Option<&'static str> {
    match (op, ty) {
        (Compound::Reciprocal, Type::B32) => Some("nvvm.rcp.approx.ftz.f"),
        (Compound::ReciprocalRoot, Type::B32) => Some("nvvm.rsqrt.approx.ftz.f"),
        (Compound::ReciprocalRoot, Type::B64) => Some("nvvm.rsqrt.approx.d"),
        (Compound::Exp2, Type::B32) => Some("nvvm.ex2.approx.ftz"),
        _ => None,
    }
}

/// What the results of inline PTX depend on.
pub enum Reach {
    Operands,
    Memory,
    Warp,
}

pub struct Thread<'a> {
    pub w: &'a Writer,
    pub function: &'a Function,
    pub alignments: Alignments,
    /// For each of the thread's lanes.
    pub scratch: [Operand; 2],
    /// Whether a global address may point into the kernel's parameter, which only generic accesses reach.
    pub sees_parameter: bool,
    /// The current block's factors of matrix products.
    pub fragments: RefCell<Factors>,
    /// In a detour, the lane that is taking it, and where that goes when it is done.
    pub only_lane: Option<(usize, Label)>,
    /// Whether the current block loads under several masks, for one lane or two.
    pub has_many_masks: bool,
    pub held: SecondaryMap<Value, Operands>,
    pub labels: SecondaryMap<Block, Label>,
    scale: Scale,
    shape: BlockShape,
    uniformity: Uniformity,
    independence: &'a Independence,
    read_as_bits: EntitySet<Value>,
    phis: SecondaryMap<Value, Vec<Variable>>,
}

pub fn kernel(function: &Function, facts: &Facts, capability: u32, scale: Scale) -> String {
    let (w, independence) = (Writer::default(), Independence::new(function));
    let detours = if function.wave.lanes() > 32 { independence.detours() } else { &[] };
    let apart = || detours.iter().flat_map(|detour| detour.blocks.iter().copied());
    let joined = detours.iter().filter_map(|detour| detour.join).flat_map(|join| function[join].phis.iter().copied());
    let shape = BlockShape::new(function, facts, scale);
    let mut thread = Thread {
        w: &w,
        function,
        alignments: Alignments::new(function, facts),
        scratch: [(); 2].map(|()| w.reserve(Ty::int(8), facts.scratch_bytes + SCRATCH_PADDING, 16)),
        sees_parameter: function.contains(|op| matches!(op, Op::Input(Input::ArgumentAddress | Input::PacketAddress))),
        fragments: RefCell::default(),
        only_lane: None,
        has_many_masks: false,
        scale,
        shape,
        uniformity: Uniformity::with_varying(function, apart().flat_map(|it| function[it].values()).chain(joined)),
        independence: &independence,
        read_as_bits: read_as_bits(function),
        held: SecondaryMap::new(),
        phis: SecondaryMap::new(),
        labels: function.blocks.keys().map(|block| (block, w.label())).collect(),
    };
    for &phi in function.blocks.values().flat_map(|block| &block.phis) {
        thread.phis[phi] = thread.lanes_of(phi).map(|_| w.variable(Ty::of(function[phi].ty))).collect();
    }
    if scale == Scale::Small && capability >= OVERLAP_CAPABILITY {
        // Waiting comes first, so that only one successor at a time holds room on the GPU.
        w.void_intrinsic("nvvm.griddepcontrol.wait", &[]);
        // The successor of a kernel that may spin would take the room that its partner on another stream needs.
        if !function.contains(|op| op == Op::Yield) {
            w.void_intrinsic("nvvm.griddepcontrol.launch.dependents", &[]);
        }
    }
    thread.start();
    let apart: FxHashSet<Block> = apart().collect();
    for block in reverse_postorder(function) {
        let detour = detours.iter().find(|detour| detour.start == block);
        match (apart.contains(&block), detour) {
            (false, _) => thread.enter(block),
            (true, Some(_)) => w.start(thread.labels[block]),
            (true, None) => continue,
        }
        match detour {
            Some(detour) => thread.detour(detour),
            None => thread.leave(block),
        }
    }
    let (bytes, BlockShape { threads, workgroups }) = (parameter_bytes(function.argument_bytes), shape);
    w.finish(&format!(
        "@lds = external addrspace(3) global [0 x i8], align 16\n\
         define ptx_kernel void @kernel(ptr byval([{bytes} x i8]) align 16 \"nvvm.grid_constant\" %parameter) \
         convergent nounwind null_pointer_is_valid \"no-builtins\" \"nvvm.reqntid\"=\"{threads},{workgroups}\""
    ))
}

impl<'a> Thread<'a> {
    pub fn arithmetic(&self) -> Arithmetic<'a> {
        Arithmetic { w: self.w, has_halves: true }
    }

    /// The thread's lanes, as 0 and for a wave64 also 1.
    pub fn lanes(&self) -> std::ops::Range<usize> {
        self.only_lane.map_or(0..self.function.wave.lanes() as usize / 32, |(lane, _)| lane..lane + 1)
    }

    /// Those for which the value is computed.
    pub fn lanes_of(&self, value: Value) -> std::ops::Range<usize> {
        if self.uniformity.is_uniform(value) { 0..1 } else { self.lanes() }
    }

    pub fn get(&self, value: Value, lane: usize) -> Operand {
        self.held[value][lane % self.held[value].len()]
    }

    /// The last block of a row may have more workgroups than are left.
    fn start(&self) {
        let (w, entry) = (self.w, self.labels[Function::ENTRY]);
        if self.shape.workgroups == 1 {
            return w.jump(entry);
        }
        let (count, spare) = (w.field(I32, PARAMETER, offset_of!(Dispatch, group_count)), w.label());
        w.branch(w.compare("icmp ult", self.input(Input::GroupId(Dimension::X), 0), count), Odds::Likely, entry, spare);
        w.start(spare);
        self.go_to(None);
    }

    /// Writes all of a block but its terminator.
    pub fn enter(&mut self, block: Block) {
        let (w, function) = (self.w, self.function);
        w.start(self.labels[block]);
        self.fragments.take();
        self.has_many_masks = function.load_masks(block) * self.lanes().len() > 1;
        for &phi in &function[block].phis {
            self.held[phi] = self.lanes_of(phi).map(|lane| w.get(self.phis[phi][lane])).collect();
        }
        // The cache merges a record's stores only if no other lane's come between them.
        let mut record = Vec::new();
        for &value in &function[block].body {
            let op = function[value].op;
            if !op.is_pure() && !self.independence.continues_record(value) {
                self.store(&std::mem::take(&mut record));
            }
            if self.independence.meets_before(value) {
                self.meet();
            }
            match op {
                Op::Store(_) => record.push(value),
                _ => self.held[value] = self.instruction(value),
            }
        }
        self.store(&record);
        if self.independence.meets_at_end(block) {
            self.meet();
        }
    }

    pub fn leave(&self, block: Block) {
        let (w, function) = (self.w, self.function);
        for target in function[block].terminator.successors() {
            let edge = function[target].edge_from(block);
            for &phi in &function[target].phis {
                let arg = function[phi].args[edge];
                self.lanes_of(phi).for_each(|lane| w.set(self.phis[phi][lane], self.get(arg, lane)));
            }
        }
        match function[block].terminator {
            Terminator::Jump(target) => w.jump(self.labels[target]),
            Terminator::Branch { condition, then, otherwise } => {
                let is_own = self.independence.branches_per_lane(block);
                let taken = if is_own {
                    self.in_any_own_lane(function[condition].args[0])
                } else {
                    self.get(condition, self.lanes().start)
                };
                w.branch(taken, Odds::Even, self.labels[then], self.labels[otherwise]);
            }
            Terminator::Return => self.go_to(None),
            Terminator::Trap(_) => {
                w.void_intrinsic("trap", &[]);
                w.statement(format_args!("unreachable"));
            }
        }
    }

    fn instruction(&self, value: Value) -> Operands {
        let (w, inst) = (self.w, &self.function[value]);
        match inst.op {
            Op::Load(_) | Op::Atomic(..) => return self.access(value),
            Op::Extract(word) => {
                let (load, count) = (&self.held[inst.args[0]], self.function[inst.args[0]].ty.bits() as usize / 32);
                return load.chunks(count).map(|words| words[usize::from(word)]).collect();
            }
            Op::Any if !self.independence.needs_vote(value) => {}
            Op::Matrix(product, stage) => return self.product(product, stage, &inst.args),
            op if op.crosses_lanes() => return self.cross_lane(value),
            Op::Barrier => w.void_intrinsic("nvvm.barrier.cta.sync.aligned.all", &[I32.constant(0)]),
            Op::Yield => self.meet(),
            Op::Fence(Scope::Workgroup) => w.void_intrinsic("nvvm.membar.cta", &[]),
            Op::Fence(Scope::Device) => w.void_intrinsic("nvvm.membar.gl", &[]),
            Op::Fence(Scope::System) => w.void_intrinsic("nvvm.membar.sys", &[]),
            _ => return self.lanes_of(value).map(|lane| self.lane_wise(value, lane)).collect(),
        }
        Operands::new()
    }

    fn lane_wise(&self, value: Value, lane: usize) -> Operand {
        let (w, inst, arithmetic) = (self.w, &self.function[value], self.arithmetic());
        let args: Operands = inst.args.iter().map(|&arg| self.get(arg, lane)).collect();
        let on_float = |ty, name| arithmetic.bits(w.intrinsic(ty, name, &[arithmetic.float(args[0])]));
        match inst.op {
            Op::Const(bits) => Ty::of(inst.ty).constant(bits),
            Op::Undefined => Ty::of(inst.ty).constant(0),
            Op::Input(input) => self.input(input, lane),
            Op::Argument(offset) if offset >= self.function.argument_bytes => I32.constant(0),
            Op::Argument(offset) => w.field(I32, PARAMETER, size_of::<Header>() + offset as usize),
            Op::Clock => {
                let time =
                    w.with("udiv", w.intrinsic(I64, "nvvm.read.ptx.sreg.globaltimer", &[]), 1_000_000_000 / CLOCK_HZ);
                let halves =
                    [Op::Convert(Convert::Truncate), Op::High].map(|half| arithmetic.apply(half, Type::B32, &[time]));
                arithmetic.apply(Op::Pack, Type::B64, &halves.map(|half| self.of_thread(half, I32.constant(0))))
            }
            Op::LaneBit => w.nonzero(w.with(
                "and",
                w.binary("lshr", args[0], w.resize(self.input(Input::Lane, lane), args[0].ty.bits())),
                1,
            )),
            Op::Compound(op) => {
                on_float(I32.floats(inst.ty.bits()), approximation(op, inst.ty).expect("the others are expanded"))
            }
            Op::Unary(op @ (Unary::FNeg | Unary::FAbs)) if !self.read_as_bits.contains(value) => {
                arithmetic.float_sign(op, args[0])
            }
            // From `f32`, the GPU's conversions saturate and give 0 for NaN by themselves.
            Op::Convert(Convert::FloatToSigned) if args[0].ty == I32 => on_float(I32, "nvvm.f2i.rz"),
            Op::Convert(Convert::FloatToUnsigned) if args[0].ty == I32 => on_float(I32, "nvvm.f2ui.rz"),
            op => self.guarded_comparison(value, &args).unwrap_or_else(|| arithmetic.apply(op, inst.ty, &args)),
        }
    }

    /// Inline PTX that gives this many words. Each operand comes with its constraint, and follows the results.
    pub fn assembly(&self, code: &str, words: usize, operands: &[(Operand, &str)], reach: Reach) -> Operands {
        // LLVM's passes go by the attributes, and its back end by the clobber alone.
        let (attributes, clobber) = match reach {
            Reach::Operands => ("memory(none)", None),
            Reach::Memory => ("memory(read)", Some("~{memory}")),
            Reach::Warp => ("convergent memory(inaccessiblemem: readwrite)", None),
        };
        // The code may write a result before it has read all operands.
        let outputs = std::iter::repeat_n("=&r", words);
        let constraints: Vec<&str> = outputs.chain(operands.iter().map(|it| it.1)).chain(clobber).collect();
        let args: Vec<String> = operands.iter().map(|it| it.0.to_string()).collect();
        let results = if words == 1 { "i32".into() } else { format!("{{{}}}", vec!["i32"; words].join(", ")) };
        let (constraints, args) = (constraints.join(","), args.join(", "));
        // The type of several results is never printed: they are only taken apart.
        let all = self.w.value(
            I32,
            format_args!(r#"call {results} asm "{code}", "{constraints}"({args}) nounwind willreturn {attributes}"#),
        );
        let word = |index| self.w.value(I32, format_args!("extractvalue {results} {all:#}, {index}"));
        if words == 1 { Operands::from_slice(&[all]) } else { (0..words).map(word).collect() }
    }

    pub fn thread_in_warp(&self) -> Operand {
        self.input(Input::Lane, 0)
    }

    fn input(&self, input: Input, lane: usize) -> Operand {
        let w = self.w;
        let register = |name: &str| w.intrinsic(I32, &format!("nvvm.read.ptx.sreg.{name}"), &[]);
        let inside_parameter = |offset| w.cast("ptrtoint", w.at(PARAMETER, offset), I64);
        match input {
            Input::Lane => w.with("or", w.with("and", register("tid.x"), 31), 32 * lane as u64),
            Input::Wave => w.with("lshr", register("tid.x"), 5),
            Input::GroupId(axis) => {
                let block = register(["ctaid.x", "ctaid.y", "ctaid.z"][axis as usize]);
                match (self.scale, axis, self.shape.workgroups) {
                    (_, Dimension::X, count @ 2..) => {
                        w.binary("add", w.with("mul", block, count.into()), register("tid.y"))
                    }
                    (Scale::Large, ..) => block,
                    _ => w.binary("add", block, dispatch_field(w, PARAMETER, input)),
                }
            }
            Input::ArgumentAddress => inside_parameter(size_of::<Header>()),
            Input::PacketAddress => inside_parameter(offset_of!(Header, packet)),
            _ => dispatch_field(w, PARAMETER, input),
        }
    }
}
