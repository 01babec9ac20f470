//! Gives waves whose lanes all pass a kernel's opening test a copy of the rest of it that has no such mask.
//!
//! Most kernels start by ending the work-items that lie past the data. In nearly every wave there are none.

use cranelift_entity::EntitySet;
use rustc_hash::FxHashMap;

use crate::{Binary, Block, Build, Builder, Function, Op, Terminator, Type, Value, analysis::Dominators};

/// A larger kernel gains too little to be worth compiling twice.
const MOST_VALUES: usize = 2000;

struct Guard {
    block: Block,
    mask: Value,
    inside: Block,
    /// All that `inside` leads to, and itself.
    rest: EntitySet<Block>,
}

/// `None` if the kernel has no such test.
pub fn copy_for_full_waves(function: &Function) -> Option<Function> {
    let guard = find_guard(function).filter(|_| function.values().count() <= MOST_VALUES)?;
    let b = Builder::new(function.clone());
    let [full, partial] = [(); 2].map(|()| b.new_block());
    let blocks: FxHashMap<Block, Block> =
        guard.rest.iter().map(|block| (block, b.new_block())).chain([(guard.block, full)]).collect();

    b.switch_to(full);
    let mut copies = FxHashMap::default();
    let mut holding = vec![guard.mask];
    while let Some(mask) = holding.pop() {
        if copies.insert(mask, b.bool(true)).is_none() && function[mask].op == Op::Binary(Binary::And) {
            holding.extend(&function[mask].args);
        }
    }
    let copy_of = |copies: &FxHashMap<Value, Value>, value: Value| copies.get(&value).copied().unwrap_or(value);
    let copy = |value: Value| {
        let inst = function[value].clone();
        b.function_mut().insts.push(inst)
    };
    // The compiler starts on the guarded work before it branches.
    for &value in &function[guard.block].body {
        let inst = &function[value];
        if inst.op.is_pure() && !copies.contains_key(&value) && inst.args.iter().any(|arg| copies.contains_key(arg)) {
            let args: Vec<Value> = inst.args.iter().map(|&arg| copy_of(&copies, arg)).collect();
            b.set_origin(inst.origin);
            copies.insert(value, b.push(inst.op, inst.ty, &args));
        }
    }
    copies.extend(guard.rest.iter().flat_map(|block| function[block].values()).map(|value| (value, copy(value))));
    b.switch_to(guard.block);
    let is_partial = b.append(guard.block, Op::Any, Type::Bool, &[b.not(guard.mask)]);

    let mut new = b.finish();
    for block in guard.rest.iter() {
        let (old, twin) = (&function[block], blocks[&block]);
        let is_kept = |from: Block| guard.rest.contains(from) || (from, block) == (guard.block, guard.inside);
        for value in old.values() {
            let inst = &function[value];
            let kept = inst.args.iter().enumerate().filter(|it| inst.op != Op::Phi || is_kept(old.predecessors[it.0]));
            new[copies[&value]].args = kept.map(|(_, &arg)| copy_of(&copies, arg)).collect();
        }
        new[twin].predecessors = old.predecessors.iter().filter(|&&from| is_kept(from)).map(|it| blocks[it]).collect();
        new[twin].phis = old.phis.iter().map(|phi| copies[phi]).collect();
        new[twin].body = old.body.iter().map(|value| copies[value]).collect();
        new[twin].terminator = old.terminator.map_targets(|to| blocks[&to]).map_condition(|it| copy_of(&copies, it));
    }
    let original = function[guard.block].terminator;
    original.successors().for_each(|target| new[target].replace_predecessor(guard.block, partial));
    new[guard.block].terminator = Terminator::Branch { condition: is_partial, then: partial, otherwise: full };
    for (block, terminator) in [(partial, original), (full, Terminator::Jump(blocks[&guard.inside]))] {
        new[block].predecessors.push(guard.block);
        new[block].terminator = terminator;
    }
    Some(new)
}

/// The first vote outside loops that ends the kernel if no lane passes.
fn find_guard(function: &Function) -> Option<Guard> {
    let dominators = Dominators::new(function);
    let (block, mask, inside) = dominators.order().iter().find_map(|&block| {
        let Terminator::Branch { condition, then, otherwise } = function[block].terminator else { return None };
        let ends = function[otherwise].body.is_empty() && function[otherwise].terminator == Terminator::Return;
        (ends && function[condition].op == Op::Any).then(|| (block, function[condition].args[0], then))
    })?;
    let (mut rest, mut work) = (EntitySet::new(), vec![inside]);
    while let Some(next) = work.pop() {
        if rest.insert(next) {
            work.extend(function[next].terminator.successors());
        }
    }
    // A test near the end picks the few lanes that write a result.
    let guarded: usize = rest.iter().map(|block| function[block].body.len()).sum();
    (!rest.contains(block) && 3 * guarded >= function.values().count()).then_some(Guard { block, mask, inside, rest })
}
