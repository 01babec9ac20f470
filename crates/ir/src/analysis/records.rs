//! Finds stores that fill in the fields of a record, one record for each lane.
//!
//! Lanes have the same record or separate ones, so no two of these stores write one byte, and their order is free.

use rustc_hash::FxHashSet;

use super::Uniformity;
use crate::{Binary, Convert, Function, Op, Type, Value};

/// How deep an address is taken apart.
const DEPTH: u32 = 6;

/// The stores that go on with the record of the access before them in their block.
pub fn later_fields(function: &Function) -> FxHashSet<Value> {
    let uniformity = Uniformity::new(function);
    let mut found = FxHashSet::default();
    for block in function.blocks.values() {
        let (mut record, mut fields) = (None, Vec::<(i64, i64)>::new());
        for &value in block.body.iter().filter(|&&it| !function[it].op.is_pure()) {
            let inst = &function[value];
            let Op::Store(access @ crate::Access { coherent: false, .. }) = inst.op else {
                record = None;
                continue;
            };
            let (base, offset) = function.split_offset(inst.args[1]);
            let start = function[base].ty.signed(offset);
            let (end, size) = (start.saturating_add(access.bytes.into()), stride(function, &uniformity, base, DEPTH));
            let is_beside = |&(from, to): &(i64, i64)| {
                (to <= start || end <= from) && end.max(to).abs_diff(start.min(from)) <= size
            };
            if record.replace((access.space, base)) == record && fields.iter().all(is_beside) {
                found.insert(value);
            } else {
                fields.clear();
            }
            fields.push((start, end));
        }
    }
    found
}

/// The lanes' entries differ by multiples of this.
fn stride(function: &Function, uniformity: &Uniformity, value: Value, depth: u32) -> u64 {
    let inst = &function[value];
    let constant = inst.args.get(1).and_then(|&arg| function.constant(arg));
    let is_narrow = |x: Value| matches!(function[x].op, Op::Convert(Convert::SignExtend | Convert::ZeroExtend));
    match (inst.op, constant) {
        _ if uniformity.is_uniform(value) => 0,
        (Op::Binary(Binary::Add), _) if depth > 0 => {
            let [mut x, mut y] = [0, 1].map(|index| stride(function, uniformity, inst.args[index], depth - 1));
            while y != 0 {
                (x, y) = (y, x % y);
            }
            x
        }
        (Op::Binary(Binary::Shl), Some(count @ ..16)) => 1 << count,
        // Only a power of two survives a product that wraps.
        (Op::Binary(Binary::Mul), Some(size @ 1..0x10000)) if inst.ty == Type::B64 && is_narrow(inst.args[0]) => size,
        (Op::Binary(Binary::Mul), Some(size @ 1..)) => 1 << size.trailing_zeros(),
        _ => 1,
    }
}
