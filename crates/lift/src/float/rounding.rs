//! Arithmetic in the rounding modes other than the IR's own, and the saturation of `f16`.

use anyhip_code_object::Rounding;
use anyhip_ir::{Binary, Build, Builder, Compound, Convert, FloatCondition, Op, Type, Unary, Value};

use super::Format;
use crate::{Problem, wave::Wave};

impl Wave {
    /// Adds the operation as the current mode would compute it.
    pub fn push_rounded(&self, op: Op, ty: Type, args: &[Value]) -> Value {
        let rounds = match op {
            Op::Binary(Binary::FAdd | Binary::FSub | Binary::FMul | Binary::FDiv) | Op::Fma => true,
            Op::Unary(Unary::Sqrt) | Op::Compound(Compound::Ldexp | Compound::DivFmas) => true,
            Op::Convert(Convert::Float) => ty.bits() < self.ty(args[0]).bits(),
            Op::Convert(Convert::SignedToFloat | Convert::UnsignedToFloat) => ty == Type::B32,
            _ => false,
        };
        if !rounds {
            return self.builder.push(op, ty, args);
        }
        let mode = self.mode.get();
        let result = rounded(&self.builder, mode.rounding(ty), op, ty, args).unwrap_or_else(|| {
            self.refusal.set(Some(Problem::Rounding));
            self.undefined(ty)
        });
        if ty != Type::B16 || !mode.saturates() {
            return result;
        }
        let overflowed = args.iter().fold(self.not(self.is_finite(result)), |all, &x| self.and(all, self.is_finite(x)));
        self.sub(result, self.zero_extend(ty, overflowed))
    }

    /// Narrows by one step, whatever the mode.
    pub fn narrow_toward_zero(&self, x: Value) -> Value {
        let ty = self.ty(x).halved();
        let nearest = self.builder.resize_float(ty, x);
        let too_large = self.less(self.fabs(x), self.fabs(self.resize_float(self.ty(x), nearest)));
        self.sub(nearest, self.zero_extend(ty, too_large))
    }
}

/// Finds a float next to the exact result, and on which side of it that lies, and steps once if it is the wrong one.
fn rounded(b: &Builder, rounding: Rounding, op: Op, ty: Type, args: &[Value]) -> Option<Value> {
    let resize = |to: Type, x| b.resize_float(to, if b.ty(x) == to { x } else { b.resize_float(Type::B32, x) });
    let wide = |index: usize| resize(Type::B64, args[index]);
    let exact = |x| (x, b.u64(0));
    // Rounding down, a sum that cancels is -0.
    let sum = |x, y| match rounding {
        Rounding::Down => <[_; 2]>::from(two_sum(b, b.fneg(x), b.fneg(y))).map(|part| b.fneg(part)).into(),
        _ => two_sum(b, x, y),
    };
    let (leading, trailing) = match op {
        _ if rounding == Rounding::NearestEven => return Some(b.push(op, ty, args)),
        Op::Binary(Binary::FAdd) => sum(wide(0), wide(1)),
        Op::Binary(Binary::FSub) => sum(wide(0), b.fneg(wide(1))),
        Op::Binary(Binary::FMul) if ty != Type::B64 => exact(b.fmul(wide(0), wide(1))),
        Op::Fma if ty != Type::B64 => sum(b.fmul(wide(0), wide(1)), wide(2)),
        Op::Convert(Convert::Float) => exact(wide(0)),
        Op::Convert(from_integer) => exact(b.convert(from_integer, Type::B64, args[0])),
        _ => return None,
    };
    let near = resize(ty, leading);
    let excess = b.fadd(b.fsub(leading, resize(Type::B64, near)), trailing);
    let negative = b.lt_s(near, b.like(near, 0));
    let outward = b.select(negative, b.fneg(excess), excess);
    let less = |x, y| b.fcompare(FloatCondition::LESS, x, y);
    let (too_small, mut too_large) = (less(b.u64(0), outward), less(outward, b.u64(0)));
    if ty == Type::B64 {
        let finite = |x| less(b.fabs(x), b.u64(Format::of(ty).infinity));
        too_large = b.or(too_large, b.and(b.not(finite(near)), b.and(finite(args[0]), finite(args[1]))));
    }
    let rounds_outward = match rounding {
        Rounding::Up => b.not(negative),
        Rounding::Down => negative,
        _ => b.bool(false),
    };
    let step = b.select(rounds_outward, b.zero_extend(ty, too_small), b.sign_extend(ty, too_large));
    Some(b.add(near, step))
}

/// The rounded sum, and what it lacks.
fn two_sum(b: &Builder, x: Value, y: Value) -> (Value, Value) {
    let sum = b.fadd(x, y);
    let y_part = b.fsub(sum, x);
    (sum, b.fadd(b.fsub(x, b.fsub(sum, y_part)), b.fsub(y, y_part)))
}

#[cfg(test)]
mod tests {
    use anyhip_ir::{Function, WaveSize};

    use super::*;

    const DIRECTED: [Rounding; 3] = [Rounding::Up, Rounding::Down, Rounding::TowardZero];

    /// The builder works out operations on constants.
    fn evaluate(rounding: Rounding, op: Op, ty: Type, args: &[(Type, u64)]) -> u64 {
        let b = Builder::new(Function::new("test", WaveSize::W32, 0));
        let args: Vec<_> = args.iter().map(|&(ty, bits)| b.constant(ty, bits)).collect();
        b.constant_of(rounded(&b, rounding, op, ty, &args).unwrap()).unwrap()
    }

    fn on_f32(rounding: Rounding, op: Op, args: &[f32]) -> f32 {
        let args: Vec<_> = args.iter().map(|x| (Type::B32, x.to_bits().into())).collect();
        f32::from_bits(evaluate(rounding, op, Type::B32, &args) as u32)
    }

    /// Keeps the 24 leading bits of an integer.
    fn round_exact(rounding: Rounding, exact: i128) -> f32 {
        let unit = 1 << (128 - exact.unsigned_abs().leading_zeros()).saturating_sub(24);
        let below = exact.div_euclid(unit) * unit;
        let up = rounding == Rounding::Up || (rounding == Rounding::TowardZero && exact < 0);
        (if up && below != exact { below + unit } else { below }) as f32
    }

    #[test]
    fn results_match_exact_integers() {
        let mut random = fastrand::Rng::with_seed(1);
        for rounding in DIRECTED.into_iter().cycle().take(6000) {
            let [x, y, z] = [30, 30, 90].map(|range| random.i128(-1 << 23..1 << 23) << random.u32(..range));
            let floats = [x, y, z].map(|integer| integer as f32);
            let cases = [
                (Op::Binary(Binary::FAdd), 2, x + y),
                (Op::Binary(Binary::FSub), 2, x - y),
                (Op::Binary(Binary::FMul), 2, x * y),
                (Op::Fma, 3, x * y + z),
            ];
            for (op, count, exact) in cases {
                assert_eq!(on_f32(rounding, op, &floats[..count]), round_exact(rounding, exact), "{op:?} {floats:?}");
            }
            let integer = random.i32(..);
            let converted =
                evaluate(rounding, Op::Convert(Convert::SignedToFloat), Type::B32, &[(Type::B32, integer as u64)]);
            assert_eq!(f32::from_bits(converted as u32), round_exact(rounding, integer.into()));
        }
    }

    #[test]
    fn overflow_underflow_and_zeros() {
        let each = |op, args: &[f32]| DIRECTED.map(|rounding| on_f32(rounding, Op::Binary(op), args).to_bits());
        let bits = |floats: [f32; 3]| floats.map(f32::to_bits);
        assert_eq!(each(Binary::FMul, &[f32::MAX, 2.0]), bits([f32::INFINITY, f32::MAX, f32::MAX]));
        assert_eq!(each(Binary::FMul, &[f32::INFINITY, 2.0]), bits([f32::INFINITY; 3]));
        assert_eq!(each(Binary::FMul, &[-1e-30, 1e-30]), [1 << 31, 1 << 31 | 1, 1 << 31]);
        assert_eq!(each(Binary::FSub, &[1.0, 1.0]), bits([0.0, -0.0, 0.0]));

        let to_f16 = |x: f32| {
            DIRECTED.map(|it| evaluate(it, Op::Convert(Convert::Float), Type::B16, &[(Type::B32, x.to_bits().into())]))
        };
        assert_eq!(to_f16(-1.0001), [0xbc00, 0xbc01, 0xbc00]);
        let add = |x: f64, y: f64| {
            let args = [x, y].map(|x| (Type::B64, x.to_bits()));
            DIRECTED.map(|rounding| f64::from_bits(evaluate(rounding, Op::Binary(Binary::FAdd), Type::B64, &args)))
        };
        assert_eq!(add(1.0, -1e-300), [1.0, 1f64.next_down(), 1f64.next_down()]);
        assert_eq!(add(f64::MIN, f64::MIN), [f64::MIN, f64::NEG_INFINITY, f64::MIN]);
    }
}
