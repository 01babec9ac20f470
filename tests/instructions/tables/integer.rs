//! The vector ALU's integer instructions.

use crate::{
    alu::{In, rows},
    harness::{Cases, Kind, ones, signed},
};

pub fn table(cases: &mut Cases) {
    rows! { cases, |v|
        "v_{,dual_}mov_b{16,32,64}" "T T" => v.a;
        "v_{,dual_}cndmask_b{16,32}" "T T T flag" => if v.flag { v.b } else { v.a };
        "v_cndmask_b32" "f32? f32? f32? flag" => if v.flag { v.b } else { v.a };

        "v_{,pk_,dual_}add_{,nc_}{u,i}{16,32}" "T T T clamp" => v.a + v.b;
        "v_{,pk_}sub_{,nc_}{u,i}{16,32}" "T T T clamp" => v.a - v.b;
        "v_subrev_{,nc_}u{16,32}" "T T T clamp" => v.b - v.a;
        "v_add_co_u32" "T T T carry clamp" => v.a + v.b;
        "v_sub_co_u32" "T T T carry clamp" => v.a - v.b;
        "v_subrev_co_u32" "T T T carry clamp" => v.b - v.a;
        "v_add_co_ci_u32 v_addc_co_u32" "T T T flag carry clamp" => v.a + v.b + i128::from(v.flag);
        "v_sub_co_ci_u32 v_subb_co_u32" "T T T flag carry clamp" => v.a - v.b - i128::from(v.flag);
        "v_subrev_co_ci_u32 v_subbrev_co_u32" "T T T flag carry clamp" => v.b - v.a - i128::from(v.flag);
        "v_add3_u32" "T T T T" => v.a + v.b + v.c;
        "v_xad_u32" "T T T T" => (v.a ^ v.b) + v.c;
        "v_lshl_add_u32" "T T T T" => (v.a << (v.b & 31)) + v.c;
        "v_lshl_add_u64" "T T u32 T" => (v.b & 7 <= 4).then(|| (v.a << (v.b & 7)) + v.c);
        "v_add_lshl_u32" "T T T T" => (v.a + v.b) << (v.c & 31);

        "v_{,pk_}mul_lo_u{16,32}" "T T T" => v.a * v.b;
        "v_mul_hi_{u32,i32,u32_u24,i32_i24}" "u32 T T" => (v.a * v.b) >> 32;
        "v_mul_u32_u24" "u32 T T clamp" => v.a * v.b;
        "v_mul_i32_i24" "i32 T T clamp" => v.a * v.b;
        "v_mad_u32_u{16,24}" "u32 T T u32 clamp" => v.a * v.b + v.c;
        "v_mad_i32_i{16,24}" "i32 T T i32 clamp" => v.a * v.b + v.c;
        "v_{,pk_}mad_{,legacy_}{u,i}16" "T T T T clamp" => v.a * v.b + v.c;
        "v_mad_{,co_}u64_u32" "u64 T T u64 carry" => v.a * v.b + v.c;
        "v_mad_{,co_}i64_i32" "i64 T T i64 carry" => (v.a * v.b + v.c, v.a * v.b + v.c < 0);

        "v_{,pk_}min_{u,i}{16,32}" "T T T" => v.a.min(v.b);
        "v_{,pk_}max_{u,i}{16,32}" "T T T" => v.a.max(v.b);
        "v_min3_{u,i}{16,32}" "T T T T" => v.a.min(v.b).min(v.c);
        "v_max3_{u,i}{16,32}" "T T T T" => v.a.max(v.b).max(v.c);
        "v_med3_{u,i}{16,32}" "T T T T" => v.c.clamp(v.a.min(v.b), v.a.max(v.b));
        "v_minmax_{u,i}32" "T T T T" => v.a.min(v.b).max(v.c);
        "v_maxmin_{u,i}32" "T T T T" => v.a.max(v.b).min(v.c);

        "v_not_b{16,32}" "T T" => !v.a;
        "v_{,dual_}and_b{16,32}" "T T T" => v.a & v.b;
        "v_or_b{16,32}" "T T T" => v.a | v.b;
        "v_xor_b{16,32}" "T T T" => v.a ^ v.b;
        "v_xnor_b32" "T T T" => !(v.a ^ v.b);
        "v_or3_b32" "T T T T" => v.a | v.b | v.c;
        "v_xor3_b32" "T T T T" => v.a ^ v.b ^ v.c;
        "v_and_or_b32" "T T T T" => v.a & v.b | v.c;
        "v_lshl_or_b32" "T T T T" => v.a << (v.b & 31) | v.c;
        "v_bfi_b32" "T T T T" => v.a & v.b | !v.a & v.c;
        "v_bitop3_b{16,32}" "T T T T bitop3:0x1c" => (v.a ^ v.b) & !(v.a & v.c);
        "v_{,pk_,dual_}lshlrev_b{16,32}" "T T T" => v.b << (v.a % i128::from(v.bits));
        "v_{,pk_}{lshrrev_b,ashrrev_i}{16,32}" "T W T" => v.b >> (v.a % i128::from(v.bits));
        "v_lshlrev_b64" "T u32 T" => v.b << (v.a & 63);
        "v_lshrrev_b64 v_ashrrev_i64" "T u32 T" => v.b >> (v.a & 63);
        "v_alignbit_b32" "T T T u16" => (v.a << 32 | v.b) >> (v.c & 31);
        "v_alignbyte_b32" "T T T u16" => (v.a << 32 | v.b) >> (8 * (v.c & 3));
        "v_bfe_{u,i}32" "T T u32 u32" => field(v, v.b as u32 & 31, v.c as u32 & 31);
        "v_bfm_b32" "T T T" => ((1 << (v.a & 31)) - 1i128) << (v.b & 31);
        "v_prng_b32" "T T" => (v.a << 1) ^ ((v.a >> 31) * 197);
        "v_bfrev_b32" "T T" => reverse(v);
        "v_bcnt_u32_b32" "T T T" => count_ones(v.a) + v.b;
        "v_ctz_i32_b32 v_ffbl_b32" "T T" => first_bit(v.a, 0..32);
        "v_clz_i32_u32 v_ffbh_u32" "T T" => first_bit(v.a, (0..32).rev());
        "v_{cls,ffbh}_i32" "T T" => first_bit(v.a ^ v.a >> 127, (0..32).rev());
        "v_mbcnt_lo_u32_b32" "T T T" => count_ones(v.a & ((1 << v.lane) - 1)) + v.b;
        "v_mbcnt_hi_u32_b32" "T T T" => count_ones(v.a << 32 & ((1 << v.lane) - 1)) + v.b;
        "v_perm_b32" "T T T T" => join(8, (0..4).map(|byte| permute(v.a << 32 | v.b, v.c >> (8 * byte) & 255)));

        "v_lerp_u8" "u32 u8x4 u8x4 u8x4" => join(8, pairs(v).zip(v.parts(2)).map(|((a, b), c)| (a + b + c % 2) / 2));
        "v_sad_u8" "u32 u8x4 u8x4 u32 clamp" => distance(v) + v.c;
        "v_sad_hi_u8" "u32 u8x4 u8x4 u32 clamp" => (distance(v) << 16) + v.c;
        "v_sad_u16" "u32 u16x2 u16x2 u32 clamp" => distance(v) + v.c;
        "v_sad_u32" "T T T T clamp" => distance(v) + v.c;
        "v_msad_u8" "u32 u8x4 u8x4 u32 clamp" => pairs(v).map(masked_distance).sum::<i128>() + v.c;
        "v_qsad_pk_u16_u8" "u16x4 u8x8 u8x4 u16x4" => join(16, sliding(v, |(a, b)| (a - b).abs()));
        "v_mqsad_pk_u16_u8" "u16x4 u8x8 u8x4 u16x4" => join(16, sliding(v, masked_distance));
        "v_mqsad_u32_u8" "u32x4 u8x8 u8x4 u32x4" => join(32, sliding(v, masked_distance));

        "v_dot2_u32_u16" "u32 u16x2 u16x2 u32 clamp" => dot(v) + v.c;
        "v_dot2_i32_i16" "i32 i16x2 i16x2 i32 clamp" => dot(v) + v.c;
        "v_dot4_u32_u8" "u32 u8x4 u8x4 u32 clamp" => dot(v) + v.c;
        "v_dot4_i32_i8" "i32 i8x4 i8x4 i32 clamp" => dot(v) + v.c;
        "v_dot4_i32_iu8" "i32 i8x4 u8x4 i32 clamp neg_lo:[1,0,0]" => dot(v) + v.c;
        "v_dot4_i32_iu8" "i32 u8x4 i8x4 i32 clamp neg_lo:[0,1,0]" => dot(v) + v.c;
        "v_dot8_u32_u4" "u32 u4x8 u4x8 u32 clamp" => dot(v) + v.c;
        "v_dot8_i32_i4" "i32 i4x8 i4x8 i32 clamp" => dot(v) + v.c;
        "v_dot8_i32_iu4" "i32 i4x8 u4x8 i32 clamp neg_lo:[1,0,0]" => dot(v) + v.c;
        "v_dot8_i32_iu4" "i32 i4x8 i4x8 i32 clamp neg_lo:[1,1,0]" => dot(v) + v.c;
        "v_dot2c_i32_i16" "i32 i16x2 i16x2" => dot(v) + v.d;
        "v_dot4c_i32_i8" "i32 i8x4 i8x4" => dot(v) + v.d;
        "v_dot8c_i32_i4" "i32 i4x8 i4x8" => dot(v) + v.d;
    }
}

pub fn count_ones(value: i128) -> i128 {
    value.count_ones().into()
}

/// How many of these places come before the first whose bit is set, or -1.
pub fn first_bit(value: i128, mut places: impl Iterator<Item = u32>) -> i128 {
    places.position(|place| value >> place & 1 == 1).map_or(-1, |count| count as i128)
}

pub fn reverse(v: &In) -> i128 {
    (0..v.bits).map(|place| (v.a >> place & 1) << (v.bits - 1 - place)).sum()
}

/// A bit field of the first source, extended as its type says.
pub fn field(v: &In, offset: u32, width: u32) -> i128 {
    if v.ty(0).kind == Kind::Signed { signed(v.a >> offset, width) } else { v.a >> offset & ones(width) as i128 }
}

pub fn join(width: u32, parts: impl Iterator<Item = i128>) -> i128 {
    parts.zip(0..).fold(0, |whole, (part, place)| whole | (part & ones(width) as i128) << (place * width))
}

fn permute(bytes: i128, selector: i128) -> i128 {
    match selector {
        0..8 => bytes >> (8 * selector),
        8..12 => -(bytes >> (16 * (selector - 8) + 15) & 1),
        12 => 0,
        _ => -1,
    }
}

fn pairs(v: &In) -> impl Iterator<Item = (i128, i128)> {
    v.parts(0).zip(v.parts(1))
}

fn dot(v: &In) -> i128 {
    pairs(v).map(|(a, b)| a * b).sum()
}

fn distance(v: &In) -> i128 {
    pairs(v).map(|(a, b)| (a - b).abs()).sum()
}

fn masked_distance((a, reference): (i128, i128)) -> i128 {
    if reference == 0 { 0 } else { (a - reference).abs() }
}

/// Adds to each element of the third source the distance of the second from the first, a byte further on each time.
fn sliding(v: &In, distance: fn((i128, i128)) -> i128) -> impl Iterator<Item = i128> {
    v.parts(2).enumerate().map(move |(skip, c)| v.parts(0).skip(skip).zip(v.parts(1)).map(distance).sum::<i128>() + c)
}
