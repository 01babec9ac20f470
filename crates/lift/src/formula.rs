//! Instructions whose result is a function of their sources.
//!
//! One formula serves the scalar, vector and packed forms, which the start of the mnemonic tells apart. An instruction
//! that lists one source too few, such as `v_fmac_f32`, takes its destination as the last.

use anyhip_ir::{Build, Type, Value};

use crate::{
    error::Result,
    kind::Kind,
    step::Step,
    syntax::Modifier,
    table::Table,
    vector::Lanes,
    wave::{Wave, Words},
};

pub trait Formula<const N: usize>: Fn(&Wave, [Value; N]) -> Value + Send + Sync + 'static {}
impl<const N: usize, F: Fn(&Wave, [Value; N]) -> Value + Send + Sync + 'static> Formula<N> for F {}

/// The kinds of the result and of the sources, given the last type in the mnemonic.
pub type Signature<const N: usize> = fn(Kind) -> (Kind, [Kind; N]);

/// The signature whose kinds are all the mnemonic's.
pub fn alike<const N: usize>(kind: Kind) -> (Kind, [Kind; N]) {
    (kind, [kind; N])
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Extra {
    None,
    /// The scalar form sets SCC to whether the result is nonzero.
    Tested,
    /// `clamp` limits the exact result to the range of its integer type.
    Saturating,
}

impl Table {
    pub fn formula<const N: usize>(&mut self, names: &str, formula: impl Formula<N>) {
        self.mixed(names, alike, formula);
    }

    pub fn mixed<const N: usize>(&mut self, names: &str, signature: Signature<N>, formula: impl Formula<N>) {
        self.with_extra(names, signature, Extra::None, Box::new(formula));
    }

    /// The scalar forms also set SCC to whether the result is nonzero.
    pub fn tested<const N: usize>(&mut self, names: &str, signature: Signature<N>, formula: impl Formula<N>) {
        self.with_extra(names, signature, Extra::Tested, Box::new(formula));
    }

    /// With `clamp`, the formula is given wider sources, and must then give the exact result.
    pub fn saturating<const N: usize>(&mut self, names: &str, signature: Signature<N>, formula: impl Formula<N>) {
        self.with_extra(names, signature, Extra::Saturating, Box::new(formula));
    }

    fn with_extra<const N: usize>(
        &mut self,
        names: &str,
        signature: Signature<N>,
        extra: Extra,
        formula: Box<dyn Formula<N>>,
    ) {
        self.define(names, move |step| {
            let (result, sources) = signature(step.kind());
            let formula = |values: &[Value]| formula(step, std::array::from_fn(|index| values[index]));
            Application { step, result, sources: &sources, extra, formula: &formula }.translate()
        });
    }
}

struct Application<'a> {
    step: &'a Step<'a>,
    result: Kind,
    sources: &'a [Kind],
    extra: Extra,
    formula: &'a dyn Fn(&[Value]) -> Value,
}

impl Application<'_> {
    fn translate(&self) -> Result<()> {
        let step = self.step;
        let lanes = Lanes::new(step, 1);
        if step.name().starts_with("v_pk_") {
            let half = |high| self.evaluate(|index, kind| lanes.packed_source(index, kind, high));
            let [low, high] = [half(false)?, half(true)?].map(|half| lanes.finish(self.result, half));
            return match self.result.ty() {
                Type::B16 => lanes.write_words(&[step.pack(low, high)]),
                _ => lanes.write_words(&[low, high]),
            };
        }
        let value = self.evaluate(|index, kind| lanes.source(index, kind))?;
        if self.extra == Extra::Tested && lanes.is_scalar() {
            step.set_scc(step.is_nonzero(value));
        }
        lanes.write(self.result, value)
    }

    fn evaluate(&self, source: impl Fn(usize, Kind) -> Result<Value>) -> Result<Value> {
        let step = self.step;
        let values = self.sources.iter().enumerate().map(|(index, &kind)| source(index, kind));
        let values: Words = values.collect::<Result<_>>()?;
        if self.extra != Extra::Saturating || !step.flag(Modifier::Clamp) {
            return Ok((self.formula)(&values));
        }
        let wide = if values.len() == 2 { self.result.ty().doubled() } else { Type::B64 };
        let widened = values.iter().zip(self.sources).map(|(&value, kind)| step.extend(wide, value, kind.is_signed()));
        let exact = (self.formula)(&widened.collect::<Words>());
        Ok(step.truncate(self.result.ty(), step.saturate(exact, self.result.range())))
    }
}
