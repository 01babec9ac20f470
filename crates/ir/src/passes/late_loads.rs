//! Moves each load of LDS down to its first use.
//!
//! The GPU's compiler starts them early, to hide their latency in its many registers. A CPU has few, and reorders.

use rustc_hash::FxHashMap;

use crate::{Function, Op, Space, Value};

pub fn delay_loads(mut function: Function) -> Function {
    for block in function.blocks.keys() {
        let mut body = Vec::new();
        let mut waiting = Waiting::default();
        for value in std::mem::take(&mut function[block].body) {
            let inst = &function[value];
            let is_delayed = match inst.op {
                Op::Load(access) => access.space == Space::Lds && !access.coherent,
                op => matches!(op, Op::Extract(_)) && waiting.0.contains_key(&inst.args[0]),
            };
            if inst.op.has_effect() {
                waiting.place_all(&mut body);
            }
            if !(is_delayed && matches!(inst.op, Op::Extract(_))) {
                inst.args.iter().for_each(|&arg| waiting.place(&function, arg, &mut body));
            }
            if is_delayed { waiting.add(value) } else { body.push(value) }
        }
        waiting.place_all(&mut body);
        function[block].body = body;
    }
    function
}

/// Loads and their words that have no place yet, each with its turn.
#[derive(Default)]
struct Waiting(FxHashMap<Value, usize>, usize);

impl Waiting {
    fn add(&mut self, value: Value) {
        self.1 += 1;
        self.0.insert(value, self.1);
    }

    fn place(&mut self, function: &Function, value: Value, body: &mut Vec<Value>) {
        if self.0.remove(&value).is_some() {
            function[value].args.iter().for_each(|&arg| self.place(function, arg, body));
            body.push(value);
        }
    }

    fn place_all(&mut self, body: &mut Vec<Value>) {
        let mut rest: Vec<(Value, usize)> = self.0.drain().collect();
        rest.sort_unstable_by_key(|&(_, turn)| turn);
        body.extend(rest.into_iter().map(|(value, _)| value));
    }
}
