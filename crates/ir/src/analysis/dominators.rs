//! Block order, dominators and post-dominators.

use cranelift_entity::{EntityRef, EntitySet, SecondaryMap, packed_option::PackedOption};

use crate::{Block, Function};

/// The reachable blocks, each before its successors except along edges that close a cycle.
pub fn reverse_postorder(function: &Function) -> Vec<Block> {
    ordered(Function::ENTRY, |block| function[block].terminator.successors())
}

fn ordered<I: Iterator<Item = Block>>(root: Block, successors: impl Fn(Block) -> I) -> Vec<Block> {
    let (mut order, mut seen) = (Vec::new(), EntitySet::new());
    seen.insert(root);
    let mut stack = vec![(root, successors(root))];
    while let Some((block, rest)) = stack.last_mut() {
        match rest.find(|&next| seen.insert(next)) {
            Some(next) => stack.push((next, successors(next))),
            None => {
                order.push(*block);
                stack.pop();
            }
        }
    }
    order.reverse();
    order
}

#[derive(Clone, Default)]
struct Node {
    parent: PackedOption<Block>,
    /// The place in reverse postorder, from 1; 0 if unreachable.
    rank: u32,
    /// The subtree takes the places `start..start + size` in preorder.
    start: u32,
    size: u32,
}

pub struct Dominators {
    order: Vec<Block>,
    nodes: SecondaryMap<Block, Node>,
}

impl Dominators {
    pub fn new(function: &Function) -> Self {
        Self::solve(reverse_postorder(function), |block| function[block].predecessors.iter().copied())
    }

    /// Post-dominators. The root is a block past the function's last, which all its ends lead to.
    pub fn backward(function: &Function) -> Self {
        let exit = Block::new(function.blocks.len());
        let ends = |block: &Block| function[*block].terminator.successors().next().is_none();
        let last: Vec<Block> = function.blocks.keys().filter(ends).collect();
        let sources = |block: Block| if block == exit { &last[..] } else { &function[block].predecessors[..] };
        Self::solve(ordered(exit, |block| sources(block).iter().copied()), |block| {
            function[block].terminator.successors().chain(ends(&block).then_some(exit))
        })
    }

    /// Cooper, Harvey and Kennedy's iteration.
    fn solve<I: Iterator<Item = Block>>(order: Vec<Block>, predecessors: impl Fn(Block) -> I) -> Self {
        let mut nodes: SecondaryMap<Block, Node> = SecondaryMap::new();
        for (&block, rank) in order.iter().zip(1..) {
            nodes[block] = Node { rank, size: 1, ..Node::default() };
        }
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for &block in &order[1..] {
                let solved = predecessors(block).filter(|&other| other == order[0] || nodes[other].parent.is_some());
                let parent = solved.reduce(|mut a, mut b| {
                    while a != b {
                        let later = if nodes[a].rank > nodes[b].rank { &mut a } else { &mut b };
                        *later = nodes[*later].parent.unwrap();
                    }
                    a
                });
                changed |= std::mem::replace(&mut nodes[block].parent, parent.into()) != parent.into();
            }
        }
        for &block in order[1..].iter().rev() {
            let Node { parent, size, .. } = nodes[block];
            nodes[parent.unwrap()].size += size;
        }
        let mut taken: SecondaryMap<Block, u32> = SecondaryMap::new();
        for &block in &order[1..] {
            let parent = nodes[block].parent.unwrap();
            nodes[block].start = nodes[parent].start + 1 + taken[parent];
            taken[parent] += nodes[block].size;
        }
        Self { order, nodes }
    }

    /// The reachable blocks in reverse postorder.
    pub fn order(&self) -> &[Block] {
        &self.order
    }

    /// The reachable blocks, each followed at once by all that it dominates.
    pub fn preorder(&self) -> Vec<Block> {
        let mut blocks = self.order.clone();
        blocks.sort_unstable_by_key(|&block| self.nodes[block].start);
        blocks
    }

    /// Grows along [`Self::order`], and is 0 for unreachable blocks.
    pub fn rank(&self, block: Block) -> u32 {
        self.nodes[block].rank
    }

    /// Whether the edge closes a cycle. Every cycle has such an edge.
    pub fn retreats(&self, from: Block, to: Block) -> bool {
        self.rank(to) <= self.rank(from)
    }

    pub fn parent(&self, block: Block) -> Option<Block> {
        self.nodes[block].parent.expand()
    }

    /// A block dominates itself.
    pub fn dominates(&self, above: Block, below: Block) -> bool {
        let (above, below) = (&self.nodes[above], &self.nodes[below]);
        below.rank != 0 && (above.start..above.start + above.size).contains(&below.start)
    }

    /// For each block, the joins where its dominance ends.
    pub fn frontiers(&self, function: &Function) -> SecondaryMap<Block, Vec<Block>> {
        let mut frontiers: SecondaryMap<Block, Vec<Block>> = SecondaryMap::new();
        for &join in &self.order {
            for &predecessor in function[join].predecessors.iter().filter(|&&block| self.rank(block) != 0) {
                let mut block = predecessor;
                while Some(block) != self.parent(join) && frontiers[block].last() != Some(&join) {
                    frontiers[block].push(join);
                    block = self.nodes[block].parent.unwrap();
                }
            }
        }
        frontiers
    }
}
