//! What each operation means for one lane. Constant folding and the interpreter both use these.
//!
//! Values are zero-extended bits. The functions are always inlined, so that a loop over lanes with a constant
//! operation and type compiles to a few vector instructions.

use crate::{AtomicOp, Binary, Convert, FloatCondition, Function, IntCondition, Op, Type, Unary, Value, float16};

/// Computes in `f64` for `B64`, else in `f32`, which has enough spare bits that rounding again to `f16` is harmless.
macro_rules! in_floats {
    ($ty:expr, |$($x:ident),*| $body:expr) => {
        match $ty {
            Type::B64 => {
                $(let $x = f64::from_bits($x);)*
                $body.to_bits()
            }
            Type::B32 => {
                $(let $x = f32::from_bits($x as u32);)*
                $body.to_bits().into()
            }
            _ => {
                $(let $x = float16::widen($x as u16);)*
                float16::narrow($body).into()
            }
        }
    };
}

#[inline(always)]
pub fn float_value(ty: Type, bits: u64) -> f64 {
    match ty {
        Type::B64 => f64::from_bits(bits),
        Type::B32 => f32::from_bits(bits as u32).into(),
        _ => float16::widen(bits as u16).into(),
    }
}

#[inline(always)]
pub fn float_bits(ty: Type, value: f64) -> u64 {
    match ty {
        Type::B64 => value.to_bits(),
        Type::B32 => (value as f32).to_bits().into(),
        _ => float16::narrow(round_to_odd(value)).into(),
    }
}

/// Narrows so that a later rounding to `f16` gives what a single rounding would.
#[inline(always)]
fn round_to_odd(value: f64) -> f32 {
    const DROPPED: u64 = (1 << 29) - 1;
    let bits = value.to_bits();
    f64::from_bits((bits | ((bits & DROPPED) + DROPPED)) & !DROPPED) as f32
}

#[inline(always)]
pub fn unary(op: Unary, ty: Type, x: u64) -> u64 {
    let spare = 64 - ty.bits();
    match op {
        Unary::Not => x ^ ty.ones(),
        Unary::CountOnes => x.count_ones().into(),
        Unary::LeadingZeros => (x.leading_zeros() - spare).into(),
        Unary::TrailingZeros => (x | !ty.ones()).trailing_zeros().into(),
        Unary::ReverseBits => x.reverse_bits() >> spare,
        Unary::FNeg => x ^ ty.sign_bit(),
        Unary::FAbs => x & !ty.sign_bit(),
        Unary::Sqrt => in_floats!(ty, |x| x.sqrt()),
        Unary::Floor => in_floats!(ty, |x| x.floor()),
        Unary::Ceil => in_floats!(ty, |x| x.ceil()),
        Unary::Trunc => in_floats!(ty, |x| x.trunc()),
        Unary::RoundEven => in_floats!(ty, |x| x.round_ties_even()),
    }
}

#[inline(always)]
pub fn binary(op: Binary, ty: Type, x: u64, y: u64) -> u64 {
    let count = y & u64::from(ty.bits() - 1);
    let pick = |first| if first { x } else { y };
    let y_is_nan = float_compare(FloatCondition::UNORDERED, ty, y, y);
    let result = match op {
        Binary::Add => x.wrapping_add(y),
        Binary::Sub => x.wrapping_sub(y),
        Binary::Mul => x.wrapping_mul(y),
        Binary::MulHighU => x.wrapping_mul(y) >> 32,
        Binary::MulHighS => (ty.signed(x).wrapping_mul(ty.signed(y)) >> 32) as u64,
        Binary::And => x & y,
        Binary::Or => x | y,
        Binary::Xor => x ^ y,
        Binary::Shl => x << count,
        Binary::ShrU => x >> count,
        Binary::ShrS => (ty.signed(x) >> count) as u64,
        Binary::MinU => x.min(y),
        Binary::MaxU => x.max(y),
        Binary::MinS => pick(ty.signed(x) < ty.signed(y)),
        Binary::MaxS => pick(ty.signed(x) > ty.signed(y)),
        Binary::FAdd => in_floats!(ty, |x, y| x + y),
        Binary::FSub => in_floats!(ty, |x, y| x - y),
        Binary::FMul => in_floats!(ty, |x, y| x * y),
        Binary::FDiv => in_floats!(ty, |x, y| x / y),
        Binary::FMin if float_compare(FloatCondition::EQUAL, ty, x, y) => x | y,
        Binary::FMax if float_compare(FloatCondition::EQUAL, ty, x, y) => x & y,
        Binary::FMin => pick(float_compare(FloatCondition::LESS, ty, x, y) | y_is_nan),
        Binary::FMax => pick(float_compare(FloatCondition::GREATER, ty, x, y) | y_is_nan),
    };
    result & ty.ones()
}

#[inline(always)]
pub fn fma(ty: Type, x: u64, y: u64, z: u64) -> u64 {
    match ty {
        // The product is exact in `f64`, and a sum that is not lies nowhere near a tie between two halves.
        Type::B16 => float_bits(ty, float_value(ty, x) * float_value(ty, y) + float_value(ty, z)),
        _ => in_floats!(ty, |x, y, z| x.mul_add(y, z)),
    }
}

/// `ty` is that of the operands.
#[inline(always)]
pub fn compare(condition: IntCondition, ty: Type, x: u64, y: u64) -> bool {
    match condition {
        IntCondition::Eq => x == y,
        IntCondition::Ne => x != y,
        IntCondition::LtU => x < y,
        IntCondition::LeU => x <= y,
        IntCondition::LtS => ty.signed(x) < ty.signed(y),
        IntCondition::LeS => ty.signed(x) <= ty.signed(y),
    }
}

/// `ty` is that of the operands.
#[inline(always)]
pub fn float_compare(condition: FloatCondition, ty: Type, x: u64, y: u64) -> bool {
    let (x, y) = (float_value(ty, x), float_value(ty, y));
    (condition.includes(FloatCondition::LESS) & (x < y))
        | (condition.includes(FloatCondition::EQUAL) & (x == y))
        | (condition.includes(FloatCondition::GREATER) & (x > y))
        | (condition.includes(FloatCondition::UNORDERED) & (x.is_nan() | y.is_nan()))
}

#[inline(always)]
pub fn convert(op: Convert, from: Type, to: Type, x: u64) -> u64 {
    let result = match op {
        Convert::ZeroExtend | Convert::Truncate => x,
        Convert::SignExtend => from.signed(x) as u64,
        Convert::Float => float_bits(to, float_value(from, x)),
        Convert::SignedToFloat => float_bits(to, (x as i32).into()),
        Convert::UnsignedToFloat => float_bits(to, (x as u32).into()),
        Convert::FloatToSigned => float_value(from, x) as i32 as u64,
        Convert::FloatToUnsigned => (float_value(from, x) as u32).into(),
    };
    result & to.ones()
}

/// The value that an atomic operation leaves in memory. Only a compare-and-swap reads `expected`.
#[inline(always)]
pub fn atomic(op: AtomicOp, ty: Type, old: u64, operand: u64, expected: u64) -> u64 {
    match op {
        AtomicOp::CompareSwap if old != expected => old,
        AtomicOp::Swap | AtomicOp::CompareSwap => operand,
        AtomicOp::Binary(op) => binary(op, ty, old, operand),
        AtomicOp::Increment if old >= operand => 0,
        AtomicOp::Increment => old + 1,
        AtomicOp::Decrement if old == 0 || old > operand => operand,
        AtomicOp::Decrement => old - 1,
    }
}

/// The result of a lane-wise operation, given the type of its first operand.
#[inline(always)]
pub fn lane(op: Op, ty: Type, operand: Type, args: &[u64]) -> Option<u64> {
    Some(match (op, args) {
        (Op::Unary(op), &[x]) => unary(op, ty, x),
        (Op::Binary(op), &[x, y]) => binary(op, ty, x, y),
        (Op::Fma, &[x, y, z]) => fma(ty, x, y, z),
        (Op::Select, &[condition, x, y]) => [y, x][condition as usize],
        (Op::Compare(condition), &[x, y]) => compare(condition, operand, x, y).into(),
        (Op::FCompare(condition), &[x, y]) => float_compare(condition, operand, x, y).into(),
        (Op::Convert(op), &[x]) => convert(op, operand, ty, x),
        (Op::Pack, &[low, high]) => low | high << operand.bits(),
        (Op::High, &[x]) => x >> ty.bits(),
        _ => return None,
    })
}

/// The result of a lane-wise operation whose operands are all constants.
pub fn fold(function: &Function, op: Op, ty: Type, args: &[Value]) -> Option<u64> {
    let mut bits = [0; 3];
    for (slot, &arg) in bits.iter_mut().zip(args) {
        *slot = function.constant(arg)?;
    }
    lane(op, ty, function[*args.first()?].ty, bits.get(..args.len())?)
}
