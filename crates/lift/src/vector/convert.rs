//! Conversions between integers and floats of each width.

use anyhip_ir::{Build, Convert, Type, Unary, Value};

use super::Lanes;
use crate::{
    formula::alike,
    kind::Kind::{self, *},
    table::Table,
    wave::Wave,
};

pub fn define(table: &mut Table) {
    let plain = "{v,s}_cvt_{f32_i32,f32_u32,i32_f32,u32_f32,f16_f32,f32_f16}
        v_cvt_{f64_i32,f64_u32,i32_f64,u32_f64,f64_f32,f32_f64,f16_i16,f16_u16,i16_f16,u16_f16,u32_u16}";
    table.define(plain, |step| {
        let (lanes, from) = (Lanes::new(step, 1), step.kind());
        let to = Kind::of_mnemonic(step.name().rsplit_once('_').unwrap_or_default().0);
        lanes.write(to, convert(step, from, to, lanes.source(0, from)?))
    });
    table.mixed("s_cvt_hi_f32_f16", |_| (F32, [U32]), |b, [x]| convert(b, F16, F32, b.high(x)));
    for byte in 0..4 {
        let name = format!("v_cvt_f32_ubyte{byte}");
        table.mixed(&name, |_| (F32, [U32]), move |b, [x]| convert(b, U32, F32, b.field(x, 8 * byte, 8)));
    }
    table.mixed(
        "v_cvt_off_f32_i4",
        |_| (F32, [U32]),
        |b, [x]| b.fmul(convert(b, I32, F32, b.extended_field(x, 0, 4, true)), b.float(Type::B32, 1.0 / 16.0)),
    );
    let floor = |b: &Wave, x| convert(b, F32, I32, b.unary(Unary::Floor, x));
    table.mixed("v_cvt_{flr,floor}_i32_f32", |_| (I32, [F32]), move |b, [x]| floor(b, x));
    table.mixed(
        "v_cvt_{rpi,nearest}_i32_f32",
        |_| (I32, [F32]),
        move |b, [x]| floor(b, b.fadd(x, b.float_like(x, 0.5))),
    );
    packing(table);
}

fn convert(b: &Wave, from: Kind, to: Kind, x: Value) -> Value {
    match (from, to) {
        (F16 | F32 | F64, F16 | F32 | F64) => b.resize_float(to.ty(), x),
        (F16, _) => convert(b, F32, to, b.resize_float(Type::B32, x)),
        (F32, I16 | U16) => b.low(b.saturate(convert(b, from, I32, x), to.range())),
        (F32 | F64, I32) => b.convert(Convert::FloatToSigned, Type::B32, x),
        (F32 | F64, _) => b.convert(Convert::FloatToUnsigned, Type::B32, x),
        (_, F16) => b.resize_float(Type::B16, convert(b, I32, F32, b.extend(Type::B32, x, from.is_signed()))),
        (I32, F32 | F64) => b.convert(Convert::SignedToFloat, to.ty(), x),
        (_, F32 | F64) => b.convert(Convert::UnsignedToFloat, to.ty(), x),
        (I32, I16) => b.low(b.saturate(x, to.range())),
        (U32, U16) => b.low(b.min_u(x, b.u32(0xffff))),
        _ => b.extend(to.ty(), x, from.is_signed()),
    }
}

/// Maps [0, 1] or [-1, 1] to the integers up to the largest of `to`.
fn normalise(b: &Wave, to: Kind, x: Value) -> Value {
    let most = to.range().1;
    let x = b.resize_float(Type::B64, b.resize_float(Type::B32, x));
    let nearest = b.unary(Unary::RoundEven, b.fmul(x, b.float_like(x, most as f64)));
    b.low(b.saturate(convert(b, F64, I32, nearest), (if to.is_signed() { -most } else { 0 }, most)))
}

fn packing(table: &mut Table) {
    let pair = |kind| (U32, [kind; 2]);
    table.define("v_cvt_pk{,_}rtz_f16_f32 s_cvt_pk_rtz_f16_f32 v_cvt_pk_f16_f32", |step| {
        let lanes = Lanes::new(step, 1);
        let narrow =
            |x| if step.name().contains("rtz") { step.narrow_toward_zero(x) } else { convert(step, F32, F16, x) };
        let [low, high] = [lanes.source(0, F32)?, lanes.source(1, F32)?].map(|x| lanes.finish(F16, narrow(x)));
        lanes.write(U32, step.pack(low, high))
    });
    let conversions = [("i16_f32", F32, I16), ("u16_f32", F32, U16), ("i16_i32", I32, I16), ("u16_u32", U32, U16)];
    for (name, from, to) in conversions {
        table.mixed(&format!("v_cvt_pk_{name}"), pair, move |b, [x, y]| {
            b.pack(convert(b, from, to, x), convert(b, from, to, y))
        });
    }
    for (name, to) in [("i16", I16), ("u16", U16)] {
        let names = format!("v_cvt_pk{{,_}}norm_{name}_f{{16,32}}");
        table.mixed(&names, pair, move |b, [x, y]| b.pack(normalise(b, to, x), normalise(b, to, y)));
        table.mixed(&format!("v_cvt_norm_{name}_f16"), |_| (U16, [F16]), move |b, [x]| normalise(b, to, x));
    }

    let two_bytes = |b: &Wave, range, pair: [Value; 2]| {
        let [low, high] = pair.map(|x| b.saturate(x, range));
        b.low(b.or(b.field(low, 0, 8), b.shl_by(high, 8)))
    };
    table.mixed(
        "v_sat_pk_u8_i16",
        |_| (U16, [U32]),
        move |b, [x]| two_bytes(b, (0, 255), [0, 16].map(|offset| b.extended_field(x, offset, 16, true))),
    );
    for (name, range) in [("v_ashr_pk_i8_i32", (-128, 127)), ("v_ashr_pk_u8_i32", (0, 255))] {
        table.mixed(
            name,
            |_| (U16, alike(I32).1),
            move |b, [x, y, count]| two_bytes(b, range, [x, y].map(|x| b.shr_s(x, count))),
        );
    }
    table.mixed(
        "v_cvt_pk_u8_f32",
        |_| (U32, [F32, U32, U32]),
        |b, [x, place, old]| {
            let byte = b.min_u(convert(b, F32, U32, b.unary(Unary::RoundEven, x)), b.u32(255));
            let offset = b.shl_by(place, 3);
            b.or(b.and(old, b.not(b.shl(b.u32(255), offset))), b.shl(byte, offset))
        },
    );
}
