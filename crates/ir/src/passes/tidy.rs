//! Removes what can never run or is never used, and joins blocks.

use cranelift_entity::{EntitySet, PrimaryMap, SecondaryMap, packed_option::PackedOption};

use crate::{Block, BlockData, Function, Terminator, Value, analysis::reverse_postorder};

/// Values that stand for others.
#[derive(Default)]
pub(crate) struct Aliases(SecondaryMap<Value, PackedOption<Value>>);

impl Aliases {
    pub fn set(&mut self, value: Value, to: Value) {
        self.0[value] = to.into();
    }

    pub fn resolve(&mut self, value: Value) -> Value {
        let mut root = value;
        while let Some(next) = self.0[root].expand() {
            root = next;
        }
        if root != value {
            self.set(value, root);
        }
        root
    }
}

impl Function {
    /// The block that lists each value.
    pub fn homes(&self) -> SecondaryMap<Value, Block> {
        let mut homes = SecondaryMap::with_default(Function::ENTRY);
        for (block, data) in &self.blocks {
            data.values().for_each(|value| homes[value] = block);
        }
        homes
    }

    /// Drops unreachable blocks, and numbers the rest in reverse postorder.
    pub fn remove_unreachable(&mut self) {
        let order = reverse_postorder(self);
        let mut renamed: SecondaryMap<Block, PackedOption<Block>> = SecondaryMap::new();
        for (&block, number) in order.iter().zip(0..) {
            renamed[block] = Block::from_u32(number).into();
        }
        for block in self.blocks.keys().filter(|&block| renamed[block].is_none()) {
            for target in self[block].terminator.successors().filter(|&target| renamed[target].is_some()) {
                self.remove_edge(block, target);
            }
        }
        let blocks: PrimaryMap<Block, BlockData> = (order.iter())
            .map(|&block| {
                let mut data = std::mem::take(&mut self[block]);
                data.predecessors.iter_mut().for_each(|from| *from = renamed[*from].unwrap());
                data.terminator = data.terminator.map_targets(|target| renamed[target].unwrap());
                data
            })
            .collect();
        self.blocks = blocks;
    }

    /// Drops values on which no effect or branch depends.
    pub fn remove_unused(&mut self) {
        let mut work: Vec<Value> = self.values().filter(|&value| self[value].op.has_effect()).collect();
        work.extend(self.blocks.values().filter_map(|block| block.terminator.condition()));
        let mut used = EntitySet::with_capacity(self.insts.len());
        while let Some(value) = work.pop() {
            if used.insert(value) {
                work.extend(&self[value].args);
            }
        }
        for block in self.blocks.values_mut() {
            block.phis.retain(|&value| used.contains(value));
            block.body.retain(|&value| used.contains(value));
        }
    }

    /// Resolves constant branches, phis with one value and chains of blocks, and drops what is unreachable or unused.
    pub fn tidy(&mut self) {
        for block in self.blocks.keys() {
            if let Terminator::Branch { condition, then, otherwise } = self[block].terminator
                && let Some(bits) = self.constant(condition)
            {
                let (taken, dropped) = if bits == 1 { (then, otherwise) } else { (otherwise, then) };
                self.remove_edge(block, dropped);
                self[block].terminator = Terminator::Jump(taken);
            }
        }
        self.remove_unreachable();
        self.remove_trivial_phis();
        self.join_blocks();
        self.remove_unreachable();
        self.remove_unused();
    }

    fn remove_trivial_phis(&mut self) {
        let mut aliases = Aliases::default();
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for block in self.blocks.values_mut() {
                block.phis.retain(|&phi| {
                    let mut sources =
                        self.insts[phi].args.iter().map(|&arg| aliases.resolve(arg)).filter(|&v| v != phi);
                    let only = sources.next().filter(|&first| sources.all(|other| other == first));
                    changed |= only.is_some();
                    only.inspect(|&source| aliases.set(phi, source)).is_none()
                });
            }
        }
        self.map_uses(|value| aliases.resolve(value));
    }

    fn join_blocks(&mut self) {
        for block in self.blocks.keys() {
            while let Terminator::Jump(next) = self[block].terminator
                && self[next].predecessors.len() == 1
            {
                let BlockData { body, terminator, .. } = std::mem::take(&mut self[next]);
                for target in terminator.successors() {
                    self[target].replace_predecessor(next, block);
                }
                self[block].body.extend(body);
                self[block].terminator = terminator;
            }
        }
    }
}
