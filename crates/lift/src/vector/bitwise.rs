//! Moves, logic, shifts and operations on bits and bytes.

use anyhip_ir::{Binary, Build, Type, Unary, Value};

use super::Lanes;
use crate::{formula::alike, kind::Kind::*, syntax::Modifier, table::Table, wave::Wave};

pub fn define(table: &mut Table) {
    moves(table);
    logic(table);
    fields(table);
    counts(table);
}

fn moves(table: &mut Table) {
    table.formula("v_mov_b{16,32,64} s_mov_b{32,64} v_accvgpr_{read,write,mov}_b32", |_, [x]| x);
    table.define("v_cndmask_b{16,32}", |step| {
        let (lanes, kind) = (Lanes::new(step, 1), step.kind());
        lanes.write(kind, step.select(lanes.condition(2)?, lanes.source(1, kind)?, lanes.source(0, kind)?))
    });
    table.define("v_swap_b{16,32}", |step| {
        for (to, from) in [(0, 1), (1, 0)] {
            let (register, value) = (step.destination(to, 1, false)?, step.read(from, step.kind())?);
            let high = step.operand(to)?.high;
            let word = if step.kind() == U16 { step.with_half(step.latest(register), high, value) } else { value };
            step.set_lanes(register, step.exec(), word);
        }
        Ok(())
    });
    table.define("v_pk_mov_b32", |step| {
        // Each source gives one word, so only the selectors of the low half count.
        let lanes = Lanes::new(step, 1);
        step.modifier(Modifier::OpSelHi);
        lanes.write_words(&[lanes.packed_source(0, U32, false)?, lanes.packed_source(1, U32, false)?])
    });
    table.mixed("v_pack_b32_f16", |_| (U32, [F16, F16]), |b, [low, high]| b.pack(low, high));
}

fn logic(table: &mut Table) {
    table.tested("v_not_b{16,32} s_not_b{32,64}", alike, |b, [x]| b.not(x));
    table.formula("v_and_b{16,32}", |b, [x, y]| b.and(x, y));
    table.formula("v_or_b{16,32}", |b, [x, y]| b.or(x, y));
    table.formula("v_xor_b{16,32}", |b, [x, y]| b.xor(x, y));
    table.formula("v_xnor_b32", |b, [x, y]| b.not(b.xor(x, y)));
    table.formula("v_or3_b32", |b, [x, y, z]| b.or(b.or(x, y), z));
    table.formula("v_xor3_b32", |b, [x, y, z]| b.xor(b.xor(x, y), z));
    table.formula("v_and_or_b32", |b, [x, y, z]| b.or(b.and(x, y), z));
    table.formula("v_lshl_or_b32", |b, [x, count, y]| b.or(b.shl(x, count), y));
    table.formula("v_bfi_b32", |b, [mask, x, y]| b.or(b.and(mask, x), b.and(b.not(mask), y)));
    table.define("v_bitop3_b{16,32}", |step| {
        let (lanes, kind) = (Lanes::new(step, 1), step.kind());
        let sources = [lanes.source(0, kind)?, lanes.source(1, kind)?, lanes.source(2, kind)?];
        let result = truth_table(step, step.value_of(Modifier::BitOp3), &sources);
        lanes.write(kind, result.unwrap_or_else(|| step.constant(kind.ty(), 0)))
    });
    table.formula("v_prng_b32", |b, [x]| b.xor(b.shl_by(x, 1), b.or_zero(b.is_negative(x), b.u32(197))));

    for (name, op) in [("lshlrev_b", Binary::Shl), ("lshrrev_b", Binary::ShrU), ("ashrrev_i", Binary::ShrS)] {
        table.mixed(
            &format!("v_{name}{{16,32,64}} v_pk_{name}16"),
            |kind| (kind, [if kind.ty() == Type::B16 { U16 } else { U32 }, kind]),
            move |b, [count, x]| b.binary(op, x, b.zero_extend(b.ty(x), count)),
        );
    }
}

/// The function whose value is bit `n` of `table` where the sources' bits spell `n`. `None` stands for zero.
fn truth_table(b: &Wave, table: u32, sources: &[Value]) -> Option<Value> {
    let (&first, rest) = sources.split_first()?;
    let all = (1 << (1 << rest.len())) - 1;
    let (if_clear, if_set) = (table & all, table >> (1 << rest.len()) & all);
    let part = |table| if table == all { Some(b.like(first, u64::MAX)) } else { truth_table(b, table, rest) };
    let change = match if_clear ^ if_set {
        flips if flips == all => Some(first),
        flips => part(flips).map(|flips| b.and(first, flips)),
    };
    [part(if_clear), change].into_iter().flatten().reduce(|x, y| b.xor(x, y))
}

fn fields(table: &mut Table) {
    for (name, signed) in [("v_bfe_u32", false), ("v_bfe_i32", true)] {
        table.formula(name, move |b, [x, offset, width]| {
            b.variable_field(x, b.and_with(offset, 31), b.and_with(width, 31), signed)
        });
    }
    for (names, ty) in [("{v,s}_bfm_b32", Type::B32), ("s_bfm_b64", Type::B64)] {
        table.mixed(
            names,
            |kind| (kind, [U32, U32]),
            move |b, [width, offset]| {
                b.shl(b.plus(b.shl(b.constant(ty, 1), b.zero_extend(ty, width)), -1), b.zero_extend(ty, offset))
            },
        );
    }
    table.formula("v_alignbit_b32", |b, [high, low, count]| funnel(b, high, low, b.and_with(count, 31)));
    table.formula("v_alignbyte_b32", |b, [high, low, count]| funnel(b, high, low, b.shl_by(b.and_with(count, 3), 3)));
    table.formula("v_perm_b32", |b, [high, low, selectors]| match b.constant_of(selectors) {
        Some(selectors) => fixed_bytes(b, [low, high], (selectors as u32).to_le_bytes()),
        None => chosen_bytes(b, [low, high], selectors),
    });
    table.formula("v_bfrev_b32 s_brev_b{32,64}", |b, [x]| b.unary(Unary::ReverseBits, x));
}

/// The 32 bits of `high:low` from bit `count` up, for a count below 32.
fn funnel(b: &Wave, high: Value, low: Value, count: Value) -> Value {
    match b.constant_of(count) {
        Some(0) => low,
        Some(count) => b.or(b.shl_by(high, 32 - count as u32), b.shr_by(low, count as u32)),
        None => b.or(b.shl(b.shl_by(high, 1), b.not(count)), b.shr_u(low, count)),
    }
}

/// Selectors 0 to 7 take a byte, 8 to 11 spread the sign of a 16-bit half, 12 gives zeros and the rest give ones.
fn fixed_bytes(b: &Wave, words: [Value; 2], selectors: [u8; 4]) -> Value {
    let mut ones = 0;
    // Bytes that come from one word and move the same distance share a shift and a mask.
    let mut moves: Vec<((Value, i32), u64)> = Vec::new();
    for (selector, to) in selectors.into_iter().zip(0..) {
        let (word, from) = match selector {
            0..8 => (words[usize::from(selector / 4)], i32::from(selector % 4)),
            8..12 => {
                (b.extended_field(words[usize::from(selector / 2 % 2)], 15 + 16 * u32::from(selector % 2), 1, true), to)
            }
            12 => continue,
            _ => {
                ones |= 0xff << (8 * to);
                continue;
            }
        };
        match moves.iter_mut().find(|entry| entry.0 == (word, to - from)) {
            Some(entry) => entry.1 |= 0xff << (8 * to),
            None => moves.push(((word, to - from), 0xff << (8 * to))),
        }
    }
    let parts = moves.into_iter().map(|((word, distance), mask)| {
        let count = 8 * distance.unsigned_abs();
        b.and_with(if distance < 0 { b.shr_by(word, count) } else { b.shl_by(word, count) }, mask)
    });
    parts.chain((ones != 0).then(|| b.u32(ones))).reduce(|x, y| b.or(x, y)).unwrap_or_else(|| b.u32(0))
}

fn chosen_bytes(b: &Wave, [low, high]: [Value; 2], selectors: Value) -> Value {
    let signs = fixed_bytes(b, [low, high], [8, 9, 10, 11]);
    (0..32).step_by(8).fold(b.u32(0), |result, offset| {
        let selector = b.min_u(b.field(selectors, offset, 8), b.u32(15));
        let word = b.pick(&[low, high, signs, b.u32(0xffff_ff00)], b.shr_by(selector, 2));
        b.or(result, b.shl_by(b.and_with(b.shr_u(word, b.shl_by(selector, 3)), 0xff), offset))
    })
}

fn counts(table: &mut Table) {
    let counting = |kind| (U32, [kind]);
    table.formula("v_bcnt_u32_b32", |b, [x, y]| b.add(b.count_ones(x), y));
    let names = "v_{ffbh,clz_i32}_u32 s_clz_i32_u{32,64} s_flbit_i32_b{32,64}";
    table.mixed(names, counting, |b, [x]| b.find_one(Unary::LeadingZeros, x));
    let names = "v_{ffbl,ctz_i32}_b32 s_{ctz,ff1}_i32_b{32,64}";
    table.mixed(names, counting, |b, [x]| b.find_one(Unary::TrailingZeros, x));
    table.mixed("s_ff0_i32_b{32,64}", counting, |b, [x]| b.find_one(Unary::TrailingZeros, b.not(x)));
    table.mixed("v_{ffbh,cls}_i32 s_{flbit,cls}_i32{,_i64}", counting, |b, [x]| {
        b.find_one(Unary::LeadingZeros, b.xor(x, b.shr_s(x, b.like(x, u64::from(b.ty(x).bits()) - 1))))
    });
}
