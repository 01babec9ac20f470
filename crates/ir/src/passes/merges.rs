//! Drops the merges that no lane can observe.
//!
//! Each vector write keeps the old value in inactive lanes. A use that only active lanes depend on can read the new
//! value directly, and where all uses do, the merge and often the old value disappear.

use rustc_hash::FxHashMap;

use super::tidy::Aliases;
use crate::{
    Binary, Builder, Function, Op, Type, Value,
    analysis::{
        Masks,
        demand::{Demands, Observed},
        formula::Formula,
        masks::{atom, value_of},
    },
};

/// How many merges and phis one use looks through.
const REACH: usize = 64;

pub fn drop_merges(function: Function) -> Function {
    let builder = Builder::new(function);
    let blanks = [Type::Bool, Type::B16, Type::B32, Type::B64]
        .map(|ty| (ty, builder.prepend(if ty == Type::Bool { Op::Const(0) } else { Op::Undefined }, ty)));
    let blank = |ty| blanks.iter().find(|blank| blank.0 == ty).map(|blank| blank.1);
    let mut function = builder.finish();

    let mut masks = Masks::new(&function);
    let mut demands = Demands::new(&mut masks);
    let mut sources = FxHashMap::default();
    for block in function.blocks.keys() {
        let state = masks.state(block);
        demands.visit(&mut masks, block, |masks, observed, demand| {
            let demand = match masks.formulas.and(state, demand) {
                Formula::UNKNOWN => demand,
                both => both,
            };
            let value = match observed {
                Observed::Result(value) => value,
                Observed::Operand(user, index) => function[user].args[index],
            };
            if demand != Formula::FALSE {
                let is_old = matches!(observed, Observed::Operand(user, 2) if function[user].op == Op::Select);
                let mut search = Search { masks, steps: REACH, open_phis: Vec::new() };
                sources.insert(observed, search.source(value, demand, is_old));
            }
        });
    }

    // What no lane observes must go, not just may: a load there would be left with a stray address.
    let mut aliases = Aliases::default();
    for value in function.values().collect::<Vec<_>>() {
        let inst = &function[value];
        let (is_pinned, ty) = (inst.op == Op::Phi || inst.op.has_effect() || inst.args.is_empty(), inst.ty);
        match sources.get(&Observed::Result(value)).copied().or(blank(ty)) {
            Some(source) if source != value && !is_pinned => aliases.set(value, source),
            _ => {}
        }
        for index in 0..inst.args.len() {
            let arg = function[value].args[index];
            let source = sources.get(&Observed::Operand(value, index)).copied();
            function[value].args[index] = source.or(blank(function[arg].ty)).unwrap_or(arg);
        }
    }
    function.map_uses(|value| aliases.resolve(value));
    function.tidy();
    function
}

struct Search<'a, 'f> {
    masks: &'a mut Masks<'f>,
    steps: usize,
    /// Those whose operands are being searched.
    open_phis: Vec<Value>,
}

impl Search<'_, '_> {
    /// The value that `value` is in the lanes of `demand`. `is_old` says that these lanes sat out a write, so they may
    /// have sat out whole loops, while the register held something else for the others.
    fn source(&mut self, mut value: Value, mut demand: Formula, mut is_old: bool) -> Value {
        let function = self.masks.function;
        while let Some(steps) = self.steps.checked_sub(1) {
            self.steps = steps;
            let inst = &function[value];
            if is_old && inst.op == Op::Select {
                demand = self.narrowed(demand, self.masks.state(self.masks.homes[value]));
            }
            let mut holds = |index: usize, expected: bool| {
                let (condition, formulas) = (self.masks.of(inst.args[index]), &mut self.masks.formulas);
                if expected { formulas.implies(demand, condition) } else { formulas.excludes(demand, condition) }
            };
            value = match inst.op {
                Op::Select if holds(0, true) => inst.args[1],
                Op::Select if holds(0, false) => {
                    is_old = true;
                    inst.args[2]
                }
                // A loop's lanes that are done are not among those that are still in it, for one.
                Op::Binary(op @ (Binary::And | Binary::Or)) if inst.ty == Type::Bool => {
                    match (0..2).find(|&index| holds(index, op == Binary::And)) {
                        Some(index) => inst.args[1 - index],
                        None => break,
                    }
                }
                Op::Phi if is_old && inst.ty != Type::Bool => return self.through(value, demand).unwrap_or(value),
                _ => break,
            };
        }
        value
    }

    fn narrowed(&mut self, demand: Formula, fact: Formula) -> Formula {
        Some(self.masks.formulas.and(demand, fact)).filter(|&both| both != Formula::UNKNOWN).unwrap_or(demand)
    }

    /// The one earlier value that every edge brings to these lanes.
    fn through(&mut self, phi: Value, demand: Formula) -> Option<Value> {
        let Masks { function, dominators, homes, formulas, .. } = &mut *self.masks;
        let (function, home) = (*function, homes[phi]);
        let is_earlier = |value: Value| homes[value] != home && dominators.dominates(homes[value], home);
        // Later booleans mean something else on the edges.
        let demand = formulas.substitute(demand, |formulas, variable| {
            (variable == atom(value_of(variable)) && is_earlier(value_of(variable))).then(|| formulas.atom(variable))
        });
        if self.open_phis.contains(&phi) || demand.or_true() == Formula::TRUE {
            return None;
        }
        self.open_phis.push(phi);
        let mut found = None;
        let agree = function[home].predecessors.iter().zip(&function[phi].args).all(|(&from, &arg)| {
            let demand = self.narrowed(demand, self.masks.state(from));
            let source = self.source(arg, demand, true);
            source == phi || function[source].op == Op::Undefined || *found.get_or_insert(source) == source
        });
        self.open_phis.pop();
        let Masks { dominators, homes, .. } = &*self.masks;
        found.filter(|&source| agree && homes[source] != home && dominators.dominates(homes[source], home))
    }
}
