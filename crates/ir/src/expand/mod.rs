//! Each [`Compound`] operation as core operations, with no branch and no table, so that lanes stay in SIMD registers.

mod approximate;
mod divide;
mod float;
mod matrix;
#[cfg(test)]
mod tests;

pub use matrix::expand_products;

use crate::{Build, Compound, Function, Op, Type, Value, rewrite};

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
        Compound::Reciprocal => approximate::reciprocal(b, x),
        Compound::ReciprocalRoot => approximate::reciprocal_root(b, x),
        Compound::Root => approximate::root(b, x),
        Compound::Exp2 => approximate::exp2(b, x),
        Compound::Log2 => approximate::log2(b, x),
        Compound::SinTurns => approximate::sin_turns(b, x),
        Compound::CosTurns => approximate::cos_turns(b, x),
        Compound::Ldexp => float::ldexp(b, x, args[1]),
        Compound::DivScale => divide::scale(b, x, args[1], args[2]),
        Compound::DivScaleFlag => divide::scale_flag(b, args[1], args[2]),
        Compound::DivFmas => divide::fmas(b, [x, args[1], args[2]], args[3]),
        Compound::DivFixup => divide::fixup(b, x, args[1], args[2]),
    }
}

/// A `Bool` that holds for the usual operands of `Ldexp`, or of `ReciprocalRoot` or `Log2` on `B32`, and a shorter way
/// to the same bits as [`compound`] gives for them.
pub fn shortcut(b: &impl Build, op: Compound, args: &[Value]) -> [Value; 2] {
    let x = args[0];
    match op {
        Compound::Ldexp => float::short_ldexp(b, x, args[1]),
        Compound::ReciprocalRoot => [approximate::is_positive_normal(b, x), approximate::normal_reciprocal_root(b, x)],
        Compound::Log2 => [approximate::is_positive_normal(b, x), approximate::normal_log2(b, x)],
        _ => unreachable!("{op:?} has no shortcut"),
    }
}

fn with_carry(b: &impl Build, result: Value, carry: Value, apply: impl FnOnce(Value, Value) -> Value) -> Value {
    if b.constant_of(carry) == Some(0) { result } else { apply(result, b.zero_extend(Type::B32, carry)) }
}

fn carry_out(b: &impl Build, generates: Value, carry: Value, propagates: impl FnOnce() -> Value) -> Value {
    if b.constant_of(carry) == Some(0) { generates } else { b.or(generates, b.and(carry, propagates())) }
}
