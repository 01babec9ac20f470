//! A thread with two lanes takes them through a divergent loop one after the other.
//!
//! Side by side, each would need its masks and merges, and the loop would run until the slower one was done.

use std::collections::BTreeMap;

use anyhip_ir::{Block, Value, analysis::Detour};

use super::thread::Thread;
use crate::writer::{Label, Variable};

impl Thread<'_> {
    /// Follows the body of the block where an `if` starts, or the label of the one where a loop does.
    pub fn detour(&mut self, detour: &Detour) {
        let (w, function) = (self.w, self.function);
        let outer_labels = self.labels.clone();
        let mut kept: BTreeMap<Value, Vec<Variable>> = BTreeMap::new();
        for lane in 0..2 {
            let done = w.label();
            self.only_lane = Some((lane, done));
            detour.blocks.iter().for_each(|&block| self.labels[block] = w.label());
            detour.join.into_iter().for_each(|join| self.labels[join] = done);
            if detour.blocks.contains(&detour.start) {
                w.jump(self.labels[detour.start]);
            } else {
                self.leave(detour.start);
            }
            for &block in &detour.blocks {
                self.enter(block);
                for value in function[block].values().filter(|value| detour.results.contains(value)) {
                    for &word in &self.held[value] {
                        let variable = w.variable(word.ty);
                        w.set(variable, word);
                        kept.entry(value).or_default().push(variable);
                    }
                }
                self.leave(block);
            }
            w.start(done);
        }
        (self.only_lane, self.labels) = (None, outer_labels);
        for (value, variables) in kept {
            self.held[value] = variables.into_iter().map(|variable| w.get(variable)).collect();
        }
        self.go_to(detour.join);
    }

    /// Goes on at a block, or ends.
    pub fn go_to(&self, target: Option<Block>) {
        let next_lane: Option<Label> = self.only_lane.map(|(_, done)| done);
        match target.map(|block| self.labels[block]).or(next_lane) {
            Some(label) => self.w.jump(label),
            None => self.w.statement(format_args!("ret void")),
        }
    }
}
