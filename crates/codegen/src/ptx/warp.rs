//! Votes and shuffles. They occur only where the whole warp runs in lockstep.

use anyhip_ir::{Op, Type, Value};

use super::thread::Thread;
use crate::{
    inputs::lane_constants,
    writer::{I1, I32, Operand, Operands},
};

impl Thread<'_> {
    pub fn cross_lane(&self, value: Value) -> Operands {
        let (w, inst) = (self.w, &self.function[value]);
        let uniform = match (inst.op, &inst.args[..]) {
            (Op::Ballot, &[x]) => self.ballot(x),
            (Op::Any, &[x]) => w.intrinsic(I1, "nvvm.vote.any.sync", &[everyone(), self.in_any_own_lane(x)]),
            (Op::ReadLane, &[x, lane]) => self.read_lane(x, self.get(lane, 0)),
            (Op::ReadFirst, &[mask, x]) => {
                let bits = self.ballot(mask);
                self.read_lane(x, w.resize(w.intrinsic(bits.ty, "cttz", &[bits, I1.constant(0)]), 32))
            }
            (Op::Shuffle, &[x, lane]) => return self.lanes_of(value).map(|own| self.shuffle(x, lane, own)).collect(),
            (op, _) => unreachable!("{op:?} crosses no lanes"),
        };
        Operands::from_slice(&[uniform])
    }

    /// Waits for the warp's other threads, and orders their accesses.
    pub fn meet(&self) {
        self.w.void_intrinsic("nvvm.bar.warp.sync", &[everyone()]);
    }

    pub fn in_any_own_lane(&self, x: Value) -> Operand {
        self.lanes_of(x)
            .map(|lane| self.get(x, lane))
            .reduce(|x, y| self.w.binary("or", x, y))
            .expect("a thread has a lane")
    }

    /// What that thread has for `x`. Its number counts modulo 32.
    pub fn of_thread(&self, x: Operand, thread: Operand) -> Operand {
        self.w.intrinsic(I32, "nvvm.shfl.sync.idx.i32", &[everyone(), x, thread, I32.constant(31)])
    }

    fn ballot(&self, x: Value) -> Operand {
        let half = |lane| self.w.intrinsic(I32, "nvvm.vote.ballot.sync", &[everyone(), self.get(x, lane)]);
        self.lanes()
            .map(half)
            .reduce(|low, high| self.arithmetic().apply(Op::Pack, Type::B64, &[low, high]))
            .expect("a thread has a lane")
    }

    /// Picks by whether `lane` is in the upper half of a wave64.
    fn by_half(&self, lane: Operand, of_half: impl Fn(usize) -> Operand) -> Operand {
        match self.lanes().len() {
            1 => of_half(0),
            _ => self.w.select(self.w.nonzero(self.w.with("and", lane, 32)), of_half(1), of_half(0)),
        }
    }

    fn read_lane(&self, x: Value, lane: Operand) -> Operand {
        self.of_thread(self.by_half(lane, |half| self.get(x, half)), lane)
    }

    fn shuffle(&self, x: Value, lane: Value, own: usize) -> Operand {
        let source = self.get(lane, own);
        // Most patterns draw all of one half of a wave64 from one half, which takes one shuffle rather than two.
        let only_half = lane_constants(self.function, lane).and_then(|sources| {
            let mut halves = sources[32 * own..][..32].iter().map(|source| (source / 32 % 2) as usize);
            halves.next().filter(|&first| halves.all(|half| half == first))
        });
        match only_half {
            Some(half) => self.of_thread(self.get(x, half), source),
            None => self.by_half(source, |half| self.of_thread(self.get(x, half), source)),
        }
    }
}

fn everyone() -> Operand {
    I32.constant(u64::MAX)
}
