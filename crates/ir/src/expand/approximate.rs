//! The transcendental unit's functions, to within 1 ULP.
//!
//! The polynomials are minimax fits of the relative error, with each coefficient fitted after rounding those before
//! it. They are listed from the lowest power up.

use std::f32::consts::{FRAC_1_SQRT_2, LOG2_E, TAU};

use super::float::{below, equals, sign};
use crate::{Build, Convert, Type, Unary, Value};

/// Adding this rounds a small number to an integer, and leaves that in the sum's lowest bits.
const ROUNDER: f32 = (3 << 22) as f32;
const FRACTION_BITS: u32 = f32::MANTISSA_DIGITS - 1;

/// `(2^x - 1) / x`, from -1/2 to 1/2.
const EXP2: [f32; 6] = [std::f32::consts::LN_2, 0.24022648, 0.055503592, 0.009618496, 0.0013391138, 0.00015330999];
/// `log2(1 + x) / x - LOG2_E`, with `1 + x` within a factor of `sqrt(2)` from 1.
const LOG2: [f32; 10] = [
    1.918862e-8,
    -0.72134733,
    0.48089823,
    -0.36069852,
    0.2885694,
    -0.2395714,
    0.2045316,
    -0.19139333,
    0.18677804,
    -0.1098677,
];
/// `sin(2 pi x) / x - TAU`, in `x^2`, up to an eighth of a turn.
const SIN: [f32; 4] = [-1.7484555e-7, -41.34167, 81.593506, -75.43404];
/// `cos(2 pi x)`, in `x^2`, up to an eighth of a turn.
const COS: [f32; 5] = [1.0, -19.739208, 64.93914, -85.42306, 58.55475];

fn single(b: &impl Build, value: f32) -> Value {
    b.u32(value.to_bits())
}

fn polynomial(b: &impl Build, x: Value, coefficients: &[f32]) -> Value {
    let terms = coefficients.iter().rev().map(|&coefficient| single(b, coefficient));
    terms.reduce(|sum, term| b.fma(sum, x, term)).expect("a polynomial has a term")
}

fn reads_as_zero(b: &impl Build, x: Value) -> Value {
    if b.ty(x) == Type::B32 { below(b, b.fabs(x), f32::MIN_POSITIVE.into()) } else { equals(b, x, 0.0) }
}

fn flush(b: &impl Build, x: Value) -> Value {
    if b.ty(x) == Type::B32 { b.select(reads_as_zero(b, x), sign(b, x), x) } else { x }
}

pub(super) fn reciprocal(b: &impl Build, x: Value) -> Value {
    flush(b, b.fdiv(b.float(b.ty(x), 1.0), flush(b, x)))
}

pub(super) fn root(b: &impl Build, x: Value) -> Value {
    b.unary(Unary::Sqrt, flush(b, x))
}

pub(super) fn is_positive_normal(b: &impl Build, x: Value) -> Value {
    let least = f32::MIN_POSITIVE.to_bits();
    b.lt_u(b.sub(x, b.u32(least)), b.u32(f32::INFINITY.to_bits() - least))
}

/// Halving the bits halves the logarithm, which gives an estimate. A step with fitted constants brings that within
/// 2^-10, and one of the second order, on an exact residual, within 0.52 ULP. No CPU's divider is as quick.
pub(super) fn normal_reciprocal_root(b: &impl Build, x: Value) -> Value {
    let rough = b.sub(b.u32(0x5f1f_fff9), b.shr_u(x, b.u32(1)));
    let shortfall = b.fma(b.fneg(b.fmul(x, rough)), rough, single(b, 2.389_244_6));
    let near = b.fmul(b.fmul(rough, single(b, 0.703_952_25)), shortfall);
    let root = b.fmul(x, near);
    let lost = b.fma(x, near, b.fneg(root));
    let residual = b.fma(b.fneg(lost), near, b.fma(b.fneg(root), near, single(b, 1.0)));
    b.fma(b.fmul(near, residual), polynomial(b, residual, &[0.5, 0.375]), near)
}

pub(super) fn reciprocal_root(b: &impl Build, x: Value) -> Value {
    let float = |value| b.float(b.ty(x), value);
    let result = if b.ty(x) == Type::B32 {
        let special = b.select(equals(b, x, f64::INFINITY), float(0.0), float(f64::NAN));
        b.select(is_positive_normal(b, x), normal_reciprocal_root(b, x), special)
    } else {
        root_of_quotient(b, x)
    };
    b.select(reads_as_zero(b, x), b.or(sign(b, x), float(f64::INFINITY)), result)
}

/// The root comes second, where it halves the quotient's error: the other order is 1.5 ULP out. The numerator keeps
/// the quotient normal.
fn root_of_quotient(b: &impl Build, x: Value) -> Value {
    const SCALE: f64 = (1u64 << 32) as f64;
    let float = |value| b.float(b.ty(x), value);
    let small = below(b, b.fabs(x), 1.0);
    let quotient = b.fdiv(b.select(small, float(1.0 / (SCALE * SCALE)), float(SCALE * SCALE)), x);
    // Multiplying by zero makes a NaN of minus infinity, whose quotient is a zero.
    let unscale = b.select(below(b, x, 1.0), b.fma(x, float(0.0), float(SCALE)), float(1.0 / SCALE));
    b.fmul(b.unary(Unary::Sqrt, quotient), unscale)
}

pub(super) fn exp2(b: &impl Build, x: Value) -> Value {
    let whole = b.fadd(x, single(b, ROUNDER));
    let fraction = b.fsub(x, b.fsub(whole, single(b, ROUNDER)));
    let near_one = b.fma(polynomial(b, fraction, &EXP2), fraction, single(b, 1.0));
    let result = b.add(near_one, b.shl(whole, b.u32(FRACTION_BITS)));
    let result = b.select(below(b, x, -126.0), b.u32(0), result);
    b.select(below(b, x, 128.0), result, b.fadd(x, single(b, f32::INFINITY)))
}

pub(super) fn normal_log2(b: &impl Build, x: Value) -> Value {
    let least = single(b, FRAC_1_SQRT_2);
    let offset = b.sub(x, least);
    let exponent = b.convert(Convert::SignedToFloat, Type::B32, b.shr_s(offset, b.u32(FRACTION_BITS)));
    let excess = b.fsub(b.add(b.and(offset, b.u32((1 << FRACTION_BITS) - 1)), least), single(b, 1.0));
    b.fadd(exponent, through_zero(b, excess, LOG2_E, polynomial(b, excess, &LOG2)))
}

pub(super) fn log2(b: &impl Build, x: Value) -> Value {
    let result = b.select(b.lt_u(x, single(b, f32::INFINITY)), normal_log2(b, x), single(b, f32::NAN));
    let result = b.select(equals(b, x, f64::INFINITY), x, result);
    b.select(reads_as_zero(b, x), single(b, f32::NEG_INFINITY), result)
}

/// `x * (slope + rest)`, with the leading product exact.
fn through_zero(b: &impl Build, x: Value, slope: f32, rest: Value) -> Value {
    b.fma(x, single(b, slope), b.fmul(x, rest))
}

pub(super) fn sin_turns(b: &impl Build, x: Value) -> Value {
    b.select(equals(b, x, 0.0), x, sine(b, x, 0))
}

pub(super) fn cos_turns(b: &impl Build, x: Value) -> Value {
    sine(b, x, 1)
}

/// The sine of `x` turns and some quarter turns. The range reduction is exact, and every zero is positive.
fn sine(b: &impl Build, x: Value, quarters: u32) -> Value {
    let turn = b.fsub(x, b.unary(Unary::RoundEven, x));
    let nearest = b.fma(turn, single(b, 4.0), single(b, ROUNDER));
    let angle = b.fma(b.fsub(nearest, single(b, ROUNDER)), single(b, -0.25), turn);
    let square = b.fmul(angle, angle);
    let quadrant = if quarters == 0 { nearest } else { b.add(nearest, b.u32(quarters)) };
    let sin = through_zero(b, angle, TAU, polynomial(b, square, &SIN));
    let result = b.select(b.eq(b.and(quadrant, b.u32(1)), b.u32(0)), sin, polynomial(b, square, &COS));
    b.fadd(b.xor(result, sign(b, b.shl(quadrant, b.u32(30)))), b.u32(0))
}
