//! Keeps scratch memory in values, where every access to it has a constant address.
//!
//! One computed address could reach any slot, so it leaves the whole of scratch in memory.

use rustc_hash::FxHashMap;

use super::tidy::Aliases;
use crate::{Build, Builder, Function, Op, Space, Type, Value, Variable, Variables, analysis::reverse_postorder};

pub fn can_promote_scratch(function: &Function) -> bool {
    let mut accesses = function
        .values()
        .map(|value| &function[value])
        .filter(|inst| inst.op.space() == Some(Space::Scratch))
        .peekable();
    accesses.peek().is_some()
        && accesses.all(|inst| match (inst.op, function.constant(inst.args[1])) {
            (Op::Load(access) | Op::Store(access), Some(address)) => address.is_multiple_of(access.bytes.min(4).into()),
            _ => false,
        })
}

pub fn promote_scratch(function: Function) -> Function {
    let order = reverse_postorder(&function);
    let (b, slots) = (Builder::new(function), Variables::default());
    let mut aliases = Aliases::default();
    let mut loaded: FxHashMap<Value, Vec<Value>> = FxHashMap::default();
    for block in order {
        b.switch_to(block);
        let body = std::mem::take(&mut b.function_mut()[block].body);
        for value in body {
            let inst = b.function()[value].clone();
            b.set_origin(inst.origin);
            match inst.op {
                Op::Load(access) | Op::Store(access) if access.space == Space::Scratch => {
                    let address = b.constant_of(inst.args[1]).expect("every address is a constant") as u32;
                    let (shift, field) =
                        (b.u32(address % 4 * 8), b.u32(u32::MAX >> (32 - 8 * u32::from(access.bytes.min(4)))));
                    let slots_read = (address / 4..)
                        .map(Variable)
                        .take(access.words())
                        .map(|slot| (slot, slots.read(&b, slot, Type::B32)));
                    if inst.ty == Type::Void {
                        let mask = aliases.resolve(inst.args[0]);
                        for ((slot, old), &word) in slots_read.zip(&inst.args[2..]) {
                            let new = b.shl(b.and(aliases.resolve(word), field), shift);
                            slots.write(
                                &b,
                                slot,
                                b.select(mask, b.or(b.and(old, b.not(b.shl(field, shift))), new), old),
                            );
                        }
                    } else {
                        let words: Vec<Value> = slots_read.map(|(_, old)| b.and(b.shr_u(old, shift), field)).collect();
                        aliases.set(value, words[0]);
                        loaded.insert(value, words);
                    }
                }
                Op::Extract(word) if let Some(words) = loaded.get(&inst.args[0]) => {
                    aliases.set(value, words[usize::from(word)])
                }
                _ => b.function_mut()[block].body.push(value),
            }
        }
    }
    b.function_mut().map_uses(|value| aliases.resolve(value));
    slots.finish(b)
}
