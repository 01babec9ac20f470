//! Lets the other waves read a word of LDS before one of them overwrites it.
//!
//! A workgroup shares a value by a store, a barrier and a load. Programs, rocPRIM among them, then reuse the word with
//! no second barrier. That is a race, but one that a GPU's waves win, since they all load at once. Waves that run in
//! turn would lose it every time.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use crate::{Block, Builder, Function, Op, Space, Type, Value, analysis::reverse_postorder};

/// Bounds the work for each block. A kernel that reads more fixed addresses is reading a table.
const MOST_WORDS: usize = 16;

/// Yields before a store to a fixed address that other lanes have read since the wave last stopped.
pub fn protect_broadcasts(function: Function) -> Function {
    if !function.contains(|op| op == Op::Barrier) {
        return function;
    }
    let order = reverse_postorder(&function);
    let builder = Builder::new(function);
    // For each block's end, the addresses that were read, and under which mask.
    let mut reads: SecondaryMap<Block, FxHashMap<u64, Value>> = SecondaryMap::new();
    for block in order {
        let predecessors = builder.function_mut()[block].predecessors.clone();
        let mut read = FxHashMap::default();
        for (&address, &mask) in predecessors.iter().flat_map(|&from| &reads[from]) {
            note(&mut read, address, mask);
        }
        let old_body = std::mem::take(&mut builder.function_mut()[block].body);
        for value in old_body {
            let (op, place) = {
                let function = builder.function_mut();
                let inst = &function[value];
                let in_lds = inst.op.space() == Some(Space::Lds);
                (inst.op, in_lds.then(|| Some((function.constant(inst.args[1])?, inst.args[0]))).flatten())
            };
            match (op, place) {
                (Op::Load(_), Some((address, mask))) => note(&mut read, address, mask),
                (Op::Store(_), Some((address, mask))) if read.get(&address).is_some_and(|&readers| readers != mask) => {
                    builder.append(block, Op::Yield, Type::Void, &[]);
                    read.clear();
                }
                _ if op.suspends() => read.clear(),
                _ => {}
            }
            builder.function_mut()[block].body.push(value);
        }
        reads[block] = read;
    }
    builder.finish()
}

fn note(read: &mut FxHashMap<u64, Value>, address: u64, mask: Value) {
    if read.len() < MOST_WORDS {
        read.entry(address).or_insert(mask);
    }
}
