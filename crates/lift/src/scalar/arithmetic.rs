//! Scalar integer and bit operations, and their effect on SCC and EXEC.

use anyhip_ir::{Binary, Build, Compound, IntCondition, Type, Value};

use crate::{
    error::{Problem, Result},
    formula::alike,
    kind::Kind::{self, *},
    step::Step,
    syntax::Register,
    table::Table,
    vector::with_carry,
    wave::Wave,
};

pub fn define(table: &mut Table) {
    moves(table);
    sums(table);
    logic(table);
    bit_fields(table);
}

fn moves(table: &mut Table) {
    table.mixed("s_movk_i32 s_sext_i32_i16 v_cvt_i32_i16", |_| (I32, [I16]), |b, [x]| b.sign_extend(Type::B32, x));
    table.formula("s_sext_i32_i8", |b, [x]| b.extended_field(x, 0, 8, true));
    table.formula("s_cselect_b{32,64} s_cmov_b{32,64}", |b, [x, y]| b.select(b.scc(), x, y));
    table.mixed(
        "s_cmovk_i32",
        |_| (I32, [I16, I32]),
        |b, [x, old]| b.select(b.scc(), b.sign_extend(Type::B32, x), old),
    );
    for (name, x_high, y_high) in [("ll", false, false), ("lh", false, true), ("hl", true, false), ("hh", true, true)] {
        let pack = move |b: &Wave, [x, y]: [Value; 2]| b.pack(b.half(x, x_high), b.half(y, y_high));
        table.mixed(&format!("s_pack_{name}_b32_b16"), |_| alike(U32), pack);
    }

    // M0 is added to the number of a register.
    let reachable = |first: Register, index| match first < Register::VCC {
        true => Ok((first.0..Register::VCC.0).map(Register)),
        false => Err(Problem::Operand(index)),
    };
    table.define("s_movrels_b{32,64}", move |step| {
        let count = step.kind().ty().bits() as usize / 32;
        let file: Vec<_> = reachable(step.registers(1, count)?, 1)?.map(|register| step.get(register)).collect();
        let word = |word: usize| step.pick(&file[word.min(file.len() - 1)..], step.get(Register::M0));
        step.write_scalars(0, &(0..count).map(word).collect::<Vec<_>>())
    });
    table.define("s_movreld_b{32,64}", move |step| {
        let words = step.split(step.read(1, step.kind())?);
        for (register, distance) in reachable(step.registers(0, words.len())?, 0)?.zip(0..) {
            let chosen = step.eq(step.get(Register::M0), step.u32(distance));
            words.iter().enumerate().for_each(|(index, &word)| step.set_lanes(register.plus(index), chosen, word));
        }
        Ok(())
    });
}

/// Defines instructions that compute a result and SCC from two sources.
fn with_scc(
    table: &mut Table,
    names: &str,
    meaning: impl Fn(&Step, Value, Value) -> (Value, Value) + Send + Sync + 'static,
) {
    table.define(names, move |step| {
        let (x, y) = match step.operand_count() {
            2 => (step.read(0, U32)?, step.sign_extend(Type::B32, step.read(1, I16)?)),
            _ => (step.read(1, U32)?, step.read(2, U32)?),
        };
        let (result, scc) = meaning(step, x, y);
        step.set_scc(scc);
        step.write_scalar(0, result)
    });
}

fn sums(table: &mut Table) {
    with_scc(table, "s_add_{,co_}u32", |b, x, y| with_carry(b, Binary::Add, x, y, None));
    with_scc(table, "s_sub_{,co_}u32", |b, x, y| with_carry(b, Binary::Sub, x, y, None));
    with_scc(table, "s_addc_u32 s_add_co_ci_u32", |b, x, y| with_carry(b, Binary::Add, x, y, Some(b.scc())));
    with_scc(table, "s_subb_u32 s_sub_co_ci_u32", |b, x, y| with_carry(b, Binary::Sub, x, y, Some(b.scc())));
    with_scc(table, "s_add{,k}_{,co_}i32", |b, x, y| {
        let sum = b.add(x, y);
        (sum, b.is_negative(b.and(b.xor(x, sum), b.xor(y, sum))))
    });
    with_scc(table, "s_sub_{,co_}i32", |b, x, y| {
        let difference = b.sub(x, y);
        (difference, b.is_negative(b.and(b.xor(x, y), b.xor(x, difference))))
    });
    for count in 1..=4 {
        with_scc(table, &format!("s_lshl{count}_add_u32"), move |b, x, y| {
            let shifted = b.shl_by(x, count);
            let carry = b.compound(Compound::CarryOut, &[shifted, y, b.bool(false)]);
            (b.add(shifted, y), b.or(carry, b.is_nonzero(b.shr_by(x, 32 - count))))
        });
    }
    with_scc(table, "s_min_i32", |b, x, y| (b.min_s(x, y), b.lt_s(x, y)));
    with_scc(table, "s_min_u32", |b, x, y| (b.min_u(x, y), b.lt_u(x, y)));
    for (name, op, condition) in
        [("s_max_i32", Binary::MaxS, IntCondition::LtS), ("s_max_u32", Binary::MaxU, IntCondition::LtU)]
    {
        // The manuals differ on which of two equal sources is the maximum.
        with_scc(table, name, move |b, x, y| {
            let first = if b.family.generation() >= 11 {
                b.not(b.compare(condition, x, y))
            } else {
                b.compare(condition, y, x)
            };
            (b.binary(op, x, y), first)
        });
    }
    let abs = |b: &Wave, x| b.max_s(x, b.sub(b.u32(0), x));
    table.tested("s_abs_i32", alike, move |b, [x]| abs(b, x));
    table.tested("s_absdiff_i32", alike, move |b, [x, y]| abs(b, b.sub(x, y)));
    table.mixed("s_mulk_i32", |_| (I32, [I16, I32]), |b, [k, x]| b.mul(x, b.sign_extend(Type::B32, k)));
}

type Logic = fn(&Wave, Value, Value) -> Value;

fn logic(table: &mut Table) {
    let and_not0: Logic = |b, x, y| b.and(b.not(x), y);
    let and_not1: Logic = |b, x, y| b.and(x, b.not(y));
    let two_sided: [(&str, Logic); 8] = [
        ("and", |b, x, y| b.and(x, y)),
        ("or", |b, x, y| b.or(x, y)),
        ("xor", |b, x, y| b.xor(x, y)),
        ("nand", |b, x, y| b.not(b.and(x, y))),
        ("nor", |b, x, y| b.not(b.or(x, y))),
        ("xnor", |b, x, y| b.not(b.xor(x, y))),
        ("{andn2,and_not1}", and_not1),
        ("{orn2,or_not1}", |b, x, y| b.or(x, b.not(y))),
    ];
    for (name, op) in two_sided {
        table.tested(&format!("s_{name}_b{{32,64}}"), alike, move |b, [x, y]| op(b, x, y));
    }
    let reversed: [(&str, Logic); 2] =
        [("{andn1,and_not0}", and_not0), ("{orn1,or_not0}", |b, x, y| b.or(b.not(x), y))];
    for (name, op) in two_sided.into_iter().chain(reversed) {
        table.define(&format!("s_{name}_saveexec_b{{32,64}}"), move |step| change_exec(step, op, true));
    }
    table.define("s_{andn1,and_not0}_wrexec_b{32,64}", move |step| change_exec(step, and_not0, false));
    table.define("s_{andn2,and_not1}_wrexec_b{32,64}", move |step| change_exec(step, and_not1, false));

    table.tested("s_lshl_b{32,64}", counted, |b, [x, count]| b.shl(x, b.zero_extend(b.ty(x), count)));
    table.tested("s_lshr_b{32,64}", counted, |b, [x, count]| b.shr_u(x, b.zero_extend(b.ty(x), count)));
    table.tested("s_ashr_i{32,64}", counted, |b, [x, count]| b.shr_s(x, b.zero_extend(b.ty(x), count)));
}

/// The second source counts bits of the first.
fn counted(kind: Kind) -> (Kind, [Kind; 2]) {
    (kind, [kind, U32])
}

fn change_exec(step: &Step, op: Logic, saves_old: bool) -> Result<()> {
    let old = step.get_wide(Register::EXEC, step.kind().ty());
    let new = op(step, step.read(1, step.kind())?, old);
    step.set_exec(new);
    step.set_scc(step.is_nonzero(new));
    step.write_scalar(0, if saves_old { old } else { new })
}

fn bit_fields(table: &mut Table) {
    for (names, signed) in [("s_bfe_u{32,64}", false), ("s_bfe_i{32,64}", true)] {
        table.tested(names, counted, move |b, [x, place]| {
            let part = |offset, width| b.zero_extend(b.ty(x), b.field(place, offset, width));
            b.variable_field(x, part(0, b.ty(x).bits().ilog2()), part(16, 7), signed)
        });
    }
    let bit = |b: &Wave, x, index| b.shl(b.like(x, 1), b.zero_extend(b.ty(x), index));
    table.mixed("s_bitset0_b{32,64}", |kind| (kind, [U32, kind]), move |b, [at, x]| b.and(x, b.not(bit(b, x, at))));
    table.mixed("s_bitset1_b{32,64}", |kind| (kind, [U32, kind]), move |b, [at, x]| b.or(x, bit(b, x, at)));
    for (names, set) in [("s_bitcmp0_b{32,64}", false), ("s_bitcmp1_b{32,64}", true)] {
        table.define(names, move |step| {
            let bit = step.bit_at(step.read(0, step.kind())?, step.read(1, U32)?);
            step.set_scc(if set { bit } else { step.not(bit) });
            Ok(())
        });
    }
    table.tested("s_bcnt0_i32_b{32,64}", |kind| (U32, [kind]), |b, [x]| b.count_ones(b.not(x)));
    table.tested("s_bcnt1_i32_b{32,64}", |kind| (U32, [kind]), |b, [x]| b.count_ones(x));

    // Bit 0 of each group of four tells whether any is set.
    let quads = |b: &Wave, x| {
        let pairs = b.or(x, b.shr_by(x, 1));
        b.and_with(b.or(pairs, b.shr_by(pairs, 2)), 0x1111_1111_1111_1111)
    };
    table.tested("s_wqm_b{32,64}", alike, move |b, [x]| b.mul(quads(b, x), b.like(x, 15)));
    table.tested("s_quadmask_b{32,64}", alike, move |b, [x]| {
        let stages = [(3, 0x0303_0303_0303_0303), (6, 0x000f_000f_000f_000f), (12, 0xff_0000_00ff), (24, 0xffff)];
        stages.into_iter().fold(quads(b, x), |x, (count, mask)| b.and_with(b.or(x, b.shr_by(x, count)), mask))
    });
    table.mixed(
        "s_bitreplicate_b64_b32",
        |_| (U64, [U32]),
        |b, [x]| {
            let spread = |x, count: u32| b.and_with(b.or(x, b.shl_by(x, count)), u64::MAX / ((1 << count) + 1));
            b.mul([16, 8, 4, 2, 1].into_iter().fold(b.zero_extend(Type::B64, x), spread), b.u64(3))
        },
    );
}
