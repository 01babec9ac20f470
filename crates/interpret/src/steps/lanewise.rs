//! Steps in which each lane works alone: loops over [`eval`], compiled for each operation, type and layout.

use anyhip_ir::{Binary, Convert, FloatCondition, IntCondition, Op, Type, Unary, eval};

use super::{Handler, step, vector_step};
use crate::frame::{Layout, Row, Scalar};

/// Which operands of a step are scalars.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// All, and the result too.
    Scalars,
    Rows,
    /// The second.
    ScalarSecond,
    /// The third.
    ScalarThird,
}

macro_rules! map {
    ($name:ident($($arg:ident: $layout:ident),+)) => {
        fn $name<$($layout: Layout,)+ R: Layout>(lane: impl Fn($(for_each!($arg, u64)),+) -> u64 + Copy) -> Handler {
            if R::PER_LANE {
                vector_step(
                    #[inline(always)]
                    move |[$($arg,)+ result], _| R::write(result, #[inline(always)] |number| lane($($layout::read($arg, number)),+)),
                )
            } else {
                step(move |[$($arg,)+ result], _| R::write(result, |_| lane($($layout::read($arg, 0)),+)))
            }
        }
    };
}

macro_rules! for_each {
    ($_:ident, $ty:ty) => {
        $ty
    };
}

map!(map1(x: X));
map!(map2(x: X, y: Y));
map!(map3(x: X, y: Y, z: Z));

macro_rules! for_width {
    ($name:ident = $ty:expr => $body:expr) => {
        for_constant!($name: Type = $ty, [Type::B16, Type::B32, Type::B64] => $body)
    };
}

fn one_operand<const BITS: u32, const RESULT: u32>(form: Form, lane: impl Fn(u64) -> u64 + Copy) -> Handler {
    match form {
        Form::Scalars => map1::<Scalar<BITS>, Scalar<RESULT>>(lane),
        _ => map1::<Row<BITS>, Row<RESULT>>(lane),
    }
}

fn two_operands<const BITS: u32, const RESULT: u32>(form: Form, lane: impl Fn(u64, u64) -> u64 + Copy) -> Handler {
    match form {
        Form::Scalars => map2::<Scalar<BITS>, Scalar<BITS>, Scalar<RESULT>>(lane),
        Form::Rows => map2::<Row<BITS>, Row<BITS>, Row<RESULT>>(lane),
        _ => map2::<Row<BITS>, Scalar<BITS>, Row<RESULT>>(lane),
    }
}

/// The widths that rows come in.
macro_rules! for_row {
    ($name:ident = $ty:expr => $body:expr) => {
        for_constant!($name: u32 = $ty.bits().max(32), [32, 64] => $body)
    };
}

/// `[scalar, scalar]`
pub fn copy_scalar() -> Handler {
    map1::<Scalar<64>, Scalar<64>>(|x| x)
}

/// `[row, row]`
pub fn copy_row(ty: Type) -> Handler {
    for_row!(BITS = ty => map1::<Row<BITS>, Row<BITS>>(|x| x))
}

/// `[scalar, row]`
pub fn splat(ty: Type) -> Handler {
    for_row!(BITS = ty => map1::<Scalar<BITS>, Row<BITS>>(|x| x))
}

/// `[x, result]`
pub fn unary(op: Unary, ty: Type, form: Form) -> Handler {
    use Unary::*;
    for_constant!(OP: Unary = op, [
        Not, CountOnes, LeadingZeros, TrailingZeros, ReverseBits, FNeg, FAbs, Sqrt, Floor, Ceil, Trunc, RoundEven,
    ] => for_width!(TY = ty => one_operand::<{ TY.bits() }, { TY.bits() }>(form, #[inline(always)] |x| eval::unary(OP, TY, x))))
}

/// `[x, y, result]`
pub fn binary(op: Binary, ty: Type, form: Form) -> Handler {
    use Binary::*;
    macro_rules! handler {
        () => {
            two_operands::<{ TY.bits() }, { TY.bits() }>(
                form,
                #[inline(always)]
                |x, y| eval::binary(OP, TY, x, y),
            )
        };
    }
    match op {
        MulHighU | MulHighS => {
            for_constant!(OP: Binary = op, [MulHighU, MulHighS] => for_constant!(TY: Type = ty, [Type::B32] => handler!()))
        }
        _ => for_constant!(OP: Binary = op, [
            Add, Sub, Mul, And, Or, Xor, Shl, ShrU, ShrS, MinU, MinS, MaxU, MaxS, FAdd, FSub, FMul, FDiv, FMin, FMax,
        ] => for_width!(TY = ty => handler!())),
    }
}

/// `[x, y, z, result]`
pub fn fma(ty: Type, form: Form) -> Handler {
    for_width!(TY = ty => {
        type R = Row<{ TY.bits() }>;
        type S = Scalar<{ TY.bits() }>;
        let lane = std::convert::identity(#[inline(always)] |x, y, z| eval::fma(TY, x, y, z));
        match form {
            Form::Scalars => map3::<S, S, S, S>(lane),
            Form::Rows => map3::<R, R, R, R>(lane),
            Form::ScalarSecond => map3::<R, S, R, R>(lane),
            Form::ScalarThird => map3::<R, R, S, R>(lane),
        }
    })
}

/// `[mask, then, otherwise, result]`
pub fn select(ty: Type, form: Form) -> Handler {
    for_row!(BITS = ty => {
        type R = Row<BITS>;
        type S = Scalar<BITS>;
        let lane = |condition, then, otherwise| if condition != 0 { then } else { otherwise };
        match form {
            Form::Scalars => map3::<Scalar<1>, S, S, S>(lane),
            Form::Rows => map3::<Row<1>, R, R, R>(lane),
            Form::ScalarSecond => map3::<Row<1>, S, R, R>(lane),
            Form::ScalarThird => map3::<Row<1>, R, S, R>(lane),
        }
    })
}

/// `[mask, mask, mask, mask]`, for the whole wave.
pub fn select_masks(ty: Type) -> Handler {
    for_row!(BITS = ty => {
        type S = Scalar<BITS>;
        map3::<S, S, S, S>(|condition, then, otherwise| condition & then | !condition & otherwise)
    })
}

/// `[x, y, mask]`
pub fn compare(condition: IntCondition, ty: Type, form: Form) -> Handler {
    use IntCondition::*;
    for_constant!(CONDITION: IntCondition = condition, [Eq, Ne, LtU, LeU, LtS, LeS] => for_width!(TY = ty => {
        two_operands::<{ TY.bits() }, 1>(form, #[inline(always)] |x, y| eval::compare(CONDITION, TY, x, y).into())
    }))
}

/// `[x, y, mask]`
pub fn float_compare(condition: FloatCondition, ty: Type, form: Form) -> Handler {
    for_constant!(OUTCOMES: u8 = condition.0, [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15] => {
        for_width!(TY = ty => {
            two_operands::<{ TY.bits() }, 1>(form, #[inline(always)] |x, y| eval::float_compare(FloatCondition(OUTCOMES), TY, x, y).into())
        })
    })
}

/// `[x, result]`
pub fn convert(op: Convert, from: Type, to: Type, form: Form) -> Handler {
    use {Convert::*, Type::*};
    for_constant!(KIND: (Convert, Type, Type) = (op, from, to), [
        (ZeroExtend, Bool, B16), (ZeroExtend, Bool, B32), (ZeroExtend, Bool, B64),
        (ZeroExtend, B16, B32), (ZeroExtend, B16, B64), (ZeroExtend, B32, B64),
        (SignExtend, Bool, B16), (SignExtend, Bool, B32), (SignExtend, Bool, B64),
        (SignExtend, B16, B32), (SignExtend, B16, B64), (SignExtend, B32, B64),
        (Truncate, B32, B16), (Truncate, B64, B16), (Truncate, B64, B32),
        (Float, B16, B32), (Float, B32, B16), (Float, B32, B64), (Float, B64, B32),
        (SignedToFloat, B32, B32), (SignedToFloat, B32, B64),
        (UnsignedToFloat, B32, B32), (UnsignedToFloat, B32, B64),
        (FloatToSigned, B32, B32), (FloatToSigned, B64, B32),
        (FloatToUnsigned, B32, B32), (FloatToUnsigned, B64, B32),
    ] => one_operand::<{ KIND.1.bits() }, { KIND.2.bits() }>(form, #[inline(always)] |x| eval::convert(KIND.0, KIND.1, KIND.2, x)))
}

/// `[low, high, result]`
pub fn pack(half: Type, form: Form) -> Handler {
    for_constant!(HALF: Type = half, [Type::B16, Type::B32] => {
        two_operands::<{ HALF.bits() }, { 2 * HALF.bits() }>(form, #[inline(always)] |low, high| {
            eval::lane(Op::Pack, HALF.doubled(), HALF, &[low, high]).unwrap_or_default()
        })
    })
}

/// `[x, result]`
pub fn high(half: Type, form: Form) -> Handler {
    for_constant!(HALF: Type = half, [Type::B16, Type::B32] => {
        one_operand::<{ 2 * HALF.bits() }, { HALF.bits() }>(form, #[inline(always)] |x| {
            eval::lane(Op::High, HALF, HALF.doubled(), &[x]).unwrap_or_default()
        })
    })
}
