//! The operands of a vector ALU instruction, with every modifier that any encoding can put on them.

use std::ops::Deref;

use anyhip_ir::{Build, Type, Value};

use super::dpp::Dpp;
use crate::{
    error::{Problem, Result},
    kind::Kind,
    step::Step,
    syntax::{List, Modifier, Operand, Place, Register},
};

/// The selectors of SDWA, and what becomes of the rest of its destination.
const WHOLE_WORD: u32 = 6;
const SIGN_EXTEND: u32 = 1;
const PRESERVE: u32 = 2;

/// The offset and the width of the bits that an SDWA selector names.
fn selected_bits(selector: u32) -> (u32, u32) {
    if selector < 4 { (8 * selector, 8) } else { (16 * (selector & 1), 16) }
}

pub struct Lanes<'a> {
    step: &'a Step<'a>,
    /// The number of the operand that is source 0.
    first: usize,
    dpp: Option<Dpp>,
}

impl<'a> Deref for Lanes<'a> {
    type Target = Step<'a>;

    fn deref(&self) -> &Step<'a> {
        self.step
    }
}

impl<'a> Lanes<'a> {
    /// The sources follow this many destinations.
    pub fn new(step: &'a Step<'a>, destinations: usize) -> Self {
        Self { step, first: destinations, dpp: Dpp::of(step) }
    }

    /// Whether it is the scalar form of an instruction, whose result goes to scalar registers or SCC.
    pub fn is_scalar(&self) -> bool {
        self.name().starts_with("s_") || self.name().starts_with("v_s_")
    }

    /// The lanes that are written.
    pub fn mask(&self) -> Value {
        self.dpp.as_ref().map_or_else(|| self.exec(), |dpp| dpp.written)
    }

    /// The number of a source's operand. The destination stands in for one that is not listed.
    fn position(&self, source: usize) -> usize {
        if self.first + source == self.operand_count() { 0 } else { self.first + source }
    }

    /// The first register, if gfx9's indexing mode applies to it. The destination counts as source 3.
    fn indexed(&self, source: usize, operand: Operand) -> Result<Option<Register>> {
        match (self.mode.get().indexed.unwrap_or(0) >> source & 1, operand.place) {
            (1, Place::Registers(first, 1)) if (Register::V0..Register::A0).contains(&first) => Ok(Some(first)),
            (1, Place::Registers(first, _)) if !first.is_scalar() => Err(Problem::Feature("indexing this operand")),
            _ => Ok(None),
        }
    }

    fn index(&self) -> Value {
        self.field(self.get(Register::M0), 0, 8)
    }

    /// The whole register or constant, after indexing and DPP. The caller applies the operand's modifiers.
    pub fn whole(&self, source: usize, kind: Kind) -> Result<(Value, Operand)> {
        let position = self.position(source);
        let operand = self.modified_operand(position)?;
        let bits = match self.indexed(source, operand)? {
            Some(first) if kind.ty() != Type::B64 => self.get_relative(first, self.index()),
            _ => self.fetch(position, operand.place, kind)?,
        };
        Ok((self.dpp.as_ref().filter(|_| source == 0).map_or(bits, |dpp| dpp.apply(self, bits)), operand))
    }

    /// The whole register or constant, which must have no modifiers of its own.
    pub fn plain(&self, source: usize, kind: Kind) -> Result<Value> {
        self.operand(self.position(source))?;
        Ok(self.whole(source, kind)?.0)
    }

    pub fn with_sign(&self, x: Value, operand: Operand) -> Value {
        let x = if operand.absolute { self.fabs(x) } else { x };
        if operand.negate { self.fneg(x) } else { x }
    }

    pub fn flushed(&self, x: Value, kind: Kind) -> Value {
        if kind.is_float() && self.mode.get().flushes_operands(kind.ty()) { self.flush(x) } else { x }
    }

    pub fn source(&self, source: usize, kind: Kind) -> Result<Value> {
        Ok(self.flushed(self.unflushed_source(source, kind)?, kind))
    }

    pub fn unflushed_source(&self, source: usize, kind: Kind) -> Result<Value> {
        let (mut bits, operand) = self.whole(source, kind)?;
        let selector = [Modifier::Src0Sel, Modifier::Src1Sel].get(source).and_then(|&name| self.modifier(name));
        match selector {
            Some(WHOLE_WORD) => {}
            Some(selector) => {
                let (offset, width) = selected_bits(selector);
                bits = self.extended_field(bits, offset, width, operand.sign_extend);
            }
            None if operand.sign_extend => return Err(Problem::Operand(self.position(source))),
            None => {}
        }
        if kind.ty() == Type::B16 || operand.high {
            let selects = self.list(Modifier::OpSel);
            let selected =
                if self.position(source) < self.first { selects.last_is_set() } else { selects.is_set(source) };
            bits = self.zero_extend(kind.ty(), self.half(bits, operand.high || selected));
        }
        Ok(self.with_sign(bits, operand))
    }

    /// What the low or the high half of a packed instruction reads.
    pub fn packed_source(&self, source: usize, kind: Kind, high: bool) -> Result<Value> {
        let pair = match self.operand(self.position(source))?.place {
            _ if kind.ty() == Type::B16 => self.plain(source, kind)?,
            Place::Float(_) => self.zero_extend(Type::B64, self.plain(source, kind)?),
            _ => self.plain(source, Kind::U64)?,
        };
        let (selected, negated) = match high {
            false => (self.list(Modifier::OpSel).is_set(source), Modifier::NegLo),
            true => (self.modifier(Modifier::OpSelHi).is_none_or(|list| List(list).is_set(source)), Modifier::NegHi),
        };
        let x = self.half(pair, selected);
        Ok(self.flushed(if self.list(negated).is_set(source) { self.fneg(x) } else { x }, kind))
    }

    /// Each lane's bit of a scalar source, or of VCC if it is not listed.
    pub fn condition(&self, source: usize) -> Result<Value> {
        if self.position(source) < self.first { Ok(self.vcc()) } else { self.read_mask(self.position(source)) }
    }

    /// Applies the output modifiers and the denormal mode to a float result.
    pub fn finish(&self, kind: Kind, mut x: Value) -> Value {
        if !kind.is_float() {
            return x;
        }
        let mode = self.mode.get();
        let factor = self.modifier(Modifier::Mul).map(f64::from).or(self.modifier(Modifier::Div).map(|_| 0.5));
        let factor = factor.filter(|_| mode.scales_results(kind.ty()));
        if let Some(factor) = factor {
            x = self.fmul(x, self.float_like(x, factor));
        }
        if mode.flushes_results(kind.ty()) {
            x = self.flush(x);
        }
        if factor.is_some() {
            // Scaling also turns -0 into +0.
            x = self.fadd(x, self.like(x, 0));
        }
        // AMD's own tests expect 14 from a saturating `amd_mixed_dot` of halves.
        if self.flag(Modifier::Clamp) && self.name() != "v_dot2_f32_f16" {
            let clamped = self.fmin(self.fmax(x, self.like(x, 0)), self.float_like(x, 1.0));
            x = if mode.clamps_nan_to_zero() { clamped } else { self.select(self.either_is_nan(x, x), x, clamped) };
        }
        x
    }

    pub fn write(&self, kind: Kind, value: Value) -> Result<()> {
        let value = self.finish(kind, value);
        if self.is_scalar() {
            return self.write_scalar(0, value);
        }
        if let Some(selector) = self.modifier(Modifier::DstSel) {
            return self.write_selected(selector, self.resize(Type::B32, value));
        }
        if kind.ty() != Type::B16 {
            return self.write_words(&self.split(value));
        }
        let high = self.list(Modifier::OpSel).last_is_set() | self.operand(0)?.high;
        // gfx9 keeps the other half only in the instructions that it added to gfx8's, and in multiply-adds.
        let from_gfx8 =
            self.instruction.has_short_form && self.name() != "v_mac_f16" || self.name().contains("_legacy_");
        let clears = self.family.generation() == 9 && from_gfx8;
        if clears && !high { self.write_words(&self.split(value)) } else { self.write_half(high, value) }
    }

    fn write_selected(&self, selector: u32, value: Value) -> Result<()> {
        let (offset, width) = selected_bits(selector);
        self.write_words(&[match (selector, self.value_of(Modifier::DstUnused)) {
            (WHOLE_WORD, _) => value,
            (_, PRESERVE) => self.with_field(self.old()?, offset, width, value),
            (_, unused) => self.shl_by(self.extended_field(value, 0, width, unused == SIGN_EXTEND), offset),
        }])
    }

    /// What the destination holds so far.
    pub fn old(&self) -> Result<Value> {
        Ok(match self.indexed(3, self.operand(0)?)? {
            Some(first) => self.get_relative(first, self.index()),
            None => self.latest(self.destination(0, 1, false)?),
        })
    }

    pub fn write_half(&self, high: bool, value: Value) -> Result<()> {
        self.write_words(&[self.with_half(self.old()?, high, value)])
    }

    pub fn write_words(&self, words: &[Value]) -> Result<()> {
        match self.indexed(3, self.operand(0)?)? {
            Some(first) => self.set_relative(first, self.index(), self.mask(), words[0]),
            None => self.write_vectors(0, self.mask(), words)?,
        }
        Ok(())
    }

    /// A bit for each lane, which is 0 in those that are not written.
    pub fn bits_of(&self, condition: Value) -> Value {
        self.ballot(self.and(self.mask(), condition))
    }

    /// Writes the second destination, which is a carry or a flag for each lane.
    pub fn write_flags(&self, condition: Value) -> Result<()> {
        if self.operand(1)?.place == Place::Null { Ok(()) } else { self.write_scalar(1, self.bits_of(condition)) }
    }
}
