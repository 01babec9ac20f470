//! Accesses that touch no memory: those of no lane, and reads of the argument block and the dispatch packet.

use super::Simplifier;
use crate::{Binary, Build, Dimension, Input, Op, Space, Type, Value};

impl Simplifier {
    pub(super) fn access(&self, op: Op, ty: Type, args: &[Value]) -> Option<Value> {
        if op.space().is_some() && self.constant_of(args[0]) == Some(0) && !matches!(ty, Type::Words(_)) {
            return Some(self.constant(if ty == Type::Void { Type::B32 } else { ty }, 0));
        }
        match op {
            Op::Load(access) if ty == Type::B32 && access.space == Space::Global => {
                self.launch_bytes(args[1], 0, access.bytes)
            }
            _ => None,
        }
    }

    pub(super) fn loaded_word(&self, loaded: Value, word: u8) -> Option<Value> {
        let inst = self.function()[loaded].clone();
        match inst.op {
            Op::Load(_) if self.constant_of(inst.args[0]) == Some(0) => Some(self.u32(0)),
            Op::Load(access) if access.space == Space::Global => {
                self.launch_bytes(inst.args[1], 4 * u32::from(word), 4)
            }
            _ => None,
        }
    }

    fn launch_bytes(&self, address: Value, skip: u32, bytes: u8) -> Option<Value> {
        let (base, offset) = self.with_constant(address, Binary::Add).unwrap_or((address, 0));
        let offset =
            u32::try_from(offset).ok()?.checked_add(skip).filter(|offset| offset % 4 + u32::from(bytes) <= 4)?;
        let size = |axis| self.input(Input::GroupSize(axis));
        let word = match (self.op(base), offset & !3) {
            (Op::Input(Input::ArgumentAddress), start) => self.push(Op::Argument(start), Type::B32, &[]),
            (Op::Input(Input::PacketAddress), 4) => {
                self.or(size(Dimension::X), self.shl(size(Dimension::Y), self.u32(16)))
            }
            (Op::Input(Input::PacketAddress), 8) => size(Dimension::Z),
            _ => return None,
        };
        Some(self.and(self.shr_u(word, self.u32(offset % 4 * 8)), self.u32(u32::MAX >> (32 - 8 * u32::from(bytes)))))
    }
}
