//! The types that each operation takes and gives.

use crate::{
    Access, AtomicOp, Binary, Compound, Convert, Op, Stage,
    Type::{self, B16, B32, B64, Bool, Void, Words},
    Unary, WaveSize,
};

fn is_number(ty: Type) -> bool {
    matches!(ty, B16 | B32 | B64)
}

fn is_single(ty: Type) -> bool {
    is_number(ty) || ty == Bool
}

fn is_wide(ty: Type) -> bool {
    matches!(ty, B32 | B64)
}

pub(super) fn accepts(op: Op, ty: Type, args: &[Type], wave: WaveSize) -> bool {
    let is = |result: Type, operands: &[Type]| ty == result && args == operands;
    let first = args.first().copied().unwrap_or(Void);
    match op {
        Op::Const(bits) => is_single(ty) && bits <= ty.ones() && args.is_empty(),
        Op::Undefined => is_single(ty) && args.is_empty(),
        Op::Phi => is_single(ty) && args.iter().all(|&arg| arg == ty),
        Op::Input(input) => is(input.ty(), &[]),
        Op::Argument(offset) => offset.is_multiple_of(4) && is(B32, &[]),
        Op::Unary(Unary::Not) => is_single(ty) && args == [ty],
        Op::Unary(_) => is_number(ty) && args == [ty],
        Op::Binary(Binary::And | Binary::Or | Binary::Xor) => is_single(ty) && args == [ty; 2],
        Op::Binary(Binary::MulHighU | Binary::MulHighS) => is(B32, &[B32; 2]),
        Op::Binary(_) => is_number(ty) && args == [ty; 2],
        Op::Fma => is_number(ty) && args == [ty; 3],
        Op::Select => is_single(ty) && args == [Bool, ty, ty],
        Op::Compare(_) => is_number(first) && is(Bool, &[first; 2]),
        Op::FCompare(condition) => condition.0 < 16 && is_number(first) && is(Bool, &[first; 2]),
        Op::Convert(op) => args.len() == 1 && converts(op, first, ty),
        Op::Pack => is_wide(ty) && args == [ty.halved(); 2],
        Op::High => is_wide(first) && is(first.halved(), &[first]),
        Op::Extract(word) => matches!(args, &[Words(count)] if word < count) && ty == B32,
        Op::Compound(op) => compound_accepts(op, ty, args),
        Op::Ballot => is(wave.mask_type(), &[Bool]),
        Op::LaneBit => is(Bool, &[wave.mask_type()]),
        Op::Any => is(Bool, &[Bool]),
        Op::ReadLane | Op::Shuffle => is(B32, &[B32; 2]),
        Op::ReadFirst => is(B32, &[Bool, B32]),
        Op::Matrix(product, Stage::Spread) => {
            product.is_valid(wave) && is(Words(product.factor_words() as u8), &vec![B32; product.fragment_words(wave)])
        }
        Op::Matrix(product, stage) => {
            product.is_valid(wave) && {
                let factors = if matches!(stage, Stage::Whole | Stage::Tiled) { 2 * product.factor_words() } else { 0 };
                let sums = product.sum_words(wave);
                matches!(ty, Words(count) if usize::from(count) == sums) && args == vec![B32; factors + sums]
            }
        }
        Op::Load(access) => has_size(access) && is(access.loaded_type(), &[Bool, access.space.address_type()]),
        Op::Store(access) => {
            let words = args.strip_prefix(&[Bool, access.space.address_type()]);
            has_size(access) && ty == Void && words == Some(&[B32; 16][..access.words()])
        }
        Op::Atomic(space, op) => {
            let operands = &[ty; 2][..if op == AtomicOp::CompareSwap { 2 } else { 1 }];
            is_atomic(op) && is_wide(ty) && args.strip_prefix(&[Bool, space.address_type()]) == Some(operands)
        }
        Op::Fence(_) | Op::Barrier | Op::Yield => is(Void, &[]),
        Op::Clock => is(B64, &[]),
        Op::Probe { .. } => args.first() == Some(&Bool),
    }
}

fn converts(op: Convert, from: Type, to: Type) -> bool {
    match op {
        Convert::ZeroExtend | Convert::SignExtend => is_single(from) && is_number(to) && from.bits() < to.bits(),
        Convert::Truncate => is_number(from) && is_number(to) && from.bits() > to.bits(),
        Convert::Float => matches!((from, to), (B32, B16 | B64) | (B16 | B64, B32)),
        Convert::SignedToFloat | Convert::UnsignedToFloat => from == B32 && is_wide(to),
        Convert::FloatToSigned | Convert::FloatToUnsigned => is_wide(from) && to == B32,
    }
}

fn compound_accepts(op: Compound, ty: Type, args: &[Type]) -> bool {
    use Compound::*;
    match op {
        AddWithCarry | SubWithBorrow => ty == B32 && args == [B32, B32, Bool],
        CarryOut | BorrowOut => ty == Bool && args == [B32, B32, Bool],
        Reciprocal | ReciprocalRoot => is_wide(ty) && args == [ty],
        Root | Exp2 | Log2 | SinTurns | CosTurns => ty == B32 && args == [B32],
        DotSigned | DotUnsigned => ty == B32 && args == [B32; 3],
        Class => ty == Bool && matches!(args, &[x, B32] if is_number(x)),
        Ldexp => is_wide(ty) && args == [ty, B32],
        DivScale => is_wide(ty) && args == [ty; 3],
        DivScaleFlag => ty == Bool && (args == [B32; 3] || args == [B64; 3]),
        DivFmas => is_wide(ty) && args == [ty, ty, ty, Bool],
        DivFixup => is_number(ty) && args == [ty; 3],
    }
}

fn has_size(access: Access) -> bool {
    matches!(access.bytes, 1 | 2) || ((4..=64).contains(&access.bytes) && access.bytes.is_multiple_of(4))
}

fn is_atomic(op: AtomicOp) -> bool {
    use Binary::*;
    let AtomicOp::Binary(op) = op else { return true };
    matches!(op, Add | Sub | And | Or | Xor | MinU | MinS | MaxU | MaxS | FAdd | FMin | FMax)
}
