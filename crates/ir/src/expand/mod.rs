//! Each [`Compound`] operation as core operations, with no branch and no table, so that lanes stay in SIMD registers.

mod approximate;
mod class;
mod divide;
mod float;
mod matrix;
#[cfg(test)]
mod tests;

pub use matrix::expand_products;

use crate::{Binary, Build, Compound, Function, Op, Type, Value, rewrite};

/// Expands every compound operation but those that `keep` asks for. It is given the type of the first operand.
pub fn expand(function: &Function, keep: impl Fn(Compound, Type) -> bool) -> Function {
    rewrite(function, |b, _, inst| match inst.op {
        Op::Compound(op) if !keep(op, b.ty(inst.args[0])) => Some(compound(b, op, &inst.args)),
        _ => None,
    })
}

/// Adds the core operations that `op` stands for.
pub fn compound(b: &impl Build, op: Compound, args: &[Value]) -> Value {
    let x = args[0];
    match op {
        Compound::AddWithCarry => with_carry(b, b.add(x, args[1]), args[2], |sum, one| b.add(sum, one)),
        Compound::SubWithBorrow => with_carry(b, b.sub(x, args[1]), args[2], |difference, one| b.sub(difference, one)),
        Compound::CarryOut => {
            let sum = b.add(x, args[1]);
            carry_out(b, b.lt_u(sum, x), args[2], || b.eq(sum, b.u32(u32::MAX)))
        }
        Compound::BorrowOut => carry_out(b, b.lt_u(x, args[1]), args[2], || b.eq(x, args[1])),
        Compound::DotSigned | Compound::DotUnsigned => {
            let shift = if op == Compound::DotSigned { Binary::ShrS } else { Binary::ShrU };
            let byte = |word, place: u32| b.binary(shift, b.shl(word, b.u32(24 - 8 * place)), b.u32(24));
            (0..4).fold(args[2], |sum, place| b.add(sum, b.mul(byte(x, place), byte(args[1], place))))
        }
        Compound::Reciprocal => approximate::reciprocal(b, x),
        Compound::ReciprocalRoot => approximate::reciprocal_root(b, x),
        Compound::Root => approximate::root(b, x),
        Compound::Exp2 => approximate::exp2(b, x),
        Compound::Log2 => approximate::log2(b, x),
        Compound::SinTurns => approximate::sin_turns(b, x),
        Compound::CosTurns => approximate::cos_turns(b, x),
        Compound::Class => class::is_in_classes(b, x, args[1]),
        Compound::Ldexp => float::ldexp(b, x, args[1]),
        Compound::DivScale => divide::scale(b, x, args[1], args[2]),
        Compound::DivScaleFlag => divide::scale_flag(b, args[1], args[2]),
        Compound::DivFmas => divide::fmas(b, [x, args[1], args[2]], args[3]),
        Compound::DivFixup => divide::fixup(b, x, args[1], args[2]),
    }
}

/// A `Bool` that holds for the operation's usual operands, and a shorter way to the bits that [`compound`] gives for
/// them, if there is one.
pub fn shortcut(b: &impl Build, op: Compound, args: &[Value]) -> Option<[Value; 2]> {
    let x = args[0];
    let is_normal = || approximate::is_positive_normal(b, x);
    match (op, b.ty(x)) {
        (Compound::Ldexp, _) => Some(float::short_ldexp(b, x, args[1])),
        (Compound::ReciprocalRoot, Type::B32) => Some([is_normal(), approximate::normal_reciprocal_root(b, x)]),
        (Compound::Log2, _) => Some([is_normal(), approximate::normal_log2(b, x)]),
        _ => None,
    }
}

fn with_carry(b: &impl Build, result: Value, carry: Value, apply: impl FnOnce(Value, Value) -> Value) -> Value {
    if b.constant_of(carry) == Some(0) { result } else { apply(result, b.zero_extend(Type::B32, carry)) }
}

fn carry_out(b: &impl Build, generates: Value, carry: Value, propagates: impl FnOnce() -> Value) -> Value {
    if b.constant_of(carry) == Some(0) { generates } else { b.or(generates, b.and(carry, propagates())) }
}
