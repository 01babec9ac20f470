//! Makes several trips of a grid-stride loop at once, so that their loads are in flight together.
//!
//! A compiler unrolls a loop only if it can count the trips, and machine code does not say that an index never wraps.
//! Here none need be counted: each trip has its mask, and one that a lane sits out changes nothing.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{
    Binary, Block, Function, Op, Space, Terminator, Value,
    analysis::{Independence, TRIPS_AT_ONCE},
};

/// A longer trip hides its loads' delay by itself, and would cost too much where it is sat out.
const MOST_VALUES: usize = 40;

pub fn unroll_strided_loops(mut function: Function) -> Function {
    let mut loops: Vec<Block> = function.blocks.keys().filter(|&block| is_strided(&function, block)).collect();
    if !loops.is_empty() {
        let independence = Independence::new(&function);
        loops.retain(|&block| independence.branches_per_lane(block));
    }
    loops.into_iter().for_each(|block| unroll(&mut function, block));
    function
}

/// Whether the block is a short loop that only loads, and that ends by an index whose step is not a constant.
fn is_strided(function: &Function, block: Block) -> bool {
    let data = &function[block];
    let Terminator::Branch { condition, then, .. } = data.terminator else { return false };
    let Some([stays]) =
        function.operands(condition, Op::Any).filter(|_| then == block && data.body.len() <= MOST_VALUES)
    else {
        return false;
    };
    let next = |phi: Value| data.phis.contains(&phi).then(|| function[phi].args[data.edge_from(block)]);
    let mut accesses = data.body.iter().map(|&value| &function[value]).filter(|inst| !inst.op.is_pure()).peekable();
    let only_loads = accesses.peek().is_some()
        && accesses.all(|inst| {
            matches!(inst.op, Op::Load(access) if access.space == Space::Global) && next(inst.args[0]) == Some(stays)
        });

    let (mut steering, mut work) = (FxHashSet::default(), vec![stays]);
    while let Some(value) = work.pop() {
        if data.values().any(|own| own == value) && steering.insert(value) {
            work.extend(&function[value].args);
        }
    }
    let is_index = |&phi: &Value| {
        let terms = next(phi).and_then(|sum| function.operands::<2>(sum, Op::Binary(Binary::Add)));
        terms.is_some_and(|terms| terms.contains(&phi) && terms.iter().all(|&it| function.constant(it).is_none()))
    };
    only_loads && steering.iter().any(is_index) && steering.iter().all(|&value| function[value].op.space().is_none())
}

fn unroll(function: &mut Function, block: Block) {
    let data = function[block].clone();
    let back = data.edge_from(block);
    let mut latest: FxHashMap<Value, Value> = FxHashMap::default();
    let read = |latest: &FxHashMap<Value, Value>, value: Value| latest.get(&value).copied().unwrap_or(value);
    let mut added = Vec::new();
    for _ in 1..TRIPS_AT_ONCE {
        let carried: Vec<_> = data.phis.iter().map(|&phi| (phi, read(&latest, function[phi].args[back]))).collect();
        latest.extend(carried);
        for &value in &data.body {
            let mut inst = function[value].clone();
            inst.args.iter_mut().for_each(|arg| *arg = read(&latest, *arg));
            added.push(function.insts.push(inst));
            latest.insert(value, added[added.len() - 1]);
        }
    }
    // All but the first trip's own body now read the last trip.
    function[block].body.clear();
    function.map_uses(|value| read(&latest, value));
    function[block].body = [data.body, added].concat();
    function.remove_unused();
}
