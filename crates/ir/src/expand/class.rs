//! Which kind of float a value is.

use crate::{Build, Type, Value};

/// For each class of magnitude from zero up, its bits in the mask: if positive, and if negative.
const CLASS_BITS: [[u32; 2]; 6] = [[6, 5], [7, 4], [8, 3], [9, 2], [0, 0], [1, 1]];

pub(super) fn is_in_classes(b: &impl Build, x: Value, mask: Value) -> Value {
    let sign = b.ty(x).sign_bit();
    let least_normal: u64 = match b.ty(x) {
        Type::B64 => 1 << 52,
        Type::B32 => 1 << 23,
        _ => 1 << 10,
    };
    let infinity = sign - least_normal;
    let starts = [0, 1, least_normal, infinity, infinity + 1, infinity + least_normal / 2, sign];
    let (magnitude, is_below) = (b.fabs(x), |bits, limit| b.lt_u(bits, b.like(x, limit)));
    let Some(mask) = b.constant_of(mask) else {
        let negative = b.lt_s(x, b.like(x, 0));
        let bit = |class: usize| b.select(negative, b.u32(CLASS_BITS[class][1]), b.u32(CLASS_BITS[class][0]));
        let lower = |above, class: usize| b.select(is_below(magnitude, starts[class + 1]), bit(class), above);
        return b.ne(b.and(b.shr_u(mask, (0..5).rev().fold(bit(5), lower)), b.u32(1)), b.u32(0));
    };
    // Classes that are neighbours in magnitude, and wanted with the same signs, are one range of integers.
    let signs = CLASS_BITS.map(|bits| bits.map(|bit| mask >> bit & 1 == 1));
    let mut class = 0;
    let ranges = signs.chunk_by(|one, other| one == other).filter_map(|run| {
        let (start, end) = (starts[class], starts[class + run.len()]);
        class += run.len();
        let (bits, base) = match run[0] {
            [true, true] => (magnitude, start),
            [true, false] => (x, start),
            [false, true] => (x, start + sign),
            [false, false] => return None,
        };
        Some(match end - start {
            1 => b.eq(bits, b.like(x, base)),
            length => is_below(b.sub(bits, b.like(x, base)), length),
        })
    });
    ranges.reduce(|one, other| b.or(one, other)).unwrap_or_else(|| b.bool(false))
}
