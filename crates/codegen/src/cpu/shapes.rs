//! Finds values whose lanes differ by constants. They are computed as scalars, and turn gathers into plain accesses.

use std::rc::Rc;

use anyhip_ir::{
    Binary, Convert, Function, Input, Op, Type, Unary, Value,
    analysis::{Bits, KnownBits, Uniformity, reverse_postorder},
    eval,
};
use cranelift_entity::SecondaryMap;
use smallvec::SmallVec;

/// A guessed pattern is computed anew wherever it is needed as a vector, in at most this many operations.
const GUESS_COST: u32 = 32;
/// With fewer lanes to a base, scalars would be more work than vectors.
const SHORTEST_RUN: u32 = 8;
/// Offsets below this wrap at most once in a run.
const GENTLE: u64 = 1 << 29;

#[derive(Clone, PartialEq)]
enum Shape {
    Uniform,
    Pattern(Pattern),
    Varying,
}

/// The wave is cut into runs, each with a scalar base. A lane holds its run's base plus its own offset, wrapping.
#[derive(Clone, PartialEq)]
pub struct Pattern {
    /// Lanes to a base: fewer than the wave has when, say, it spans rows of an image whose pitch is an argument.
    pub run: u32,
    /// For each lane of the wave. A run's first is 0.
    pub offsets: Rc<[i64]>,
    /// Zero if the pattern is proved. Otherwise it is a guess, tested at run time: that an index did not wrap, or
    /// that a comparison or a clamp came out the same in every lane.
    cost: u32,
    /// Whether this operation guesses, and not only its operands.
    adds_guess: bool,
    base: Bits,
}

impl Pattern {
    fn proved(run: u32, offsets: Rc<[i64]>, base: Bits) -> Self {
        Self { run, offsets, cost: 0, adds_guess: false, base }
    }

    pub fn is_guess(&self) -> bool {
        self.cost > 0
    }

    pub fn is_flat(&self) -> bool {
        self.offsets.iter().all(|&offset| offset == 0)
    }

    /// Each lane's value if the base's unknown bits were 0.
    fn known_part(&self, ty: Type) -> impl Iterator<Item = u64> + Clone {
        self.offsets.iter().map(move |&offset| self.base.certain.wrapping_add(offset as u64) & ty.ones())
    }

    fn unknown_bits(&self) -> u64 {
        self.base.possible & !self.base.certain
    }

    /// The bits in which lanes of a run differ, if adding the offsets never carries into an unknown one.
    fn lane_bits(&self, ty: Type) -> Option<u64> {
        let changed = self.known_part(ty).fold(0, |all, lane| all | (lane ^ self.base.certain));
        (changed & self.unknown_bits() == 0).then_some(changed)
    }
}

/// An operation's offsets, and whether they are its own guess.
type Outcome = (Rc<[i64]>, bool);

pub struct Shapes<'a> {
    function: &'a Function,
    pub known: KnownBits,
    /// The lanes in a vector.
    part: u32,
    zeros: Rc<[i64]>,
    shapes: SecondaryMap<Value, Option<Shape>>,
}

impl<'a> Shapes<'a> {
    pub fn new(function: &'a Function, part: u32) -> Self {
        let (order, uniformity) = (reverse_postorder(function), Uniformity::new(function));
        let zeros = vec![0; function.wave.lanes() as usize].into();
        let mut shapes =
            Self { function, known: KnownBits::new(function, &[]), part, zeros, shapes: SecondaryMap::new() };
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for value in order.iter().flat_map(|&block| function[block].values()) {
                let is_phi = function[value].op == Op::Phi;
                let shape = match uniformity.is_uniform(value) {
                    true => Shape::Uniform,
                    false if !matches!(function[value].ty, Type::Bool | Type::B32 | Type::B64) => Shape::Varying,
                    false => if is_phi { shapes.of_phi(value) } else { shapes.of_operation(value) }
                        .map_or(Shape::Varying, Shape::Pattern),
                };
                changed |= is_phi && shapes.shapes[value].as_ref() != Some(&shape);
                shapes.shapes[value] = Some(shape);
            }
        }
        shapes
    }

    pub fn is_uniform(&self, value: Value) -> bool {
        self.shapes[value] == Some(Shape::Uniform)
    }

    pub fn is_varying(&self, value: Value) -> bool {
        matches!(self.shapes[value], None | Some(Shape::Varying))
    }

    pub fn is_guess(&self, value: Value) -> bool {
        matches!(&self.shapes[value], Some(Shape::Pattern(pattern)) if pattern.is_guess())
    }

    pub fn adds_guess(&self, value: Value) -> bool {
        self.pattern(value).is_some_and(|pattern| pattern.adds_guess)
    }

    /// A uniform value has one too.
    pub fn pattern(&self, value: Value) -> Option<Pattern> {
        match self.shapes[value].as_ref()? {
            Shape::Uniform => Some(Pattern::proved(self.lanes(), self.zeros.clone(), self.known.get(value))),
            Shape::Pattern(pattern) => Some(pattern.clone()),
            Shape::Varying => None,
        }
    }

    /// Each lane's entry, if the value depends on nothing but the lane's number.
    pub fn constants(&self, value: Value) -> Option<Vec<u64>> {
        let pattern = self.pattern(value).filter(|it| it.run == self.lanes() && it.unknown_bits() == 0)?;
        (!pattern.is_guess()).then(|| pattern.known_part(self.function[value].ty).collect())
    }

    /// Whether a run may wrap, as a signed or as an unsigned number.
    pub fn may_wrap(&self, value: Value, run: u32) -> bool {
        let Some(pattern) = self.viewed(value, run) else { return true };
        let ty = self.function[value].ty;
        let is_small = |bits: u64| bits < ty.sign_bit();
        !(is_small(self.known.get(value).max) || pattern.lane_bits(ty).is_some_and(is_small))
    }

    /// The value's pattern, cut into runs of this length.
    pub fn viewed(&self, value: Value, run: u32) -> Option<Pattern> {
        let (pattern, ty) = (self.pattern(value).filter(|it| it.run >= run)?, self.function[value].ty);
        if pattern.run == run || pattern.is_flat() {
            return Some(Pattern { run, ..pattern });
        }
        let runs = pattern.offsets.chunks(run as usize);
        let start = |run: &[i64]| Bits::binary(Binary::Add, ty, pattern.base, Bits::exactly(run[0] as u64 & ty.ones()));
        let base = runs.clone().map(start).reduce(Bits::either)?;
        let offsets = runs.flat_map(|run| run.iter().map(|offset| ty.signed(offset.wrapping_sub(run[0]) as u64)));
        Some(Pattern { run, offsets: offsets.collect(), base, ..pattern })
    }

    fn lanes(&self) -> u32 {
        self.function.wave.lanes()
    }

    /// The lengths of run that all these values allow, longest first.
    fn common_runs(&self, values: &[Value]) -> Option<impl Iterator<Item = u32> + Clone + use<>> {
        let longest = values.iter().try_fold(self.lanes(), |run, &value| Some(run.min(self.pattern(value)?.run)))?;
        Some(std::iter::successors(Some(longest), |&run| (run > SHORTEST_RUN).then_some(run / 2)))
    }

    fn of_phi(&self, phi: Value) -> Option<Pattern> {
        let inst = &self.function[phi];
        let is_settled = |&arg: &Value| self.shapes[arg].is_some() && self.function[arg].op != Op::Undefined;
        let sources: Vec<Value> = inst.args.iter().copied().chain([phi]).filter(is_settled).collect();
        self.common_runs(&sources)?.find_map(|run| {
            let mut offsets = None;
            let mut zeros = 63;
            for &source in &sources {
                let pattern = self.viewed(source, run).filter(|it| !it.is_guess())?;
                (*offsets.get_or_insert(pattern.offsets.clone()) == pattern.offsets).then_some(())?;
                zeros = zeros.min(pattern.base.low_zeros());
            }
            let base = Bits::any(inst.ty).multiple_of(zeros).both(self.known.get(phi));
            Some(Pattern::proved(run, offsets?, base)).filter(|it| inst.ty != Type::Bool || it.is_flat())
        })
    }

    fn of_operation(&self, value: Value) -> Option<Pattern> {
        let inst = &self.function[value];
        if inst.op == Op::Input(Input::Lane) {
            let offsets = (0..self.lanes().into()).collect();
            return Some(Pattern::proved(self.lanes(), offsets, Bits::exactly(0)));
        }
        if inst.op == Op::LaneBit {
            let mask = self.function.constant(inst.args[0])?;
            let offsets = (0..self.lanes()).map(|lane| Type::Bool.signed((mask >> lane ^ mask) & 1)).collect();
            return Some(Pattern::proved(self.lanes(), offsets, Bits::exactly(mask & 1)));
        }
        let mut found = self.common_runs(&inst.args)?.filter_map(|run| self.over(value, run));
        let first = found.next()?;
        // Shorter runs are worth a proof, but for a comparison, which takes one test for each.
        let wants_proof = first.adds_guess && inst.ty != Type::Bool;
        Some(wants_proof.then(|| found.find(|other| !other.adds_guess)).flatten().unwrap_or(first))
    }

    fn over(&self, value: Value, run: u32) -> Option<Pattern> {
        let inst = &self.function[value];
        let args: SmallVec<[Pattern; 3]> = inst.args.iter().map(|&arg| self.viewed(arg, run)).collect::<Option<_>>()?;
        let is_lane_wise =
            matches!(inst.op, Op::Unary(_) | Op::Binary(_) | Op::Compare(_) | Op::Convert(_) | Op::Pack | Op::High);
        // Floats are rarely addresses, and a short run's scalar is no quicker than the vector.
        if !(is_lane_wise || inst.op == Op::Select) || (run < self.part && is_float(inst.op)) {
            return None;
        }
        let (offsets, guesses) = match args.iter().all(Pattern::is_flat) {
            true => (self.zeros.clone(), false),
            false => match self.linear(value, &args).or_else(|| self.evaluated(value, &args)) {
                Some(offsets) => (offsets, false),
                None => self.guessed(value, &args)?,
            },
        };
        let inherited: u32 = args.iter().map(|arg| arg.cost).sum();
        let cost = if guesses || inherited > 0 { inherited + 1 } else { 0 };
        let base_of = |arg| args[inst.args.iter().position(|&other| other == arg).unwrap_or(0)].base;
        let constants: Option<SmallVec<[u64; 3]>> = args.iter().map(|arg| arg.base.value()).collect();
        let base = match constants.and_then(|bases| self.evaluate(value, &bases)) {
            Some(bits) => Bits::exactly(bits),
            None => Bits::of(self.function, inst.op, inst.ty, &inst.args, base_of),
        };
        let pattern = Pattern { run, offsets, cost, adds_guess: guesses, base };
        let is_constant = run == self.lanes() && cost == 0 && base.value().is_some();
        (cost <= GUESS_COST && (inst.ty != Type::Bool || is_constant || pattern.is_flat())).then_some(pattern)
    }

    fn evaluate(&self, value: Value, args: &[u64]) -> Option<u64> {
        let inst = &self.function[value];
        eval::lane(inst.op, inst.ty, self.function[inst.args[0]].ty, args)
    }

    /// Operations that act on bases and offsets separately.
    fn linear(&self, value: Value, args: &[Pattern]) -> Option<Rc<[i64]>> {
        let inst = &self.function[value];
        let each = |offset: &dyn Fn(i64, i64) -> i64| {
            let pairs = args[0].offsets.iter().zip(args[args.len() - 1].offsets.iter());
            Some(pairs.map(|(&x, &y)| inst.ty.signed(offset(x, y) as u64)).collect())
        };
        let disjoint = || self.known.get(inst.args[0]).possible & self.known.get(inst.args[1]).possible == 0;
        let constant = || self.function.constant(inst.args[1]);
        match inst.op {
            Op::Binary(Binary::Add) => each(&i64::wrapping_add),
            Op::Binary(Binary::Or | Binary::Xor) if disjoint() => each(&i64::wrapping_add),
            Op::Binary(Binary::Sub) => each(&i64::wrapping_sub),
            Op::Binary(Binary::Mul) => constant().and_then(|by| each(&|x, _| x.wrapping_mul(by as i64))),
            Op::Binary(Binary::Shl) => constant().and_then(|by| each(&|x, _| x << (by % u64::from(inst.ty.bits())))),
            Op::Unary(Unary::Not) => each(&|x, _| x.wrapping_neg()),
            Op::Convert(Convert::Truncate) => each(&|x, _| x),
            Op::Select if args[0].is_flat() && args[1].offsets == args[2].offsets => Some(args[1].offsets.clone()),
            _ => None,
        }
    }

    /// Where the bases' unknown bits cannot change how lanes differ, any value of them shows it.
    fn evaluated(&self, value: Value, args: &[Pattern]) -> Option<Rc<[i64]>> {
        let inst = &self.function[value];
        let ty = |index: usize| self.function[inst.args[index]].ty;
        let lane_bits = |index: usize| args[index].lane_bits(ty(index));
        let is_exact = |arg: &Pattern| arg.unknown_bits() == 0;
        let is_independent = match inst.op {
            _ if args.iter().all(is_exact) => true,
            Op::Binary(Binary::And | Binary::Or | Binary::Xor) => {
                (lane_bits(0)? | lane_bits(1)?) & (args[0].unknown_bits() | args[1].unknown_bits()) == 0
            }
            Op::Binary(Binary::ShrU | Binary::ShrS) => {
                lane_bits(0).is_some() && is_exact(&args[1]) && args[1].is_flat()
            }
            Op::Convert(Convert::ZeroExtend | Convert::SignExtend) | Op::High | Op::Pack => {
                (0..args.len()).all(|index| lane_bits(index).is_some())
            }
            _ => false,
        };
        is_independent.then_some(())?;
        let mut lanes: SmallVec<[_; 3]> = (0..args.len()).map(|index| args[index].known_part(ty(index))).collect();
        let mut next =
            || self.evaluate(value, &lanes.iter_mut().map(Iterator::next).collect::<Option<SmallVec<[_; 3]>>>()?);
        let results: Vec<u64> = std::iter::from_fn(&mut next).collect();
        let first = *results.first()?;
        Some(results.into_iter().map(|result| inst.ty.signed(result.wrapping_sub(first))).collect())
    }

    /// [`super::guesses`] has the test for each.
    fn guessed(&self, value: Value, args: &[Pattern]) -> Option<Outcome> {
        let inst = &self.function[value];
        args.iter().all(|arg| arg.offsets.iter().all(|offset| offset.unsigned_abs() < GENTLE)).then_some(())?;
        let uneven = |x: &Pattern, y: &Pattern| match (x.is_flat(), y.is_flat()) {
            (true, _) => Some((y.offsets.clone(), true)),
            (_, true) => Some((x.offsets.clone(), true)),
            _ => None,
        };
        match inst.op {
            _ if self.function[inst.args[0]].ty == Type::Bool && !args[0].is_flat() => None,
            Op::Convert(Convert::ZeroExtend | Convert::SignExtend) => {
                Some((args[0].offsets.clone(), self.may_wrap(inst.args[0], args[0].run)))
            }
            Op::Select if inst.ty != Type::Bool => uneven(&args[1], &args[2]),
            Op::Binary(Binary::MinU | Binary::MinS | Binary::MaxU | Binary::MaxS) => uneven(&args[0], &args[1]),
            Op::High if inst.ty == Type::B32 => Some((self.zeros.clone(), true)),
            Op::Compare(_) => Some((self.zeros.clone(), true)),
            _ => None,
        }
    }
}

fn is_float(op: Op) -> bool {
    use {Binary::*, Convert::*, Unary::*};
    match op {
        Op::Unary(op) => matches!(op, FNeg | FAbs | Sqrt | Floor | Ceil | Trunc | RoundEven),
        Op::Binary(op) => matches!(op, FAdd | FSub | FMul | FDiv | FMin | FMax),
        Op::Convert(op) => !matches!(op, ZeroExtend | SignExtend | Truncate),
        _ => false,
    }
}
