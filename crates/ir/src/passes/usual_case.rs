//! Gives the usual case a copy of the kernel, which knows more.
//!
//! Most kernels start by ending the work-items that lie past the data, and in nearly every wave there are none: the copy
//! has no such mask. Most pitches are round numbers: in the copy, the accesses that depend on that are aligned.

use cranelift_entity::EntitySet;
use rustc_hash::FxHashMap;

use super::{Facts, KnownArgument};
use crate::{
    Binary, Block, Build, Builder, Function, Op, Terminator, Value,
    analysis::{Dominators, KnownBits},
};

/// A larger kernel gains too little to be worth compiling twice.
const MOST_VALUES: usize = 2000;

/// Where the copy starts.
struct Fork {
    block: Block,
    /// Holds in every lane of the copy.
    mask: Option<Value>,
    inside: Block,
    /// All that `inside` leads to, and itself.
    rest: EntitySet<Block>,
}

/// `None` if a copy would know nothing more. Arguments are taken to be round only if `facts` are given.
pub fn copy_for_usual_case(function: &Function, facts: Option<&Facts>) -> Option<Function> {
    if function.values().count() > MOST_VALUES {
        return None;
    }
    let round = facts.map_or(Vec::new(), |facts| round_arguments(function, facts));
    match find_guard(function) {
        Some(fork) => Some(copy_from(function, &fork, &round)),
        None if round.is_empty() => None,
        None => {
            let (function, fork) = fork_at_entry(function);
            Some(copy_from(&function, &fork, &round))
        }
    }
}

/// The least that must be round for accesses to be as aligned as they would be if all arguments were.
fn round_arguments(function: &Function, facts: &Facts) -> Vec<KnownArgument> {
    let alignments = |hopes: &[KnownArgument]| -> u32 {
        let known = KnownBits::new(function, &[&facts.arguments[..], hopes].concat());
        let alignment = |value: Value| match function[value].op {
            Op::Load(access) | Op::Store(access) => {
                known.get(function[value].args[1]).low_zeros().min(access.natural_alignment().ilog2())
            }
            _ => 0,
        };
        function.values().map(alignment).sum()
    };
    let mut hopes = facts.hopes(function);
    let best = alignments(&hopes);
    if alignments(&[]) == best {
        return Vec::new();
    }
    for index in 0..hopes.len() {
        let most = std::mem::take(&mut hopes[index].mask);
        while hopes[index].mask < most && alignments(&hopes) < best {
            hopes[index].mask = 2 * hopes[index].mask + 1;
        }
    }
    hopes.retain(|hope| hope.mask != 0);
    hopes
}

/// The same function with only constants and inputs in its entry.
fn fork_at_entry(function: &Function) -> (Function, Fork) {
    let b = Builder::new(function.clone());
    let inside = b.new_block();
    let mut new = b.finish();
    new[inside] = std::mem::take(&mut new[Function::ENTRY]);
    let is_source = |value: &Value| function[*value].op.is_pure() && function[*value].args.is_empty();
    (new[Function::ENTRY].body, new[inside].body) = new[inside].body.iter().partition(|it| is_source(it));
    new[inside].terminator.successors().for_each(|target| new[target].replace_predecessor(Function::ENTRY, inside));
    new[inside].predecessors.push(Function::ENTRY);
    new[Function::ENTRY].terminator = Terminator::Jump(inside);
    let rest = reach(&new, inside);
    (new, Fork { block: Function::ENTRY, mask: None, inside, rest })
}

fn copy_from(function: &Function, fork: &Fork, round: &[KnownArgument]) -> Function {
    let b = Builder::new(function.clone());
    let [usual, other] = [(); 2].map(|()| b.new_block());
    let blocks: FxHashMap<Block, Block> =
        fork.rest.iter().map(|block| (block, b.new_block())).chain([(fork.block, usual)]).collect();

    let mut copies = FxHashMap::default();
    b.switch_to(fork.block);
    let mut is_other = fork.mask.map_or(b.bool(false), |mask| b.any(b.not(mask)));
    for &value in &function[Function::ENTRY].body {
        if let Some(known) = round.iter().find(|known| function[value].op == Op::Argument(known.offset)) {
            copies.insert(value, b.and(value, b.u32(!known.mask)));
            is_other = b.or(is_other, b.ne(copies[&value], value));
        }
    }
    b.switch_to(usual);
    let mut holding = Vec::from_iter(fork.mask);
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
    for &value in &function[fork.block].body {
        let inst = &function[value];
        if inst.op.is_pure() && !copies.contains_key(&value) && inst.args.iter().any(|arg| copies.contains_key(arg)) {
            let args: Vec<Value> = inst.args.iter().map(|&arg| copy_of(&copies, arg)).collect();
            b.set_origin(inst.origin);
            copies.insert(value, b.push(inst.op, inst.ty, &args));
        }
    }
    copies.extend(fork.rest.iter().flat_map(|block| function[block].values()).map(|value| (value, copy(value))));

    let mut new = b.finish();
    for block in fork.rest.iter() {
        let (old, twin) = (&function[block], blocks[&block]);
        let is_kept = |from: Block| fork.rest.contains(from) || (from, block) == (fork.block, fork.inside);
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
    let original = function[fork.block].terminator;
    original.successors().for_each(|target| new[target].replace_predecessor(fork.block, other));
    new[fork.block].terminator = Terminator::Branch { condition: is_other, then: other, otherwise: usual };
    for (block, terminator) in [(other, original), (usual, Terminator::Jump(blocks[&fork.inside]))] {
        new[block].predecessors.push(fork.block);
        new[block].terminator = terminator;
    }
    new
}

/// The first vote outside loops that ends the kernel if no lane passes.
fn find_guard(function: &Function) -> Option<Fork> {
    let dominators = Dominators::new(function);
    let (block, mask, inside) = dominators.order().iter().find_map(|&block| {
        let Terminator::Branch { condition, then, otherwise } = function[block].terminator else { return None };
        let ends = function[otherwise].body.is_empty() && function[otherwise].terminator == Terminator::Return;
        (ends && function[condition].op == Op::Any).then(|| (block, function[condition].args[0], then))
    })?;
    let rest = reach(function, inside);
    // A test near the end picks the few lanes that write a result.
    let guarded: usize = rest.iter().map(|block| function[block].body.len()).sum();
    (!rest.contains(block) && 3 * guarded >= function.values().count()).then_some(Fork {
        block,
        mask: Some(mask),
        inside,
        rest,
    })
}

fn reach(function: &Function, start: Block) -> EntitySet<Block> {
    let (mut rest, mut work) = (EntitySet::new(), vec![start]);
    while let Some(next) = work.pop() {
        if rest.insert(next) {
            work.extend(function[next].terminator.successors());
        }
    }
    rest
}
