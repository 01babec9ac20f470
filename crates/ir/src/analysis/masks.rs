//! What one lane's booleans can be at each block.
//!
//! Seen from a single lane, the masks of a kernel are a small boolean program: comparisons are free inputs, and a
//! branch on `any(x)` may go either way unless `x` holds. Solving that program gives the relations that the compiler
//! built in, such as "after this loop, the lanes that left it are those that entered".

use cranelift_entity::{EntityRef, SecondaryMap};
use smallvec::SmallVec;

use super::{
    Dominators, Liveness,
    formula::{Atom, Formula, Formulas},
};
use crate::{Binary, Block, Function, Inst, Op, Terminator, Type, Unary, Value};

/// A boolean with a larger diagram becomes an atom itself.
const VALUE_NODES: usize = 32;
/// Relations that would make a block's diagram larger are left out.
const STATE_NODES: usize = 64;
/// A block whose state still grows after this many visits gets no facts.
const VISITS: u32 = 12;

/// The atom that stands for a value.
pub fn atom(value: Value) -> Atom {
    2 * value.as_u32()
}

/// The atom that stands for the same value at a later time.
pub fn later_atom(value: Value) -> Atom {
    atom(value) + 1
}

pub fn value_of(atom: Atom) -> Value {
    Value::new(atom as usize / 2)
}

/// A boolean operation in terms of its operands, or `None` for any other, or if the result is unwieldy.
pub fn combine(formulas: &mut Formulas, op: Op, args: &[Value], of: impl Fn(Value) -> Formula) -> Option<Formula> {
    let result = match op {
        Op::Const(bits) => Formula::constant(bits == 1),
        Op::Unary(Unary::Not) => formulas.not(of(args[0])),
        Op::Binary(Binary::And) => formulas.and(of(args[0]), of(args[1])),
        Op::Binary(Binary::Or) => formulas.or(of(args[0]), of(args[1])),
        Op::Binary(Binary::Xor) => formulas.xor(of(args[0]), of(args[1])),
        Op::Select => formulas.choose(of(args[0]), of(args[1]), of(args[2])),
        _ => return None,
    };
    formulas.support(result, VALUE_NODES).map(|_| result)
}

pub struct Masks<'a> {
    pub function: &'a Function,
    pub dominators: Dominators,
    pub homes: SecondaryMap<Value, Block>,
    pub formulas: Formulas,
    values: SecondaryMap<Value, Formula>,
    supports: SecondaryMap<Value, SmallVec<[Atom; 8]>>,
    states: SecondaryMap<Block, Formula>,
}

impl<'a> Masks<'a> {
    pub fn new(function: &'a Function) -> Self {
        let mut masks = Self {
            function,
            dominators: Dominators::new(function),
            homes: function.homes(),
            formulas: Formulas::new(function.insts.len()),
            values: SecondaryMap::with_capacity(function.insts.len()),
            supports: SecondaryMap::new(),
            states: SecondaryMap::new(),
        };
        for value in masks.dominators.order().iter().flat_map(|&block| function[block].values()) {
            let Inst { op, ty: Type::Bool, ref args, .. } = function[value] else { continue };
            let formula = combine(&mut masks.formulas, op, args, |arg| masks.values[arg]);
            masks.values[value] = formula.unwrap_or_else(|| masks.formulas.atom(atom(value)));
            masks.supports[value] = masks.formulas.support(masks.values[value], usize::MAX).unwrap_or_default();
        }
        masks.solve();
        masks
    }

    /// A boolean in terms of comparisons, phis and other atoms.
    pub fn of(&self, value: Value) -> Formula {
        self.values[value]
    }

    /// The values that a boolean is made of, oldest first.
    pub fn atoms(&self, value: Value) -> impl Iterator<Item = Value> + '_ {
        self.supports[value].iter().map(|&atom| value_of(atom))
    }

    /// True of every lane throughout the block.
    pub fn state(&self, block: Block) -> Formula {
        self.states[block]
    }

    /// What a loop's phi is on entry, if the loop has one way in.
    pub fn initial(&self, phi: Value) -> Option<Value> {
        let (inst, header) = (&self.function[phi], self.homes[phi]);
        let sources = &self.function[header].predecessors;
        let mut entries = sources.iter().zip(&inst.args).filter(|&(&from, _)| !self.dominators.dominates(header, from));
        let (_, &initial) = entries.next().filter(|_| inst.op == Op::Phi)?;
        entries.next().is_none().then_some(initial)
    }

    /// True of every lane of a wave that takes the edge.
    pub fn edge(&mut self, from: Block, to: Block) -> Formula {
        let Terminator::Branch { condition, then, .. } = self.function[from].terminator else { return Formula::TRUE };
        let mut taken = if to == then { self.of(condition) } else { self.formulas.not(self.of(condition)) };
        for &atom in &self.supports[condition] {
            let vote = &self.function[value_of(atom)];
            if vote.op == Op::Any {
                let outcome = self.formulas.atom(atom);
                let impossible = self.formulas.and_not(self.values[vote.args[0]], outcome);
                taken = self.formulas.and_not(taken, impossible);
            }
        }
        taken.or_true()
    }

    fn solve(&mut self) {
        let function = self.function;
        // A loop's entry mask is dead by the time the loop ends, but that is when we want to recognise it.
        let live = Liveness::of(function, |value, keep| {
            for atom in self.atoms(value) {
                keep(atom);
                self.initial(atom).into_iter().flat_map(|initial| self.atoms(initial)).for_each(&mut *keep);
            }
        });
        let order = self.dominators.order().to_vec();
        let mut visits: SecondaryMap<Block, u32> = SecondaryMap::new();
        let mut work = std::collections::BTreeSet::from([0]);
        self.states[Function::ENTRY] = Formula::TRUE;
        while let Some(from) = work.pop_first().map(|place| order[place]) {
            for to in function[from].terminator.successors() {
                let arriving = self.arriving(from, to, live.live_in(to));
                let mut state = self.formulas.or(self.states[to], arriving);
                if state != self.states[to] {
                    visits[to] += 1;
                    let patience = VISITS * function[to].predecessors.len() as u32;
                    if visits[to] > patience || self.formulas.support(state, STATE_NODES).is_none() {
                        state = Formula::TRUE;
                    }
                    self.states[to] = state;
                    work.insert(self.dominators.rank(to) as usize - 1);
                }
            }
        }
    }

    /// The state that the edge brings, over the target's phis and the atoms that live on.
    fn arriving(&mut self, from: Block, to: Block, live: &[Value]) -> Formula {
        let function = self.function;
        let taken = self.edge(from, to);
        let mut state = self.formulas.and(self.states[from], taken).or_true();
        let edge = function[to].edge_from(from);
        for &phi in function[to].phis.iter().filter(|&&phi| function[phi].ty == Type::Bool) {
            let next = self.formulas.atom(later_atom(phi));
            let differs = self.formulas.xor(next, self.values[function[phi].args[edge]]);
            let related = self.formulas.and_not(state, differs);
            if self.formulas.support(related, STATE_NODES).is_some() {
                state = related;
            }
        }
        let keep = |formulas: &mut Formulas, variable| {
            let value = value_of(variable);
            (variable == later_atom(value) || live.binary_search(&value).is_ok()).then(|| formulas.atom(atom(value)))
        };
        self.formulas.substitute(state, keep).or_true()
    }
}
