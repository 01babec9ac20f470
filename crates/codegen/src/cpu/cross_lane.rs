//! Votes and shuffles across the parts of a wave.

use anyhip_ir::{Binary, Op, Unary, Value};

use super::{Vectors, values::Emitter};
use crate::writer::{I1, I32, Odds, Operand, Operands, Ty};

/// How many levels of a mask's logic are tested apart.
const CONJUNCTS: u32 = 4;

impl Emitter<'_> {
    pub fn cross_lane(&self, value: Value) -> Operands {
        let (w, inst) = (self.w, &self.function[value]);
        let scalar = match (inst.op, &inst.args[..]) {
            (Op::Ballot, &[x]) => self.ballot(x),
            (Op::Any, &[x]) => self.any(x),
            (Op::ReadLane, &[x, lane]) => self.in_lane(x, self.scalar(lane)),
            (Op::ReadFirst, &[mask, x]) => {
                let bits = self.ballot(mask);
                self.in_lane(x, w.intrinsic(bits.ty, "cttz", &[bits, I1.constant(0)]))
            }
            (Op::LaneBit, &[mask]) => return self.lane_bits(self.scalar(mask)),
            (Op::Shuffle, &[x, _]) if self.shapes.is_uniform(value) => self.scalar(x),
            (Op::Shuffle, &[x, lane]) => return self.shuffle(x, lane),
            (op, _) => unreachable!("{op:?} crosses no lanes"),
        };
        Operands::from_slice(&[scalar])
    }

    /// The lane counts modulo the window's size.
    fn in_lane(&self, x: Value, lane: Operand) -> Operand {
        let lane = self.w.with("and", lane, self.part_count() as u64 * u64::from(self.lanes()) - 1);
        self.w.extract(self.w.concatenate(&self.parts(x)), lane)
    }

    /// The entry of the last lane in the mask, or of any if it is empty.
    pub fn in_last_lane(&self, mask: Value, x: Value) -> Operand {
        if self.shapes.is_uniform(x) {
            return self.scalar(x);
        }
        let bits = self.ballot(mask);
        self.in_lane(x, self.w.with("xor", self.w.intrinsic(bits.ty, "ctlz", &[bits, I1.constant(0)]), u64::MAX))
    }

    /// One part's mask as an integer.
    fn part_bits(&self, mask: Operand) -> Operand {
        self.w.cast("bitcast", self.flags(mask), Ty::int(self.lanes()))
    }

    /// A bit for each lane of the window.
    pub fn ballot(&self, mask: Value) -> Operand {
        let (w, ty) = (self.w, Ty::int(self.part_count() as u32 * self.lanes()));
        if self.shapes.is_uniform(mask) {
            return w.select(self.scalar(mask), ty.constant(u64::MAX), ty.constant(0));
        }
        let placed = |(part, start)| w.with("shl", w.resize(self.part_bits(part), ty.bits()), start);
        let parts = self.parts(mask).into_iter().zip((0..).step_by(self.lanes() as usize)).map(placed);
        parts.reduce(|x, y| w.binary("or", x, y)).expect("a wave has parts")
    }

    /// Holds if some lane of the window is in the mask, and only if some lane of the wave is.
    pub fn any(&self, mask: Value) -> Operand {
        let on_vectors = || Operands::from_slice(&[self.w.nonzero(self.joined(mask, "or"))]);
        if self.shapes.pattern(mask).is_none_or(|pattern| !pattern.is_flat()) {
            return on_vectors()[0];
        }
        let known = |outcome: u64| move || Operands::from_elem(I1.constant(outcome), 1);
        if !self.shapes.is_guess(mask) {
            return self.joined_bases(mask, "or");
        }
        let otherwise = || self.w.either(self.is_everywhere(mask, true, CONJUNCTS), Odds::Likely, known(1), on_vectors);
        self.w.either(self.is_everywhere(mask, false, CONJUNCTS), Odds::Even, known(0), otherwise)[0]
    }

    /// Holds only if the mask has every lane of the window, and nearly always then.
    pub fn is_full(&self, mask: Value) -> Operand {
        self.is_everywhere(mask, true, CONJUNCTS)
    }

    /// Holds only if the mask is `outcome` in every lane of the window, and nearly always then.
    fn is_everywhere(&self, mask: Value, outcome: bool, depth: u32) -> Operand {
        let (w, inst) = (self.w, &self.function[mask]);
        if let Some(constants) = self.shapes.constants(mask) {
            return I1.constant(self.part_lanes().flatten().all(|lane| constants[lane] == outcome.into()).into());
        }
        // A guess's operands are always at hand.
        let has_pattern = || self.is_at_hand(mask) && !inst.args.iter().all(|&arg| self.shapes.is_varying(arg));
        let is_open = depth > 0 && (self.shapes.is_guess(mask) || has_pattern());
        let terms = |outcome| inst.args.iter().map(move |&arg| self.is_everywhere(arg, outcome, depth - 1));
        let joining = if outcome { "and" } else { "or" };
        let is_outcome = |x: Operand| w.compare("icmp eq", x, x.ty.constant(if outcome { u64::MAX } else { 0 }));
        match inst.op {
            Op::Unary(Unary::Not) if is_open => self.all(terms(!outcome)),
            Op::Binary(op @ (Binary::And | Binary::Or)) if is_open && (op == Binary::And) == outcome => {
                self.all(terms(outcome))
            }
            Op::Binary(Binary::And | Binary::Or) if is_open && self.shapes.is_guess(mask) => {
                terms(outcome).reduce(|x, y| w.binary("or", x, y)).expect("it has operands")
            }
            _ if self.shapes.is_varying(mask) => is_outcome(self.joined(mask, joining)),
            _ => (self.is_ordered(mask, outcome))
                .unwrap_or_else(|| self.all([self.holds(mask), is_outcome(self.joined_bases(mask, joining))])),
        }
    }

    fn joined(&self, mask: Value, op: &str) -> Operand {
        self.part_bits(self.parts(mask).into_iter().reduce(|x, y| self.w.binary(op, x, y)).expect("a wave has parts"))
    }

    fn joined_bases(&self, mask: Value, op: &str) -> Operand {
        let run = self.shapes.pattern(mask).expect("only patterns have bases").run;
        self.bases(mask, run).into_iter().reduce(|x, y| self.w.binary(op, x, y)).expect("a pattern has a base")
    }

    fn lane_bits(&self, bits: Operand) -> Operands {
        let w = self.w;
        let own = w.constants(I32, (0..self.lanes()).map(|lane| 1 << lane));
        let part = |part: u64| {
            let shifted = w.splat(w.resize(w.with("lshr", bits, part * u64::from(self.lanes())), 32), self.lanes());
            self.mask(w.compare("icmp eq", w.binary("and", shifted, own), own))
        };
        self.window.clone().map(|number| part(number as u64)).collect()
    }

    fn shuffle(&self, x: Value, lane: Value) -> Operands {
        let (w, count) = (self.w, u64::from(self.function.wave.lanes()));
        // LLVM 22 folds a masked load into a shuffle with the same mask, and so moves what the mask had made zero.
        let fenced = |part: Operand| {
            let floats = self.arithmetic().float(part);
            self.arithmetic().bits(w.intrinsic(floats.ty, "arithmetic.fence", &[floats]))
        };
        let (parts, lanes) = (self.parts(x).into_iter().map(fenced).collect::<Operands>(), self.lanes() as usize);
        if let Some(sources) = self.shapes.constants(lane) {
            let all = w.concatenate(&parts);
            let part = |sources: &[u64]| w.shuffle(all, all, sources.iter().map(|lane| (lane % count) as u32));
            return sources.chunks(lanes).map(part).collect();
        }
        self.parts(lane).into_iter().map(|sources| self.permute(&parts, sources)).collect()
    }

    /// Each lane's pick among a power of two of vectors, by the low bits of `sources`.
    fn permute(&self, vectors: &[Operand], sources: Operand) -> Operand {
        let (w, ty) = (self.w, sources.ty);
        match (self.vectors, vectors) {
            (Vectors::Avx2, &[only]) => w.intrinsic(ty, "x86.avx2.permd", &[only, sources]),
            (Vectors::Avx512, &[low, high]) => w.intrinsic(ty, "x86.avx512.vpermi2var.d.512", &[low, sources, high]),
            _ => {
                let (low, high) = vectors.split_at(vectors.len() / 2);
                let is_high = w.nonzero(w.with("and", sources, low.len() as u64 * u64::from(self.lanes())));
                w.select(is_high, self.permute(high, sources), self.permute(low, sources))
            }
        }
    }
}
