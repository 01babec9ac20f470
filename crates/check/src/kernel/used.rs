//! Which bits of each value can matter. Compilers widen loads, and what they then throw away was never read by the
//! program.

use anyhip_ir::{Binary, Convert, Function, Op, Type, Value, analysis::reverse_postorder};
use cranelift_entity::SecondaryMap;

/// For a value of several words, it has a bit for each byte.
pub struct Used(SecondaryMap<Value, u64>);

impl Used {
    pub fn new(function: &Function) -> Self {
        let mut used = SecondaryMap::<Value, u64>::with_capacity(function.insts.len());
        // With all that enters a phi taken to matter, each value comes after all its users in one backward walk.
        for block in function.blocks.values() {
            let merged = block.phis.iter().flat_map(|&phi| &function[phi].args).copied();
            merged.chain(block.terminator.condition()).for_each(|value| used[value] = u64::MAX);
        }
        for block in reverse_postorder(function).into_iter().rev() {
            for &value in function[block].body.iter().rev() {
                let bits = used[value];
                if bits != 0 || function[value].op.has_effect() {
                    (function[value].args.iter().enumerate())
                        .for_each(|(index, &arg)| used[arg] |= of_operand(function, value, index, bits));
                }
            }
        }
        Self(used)
    }

    /// A bit for each byte of what a load or an atomic gives.
    pub fn bytes(&self, function: &Function, value: Value) -> u64 {
        if matches!(function[value].ty, Type::Words(_)) { self.0[value] } else { bytes_with(self.0[value]) }
    }
}

fn bytes_with(bits: u64) -> u64 {
    bits.to_le_bytes().into_iter().rfold(0, |bytes, byte| bytes << 1 | u64::from(byte != 0))
}

fn of_operand(function: &Function, user: Value, index: usize, bits: u64) -> u64 {
    let inst = &function[user];
    let (width, bits) = (inst.ty.bits().max(1), bits & inst.ty.ones());
    let other = inst.args.get(index ^ 1).and_then(|&other| function.constant(other));
    let shift = other.filter(|_| index == 0).map(|count| count % u64::from(width));
    match (inst.op, shift) {
        (Op::Extract(word), _) => bytes_with(bits) << (4 * word),
        (Op::Binary(Binary::And), _) => bits & other.unwrap_or(u64::MAX),
        (Op::Binary(Binary::Or | Binary::Xor) | Op::Convert(Convert::Truncate | Convert::ZeroExtend), _) => bits,
        (Op::Select, _) if index > 0 => bits,
        (Op::Binary(Binary::Shl), Some(count)) => bits >> count,
        (Op::Binary(Binary::ShrU), Some(count)) => bits << count & inst.ty.ones(),
        (Op::Binary(Binary::ShrS), Some(count)) => bits << count & inst.ty.ones() | inst.ty.sign_bit(),
        (Op::Binary(Binary::Add | Binary::Sub | Binary::Mul), _) => {
            u64::MAX.checked_shr(bits.leading_zeros()).unwrap_or(0)
        }
        (Op::High, _) => bits << width,
        (Op::Pack, _) => bits >> (index as u32 * width / 2) & inst.ty.halved().ones(),
        (Op::Store(access), _) if index >= 2 && access.bytes < 4 => (1 << (8 * access.bytes)) - 1,
        _ => u64::MAX,
    }
}
