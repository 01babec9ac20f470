//! Which values are still needed where.

use cranelift_entity::SecondaryMap;

use crate::{Block, Function, Value};

/// The values that are live on entry to each block, not counting its own phis.
pub struct Liveness {
    live_in: SecondaryMap<Block, Vec<Value>>,
}

impl Liveness {
    pub fn new(function: &Function) -> Self {
        Self::of(function, |value, keep| keep(value))
    }

    /// `needs` is given each value that is used, and names those that such a use keeps alive: none for a value of
    /// no interest, or its sources for one that is computed anew at each use.
    pub fn of(function: &Function, mut needs: impl FnMut(Value, &mut dyn FnMut(Value))) -> Self {
        let homes = function.homes();
        let mut uses = Vec::new();
        for (block, data) in &function.blocks {
            let mut used = |value, place| {
                needs(value, &mut |kept| uses.extend((homes[kept] != place).then_some((kept, place))));
            };
            for &phi in &data.phis {
                function[phi].args.iter().zip(&data.predecessors).for_each(|(&arg, &from)| used(arg, from));
            }
            let operands = data.body.iter().flat_map(|&value| &function[value].args).copied();
            operands.chain(data.terminator.condition()).for_each(|arg| used(arg, block));
        }
        uses.sort_unstable();

        // Values come in order, so a block has seen one exactly if it ends the block's list.
        let mut live_in: SecondaryMap<Block, Vec<Value>> = SecondaryMap::new();
        let mut work = Vec::new();
        for (value, place) in uses {
            work.push(place);
            while let Some(block) = work.pop() {
                if block != homes[value] && live_in[block].last() != Some(&value) {
                    live_in[block].push(value);
                    work.extend(&function[block].predecessors);
                }
            }
        }
        Self { live_in }
    }

    /// In rising order.
    pub fn live_in(&self, block: Block) -> &[Value] {
        &self.live_in[block]
    }
}
