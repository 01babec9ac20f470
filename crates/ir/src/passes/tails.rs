//! Joins blocks that end in votes with the same targets, and takes the vote once.
//!
//! The compiler copies the start of an `else` into both ways through the `if`. Until they meet again before it, the two
//! are not regions that a lane can skip.

use std::collections::BTreeMap;

use crate::{Block, Builder, Function, Op, Terminator, Type, Value, analysis::Dominators};

/// A block that ends in a vote, and for each target the block whose edge arrives there.
struct Tail {
    block: Block,
    mask: Value,
    senders: [Block; 2],
}

pub fn join_tails(function: Function) -> Function {
    let dominators = Dominators::new(&function);
    let mut by_targets: BTreeMap<[Block; 2], Vec<Tail>> = BTreeMap::new();
    for (block, data) in &function.blocks {
        let Terminator::Branch { condition, then, otherwise } = data.terminator else { continue };
        let edges = [then, otherwise].map(|next| match function[next].terminator {
            Terminator::Jump(beyond)
                if function[next].values().count() == 0 && function[next].predecessors.len() == 1 =>
            {
                (next, beyond)
            }
            _ => (block, next),
        });
        let goes_on = edges.iter().all(|&(from, to)| !dominators.retreats(from, to)) && edges[0].1 != edges[1].1;
        if function[condition].op == Op::Any && goes_on {
            let tail = Tail { block, mask: function[condition].args[0], senders: edges.map(|(from, _)| from) };
            by_targets.entry(edges.map(|(_, to)| to)).or_default().push(tail);
        }
    }
    let b = Builder::new(function);
    for (targets, tails) in by_targets.into_iter().filter(|(_, tails)| tails.len() > 1) {
        let is_above = |x: &Tail| tails.iter().any(|y| x.block != y.block && dominators.dominates(x.block, y.block));
        if !tails.iter().any(is_above) {
            join(&b, targets, &tails);
        }
    }
    let mut function = b.finish();
    function.tidy();
    function
}

fn join(b: &Builder, targets: [Block; 2], tails: &[Tail]) {
    let joint = b.new_block();
    let phi = |ty, args| {
        let phi = b.phi(joint, ty);
        b.function_mut()[phi].args = args;
        phi
    };
    for (side, target) in targets.into_iter().enumerate() {
        let data = b.function_mut()[target].clone();
        for &old in &data.phis {
            let inst = b.function_mut()[old].clone();
            let new = phi(inst.ty, tails.iter().map(|tail| inst.args[data.edge_from(tail.senders[side])]).collect());
            b.function_mut()[old].args.push(new);
        }
        for tail in tails {
            let mut function = b.function_mut();
            function.remove_edge(tail.senders[side], target);
            function[tail.senders[side]].terminator = Terminator::Return;
        }
    }
    for tail in tails {
        b.switch_to(tail.block);
        b.terminate(Terminator::Jump(joint));
    }
    let mask = phi(Type::Bool, tails.iter().map(|tail| tail.mask).collect());
    let (condition, [then, otherwise]) = (b.append(joint, Op::Any, Type::Bool, &[mask]), targets);
    b.switch_to(joint);
    b.terminate(Terminator::Branch { condition, then, otherwise });
}
