//! Addresses as pointers, in the forms that x86's accesses have room for: a base, a scaled index and a displacement.

use anyhip_ir::{Binary, Convert, Op, Space, Type, Value};

use super::{shapes::Shape, values::Emitter};
use crate::writer::{I32, I64, Operand, Operands, PTR, Ty};

/// How many additions are looked through.
const TERMS: usize = 6;

/// Each lane points to `base + index * scale`.
pub struct Scattered {
    base: Operand,
    scale: u32,
    /// Signed, and 32 bits wide if they can be: a gather then takes twice as many.
    pub indices: Operands,
}

impl Scattered {
    /// For one index, or a vector of them.
    pub fn at(&self, e: &Emitter, index: Operand) -> Operand {
        let ty = Ty { lanes: index.ty.lanes, ..PTR };
        e.w.value(ty, format_args!("getelementptr [{} x i8], {}, {index}", self.scale, self.base))
    }
}

impl Emitter<'_> {
    /// An offset into LDS or scratch is signed: a ramp's base may lie before them if its first lanes are inactive.
    fn pointer(&self, space: Space, address: Operand) -> Operand {
        match space {
            Space::Global => self.w.cast("inttoptr", address, Ty { lanes: address.ty.lanes, ..PTR }),
            Space::Lds => self.w.offset(PTR.named("%lds"), address),
            Space::Scratch => self.w.offset(self.scratch, address),
        }
    }

    /// Where each part of a ramp starts. Small constants are added to the pointer, so that they become displacements.
    pub fn starts(&self, space: Space, whole_address: Value) -> Operands {
        let inst = &self.function[whole_address];
        let offset = (inst.op == Op::Binary(Binary::Add) && self.is_at_hand(whole_address))
            .then(|| i16::try_from(inst.ty.signed(self.function.constant(inst.args[1])?)).ok())
            .flatten();
        let address = if offset.is_some() { inst.args[0] } else { whole_address };
        let ramp = self.shapes.ramp(address).expect("the address is a ramp");
        let bases: Operands = self.bases(address, ramp.whole).iter().map(|&x| self.pointer(space, x)).collect();
        let start = |part: usize| {
            let lanes_before = if ramp.whole { part as i64 * i64::from(self.lanes()) } else { 0 };
            self.w.at(bases[part % bases.len()], (lanes_before * ramp.stride + i64::from(offset.unwrap_or(0))) as usize)
        };
        (0..self.part_count()).map(start).collect()
    }

    pub fn scattered(&self, space: Space, address: Value) -> Scattered {
        let w = self.w;
        if space != Space::Global {
            return Scattered { base: self.pointer(space, I32.constant(0)), scale: 1, indices: self.parts(address) };
        }
        let operands = |value: Value, op| {
            (self.function[value].op == op && self.is_at_hand(value)).then(|| &self.function[value].args[..])
        };
        let (mut start, mut index) = (I64.constant(0), address);
        for _ in 0..TERMS {
            let Some(&[x, y]) = operands(index, Op::Binary(Binary::Add)) else { break };
            let Some((uniform, rest)) =
                [(x, y), (y, x)].into_iter().find(|&(x, _)| self.shapes.of(x) == Shape::Uniform)
            else {
                break;
            };
            (start, index) = (w.binary("add", start, self.scalar(uniform)), rest);
        }
        let mut scale = 1;
        if let Some(&[x, count]) = operands(index, Op::Binary(Binary::Shl))
            && let Some(count @ ..=3) = self.function.constant(count)
        {
            (index, scale) = (x, 1 << count);
        }
        let narrow =
            |op| operands(index, Op::Convert(op)).map(|args| args[0]).filter(|&x| self.function[x].ty == Type::B32);
        let indices = match (narrow(Convert::SignExtend), narrow(Convert::ZeroExtend)) {
            (Some(signed), _) => self.parts(signed),
            // An unsigned index is a signed one from the middle of its range.
            (_, Some(unsigned)) => {
                start = w.with("add", start, u64::from(scale) << 31);
                self.parts(unsigned).into_iter().map(|part| w.with("xor", part, 1 << 31)).collect()
            }
            _ => self.parts(index),
        };
        Scattered { base: self.pointer(space, start), scale, indices }
    }
}
