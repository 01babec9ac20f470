//! Proves that a lane need not follow its wave.
//!
//! At a branch on `any(x)`, a lane where `x` is false rides along if another lane wants to go in. We run the region
//! symbolically for such a lane. If it stores nothing, and reaches the join with the same observable values on every
//! path, it may as well go there at once.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    Masks,
    demand::Demands,
    formula::Formula,
    masks::{combine, later_atom, value_of},
};
use crate::{Block, Op, Type, Value};

/// Sweeps after which a region that has not settled counts as unproved.
const SWEEPS: u32 = 10;

/// The blocks between a branch and the point where its two sides meet again.
pub struct Region {
    pub branch: Block,
    /// In reverse postorder. It includes the branch's own block if that is a loop's exit.
    pub blocks: Vec<Block>,
    /// `None` if the sides meet only at the kernel's end.
    pub join: Option<Block>,
}

/// What a value is for the rider, in terms of values as they were at the branch.
#[derive(Clone, Copy, PartialEq)]
enum Symbol {
    /// Its `later_atom`s are booleans of which nothing is known.
    Bool(Formula),
    Same(Value),
    Changed,
}

struct Ride<'a, 'f> {
    masks: &'a mut Masks<'f>,
    /// What holds for the rider at the branch. Formulas are kept false outside it, so that they compare by index.
    given: Formula,
    branch: Block,
    /// The branch, and the blocks it reaches without going round its loop. They see a value of that loop either as
    /// it was or as a later trip left it.
    tail: FxHashSet<Block>,
    visited: FxHashSet<Block>,
    symbols: FxHashMap<Value, Symbol>,
}

/// `forbidden` names the instructions whose masks must leave the rider out.
pub fn is_idle_in(
    masks: &mut Masks,
    demands: &Demands,
    region: &Region,
    wanted: Value,
    forbidden: &dyn Fn(Value) -> bool,
) -> bool {
    let (function, branch) = (masks.function, region.branch);
    let mut tail = FxHashSet::from_iter([branch]);
    let mut headers = Vec::new();
    for &block in [branch].iter().chain(region.blocks.iter().filter(|&&block| block != branch)) {
        for next in function[block].terminator.successors().filter(|&next| Some(next) != region.join) {
            if !masks.dominators.retreats(block, next) {
                tail.extend(tail.contains(&block).then_some(next));
            } else if !masks.dominators.dominates(next, block) {
                return false;
            } else if masks.dominators.dominates(next, branch) && !headers.contains(&next) {
                headers.push(next);
            }
        }
    }
    if headers.len() > 1 {
        return false;
    }

    let given = masks.formulas.and_not(masks.state(branch), masks.of(wanted));
    let visited = FxHashSet::from_iter([branch]);
    let mut ride = Ride { masks, given, branch, tail, visited, symbols: FxHashMap::default() };
    let mut order = region.blocks.clone();
    order.sort_by_key(|block| !ride.tail.contains(block) || *block == branch);
    given != Formula::UNKNOWN
        && (0..SWEEPS).any(|_| !ride.sweep(&order, headers.first().copied()))
        && order.iter().all(|&block| ride.does_nothing(block, forbidden))
        && region.join.is_none_or(|join| ride.arrives_unchanged(join, demands))
}

impl Ride<'_, '_> {
    fn before(&mut self, value: Value) -> Symbol {
        match self.masks.function[value].ty {
            Type::Bool => self.boolean(value, self.masks.of(value)),
            _ => Symbol::Same(value),
        }
    }

    fn unknown(&mut self, value: Value) -> Symbol {
        match self.masks.function[value].ty {
            Type::Bool => self.boolean(value, Formula::UNKNOWN),
            _ => Symbol::Changed,
        }
    }

    fn boolean(&mut self, value: Value, formula: Formula) -> Symbol {
        Symbol::Bool(match self.masks.formulas.and(self.given, formula) {
            Formula::UNKNOWN => {
                let free = self.masks.formulas.atom(later_atom(value));
                self.masks.formulas.and(self.given, free)
            }
            formula => formula,
        })
    }

    /// Whether it is the same on every trip round a loop of the region.
    fn is_fixed(&mut self, symbol: Symbol) -> bool {
        match symbol {
            Symbol::Bool(formula) => (self.masks.formulas.support(formula, usize::MAX))
                .is_some_and(|atoms| atoms.iter().all(|&atom| atom != later_atom(value_of(atom)))),
            other => other != Symbol::Changed,
        }
    }

    /// `may_be_old` says that the use can be reached from the branch without passing the definition.
    fn read(&mut self, value: Value, may_be_old: bool) -> Symbol {
        let Some(&new) = self.symbols.get(&value) else { return self.before(value) };
        let precedes = self.masks.dominators.dominates(self.masks.homes[value], self.branch);
        if may_be_old && precedes && new != self.before(value) { self.unknown(value) } else { new }
    }

    fn read_inside(&mut self, value: Value, block: Block) -> Symbol {
        self.read(value, block != self.branch && self.tail.contains(&block))
    }

    /// What an edge into the block brings for one of its phis, or for a value that lives through.
    fn along(&mut self, value: Value, block: Block, edge: usize) -> Symbol {
        let (inst, from) = (&self.masks.function[value], self.masks.function[block].predecessors[edge]);
        let is_phi = inst.op == Op::Phi && self.masks.homes[value] == block;
        self.read(if is_phi { inst.args[edge] } else { value }, self.tail.contains(&from))
    }

    /// What all visited edges bring for a phi, if they agree.
    fn incoming(&mut self, phi: Value, block: Block) -> Symbol {
        let mut found = None;
        for (edge, from) in self.masks.function[block].predecessors.iter().enumerate() {
            if self.visited.contains(from) {
                let symbol = self.along(phi, block, edge);
                if *found.get_or_insert(symbol) != symbol {
                    return self.unknown(phi);
                }
            }
        }
        found.unwrap_or_else(|| self.unknown(phi))
    }

    /// Says whether anything changed.
    fn sweep(&mut self, order: &[Block], header: Option<Block>) -> bool {
        let function = self.masks.function;
        let mut changed = false;
        for &block in order {
            let phis: Vec<_> = function[block].phis.iter().map(|&phi| (phi, self.incoming(phi, block))).collect();
            for (phi, mut symbol) in phis {
                let moved = self.symbols.get(&phi).is_some_and(|&earlier| earlier != symbol);
                if moved || (Some(block) == header && !self.is_fixed(symbol)) {
                    symbol = self.unknown(phi);
                }
                changed |= self.symbols.insert(phi, symbol) != Some(symbol);
            }
            for &value in &function[block].body {
                let symbol = self.evaluate(value, block);
                changed |= self.symbols.insert(value, symbol) != Some(symbol);
            }
            changed |= self.visited.insert(block);
        }
        changed
    }

    fn evaluate(&mut self, value: Value, block: Block) -> Symbol {
        let inst = &self.masks.function[value];
        if inst.ty != Type::Bool && inst.op != Op::Select {
            return Symbol::Changed;
        }
        let operands: Vec<Symbol> = inst.args.iter().map(|&arg| self.read_inside(arg, block)).collect();
        if inst.ty != Type::Bool {
            return match operands[0] {
                Symbol::Bool(Formula::FALSE) => operands[2],
                Symbol::Bool(formula) if formula == self.given => operands[1],
                _ => Symbol::Changed,
            };
        }
        let of = |arg| match inst.args.iter().position(|&other| other == arg).map(|place| operands[place]) {
            Some(Symbol::Bool(formula)) => formula,
            _ => Formula::UNKNOWN,
        };
        let formula = combine(&mut self.masks.formulas, inst.op, &inst.args, of);
        self.boolean(value, formula.unwrap_or(Formula::UNKNOWN))
    }

    fn does_nothing(&mut self, block: Block, forbidden: &dyn Fn(Value) -> bool) -> bool {
        let function = self.masks.function;
        function[block].body.iter().filter(|&&value| forbidden(value)).all(|&value| {
            function[value]
                .args
                .first()
                .is_some_and(|&mask| self.read_inside(mask, block) == Symbol::Bool(Formula::FALSE))
        })
    }

    fn arrives_unchanged(&mut self, join: Block, demands: &Demands) -> bool {
        let sources = &self.masks.function[join].predecessors;
        let edges: Vec<usize> = (0..sources.len()).filter(|&edge| self.visited.contains(&sources[edge])).collect();
        demands.at_start(join).iter().all(|&(value, demand)| {
            let symbols: Vec<Symbol> = edges.iter().map(|&edge| self.along(value, join, edge)).collect();
            let reference = symbols.iter().copied().find(|&symbol| self.is_fixed(symbol));
            if symbols.iter().all(|&symbol| Some(symbol) == reference) {
                return true;
            }
            let wanted = edges.iter().fold(Formula::FALSE, |all, &edge| {
                let here = self.wanted(demand, join, edge);
                self.masks.formulas.or(all, here)
            });
            symbols.iter().all(|&symbol| match (symbol, reference) {
                (Symbol::Bool(x), Some(Symbol::Bool(y))) => self.masks.formulas.agree(wanted, x, y),
                _ => wanted == Formula::FALSE,
            })
        })
    }

    /// When a rider that arrives by this edge may meet the demand.
    fn wanted(&mut self, demand: Formula, join: Block, edge: usize) -> Formula {
        let atoms = self.masks.formulas.support(demand, usize::MAX).unwrap_or_default();
        let symbols: Vec<Symbol> = atoms.iter().map(|&atom| self.along(value_of(atom), join, edge)).collect();
        let wanted = self.masks.formulas.substitute(demand, |_, atom| {
            match symbols[atoms.partition_point(|&other| other < atom)] {
                Symbol::Bool(formula) => Some(formula),
                _ => None,
            }
        });
        // What changes in the region may have been anything, so each edge's demand counts against all the others.
        let is_old = |atom| atom != later_atom(value_of(atom));
        let wanted = self.masks.formulas.substitute(wanted, |formulas, atom| is_old(atom).then(|| formulas.atom(atom)));
        self.masks.formulas.and(self.given, wanted)
    }
}
