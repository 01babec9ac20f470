//! Votes and shuffles across the parts of a wave.

use anyhip_ir::{Op, Value};

use super::{shapes::Shape, values::Emitter};
use crate::{
    inputs::lane_constants,
    writer::{I1, I32, Odds, Operand, Operands, Ty},
};

impl Emitter<'_> {
    pub fn cross_lane(&mut self, value: Value) -> Operands {
        let (w, inst) = (self.w, &self.function[value]);
        let last_lane = u64::from(self.function.wave.lanes() - 1);
        let entry = |x, lane| w.extract(w.concatenate(&self.parts(x)), w.with("and", lane, last_lane));
        let scalar = match (inst.op, &inst.args[..]) {
            (Op::Ballot, &[x]) => self.ballot(x),
            (Op::Any, &[x]) => self.any(x),
            (Op::ReadLane, &[x, lane]) => entry(x, self.scalar(lane)),
            (Op::ReadFirst, &[mask, x]) => {
                let bits = self.ballot(mask);
                entry(x, w.intrinsic(bits.ty, "cttz", &[bits, I1.constant(0)]))
            }
            (Op::LaneBit, &[mask]) => return self.lane_bits(self.scalar(mask)),
            (Op::Shuffle, &[x, _]) if self.shapes.of(value) == Shape::Uniform => self.scalar(x),
            (Op::Shuffle, &[x, lane]) => return self.shuffle(x, lane),
            (op, _) => unreachable!("{op:?} crosses no lanes"),
        };
        Operands::from_slice(&[scalar])
    }

    /// One part's mask as an integer.
    fn part_bits(&self, mask: Operand) -> Operand {
        self.w.cast("bitcast", self.flags(mask), Ty::int(self.lanes()))
    }

    pub fn ballot(&self, mask: Value) -> Operand {
        let (w, ty) = (self.w, Ty::of(self.function.wave.mask_type()));
        if self.shapes.of(mask) == Shape::Uniform {
            return w.select(self.scalar(mask), ty.constant(u64::MAX), ty.constant(0));
        }
        let placed = |(part, start)| w.with("shl", w.resize(self.part_bits(part), ty.bits()), start);
        let parts = self.parts(mask).into_iter().zip((0..).step_by(self.lanes() as usize)).map(placed);
        parts.reduce(|x, y| w.binary("or", x, y)).expect("a wave has parts")
    }

    pub fn any(&self, mask: Value) -> Operand {
        let on_vectors = || Operands::from_slice(&[self.w.nonzero(self.joined(mask, "or"))]);
        if self.shapes.ramp(mask).is_none() {
            return on_vectors()[0];
        }
        let on_scalars = || Operands::from_slice(&[self.joined_bases(mask, "or")]);
        self.w.either(self.holds(mask), Odds::Likely, on_scalars, on_vectors)[0]
    }

    /// Holds only if the mask has every lane, and nearly always then.
    pub fn is_full(&self, mask: Value) -> Operand {
        if self.shapes.ramp(mask).is_some() {
            return self.both(self.holds(mask), self.joined_bases(mask, "and"));
        }
        let bits = self.joined(mask, "and");
        self.w.compare("icmp eq", bits, bits.ty.constant(u64::MAX))
    }

    fn joined(&self, mask: Value, op: &str) -> Operand {
        self.part_bits(self.parts(mask).into_iter().reduce(|x, y| self.w.binary(op, x, y)).expect("a wave has parts"))
    }

    fn joined_bases(&self, mask: Value, op: &str) -> Operand {
        let whole = self.shapes.ramp(mask).is_some_and(|ramp| ramp.whole);
        self.bases(mask, whole).into_iter().reduce(|x, y| self.w.binary(op, x, y)).expect("a ramp has a base")
    }

    fn lane_bits(&self, bits: Operand) -> Operands {
        let w = self.w;
        let own = w.constants(I32, (0..self.lanes()).map(|lane| 1 << lane));
        let part = |part: u64| {
            let shifted = w.splat(w.resize(w.with("lshr", bits, part * u64::from(self.lanes())), 32), self.lanes());
            self.mask(w.compare("icmp eq", w.binary("and", shifted, own), own))
        };
        (0..self.part_count() as u64).map(part).collect()
    }

    fn shuffle(&mut self, x: Value, lane: Value) -> Operands {
        let (w, count) = (self.w, u64::from(self.function.wave.lanes()));
        if let Some(sources) = lane_constants(self.function, lane) {
            let all = w.concatenate(&self.parts(x));
            let part = |sources: &[u64]| w.shuffle(all, all, sources.iter().map(|lane| (lane % count) as u32));
            return sources.chunks(self.lanes() as usize).map(part).collect();
        }
        let table = self.spill(&self.parts(x));
        let part = |lanes: Operand| {
            let pointers = w.offset(table, w.with("shl", w.with("and", lanes, count - 1), 2));
            self.gather(I32, pointers, lanes.ty.ints(1).constant(1))
        };
        self.parts(lane).into_iter().map(part).collect()
    }
}
