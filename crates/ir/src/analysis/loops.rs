//! Natural loops, and how they nest. A cycle with two ways in is not one.

use cranelift_entity::{SecondaryMap, packed_option::PackedOption};

use super::{Dominators, reverse_postorder};
use crate::{Block, Function};

/// A loop is named by its header.
pub struct Loops {
    innermost: SecondaryMap<Block, PackedOption<Block>>,
    outer: SecondaryMap<Block, PackedOption<Block>>,
}

impl Loops {
    pub fn new(function: &Function, dominators: &Dominators) -> Self {
        let mut loops = Self { innermost: SecondaryMap::new(), outer: SecondaryMap::new() };
        // Inner loops come first, and are then stepped over as a whole.
        for &header in dominators.order().iter().rev() {
            let sources = function[header].predecessors.iter().copied();
            let mut work: Vec<Block> = sources.filter(|&from| dominators.dominates(header, from)).collect();
            if !work.is_empty() {
                loops.innermost[header] = header.into();
            }
            while let Some(block) = work.pop() {
                match loops.around(block).last() {
                    Some(outermost) if outermost == header => {}
                    Some(inner) => {
                        loops.outer[inner] = header.into();
                        work.extend(&function[inner].predecessors);
                    }
                    None => {
                        loops.innermost[block] = header.into();
                        work.extend(&function[block].predecessors);
                    }
                }
            }
        }
        loops
    }

    /// The loops that hold the block, from the inside out.
    pub fn around(&self, block: Block) -> impl Iterator<Item = Block> + '_ {
        std::iter::successors(self.innermost[block].expand(), |&header| self.outer[header].expand())
    }

    pub fn contains(&self, header: Block, block: Block) -> bool {
        self.around(block).any(|other| other == header)
    }

    pub fn depth(&self, block: Block) -> usize {
        self.around(block).count()
    }
}

/// The edges that close a cycle, whether or not it is a natural loop.
pub fn count_back_edges(function: &Function) -> usize {
    let mut is_earlier = SecondaryMap::new();
    let count = |block: Block| {
        is_earlier[block] = true;
        function[block].terminator.successors().filter(|&target| is_earlier[target]).count()
    };
    reverse_postorder(function).into_iter().map(count).sum()
}
