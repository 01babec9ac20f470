//! The steps around the Newton iteration of a correctly rounded division.
//!
//! The iteration needs a normal reciprocal, a normal quotient and exact remainders. So the operands are first scaled
//! by a fixed step, alike where that is enough, and otherwise apart, which the last multiply-add undoes.

use super::float::{Format, below, equals, int, sign};
use crate::{Build, FloatCondition, Type, Value};

/// The exponent of the step, and the distance between the operands' exponents from which they are scaled apart.
fn limits(format: Format) -> (i32, i32) {
    if format.ty == Type::B64 { (128, 768) } else { (64, 96) }
}

/// Whether the quotient is near overflow, and whether it is near underflow.
fn extremes(b: &impl Build, format: Format, denominator_exponent: Value, numerator_exponent: Value) -> [Value; 2] {
    let (_, far) = limits(format);
    let distance = b.sub(numerator_exponent, denominator_exponent);
    [b.lt_s(int(b, far - 1), distance), b.lt_s(distance, int(b, 1 - far))]
}

pub(super) fn scale_flag(b: &impl Build, denominator: Value, numerator: Value) -> Value {
    let format = Format::of(b, denominator);
    let [large, small] = extremes(b, format, format.exponent(b, denominator), format.exponent(b, numerator));
    b.or(large, small)
}

pub(super) fn scale(b: &impl Build, x: Value, denominator: Value, numerator: Value) -> Value {
    let format = Format::of(b, x);
    let (step, _) = limits(format);
    let [down, same, up] = [-step, 0, step].map(|n| format.power(b, int(b, n)));
    let [lower, upper] = [denominator, numerator].map(|operand| format.exponent(b, operand));
    let [large, small] = extremes(b, format, lower, upper);
    let reciprocal_underflows = b.lt_s(int(b, 2 * format.bias - 2), lower);
    let remainder_underflows = b.lt_s(upper, int(b, format.fraction_bits + 2));
    let tiny = b.and(b.or(b.eq(lower, b.u32(0)), remainder_underflows), b.not(small));

    let for_denominator = b.select(reciprocal_underflows, down, b.select(b.or(large, tiny), up, same));
    let for_numerator = b.fmul(for_denominator, b.select(large, down, b.select(small, up, same)));
    let factor = b.select(b.eq(x, denominator), for_denominator, for_numerator);
    let trivial = b.or(equals(b, denominator, 0.0), equals(b, numerator, 0.0));
    b.select(trivial, b.float(format.ty, f64::NAN), b.fmul(x, factor))
}

/// The estimate's size tells which way the quotient was scaled.
pub(super) fn fmas(b: &impl Build, [remainder, reciprocal, estimate]: [Value; 3], scaled: Value) -> Value {
    let format = Format::of(b, estimate);
    let (step, _) = limits(format);
    let power = |n| format.power(b, int(b, n));
    let quotient = b.fma(remainder, reciprocal, estimate);

    // Scaling down to a denormal rounds a second time. That errs only if the first rounding made a tie, which what
    // it lost then breaks.
    let half_unit = power(step - format.bias - format.fraction_bits);
    let rounded_again = b.fmul(b.fmul(quotient, power(-step)), power(step));
    let tie = b.eq(b.fabs(b.fsub(quotient, rounded_again)), half_unit);
    let lost = b.fma(remainder, reciprocal, b.fsub(estimate, quotient));
    let false_tie = b.and(tie, b.not(equals(b, lost, 0.0)));
    let untied = b.select(false_tie, b.fadd(quotient, b.or(sign(b, lost), half_unit)), quotient);

    let factor = b.select(below(b, b.fabs(estimate), 1.0), power(-step), power(step));
    b.select(scaled, b.fmul(untied, factor), quotient)
}

pub(super) fn fixup(b: &impl Build, quotient: Value, denominator: Value, numerator: Value) -> Value {
    let float = |value| b.float(b.ty(quotient), value);
    let unbounded = |infinite, zero| b.or(equals(b, b.fabs(infinite), f64::INFINITY), equals(b, zero, 0.0));
    let (infinite, zero) = (unbounded(numerator, denominator), unbounded(denominator, numerator));
    let invalid = b.or(b.and(infinite, zero), b.fcompare(FloatCondition::UNORDERED, denominator, numerator));

    let mut size = b.fabs(quotient);
    if b.ty(quotient) != Type::B16 {
        // An iteration that overflows ends in a NaN.
        size = b.select(below(b, size, f64::INFINITY), size, float(f64::INFINITY));
        let format = Format::of(b, quotient);
        let distance = b.sub(format.exponent(b, denominator), format.exponent(b, numerator));
        size = b.select(b.lt_s(int(b, format.bias + format.fraction_bits), distance), float(0.0), size);
    }
    let size = b.select(infinite, float(f64::INFINITY), b.select(zero, float(0.0), size));
    b.select(invalid, float(f64::NAN), b.or(size, sign(b, b.xor(denominator, numerator))))
}
