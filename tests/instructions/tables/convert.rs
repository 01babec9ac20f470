//! Conversions between number formats.

use super::integer::join;
use crate::{
    alu::rows,
    harness::{Cases, Type, signed},
};

pub fn table(cases: &mut Cases) {
    rows! { cases, |v|
        "{s,v}_cvt_f16_f32" "f16 T" => v.x;
        "{s,v}_cvt_f32_{f16,bf16,f64}" "f32 T" => v.x;
        "s_cvt_hi_f32_f16" "f32 f16x2" => v.floats(0).last();
        "v_cvt_f64_f32" "f64 T" => v.x;
        "v_cvt_pk_f16_f32" "f16x2 T T each" => v.x;
        "v_cvt_pk_bf16_f32" "bf16x2 T T each" => v.x;
        "{s,v}_cvt_pk{_,}rtz_f16_f32" "f16x2 T T each" => toward_zero(v.x);
        "v_pack_b32_f16" "f16x2 T T each" => v.x;

        "v_cvt_f16_{u,i}16" "f16 T" => v.a as f64;
        "{s,v}_cvt_f32_{u,i}32" "f32 T" => v.a as f64;
        "v_cvt_f64_{u,i}32" "f64 T" => v.a as f64;
        "v_cvt_f32_ubyte0" "f32 u32" => (v.a & 255) as f64;
        "v_cvt_f32_ubyte1" "f32 u32" => (v.a >> 8 & 255) as f64;
        "v_cvt_f32_ubyte2" "f32 u32" => (v.a >> 16 & 255) as f64;
        "v_cvt_f32_ubyte3" "f32 u32" => (v.a >> 24) as f64;
        "v_cvt_off_f32_i4" "f32 u32" => signed(v.a, 4) as f64 / 16.0;

        "v_cvt_u16_f16" "u16 T" => i128::from(v.x as u16);
        "v_cvt_i16_f16" "i16 T" => i128::from(v.x as i16);
        "{s,v}_cvt_u32_f{32,64}" "u32 T" => i128::from(v.x as u32);
        "{s,v}_cvt_i32_f{32,64}" "i32 T" => i128::from(v.x as i32);
        "v_cvt_{floor,flr}_i32_f32" "i32 T" => (!v.x.is_nan()).then(|| i128::from(v.x.floor() as i32));
        // Whether the sum is rounded first is not documented.
        "v_cvt_{nearest,rpi}_i32_f32" "i32 T" => {
            let (exact, rounded) = ((v.x + 0.5).floor(), (v.x as f32 + 0.5).floor());
            (exact == rounded.into()).then(|| i128::from(exact as i32))
        };
        "v_cvt_pk_u16_f32" "u16x2 T T each" => i128::from(v.x as u16);
        "v_cvt_pk_i16_f32" "i16x2 T T each" => i128::from(v.x as i16);
        "v_cvt_norm_u16_f16" "u16 T" => normalised(v.x, 0.0, 65535.0);
        "v_cvt_norm_i16_f16" "i16 T" => normalised(v.x, -1.0, 32767.0);
        "v_cvt_pk{_,}norm_u16_f{16,32}" "u16x2 T T each" => normalised(v.x, 0.0, 65535.0);
        "v_cvt_pk{_,}norm_i16_f{16,32}" "i16x2 T T each" => normalised(v.x, -1.0, 32767.0);
        "v_cvt_pk_u8_f32" "u32 T u32 u32" => with_byte(v.c, v.b & 3, v.x);
        "v_cvt_pkaccum_u8_f32" "u32 T u32" => with_byte(v.d, v.b & 3, v.x);

        "v_cvt_u32_u16 v_cvt_i32_i16" "u32 T" => v.a;
        "v_cvt_pk_u16_u32" "u16x2 T T each" => v.a.min(65535);
        "v_cvt_pk_i16_i32" "i16x2 T T each" => v.a.clamp(-32768, 32767);
        "v_sat_pk_u8_i16" "u16 i16x2" => join(8, v.parts(0).map(|part| part.clamp(0, 255)));
        "v_ashr_pk_u8_i32" "u16 T T u32" => join(8, [v.a, v.b].into_iter().map(|a| (a >> (v.c & 31)).clamp(0, 255)));
        "v_ashr_pk_i8_i32" "u16 T T u32" => join(8, [v.a, v.b].into_iter().map(|a| (a >> (v.c & 31)).clamp(-128, 127)));
    }
}

fn toward_zero(x: f64) -> f64 {
    let half = Type::named("f16");
    half.float(half.encode(x) - u128::from(half.round(x).abs() > x.abs()))
}

/// The manuals give no rule for values at or beside a tie.
fn normalised(x: f64, least: f64, scale: f64) -> Option<i128> {
    let scaled = x.clamp(least, 1.0) * scale;
    (x.is_nan() || (scaled.abs().fract() - 0.5).abs() > 0.01).then(|| scaled.round() as i128)
}

/// The manuals do not say which way it rounds.
fn with_byte(word: i128, byte: i128, x: f64) -> Option<i128> {
    (x as u8 == x.round() as u8).then(|| word & !(255 << (8 * byte)) | i128::from(x as u8) << (8 * byte))
}
