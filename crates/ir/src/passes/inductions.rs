//! Splits a per-lane counter with a uniform step into its first value and a uniform distance from it.
//!
//! On the CPU the loop then carries one scalar, and addresses made from the counter keep their shape.

use crate::{
    Binary, Builder, Function, Op, Value,
    analysis::{Dominators, Uniformity},
};

pub fn split_inductions(function: Function) -> Function {
    let (dominators, uniformity) = (Dominators::new(&function), Uniformity::new(&function));
    let homes = function.homes();
    let mut counters = Vec::new();
    for (header, data) in &function.blocks {
        let &[first, second] = &data.predecessors[..] else { continue };
        let back = usize::from(dominators.dominates(header, second));
        if dominators.dominates(header, first) == dominators.dominates(header, second) {
            continue;
        }
        for &phi in data.phis.iter().filter(|&&phi| !uniformity.is_uniform(phi)) {
            if let Some(steps) = steps(&function, &uniformity, phi, function[phi].args[back]) {
                counters.push((phi, back, steps));
            }
        }
    }

    let builder = Builder::new(function);
    for (phi, back, steps) in counters {
        let header = homes[phi];
        let (inst, sources) = {
            let function = builder.function_mut();
            (function[phi].clone(), function[header].predecessors.clone())
        };
        let distance = builder.phi(header, inst.ty);
        let zero = builder.append(sources[1 - back], Op::Const(0), inst.ty, &[]);
        let advance = |sum, step| builder.append(sources[back], Op::Binary(Binary::Add), inst.ty, &[sum, step]);
        let next = steps.into_iter().fold(distance, advance);
        let mut function = builder.function_mut();
        function[distance].args = (0..2).map(|edge| if edge == back { next } else { zero }).collect();
        function[phi].op = Op::Binary(Binary::Add);
        function[phi].args = [inst.args[1 - back], distance].into_iter().collect();
        function[header].phis.retain(|&other| other != phi);
        function[header].body.insert(0, phi);
    }
    builder.finish()
}

/// The uniform values that are added to `phi` to give `next`.
fn steps(function: &Function, uniformity: &Uniformity, phi: Value, mut next: Value) -> Option<Vec<Value>> {
    let mut steps = Vec::new();
    while next != phi {
        let (Op::Binary(Binary::Add), &[x, y]) = (function[next].op, &function[next].args[..]) else { return None };
        let (step, rest) = if uniformity.is_uniform(y) { (y, x) } else { (x, y) };
        steps.push(uniformity.is_uniform(step).then_some(step)?);
        next = rest;
    }
    Some(steps)
}
