//! One instruction being translated: reading its operands and writing its results.

use std::{cell::Cell, ops::Deref};

use anyhip_ir::{
    Build, Type, Value, eval,
    launch::{LDS_APERTURE, SCRATCH_APERTURE},
};

use crate::{
    decode::Decoded,
    error::{Problem, Result},
    kind::Kind,
    syntax::{Instruction, List, Modifier, Operand, Place, Register, Special},
    wave::{Wave, Words},
};

/// Translates the instruction. Gives the condition or address that decides where the wave goes next, if there is one.
pub fn run(wave: &Wave, decoded: &Decoded) -> Result<Option<Value>> {
    wave.builder.set_origin(decoded.address);
    let mut steering = None;
    for instruction in decoded.instruction.operations() {
        let step = Step {
            wave,
            instruction,
            decoded,
            used_operands: Cell::new(0),
            used_modifiers: Cell::new(0),
            steering: Cell::new(None),
        };
        (instruction.definition.meaning)(&step)?;
        step.check_all_used()?;
        steering = step.steering.get();
    }
    wave.commit();
    wave.refusal.take().map_or(Ok(steering), Err)
}

/// Notes which operands and modifiers the instruction's definition asks for, so that none is ever ignored.
pub struct Step<'a> {
    wave: &'a Wave,
    pub instruction: &'a Instruction,
    pub decoded: &'a Decoded,
    used_operands: Cell<u32>,
    used_modifiers: Cell<u128>,
    steering: Cell<Option<Value>>,
}

impl Deref for Step<'_> {
    type Target = Wave;

    fn deref(&self) -> &Wave {
        self.wave
    }
}

impl Step<'_> {
    fn check_all_used(&self) -> Result<()> {
        let unused = self.used_operands.get().trailing_ones() as usize;
        if unused < self.operand_count() {
            return Err(Problem::Operand(unused));
        }
        let unused =
            self.instruction.modifiers.entries().find(|&(it, _)| self.used_modifiers.get() >> it as u32 & 1 == 0);
        unused.map_or(Ok(()), |(modifier, _)| Err(Problem::Modifier(modifier.name())))
    }

    pub fn name(&self) -> &'static str {
        self.instruction.name()
    }

    /// The last type in the mnemonic.
    pub fn kind(&self) -> Kind {
        self.instruction.definition.kind
    }

    pub fn steer_by(&self, value: Value) {
        self.steering.set(Some(value));
    }

    pub fn modifier(&self, modifier: Modifier) -> Option<u32> {
        self.used_modifiers.set(self.used_modifiers.get() | 1 << modifier as u32);
        self.instruction.modifiers.get(modifier)
    }

    /// Zero if it is absent.
    pub fn value_of(&self, modifier: Modifier) -> u32 {
        self.modifier(modifier).unwrap_or(0)
    }

    pub fn flag(&self, modifier: Modifier) -> bool {
        self.value_of(modifier) != 0
    }

    pub fn list(&self, modifier: Modifier) -> List {
        List(self.value_of(modifier))
    }

    pub fn operand_count(&self) -> usize {
        self.instruction.operands.len()
    }

    /// The caller must apply the operand's own modifiers.
    pub fn modified_operand(&self, index: usize) -> Result<Operand> {
        let operand = *self.instruction.operands.get(index).ok_or(Problem::Operand(index))?;
        self.used_operands.set(self.used_operands.get() | 1 << index);
        Ok(operand)
    }

    pub fn operand(&self, index: usize) -> Result<Operand> {
        Some(self.modified_operand(index)?).filter(|operand| !operand.has_modifiers()).ok_or(Problem::Operand(index))
    }

    /// An operand that is part of the instruction.
    pub fn immediate(&self, index: usize) -> Result<u32> {
        self.operand(index)?;
        self.instruction.number(index).ok_or(Problem::Operand(index))
    }

    /// The first of exactly `count` registers.
    pub fn registers(&self, index: usize, count: usize) -> Result<Register> {
        match self.operand(index)?.place {
            Place::Registers(first, found) if usize::from(found) == count => Ok(first),
            _ => Err(Problem::Operand(index)),
        }
    }

    /// All the bits at `place`, which is that of operand `index`: a `B64` for a kind of 64 bits, else a `B32`.
    pub fn fetch(&self, index: usize, place: Place, kind: Kind) -> Result<Value> {
        let ty = if kind.ty() == Type::B64 { Type::B64 } else { Type::B32 };
        let flag = |condition| Ok(self.zero_extend(ty, condition));
        let aperture = |upper: u32, lower: u32| u64::from(upper) << 32 | u64::from(lower);
        let bits = match place {
            Place::Registers(first, count) if u32::from(count) * 32 == ty.bits() => return Ok(self.get_wide(first, ty)),
            Place::Registers(..) => return Err(Problem::Operand(index)),
            Place::Null => 0,
            Place::Integer(value) => i64::from(value) as u64,
            Place::Float(value) => match kind {
                Kind::F16 => eval::float_bits(Type::B16, value),
                Kind::BF16 => eval::float_bits(Type::B32, value) >> 16,
                _ => eval::float_bits(ty, value),
            },
            Place::Literal(bits) => match kind {
                Kind::F64 => u64::from(bits) << 32,
                Kind::I64 => i64::from(bits as i32) as u64,
                _ => bits.into(),
            },
            Place::Special(Special::Scc) => return flag(self.scc()),
            Place::Special(Special::VccIsZero) => return flag(self.not(self.any(self.vcc()))),
            Place::Special(Special::ExecIsZero) => return flag(self.not(self.any(self.exec()))),
            Place::Special(Special::SharedBase) => aperture(LDS_APERTURE, 0),
            Place::Special(Special::SharedLimit) => aperture(LDS_APERTURE, u32::MAX),
            Place::Special(Special::PrivateBase) => aperture(SCRATCH_APERTURE, 0),
            Place::Special(Special::PrivateLimit) => aperture(SCRATCH_APERTURE, u32::MAX),
        };
        Ok(self.constant(ty, bits))
    }

    /// An operand that has no modifiers.
    pub fn read(&self, index: usize, kind: Kind) -> Result<Value> {
        let operand = self.operand(index)?;
        let bits = self.fetch(index, operand.place, kind)?;
        match (kind.ty(), operand.high) {
            (Type::B16, high) => Ok(self.half(bits, high)),
            (_, false) => Ok(bits),
            (_, true) => Err(Problem::Operand(index)),
        }
    }

    pub fn read_words(&self, index: usize, count: usize) -> Result<Words> {
        let first = self.registers(index, count)?;
        Ok((0..count).map(|word| self.get(first.plus(word))).collect())
    }

    /// Each lane's bit of a scalar operand.
    pub fn read_mask(&self, index: usize) -> Result<Value> {
        Ok(self.lane_bit(self.read(index, if self.lanes() == 64 { Kind::U64 } else { Kind::U32 })?))
    }

    /// Writes a uniform value to scalar registers. One of 16 bits is zero-extended.
    pub fn write_scalar(&self, index: usize, value: Value) -> Result<()> {
        self.write_scalars(index, &self.split(value))
    }

    pub fn write_scalars(&self, index: usize, words: &[Value]) -> Result<()> {
        if self.operand(index)?.place != Place::Null {
            let first = self.destination(index, words.len(), true)?;
            words.iter().enumerate().for_each(|(offset, &word)| self.set(first.plus(offset), word));
        }
        Ok(())
    }

    /// Writes whole vector registers in the lanes of `mask`.
    pub fn write_vectors(&self, index: usize, mask: Value, words: &[Value]) -> Result<()> {
        let first = self.destination(index, words.len(), false)?;
        words.iter().enumerate().for_each(|(offset, &word)| self.set_lanes(first.plus(offset), mask, word));
        Ok(())
    }

    pub fn destination(&self, index: usize, count: usize, scalar: bool) -> Result<Register> {
        Some(self.registers(index, count)?).filter(|first| first.is_scalar() == scalar).ok_or(Problem::Operand(index))
    }
}
