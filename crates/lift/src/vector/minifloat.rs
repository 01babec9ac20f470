//! Conversions to and from bfloat16 and the floats of 8 bits and fewer.

use anyhip_ir::{Build, Compound, Type, Value};

use super::{Lanes, element::Element};
use crate::{
    error::{Problem, Result},
    kind::Kind::{self, *},
    step::Step,
    syntax::Modifier,
    table::Table,
    wave::Words,
};

pub fn define(table: &mut Table) {
    table.mixed("v_cvt_f32_bf16", |_| (F32, [BF16]), |b, [x]| b.widen_bfloat(b.zero_extend(Type::B32, x), false));
    let names = "v_cvt_pk_bf16_f32 v_cvt_sr_bf16_f32 v_cvt_{,pk_}f32_{fp8,bf8} v_cvt_{pk,sr}_{fp8,bf8}_f32
        v_cvt_scalef32_{f16,f32}_{fp8,bf8} v_cvt_scalef32_sr_{fp8,bf8}_{f16,bf16,f32}
        v_cvt_scalef32_pk_{f16,bf16,f32}_{fp8,bf8,fp4} v_cvt_scalef32_pk_{fp8,bf8,fp4}_{f16,bf16,f32}
        v_cvt_scalef32_pk32_{f16,bf16,f32}_{fp6,bf6} v_cvt_scalef32_pk32_{fp6,bf6}_{f16,bf16}";
    table.define(names, |step| Conversion::of(step).ok_or(Problem::Unknown)?.translate(&Lanes::new(step, 1)));
}

/// What a mnemonic says. The operands are the numbers, then any random bits, then any scale.
struct Conversion {
    from: Element,
    to: Element,
    count: usize,
    stochastic: bool,
    /// The small numbers stand for themselves times the power of two in the exponent of an `f32`.
    scaled: bool,
}

impl Conversion {
    fn of(step: &Step) -> Option<Self> {
        let has = |word| step.name().split('_').any(|other| other == word);
        let mut elements = step.name().rsplit('_').map(|name| Element::named(name, step.family, false));
        let count = if has("pk32") { 32 } else { 1 + usize::from(has("pk")) };
        Some(Self {
            from: elements.next()??,
            to: elements.next()??,
            count,
            stochastic: has("sr"),
            scaled: has("scalef32"),
        })
    }

    fn translate(&self, lanes: &Lanes) -> Result<()> {
        let (words, mut next) = self.sources(lanes)?;
        let mut extra = |present: bool, kind| {
            next += usize::from(present);
            present.then(|| lanes.unflushed_source(next - 1, kind)).transpose()
        };
        let random = extra(self.stochastic, U32)?;
        let scale = extra(self.scaled, F32)?.map(|scale| lanes.biased_exponent(scale));
        let results = (0..self.count).map(|index| {
            let x = self.from.read(lanes, &words, index);
            self.to.narrow(lanes, scale.map_or(x, |scale| self.rescale(lanes, x, scale)), random)
        });
        let words = self.to.pack(lanes, results);
        let width = self.to.bits() * self.count as u32;
        match width {
            32.. => lanes.write_words(&words),
            16 => lanes
                .write_half(lanes.list(Modifier::OpSel).last_is_set() | lanes.operand(0)?.high, lanes.low(words[0])),
            _ => lanes.write_words(&[lanes.with_field(lanes.old()?, 8 * chosen_byte(lanes, 2), 8, words[0])]),
        }
    }

    fn rescale(&self, lanes: &Lanes, x: Value, exponent: Value) -> Value {
        let bias = lanes.u32(127);
        let power =
            if self.from.bits() < self.to.bits() { lanes.sub(exponent, bias) } else { lanes.sub(bias, exponent) };
        let scaled = lanes.builder.compound(Compound::Ldexp, &[x, power]);
        lanes.select(lanes.is_below(exponent, 255), scaled, lanes.float_like(x, f64::NAN))
    }

    /// The numbers side by side, and how many operands they came from.
    fn sources(&self, lanes: &Lanes) -> Result<(Words, usize)> {
        if self.from == Element::F32 {
            return Ok(((0..self.count).map(|index| lanes.source(index, F32)).collect::<Result<_>>()?, self.count));
        }
        let kind = if self.from.bits() == 16 { lanes.kind() } else { Kind::U16 };
        let words = match self.from.bits() as usize * self.count {
            8 => Words::from_elem(lanes.shr_by(lanes.source(0, U32)?, 8 * chosen_byte(lanes, 0)), 1),
            16 => lanes.split(lanes.source(0, kind)?),
            32 => Words::from_elem(lanes.plain(0, kind)?, 1),
            _ => lanes.read_words(1, self.from.words(self.count))?,
        };
        Ok((words, 1))
    }
}

/// gfx12 has a modifier for it, and earlier GPUs use two bits of `op_sel`.
fn chosen_byte(step: &Step, first_bit: usize) -> u32 {
    let bits = step.list(Modifier::OpSel);
    step.modifier(Modifier::ByteSel).unwrap_or(bits.get(first_bit) + 2 * bits.get(first_bit + 1)) & 3
}
