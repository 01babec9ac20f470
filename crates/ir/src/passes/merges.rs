//! Drops the merges that no lane can observe.
//!
//! Each vector write keeps the old value in inactive lanes. A use that only active lanes depend on can read the new
//! value directly, and where all uses do, the merge and often the old value disappear.

use rustc_hash::FxHashMap;

use super::tidy::Aliases;
use crate::{
    Binary, Builder, Function, Op, Type, Value,
    analysis::{
        Masks,
        demand::{Demands, Observed},
        formula::Formula,
    },
};

/// How many merges one use looks through.
const REACH: usize = 64;

pub fn drop_merges(function: Function) -> Function {
    let builder = Builder::new(function);
    let blanks = [Type::Bool, Type::B16, Type::B32, Type::B64]
        .map(|ty| (ty, builder.prepend(if ty == Type::Bool { Op::Const(0) } else { Op::Undefined }, ty)));
    let blank = |ty| blanks.iter().find(|blank| blank.0 == ty).map(|blank| blank.1);
    let mut function = builder.finish();

    let mut masks = Masks::new(&function);
    let mut demands = Demands::new(&mut masks);
    let mut sources = FxHashMap::default();
    for block in function.blocks.keys() {
        let state = masks.state(block);
        demands.visit(&mut masks, block, |masks, observed, demand| {
            let demand = match masks.formulas.and(state, demand) {
                Formula::UNKNOWN => demand,
                both => both,
            };
            let value = match observed {
                Observed::Result(value) => value,
                Observed::Operand(user, index) => function[user].args[index],
            };
            if demand != Formula::FALSE {
                sources.insert(observed, source(masks, value, demand));
            }
        });
    }

    // What no lane observes must go, not just may: a load there would be left with a stray address.
    let mut aliases = Aliases::default();
    for value in function.values().collect::<Vec<_>>() {
        let inst = &function[value];
        let (is_pinned, ty) = (inst.op == Op::Phi || inst.op.has_effect() || inst.args.is_empty(), inst.ty);
        match sources.get(&Observed::Result(value)).copied().or(blank(ty)) {
            Some(source) if source != value && !is_pinned => aliases.set(value, source),
            _ => {}
        }
        for index in 0..inst.args.len() {
            let arg = function[value].args[index];
            let source = sources.get(&Observed::Operand(value, index)).copied();
            function[value].args[index] = source.or(blank(function[arg].ty)).unwrap_or(arg);
        }
    }
    function.map_uses(|value| aliases.resolve(value));
    function.tidy();
    function
}

/// The value that `value` is in the lanes of `demand`.
fn source(masks: &mut Masks, mut value: Value, demand: Formula) -> Value {
    for _ in 0..REACH {
        let inst = &masks.function[value];
        let mut holds = |index: usize, expected: bool| {
            let condition = masks.of(inst.args[index]);
            if expected {
                masks.formulas.implies(demand, condition)
            } else {
                masks.formulas.excludes(demand, condition)
            }
        };
        value = match inst.op {
            Op::Select if holds(0, true) => inst.args[1],
            Op::Select if holds(0, false) => inst.args[2],
            Op::Binary(Binary::And) if inst.ty == Type::Bool && holds(0, true) => inst.args[1],
            Op::Binary(Binary::And) if inst.ty == Type::Bool && holds(1, true) => inst.args[0],
            // A loop's lanes that are done are not among those that are still in it.
            Op::Binary(Binary::Or) if inst.ty == Type::Bool && holds(0, false) => inst.args[1],
            Op::Binary(Binary::Or) if inst.ty == Type::Bool && holds(1, false) => inst.args[0],
            _ => break,
        };
    }
    value
}
