//! Integer arithmetic.

use anyhip_ir::{Binary, Build, Compound, Type, Value};

use super::Lanes;
use crate::{
    error::Result,
    formula::alike,
    kind::Kind::*,
    step::Step,
    syntax::{Modifier, Place},
    table::Table,
    wave::Wave,
};

pub fn define(table: &mut Table) {
    sums(table);
    carries(table);
    products(table);
    extremes(table);
    differences(table);
}

fn sums(table: &mut Table) {
    let names = "v_add_{,nc_}{u,i}{16,32} v_pk_add_{u,i}16";
    table.saturating(names, alike, |b, [x, y]| b.add(x, y));
    table.saturating(&names.replace("add", "sub"), alike, |b, [x, y]| b.sub(x, y));
    table.saturating("v_subrev_{u16,u32,nc_u32}", alike, |b, [x, y]| b.sub(y, x));
    table.formula("s_add_nc_u64", |b, [x, y]| b.add(x, y));
    table.formula("s_sub_nc_u64", |b, [x, y]| b.sub(x, y));
    table.formula("v_add3_u32", |b, [x, y, z]| b.add(b.add(x, y), z));
    table.formula("v_xad_u32", |b, [x, y, z]| b.add(b.xor(x, y), z));
    table.formula("v_lshl_add_u32", |b, [x, count, y]| b.add(b.shl(x, count), y));
    table.formula("v_add_lshl_u32", |b, [x, y, count]| b.shl(b.add(x, y), count));
    table.mixed(
        "v_lshl_add_u64",
        |_| (U64, [U64, U32, U64]),
        |b, [x, count, y]| b.add(b.shl(x, b.zero_extend(Type::B64, b.and_with(count, 7))), y),
    );
}

/// The sum or the difference, and the carry or borrow out of it.
pub fn with_carry(b: &Wave, op: Binary, x: Value, y: Value, carry: Option<Value>) -> (Value, Value) {
    let (whole, out) = match op {
        Binary::Add => (Compound::AddWithCarry, Compound::CarryOut),
        _ => (Compound::SubWithBorrow, Compound::BorrowOut),
    };
    let result = carry.map_or_else(|| b.binary(op, x, y), |carry| b.compound(whole, &[x, y, carry]));
    (result, b.compound(out, &[x, y, carry.unwrap_or_else(|| b.bool(false))]))
}

fn carries(table: &mut Table) {
    let forms = [
        ("v_{add_co,addc_co,add_co_ci}_u32", Binary::Add, 0),
        ("v_{sub_co,subb_co,sub_co_ci}_u32", Binary::Sub, 0),
        ("v_{subrev_co,subbrev_co,subrev_co_ci}_u32", Binary::Sub, 1),
    ];
    for (names, op, first) in forms {
        table.define(names, move |step| {
            let lanes = Lanes::new(step, 2);
            let carry = (step.operand_count() == 5).then(|| lanes.condition(2)).transpose()?;
            let (mut result, out) =
                with_carry(step, op, lanes.source(first, U32)?, lanes.source(1 - first, U32)?, carry);
            if step.flag(Modifier::Clamp) {
                result = step.select(out, step.u32(if op == Binary::Add { u32::MAX } else { 0 }), result);
            }
            lanes.write_flags(out)?;
            lanes.write(U32, result)
        });
    }
}

fn products(table: &mut Table) {
    table.formula("v_mul_lo_u{16,32} v_pk_mul_lo_u16 s_mul_{i32,u64}", |b, [x, y]| b.mul(x, y));
    table.formula("{v,s}_mul_hi_u32", |b, [x, y]| b.binary(Binary::MulHighU, x, y));
    table.formula("{v,s}_mul_hi_i32", |b, [x, y]| b.binary(Binary::MulHighS, x, y));
    table.saturating("v_{mad,mad_legacy,pk_mad}_{u,i}16", alike, |b, [x, y, z]| b.add(b.mul(x, y), z));
    for (sign, signed, high) in [('u', false, Binary::MulHighU), ('i', true, Binary::MulHighS)] {
        let short = move |b: &Wave, x| b.extended_field(x, 0, 24, signed);
        let name = |stem, bits| format!("v_{stem}_{sign}32_{sign}{bits}");
        table.saturating(&name("mul", 24), alike, move |b, [x, y]| b.mul(short(b, x), short(b, y)));
        table.formula(&name("mul_hi", 24), move |b, [x, y]| b.binary(high, short(b, x), short(b, y)));
        table.saturating(&name("mad", 24), alike, move |b, [x, y, z]| b.add(b.mul(short(b, x), short(b, y)), z));
        table.saturating(
            &name("mad", 16),
            |half| if half.is_signed() { (I32, [half, half, I32]) } else { (U32, [half, half, U32]) },
            move |b, [x, y, z]| b.add(b.mul(b.extend(b.ty(z), x, signed), b.extend(b.ty(z), y, signed)), z),
        );
    }
    table.define("v_mad_{,co_}{u64_u32,i64_i32}", wide_multiply_add);
}

fn wide_multiply_add(step: &Step) -> Result<()> {
    let lanes = Lanes::new(step, 2);
    let signed = step.kind().is_signed();
    let factor = |index| lanes.source(index, step.kind()).map(|x| step.extend(Type::B64, x, signed));
    let product = step.mul(factor(0)?, factor(1)?);
    let addend = lanes.source(2, if signed { I64 } else { U64 })?;
    let sum = step.add(product, addend);
    if step.operand(1)?.place != Place::Null {
        // The flag is bit 64 of the exact result.
        let carry = step.lt_u(sum, addend);
        lanes.write_flags(if signed { step.xor(carry, step.is_negative(step.xor(product, addend))) } else { carry })?;
    }
    lanes.write(U64, sum)
}

fn extremes(table: &mut Table) {
    for (sign, min, max) in [('u', Binary::MinU, Binary::MaxU), ('i', Binary::MinS, Binary::MaxS)] {
        for (name, op) in [("min", min), ("max", max)] {
            let names = format!("v_{name}_{sign}{{16,32}} v_pk_{name}_{sign}16");
            table.formula(&names, move |b, [x, y]| b.binary(op, x, y));
        }
        let pairs = [
            ("min3", "16,32", min, min),
            ("max3", "16,32", max, max),
            ("minmax", "32", min, max),
            ("maxmin", "32", max, min),
        ];
        for (name, widths, first, second) in pairs {
            let names = format!("v_{name}_{sign}{{{widths}}}");
            table.formula(&names, move |b, [x, y, z]| b.binary(second, b.binary(first, x, y), z));
        }
        table.formula(&format!("v_med3_{sign}{{16,32}}"), move |b, [x, y, z]| {
            b.binary(min, b.binary(max, x, b.binary(min, y, z)), b.binary(max, y, z))
        });
    }
}

/// Sums of absolute differences, and the average of bytes.
fn differences(table: &mut Table) {
    let distance = |b: &Wave, x, y| b.sub(b.max_u(x, y), b.min_u(x, y));
    let forms = [("sad_u8", 8, 0), ("sad_hi_u8", 8, 16), ("sad_u16", 16, 0), ("sad_u32", 32, 0), ("msad_u8", 8, 0)];
    for (name, width, shift) in forms {
        table.saturating(
            &format!("v_{name}"),
            |_| alike(U32),
            move |b, [x, y, z]| {
                (0..32).step_by(width as usize).fold(z, |sum, offset| {
                    let (x, y) = (b.field(x, offset, width), b.field(y, offset, width));
                    let term = b.shl_by(distance(b, x, y), shift);
                    b.add(sum, if name == "msad_u8" { b.or_zero(b.is_nonzero(y), term) } else { term })
                })
            },
        );
    }
    table.formula("v_lerp_u8", |b, [x, y, round_up]| {
        let differing = b.xor(x, y);
        let floor = b.add(b.and(x, y), b.and_with(b.shr_by(differing, 1), 0x7f7f_7f7f));
        b.add(floor, b.and_with(b.and(differing, round_up), 0x0101_0101))
    });
}
