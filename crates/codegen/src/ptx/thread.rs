//! A wave as a warp: each thread runs the function for its own lane, or its two lanes of a wave64.
//!
//! Every value is held once for each of the thread's lanes, except that a uniform one is held once.

use std::{cell::RefCell, mem::offset_of};

use anyhip_ir::{
    Block, Compound, Convert, Function, Input, Op, Scope, Terminator, Type, Unary, Value,
    analysis::{Independence, KnownBits, Uniformity, reverse_postorder},
    launch::CLOCK_HZ,
    passes::Facts,
};
use cranelift_entity::{EntitySet, SecondaryMap};

use super::{Header, OVERLAP_CAPABILITY, parameter_bytes, tensor::Factors, threads};
use crate::{
    arithmetic::{Arithmetic, read_as_bits},
    bounds::SCRATCH_PADDING,
    inputs::dispatch_field,
    writer::{I32, I64, Label, Odds, Operand, Operands, PTR, Ty, Variable, Writer},
};

const PARAMETER: Operand = PTR.named("%parameter");

/// These three flush denormals as AMD's do, and are within 2 ULP. The GPU's logarithm, sine and cosine have only
/// absolute bounds, which the math library's scaling and range reduction cannot live with.
pub fn has_instruction(op: Compound, ty: Type) -> bool {
    approximation(op).is_some() && ty == Type::B32
}

fn approximation(op: Compound) -> Option<&'static str> {
    match op {
        Compound::Reciprocal => Some("nvvm.rcp.approx.ftz.f"),
        Compound::ReciprocalRoot => Some("nvvm.rsqrt.approx.ftz.f"),
        Compound::Exp2 => Some("nvvm.ex2.approx.ftz"),
        _ => None,
    }
}

pub struct Thread<'a> {
    pub w: &'a Writer,
    pub function: &'a Function,
    pub known: KnownBits,
    /// For each of the thread's lanes.
    pub scratch: [Operand; 2],
    /// Whether a global address may point into the kernel's parameter, which only generic accesses reach.
    pub sees_parameter: bool,
    /// The current block's factors of matrix products.
    pub fragments: RefCell<Factors>,
    uniformity: Uniformity,
    independence: Independence,
    read_as_bits: EntitySet<Value>,
    held: SecondaryMap<Value, Operands>,
    phis: SecondaryMap<Value, Vec<Variable>>,
    labels: SecondaryMap<Block, Label>,
}

pub fn kernel(function: &Function, facts: &Facts, capability: u32) -> String {
    let w = Writer::default();
    let mut thread = Thread {
        w: &w,
        function,
        known: KnownBits::new(function, &facts.arguments),
        scratch: [(); 2].map(|()| w.reserve(Ty::int(8), facts.scratch_bytes + SCRATCH_PADDING, 16)),
        sees_parameter: function.contains(|op| matches!(op, Op::Input(Input::ArgumentAddress | Input::PacketAddress))),
        fragments: RefCell::default(),
        uniformity: Uniformity::new(function),
        independence: Independence::new(function),
        read_as_bits: read_as_bits(function),
        held: SecondaryMap::new(),
        phis: SecondaryMap::new(),
        labels: function.blocks.keys().map(|block| (block, w.label())).collect(),
    };
    for &phi in function.blocks.values().flat_map(|block| &block.phis) {
        thread.phis[phi] = thread.lanes_of(phi).map(|_| w.variable(Ty::of(function[phi].ty))).collect();
    }
    if capability >= OVERLAP_CAPABILITY {
        // The successors of a kernel that may spin would take the room that its partner on another stream needs.
        if !function.contains(|op| op == Op::Yield) {
            w.void_intrinsic("nvvm.griddepcontrol.launch.dependents", &[]);
        }
        w.void_intrinsic("nvvm.griddepcontrol.wait", &[]);
    }
    w.jump(thread.labels[Function::ENTRY]);
    reverse_postorder(function).into_iter().for_each(|block| thread.block(block));
    let (bytes, threads) = (parameter_bytes(function.argument_bytes), threads(function.wave, facts.group_size));
    w.finish(&format!(
        "@lds = external addrspace(3) global [0 x i8], align 16\n\
         define ptx_kernel void @kernel(ptr byval([{bytes} x i8]) align 16 \"nvvm.grid_constant\" %parameter) \
         convergent nounwind null_pointer_is_valid \"no-builtins\" \"nvvm.reqntid\"=\"{threads}\""
    ))
}

impl<'a> Thread<'a> {
    pub fn arithmetic(&self) -> Arithmetic<'a> {
        Arithmetic { w: self.w, has_halves: true }
    }

    /// The thread's lanes, as 0 and for a wave64 also 1.
    pub fn lanes(&self) -> std::ops::Range<usize> {
        0..self.function.wave.lanes() as usize / 32
    }

    /// Those for which the value is computed.
    pub fn lanes_of(&self, value: Value) -> std::ops::Range<usize> {
        if self.uniformity.is_uniform(value) { 0..1 } else { self.lanes() }
    }

    pub fn get(&self, value: Value, lane: usize) -> Operand {
        self.held[value][lane % self.held[value].len()]
    }

    fn block(&mut self, block: Block) {
        let (w, function) = (self.w, self.function);
        w.start(self.labels[block]);
        self.fragments.take();
        for &phi in &function[block].phis {
            self.held[phi] = self.phis[phi].iter().map(|&variable| w.get(variable)).collect();
        }
        for &value in &function[block].body {
            if self.independence.meets_before(value) {
                self.meet();
            }
            self.held[value] = self.instruction(value);
        }
        if self.independence.meets_at_end(block) {
            self.meet();
        }
        for target in function[block].terminator.successors() {
            let edge = function[target].edge_from(block);
            for &phi in &function[target].phis {
                self.phis[phi]
                    .iter()
                    .zip(0..)
                    .for_each(|(&variable, lane)| w.set(variable, self.get(function[phi].args[edge], lane)));
            }
        }
        match function[block].terminator {
            Terminator::Jump(target) => w.jump(self.labels[target]),
            Terminator::Branch { condition, then, otherwise } => {
                let is_own = self.independence.branches_per_lane(block);
                let taken =
                    if is_own { self.in_any_own_lane(function[condition].args[0]) } else { self.get(condition, 0) };
                w.branch(taken, Odds::Even, self.labels[then], self.labels[otherwise]);
            }
            Terminator::Return => w.statement(format_args!("ret void")),
            Terminator::Trap(_) => {
                w.void_intrinsic("trap", &[]);
                w.statement(format_args!("unreachable"));
            }
        }
    }

    fn instruction(&self, value: Value) -> Operands {
        let (w, inst) = (self.w, &self.function[value]);
        match inst.op {
            Op::Load(_) | Op::Store(_) | Op::Atomic(..) => return self.access(value),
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
            Op::Compound(op) => on_float(I32.floats(32), approximation(op).expect("the others are expanded")),
            Op::Unary(op @ (Unary::FNeg | Unary::FAbs)) if !self.read_as_bits.contains(value) => {
                arithmetic.float_sign(op, args[0])
            }
            // From `f32`, the GPU's conversions saturate and give 0 for NaN by themselves.
            Op::Convert(Convert::FloatToSigned) if args[0].ty == I32 => on_float(I32, "nvvm.f2i.rz"),
            Op::Convert(Convert::FloatToUnsigned) if args[0].ty == I32 => on_float(I32, "nvvm.f2ui.rz"),
            op => self.guarded_comparison(value, &args).unwrap_or_else(|| arithmetic.apply(op, inst.ty, &args)),
        }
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
            Input::GroupId(axis) => w.binary(
                "add",
                register(["ctaid.x", "ctaid.y", "ctaid.z"][axis as usize]),
                dispatch_field(w, PARAMETER, input),
            ),
            Input::ArgumentAddress => inside_parameter(size_of::<Header>()),
            Input::PacketAddress => inside_parameter(offset_of!(Header, packet)),
            _ => dispatch_field(w, PARAMETER, input),
        }
    }
}
