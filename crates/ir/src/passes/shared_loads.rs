//! Makes explicit the votes that loads from uniform addresses imply.
//!
//! Such a load gives every lane the value if any lane is in its mask. Where a lane outside the mask relies on that,
//! the mask becomes a vote, so that threads can each go by their own mask.

use rustc_hash::FxHashSet;

use crate::{
    Build, Function, Op, Value,
    analysis::{
        Masks, Uniformity,
        demand::{Demands, Observed},
    },
    rewrite,
};

/// A load that gets a vote relies on its address in every lane, and that may come from another. After this many
/// links of such a chain, all remaining loads get one.
const ROUNDS: u32 = 4;

pub fn expose_load_votes(mut function: Function) -> Function {
    for round in 1..=ROUNDS {
        let uniformity = Uniformity::new(&function);
        let is_shared = |&value: &Value| {
            let inst = &function[value];
            matches!(inst.op, Op::Load(_)) && uniformity.is_uniform(value) && !uniformity.is_uniform(inst.args[0])
        };
        let mut loads: FxHashSet<Value> = function.values().filter(is_shared).collect();
        if round < ROUNDS && !loads.is_empty() {
            loads = relied_on(&function, &loads);
        }
        if loads.is_empty() {
            break;
        }
        function = rewrite(&function, |b, value, inst| {
            loads.contains(&value).then(|| b.push(inst.op, inst.ty, &[b.any(inst.args[0]), inst.args[1]]))
        });
    }
    function
}

/// Those of the loads that a lane outside their mask may observe.
fn relied_on(function: &Function, loads: &FxHashSet<Value>) -> FxHashSet<Value> {
    let mut masks = Masks::new(function);
    let mut demands = Demands::new(&mut masks);
    let mut found = FxHashSet::default();
    for block in function.blocks.keys() {
        demands.visit(&mut masks, block, |masks, observed, demand| {
            if let Observed::Result(load) = observed
                && loads.contains(&load)
                && let wanted = masks.formulas.and(masks.state(block), demand)
                && !masks.formulas.implies(wanted, masks.of(function[load].args[0]))
            {
                found.insert(load);
            }
        });
    }
    found
}
