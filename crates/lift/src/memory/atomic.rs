//! What each atomic operation does to the word in memory.

use anyhip_ir::{AtomicOp, Binary, Build, FloatCondition, Type, Value};

use super::transfer::{Layout, Part, Policy, Route};
use crate::{
    step::Step,
    wave::{Wave, Words},
};

enum Update {
    Native(AtomicOp),
    /// The new contents, from the old ones and one operand.
    Unary(fn(&Wave, Value, Value) -> Value),
    /// The new contents, from the old ones and two operands.
    Binary(fn(&Wave, Value, [Value; 2]) -> Value),
}

pub struct Operation {
    /// What follows `global_atomic_`.
    pub names: &'static str,
    /// What follows `ds_`. `_rtn` goes where the `*` is.
    pub lds_names: &'static str,
    update: Update,
}

const fn native(names: &'static str, lds_names: &'static str, op: Binary) -> Operation {
    Operation { names, lds_names, update: Update::Native(AtomicOp::Binary(op)) }
}

const fn other(names: &'static str, lds_names: &'static str, update: Update) -> Operation {
    Operation { names, lds_names, update }
}

/// Those that every kind of memory instruction has come first.
pub const INTEGER_OPERATIONS: usize = 13;

pub const OPERATIONS: &[Operation] = &[
    other("swap{,_x2} swap_b{32,64}", "{wrxchg,storexchg}_rtn_b{32,64}", Update::Native(AtomicOp::Swap)),
    other("cmpswap{,_x2} cmpswap_b{32,64}", "{cmpst,cmpstore}*_b{32,64}", Update::Native(AtomicOp::CompareSwap)),
    other("inc{,_x2} inc_u{32,64}", "inc*_u{32,64}", Update::Native(AtomicOp::Increment)),
    other("dec{,_x2} dec_u{32,64}", "dec*_u{32,64}", Update::Native(AtomicOp::Decrement)),
    native("add{,_x2} add_u{32,64}", "add*_u{32,64}", Binary::Add),
    native("sub{,_x2} sub_u{32,64}", "sub*_u{32,64}", Binary::Sub),
    native("smin{,_x2} min_i{32,64}", "min*_i{32,64}", Binary::MinS),
    native("umin{,_x2} min_u{32,64}", "min*_u{32,64}", Binary::MinU),
    native("smax{,_x2} max_i{32,64}", "max*_i{32,64}", Binary::MaxS),
    native("umax{,_x2} max_u{32,64}", "max*_u{32,64}", Binary::MaxU),
    native("and{,_x2} and_b{32,64}", "and*_b{32,64}", Binary::And),
    native("or{,_x2} or_b{32,64}", "or*_b{32,64}", Binary::Or),
    native("xor{,_x2} xor_b{32,64}", "xor*_b{32,64}", Binary::Xor),
    native("add_f{32,64}", "add*_f{32,64}", Binary::FAdd),
    native("fmin{,_x2} min_f{32,64} min_num_f32", "min{,_num}*_f{32,64}", Binary::FMin),
    native("fmax{,_x2} max_f{32,64} max_num_f32", "max{,_num}*_f{32,64}", Binary::FMax),
    other("fcmpswap{,_x2} cmpswap_f32", "{cmpst,cmpstore}*_f{32,64}", Update::Binary(swap_if_equal)),
    other("csub{,_u32}", "", Update::Unary(subtract_or_zero)),
    other("sub_clamp_u32", "sub_clamp*_u32", Update::Unary(subtract_or_zero)),
    other("cond_sub_u32", "cond_sub*_u32", Update::Unary(|b, old, x| b.select(b.lt_u(old, x), old, b.sub(old, x)))),
    other("pk_add_f16", "pk_add*_f16", Update::Unary(add_halves)),
    other("pk_add_bf16", "pk_add*_bf16", Update::Unary(add_bfloats)),
    other("", "rsub*_u{32,64}", Update::Unary(|b, old, x| b.sub(x, old))),
    other("", "mskor*_b{32,64}", Update::Binary(|b, old, [mask, x]| b.or(b.and(old, b.not(mask)), x))),
    other("", "wrap_rtn_b32", Update::Binary(|b, old, [x, y]| b.select(b.lt_u(old, x), b.add(old, y), b.sub(old, x)))),
];

fn swap_if_equal(b: &Wave, old: Value, [new, expected]: [Value; 2]) -> Value {
    b.select(b.fcompare(FloatCondition::EQUAL, old, expected), new, old)
}

fn subtract_or_zero(b: &Wave, old: Value, x: Value) -> Value {
    b.sub(b.max_u(old, x), x)
}

fn add_halves(b: &Wave, old: Value, x: Value) -> Value {
    let sum = |high| b.builder.fadd(b.half(old, high), b.half(x, high));
    b.pack(sum(false), sum(true))
}

fn add_bfloats(b: &Wave, old: Value, x: Value) -> Value {
    let sum = |high| b.narrow_to_bfloat(b.builder.fadd(b.widen_bfloat(old, high), b.widen_bfloat(x, high)), None);
    b.pack(sum(false), sum(true))
}

pub fn prefixed(prefix: &str, names: &str) -> String {
    names.split_whitespace().flat_map(|name| [prefix, name, " "]).collect()
}

/// Of the word in memory.
pub fn layout(step: &Step) -> Layout {
    Layout::whole(if step.name().ends_with("_x2") || step.kind().ty() == Type::B64 { 8 } else { 4 })
}

impl Operation {
    pub fn operands(&self) -> usize {
        if matches!(self.update, Update::Native(AtomicOp::CompareSwap) | Update::Binary(_)) { 2 } else { 1 }
    }

    /// `data` has the words of each operand. Gives those of the old contents.
    pub fn apply(&self, b: &Step, route: &Route, data: &[Value]) -> Words {
        route.note_atomic(b, Policy::of(b).atomic_returns);
        let operands: Words = data.chunks(data.len() / self.operands()).map(|words| b.join(words)).collect();
        route.gather(b, |part| {
            let ty = b.ty(operands[0]);
            b.split(match self.update {
                Update::Native(op) => b.atomic(part.space, op, part.mask, part.address, &operands),
                Update::Unary(new) => retry(b, part, ty, |old| new(b, old, operands[0])),
                Update::Binary(new) => retry(b, part, ty, |old| new(b, old, [operands[0], operands[1]])),
            })
        })
    }
}

/// Compares and swaps until every lane has stored the update of what it found, and gives that.
fn retry(b: &Wave, part: &Part, ty: Type, update: impl Fn(Value) -> Value) -> Value {
    let [_, old] = b.repeat([part.mask, b.constant(ty, 0)], |[pending, guess]| {
        let found = b.atomic(part.space, AtomicOp::CompareSwap, pending, part.address, &[update(guess), guess]);
        let found = b.select(pending, found, guess);
        let failed = b.ne(found, guess);
        ([failed, found], b.any(failed))
    });
    old
}
