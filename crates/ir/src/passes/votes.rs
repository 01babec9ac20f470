//! Uses what a branch on `any(mask)` has shown: inside it, that mask is not empty.

use cranelift_entity::SecondaryMap;
use smallvec::SmallVec;

use crate::{
    Block, Build, Function, Input, Op, Terminator, Type, Value,
    analysis::{Uniformity, reverse_postorder},
    rewrite,
};

type NonEmpty = SmallVec<[Value; 4]>;

/// Only the innermost masks are remembered.
const REMEMBERED: usize = 8;

pub fn settle_votes(function: &Function) -> Function {
    let order = reverse_postorder(function);
    let mut known: SecondaryMap<Block, Option<NonEmpty>> = SecondaryMap::new();
    known[Function::ENTRY] = Some(NonEmpty::new());
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for &block in &order[1..] {
            let edges = function[block]
                .predecessors
                .iter()
                .filter_map(|&from| Some(along(function, known[from].as_ref()?, from, block)));
            let common = known[block].clone().into_iter().chain(edges).reduce(|mut all, edge| {
                all.retain(|mask| edge.contains(mask));
                all
            });
            changed |= known[block] != common;
            known[block] = common;
        }
    }

    let (homes, uniformity) = (function.homes(), Uniformity::new(function));
    rewrite(function, |b, value, inst| {
        let mask = *function[value].args.first()?;
        if !known[homes[value]].as_ref()?.contains(&mask) {
            return None;
        }
        match inst.op {
            Op::Any => Some(b.bool(true)),
            Op::Load(_) if uniformity.is_uniform(value) => {
                Some(b.push(inst.op, inst.ty, &[b.bool(true), inst.args[1]]))
            }
            _ => None,
        }
    })
}

fn along(function: &Function, known: &NonEmpty, from: Block, to: Block) -> NonEmpty {
    let mut known = known.clone();
    if let Terminator::Branch { condition, then, .. } = function[from].terminator
        && then == to
        && function[condition].op == Op::Any
    {
        known.insert(0, function[condition].args[0]);
    }
    let edge = function[to].edge_from(from);
    let is_full = |&&phi: &&Value| {
        let arg = function[phi].args[edge];
        function[phi].ty == Type::Bool
            && (known.contains(&arg) || matches!(function[arg].op, Op::Const(1) | Op::Input(Input::Live)))
    };
    let phis = &function[to].phis;
    phis.iter()
        .filter(is_full)
        .chain(known.iter().filter(|mask| !phis.contains(mask)))
        .take(REMEMBERED)
        .copied()
        .collect()
}
