//! In which lanes each value can still be observed.
//!
//! A demand is a formula over a lane's booleans. It flows backward from stores, branches and cross-lane operations,
//! and a select splits it between its arms. This is liveness that knows that a write under a mask ends the old
//! value's life in those lanes only.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use super::{
    Masks,
    formula::{Formula, Formulas},
    masks::value_of,
};
use crate::{Binary, Block, Op, Type, Value};

/// A larger demand is taken to be total.
const NODES: usize = 64;
/// Demands that still grow after this many visits to their block are taken to be total.
const VISITS: u32 = 10;

/// One step of the backward walk through a block.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Observed {
    Result(Value),
    /// A user, and which of its operands.
    Operand(Value, usize),
}

pub struct Demands {
    /// Of each block's live values and phis as it starts, in order of value. Those of no lane are left out.
    at_start: SecondaryMap<Block, Vec<(Value, Formula)>>,
    pending: SecondaryMap<Value, Formula>,
    touched: Vec<Value>,
}

impl Demands {
    pub fn new(masks: &mut Masks) -> Self {
        let mut demands = Self { at_start: SecondaryMap::new(), pending: SecondaryMap::new(), touched: Vec::new() };
        let order = masks.dominators.order().to_vec();
        let mut visits: SecondaryMap<Block, u32> = SecondaryMap::new();
        let mut work: std::collections::BTreeSet<usize> = (0..order.len()).collect();
        while let Some(block) = work.pop_last().map(|place| order[place]) {
            visits[block] += 1;
            demands.walk(masks, block, |_, _, _| {});
            if demands.settle(masks, block, visits[block] > VISITS) {
                work.extend(
                    masks.function[block].predecessors.iter().map(|&from| masks.dominators.rank(from) as usize - 1),
                );
            }
        }
        demands
    }

    pub fn at_start(&self, block: Block) -> &[(Value, Formula)] {
        &self.at_start[block]
    }

    /// Reports the demand on each result and operand in the block, and on the operands it gives to phis.
    pub fn visit(&mut self, masks: &mut Masks, block: Block, visitor: impl FnMut(&mut Masks, Observed, Formula)) {
        self.walk(masks, block, visitor);
        self.touched.drain(..).for_each(|value| self.pending[value] = Formula::FALSE);
    }

    fn add(&mut self, masks: &mut Masks, value: Value, demand: Formula) {
        let inst = &masks.function[value];
        if demand != Formula::FALSE && (inst.op == Op::Phi || !inst.args.is_empty()) {
            if self.pending[value] == Formula::FALSE {
                self.touched.push(value);
            }
            self.pending[value] = masks.formulas.or(self.pending[value], demand).or_true();
        }
    }

    fn walk(&mut self, masks: &mut Masks, block: Block, mut visitor: impl FnMut(&mut Masks, Observed, Formula)) {
        let function = masks.function;
        for successor in function[block].terminator.successors() {
            let (edge, taken) = (function[successor].edge_from(block), masks.edge(block, successor));
            let is_phi = |masks: &Masks, value| masks.homes[value] == successor && function[value].op == Op::Phi;
            let mut translated = FxHashMap::default();
            for index in 0..self.at_start[successor].len() {
                let (mut value, demand) = self.at_start[successor][index];
                let demand = *translated.entry(demand).or_insert_with(|| {
                    let before = masks.substitute(demand, |masks, value| {
                        Some(masks.of(if is_phi(masks, value) { function[value].args[edge] } else { value }))
                    });
                    masks.formulas.and(before.or_true(), taken).or_true()
                });
                if is_phi(masks, value) {
                    visitor(masks, Observed::Operand(value, edge), demand);
                    value = function[value].args[edge];
                }
                self.add(masks, value, demand);
            }
        }
        if let Some(condition) = function[block].terminator.condition() {
            self.add(masks, condition, Formula::TRUE);
        }
        for &value in function[block].body.iter().rev() {
            let (inst, demand) = (&function[value], self.pending[value]);
            if demand == Formula::FALSE && !inst.op.has_effect() {
                continue;
            }
            visitor(masks, Observed::Result(value), demand);
            for (index, &arg) in inst.args.iter().enumerate() {
                let demand = operand_demand(masks, value, index, demand).or_true();
                visitor(masks, Observed::Operand(value, index), demand);
                self.add(masks, arg, demand);
            }
        }
    }

    /// Joins what the walk left into the block's demands, and says whether they grew.
    fn settle(&mut self, masks: &mut Masks, block: Block, give_up: bool) -> bool {
        let function = masks.function;
        let is_local = |masks: &Masks, value| masks.homes[value] == block && function[value].op != Op::Phi;
        let mut projected = FxHashMap::default();
        let mut demands = std::mem::take(&mut self.at_start[block]);
        let (known, mut grew) = (demands.len(), false);
        for value in self.touched.drain(..) {
            let demand = std::mem::replace(&mut self.pending[value], Formula::FALSE);
            if is_local(masks, value) {
                continue;
            }
            let demand = *projected.entry(demand).or_insert_with(|| {
                let demand =
                    masks.substitute(demand, |masks, value| (!is_local(masks, value)).then(|| masks.of(value)));
                match masks.formulas.support(demand, NODES) {
                    None => Formula::TRUE,
                    Some(_) if masks.formulas.excludes(masks.state(block), demand) => Formula::FALSE,
                    Some(_) => demand,
                }
            });
            match demands[..known].binary_search_by_key(&value, |&(value, _)| value) {
                _ if demand == Formula::FALSE => {}
                Ok(place) => {
                    let joined = masks.formulas.or(demands[place].1, demand).or_true();
                    if joined != demands[place].1 {
                        demands[place].1 = if give_up { Formula::TRUE } else { joined };
                        grew = true;
                    }
                }
                Err(_) => demands.push((value, demand)),
            }
        }
        grew |= demands.len() > known;
        demands.sort_unstable_by_key(|&(value, _)| value);
        self.at_start[block] = demands;
        grew
    }
}

impl Masks<'_> {
    /// [`Formulas::substitute`], with each atom given as its value.
    pub fn substitute(&mut self, formula: Formula, replace: impl Fn(&Self, Value) -> Option<Formula>) -> Formula {
        let Some(atoms) = self.formulas.support(formula, usize::MAX) else { return Formula::UNKNOWN };
        let replacements: Vec<_> = atoms.iter().map(|&atom| replace(self, value_of(atom))).collect();
        if atoms.iter().zip(&replacements).all(|(&atom, &new)| new == Some(self.of(value_of(atom)))) {
            return formula;
        }
        self.formulas
            .substitute(formula, |_: &mut Formulas, atom| replacements[atoms.partition_point(|&other| other < atom)])
    }
}

fn operand_demand(masks: &mut Masks, user: Value, index: usize, demand: Formula) -> Formula {
    let inst = &masks.function[user];
    let first = masks.of(inst.args[0]);
    match (inst.op, index) {
        (Op::Select, 1) => masks.formulas.and(demand, first),
        (Op::Select, 2) => masks.formulas.and_not(demand, first),
        (Op::Binary(op @ (Binary::And | Binary::Or)), _) if inst.ty == Type::Bool => {
            // Either operand can make the other irrelevant, but only one may be relied on to. The one with the
            // oldest atom is the enclosing mask.
            let oldest = |index: usize| masks.atoms(inst.args[index]).next();
            let guard = usize::from(oldest(1) < oldest(0));
            let holds = masks.of(inst.args[guard]);
            match op {
                _ if index == guard => demand,
                Binary::And => masks.formulas.and(demand, holds),
                _ => masks.formulas.and_not(demand, holds),
            }
        }
        (Op::Load(_) | Op::Store(_) | Op::Atomic(..), 0) => Formula::TRUE,
        (Op::Load(_) | Op::Store(_) | Op::Atomic(..), _) | (Op::ReadFirst, 1) => first,
        (Op::Shuffle, 1) => demand,
        (op, _) if op.crosses_lanes() => Formula::TRUE,
        _ => demand,
    }
}
