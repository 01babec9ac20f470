//! Chooses the steps for each instruction.

use std::mem::{offset_of, take};

use anyhip_ir::{
    self as ir, Convert, FloatCondition, Function, Input, Op, Scope, Terminator, Type, Unary, Value,
    analysis::{Uniformity, reverse_postorder},
    launch::Dispatch,
};
use cranelift_entity::{PrimaryMap, SecondaryMap};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::code::{Block, Class, Code, Edge, Exit, Kind, Operand, Register, Step};
use crate::{
    frame::{Header, Mask, Stop},
    steps::{
        Handler, control, cross_lane,
        lanewise::{self, Form},
        memory,
    },
};

pub fn select(function: &Function) -> Code {
    let code = Code {
        wave: function.wave,
        classes: PrimaryMap::with_capacity(function.insts.len()),
        invariants: Vec::new(),
        prologue: Vec::new(),
        blocks: Vec::new(),
    };
    let mut selector = Selector {
        function,
        uniformity: Uniformity::new(function),
        registers: SecondaryMap::with_default(Register::from_u32(0)),
        constants: FxHashMap::default(),
        steps: Vec::new(),
        code,
    };
    let order = reverse_postorder(function);
    let mut places = SecondaryMap::new();
    let mut bodies = Vec::with_capacity(order.len());
    for (place, &block) in order.iter().enumerate() {
        places[block] = place;
        function[block].values().for_each(|value| selector.select(value));
        bodies.push(take(&mut selector.steps));
    }
    for (&block, steps) in order.iter().zip(bodies) {
        let phis = function[block].phis.iter().map(|&phi| selector.registers[phi]).collect();
        let exit = selector.exit(block, &places);
        selector.code.blocks.push(Block { phis, steps, exit });
    }
    selector.code
}

pub(super) struct Selector<'a> {
    pub function: &'a Function,
    pub uniformity: Uniformity,
    /// For [`Type::Words`], the first of consecutive registers.
    pub registers: SecondaryMap<Value, Register>,
    constants: FxHashMap<u64, Register>,
    /// Of the current block.
    steps: Vec<Step>,
    pub code: Code,
}

impl Selector<'_> {
    pub fn is_scalar(&self, value: Value) -> bool {
        self.code.classes[self.registers[value]].lane_type().is_none()
    }

    pub fn new_register(&mut self, ty: Type, uniform: bool) -> Register {
        self.code.classes.push(match ty {
            _ if uniform || ty == Type::Bool => Class::Scalar,
            Type::B64 => Class::Wide,
            _ => Class::Narrow,
        })
    }

    fn new_invariant(&mut self, bits: u64) -> Register {
        let offset = (size_of::<Header>() + size_of_val(&self.code.invariants[..])) as u32;
        self.code.invariants.push(bits);
        self.code.classes.push(Class::Fixed { offset, invariant: true })
    }

    pub fn constant(&mut self, bits: u64) -> Register {
        self.constants.get(&bits).copied().unwrap_or_else(|| {
            let register = self.new_invariant(bits);
            self.constants.insert(bits, register);
            register
        })
    }

    /// A field of the header that has a part of this size for each row.
    pub fn row_field(&mut self, offset: usize, bytes: usize) -> Operand {
        Operand { register: self.field(offset), stride: bytes as u32 }
    }

    fn field(&mut self, offset: usize) -> Register {
        let invariant = offset < offset_of!(Header, dispatch) + size_of::<Dispatch>();
        self.code.classes.push(Class::Fixed { offset: offset as u32, invariant })
    }

    /// The part of a register that belongs to the running row.
    pub fn row_of(&self, register: Register, ty: Type) -> Operand {
        let stride = if ty == Type::Bool { size_of::<Mask>() as u32 } else { self.code.classes[register].row_bytes() };
        Operand { register, stride }
    }

    /// The value as it is held: a row, a mask or a scalar.
    pub fn operand(&self, value: Value) -> Operand {
        self.row_of(self.registers[value], self.function[value].ty)
    }

    /// The value as a row or a mask.
    pub fn row(&mut self, value: Value) -> Operand {
        let ty = self.function[value].ty;
        if ty == Type::Bool || !self.is_scalar(value) {
            return self.operand(value);
        }
        let register = self.each_row(lanewise::splat(ty), &[self.operand(value)], ty);
        self.row_of(register, ty)
    }

    /// Adds a step whose last `results` operands it writes.
    pub fn push(&mut self, handler: Handler, kind: Kind, operands: &[Operand], results: usize, has_effect: bool) {
        self.steps.push(Step { handler, kind, operands: SmallVec::from_slice(operands), results, has_effect });
    }

    fn pure_step(handler: Handler, kind: Kind, operands: impl Iterator<Item = Operand>, result: Operand) -> Step {
        Step { handler, kind, operands: operands.chain([result]).collect(), results: 1, has_effect: false }
    }

    /// Adds a step that gives a scalar, to the prologue if its operands allow.
    pub fn scalar(&mut self, handler: Handler, args: &[Register]) -> Register {
        let invariant = args.iter().all(|&arg| matches!(self.code.classes[arg], Class::Fixed { invariant: true, .. }));
        let result = if invariant { self.new_invariant(0) } else { self.code.classes.push(Class::Scalar) };
        let operands = args.iter().copied().map(Operand::whole);
        let step = Self::pure_step(handler, Kind::Scalar, operands, Operand::whole(result));
        if invariant { &mut self.code.prologue } else { &mut self.steps }.push(step);
        result
    }

    fn each_row(&mut self, handler: Handler, operands: &[Operand], ty: Type) -> Register {
        let result = self.new_register(ty, false);
        let kind = if ty == Type::Bool { Kind::EachRow } else { Kind::Lanewise };
        self.steps.push(Self::pure_step(handler, kind, operands.iter().copied(), self.row_of(result, ty)));
        result
    }

    /// Adds a lane-wise step in the best form for its operands.
    fn lanewise(&mut self, value: Value, args: &[Value], handler: impl FnOnce(Form) -> Handler) -> Register {
        if self.uniformity.is_uniform(value) {
            return self.scalar_of(handler(Form::Scalars), args);
        }
        let scalar = (1..args.len()).find(|&arg| self.is_scalar(args[arg]));
        let operands: SmallVec<[Operand; 3]> = (args.iter().enumerate())
            .map(|(place, &arg)| if scalar == Some(place) { self.operand(arg) } else { self.row(arg) })
            .collect();
        let form = match scalar {
            None => Form::Rows,
            Some(1) => Form::ScalarSecond,
            Some(_) => Form::ScalarThird,
        };
        self.each_row(handler(form), &operands, self.function[value].ty)
    }

    pub fn scalar_of(&mut self, handler: Handler, args: &[Value]) -> Register {
        let args: SmallVec<[Register; 3]> = args.iter().map(|&arg| self.registers[arg]).collect();
        self.scalar(handler, &args)
    }

    fn select(&mut self, value: Value) {
        let (function, wave) = (self.function, self.code.wave);
        let ir::Inst { op, ty, ref args, .. } = function[value];
        let first = args.first().map_or(Type::Void, |&arg| function[arg].ty);
        // Only a later operand can be a scalar in a step over rows.
        let mut commuted = args.clone();
        let swapped = op != Op::Phi && args.len() >= 2 && self.is_scalar(args[0]);
        if swapped {
            commuted.swap(0, 1);
        }
        self.registers[value] = match op {
            Op::Const(bits) => self.constant(if ty == Type::Bool { bits.wrapping_neg() } else { bits }),
            Op::Undefined => self.constant(0),
            Op::Phi => self.new_register(ty, self.uniformity.is_uniform(value)),
            Op::Input(input) => self.input(input),
            Op::Argument(offset) if offset >= function.argument_bytes => self.constant(0),
            Op::Argument(offset) => {
                let args = [self.constant(u64::MAX), self.input(Input::ArgumentAddress), self.constant(offset.into())];
                self.scalar(memory::uniform_global_load(4), &args)
            }

            Op::Unary(op) if ty == Type::Bool => {
                self.scalar_of(lanewise::unary(op, wave.mask_type(), Form::Scalars), args)
            }
            Op::Binary(op) if ty == Type::Bool => {
                self.scalar_of(lanewise::binary(op, wave.mask_type(), Form::Scalars), args)
            }
            Op::Select if ty == Type::Bool => self.scalar_of(lanewise::select_masks(wave.mask_type()), args),

            Op::Unary(op) => self.lanewise(value, args, |form| lanewise::unary(op, ty, form)),
            Op::Binary(op) => self
                .lanewise(value, if op.commutes() { &commuted } else { args }, |form| lanewise::binary(op, ty, form)),
            Op::Fma => self.lanewise(value, &commuted, |form| lanewise::fma(ty, form)),
            Op::Select => self.lanewise(value, args, |form| lanewise::select(ty, form)),
            Op::Compare(condition) => self.lanewise(value, args, |form| lanewise::compare(condition, first, form)),
            Op::FCompare(condition) => {
                let condition = if swapped { mirrored(condition) } else { condition };
                self.lanewise(value, &commuted, |form| lanewise::float_compare(condition, first, form))
            }
            Op::Convert(Convert::ZeroExtend) if (first, ty) == (Type::B16, Type::B32) => self.registers[args[0]],
            Op::Convert(Convert::Truncate) if ty == Type::B32 && self.is_scalar(args[0]) => self.registers[args[0]],
            Op::Convert(op) => self.lanewise(value, args, |form| lanewise::convert(op, first, ty, form)),
            Op::Pack => self.lanewise(value, args, |form| lanewise::pack(first, form)),
            Op::High => self.lanewise(value, args, |form| lanewise::high(ty, form)),
            Op::Extract(word) => Register::from_u32(self.registers[args[0]].as_u32() + u32::from(word)),
            Op::Compound(_) | Op::Matrix(..) => panic!("{op:?} is left in {}, which was not lowered", function.name),

            Op::Ballot | Op::LaneBit => self.registers[args[0]],
            Op::Any => self.scalar_of(cross_lane::any(wave), args),
            Op::ReadLane | Op::Shuffle if self.is_scalar(args[0]) => self.registers[args[0]],
            Op::ReadFirst if self.is_scalar(args[1]) => self.registers[args[1]],
            Op::ReadLane => self.scalar_of(cross_lane::read_lane(wave), args),
            Op::ReadFirst => self.scalar_of(cross_lane::read_first(wave), args),
            Op::Shuffle => {
                let (lanes, result) = (self.row(args[1]), self.new_register(ty, false));
                let operands = [Operand::whole(self.registers[args[0]]), lanes, self.row_of(result, ty)];
                self.push(cross_lane::shuffle(wave), Kind::EachRow, &operands, 1, false);
                result
            }

            Op::Load(access) => self.load(value, access),
            Op::Store(access) => return self.store(access, args),
            Op::Atomic(space, op) => self.atomic(space, op, ty, args),
            Op::Probe { number, uniform } => self.probe(number, uniform, ty, args),
            // One thread runs all the waves of a workgroup.
            Op::Fence(Scope::Workgroup) => return,
            Op::Fence(_) => return self.push(cross_lane::thread_fence(), Kind::Once, &[], 0, true),
            Op::Barrier => return self.push(control::stop(Stop::AtBarrier), Kind::Once, &[], 0, true),
            Op::Yield => return self.push(control::stop(Stop::Yielded), Kind::Once, &[], 0, true),
            Op::Clock => {
                let result = self.new_register(ty, true);
                self.push(cross_lane::clock(), Kind::Once, &[Operand::whole(result)], 1, false);
                result
            }
        };
    }

    fn input(&mut self, input: Input) -> Register {
        let wave = self.code.wave;
        let mut by_lane = |handler| {
            let first_lane = self.row_field(offset_of!(Header, first_lane), size_of::<u32>());
            self.each_row(handler, &[first_lane], Type::B32)
        };
        let offset = match input {
            Input::Lane => return by_lane(cross_lane::lane()),
            Input::LocalId(axis) => return by_lane(cross_lane::local_id(wave, axis)),
            Input::Wave => offset_of!(Header, wave),
            Input::Live => offset_of!(Header, live),
            Input::GroupId(axis) => offset_of!(Header, group) + axis as usize * size_of::<u32>(),
            Input::GroupSize(axis) => offset_of!(Header, dispatch.group_size) + axis as usize * size_of::<u32>(),
            Input::ArgumentAddress => offset_of!(Header, dispatch.argument_address),
            Input::PacketAddress => offset_of!(Header, dispatch.packet_address),
            Input::QueueAddress => offset_of!(Header, dispatch.queue_address),
            Input::ImageBase => offset_of!(Header, dispatch.image_base),
            Input::DispatchId => offset_of!(Header, dispatch.dispatch_id),
            Input::LdsBytes => offset_of!(Header, dispatch.lds_bytes),
            Input::ScratchBytes => offset_of!(Header, dispatch.scratch_bytes),
        };
        self.field(offset)
    }

    fn exit(&self, block: ir::Block, places: &SecondaryMap<ir::Block, usize>) -> Exit {
        let function = self.function;
        let edge = |target: ir::Block| {
            let phis = &function[target].phis;
            let edge = if phis.is_empty() { 0 } else { function[target].edge_from(block) };
            let sources = phis.iter().map(|&phi| self.registers[function[phi].args[edge]]).collect();
            Edge { target: places[target], sources }
        };
        match function[block].terminator {
            Terminator::Jump(target) => Exit::Jump(edge(target)),
            Terminator::Branch { mut condition, mut then, mut otherwise } => {
                if function[condition].op == Op::Unary(Unary::Not) {
                    (condition, then, otherwise) = (function[condition].args[0], otherwise, then);
                }
                if function[condition].op == Op::Any {
                    condition = function[condition].args[0];
                }
                Exit::Branch { mask: self.registers[condition], any: edge(then), none: edge(otherwise) }
            }
            Terminator::Return => Exit::Stop(Stop::Ended),
            Terminator::Trap(trap) => Exit::Stop(Stop::Trapped(trap)),
        }
    }
}

/// The condition that gives the same answer with the operands swapped.
fn mirrored(condition: FloatCondition) -> FloatCondition {
    let (less, greater) = (FloatCondition::LESS, FloatCondition::GREATER);
    let one_way = condition.includes(less) != condition.includes(greater);
    if one_way { FloatCondition(condition.0 ^ less.or(greater).0) } else { condition }
}
