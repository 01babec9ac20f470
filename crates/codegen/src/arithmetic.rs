//! Lane-wise operations in LLVM, on scalars and vectors alike. Values are integers, and floats only in passing.

use anyhip_ir::{AtomicOp, Binary, Convert, Function, IntCondition, Op, Type, Unary, Value, eval};
use cranelift_entity::EntitySet;

use crate::writer::{I1, Operand, Operands, Ty, Writer};

pub struct Arithmetic<'a> {
    pub w: &'a Writer,
    /// Whether the target adds and multiplies `f16` itself.
    pub has_halves: bool,
}

/// Values that something other than float arithmetic reads. A GPU's float negation may change a NaN's other bits, so
/// it is for the rest only.
pub fn read_as_bits(function: &Function) -> EntitySet<Value> {
    use Binary::*;
    let mut exact = EntitySet::new();
    for value in function.blocks.values().rev().flat_map(|block| block.values().rev()) {
        let is_arithmetic = match function[value].op {
            Op::Unary(Unary::FNeg | Unary::FAbs) => !exact.contains(value),
            Op::Binary(op) => matches!(op, FAdd | FSub | FMul | FDiv),
            Op::Convert(op) => matches!(op, Convert::Float | Convert::FloatToSigned | Convert::FloatToUnsigned),
            op => matches!(op, Op::Fma | Op::FCompare(_) | Op::Compound(_)),
        };
        if !is_arithmetic {
            exact.extend(function[value].args.iter().copied());
        }
    }
    exact
}

const FLOAT_CONDITIONS: [&str; 16] = [
    "fcmp false",
    "fcmp olt",
    "fcmp oeq",
    "fcmp ole",
    "fcmp ogt",
    "fcmp one",
    "fcmp oge",
    "fcmp ord",
    "fcmp uno",
    "fcmp ult",
    "fcmp ueq",
    "fcmp ule",
    "fcmp ugt",
    "fcmp une",
    "fcmp uge",
    "fcmp true",
];

impl Arithmetic<'_> {
    /// Booleans are `i1`. All operands have the same number of lanes, but that a select's condition may be a scalar.
    pub fn apply(&self, op: Op, ty: Type, args: &[Operand]) -> Operand {
        let (w, x) = (self.w, args[0]);
        match op {
            Op::Unary(op) => self.unary(op, x),
            Op::Binary(op) => self.binary(op, x, args[1]),
            Op::Fma if ty == Type::B16 && !self.has_halves => self.half_fma(args),
            Op::Fma => self.on_floats(args, |floats| w.intrinsic(floats[0].ty, "fma", floats)),
            Op::Select => w.select(x, args[1], args[2]),
            Op::Compare(condition) => w.compare(int_condition(condition), x, args[1]),
            Op::FCompare(condition) => {
                w.compare(FLOAT_CONDITIONS[usize::from(condition.0)], self.widened(x), self.widened(args[1]))
            }
            Op::Convert(op) => self.convert(op, ty.bits(), x),
            Op::High => w.resize(w.with("lshr", x, ty.bits().into()), ty.bits()),
            Op::Pack => match x.ty.lanes {
                Some(lanes) => w.cast(
                    "bitcast",
                    w.shuffle(x, args[1], (0..2 * lanes).map(|n| n / 2 + n % 2 * lanes)),
                    x.ty.ints(ty.bits()),
                ),
                None => w.binary(
                    "or disjoint",
                    w.resize(x, ty.bits()),
                    w.with("shl", w.resize(args[1], ty.bits()), x.ty.bits().into()),
                ),
            },
            _ => unreachable!("{op:?} is not lane-wise"),
        }
    }

    /// A sign change that only float arithmetic reads, and that the target can fold into it.
    pub fn float_sign(&self, op: Unary, x: Operand) -> Operand {
        let (w, x) = (self.w, self.float(x));
        self.bits(if op == Unary::FNeg {
            w.value(x.ty, format_args!("fneg {x}"))
        } else {
            w.intrinsic(x.ty, "fabs", &[x])
        })
    }

    pub fn float(&self, x: Operand) -> Operand {
        self.w.cast("bitcast", x, x.ty.floats(x.ty.bits()))
    }

    pub fn bits(&self, x: Operand) -> Operand {
        self.w.cast("bitcast", x, x.ty.ints(x.ty.bits()))
    }

    pub fn widened(&self, x: Operand) -> Operand {
        self.w.cast("fpext", self.float(x), x.ty.floats(x.ty.bits().max(32)))
    }

    fn on_floats(&self, args: &[Operand], work: impl FnOnce(&[Operand]) -> Operand) -> Operand {
        if self.has_halves {
            return self.bits(work(&args.iter().map(|&x| self.float(x)).collect::<Operands>()));
        }
        self.widely(args, work)
    }

    /// Computes halves in `f32`, which has enough spare bits that rounding again is harmless.
    fn widely(&self, args: &[Operand], work: impl FnOnce(&[Operand]) -> Operand) -> Operand {
        let result = work(&args.iter().map(|&x| self.widened(x)).collect::<Operands>());
        self.bits(self.w.cast("fptrunc", result, result.ty.floats(args[0].ty.bits())))
    }

    /// As [`eval::fma`]: in `f64`, then through `f32` with rounding to odd.
    fn half_fma(&self, args: &[Operand]) -> Operand {
        const DROPPED: u64 = (1 << 29) - 1;
        let (w, ty) = (self.w, args[0].ty);
        let wide: Operands = args.iter().map(|&x| w.cast("fpext", self.widened(x), ty.floats(64))).collect();
        let sum = self.bits(w.intrinsic(wide[0].ty, "fma", &wide));
        let odd = w.with("and", w.binary("or", sum, w.with("add", w.with("and", sum, DROPPED), DROPPED)), !DROPPED);
        let single = w.cast("fptrunc", self.float(odd), ty.floats(32));
        self.bits(w.cast("fptrunc", single, ty.floats(16)))
    }

    fn unary(&self, op: Unary, x: Operand) -> Operand {
        let (w, sign) = (self.w, 1 << (x.ty.bits() - 1));
        let on_float = |name| self.widely(&[x], |floats| w.intrinsic(floats[0].ty, name, floats));
        match op {
            Unary::Not => w.with("xor", x, u64::MAX),
            Unary::CountOnes => w.intrinsic(x.ty, "ctpop", &[x]),
            Unary::LeadingZeros => w.intrinsic(x.ty, "ctlz", &[x, I1.constant(0)]),
            Unary::TrailingZeros => w.intrinsic(x.ty, "cttz", &[x, I1.constant(0)]),
            Unary::ReverseBits => w.intrinsic(x.ty, "bitreverse", &[x]),
            Unary::FNeg => w.with("xor", x, sign),
            Unary::FAbs => w.with("and", x, !sign),
            Unary::Sqrt => on_float("sqrt"),
            Unary::Floor => on_float("floor"),
            Unary::Ceil => on_float("ceil"),
            Unary::Trunc => on_float("trunc"),
            Unary::RoundEven => on_float("roundeven"),
        }
    }

    pub fn binary(&self, op: Binary, x: Operand, y: Operand) -> Operand {
        let w = self.w;
        let shift = |name| w.binary(name, x, w.with("and", y, (x.ty.bits() - 1).into()));
        let upper = |extend| {
            let [x, y] = [x, y].map(|factor| w.cast(extend, factor, x.ty.ints(64)));
            w.resize(w.with("lshr", w.binary("mul", x, y), 32), 32)
        };
        let on_floats = |name| self.on_floats(&[x, y], |floats| w.binary(name, floats[0], floats[1]));
        let extreme = |name| self.widely(&[x, y], |floats| w.intrinsic(floats[0].ty, name, floats));
        match op {
            Binary::Add => w.binary("add", x, y),
            Binary::Sub => w.binary("sub", x, y),
            Binary::Mul => w.binary("mul", x, y),
            Binary::MulHighU => upper("zext"),
            Binary::MulHighS => upper("sext"),
            Binary::And => w.binary("and", x, y),
            Binary::Or => w.binary("or", x, y),
            Binary::Xor => w.binary("xor", x, y),
            Binary::Shl => shift("shl"),
            Binary::ShrU => shift("lshr"),
            Binary::ShrS => shift("ashr"),
            Binary::MinU => w.intrinsic(x.ty, "umin", &[x, y]),
            Binary::MinS => w.intrinsic(x.ty, "smin", &[x, y]),
            Binary::MaxU => w.intrinsic(x.ty, "umax", &[x, y]),
            Binary::MaxS => w.intrinsic(x.ty, "smax", &[x, y]),
            Binary::FAdd => on_floats("fadd"),
            Binary::FSub => on_floats("fsub"),
            Binary::FMul => on_floats("fmul"),
            Binary::FDiv => self.widely(&[x, y], |floats| w.binary("fdiv", floats[0], floats[1])),
            Binary::FMin => extreme("minimumnum"),
            Binary::FMax => extreme("maximumnum"),
        }
    }

    fn convert(&self, op: Convert, bits: u32, x: Operand) -> Operand {
        let w = self.w;
        match op {
            Convert::ZeroExtend | Convert::Truncate => w.resize(x, bits),
            Convert::SignExtend => w.cast("sext", x, x.ty.ints(bits)),
            Convert::Float => self.bits(w.cast(
                if bits < x.ty.bits() { "fptrunc" } else { "fpext" },
                self.float(x),
                x.ty.floats(bits),
            )),
            Convert::SignedToFloat => self.bits(w.cast("sitofp", x, x.ty.floats(bits))),
            Convert::UnsignedToFloat => self.bits(w.cast("uitofp", x, x.ty.floats(bits))),
            Convert::FloatToSigned => self.saturating("fptosi", x, i32::MIN.into(), i32::MAX.into()),
            Convert::FloatToUnsigned => self.saturating("fptoui", x, 0, u32::MAX.into()),
        }
    }

    /// LLVM's own saturating conversions take vectors apart.
    fn saturating(&self, op: &str, x: Operand, least: i64, most: i64) -> Operand {
        let (w, ty) = (self.w, x.ty.ints(32));
        let width = if x.ty.bits() == 64 { Type::B64 } else { Type::B32 };
        let bound = |value: i64| self.float(x.ty.constant(eval::float_bits(width, value as f64)));
        let x = self.float(x);
        let below = w.select(w.compare("fcmp ord", x, x), ty.constant(least as u64), ty.constant(0));
        let inside = w.select(w.compare("fcmp ogt", x, bound(least)), w.cast(op, x, ty), below);
        w.select(w.compare("fcmp oge", x, bound(most + 1)), ty.constant(most as u64), inside)
    }

    /// As [`eval::atomic`], for memory that only this thread uses.
    pub fn updated(&self, op: AtomicOp, old: Operand, operands: &[Operand]) -> Operand {
        let (w, operand) = (self.w, operands[0]);
        match op {
            AtomicOp::Swap => operand,
            AtomicOp::CompareSwap => w.select(w.compare("icmp eq", old, operands[1]), operand, old),
            AtomicOp::Binary(op) => self.binary(op, old, operand),
            AtomicOp::Increment => {
                w.select(w.compare("icmp uge", old, operand), old.ty.constant(0), w.with("add", old, 1))
            }
            // Zero less one is the largest number, so one comparison covers both ways of wrapping.
            AtomicOp::Decrement => self.binary(Binary::MinU, w.with("sub", old, 1), operand),
        }
    }

    /// Gives the old contents. `ordering` is LLVM's, with a scope before it if any.
    pub fn atomic(&self, op: AtomicOp, pointer: Operand, operands: &[Operand], ordering: &str) -> Operand {
        let (w, operand) = (self.w, operands[0]);
        let (name, operand) = match op {
            AtomicOp::CompareSwap => {
                // The pair's type is never printed: it is only taken apart.
                let pair =
                    w.value(I1, format_args!("cmpxchg {pointer}, {}, {operand} {ordering} monotonic", operands[1]));
                return w.value(operand.ty, format_args!("extractvalue {{{}, i1}} {pair:#}, 0", operand.ty));
            }
            AtomicOp::Swap => ("xchg", operand),
            AtomicOp::Increment => ("uinc_wrap", operand),
            AtomicOp::Decrement => ("udec_wrap", operand),
            AtomicOp::Binary(op) => match op {
                Binary::Add => ("add", operand),
                Binary::Sub => ("sub", operand),
                Binary::And => ("and", operand),
                Binary::Or => ("or", operand),
                Binary::Xor => ("xor", operand),
                Binary::MinU => ("umin", operand),
                Binary::MinS => ("min", operand),
                Binary::MaxU => ("umax", operand),
                Binary::MaxS => ("max", operand),
                Binary::FAdd => ("fadd", self.float(operand)),
                _ => return self.by_compare_swap(AtomicOp::Binary(op), pointer, operand, ordering),
            },
        };
        self.bits(w.value(operand.ty, format_args!("atomicrmw {name} {pointer}, {operand} {ordering}")))
    }

    fn by_compare_swap(&self, op: AtomicOp, pointer: Operand, operand: Operand, ordering: &str) -> Operand {
        let w = self.w;
        let (guess, [again, done]) = (w.variable(operand.ty), [w.label(), w.label()]);
        w.set(guess, w.load_as(true, operand.ty, pointer, operand.ty.bytes()));
        w.enter(again);
        let expected = w.get(guess);
        let old =
            self.atomic(AtomicOp::CompareSwap, pointer, &[self.updated(op, expected, &[operand]), expected], ordering);
        w.set(guess, old);
        w.branch(w.compare("icmp eq", old, expected), crate::writer::Odds::Likely, done, again);
        w.start(done);
        old
    }
}

fn int_condition(condition: IntCondition) -> &'static str {
    match condition {
        IntCondition::Eq => "icmp eq",
        IntCondition::Ne => "icmp ne",
        IntCondition::LtU => "icmp ult",
        IntCondition::LeU => "icmp ule",
        IntCondition::LtS => "icmp slt",
        IntCondition::LeS => "icmp sle",
    }
}

/// The type of the pieces that an access of this many bytes moves.
pub fn word_type(bytes: u8) -> Ty {
    Ty::int(8 * u32::from(bytes.min(4)))
}
