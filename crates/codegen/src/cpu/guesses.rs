//! Scalar tests that a guessed ramp is one.
//!
//! An operand that does not wrap is monotonic over its lanes, so what holds in the first and the last holds in all.

use anyhip_ir::{Binary, Convert, IntCondition, Op, Value};

use super::{shapes::Ramp, values::Emitter};
use crate::writer::{I1, Operand, Operands};

impl Emitter<'_> {
    /// Given that its operands are ramps with the bases `firsts`, whether `value` is the ramp that starts at `base`.
    pub fn test_guess(&self, value: Value, ramp: Ramp, firsts: &[Operand], base: Operand) -> Operand {
        let (w, inst) = (self.w, &self.function[value]);
        let stride = |index: usize| self.shapes.ramp(inst.args[index]).expect("a ramp is made of ramps").stride;
        let length = |stride: i64| (stride * i64::from(self.shapes.span(ramp) - 1)) as u64;
        let lasts =
            || (0..firsts.len()).map(|index| w.with("add", firsts[index], length(stride(index)))).collect::<Operands>();
        let ends_right = || {
            let last = self.arithmetic().apply(inst.op, inst.ty, &lasts());
            w.compare("icmp eq", last, w.with("add", base, length(ramp.stride)))
        };
        let is_monotonic = |signed: bool| {
            let (lasts, order) = (lasts(), if signed { "icmp sle" } else { "icmp ule" });
            let wrapping = (0..firsts.len()).filter(|&index| self.shapes.may_wrap(inst.args[index], ramp.whole));
            wrapping.fold(ends_right(), |all, index| {
                let (first, last) = (firsts[index], lasts[index]);
                self.both(
                    all,
                    if stride(index) > 0 { w.compare(order, first, last) } else { w.compare(order, last, first) },
                )
            })
        };
        match inst.op {
            _ if (0..firsts.len()).all(|index| stride(index) == 0) => I1.constant(1),
            Op::Convert(Convert::ZeroExtend | Convert::SignExtend)
                if self.shapes.may_wrap(inst.args[0], ramp.whole) =>
            {
                ends_right()
            }
            Op::High => ends_right(),
            Op::Select if stride(1) != stride(2) => w.with("xor", firsts[0], (stride(1) == 0).into()),
            Op::Binary(Binary::MinU | Binary::MaxU) | Op::Compare(IntCondition::LtU | IntCondition::LeU) => {
                is_monotonic(false)
            }
            Op::Binary(Binary::MinS | Binary::MaxS) | Op::Compare(IntCondition::LtS | IntCondition::LeS) => {
                is_monotonic(true)
            }
            // No lane is equal if the gap is more than the faster operand gains over the wave.
            Op::Compare(IntCondition::Eq | IntCondition::Ne) => {
                let (slow, fast) = if stride(0) > stride(1) { (1, 0) } else { (0, 1) };
                let gap = w.binary("sub", firsts[slow], firsts[fast]);
                w.compare("icmp ugt", gap, gap.ty.constant(length(stride(fast) - stride(slow))))
            }
            _ => I1.constant(1),
        }
    }
}
