//! Makes loops that may wait for another wave yield, with or without `s_sleep`.

use cranelift_entity::EntitySet;

use crate::{Block, Builder, Function, Op, Space, Type, Value, analysis::Dominators};

/// A loop whose course depends on what other waves or the clock do meanwhile.
pub struct WaitingLoop {
    latch: Block,
    header: Block,
    /// What it reads that others may change.
    pub polls: Vec<Value>,
}

pub fn waiting_loops(function: &Function) -> Vec<WaitingLoop> {
    let dominators = Dominators::new(function);
    let (homes, steering) = (function.homes(), steering_values(function));
    let mut loops = Vec::new();
    for (latch, data) in &function.blocks {
        for header in data.terminator.successors().filter(|&to| dominators.retreats(latch, to)) {
            let body = loop_body(function, &dominators, header, latch, &|_| true);
            let has_barrier = |block: Block| function[block].body.iter().any(|&v| function[v].op == Op::Barrier);
            // Other waves run at a barrier anyway.
            let unbroken = loop_body(function, &dominators, header, latch, &|block| !has_barrier(block));
            let polls = |&value: &Value| {
                let inst = &function[value];
                steering.contains(value)
                    && match inst.op {
                        // Nothing marks a volatile read of LDS, but no other reason makes a loop reread one address.
                        Op::Load(access) if access.space == Space::Lds => {
                            !has_barrier(header)
                                && unbroken.contains(homes[value])
                                && is_invariant(function, inst.args[1], 4, &|v| body.contains(homes[v]))
                        }
                        Op::Load(access) => access.coherent,
                        op => matches!(op, Op::Atomic(..) | Op::Clock),
                    }
            };
            let polls: Vec<_> = body.iter().flat_map(|block| &function[block].body).copied().filter(polls).collect();
            if !polls.is_empty() {
                loops.push(WaitingLoop { latch, header, polls });
            }
        }
    }
    loops
}

pub fn place_yields(function: Function) -> Function {
    let loops = waiting_loops(&function);
    let builder = Builder::new(function);
    for WaitingLoop { latch, header, .. } in loops {
        let block = builder.function_mut().split_edge(latch, header);
        builder.append(block, Op::Yield, Type::Void, &[]);
    }
    builder.finish()
}

/// The values that some branch depends on.
fn steering_values(function: &Function) -> EntitySet<Value> {
    let mut steering = EntitySet::new();
    let mut work: Vec<Value> = function.blocks.values().filter_map(|block| block.terminator.condition()).collect();
    while let Some(value) = work.pop() {
        if steering.insert(value) {
            work.extend(&function[value].args);
        }
    }
    steering
}

fn loop_body(
    function: &Function,
    dominators: &Dominators,
    header: Block,
    latch: Block,
    may_pass: &dyn Fn(Block) -> bool,
) -> EntitySet<Block> {
    let mut body = EntitySet::new();
    body.insert(header);
    let mut work = vec![latch];
    while let Some(block) = work.pop() {
        if dominators.rank(block) > dominators.rank(header) && may_pass(block) && body.insert(block) {
            work.extend(&function[block].predecessors);
        }
    }
    body
}

fn is_invariant(function: &Function, value: Value, depth: u32, in_loop: &impl Fn(Value) -> bool) -> bool {
    let inst = &function[value];
    let invariant = |&arg: &Value| is_invariant(function, arg, depth - 1, in_loop);
    match inst.op {
        _ if !in_loop(value) => true,
        _ if depth == 0 => false,
        // A merge that is still there does not make an address change.
        Op::Select => inst.args[1..].iter().any(invariant),
        op => op.is_pure() && inst.args.iter().all(invariant),
    }
}
