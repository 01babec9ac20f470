//! Scalar tests that a guessed pattern holds.
//!
//! Over a run that does not wrap, these operations are monotonic: what holds in the lanes with the least and the
//! greatest offset holds in all.

use anyhip_ir::{Binary, Convert, IntCondition, Op, Value};

use super::{shapes::Pattern, values::Emitter};
use crate::writer::{I1, I64, Operand, Operands};

/// One run of an operand.
#[derive(Clone, Copy)]
struct Term<'a> {
    base: Operand,
    offsets: &'a [i64],
    may_wrap: bool,
}

fn extremes(offsets: impl Iterator<Item = i64>) -> (i64, i64) {
    offsets.fold((0, 0), |(least, most), offset| (least.min(offset), most.max(offset)))
}

/// The least and the most by which a lane of `x` gains on the same lane of `y`.
fn gains(x: Term, y: Term) -> (i64, i64) {
    extremes(x.offsets.iter().zip(y.offsets).map(|(x, y)| x - y))
}

impl Emitter<'_> {
    /// Whether a guess holds, given its operands' bases.
    pub fn test_guess(&self, value: Value, pattern: &Pattern, bases: &[Operands]) -> Operand {
        self.for_all_runs(value, pattern.run, bases, |terms| self.test_run(value, terms))
    }

    /// Whether a guessed ordering has this outcome in every lane: half the tests that it is the same in all.
    pub fn is_ordered(&self, value: Value, outcome: bool) -> Option<Operand> {
        let inst = &self.function[value];
        let Op::Compare(condition) = inst.op else { return None };
        let (signed, strict) = ordering(condition)?;
        let run = self.shapes.pattern(value).filter(Pattern::is_guess)?.run;
        let bases: Vec<Operands> = inst.args.iter().map(|&arg| self.bases(arg, run)).collect();
        let (low, high) = (usize::from(!outcome), usize::from(outcome));
        Some(
            self.for_all_runs(value, run, &bases, |terms| {
                self.is_less(terms[low], terms[high], signed, strict == outcome)
            }),
        )
    }

    fn for_all_runs(&self, value: Value, run: u32, bases: &[Operands], test: impl Fn(&[Term]) -> Operand) -> Operand {
        let args = &self.function[value].args;
        let view =
            |&arg: &Value| (self.shapes.viewed(arg, run).expect("made of patterns"), self.shapes.may_wrap(arg, run));
        let views: Vec<(Pattern, bool)> = args.iter().map(view).collect();
        let own = (0..bases[0].len()).map(|number| {
            let terms = views.iter().zip(bases).map(|((view, may_wrap), bases)| Term {
                base: bases[number],
                offsets: &view.offsets[number * run as usize..][..run as usize],
                may_wrap: *may_wrap,
            });
            test(&terms.collect::<Vec<_>>())
        });
        self.all(args.iter().map(|&arg| self.holds(arg)).chain(own))
    }

    fn test_run(&self, value: Value, terms: &[Term]) -> Operand {
        let w = self.w;
        let is_flat = |term: &Term| term.offsets.iter().all(|&offset| offset == 0);
        if !self.shapes.adds_guess(value) || terms.iter().all(is_flat) {
            return I1.constant(1);
        }
        match self.function[value].op {
            Op::Convert(op) => self.stays_within(terms[0], op == Convert::SignExtend, (true, true)),
            Op::High => {
                let low = Term { base: w.resize(terms[0].base, 32), may_wrap: true, ..terms[0] };
                self.stays_within(low, false, (true, true))
            }
            Op::Select => w.with("xor", terms[0].base, is_flat(&terms[1]).into()),
            // The operand that has offsets must win.
            Op::Binary(op) => {
                let [uneven, flat] = if is_flat(&terms[0]) { [terms[1], terms[0]] } else { [terms[0], terms[1]] };
                let [low, high] =
                    if matches!(op, Binary::MinU | Binary::MinS) { [uneven, flat] } else { [flat, uneven] };
                self.is_less(low, high, matches!(op, Binary::MinS | Binary::MaxS), false)
            }
            Op::Compare(condition) if let Some((signed, strict)) = ordering(condition) => {
                let (x, y) = (terms[0], terms[1]);
                w.binary("or", self.is_less(x, y, signed, strict), self.is_less(y, x, signed, !strict))
            }
            // No lane is equal if the gap lies outside what the lanes gain.
            _ => {
                let (least, most) = gains(terms[0], terms[1]);
                let gap = w.with("sub", w.binary("sub", terms[1].base, terms[0].base), least as u64);
                match most - least {
                    0 => I1.constant(1),
                    range => w.compare("icmp ugt", gap, gap.ty.constant(range as u64)),
                }
            }
        }
    }

    /// Holds only if each lane of `x` is below the same lane of `y`, or no more than it if not `strict`.
    fn is_less(&self, x: Term, y: Term, signed: bool, strict: bool) -> Operand {
        let w = self.w;
        let gain = gains(x, y).1 + i64::from(strict);
        let is_flat = |term: Term| extremes(term.offsets.iter().copied()) == (0, 0);
        if x.base.ty.bits() < 64 {
            // With room to spare, a run that passes a flat one cannot also have wrapped that way.
            let [low, high] = [x, y].map(|term| w.cast(if signed { "sext" } else { "zext" }, term.base, I64));
            let ordered = w.compare("icmp sle", w.with("add", low, gain as u64), high);
            let (x_within, y_within) = ((true, !is_flat(y)), (!is_flat(x), true));
            return self.all([ordered, self.stays_within(x, signed, x_within), self.stays_within(y, signed, y_within)]);
        }
        let ordered = w.compare(if signed { "icmp sle" } else { "icmp ule" }, x.base, y.base);
        let apart = w.compare("icmp uge", w.binary("sub", y.base, x.base), I64.constant(gain as u64));
        self.all([ordered, apart].into_iter().chain([x, y].map(|term| self.stays_within(term, signed, (true, true)))))
    }

    /// Whether a run does not wrap, testing downward, upward or both.
    fn stays_within(&self, term: Term, signed: bool, (down, up): (bool, bool)) -> Operand {
        let (ty, (least, most)) = (term.base.ty, extremes(term.offsets.iter().copied()));
        let bottom = if signed { 1u64 << (ty.bits() - 1) } else { 0 };
        let at_most = |x, y| self.w.compare(if signed { "icmp sle" } else { "icmp ule" }, x, y);
        let low = (term.may_wrap && down && least < 0)
            .then(|| at_most(ty.constant(bottom.wrapping_sub(least as u64)), term.base));
        let high = (term.may_wrap && up && most > 0)
            .then(|| at_most(term.base, ty.constant(bottom.wrapping_sub(1 + most as u64))));
        self.all(low.into_iter().chain(high))
    }
}

/// Whether it is signed, and whether it is strict.
fn ordering(condition: IntCondition) -> Option<(bool, bool)> {
    match condition {
        IntCondition::LtU => Some((false, true)),
        IntCondition::LeU => Some((false, false)),
        IntCondition::LtS => Some((true, true)),
        IntCondition::LeS => Some((true, false)),
        IntCondition::Eq | IntCondition::Ne => None,
    }
}
