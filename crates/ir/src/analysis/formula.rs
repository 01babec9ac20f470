//! Boolean functions as reduced binary decision diagrams, so that equal functions are equal indices.
//!
//! Diagrams can grow exponentially. Each operation therefore has a fixed allowance of work, past which it gives
//! [`Formula::UNKNOWN`]; that spreads through later operations and proves nothing.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Formula(u32);

impl Formula {
    pub const FALSE: Self = Self(0);
    pub const TRUE: Self = Self(1);
    pub const UNKNOWN: Self = Self(2);

    pub fn constant(value: bool) -> Self {
        Self(value.into())
    }

    /// For a formula that need only be true at least where it should be.
    pub fn or_true(self) -> Self {
        if self == Self::UNKNOWN { Self::TRUE } else { self }
    }

    fn is_leaf(self) -> bool {
        self.0 <= Self::UNKNOWN.0
    }
}

/// Higher variables lie nearer the root, so that adding a condition on a new one adds a single node.
pub type Atom = u32;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Node {
    atom: Atom,
    then: Formula,
    otherwise: Formula,
}

/// The allowance of one operation, which bounds the depth of recursion too.
const STEPS: u32 = 300;
/// The allowance once the budget is spent. It still covers the relations among a few nested masks.
const FRUGAL_STEPS: u32 = 16;
/// The budget for each value of the function, which keeps the whole analysis linear.
const STEPS_PER_VALUE: usize = 24;

pub struct Formulas {
    nodes: Vec<Node>,
    unique: FxHashMap<Node, Formula>,
    /// Recent results, at the hash of their operands.
    choices: Vec<([Formula; 3], Formula)>,
    /// The last walk that reached each node.
    marks: Vec<u32>,
    walks: u32,
    allowance: u32,
    budget: usize,
}

impl Formulas {
    /// For a function of this many values.
    pub fn new(values: usize) -> Self {
        let leaf = |formula| Node { atom: 0, then: formula, otherwise: formula };
        Self {
            nodes: [Formula::FALSE, Formula::TRUE, Formula::UNKNOWN].map(leaf).to_vec(),
            unique: FxHashMap::default(),
            choices: vec![Default::default(); values.next_power_of_two().clamp(256, 16384)],
            marks: Vec::new(),
            walks: 0,
            allowance: 0,
            budget: 5000 + values * STEPS_PER_VALUE,
        }
    }

    fn fresh_allowance(&self) -> u32 {
        if self.budget > 0 { STEPS } else { FRUGAL_STEPS }
    }

    pub fn atom(&mut self, atom: Atom) -> Formula {
        self.node(atom, Formula::TRUE, Formula::FALSE)
    }

    pub fn choose(&mut self, condition: Formula, then: Formula, otherwise: Formula) -> Formula {
        self.allowance = self.fresh_allowance();
        self.choice([condition, then, otherwise])
    }

    pub fn not(&mut self, x: Formula) -> Formula {
        self.choose(x, Formula::FALSE, Formula::TRUE)
    }

    pub fn and(&mut self, x: Formula, y: Formula) -> Formula {
        self.choose(x, y, Formula::FALSE)
    }

    pub fn and_not(&mut self, x: Formula, y: Formula) -> Formula {
        self.choose(y, Formula::FALSE, x)
    }

    pub fn or(&mut self, x: Formula, y: Formula) -> Formula {
        self.choose(x, Formula::TRUE, y)
    }

    pub fn xor(&mut self, x: Formula, y: Formula) -> Formula {
        let not_y = self.not(y);
        self.choose(x, not_y, y)
    }

    pub fn implies(&mut self, x: Formula, y: Formula) -> bool {
        self.and_not(x, y) == Formula::FALSE
    }

    pub fn excludes(&mut self, x: Formula, y: Formula) -> bool {
        self.and(x, y) == Formula::FALSE
    }

    /// Whether the two are equal wherever `given` holds.
    pub fn agree(&mut self, given: Formula, x: Formula, y: Formula) -> bool {
        let difference = self.xor(x, y);
        self.excludes(given, difference)
    }

    /// Replaces each atom by a formula, or where `replace` gives `None` by whichever value makes the whole true.
    pub fn substitute(&mut self, x: Formula, mut replace: impl FnMut(&mut Self, Atom) -> Option<Formula>) -> Formula {
        self.substitute_in(x, &mut replace, &mut FxHashMap::default(), &mut (2 * self.fresh_allowance()))
    }

    /// The atoms it depends on, or `None` if it has more than `limit` nodes.
    pub fn support(&mut self, x: Formula, limit: usize) -> Option<SmallVec<[Atom; 8]>> {
        self.walks += 1;
        self.marks.resize(self.nodes.len(), 0);
        let mut atoms = SmallVec::new();
        let mut work: SmallVec<[Formula; 16]> = SmallVec::from_slice(&[x]);
        while let Some(formula) = work.pop() {
            if formula == Formula::UNKNOWN || atoms.len() > limit {
                return None;
            }
            if !formula.is_leaf() && std::mem::replace(&mut self.marks[formula.0 as usize], self.walks) != self.walks {
                let node = self.nodes[formula.0 as usize];
                atoms.push(node.atom);
                work.extend([node.then, node.otherwise]);
            }
        }
        atoms.sort_unstable();
        atoms.dedup();
        Some(atoms)
    }

    fn node(&mut self, atom: Atom, then: Formula, otherwise: Formula) -> Formula {
        if then == otherwise || otherwise == Formula::UNKNOWN {
            return otherwise;
        }
        if then == Formula::UNKNOWN {
            return then;
        }
        let node = Node { atom, then, otherwise };
        *self.unique.entry(node).or_insert_with(|| {
            self.nodes.push(node);
            Formula(self.nodes.len() as u32 - 1)
        })
    }

    fn choice(&mut self, operands: [Formula; 3]) -> Formula {
        match operands {
            [Formula::TRUE, result, _] | [Formula::FALSE, _, result] | [result, Formula::TRUE, Formula::FALSE] => {
                return result;
            }
            [_, then, otherwise] if then == otherwise => return then,
            _ if operands.contains(&Formula::UNKNOWN) || self.allowance == 0 => return Formula::UNKNOWN,
            _ => {}
        }
        let slot = FxBuildHasher.hash_one(operands) as usize & (self.choices.len() - 1);
        if self.choices[slot].0 == operands {
            return self.choices[slot].1;
        }
        self.allowance -= 1;
        self.budget = self.budget.saturating_sub(1);
        let nodes = operands.map(|formula| self.nodes[formula.0 as usize]);
        let atom = nodes[0].atom.max(nodes[1].atom).max(nodes[2].atom);
        let side = |pick: fn(&Node) -> Formula| {
            std::array::from_fn(|index| if nodes[index].atom == atom { pick(&nodes[index]) } else { operands[index] })
        };
        let (then, otherwise) = (self.choice(side(|node| node.then)), self.choice(side(|node| node.otherwise)));
        let result = self.node(atom, then, otherwise);
        if result != Formula::UNKNOWN {
            self.choices[slot] = (operands, result);
        }
        result
    }

    fn substitute_in(
        &mut self,
        x: Formula,
        replace: &mut impl FnMut(&mut Self, Atom) -> Option<Formula>,
        done: &mut FxHashMap<Formula, Formula>,
        visits: &mut u32,
    ) -> Formula {
        if let Some(result) = x.is_leaf().then_some(x).or_else(|| done.get(&x).copied()) {
            return result;
        }
        if *visits == 0 {
            return Formula::UNKNOWN;
        }
        *visits -= 1;
        let node = self.nodes[x.0 as usize];
        let then = self.substitute_in(node.then, replace, done, visits);
        let otherwise = self.substitute_in(node.otherwise, replace, done, visits);
        let result = match replace(self, node.atom) {
            Some(condition) => self.choose(condition, then, otherwise),
            None => self.or(then, otherwise),
        };
        done.insert(x, result);
        result
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_functions_are_equal_formulas() {
        let mut formulas = Formulas::new(100);
        let [exec, condition] = [0, 1].map(|atom| formulas.atom(atom));
        let then = formulas.and(exec, condition);
        let otherwise = formulas.xor(then, exec);
        assert_eq!(formulas.or(then, otherwise), exec);
        assert!(formulas.excludes(then, otherwise) && formulas.implies(then, exec) && !formulas.implies(exec, then));
        assert_eq!(formulas.substitute(then, |formulas, atom| (atom == 0).then(|| formulas.atom(0))), exec);
    }

    #[test]
    fn a_formula_that_explodes_is_unknown_and_proves_nothing() {
        let mut formulas = Formulas::new(100);
        let mut differ = Formula::FALSE;
        for bit in 0..64 {
            let [x, y] = [bit, 64 + bit].map(|atom| formulas.atom(atom));
            let pair = formulas.xor(x, y);
            differ = formulas.or(differ, pair);
        }
        assert_eq!(differ, Formula::UNKNOWN);
        assert!(!formulas.agree(Formula::TRUE, differ, differ));
        assert!(formulas.nodes.len() < 10_000);
    }
}
