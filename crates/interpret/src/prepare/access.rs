//! Chooses the steps that touch memory. A probe may stand in for one.

use std::mem::offset_of;

use anyhip_ir::{Access, AtomicOp, Binary, Convert, Op, Space, Type, Value, WaveSize};
use smallvec::SmallVec;

use super::{
    code::{Kind, Operand, Register},
    select::Selector,
};
use crate::{
    frame::{Header, Mask},
    steps::{
        atomic, cross_lane,
        lanewise::{self, Form},
        memory::{self, MAX_BYTES},
        probe::{self, Shape},
        scratch,
    },
};

/// How many additions are looked through for the scalar part of an address.
const FOLDED_ADDITIONS: usize = 2;

/// A scalar plus a value, which is zero-extended if it is narrower.
struct Address {
    base: Register,
    offset: Value,
}

impl Selector<'_> {
    fn add(&mut self, ty: Type, x: Register, y: Register) -> Register {
        if x == self.constant(0) { y } else { self.scalar(lanewise::binary(Binary::Add, ty, Form::Scalars), &[x, y]) }
    }

    /// Takes the scalar additions out of an address, since the step does them for less.
    fn address(&mut self, access: Access, address: Value) -> Address {
        let (mut base, mut offset) = (self.constant(0), address);
        for _ in 0..FOLDED_ADDITIONS {
            let (Op::Binary(Binary::Add), &[x, y]) = (self.function[offset].op, &self.function[offset].args[..]) else {
                break;
            };
            let (scalar, rest) = if self.is_scalar(y) { (y, x) } else { (x, y) };
            if !self.is_scalar(scalar) {
                break;
            }
            (base, offset) = (self.add(access.space.address_type(), base, self.registers[scalar]), rest);
            if self.is_scalar(offset) {
                break;
            }
        }
        let inst = &self.function[offset];
        let narrow = inst.op == Op::Convert(Convert::ZeroExtend) && self.function[inst.args[0]].ty == Type::B32;
        if narrow && !access.coherent && !self.is_scalar(offset) {
            offset = inst.args[0];
        }
        Address { base, offset }
    }

    fn scratch(&mut self) -> Operand {
        self.row_field(offset_of!(Header, scratch), size_of::<*mut u8>())
    }

    /// Adds the steps of a load or store, in pieces that one step can move.
    fn transfer(&mut self, access: Access, args: &[Value], words: &[Operand], store: bool, uniform: bool) {
        let (mask, Address { base, offset }) = (args[0], self.address(access, args[1]));
        let uniform_scratch = access.space == Space::Scratch && self.is_scalar(offset);
        let offsets = if uniform || uniform_scratch { self.operand(offset) } else { self.row(offset) };
        let mask = match self.code.wave {
            WaveSize::W64 if uniform && !self.uniformity.is_uniform(mask) => {
                Operand::whole(self.scalar_of(cross_lane::any(WaveSize::W64), &[mask]))
            }
            _ => self.operand(mask),
        };
        for (words, start) in words.chunks(usize::from(MAX_BYTES) / 4).zip((0..).step_by(MAX_BYTES.into())) {
            let bytes = MAX_BYTES.min(access.bytes - start);
            let start = self.constant(start.into());
            let base = Operand::whole(self.add(access.space.address_type(), start, base));
            let (handler, leading): (_, &[Operand]) = match access.space {
                Space::Global if uniform => (memory::uniform_global_load(bytes), &[mask]),
                Space::Global if access.coherent => (memory::coherent(bytes, store), &[mask]),
                Space::Global => (memory::global(bytes, store, self.function[offset].ty), &[mask]),
                Space::Lds if uniform => (memory::uniform_lds_load(bytes), &[]),
                Space::Lds => (memory::lds(bytes, store), &[mask]),
                Space::Scratch if uniform_scratch => (scratch::uniform(bytes, store), &[self.scratch(), mask]),
                Space::Scratch => (scratch::varying(bytes, store), &[self.scratch(), mask]),
            };
            let operands = [leading, &[base, offsets], words].concat();
            let kind = if uniform { Kind::Once } else { Kind::EachRow };
            self.push(handler, kind, &operands, if store { 0 } else { words.len() }, store);
        }
    }

    /// Gives the first word's register.
    pub(super) fn load(&mut self, value: Value, access: Access) -> Register {
        let uniform = self.uniformity.is_uniform(value);
        let mut words = SmallVec::<[Operand; 4]>::new();
        for _ in 0..access.words() {
            let register = self.new_register(Type::B32, uniform);
            words.push(self.row_of(register, Type::B32));
        }
        self.transfer(access, &self.function[value].args, &words, false, uniform);
        words[0].register
    }

    pub(super) fn store(&mut self, access: Access, args: &[Value]) {
        let access = Access { coherent: access.is_stored_whole(), ..access };
        let words: SmallVec<[Operand; 4]> = args[2..].iter().map(|&word| self.row(word)).collect();
        self.transfer(access, args, &words, true, false);
    }

    pub(super) fn atomic(&mut self, space: Space, op: AtomicOp, ty: Type, args: &[Value]) -> Register {
        let (addresses, operand) = (self.row(args[1]), self.row(args[2]));
        let expected = args.get(3).map_or(operand, |&expected| self.row(expected));
        let result = self.new_register(ty, false);
        let operands = [self.scratch(), self.operand(args[0]), addresses, operand, expected, self.row_of(result, ty)];
        self.push(atomic::atomic(space, op, ty), Kind::EachRow, &operands, 1, true);
        result
    }

    /// Gives the first result's register.
    pub(super) fn probe(&mut self, number: u32, uniform: bool, ty: Type, args: &[Value]) -> Register {
        let (wave, results) = (self.code.wave, ty.bits() as usize / 32);
        let has_addresses = args.get(1).is_some_and(|&arg| self.function[arg].ty == Type::B64);
        let mask_bits = if uniform { wave.lanes() } else { Mask::BITS };
        let shape = Shape { number, uniform, has_addresses, mask_bits: mask_bits as u8, results: results as u8 };
        let (shape, first_lane) = (self.constant(shape.bits()), self.row_field(offset_of!(Header, first_lane), 4));
        let mut operands = vec![Operand::whole(shape), first_lane, self.operand(args[0])];
        operands.extend(args[1..].iter().map(|&arg| if uniform { self.operand(arg) } else { self.row(arg) }));
        let registers: Vec<_> = (0..results).map(|_| self.new_register(Type::B32, uniform)).collect();
        operands.extend(registers.iter().map(|&register| self.row_of(register, Type::B32)));
        let kind = if uniform { Kind::Once } else { Kind::EachRow };
        self.push(probe::probe(operands.len()), kind, &operands, results, true);
        registers.first().copied().unwrap_or(shape)
    }
}
