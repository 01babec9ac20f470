//! Instructions that move data between lanes.

use anyhip_ir::{Build, Unary, Value};

use super::Lanes;
use crate::{
    error::{Problem, Result},
    kind::Kind::U32,
    step::Step,
    syntax::Modifier,
    table::Table,
    wave::Wave,
};

pub fn define(table: &mut Table) {
    single_lanes(table);
    row_permutations(table);
    through_lds(table);
}

/// A source that must be the same in every lane.
fn uniform(step: &Step, index: usize) -> Result<Value> {
    if step.destination(index, 1, false).is_ok() { Err(Problem::Operand(index)) } else { step.read(index, U32) }
}

fn single_lanes(table: &mut Table) {
    table.define("v_readfirstlane_b32", |step| {
        step.write_scalar(0, step.read_first(step.exec(), Lanes::new(step, 1).source(0, U32)?))
    });
    table.define("v_readlane_b32", |step| step.write_scalar(0, step.read_lane(step.read(1, U32)?, uniform(step, 2)?)));
    table.define("v_writelane_b32", |step| {
        let register = step.destination(0, 1, false)?;
        let lane = step.and_with(uniform(step, 2)?, u64::from(step.lanes()) - 1);
        step.set(register, step.write_lane(step.get(register), lane, uniform(step, 1)?));
        Ok(())
    });

    // These count the bits of one half of a mask that belong to lower lanes.
    let lower = |b: &Wave, mask, lane| match b.constant_of(mask) {
        Some(0xffff_ffff) => lane,
        _ => b.count_ones(b.and(mask, b.not(b.shl(b.u32(u32::MAX), lane)))),
    };
    table.formula("v_mbcnt_lo_u32_b32", move |b, [mask, x]| {
        let below = lower(b, mask, b.lane());
        b.add(if b.lanes() == 32 { below } else { b.select(b.is_below(b.lane(), 32), below, b.count_ones(mask)) }, x)
    });
    table.formula("v_mbcnt_hi_u32_b32", move |b, [mask, x]| match b.lanes() {
        32 => x,
        _ => b.add(lower(b, mask, b.plus(b.max_u(b.lane(), b.u32(32)), -32)), x),
    });
}

fn row_permutations(table: &mut Table) {
    for (stem, row) in [("v_permlane16", 0), ("v_permlanex16", 16)] {
        table.define(&format!("{stem}_b32"), move |step| {
            let nibbles = step.pack(uniform(step, 2)?, uniform(step, 3)?);
            permute_row(
                step,
                row,
                match step.constant_of(nibbles) {
                    Some(nibbles) => step.permuted(16, |place| (nibbles >> (4 * place) & 15) as u32),
                    None => step.looked_up(16, nibbles),
                },
            )
        });
        table.define(&format!("{stem}_var_b32"), move |step| {
            permute_row(step, row, step.within_group(16, step.and_with(step.read(2, U32)?, 15)))
        });
    }
    table.define("v_permlane64_b32", |step| {
        let swapped = step.shuffle(step.read(1, U32)?, step.xor(step.lane(), step.u32(32)));
        step.write_vectors(0, if step.lanes() == 64 { step.exec() } else { step.bool(false) }, &[swapped])
    });

    // The odd rows or the upper half of the first operand change places with the others of the second.
    for (name, distance) in [("v_permlane16_swap_b32", 16), ("v_permlane32_swap_b32", 32)] {
        table.define(name, move |step| {
            let from = step.xor(step.lane(), step.u32(distance));
            let even = step.lt_u(step.lane(), from);
            let [fetch_inactive, zero_fill] = [Modifier::Fi, Modifier::BoundCtrl].map(|name| step.flag(name));
            for (to, lanes) in [(0, step.not(even)), (1, even)] {
                let (value, mask) = fetch(step, step.read(1 - to, U32)?, from, fetch_inactive, zero_fill);
                step.write_vectors(to, step.and(mask, lanes), &[value])?;
            }
            Ok(())
        });
    }
}

fn permute_row(step: &Step, row: u32, from: Value) -> Result<()> {
    let from = if row == 0 { from } else { step.xor(from, step.u32(row)) };
    let options = step.list(Modifier::OpSel);
    let (value, mask) = fetch(step, step.read(1, U32)?, from, options.is_set(0), options.is_set(1));
    step.write_vectors(0, mask, &[value])
}

/// What each lane reads, and whether it is written. One whose source is inactive may read it, read zero or be skipped.
fn fetch(b: &Wave, x: Value, from: Value, fetch_inactive: bool, zero_fill: bool) -> (Value, Value) {
    let value = b.shuffle(b.offered(x, fetch_inactive), from);
    (value, if fetch_inactive || zero_fill { b.exec() } else { b.and(b.exec(), b.is_active(from)) })
}

/// These use the crossbar of LDS, and none of its memory.
fn through_lds(table: &mut Table) {
    let gather = |step: &Step, source, from| {
        let (value, mask) = fetch(step, step.read(source, U32)?, from, step.name().contains("_fi_"), true);
        step.write_vectors(0, mask, &[value])
    };
    table.define("ds_bpermute_{,fi_}b32", move |step| gather(step, 2, addressed_lane(step)?));
    table.define("ds_swizzle_b32", move |step| gather(step, 1, swizzle(step, step.value_of(Modifier::Offset))));
    table.define("ds_permute_b32", |step| {
        // One ballot for each bit of the lane number finds the lanes that send to this one. The highest wins.
        let to = addressed_lane(step)?;
        let senders = (0..step.lanes().ilog2()).fold(step.exec_bits(), |senders, bit| {
            let is_set = |lane| step.is_nonzero(step.and_with(lane, 1 << bit));
            let set = step.ballot(is_set(to));
            step.and(senders, step.select(is_set(step.lane()), set, step.not(set)))
        });
        let from = step.sub(step.u32(step.lanes() - 1), step.find_one(Unary::LeadingZeros, senders));
        let value = step.or_zero(step.is_nonzero(senders), step.shuffle(step.read(2, U32)?, from));
        step.write_vectors(0, step.exec(), &[value])
    });
}

fn addressed_lane(step: &Step) -> Result<Value> {
    let lane = step.shr_by(step.plus(step.read(1, U32)?, step.value_of(Modifier::Offset).into()), 2);
    // gfx10 and gfx11 permute each half of a wave of 64 by itself.
    let halves = step.lanes() == 64 && matches!(step.family.generation(), 10 | 11);
    Ok(if halves { step.within_group(32, step.and_with(lane, 31)) } else { lane })
}

/// The lane that each reads. Every pattern stays within 32 lanes.
fn swizzle(b: &Wave, pattern: u32) -> Value {
    let [low, middle, high] = [0, 5, 10].map(|offset| pattern >> offset & 31);
    let keeping = |mask: u32, place| b.or(b.and_with(b.lane(), (mask | 32).into()), place);
    match pattern {
        // Bit reversal, for Fourier transforms.
        0xe000.. => keeping(low, b.shr_by(b.shr_by(b.unary(Unary::ReverseBits, b.lane()), 27), low.count_ones())),
        0xc000.. => {
            let distance = if high & 1 == 1 { -i64::from(middle) } else { middle.into() };
            keeping(low, b.and_with(b.plus(b.lane(), distance), (31 & !low).into()))
        }
        0x8000.. => b.permuted(4, |place| pattern >> (2 * place) & 3),
        _ if (low, middle) == (31, 0) => b.xor(b.lane(), b.u32(high)),
        _ => b.xor(keeping(low, b.u32(middle)), b.u32(high)),
    }
}
