//! The compiler's expansion of `expf`, in half as many operations, for a GPU that has no `ldexp`.
//!
//! Both split `x * log2(e)` into a whole number and the operand of [`Compound::Exp2`]. If the whole number is kept to
//! the exponents of normal floats, one product applies it, and overflows or underflows where the result does.

use std::f32::consts::LOG2_E;

use crate::{Binary, Build, Builder, Compound, Convert, FloatCondition, Function, Op, Type, Unary, Value, rewrite};

/// What `LOG2_E` lacks.
const LOG2_E_REST: u32 = 0x32a5_705f;
/// The operands past which the compiler's result is zero, and infinite.
const LEAST: u32 = 0xc2ce_8ed0;
const MOST: u32 = 0x42b1_7218;
/// Adding this rounds a small number, and leaves it in the sum's lowest bits as a biased exponent.
const ROUNDER: f32 = ((3 << 22) + 127) as f32;

pub fn shorten_exponentials(function: &Function) -> Function {
    rewrite(function, |b, _, inst| {
        let x = exponent(&b.function(), inst.args.get(..3).filter(|_| inst.op == Op::Select)?)?;
        Some(exponential(b, x))
    })
}

fn exponential(b: &Builder, x: Value) -> Value {
    let single = |value: f32| b.u32(value.to_bits());
    let rounded = b.fadd(b.fmin(b.fmax(b.fmul(x, single(LOG2_E)), single(-126.0)), single(127.0)), single(ROUNDER));
    let rest = b.fma(x, b.u32(LOG2_E_REST), b.fma(x, single(LOG2_E), b.fsub(single(ROUNDER), rounded)));
    b.fmul(b.compound(Compound::Exp2, &[rest]), b.shl(rounded, b.u32(f32::MANTISSA_DIGITS - 1)))
}

/// The `x` whose exponential a select with these operands gives.
fn exponent(function: &Function, select: &[Value]) -> Option<Value> {
    let operands = |value: Value, op: Op| (function[value].op == op).then(|| &function[value].args[..]);
    let is = |value: Value, bits: u32| function[value].ty == Type::B32 && function.constant(value) == Some(bits.into());
    // The operand and the usual result, of a select that gives `special` past the limit.
    let limited = |select: &[Value], past: FloatCondition, limit: u32, special: f32| {
        let (&[x, bound], usual, other) = match operands(select[0], Op::FCompare(past)) {
            Some(compared) => (compared.first_chunk()?, select[2], select[1]),
            None => (operands(select[0], Op::FCompare(past.negated()))?.first_chunk()?, select[1], select[2]),
        };
        (is(bound, limit) && is(other, special.to_bits())).then_some((x, usual))
    };
    let (x, finite) = limited(select, FloatCondition::GREATER, MOST, f32::INFINITY)?;
    let (same, scaled) = limited(operands(finite, Op::Select)?, FloatCondition::LESS, LEAST, 0.0)?;
    let &[power, count] = operands(scaled, Op::Compound(Compound::Ldexp))?.first_chunk()?;
    let whole = operands(count, Op::Convert(Convert::FloatToSigned))?[0];
    let product = operands(whole, Op::Unary(Unary::RoundEven))?[0];

    let times = |args: &[Value], bits| args[0] == x && is(args[1], bits);
    let plus_times = |sum, bits| operands(sum, Op::Fma).filter(|args| times(args, bits)).map(|args| args[2]);
    let is_fraction = |value| operands(value, Op::Binary(Binary::FSub)) == Some(&[product, whole]);
    let is_error = |value| {
        let negated = plus_times(value, LOG2_E_REST).and_then(|error| plus_times(error, LOG2_E.to_bits()));
        negated.and_then(|negated| operands(negated, Op::Unary(Unary::FNeg))) == Some(&[product])
    };
    let terms = operands(operands(power, Op::Compound(Compound::Exp2))?[0], Op::Binary(Binary::FAdd))?;
    let is_split = terms.iter().copied().any(is_fraction) && terms.iter().copied().any(is_error);
    (same == x && is_split && times(operands(product, Op::Binary(Binary::FMul))?, LOG2_E.to_bits())).then_some(x)
}
