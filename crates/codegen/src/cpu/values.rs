//! How each value of a wave is held in LLVM, and the lane-wise operations on them.
//!
//! A uniform value is one scalar and a varying one a vector for each part. A ramp is its bases, followed for a guess
//! by whether it holds. Booleans that vary are masks in the CPU's own form.

use anyhip_ir::{Block, Function, Input, Op, Product, Type, Value, analysis::Liveness, launch::Dispatch};
use cranelift_entity::{EntitySet, SecondaryMap};

use super::{
    Vectors,
    shapes::{Ramp, Shape, Shapes},
};
use crate::{
    arithmetic::Arithmetic,
    inputs::dispatch_field,
    writer::{I1, I32, Operand, Operands, PTR, Ty, Writer},
};

pub const DISPATCH: Operand = PTR.named("%dispatch");

pub struct Emitter<'a> {
    pub w: &'a Writer,
    pub function: &'a Function,
    pub shapes: Shapes<'a>,
    pub vectors: Vectors,
    pub block: Block,
    /// The running wave's number, saved values and scratch.
    pub wave: Operand,
    pub saved: Operand,
    pub scratch: Operand,
    pub saved_bytes: u32,
    /// Stack arrays with an entry for each lane.
    pub buffers: Vec<Operand>,
    /// Loads that are read as 64-bit values.
    pub wide_loads: EntitySet<Value>,
    /// The kinds of matrix product so far, each with the stack array for its operands.
    pub products: Vec<(Product, Operand)>,
    waits: bool,
    homes: SecondaryMap<Value, Block>,
    held: SecondaryMap<Value, Operands>,
    /// Values that live while other waves run, and so are written to the wave's own memory where they are defined.
    outliving: EntitySet<Value>,
    slots: SecondaryMap<Value, u32>,
}

impl<'a> Emitter<'a> {
    /// Waves go on at the start of the `resumed` blocks, and the first `header_bytes` of their memory are taken.
    pub fn new(w: &'a Writer, function: &'a Function, vectors: Vectors, resumed: &[Block], header_bytes: u32) -> Self {
        let shapes = Shapes::new(function, vectors.lanes());
        let mut outliving = EntitySet::new();
        if !resumed.is_empty() {
            let liveness = Liveness::of(function, |value, keep| sources(function, &shapes, value, keep));
            outliving.extend(resumed.iter().flat_map(|&block| liveness.live_in(block)).copied());
        }
        Self {
            w,
            function,
            shapes,
            vectors,
            block: Function::ENTRY,
            wave: w.declare(I32),
            saved: w.declare(PTR),
            scratch: w.declare(PTR),
            saved_bytes: header_bytes,
            buffers: Vec::new(),
            wide_loads: super::memory::wide_loads(function),
            products: Vec::new(),
            waits: !resumed.is_empty(),
            homes: function.homes(),
            held: SecondaryMap::new(),
            outliving,
            slots: SecondaryMap::new(),
        }
    }

    pub fn arithmetic(&self) -> Arithmetic<'a> {
        Arithmetic { w: self.w, has_halves: false }
    }

    pub fn lanes(&self) -> u32 {
        self.vectors.lanes()
    }

    pub fn part_count(&self) -> usize {
        (self.function.wave.lanes() / self.lanes()) as usize
    }

    /// The types of what holds a phi.
    pub fn layout(&self, phi: Value) -> Vec<Ty> {
        let ty = self.function[phi].ty;
        match self.shapes.ramp(phi) {
            Some(ramp) => vec![Ty::of(ty); self.base_count(ramp)],
            None if ty == Type::Bool => vec![self.mask_type(); self.part_count()],
            None => vec![Ty::of(ty).vector(self.lanes()); self.part_count()],
        }
    }

    /// An operand in the form that holds its phi.
    pub fn shaped_as(&self, value: Value, phi: Value) -> Operands {
        match self.shapes.ramp(phi) {
            Some(ramp) => self.bases(value, ramp.whole),
            None => self.parts(value),
        }
    }

    pub fn define(&mut self, value: Value, held: Operands) {
        if self.outliving.contains(value) {
            let size = slot_bytes(&held);
            self.slots[value] = self.saved_bytes.next_multiple_of(size.min(64));
            self.saved_bytes = self.slots[value] + size * held.len() as u32;
            held.iter().zip(self.places(value, &held)).for_each(|(&x, place)| self.w.store(x, place, 1));
        }
        self.held[value] = held;
    }

    fn places(&self, value: Value, held: &[Operand]) -> Operands {
        let size = slot_bytes(held);
        (0..held.len() as u32).map(|index| self.w.at(self.saved, (self.slots[value] + index * size) as usize)).collect()
    }

    pub fn held(&self, value: Value) -> Operands {
        let (inst, held) = (&self.function[value], &self.held[value]);
        let fresh = match inst.op {
            Op::Const(bits) => Ty::of(inst.ty).constant(bits),
            Op::Undefined | Op::Input(Input::Lane) => Ty::of(inst.ty).constant(0),
            Op::Input(Input::Wave) => self.wave,
            Op::Input(Input::GroupId(axis)) => I32.named(["%x", "%y", "%z"][axis as usize]),
            Op::Input(input) => dispatch_field(self.w, DISPATCH, input),
            Op::Argument(offset) if offset >= self.function.argument_bytes => I32.constant(0),
            Op::Argument(offset) => {
                let arguments = self.w.field(PTR, DISPATCH, std::mem::offset_of!(Dispatch, argument_address));
                self.w.field(I32, arguments, offset as usize)
            }
            _ if self.outliving.contains(value) && self.homes[value] != self.block => {
                return held
                    .iter()
                    .zip(self.places(value, held))
                    .map(|(x, place)| self.w.load(x.ty, place, 1))
                    .collect();
            }
            _ => return held.clone(),
        };
        Operands::from_slice(&[fresh])
    }

    /// Whether a value that is defined before this point, and its operands, can be read though nothing here uses them.
    pub fn is_at_hand(&self, value: Value) -> bool {
        !self.waits || self.homes[value] == self.block
    }

    /// A uniform value.
    pub fn scalar(&self, value: Value) -> Operand {
        self.held(value)[0]
    }

    fn base_count(&self, ramp: Ramp) -> usize {
        if ramp.whole { 1 } else { self.part_count() }
    }

    /// A ramp's value in the first lane of the wave, or of each part.
    pub fn bases(&self, value: Value, whole: bool) -> Operands {
        let ramp = self.shapes.ramp(value).expect("only ramps have bases");
        let mut held = self.held(value);
        held.truncate(self.base_count(ramp));
        let start = |part: u32| match ramp.stride.wrapping_mul((part * self.lanes()).into()) {
            0 => held[0],
            offset => self.w.with("add", held[0], offset as u64),
        };
        if ramp.whole == whole { held } else { (0..self.part_count() as u32).map(start).collect() }
    }

    /// Whether a ramp is one on this run.
    pub fn holds(&self, value: Value) -> Operand {
        let guess = self.shapes.ramp(value).filter(|ramp| ramp.is_guess());
        guess.map_or(I1.constant(1), |ramp| self.held(value)[self.base_count(ramp)])
    }

    pub fn both(&self, x: Operand, y: Operand) -> Operand {
        match (x.as_constant(), y.as_constant()) {
            (Some(1), _) => y,
            (_, Some(1)) => x,
            _ => self.w.binary("and", x, y),
        }
    }

    /// A vector for each part.
    pub fn parts(&self, value: Value) -> Operands {
        let (w, ty) = (self.w, self.function[value].ty);
        let spread =
            |x| w.splat(if ty == Type::Bool { w.cast("sext", x, self.mask_type().scalar()) } else { x }, self.lanes());
        match self.shapes.of(value) {
            Shape::Varying => self.held(value),
            Shape::Uniform => Operands::from_elem(spread(self.scalar(value)), self.part_count()),
            Shape::Ramp(ramp) if ramp.is_guess() => self.on_vectors(value),
            Shape::Ramp(Ramp { stride: 0, .. }) => self.bases(value, false).into_iter().map(spread).collect(),
            Shape::Ramp(ramp) => {
                let bases: Operands = self.bases(value, ramp.whole).into_iter().map(spread).collect();
                let part = |part: usize| {
                    let first = if ramp.whole { part as u32 * self.lanes() } else { 0 };
                    let steps = (first..first + self.lanes()).map(|lane| ramp.stride.wrapping_mul(lane.into()) as u64);
                    w.binary("add", bases[part % bases.len()], w.constants(Ty::of(ty), steps))
                };
                (0..self.part_count()).map(part).collect()
            }
        }
    }

    fn mask_type(&self) -> Ty {
        (if self.vectors == Vectors::Avx2 { I32 } else { I1 }).vector(self.lanes())
    }

    /// A mask as a vector of `i1`.
    pub fn flags(&self, mask: Operand) -> Operand {
        if mask.ty.bits() == 1 { mask } else { self.w.compare("icmp slt", mask, mask.ty.constant(0)) }
    }

    pub fn mask(&self, flags: Operand) -> Operand {
        self.w.cast("sext", flags, self.mask_type())
    }

    pub fn lane_wise(&self, value: Value) -> Operands {
        let inst = &self.function[value];
        let Some(ramp) = self.shapes.ramp(value) else { return self.on_vectors(value) };
        let args: Vec<Operands> = inst.args.iter().map(|&arg| self.bases(arg, ramp.whole)).collect();
        let base =
            |index| self.arithmetic().apply(inst.op, inst.ty, &args.iter().map(|arg| arg[index]).collect::<Operands>());
        let mut held: Operands = (0..self.base_count(ramp)).map(base).collect();
        if ramp.is_guess() {
            let inherited = inst.args.iter().map(|&arg| self.holds(arg));
            let at = |index| args.iter().map(|arg| arg[index]).collect::<Operands>();
            let own: Operands =
                (0..held.len()).map(|index| self.test_guess(value, ramp, &at(index), held[index])).collect();
            held.push(inherited.chain(own).fold(I1.constant(1), |all, holds| self.both(all, holds)));
        }
        held
    }

    fn on_vectors(&self, value: Value) -> Operands {
        let inst = &self.function[value];
        let tests_first =
            matches!(inst.op, Op::Select | Op::Convert(_)) && self.function[inst.args[0]].ty == Type::Bool;
        let mut args: Vec<Operands> = inst.args.iter().map(|&arg| self.parts(arg)).collect();
        if tests_first {
            args[0].iter_mut().for_each(|mask| *mask = self.flags(*mask));
        }
        let part = |part| {
            let result =
                self.arithmetic().apply(inst.op, inst.ty, &args.iter().map(|arg| arg[part]).collect::<Operands>());
            if inst.ty == Type::Bool { self.mask(result) } else { result }
        };
        (0..self.part_count()).map(part).collect()
    }
}

/// The room that each piece of a saved value gets.
fn slot_bytes(held: &[Operand]) -> u32 {
    held.iter().map(|x| x.ty.bytes().next_power_of_two()).max().unwrap_or(1)
}

/// What a use of a value needs to find held.
fn sources(function: &Function, shapes: &Shapes, value: Value, keep: &mut dyn FnMut(Value)) {
    let inst = &function[value];
    if !(inst.op.is_pure() && inst.args.is_empty()) {
        keep(value);
    }
    if shapes.ramp(value).is_some_and(Ramp::is_guess) {
        inst.args.iter().for_each(|&arg| sources(function, shapes, arg, keep));
    }
}
