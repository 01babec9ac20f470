//! Operations for which the CPU has a shorter sequence than their general one, always with the same result.

use anyhip_ir::{
    Build, Builder, Compound, Function, Op, Type, Value, WaveSize,
    expand::{compound, shortcut},
};
use cranelift_entity::SecondaryMap;

use super::{Vectors, values::Emitter};
use crate::writer::{I32, Odds, Operand, Operands, Ty};

/// The others are expanded in the IR.
pub fn is_kept(op: Compound, ty: Type) -> bool {
    op == Compound::Ldexp || (ty == Type::B32 && matches!(op, Compound::ReciprocalRoot | Compound::Log2))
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
        if op == Compound::Ldexp && self.vectors == Vectors::Avx512 && lanes.is_some() {
            return args.iter().map(|args| self.scale(args[0], args[1])).collect();
        }
        let b = Builder::new(Function::new("", WaveSize::W32, 0));
        let input = |x: &Operand| b.undefined(if x.ty.bits() == 64 { Type::B64 } else { Type::B32 });
        let inputs: Vec<Value> = args[0].iter().map(input).collect();
        let ([is_usual, usual], whole) = (shortcut(&b, op, &inputs), compound(&b, op, &inputs));
        let function = b.finish();
        let sketch = |args: &Operands| {
            let values = inputs.iter().copied().zip(args.iter().copied().map(Some)).collect();
            Sketch { function: &function, values, lanes }
        };
        let sketches: Vec<Sketch> = args.iter().map(sketch).collect();
        let each = |value| sketches.iter().map(|sketch| sketch.clone().emit(self, value)).collect::<Operands>();
        let usual_lanes = each(is_usual).into_iter().reduce(|x, y| w.binary("and", x, y)).expect("a wave has parts");
        let bits = w.cast("bitcast", usual_lanes, Ty::int(lanes.unwrap_or(1)));
        w.either(w.compare("icmp eq", bits, bits.ty.constant(u64::MAX)), Odds::Likely, || each(usual), || each(whole))
    }

    fn scale(&self, x: Operand, exponent: Operand) -> Operand {
        const CURRENT_ROUNDING: u64 = 4;
        let (w, x) = (self.w, self.arithmetic().float(x));
        let (exponent, width) = (w.cast("sitofp", exponent, x.ty), 512 / x.ty.bits());
        let name = if x.ty.bits() == 64 { "x86.avx512.mask.scalef.pd.512" } else { "x86.avx512.mask.scalef.ps.512" };
        let register = |first: u32| {
            let [x, exponent] = [x, exponent].map(|all| w.shuffle(all, all, first..first + width));
            w.intrinsic(
                x.ty,
                name,
                &[x, exponent, x, Ty::int(width).constant(u64::MAX), I32.constant(CURRENT_ROUNDING)],
            )
        };
        self.arithmetic()
            .bits(w.concatenate(&(0..self.lanes()).step_by(width as usize).map(register).collect::<Operands>()))
    }

    /// What x86 has a better way to do than LLVM finds, on a vector.
    pub fn natively(&self, op: Op, args: &[Operand]) -> Option<Operand> {
        use anyhip_ir::{Binary::*, Convert::FloatToSigned};
        let (w, x, lanes) = (self.w, args[0], self.lanes());
        match op {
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
                        let rest = [x.ty.constant(0), Ty::int(16).constant(u64::MAX), I32.constant(4)];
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
