//! How each value of a wave is held in LLVM, and the lane-wise operations on them.
//!
//! A uniform value is one scalar and a varying one a vector for each part. A pattern is its bases, followed for a
//! guess by whether it holds. Booleans that vary are masks in the CPU's own form.

use std::ops::Range;

use anyhip_ir::{Block, Function, Input, Op, Product, Type, Value, analysis::Liveness, launch::Dispatch};
use cranelift_entity::{EntitySet, SecondaryMap};

use super::{Vectors, shapes::Shapes};
use crate::{
    arithmetic::Arithmetic,
    inputs::dispatch_field,
    writer::{I1, I32, I64, Operand, Operands, PTR, Ty, Variable, Writer},
};

pub const DISPATCH: Operand = PTR.named("%dispatch");
pub const GROUP_X: Operand = I32.named("%x");

pub struct Emitter<'a> {
    pub w: &'a Writer,
    pub function: &'a Function,
    pub shapes: Shapes<'a>,
    pub vectors: Vectors,
    pub block: Block,
    /// The parts for which vectors are being computed. Scalars are always the whole wave's.
    pub window: Range<usize>,
    pub wave_number: Variable,
    /// From one wave's saved values and scratch to the next's.
    pub strides: [Operand; 2],
    /// The running wave's number, saved values and scratch, as the current block has them.
    wave: Operand,
    pub saved: Operand,
    pub scratch: Operand,
    pub saved_bytes: u32,
    /// Stack arrays with an entry for each lane.
    pub buffers: Vec<Operand>,
    /// Loads that are read as 64-bit values.
    pub wide_loads: EntitySet<Value>,
    /// Values that are operands of others.
    pub used: EntitySet<Value>,
    /// The kinds of matrix product so far, each with the stack array for its operands.
    pub products: Vec<(Product, Operand)>,
    pub homes: SecondaryMap<Value, Block>,
    /// In bytes, for blocks whose accesses do not simply follow those of the wave before.
    pub prefetch_distances: SecondaryMap<Block, Option<usize>>,
    /// Blocks of narrow loops that are done. Their scalars are only the last window's.
    pub sealed: EntitySet<Block>,
    waits: bool,
    held: SecondaryMap<Value, Operands>,
    /// Values that live while other waves run, and so are written to the wave's own memory where they are defined.
    outliving: EntitySet<Value>,
    slots: SecondaryMap<Value, Option<u32>>,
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
        let mut used = EntitySet::new();
        used.extend(function.values().flat_map(|value| function[value].args.iter().copied()));
        Self {
            w,
            function,
            shapes,
            vectors,
            block: Function::ENTRY,
            window: 0..(function.wave.lanes() / vectors.lanes()) as usize,
            wave_number: w.variable(I32),
            strides: [w.declare(I64), w.declare(I64)],
            wave: w.declare(I32),
            saved: w.declare(PTR),
            scratch: w.declare(PTR),
            saved_bytes: header_bytes,
            buffers: Vec::new(),
            wide_loads: super::memory::wide_loads(function),
            used,
            products: Vec::new(),
            prefetch_distances: SecondaryMap::new(),
            sealed: EntitySet::new(),
            waits: !resumed.is_empty(),
            homes: function.homes(),
            held: SecondaryMap::new(),
            outliving,
            slots: SecondaryMap::new(),
        }
    }

    /// A wave's saved values and its scratch.
    pub fn memories_of(&self, wave: Operand) -> [Operand; 2] {
        let at =
            |memory, stride| self.w.offset(PTR.named(memory), self.w.binary("mul", self.w.resize(wave, 64), stride));
        [at("%saved", self.strides[0]), at("%scratch", self.strides[1])]
    }

    /// At the start of a block, which any wave may have been sent to.
    pub fn find_wave(&mut self) {
        self.wave = self.w.get(self.wave_number);
        [self.saved, self.scratch] = self.memories_of(self.wave);
    }

    pub fn arithmetic(&self) -> Arithmetic<'a> {
        Arithmetic { w: self.w, has_halves: false }
    }

    pub fn lanes(&self) -> u32 {
        self.vectors.lanes()
    }

    pub fn part_count(&self) -> usize {
        self.window.len()
    }

    pub fn parts_in_wave(&self) -> usize {
        (self.function.wave.lanes() / self.lanes()) as usize
    }

    /// The lanes of each part.
    pub fn part_lanes(&self) -> impl Iterator<Item = Range<usize>> + Clone + use<> {
        let lanes = self.lanes() as usize;
        self.window.clone().map(move |part| part * lanes..(part + 1) * lanes)
    }

    /// The types of what holds a phi.
    pub fn layout(&self, phi: Value) -> Vec<Ty> {
        let ty = self.function[phi].ty;
        match self.shapes.pattern(phi) {
            Some(pattern) => vec![Ty::of(ty); self.run_count(pattern.run)],
            None if ty == Type::Bool => vec![self.mask_type(); self.parts_in_wave()],
            None => vec![Ty::of(ty).vector(self.lanes()); self.parts_in_wave()],
        }
    }

    /// Of `count` pieces that hold a value for the whole wave, those that the window needs.
    pub fn in_window(&self, value: Value, count: usize) -> impl Iterator<Item = usize> + use<> {
        let (window, parts, is_varying) = (self.window.clone(), self.parts_in_wave(), self.shapes.is_varying(value));
        (0..count).filter(move |piece| !is_varying || window.contains(&(piece % parts)))
    }

    /// An operand in the form that holds its phi.
    pub fn shaped_as(&self, value: Value, phi: Value) -> Operands {
        match self.shapes.pattern(phi) {
            Some(pattern) => self.bases(value, pattern.run),
            None => self.parts(value),
        }
    }

    pub fn define(&mut self, value: Value, held: Operands) {
        let Some(&first) = held.first() else { return };
        let count = if self.shapes.is_varying(value) {
            held.len() / self.part_count() * self.parts_in_wave()
        } else {
            held.len()
        };
        self.held[value].resize(count, first);
        let pieces = self.in_window(value, count);
        pieces.zip(&held).for_each(|(piece, &x)| self.held[value][piece] = x);
        if self.outliving.contains(value) {
            if self.slots[value].is_none() {
                let size = slot_bytes(&held);
                let slot = self.saved_bytes.next_multiple_of(size.min(64));
                (self.slots[value], self.saved_bytes) = (Some(slot), slot + size * count as u32);
            }
            self.in_window(value, count).zip(held).for_each(|(piece, x)| self.w.store(x, self.place(value, piece), 1));
        }
    }

    fn place(&self, value: Value, piece: usize) -> Operand {
        let slot = self.slots[value].expect("a value is defined before it is used");
        self.w.at(self.saved, slot as usize + piece * slot_bytes(&self.held[value]) as usize)
    }

    pub fn held(&self, value: Value) -> Operands {
        let (inst, held) = (&self.function[value], &self.held[value]);
        let fresh = match inst.op {
            Op::Const(bits) => Ty::of(inst.ty).constant(bits),
            Op::Undefined | Op::Input(Input::Lane) => Ty::of(inst.ty).constant(0),
            Op::Input(Input::Wave) => self.wave,
            Op::Input(Input::GroupId(axis)) => [GROUP_X, I32.named("%y"), I32.named("%z")][axis as usize],
            Op::Input(input) => dispatch_field(self.w, DISPATCH, input),
            Op::Argument(offset) if offset >= self.function.argument_bytes => I32.constant(0),
            Op::Argument(offset) => {
                let arguments = self.w.field(PTR, DISPATCH, std::mem::offset_of!(Dispatch, argument_address));
                self.w.field(I32, arguments, offset as usize)
            }
            _ if let Some(constants) = self.shapes.constants(value) => Ty::of(inst.ty).constant(constants[0]),
            _ => {
                let is_saved = self.outliving.contains(value) && self.homes[value] != self.block;
                let piece = |piece: usize| match is_saved {
                    true => self.w.load(held[piece].ty, self.place(value, piece), 1),
                    false => held[piece],
                };
                return self.in_window(value, held.len()).map(piece).collect();
            }
        };
        Operands::from_slice(&[fresh])
    }

    /// Whether a value that is defined before this point, and its operands, can be read though nothing here uses them.
    pub fn is_at_hand(&self, value: Value) -> bool {
        self.homes[value] == self.block || !(self.waits || self.sealed.contains(self.homes[value]))
    }

    /// A uniform value.
    pub fn scalar(&self, value: Value) -> Operand {
        self.held(value)[0]
    }

    fn run_count(&self, run: u32) -> usize {
        (self.function.wave.lanes() / run) as usize
    }

    /// A pattern's value in the first lane of each run of this length.
    pub fn bases(&self, value: Value, run: u32) -> Operands {
        let (pattern, held) = (self.shapes.pattern(value).expect("only patterns have bases"), self.held(value));
        let base = |lane: usize| match (held[lane / pattern.run as usize], pattern.offsets[lane] as u64) {
            (base, 0) => base,
            (base, offset) if let Some(bits) = base.as_constant() => base.ty.constant(bits.wrapping_add(offset)),
            (base, offset) => self.w.with("add", base, offset),
        };
        (0..pattern.offsets.len()).step_by(run as usize).map(base).collect()
    }

    /// Whether a pattern is one on this run.
    pub fn holds(&self, value: Value) -> Operand {
        if self.shapes.is_guess(value) { *self.held(value).last().expect("a guess is held") } else { I1.constant(1) }
    }

    pub fn all(&self, conditions: impl IntoIterator<Item = Operand>) -> Operand {
        conditions.into_iter().fold(I1.constant(1), |x, y| match (x.as_constant(), y.as_constant()) {
            (Some(1), _) | (_, Some(0)) => y,
            (_, Some(1)) | (Some(0), _) => x,
            _ => self.w.binary("and", x, y),
        })
    }

    /// A vector for each part.
    pub fn parts(&self, value: Value) -> Operands {
        let (w, ty) = (self.w, self.function[value].ty);
        let Some(pattern) = self.shapes.pattern(value) else { return self.held(value) };
        if pattern.is_guess() {
            return self.on_vectors(value);
        }
        let element = if ty == Type::Bool { self.mask_type().scalar() } else { Ty::of(ty) };
        let (run, width) = (pattern.run as usize, pattern.run.min(self.lanes()));
        let spread = |&base: &Operand| w.splat(w.cast("sext", base, element), width);
        let bases: Operands = self.bases(value, pattern.run).iter().map(spread).collect();
        let part = |lanes: Range<usize>| {
            let bases = w.concatenate(&bases[lanes.start / run..lanes.end.div_ceil(run)]);
            match &pattern.offsets[lanes] {
                offsets if offsets.iter().all(|&offset| offset == 0) => bases,
                offsets => {
                    let offsets = w.constants(element, offsets.iter().map(|&offset| offset as u64));
                    w.binary(if ty == Type::Bool { "xor" } else { "add" }, bases, offsets)
                }
            }
        };
        self.part_lanes().map(part).collect()
    }

    pub fn mask_type(&self) -> Ty {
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
        let Some(pattern) = self.shapes.pattern(value) else { return self.on_vectors(value) };
        if let Op::Compound(op) = inst.op {
            return self.compound(op, &[inst.args.iter().map(|&arg| self.scalar(arg)).collect()]);
        }
        let args: Vec<Operands> = inst.args.iter().map(|&arg| self.bases(arg, pattern.run)).collect();
        let base =
            |index| self.arithmetic().apply(inst.op, inst.ty, &args.iter().map(|arg| arg[index]).collect::<Operands>());
        let mut held: Operands = (0..self.run_count(pattern.run)).map(base).collect();
        held.extend(pattern.is_guess().then(|| self.test_guess(value, &pattern, &args)));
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
        let parts: Vec<Operands> =
            (0..self.part_count()).map(|part| args.iter().map(|arg| arg[part]).collect()).collect();
        if let Op::Compound(op) = inst.op {
            return self.compound(op, &parts);
        }
        let part = |args: &Operands| {
            let result = self.natively(value, args).unwrap_or_else(|| self.arithmetic().apply(inst.op, inst.ty, args));
            if inst.ty == Type::Bool { self.mask(result) } else { result }
        };
        parts.iter().map(part).collect()
    }
}

/// The room that each piece of a saved value gets.
fn slot_bytes(held: &[Operand]) -> u32 {
    held.iter().map(|x| x.ty.bytes().next_power_of_two()).max().unwrap_or(1)
}

/// What a use of a value needs to find held.
fn sources(function: &Function, shapes: &Shapes, value: Value, keep: &mut dyn FnMut(Value)) {
    let inst = &function[value];
    if !(inst.op.is_pure() && inst.args.is_empty()) && shapes.constants(value).is_none() {
        keep(value);
    }
    if shapes.is_guess(value) {
        inst.args.iter().for_each(|&arg| sources(function, shapes, arg, keep));
    }
}
