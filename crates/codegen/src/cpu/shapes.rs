//! Finds integers that step evenly from lane to lane. They are computed as scalars, and make accesses contiguous.

use anyhip_ir::{
    Binary, Convert, Function, Input, Op, Type, Unary, Value,
    analysis::{Bits, KnownBits, Uniformity, reverse_postorder},
};
use cranelift_entity::SecondaryMap;

/// A guessed ramp is computed anew wherever it is needed as a vector, in at most this many operations.
const GUESS_COST: u32 = 24;

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    Uniform,
    Ramp(Ramp),
    Varying,
}

/// `base + stride * lane`, wrapping. A boolean's stride is 0.
#[derive(Clone, Copy, PartialEq)]
pub struct Ramp {
    pub stride: i64,
    /// One base serves the whole wave. Otherwise each part has its own, as when a wave spans rows of a workgroup.
    pub whole: bool,
    /// Zero if the ramp is proved. Otherwise it is a guess, tested at run time: that an index did not wrap, or that
    /// a comparison or a clamp came out the same in every lane.
    cost: u32,
    base: Bits,
}

impl Ramp {
    pub fn is_guess(self) -> bool {
        self.cost > 0
    }
}

pub struct Shapes<'a> {
    function: &'a Function,
    known: KnownBits,
    part: u32,
    shapes: SecondaryMap<Value, Option<Shape>>,
}

impl<'a> Shapes<'a> {
    /// `part` is the number of lanes in a vector.
    pub fn new(function: &'a Function, part: u32) -> Self {
        let (order, uniformity) = (reverse_postorder(function), Uniformity::new(function));
        let mut shapes = Self { function, known: KnownBits::new(function, &[]), part, shapes: SecondaryMap::new() };
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for value in order.iter().flat_map(|&block| function[block].values()) {
                let is_phi = function[value].op == Op::Phi;
                let shape = match uniformity.is_uniform(value) {
                    true => Shape::Uniform,
                    false if !matches!(function[value].ty, Type::Bool | Type::B32 | Type::B64) => Shape::Varying,
                    false => if is_phi { shapes.of_phi(value) } else { shapes.of_operation(value) }
                        .map_or(Shape::Varying, Shape::Ramp),
                };
                changed |= shapes.shapes[value].replace(shape) != Some(shape) && is_phi;
            }
        }
        shapes
    }

    pub fn of(&self, value: Value) -> Shape {
        self.shapes[value].unwrap_or(Shape::Varying)
    }

    /// A uniform value is a ramp too.
    pub fn ramp(&self, value: Value) -> Option<Ramp> {
        match self.of(value) {
            Shape::Uniform => Some(Ramp { stride: 0, whole: true, cost: 0, base: self.known.get(value) }),
            Shape::Ramp(ramp) => Some(ramp),
            Shape::Varying => None,
        }
    }

    /// The number of lanes that share a base.
    pub fn span(&self, ramp: Ramp) -> u32 {
        if ramp.whole { self.function.wave.lanes() } else { self.part }
    }

    /// Whether the ramp may wrap, as a signed or as an unsigned number.
    pub fn may_wrap(&self, value: Value, whole: bool) -> bool {
        let Some(ramp) = self.viewed(value, whole) else { return true };
        let top = self.function[value].ty.sign_bit();
        ramp.stride != 0 && self.known.get(value).max >= top && self.lane_field(ramp).is_none_or(|field| field >= top)
    }

    fn viewed(&self, value: Value, whole: bool) -> Option<Ramp> {
        let (ramp, ty) = (self.ramp(value)?, self.function[value].ty);
        if ramp.whole == whole {
            return Some(ramp);
        }
        let starts = (0..self.function.wave.lanes()).step_by(self.part as usize);
        let offsets = starts.map(|lane| Bits::exactly(ramp.stride.wrapping_mul(lane.into()) as u64 & ty.ones()));
        let base = Bits::binary(Binary::Add, ty, ramp.base, offsets.reduce(Bits::either)?);
        ramp.whole.then_some(Ramp { whole, base, ..ramp })
    }

    /// The bits that hold `stride * lane`, if adding that to the base never carries.
    fn lane_field(&self, ramp: Ramp) -> Option<u64> {
        let stride = u64::try_from(ramp.stride).ok().filter(|&stride| stride == 0 || stride.is_power_of_two())?;
        stride.checked_mul((self.span(ramp) - 1).into()).filter(|field| ramp.base.possible & field == 0)
    }

    fn of_phi(&self, phi: Value) -> Option<Ramp> {
        let inst = &self.function[phi];
        let is_settled = |&arg: &Value| self.shapes[arg].is_some() && self.function[arg].op != Op::Undefined;
        let sources: Vec<Value> = inst.args.iter().copied().chain([phi]).filter(is_settled).collect();
        let stride = self.ramp(*sources.first()?)?.stride;
        let whole = sources.iter().all(|&source| self.ramp(source).is_some_and(|ramp| ramp.whole));
        let mut zeros = 63;
        for &source in &sources {
            let ramp = self.viewed(source, whole).filter(|ramp| ramp.stride == stride && !ramp.is_guess())?;
            zeros = zeros.min(ramp.base.low_zeros());
        }
        let base = Bits::binary(Binary::And, inst.ty, Bits::any(inst.ty), Bits::exactly(u64::MAX << zeros));
        Some(Ramp { stride, whole, cost: 0, base })
    }

    fn of_operation(&self, value: Value) -> Option<Ramp> {
        self.over(value, true).or_else(|| self.over(value, false))
    }

    fn over(&self, value: Value, whole: bool) -> Option<Ramp> {
        let inst = &self.function[value];
        if inst.op == Op::Input(Input::Lane) {
            return Some(Ramp { stride: 1, whole: true, cost: 0, base: Bits::exactly(0) });
        }
        let args: Vec<Ramp> = inst.args.iter().map(|&arg| self.viewed(arg, whole)).collect::<Option<_>>()?;
        let (stride, constant) = (|index: usize| args[index].stride, || self.function.constant(inst.args[1]));
        let disjoint = || self.known.get(inst.args[0]).possible & self.known.get(inst.args[1]).possible == 0;
        // A whole wave of such steps wraps at most once.
        let is_gentle = args.iter().all(|arg| arg.stride.unsigned_abs() < 1 << 24);
        let mut guess = args.iter().any(|arg| arg.is_guess());
        let stride = match inst.op {
            Op::Unary(_) | Op::Binary(_) | Op::Compare(_) | Op::Convert(_) | Op::Pack | Op::High
                if args.iter().all(|arg| arg.stride == 0) =>
            {
                0
            }
            Op::Binary(Binary::Add) => stride(0).wrapping_add(stride(1)),
            Op::Binary(Binary::Or | Binary::Xor) if disjoint() => stride(0).wrapping_add(stride(1)),
            Op::Binary(Binary::Sub) => stride(0).wrapping_sub(stride(1)),
            Op::Binary(Binary::Mul) => stride(0).wrapping_mul(constant()? as i64),
            Op::Binary(Binary::Shl) => stride(0).wrapping_shl(constant()? as u32 % inst.ty.bits()),
            Op::Binary(Binary::And) => match (self.lane_field(args[0])?, constant()?) {
                (field, kept) if field & kept == field => stride(0),
                (field, kept) => (field & kept == 0).then_some(0)?,
            },
            Op::Binary(Binary::ShrU | Binary::ShrS) => {
                let field = self.lane_field(args[0]).filter(|&field| field < inst.ty.sign_bit())?;
                let count = constant()? as u32 % inst.ty.bits();
                (field >> count == 0 || field.trailing_zeros() >= count).then(|| stride(0) >> count)?
            }
            Op::Unary(Unary::Not) => stride(0).wrapping_neg(),
            Op::Convert(Convert::Truncate) => stride(0),
            Op::Convert(Convert::ZeroExtend | Convert::SignExtend) if is_gentle => {
                guess |= self.may_wrap(inst.args[0], whole);
                stride(0)
            }
            Op::Select if stride(1) == stride(2) => stride(1),
            Op::Select if stride(1) == 0 || stride(2) == 0 => {
                guess = true;
                stride(1) | stride(2)
            }
            Op::Binary(Binary::MinU | Binary::MinS | Binary::MaxU | Binary::MaxS)
                if is_gentle && stride(0) * stride(1) == 0 =>
            {
                guess = true;
                stride(0) | stride(1)
            }
            Op::High if is_gentle && inst.ty == Type::B32 => {
                guess = true;
                0
            }
            Op::Compare(_) if is_gentle && stride(0) != stride(1) => {
                guess = true;
                0
            }
            _ => return None,
        };
        let cost = if guess { args.iter().map(|arg| arg.cost).sum::<u32>() + 1 } else { 0 };
        let base_of = |arg| args[inst.args.iter().position(|&other| other == arg).unwrap_or(0)].base;
        let base = Bits::of(self.function, inst.op, inst.ty, &inst.args, base_of);
        (cost <= GUESS_COST).then_some(Ramp { stride: inst.ty.signed(stride as u64), whole, cost, base })
    }
}
