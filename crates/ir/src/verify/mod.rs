//! Checks the rules that passes and engines rely on.

mod signature;
#[cfg(test)]
mod tests;

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashSet;

use crate::{
    Block, Function, Op, Terminator, Type, Value,
    analysis::{Dominators, Uniformity},
};

/// The first broken rule. It names values as `{function:#}` prints them.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct VerifyError(String);

macro_rules! require {
    ($holds:expr, $($message:tt)*) => {
        let holds: bool = $holds;
        if !holds {
            return Err(VerifyError(format!($($message)*)));
        }
    };
}

/// A block, and a position in it.
type Place = (Block, usize);
const END: usize = usize::MAX;

impl Function {
    /// Checks edges, types, that definitions dominate uses, and that operands are uniform where they must be.
    pub fn verify(&self) -> Result<(), VerifyError> {
        check_edges(self)?;
        let verifier = Verifier { function: self, places: places(self)?, dominators: Dominators::new(self) };
        self.blocks.keys().try_for_each(|block| verifier.check_block(block))?;
        check_uniformity(self)
    }
}

fn check_edges(function: &Function) -> Result<(), VerifyError> {
    require!(!function.blocks.is_empty(), "there is no entry block");
    let mut edges = FxHashSet::default();
    for (block, data) in &function.blocks {
        for target in data.terminator.successors() {
            require!(function.blocks.is_valid(target), "{block} leads to {target}, which does not exist");
            require!(target != Function::ENTRY, "{block} leads to the entry block");
            require!(edges.insert((block, target)), "{block} branches to {target} both ways");
        }
    }
    for (block, data) in &function.blocks {
        for &source in &data.predecessors {
            require!(edges.remove(&(source, block)), "{block} lists the predecessor {source} without an edge for it");
        }
    }
    match edges.into_iter().min() {
        Some((source, block)) => Err(VerifyError(format!("{block} does not list its predecessor {source}"))),
        None => Ok(()),
    }
}

fn places(function: &Function) -> Result<SecondaryMap<Value, Option<Place>>, VerifyError> {
    let mut places = SecondaryMap::<Value, Option<Place>>::with_capacity(function.insts.len());
    for (block, data) in &function.blocks {
        require!(block != Function::ENTRY || data.phis.is_empty(), "the entry block has a phi");
        for (position, value) in data.values().enumerate() {
            require!(function.insts.is_valid(value), "{block} lists {value}, which does not exist");
            require!(places[value].replace((block, position)).is_none(), "{value} is listed twice");
            let in_place = (function[value].op == Op::Phi) == (position < data.phis.len());
            require!(in_place, "{} is in the wrong list of {block}", describe(function, value));
        }
    }
    Ok(places)
}

fn describe(function: &Function, value: Value) -> String {
    format!("{value} ({} from {:#x})", function[value].op, function[value].origin)
}

struct Verifier<'a> {
    function: &'a Function,
    places: SecondaryMap<Value, Option<Place>>,
    dominators: Dominators,
}

impl Verifier<'_> {
    fn check_block(&self, block: Block) -> Result<(), VerifyError> {
        let (function, data) = (self.function, &self.function[block]);
        let mut types = Vec::new();
        for (position, value) in data.values().enumerate() {
            let (inst, name) = (&function[value], || describe(function, value));
            let (phi, edges) = (inst.op == Op::Phi, data.predecessors.len());
            require!(!phi || inst.args.len() == edges, "{} needs an operand for each of {edges} edges", name());
            types.clear();
            for (edge, &arg) in inst.args.iter().enumerate() {
                let place = if phi { (data.predecessors[edge], END) } else { (block, position) };
                require!(self.reaches(arg, place), "{} uses {arg}, which is not defined on every path to it", name());
                types.push(function[arg].ty);
            }
            let fits = signature::accepts(inst.op, inst.ty, &types, function.wave);
            require!(fits, "{} cannot give {:?} from {types:?}", name(), inst.ty);
        }
        if let Terminator::Branch { condition, .. } = data.terminator {
            let defined = self.reaches(condition, (block, END));
            require!(defined, "{block} branches on {condition}, which is not defined on every path to it");
            require!(function[condition].ty == Type::Bool, "{block} branches on {condition}, which is no Bool");
        }
        Ok(())
    }

    /// No path leads to an unreachable block, so any listed value will do there.
    fn reaches(&self, value: Value, (block, position): Place) -> bool {
        self.places[value].is_some_and(|(home, defined)| match self.dominators.rank(block) {
            0 => true,
            _ if home == block => defined < position,
            _ => self.dominators.dominates(home, block),
        })
    }
}

fn check_uniformity(function: &Function) -> Result<(), VerifyError> {
    let uniformity = Uniformity::new(function);
    for value in function.values() {
        if let (Op::LaneBit | Op::ReadLane, Some(&arg)) = (function[value].op, function[value].args.last()) {
            require!(uniformity.is_uniform(arg), "{} needs {arg} to be uniform", describe(function, value));
        }
    }
    for (block, data) in &function.blocks {
        if let Some(condition) = data.terminator.condition() {
            require!(uniformity.is_uniform(condition), "{block} branches on {condition}, which is not uniform");
        }
    }
    Ok(())
}
