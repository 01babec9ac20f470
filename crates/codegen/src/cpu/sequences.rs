//! Operations for which the CPU has a shorter sequence than their general one, always with the same result.

use anyhip_ir::{
    Binary::{FAdd, FDiv, FMax, FMin, FMul, FSub, MulHighS, MulHighU},
    Build, Builder, Compound,
    Convert::{FloatToSigned, Truncate},
    Function, Op, Type, Value, WaveSize,
    expand::{compound, shortcut},
};
use cranelift_entity::SecondaryMap;

use super::{Vectors, values::Emitter};
use crate::writer::{I32, Odds, Operand, Operands, Ty};

/// AVX-512's codes for an instruction's own rounding.
const CURRENT_ROUNDING: u64 = 4;
const ROUND_DOWN: u64 = 9;
const ROUND_UP: u64 = 10;

/// The others are expanded in the IR.
pub fn is_kept(op: Compound, ty: Type) -> bool {
    matches!(op, Compound::Ldexp | Compound::DotSigned | Compound::DotUnsigned)
        || (ty == Type::B32 && matches!(op, Compound::ReciprocalRoot | Compound::Log2))
}

/// An operation's expansions, and their values for one scalar or vector of operands.
#[derive(Clone)]
struct Sketch<'a> {
    function: &'a Function,
    values: SecondaryMap<Value, Option<Operand>>,
    lanes: Option<u32>,
}

impl Sketch<'_> {
    fn emit(&mut self, e: &Emitter, value: Value) -> Operand {
        if let Some(known) = self.values[value] {
            return known;
        }
        let inst = &self.function[value];
        let result = match inst.op {
            Op::Const(bits) => Ty { lanes: self.lanes, ..Ty::of(inst.ty) }.constant(bits),
            op => {
                e.arithmetic().apply(op, inst.ty, &inst.args.iter().map(|&arg| self.emit(e, arg)).collect::<Operands>())
            }
        };
        *self.values[value].insert(result)
    }
}

impl Emitter<'_> {
    /// `args` has the operands of each part, or of one scalar.
    pub fn compound(&self, op: Compound, args: &[Operands]) -> Operands {
        let (w, lanes) = (self.w, args[0][0].ty.lanes);
        match op {
            _ if lanes.is_none() => {}
            Compound::Ldexp if self.vectors == Vectors::Avx512 => {
                return args.iter().map(|it| self.scale(it[0], it[1])).collect();
            }
            Compound::DotSigned => return args.iter().map(|args| self.dot("ashr", args)).collect(),
            Compound::DotUnsigned => return args.iter().map(|args| self.dot("lshr", args)).collect(),
            _ => {}
        }
        let b = Builder::new(Function::new("", WaveSize::W32, 0));
        let input = |x: &Operand| b.undefined(if x.ty.bits() == 64 { Type::B64 } else { Type::B32 });
        let inputs: Vec<Value> = args[0].iter().map(input).collect();
        let (short, whole) = (shortcut(&b, op, &inputs), compound(&b, op, &inputs));
        let function = b.finish();
        let sketch = |args: &Operands| {
            let values = inputs.iter().copied().zip(args.iter().copied().map(Some)).collect();
            Sketch { function: &function, values, lanes }
        };
        let sketches: Vec<Sketch> = args.iter().map(sketch).collect();
        let each = |value| sketches.iter().map(|sketch| sketch.clone().emit(self, value)).collect::<Operands>();
        let Some([is_usual, usual]) = short else { return each(whole) };
        let usual_lanes = each(is_usual).into_iter().reduce(|x, y| w.binary("and", x, y)).expect("a wave has parts");
        let bits = w.cast("bitcast", usual_lanes, Ty::int(lanes.unwrap_or(1)));
        w.either(w.compare("icmp eq", bits, bits.ty.constant(u64::MAX)), Odds::Likely, || each(usual), || each(whole))
    }

    /// One of AVX-512's instructions on two vectors of floats, with `control` after them.
    fn on_floats(&self, name: &str, x: Operand, y: Operand, control: Option<u64>) -> Operand {
        let (w, width) = (self.w, 512 / x.ty.bits());
        let name = format!("x86.avx512.mask.{name}.{}.512", if x.ty.bits() == 64 { "pd" } else { "ps" });
        let register = |first: u32| {
            let [x, y] = [x, y].map(|all| w.shuffle(all, all, first..first + width));
            let rest = [x, Ty::int(width).constant(u64::MAX), I32.constant(CURRENT_ROUNDING)];
            let args = [x, y].into_iter().chain(control.map(|bits| I32.constant(bits))).chain(rest);
            w.intrinsic(x.ty, &name, &args.collect::<Vec<_>>())
        };
        w.concatenate(&(0..self.lanes()).step_by(width as usize).map(register).collect::<Operands>())
    }

    fn scale(&self, x: Operand, exponent: Operand) -> Operand {
        let x = self.arithmetic().float(x);
        self.arithmetic().bits(self.on_floats("scalef", x, self.w.cast("sitofp", exponent, x.ty), None))
    }

    /// The instruction lets a signalling NaN win, so an operand that may be one is made quiet first.
    fn extreme(&self, value: Value, args: &[Operand]) -> Operand {
        const LEAST: u64 = 4;
        const GREATEST: u64 = 5;
        let (inst, a) = (&self.function[value], self.arithmetic());
        let [x, y] = [0, 1].map(|index| match (self.function[inst.args[index]].op, a.float(args[index])) {
            (Op::Fma | Op::Binary(FAdd | FSub | FMul | FDiv | FMin | FMax), x) => x,
            (_, x) => self.on_floats("range", x, x, Some(LEAST)),
        });
        a.bits(self.on_floats("range", x, y, Some(if inst.op == Op::Binary(FMin) { LEAST } else { GREATEST })))
    }

    /// Widens the even bytes and the odd ones to halves, which one instruction multiplies and adds in pairs.
    fn dot(&self, extend: &str, args: &[Operand]) -> Operand {
        let w = self.w;
        let name = if self.vectors == Vectors::Avx2 { "x86.avx2.pmadd.wd" } else { "x86.avx512.pmaddw.d.512" };
        let halves =
            |x, up| w.with(extend, w.with("shl", w.cast("bitcast", x, Ty::int(16).vector(2 * self.lanes())), up), 8);
        let products = |up| w.intrinsic(args[2].ty, name, &[halves(args[0], up), halves(args[1], up)]);
        w.binary("add", args[2], w.binary("add", products(8), products(0)))
    }

    /// In `f32` with rounding to odd, so that rounding again to `f16` is as good as rounding once.
    fn half_fma(&self, args: &[Operand]) -> Operand {
        let (w, a) = (self.w, self.arithmetic());
        let [x, y, z] = [0, 1, 2].map(|index| a.widened(args[index]));
        let odd = match self.vectors {
            Vectors::Avx2 => {
                // The product is exact, so the sum's error can be found exactly too.
                let product = w.binary("fmul", x, y);
                let sum = w.binary("fadd", product, z);
                let added = w.binary("fsub", sum, product);
                let error = w.binary(
                    "fadd",
                    w.binary("fsub", product, w.binary("fsub", sum, added)),
                    w.binary("fsub", z, added),
                );
                let inward =
                    w.binary("add", a.bits(sum), w.with("ashr", w.binary("xor", a.bits(sum), a.bits(error)), 31));
                w.select(w.compare("fcmp one", error, x.ty.constant(0)), w.with("or", inward, 1), a.bits(sum))
            }
            Vectors::Avx512 => {
                let rounded =
                    |mode| a.bits(w.intrinsic(x.ty, "x86.avx512.vfmadd.ps.512", &[x, y, z, I32.constant(mode)]));
                let (down, up) = (rounded(ROUND_DOWN), rounded(ROUND_UP));
                w.select(w.nonzero(w.with("and", down, 1)), down, up)
            }
        };
        a.bits(w.cast("fptrunc", a.float(odd), x.ty.floats(16)))
    }

    /// The lower or the upper word of each lane.
    pub fn halves(&self, x: Operand, high: bool) -> Operand {
        let words = self.w.cast("bitcast", x, I32.vector(2 * self.lanes()));
        self.w.shuffle(words, words, (0..self.lanes()).map(|lane| 2 * lane + u32::from(high)))
    }

    /// What x86 has a better way to do than LLVM finds, on a vector.
    pub fn natively(&self, value: Value, args: &[Operand]) -> Option<Operand> {
        let (w, x, lanes) = (self.w, args[0], self.lanes());
        let has_constant = || self.function[value].args.iter().any(|&arg| self.function.constant(arg).is_some());
        match self.function[value].op {
            Op::Binary(FMin | FMax) if self.vectors == Vectors::Avx512 && x.ty.bits() > 16 && !has_constant() => {
                Some(self.extreme(value, args))
            }
            // One shuffle of two registers, where LLVM narrows each and joins them.
            op @ (Op::High | Op::Convert(Truncate)) if x.ty.bits() == 64 && self.function[value].ty == Type::B32 => {
                Some(self.halves(x, op == Op::High))
            }
            Op::Fma if x.ty.bits() == 16 => Some(self.half_fma(args)),
            // A product of the even lanes, and one of the odd.
            Op::Binary(op @ (MulHighU | MulHighS)) => {
                let shift = if op == MulHighU { "lshr" } else { "ashr" };
                let product = |up: u64| {
                    let pairs = |x| w.with("shl", w.cast("bitcast", x, Ty::int(64).vector(lanes / 2)), up);
                    let [x, y] = [x, args[1]].map(|factor| w.with(shift, pairs(factor), 32));
                    w.cast("bitcast", w.binary("mul", x, y), args[0].ty)
                };
                Some(w.shuffle(product(32), product(0), (0..lanes).map(|lane| (lane | 1) + lane % 2 * lanes)))
            }
            // The instruction gives the least integer for all that is out of range.
            Op::Convert(FloatToSigned) if x.ty.bits() == 32 => {
                let float = self.arithmetic().float(x);
                let converted = match self.vectors {
                    Vectors::Avx2 => w.intrinsic(x.ty, "x86.avx.cvtt.ps2dq.256", &[float]),
                    Vectors::Avx512 => {
                        let rest = [x.ty.constant(0), Ty::int(16).constant(u64::MAX), I32.constant(CURRENT_ROUNDING)];
                        w.intrinsic(x.ty, "x86.avx512.mask.cvttps2dq.512", &[&[float], &rest[..]].concat())
                    }
                };
                let limit = self.arithmetic().float(x.ty.constant(2f32.powi(31).to_bits().into()));
                let number = w.select(w.compare("fcmp ord", float, float), converted, x.ty.constant(0));
                Some(w.select(w.compare("fcmp oge", float, limit), x.ty.constant(i32::MAX as u64), number))
            }
            _ => None,
        }
    }
}
