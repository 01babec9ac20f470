//! Rebuilds a function through rewrite rules, sharing equal values.
//!
//! Rules run as an instruction is added and may add others, which are simplified in turn. Since equal values are
//! shared, a rule can recognise a long sequence by building it and comparing the result with what it was given.

mod arguments;
mod floats;
mod integers;
mod lanes;
mod pairs;
mod phis;

use std::cell::{Cell, Ref, RefCell};

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::{
    Block, Build, Builder, Function, Op, Terminator, Type, Unary, Value,
    analysis::{
        Bits, Dominators, KnownBits, Uniformity,
        formula::{Formula, Formulas},
        masks,
    },
    eval,
};

/// Rules stop applying this deep inside other rules.
const DEPTH: u32 = 48;

type Args = SmallVec<[Value; 4]>;

#[derive(Clone, Copy, PartialEq)]
pub enum Pairs {
    /// Leave the halves of register pairs apart across edges. Until dead values have gone, many pairs are accidental.
    Apart,
    Joined,
}

#[derive(Clone, Copy)]
struct Info {
    home: Block,
    bits: Bits,
    /// Only for booleans.
    formula: Formula,
    uniform: bool,
    roles: lanes::Roles,
}

struct Simplifier {
    builder: Builder,
    dominators: Dominators,
    pairs: Pairs,
    infos: RefCell<SecondaryMap<Value, Info>>,
    results: RefCell<FxHashMap<(Op, Type, Args), Value>>,
    formulas: RefCell<Formulas>,
    booleans: RefCell<FxHashMap<Formula, SmallVec<[Value; 2]>>>,
    views: RefCell<phis::Views>,
    depth: Cell<u32>,
}

pub fn simplify(old: &Function, pairs: Pairs) -> Function {
    let blank = Info {
        home: Function::ENTRY,
        bits: Bits::default(),
        formula: Formula::UNKNOWN,
        uniform: false,
        roles: lanes::Roles::default(),
    };
    let s = Simplifier {
        builder: Builder::new(old.outline()),
        dominators: Dominators::new(old),
        pairs,
        infos: RefCell::new(SecondaryMap::with_default(blank)),
        results: RefCell::new(FxHashMap::with_capacity_and_hasher(old.insts.len() / 2, Default::default())),
        formulas: RefCell::new(Formulas::new(old.insts.len())),
        booleans: RefCell::default(),
        views: RefCell::default(),
        depth: Cell::new(0),
    };
    let (bits, uniformity, roles) = (KnownBits::new(old, &[]), Uniformity::new(old), lanes::roles(old));
    let mut map = SecondaryMap::with_default(s.bool(false));
    let mut looping = Vec::new();
    for &block in s.dominators.order() {
        s.builder.switch_to(block);
        for &phi in &old[block].phis {
            s.builder.set_origin(old[phi].origin);
            map[phi] = match bits.get(phi).value() {
                Some(bits) => s.constant(old[phi].ty, bits),
                None if s.heads_loop(block) => {
                    let info =
                        Info { bits: bits.get(phi), uniform: uniformity.is_uniform(phi), roles: roles[phi], ..blank };
                    let new = s.new_phi(block, old[phi].ty, info);
                    looping.push((phi, new));
                    new
                }
                None => s.join(block, old[phi].args.iter().map(|&arg| map[arg]).collect()),
            };
        }
        for &value in &old[block].body {
            let inst = &old[value];
            s.builder.set_origin(inst.origin);
            map[value] = s.push(inst.op, inst.ty, &inst.args.iter().map(|&arg| map[arg]).collect::<Args>());
        }
        let terminator = s.straighten(old[block].terminator.map_condition(|condition| map[condition]));
        s.builder.function_mut()[block].terminator = terminator;
    }
    for (phi, new) in looping {
        s.builder.function_mut()[new].args = old[phi].args.iter().map(|&arg| map[arg]).collect();
    }
    s.complete_views();
    let mut new = s.builder.finish();
    new.tidy();
    new
}

impl Build for Simplifier {
    fn push(&self, op: Op, ty: Type, args: &[Value]) -> Value {
        if !op.is_pure() {
            return self.access(op, ty, args).unwrap_or_else(|| self.add_as_is(op, ty, args));
        }
        let (op, args) = self.ordered(op, args);
        let key = (op, ty, args);
        if let Some(result) = self.results.borrow().get(&key).copied().filter(|&result| self.is_available(result)) {
            return result;
        }
        // Values with no operands and views of masks go as early as they can, so that all later blocks share them.
        let place = match op {
            _ if key.2.is_empty() => Function::ENTRY,
            Op::LaneBit => self.info(key.2[0]).home,
            _ => self.builder.block(),
        };
        let result = self.at_end_of(place, || self.reduce(op, ty, &key.2));
        self.results.borrow_mut().insert(key, result);
        result
    }

    fn function(&self) -> Ref<'_, Function> {
        self.builder.function()
    }
}

impl Simplifier {
    fn info(&self, value: Value) -> Info {
        self.infos.borrow()[value]
    }

    fn bits(&self, value: Value) -> Bits {
        self.info(value).bits
    }

    fn is_uniform(&self, value: Value) -> bool {
        self.info(value).uniform
    }

    fn is_available(&self, value: Value) -> bool {
        self.dominators.dominates(self.info(value).home, self.builder.block())
    }

    fn op(&self, value: Value) -> Op {
        self.function()[value].op
    }

    fn operands<const N: usize>(&self, value: Value, op: Op) -> Option<[Value; N]> {
        self.function().operands(value, op)
    }

    /// The other operand and the constant, if `value` is that operation with a constant.
    fn with_constant(&self, value: Value, op: crate::Binary) -> Option<(Value, u64)> {
        let [x, y] = self.operands(value, Op::Binary(op))?;
        Some((x, self.constant_of(y)?))
    }

    fn at_end_of<T>(&self, block: Block, work: impl FnOnce() -> T) -> T {
        let here = self.builder.block();
        self.builder.switch_to(block);
        self.depth.set(self.depth.get() + 1);
        let result = work();
        self.depth.set(self.depth.get() - 1);
        self.builder.switch_to(here);
        result
    }

    /// Gives operands that can change places one order: by age, and constants last.
    fn ordered(&self, op: Op, args: &[Value]) -> (Op, Args) {
        use crate::IntCondition::{Eq, Ne};
        let swapped = match op {
            Op::Binary(binary) if binary.commutes() => op,
            Op::Fma | Op::Compare(Eq | Ne) => op,
            Op::FCompare(condition) => Op::FCompare(floats::mirrored(condition)),
            _ => return (op, args.into()),
        };
        let rank = |value| (self.constant_of(value).is_some(), value);
        let mut args = Args::from(args);
        if rank(args[0]) > rank(args[1]) {
            args.swap(0, 1);
            return (swapped, args);
        }
        (op, args)
    }

    fn reduce(&self, op: Op, ty: Type, args: &[Value]) -> Value {
        if !args.is_empty() {
            let known = eval::fold(&self.function(), op, ty, args).or_else(|| self.bits_of(op, ty, args).value());
            if let Some(bits) = known {
                return self.constant(ty, bits);
            }
        }
        let rewritten = (self.depth.get() < DEPTH).then(|| self.rule(op, ty, args)).flatten();
        rewritten.or_else(|| self.equal_boolean(op, ty, args)).unwrap_or_else(|| self.add_as_is(op, ty, args))
    }

    fn rule(&self, op: Op, ty: Type, args: &[Value]) -> Option<Value> {
        match (op, args) {
            (Op::Select, &[condition, x, y]) => {
                self.square_root(condition, x, y).or_else(|| self.choice(condition, x, y))
            }
            (Op::Binary(op), &[x, y]) if ty == Type::Bool => {
                (op == crate::Binary::Xor && self.constant_of(y) == Some(1)).then(|| self.not(x))
            }
            (Op::Binary(op), &[x, y]) => self.arithmetic(op, ty, x, y).or_else(|| self.float_binary(op, x, y)),
            (Op::Unary(op), &[x]) => self.sign_or_not(op, x),
            (Op::Compare(condition), &[x, y]) => {
                self.comparison(condition, x, y).or_else(|| self.vote(condition, x, y))
            }
            (Op::Convert(op), &[x]) => self.conversion(op, ty, x),
            (Op::High, &[x]) => self.upper_half(ty, x),
            (Op::Pack, &[low, high]) => self.pair(ty, low, high),
            (Op::Extract(word), &[loaded]) => self.loaded_word(loaded, word),
            (Op::Compound(crate::Compound::Ldexp), &[x, exponent]) => self.scaling(x, exponent),
            // On gfx9 the mask is in a vector register, so it is a constant only once merges have gone.
            (Op::Compound(op @ crate::Compound::Class), &[_, mask]) => {
                self.constant_of(mask).map(|_| crate::expand::compound(self, op, args))
            }
            (Op::Compound(op), _) => self.carry(op, args).or_else(|| self.division(op, args)),
            _ => self.cross_lane(op, ty, args),
        }
    }

    fn choice(&self, condition: Value, x: Value, y: Value) -> Option<Value> {
        let arm = |value, index: usize| {
            self.operands::<3>(value, Op::Select).filter(|inner| inner[0] == condition).map(|inner| inner[index])
        };
        match self.constant_of(condition) {
            Some(bits) => Some(if bits == 1 { x } else { y }),
            None if x == y || self.op(y) == Op::Undefined => Some(x),
            None if self.op(x) == Op::Undefined => Some(y),
            None => match (self.operands(condition, Op::Unary(Unary::Not)), arm(x, 1), arm(y, 2)) {
                (Some([opposite]), ..) => Some(self.select(opposite, y, x)),
                (None, None, None) => None,
                (None, inner_x, inner_y) => Some(self.select(condition, inner_x.unwrap_or(x), inner_y.unwrap_or(y))),
            },
        }
    }

    fn formula_of(&self, op: Op, args: &[Value]) -> Option<Formula> {
        masks::combine(&mut self.formulas.borrow_mut(), op, args, |arg| self.info(arg).formula)
    }

    /// An earlier boolean that is the same function of the same atoms.
    fn equal_boolean(&self, op: Op, ty: Type, args: &[Value]) -> Option<Value> {
        match (ty == Type::Bool && !args.is_empty()).then(|| self.formula_of(op, args))?? {
            formula @ (Formula::FALSE | Formula::TRUE) => Some(self.bool(formula == Formula::TRUE)),
            formula => {
                // A uniform value may stand for one that is not known to be, but not the reverse.
                let uniform = Uniformity::follows(op, args, |arg| self.is_uniform(arg));
                let suits = |&value: &Value| self.is_available(value) && (self.is_uniform(value) || !uniform);
                self.booleans.borrow().get(&formula)?.iter().rev().take(8).copied().find(suits)
            }
        }
    }

    fn bits_of(&self, op: Op, ty: Type, args: &[Value]) -> Bits {
        Bits::of(&self.function(), op, ty, args, |arg| self.bits(arg))
    }

    fn add_as_is(&self, op: Op, ty: Type, args: &[Value]) -> Value {
        let info = Info {
            home: self.builder.block(),
            bits: self.bits_of(op, ty, args),
            formula: (ty == Type::Bool).then(|| self.formula_of(op, args)).flatten().unwrap_or(Formula::UNKNOWN),
            uniform: Uniformity::follows(op, args, |arg| self.is_uniform(arg)),
            roles: lanes::Roles::of(&self.function(), op, args, |arg| self.info(arg).roles),
        };
        self.record(self.builder.append(info.home, op, ty, args), info)
    }

    fn record(&self, value: Value, mut info: Info) -> Value {
        if self.ty(value) == Type::Bool {
            if info.formula == Formula::UNKNOWN {
                info.formula = self.formulas.borrow_mut().atom(masks::atom(value));
            }
            self.booleans.borrow_mut().entry(info.formula).or_default().push(value);
        }
        self.infos.borrow_mut()[value] = info;
        value
    }

    fn straighten(&self, terminator: Terminator) -> Terminator {
        if let Terminator::Branch { condition, then, otherwise } = terminator
            && let Some([opposite]) = self.operands(condition, Op::Unary(Unary::Not))
        {
            return Terminator::Branch { condition: opposite, then: otherwise, otherwise: then };
        }
        terminator
    }
}
