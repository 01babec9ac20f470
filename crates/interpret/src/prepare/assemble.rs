//! Writes steps out as words, with branches, and with the copies that phis need on their edges.

use rustc_hash::FxHashMap;

use super::{
    allocate::Slots,
    code::{Class, Code, Edge, Exit, Kind, Step},
};
use crate::{
    frame::Stop,
    steps::{Handler, control, lanewise},
};

pub fn prologue(code: &Code, slots: &Slots) -> Box<[u32]> {
    let mut assembler = Assembler::new(code, slots);
    code.prologue.iter().for_each(|step| assembler.step(step));
    assembler.stop(Stop::Ended);
    assembler.words.into()
}

pub fn body(code: &Code, slots: &Slots) -> Box<[u32]> {
    let mut assembler = Assembler::new(code, slots);
    let mut starts = Vec::with_capacity(code.blocks.len());
    // Each is the operand that holds a target, with where it leads.
    let (mut jumps, mut branches) = (Vec::new(), Vec::new());
    for (place, block) in code.blocks.iter().enumerate() {
        starts.push(assembler.words.len());
        block.steps.iter().for_each(|step| assembler.step(step));
        let onward = match &block.exit {
            Exit::Stop(why) => {
                assembler.stop(*why);
                continue;
            }
            Exit::Jump(edge) => edge,
            Exit::Branch { mask, any, none } => {
                let when = any.target != place + 1;
                let (taken, onward) = if when { (any, none) } else { (none, any) };
                branches
                    .push((assembler.transfer(control::branch(code.wave, when), &[slots.offsets[*mask], 0]), taken));
                onward
            }
        };
        assembler.copy_all(assembler.copies(onward));
        if onward.target != place + 1 {
            jumps.push((assembler.transfer(control::jump(), &[0]), onward.target));
        }
    }
    for (mut operand, edge) in branches {
        let copies = assembler.copies(edge);
        if !copies.is_empty() {
            assembler.aim(operand, assembler.words.len());
            assembler.copy_all(copies);
            operand = assembler.transfer(control::jump(), &[0]);
        }
        jumps.push((operand, edge.target));
    }
    jumps.into_iter().for_each(|(operand, block)| assembler.aim(operand, starts[block]));
    assembler.words.into()
}

#[derive(Clone, Copy)]
struct Place {
    offset: u32,
    class: Class,
}

#[derive(Clone, Copy)]
struct Move {
    to: Place,
    from: Place,
}

struct Assembler<'a> {
    code: &'a Code,
    slots: &'a Slots,
    words: Vec<u32>,
    steps_since_return: usize,
}

impl<'a> Assembler<'a> {
    fn new(code: &'a Code, slots: &'a Slots) -> Self {
        Self { code, slots, words: Vec::new(), steps_since_return: 0 }
    }

    /// Adds a step that returns to the interpreter's loop, and gives the place of its last operand.
    fn transfer(&mut self, handler: Handler, operands: &[u32]) -> usize {
        handler.encode(operands.iter().copied(), &mut self.words);
        self.steps_since_return = 0;
        self.words.len() - 1
    }

    fn aim(&mut self, operand: usize, target: usize) {
        self.words[operand] = target.wrapping_sub(operand) as u32;
    }

    fn stop(&mut self, why: Stop) {
        self.transfer(control::stop(why), &[]);
    }

    fn encode(&mut self, handler: Handler, operands: impl ExactSizeIterator<Item = u32>) {
        if self.steps_since_return == control::STEPS_PER_RETURN {
            let operand = self.transfer(control::jump(), &[0]);
            self.aim(operand, self.words.len());
        }
        handler.encode(operands, &mut self.words);
        self.steps_since_return += 1;
    }

    fn step(&mut self, step: &Step) {
        let offsets = &self.slots.offsets;
        let rows = if matches!(step.kind, Kind::Scalar | Kind::Once) { 1 } else { self.code.rows() };
        for row in 0..rows {
            let operands = step.operands.iter().map(|operand| offsets[operand.register] + row * operand.stride);
            self.encode(step.handler, operands);
        }
    }

    fn copies(&self, edge: &Edge) -> Vec<Move> {
        let place = |register| Place { offset: self.slots.offsets[register], class: self.code.classes[register] };
        let pairs = self.code.blocks[edge.target].phis.iter().zip(&edge.sources);
        let moves = pairs.map(|(&phi, &source)| Move { to: place(phi), from: place(source) });
        moves.filter(|copy| copy.to.offset != copy.from.offset).collect()
    }

    fn copy(&mut self, Move { to, from }: Move) {
        let (handler, rows) = match (from.class.lane_type(), to.class.lane_type()) {
            (_, None) => (lanewise::copy_scalar(), 1),
            (None, Some(ty)) => (lanewise::splat(ty), self.code.rows()),
            (Some(_), Some(ty)) => (lanewise::copy_row(ty), self.code.rows()),
        };
        for row in 0..rows {
            self.encode(handler, [from, to].map(|place| place.offset + row * place.class.row_bytes()).into_iter());
        }
    }

    /// Makes the copies as if all at once: each waits until its destination has been read.
    fn copy_all(&mut self, copies: Vec<Move>) {
        let mut readers = FxHashMap::<u32, u32>::default();
        copies.iter().for_each(|copy| *readers.entry(copy.from.offset).or_default() += 1);
        let (mut ready, blocked): (Vec<Move>, Vec<Move>) =
            copies.into_iter().partition(|copy| !readers.contains_key(&copy.to.offset));
        let mut waiting: FxHashMap<u32, Move> = blocked.iter().map(|&copy| (copy.to.offset, copy)).collect();
        while let Some(copy) = ready.pop() {
            self.copy(copy);
            let left = readers.entry(copy.from.offset).and_modify(|left| *left -= 1).or_default();
            ready.extend((*left == 0).then(|| waiting.remove(&copy.from.offset)).flatten());
        }
        // Only cycles are left. Each is broken by setting one value aside.
        for first in blocked {
            let Some(mut copy) = waiting.remove(&first.to.offset) else { continue };
            let spare = Place { offset: self.slots.spare, ..first.to };
            self.copy(Move { to: spare, from: first.to });
            while let Some(next) = waiting.remove(&copy.from.offset) {
                self.copy(copy);
                copy = next;
            }
            self.copy(Move { from: spare, ..copy });
        }
    }
}
