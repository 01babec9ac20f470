//! Turns assignments to mutable variables, such as registers, into SSA form.

use std::cell::RefCell;

use cranelift_entity::{EntityRef, EntitySet, SecondaryMap, packed_option::PackedOption};
use rustc_hash::FxHashMap;

use crate::{Block, Build, Builder, Function, Op, Type, Value, analysis::Dominators};

/// A small index, of the user's choosing. Each variable has one type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Variable(pub u32);

#[derive(Default)]
struct Accesses {
    /// Placeholders for what variables hold when the block starts.
    incoming: Vec<(Variable, Value)>,
    written: Vec<Variable>,
    current: FxHashMap<Variable, Value>,
}

/// Records reads and writes while blocks are built, in any order, and adds the phis when all edges are known.
#[derive(Default)]
pub struct Variables {
    blocks: RefCell<FxHashMap<Block, Accesses>>,
}

impl Variables {
    /// What the variable holds at this point of the builder's block: undefined if it was never written.
    pub fn read(&self, builder: &Builder, variable: Variable, ty: Type) -> Value {
        let mut blocks = self.blocks.borrow_mut();
        let Accesses { incoming, current, .. } = blocks.entry(builder.block()).or_default();
        *current.entry(variable).or_insert_with(|| {
            let placeholder = builder.create(Op::Undefined, ty, &[]);
            incoming.push((variable, placeholder));
            placeholder
        })
    }

    pub fn write(&self, builder: &Builder, variable: Variable, value: Value) {
        let mut blocks = self.blocks.borrow_mut();
        let accesses = blocks.entry(builder.block()).or_default();
        accesses.written.push(variable);
        accesses.current.insert(variable, value);
    }

    /// Gives the function in SSA form, without its unreachable blocks and unused values.
    pub fn finish(self, builder: Builder) -> Function {
        let mut function = self.resolve(builder);
        function.remove_unreachable();
        function.remove_unused();
        function
    }

    fn resolve(self, builder: Builder) -> Function {
        let blocks = self.blocks.into_inner();
        let dominators = Dominators::new(&builder.function());
        let accesses = |block: &Block| blocks.get(block);

        // Only variables that some block reads before writing live across edges.
        let mut types = std::collections::BTreeMap::new();
        for &(variable, placeholder) in dominators.order().iter().filter_map(accesses).flat_map(|a| &a.incoming) {
            types.insert(variable, builder.ty(placeholder));
        }
        let mut writers: FxHashMap<Variable, Vec<Block>> = FxHashMap::default();
        for &block in dominators.order() {
            for variable in accesses(&block).into_iter().flat_map(|a| &a.written) {
                let list = writers.entry(*variable).or_default();
                if list.last() != Some(&block) {
                    list.push(block);
                }
            }
        }

        let frontiers = dominators.frontiers(&builder.function());
        let mut phis: SecondaryMap<Block, Vec<(Variable, Value)>> = SecondaryMap::new();
        let mut holds: FxHashMap<Variable, Value> = FxHashMap::default();
        for (&variable, &ty) in &types {
            let undefined = builder.prepend(Op::Undefined, ty);
            holds.insert(variable, undefined);
            let mut work = writers.remove(&variable).unwrap_or_default();
            let mut placed = EntitySet::new();
            while let Some(block) = work.pop() {
                for &join in frontiers[block].iter().filter(|&&join| placed.insert(join)) {
                    let phi = builder.phi(join, ty);
                    let mut function = builder.function_mut();
                    function[phi].args = smallvec::smallvec![undefined; function[join].predecessors.len()];
                    phis[join].push((variable, phi));
                    work.push(join);
                }
            }
        }

        // Walk down the dominator tree, undoing a block's assignments on leaving it.
        let mut function = builder.finish();
        let mut resolved = vec![PackedOption::<Value>::default(); function.insts.len()];
        let mut undo: Vec<(Block, Variable, Value)> = Vec::new();
        for block in dominators.preorder() {
            while let Some((_, variable, old)) = undo.pop_if(|(owner, ..)| !dominators.dominates(*owner, block)) {
                holds.insert(variable, old);
            }
            let mut assign = |holds: &mut FxHashMap<_, _>, variable, value| {
                if let Some(slot) = holds.get_mut(&variable) {
                    undo.push((block, variable, std::mem::replace(slot, value)));
                }
            };
            phis[block].iter().for_each(|&(variable, phi)| assign(&mut holds, variable, phi));
            if let Some(accesses) = accesses(&block) {
                for &(variable, placeholder) in &accesses.incoming {
                    resolved[placeholder.index()] = holds[&variable].into();
                }
                for (&variable, &value) in &accesses.current {
                    assign(&mut holds, variable, resolved[value.index()].expand().unwrap_or(value));
                }
            }
            for successor in function[block].terminator.successors() {
                let edge = function[successor].edge_from(block);
                phis[successor].iter().for_each(|&(variable, phi)| function[phi].args[edge] = holds[&variable]);
            }
        }
        function.map_uses(|value| resolved[value.index()].expand().unwrap_or(value));
        function
    }
}
