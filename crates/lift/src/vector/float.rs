//! Float arithmetic.

use anyhip_ir::{Binary, Build, Compound, Convert, FloatCondition, Type, Unary, Value};

use super::Lanes;
use crate::{
    error::Result,
    kind::Kind::{self, *},
    step::Step,
    syntax::Modifier,
    table::Table,
    wave::Wave,
};

pub fn define(table: &mut Table) {
    arithmetic(table);
    extremes(table);
    parts(table);
    approximations(table);
    division(table);
}

fn arithmetic(table: &mut Table) {
    table.formula("v_add_f{16,32,64} {s,v_pk}_add_f{16,32}", |b, [x, y]| b.fadd(x, y));
    table.formula("{v,s}_sub_f{16,32}", |b, [x, y]| b.fsub(x, y));
    table.formula("v_subrev_f{16,32}", |b, [x, y]| b.fsub(y, x));
    table.formula("v_mul_f{16,32,64} {s,v_pk}_mul_f{16,32}", |b, [x, y]| b.fmul(x, y));
    let names = "v_fma{,c}_f{16,32,64} v_fma{ak,mk}_f{16,32} v_fma_legacy_f16 v_pk_fma_f{16,32} v_pk_fmac_f16
        s_fmac_f{16,32} s_fma{ak,mk}_f32";
    table.formula(names, |b, [x, y, z]| b.fma(x, y, z));
    table.formula("v_ma{d,c,dak,dmk}_f{16,32} v_mad_legacy_f16", |b, [x, y, z]| unfused(b, x, y, z));

    // Direct3D 9's rule: zero times anything is zero.
    let has_zero = |b: &Wave, x, y| {
        let is_zero = |x| b.fcompare(FloatCondition::EQUAL, x, b.u32(0));
        b.or(is_zero(x), is_zero(y))
    };
    table.formula("v_mul_{legacy,dx9_zero}_f32", move |b, [x, y]| b.select(has_zero(b, x, y), b.u32(0), b.fmul(x, y)));
    table
        .formula("v_fma{,c}_{legacy,dx9_zero}_f32", move |b, [x, y, z]| b.select(has_zero(b, x, y), z, b.fma(x, y, z)));
    table.formula("v_ma{d,c}_legacy_f32", move |b, [x, y, z]| {
        b.select(has_zero(b, b.flush(x), b.flush(y)), b.flush(z), unfused(b, x, y, z))
    });

    table.define("v_{fma,mad}_mix{_f32,lo_f16,hi_f16}", mixed_precision);
}

/// Rounds twice, and has no denormals in any mode.
fn unfused(b: &Wave, x: Value, y: Value, z: Value) -> Value {
    b.flush(b.fadd(b.flush(b.fmul(b.flush(x), b.flush(y))), b.flush(z)))
}

/// `op_sel_hi` makes a source an `f16`, and `op_sel` then chooses its half.
fn mixed_precision(step: &Step) -> Result<()> {
    let lanes = Lanes::new(step, 1);
    let source = |index| -> Result<Value> {
        let is_half = step.list(Modifier::OpSelHi).is_set(index);
        Ok(step.resize_float(Type::B32, lanes.source(index, if is_half { F16 } else { F32 })?))
    };
    step.modifier(Modifier::OpSel);
    let (x, y, z) = (source(0)?, source(1)?, source(2)?);
    let sum = if step.name().starts_with("v_fma") { step.fma(x, y, z) } else { unfused(step, x, y, z) };
    match step.kind() {
        F32 => lanes.write(F32, sum),
        _ => lanes.write_half(step.name().contains("mixhi"), lanes.finish(F16, step.resize_float(Type::B16, sum))),
    }
}

fn extremes(table: &mut Table) {
    // A NaN wins IEEE 754-2019's minimum and maximum.
    fn strictly(b: &Wave, op: Binary, x: Value, y: Value) -> Value {
        b.select(b.either_is_nan(x, y), b.like(x, b.format_of(x).quiet_nan()), b.binary(op, x, y))
    }
    for (name, op, other, opposite) in
        [("min", Binary::FMin, "max", Binary::FMax), ("max", Binary::FMax, "min", Binary::FMin)]
    {
        let names = format!("v_{name}_{{,num_}}f{{16,32,64}} v_pk_{name}_{{,num_}}f16 s_{name}_{{,num_}}f{{16,32}}");
        table.formula(&names, move |b, [x, y]| b.binary(op, x, y));
        let names = format!("v_{name}imum_f{{16,32,64}} v_pk_{name}imum_f16 s_{name}imum_f{{16,32}}");
        table.formula(&names, move |b, [x, y]| strictly(b, op, x, y));

        for (stem, second) in [(format!("{name}3"), op), (format!("{name}{other}"), opposite)] {
            let names = format!("v_{stem}_{{,num_}}f{{16,32}}");
            table.formula(&names, move |b, [x, y, z]| b.binary(second, b.binary(op, x, y), z));
        }
        let three = format!("v_{name}imum3_f{{16,32}} v_pk_{name}imum3_f16");
        for (names, second) in [(three, op), (format!("v_{name}imum{other}imum_f{{16,32}}"), opposite)] {
            table.formula(&names, move |b, [x, y, z]| strictly(b, second, strictly(b, op, x, y), z));
        }
    }
    table.formula("v_med3_{,num_}f{16,32}", |b, [x, y, z]| {
        let (lower, upper) = (b.fmin(y, z), b.fmax(y, z));
        // With a NaN it is the least of the others, which the median already is if only `x` is one.
        b.select(b.either_is_nan(y, z), b.fmin(x, lower), b.fmin(b.fmax(x, lower), upper))
    });
}

fn parts(table: &mut Table) {
    for (name, op) in
        [("floor", Unary::Floor), ("ceil", Unary::Ceil), ("trunc", Unary::Trunc), ("rndne", Unary::RoundEven)]
    {
        table.formula(&format!("v_{name}_f{{16,32,64}} s_{name}_f{{16,32}}"), move |b, [x]| b.unary(op, x));
    }
    table.formula("v_fract_f{16,32,64}", |b, [x]| {
        // The difference rounds to 1 for a tiny negative number, and the result stays below that.
        let (fraction, one) = (b.fsub(x, b.unary(Unary::Floor, x)), b.float_like(x, 1.0));
        b.select(b.eq(fraction, one), b.plus(one, -1), fraction)
    });
    table.formula("v_frexp_mant_f{16,32,64}", |b, [x]| b.frexp(x).0);
    table.mixed("v_frexp_exp_i32_f{32,64}", |kind| (I32, [kind]), |b, [x]| b.frexp(x).1);
    table.mixed("v_frexp_exp_i16_f16", |_| (I16, [F16]), |b, [x]| b.low(b.frexp(x).1));
    table.mixed("v_ldexp_f{32,64}", |kind| (kind, [kind, I32]), |b, [x, n]| b.compound(Compound::Ldexp, &[x, n]));
    table.mixed(
        "v_ldexp_f16",
        |_| (F16, [F16, I16]),
        |b, [x, n]| {
            let n = b.saturate(b.sign_extend(Type::B32, n), (-64, 64));
            through_f32(b, x, |x| b.fmul(x, b.shl_by(b.plus(n, 127), 23)))
        },
    );
}

fn through_f32(b: &Wave, x: Value, function: impl FnOnce(Value) -> Value) -> Value {
    if b.ty(x) == Type::B16 { b.resize_float(Type::B16, function(b.resize_float(Type::B32, x))) } else { function(x) }
}

fn approximations(table: &mut Table) {
    let functions = [
        ("v_{,s_}rcp_f{16,32} v_rcp_{f64,iflag_f32}", Compound::Reciprocal),
        ("v_{,s_}rsq_f{16,32} v_rsq_f64", Compound::ReciprocalRoot),
        ("v_{,s_}sqrt_f{16,32}", Compound::Root),
        ("v_{,s_}exp_f{16,32}", Compound::Exp2),
        ("v_{,s_}log_f{16,32}", Compound::Log2),
    ];
    for (names, op) in functions {
        table.formula(names, move |b, [x]| through_f32(b, x, |x| b.compound(op, &[x])));
    }
    table.formula("v_sqrt_f64", |b, [x]| b.unary(Unary::Sqrt, x));
    for (names, op) in [("v_sin_f{16,32}", Compound::SinTurns), ("v_cos_f{16,32}", Compound::CosTurns)] {
        table.formula(names, move |b, [x]| through_f32(b, x, |x| b.compound(op, &[x])));
    }
    table.mixed("v_trig_preop_f64", |_| (F64, [F64, U32]), |b, [x, segment]| two_over_pi(b, x, segment));
}

/// The first 1,201 bits after the point.
#[rustfmt::skip]
const TWO_OVER_PI: [u64; 19] = [
    0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041, 0xfe5163abdebbc561, 0xb7246e3a424dd2e0,
    0x06492eea09d1921c, 0xfe1deb1cb129a73e, 0xe88235f52ebb4484, 0xe99c7026b45f7e41, 0x3991d639835339f4,
    0x9c845f8bbdf9283b, 0x1ff897ffde05980f, 0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7, 0x4f463f669e5fea2d,
    0x7527bac7ebe5f17b, 0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b0000,
];

/// A segment of 53 bits of 2/pi, counted from the first bit that matters to the range reduction of `x`.
fn two_over_pi(b: &Wave, x: Value, segment: Value) -> Value {
    let exponent = b.biased_exponent(x);
    let skipped = b.add(b.mul(b.and_with(segment, 31), b.u32(53)), b.max_s(b.plus(exponent, -1077), b.u32(0)));
    let words: Vec<_> = TWO_OVER_PI.iter().chain(&[0, 0]).map(|&word| b.u64(word)).collect();
    let index = b.min_u(b.shr_by(skipped, 6), b.u32(TWO_OVER_PI.len() as u32));
    let count = b.zero_extend(Type::B64, skipped);
    let window =
        b.or(b.shl(b.pick(&words, index), count), b.shr_u(b.shr_by(b.pick(&words[1..], index), 1), b.not(count)));
    let bits = b.shr_by(window, 11);
    let [low, high] = [b.low(bits), b.high(bits)].map(|word| b.convert(Convert::UnsignedToFloat, Type::B64, word));
    // For the largest numbers the result is scaled up, out of the denormals.
    let boost = b.select(b.is_below(exponent, 1968), b.u32(-53i32 as u32), b.u32(128 - 53));
    b.compound(Compound::Ldexp, &[b.fma(high, b.float_like(x, 2f64.powi(32)), low), b.sub(boost, skipped)])
}

fn division(table: &mut Table) {
    let sources = |lanes: &Lanes, kind: Kind| -> Result<[Value; 3]> {
        Ok([lanes.unflushed_source(0, kind)?, lanes.unflushed_source(1, kind)?, lanes.unflushed_source(2, kind)?])
    };
    table.define("v_div_scale_f{32,64}", move |step| {
        let (lanes, kind) = (Lanes::new(step, 2), step.kind());
        let sources = sources(&lanes, kind)?.map(|x| lanes.flushed(x, kind));
        lanes.write_flags(step.compound(Compound::DivScaleFlag, &sources))?;
        lanes.write(kind, step.compound(Compound::DivScale, &sources))
    });
    // Its operands keep their denormals in every mode.
    table.define("v_div_fmas_f{32,64}", move |step| {
        let lanes = Lanes::new(step, 1);
        let [x, y, z] = sources(&lanes, step.kind())?;
        lanes.write(step.kind(), step.compound(Compound::DivFmas, &[x, y, z, step.vcc()]))
    });
    table.formula("v_div_fixup_f{16,32,64} v_div_fixup_legacy_f16", |b, sources: [Value; 3]| {
        b.compound(Compound::DivFixup, &sources)
    });
}
