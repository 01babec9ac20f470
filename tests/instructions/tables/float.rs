//! Floating-point arithmetic, scalar, vector and packed.

use std::{f64::consts::TAU, sync::LazyLock};

use num_bigint::BigInt;

use crate::{
    alu::{In, rows},
    harness::{Cases, Type, scale, seeded},
};

pub fn table(cases: &mut Cases) {
    rows! { cases, |v|
        "{s,v,v_pk,v_dual}_add_f{16,32,64}" "T T T" => v.x + v.y;
        "{s,v,v_dual}_sub_f{16,32}" "T T T" => v.x - v.y;
        "{v,v_dual}_subrev_f{16,32}" "T T T" => v.y - v.x;
        "{s,v,v_pk,v_dual}_mul_f{16,32,64}" "T T T" => v.x * v.y;
        "v_{,pk_}fma_f{16,32,64} v_fma_legacy_f16" "T T T T" => fma(v.bits, v.x, v.y, v.z);
        "{s,v,v_pk,v_dual}_fmac_f{16,32,64}" "T T T" => fma(v.bits, v.x, v.y, v.w);
        "{s,v,v_dual}_fmaak_f{16,32}" "T T T #T" => fma(v.bits, v.x, v.y, v.z);
        "{s,v,v_dual}_fmamk_f{16,32}" "T T #T T" => fma(v.bits, v.x, v.y, v.z);
        "v_mad_f{16,32} v_mad_legacy_f16" "T T T T" => mad(v, v.z);
        "v_mac_f{16,32}" "T T T" => mad(v, v.w);
        "v_madak_f{16,32}" "T T T #T" => mad(v, v.z);
        "v_madmk_f{16,32}" "T T #T T" => mad(v, v.z);
        "v_{,dual_}mul_{dx9_zero,legacy}_f32" "T T T" => if has_zero(v) { 0.0 } else { v.x * v.y };
        "v_fma_{dx9_zero,legacy}_f32" "T T T T" => if has_zero(v) { nonzero(v.z) } else { Some(fma(32, v.x, v.y, v.z)) };
        "v_fmac_{dx9_zero,legacy}_f32" "T T T" => if has_zero(v) { nonzero(v.w) } else { Some(fma(32, v.x, v.y, v.w)) };
        "v_mad_legacy_f32" "T T T T" => legacy_mad(v, v.z);
        "v_mac_legacy_f32" "T T T" => legacy_mad(v, v.w);
        "v_mullit_f32" "T T T T" => match v.y > f32::MIN.into() && v.z > 0.0 {
            true => (!has_zero(v)).then_some(v.x * v.y),
            false => Some(f32::MIN.into()),
        };
        "v_dot2_f32_f16" "f32! f16x2! f16x2! f32! noclamp" => dot(v) + v.z;
        "v_dot2_f32_bf16" "f32! bf16x2! bf16x2! f32!" => dot(v) + v.z;
        "v_dot2_{f16_f16,bf16_bf16}" "T! Tx2! Tx2! T!" => dot(v) + v.z;
        "v_{,dual_}dot2{acc,c}_f32_{f16,bf16}" "f32! Tx2! Tx2!" => dot(v) + v.w;

        "{s,v,v_pk,v_dual}_min{,_num}_f{16,32,64}" "T T T" => min(v.x, v.y);
        "{s,v,v_pk,v_dual}_max{,_num}_f{16,32,64}" "T T T" => max(v.x, v.y);
        "v_min3{,_num}_f{16,32}" "T T T T" => min(min(v.x, v.y), v.z);
        "v_max3{,_num}_f{16,32}" "T T T T" => max(max(v.x, v.y), v.z);
        "v_minmax{,_num}_f{16,32}" "T T T T" => max(min(v.x, v.y), v.z);
        "v_maxmin{,_num}_f{16,32}" "T T T T" => min(max(v.x, v.y), v.z);
        "v_med3{,_num}_f{16,32}" "T T T T" => median(v);
        "{s,v,v_pk}_minimum_f{16,32,64}" "T T T" => libm::fminimum(v.x, v.y);
        "{s,v,v_pk}_maximum_f{16,32,64}" "T T T" => libm::fmaximum(v.x, v.y);
        "v_{,pk_}minimum3_f{16,32}" "T T T T" => libm::fminimum(libm::fminimum(v.x, v.y), v.z);
        "v_{,pk_}maximum3_f{16,32}" "T T T T" => libm::fmaximum(libm::fmaximum(v.x, v.y), v.z);
        "v_minimummaximum_f{16,32}" "T T T T" => libm::fmaximum(libm::fminimum(v.x, v.y), v.z);
        "v_maximumminimum_f{16,32}" "T T T T" => libm::fminimum(libm::fmaximum(v.x, v.y), v.z);

        "{s,v}_trunc_f{16,32,64}" "T T" => v.x.trunc();
        "{s,v}_floor_f{16,32,64}" "T T" => v.x.floor();
        "{s,v}_ceil_f{16,32,64}" "T T" => v.x.ceil();
        "{s,v}_rndne_f{16,32,64}" "T T" => v.x.round_ties_even();
        "v_fract_f{16,32,64}" "T T" => fract(v);
        "v_frexp_mant_f{16,32,64}" "T T" => libm::frexp(v.x).0;
        "v_frexp_exp_i16_f16" "i16 T" => i128::from(libm::frexp(v.x).1);
        "v_frexp_exp_i32_f{32,64}" "i32 T" => i128::from(libm::frexp(v.x).1);
        "v_ldexp_f16" "T T i16" => scale(v.x, v.b);
        "v_ldexp_f{32,64}" "T T i32" => scale(v.x, v.b);

        "v_{,s_}rcp_{,iflag_}f{16,32,64}" "T T ~" => transcendental(v, f64::recip);
        "v_{,s_}rsq_f{16,32,64}" "T T ~" => transcendental(v, reciprocal_root);
        "v_{,s_}sqrt_f{16,32,64}" "T T ~" => transcendental(v, f64::sqrt);
        "v_{,s_}exp_{,legacy_}f{16,32}" "T T ~" => transcendental(v, f64::exp2);
        "v_{,s_}log_{,legacy_}f{16,32}" "T T ~" => transcendental(v, f64::log2);
        "v_sin_f{16,32}" "T T ~" => in_range(v).then(|| sin_turns(v.x));
        "v_cos_f{16,32}" "T T ~" => in_range(v).then(|| sin_turns(0.25 - (v.x - v.x.round()).abs()));
        "v_trig_preop_f64" "T T u32" => two_over_pi(v);

        "v_div_fmas_f{32,64}" "T T T T vcc" => (!v.flag && (v.bits == 64 || !tiny(v))).then(|| fma(v.bits, v.x, v.y, v.z));
        "v_div_fixup_{,legacy_}f{16,32,64}" "T T T T" => fixup(v);

        "v_cubeid_f32" "T T T T" => cube(v)[0];
        "v_cubesc_f32" "T T T T" => cube(v)[1];
        "v_cubetc_f32" "T T T T" => cube(v)[2];
        "v_cubema_f32" "T T T T" => cube(v)[3];
    }
    if !cases.target.flushes {
        division(cases);
        mixed(cases);
        directed_rounding(cases);
    }
}

/// For narrow floats the product is exact, and the sum is rounded to odd so that it can be rounded again.
fn fma(bits: u32, x: f64, y: f64, z: f64) -> f64 {
    let (product, sum) = (x * y, x.mul_add(y, z));
    let lost = (product - (sum - (sum - product))) + (z - (sum - product));
    match lost {
        _ if bits == 64 || sum.to_bits() & 1 == 1 => sum,
        _ if lost > 0.0 => sum.next_up(),
        _ if lost < 0.0 => sum.next_down(),
        _ => sum,
    }
}

fn flush(x: f64) -> f64 {
    if x.abs() < f32::MIN_POSITIVE.into() { 0f64.copysign(x) } else { x }
}

/// Rounds twice, and has no denormals. What it makes of `f16` denormals is not documented.
fn mad(v: &In, addend: f64) -> Option<f64> {
    let (ty, product) = (v.ty(0), flush(v.x) * flush(v.y));
    let sum = flush(ty.round(flush(ty.round(product)) + flush(addend)));
    let denormal = |x: &f64| *x != 0.0 && x.abs() < ty.least_normal();
    (!denormal(&product) && ![v.x, v.y, addend, sum].iter().any(|x| v.bits == 16 && denormal(x))).then_some(sum)
}

fn legacy_mad(v: &In, addend: f64) -> Option<f64> {
    if flush(v.x) == 0.0 || flush(v.y) == 0.0 { nonzero(flush(addend)) } else { mad(v, addend) }
}

/// A Newton step on the exact residue makes it good enough to judge an `f64` by.
fn reciprocal_root(x: f64) -> f64 {
    let (estimate, product) = (x.sqrt().recip(), x.sqrt().recip() * x);
    let excess = product.mul_add(estimate, -1.0) + x.mul_add(estimate, -product) * estimate;
    if excess.is_nan() { estimate } else { estimate - estimate * excess / 2.0 }
}

fn tiny(v: &In) -> bool {
    [v.x, v.y, v.z, v.x.mul_add(v.y, v.z)].iter().any(|x| x.abs() < v.ty(0).least_normal())
}

fn has_zero(v: &In) -> bool {
    v.x == 0.0 || v.y == 0.0
}

fn nonzero(x: f64) -> Option<f64> {
    (x != 0.0).then_some(x)
}

fn dot(v: &In) -> f64 {
    v.floats(0).zip(v.floats(1)).map(|(x, y)| x * y).sum()
}

/// A number beats a NaN, and the zeros are ordered.
pub fn min(x: f64, y: f64) -> f64 {
    if y.is_nan() || (!x.is_nan() && x.total_cmp(&y).is_lt()) { x } else { y }
}

pub fn max(x: f64, y: f64) -> f64 {
    -min(-x, -y)
}

/// The pseudocode compares the zeros as equal at one step, which may not be meant.
fn median(v: &In) -> Option<f64> {
    let mut sorted = [v.x, v.y, v.z];
    sorted.sort_by(f64::total_cmp);
    match sorted.iter().any(|x| x.is_nan()) {
        true => Some(min(min(v.x, v.y), v.z)),
        false => (sorted[1] != 0.0 || sorted[2] != 0.0).then_some(sorted[1]),
    }
}

/// It stays below 1.
fn fract(v: &In) -> f64 {
    let (ty, fraction) = (v.ty(0), v.x - v.x.floor());
    if ty.round(fraction) == 1.0 { ty.float(ty.encode(1.0) - 1) } else { fraction }
}

/// The `f32` ones have no denormals in any mode.
fn transcendental(v: &In, function: fn(f64) -> f64) -> f64 {
    if v.bits == 32 { flush(function(flush(v.x))) } else { function(v.x) }
}

fn in_range(v: &In) -> bool {
    v.generation >= 10 || v.x.abs() <= 256.0
}

fn sin_turns(x: f64) -> f64 {
    let turn = x - x.round();
    (TAU * if turn.abs() > 0.25 { 0.5f64.copysign(turn) - turn } else { turn }).sin()
}

/// 53 of the first 1201 bits of 2/pi, chosen by a segment and by the size of an angle.
fn two_over_pi(v: &In) -> Option<f64> {
    const BITS: i128 = 1201;
    static FRACTION: LazyLock<BigInt> = LazyLock::new(|| {
        let one = BigInt::from(1) << (BITS + 64);
        let arctangent = |inverse: u32| -> BigInt {
            (0..300)
                .map(|n: u32| &one / BigInt::from(inverse).pow(2 * n + 1) / (2 * n + 1) * (1 - 2 * (n as i32 % 2)))
                .sum()
        };
        (&one << (BITS + 1)) / (arctangent(5) * 16 - arctangent(239) * 4)
    });
    let exponent = v.a >> 52 & 0x7ff;
    let shift = (v.b & 31) * 53 + (exponent - 1077).max(0);
    let segment: BigInt = (&*FRACTION << shift >> (BITS - 53)) & BigInt::from((1u64 << 53) - 1);
    let power = -53 - shift + if exponent >= 1968 { 128 } else { 0 };
    (shift + 53 < BITS && power > -1074).then(|| scale(u64::try_from(segment).expect("it has 53 bits") as f64, power))
}

/// An ordinary estimate only gets its sign. The extremes are tested in the whole sequence.
fn fixup(v: &In) -> Option<f64> {
    let (special, quotient) = (|x: f64| x == 0.0 || !x.is_finite(), v.z / v.y);
    if special(v.y) || special(v.z) {
        return Some(quotient);
    }
    (v.x.is_finite() && quotient.abs() >= v.ty(0).least_normal()).then(|| v.x.copysign(quotient))
}

/// The face, its two coordinates, and twice the major axis.
fn cube(&In { x, y, z, .. }: &In) -> [f64; 4] {
    match () {
        () if z.abs() >= x.abs() && z.abs() >= y.abs() => {
            if z < 0.0 {
                [5.0, -x, -y, 2.0 * z]
            } else {
                [4.0, x, -y, 2.0 * z]
            }
        }
        () if y.abs() >= x.abs() => {
            if y < 0.0 {
                [3.0, x, -z, 2.0 * y]
            } else {
                [2.0, x, z, 2.0 * y]
            }
        }
        () => {
            if x < 0.0 {
                [1.0, z, -y, 2.0 * x]
            } else {
                [0.0, -z, -y, 2.0 * x]
            }
        }
    }
}

/// The compiler's whole division, since the manuals describe its steps only in part.
fn division(cases: &mut Cases) {
    let refine = "v_fma_T {5}, -{3}, {4}, 1.0\nv_fma_T {4}, {4}, {5}, {4}\n";
    let improve = "v_fma_T {5}, -{3}, {0}, {6}\nv_fma_T {0}, {5}, {4}, {0}\n";
    for (name, again, better) in [("f32", "", improve), ("f64", refine, "")] {
        let text = format!(
            "; {{=v:T}} {{v:T}} {{v:T}} {{v:T}} {{v:T}} {{v:T}} {{v:T}}\n\
             v_div_scale_T {{3}}, VCC, {{2}}, {{2}}, {{1}}\nv_div_scale_T {{6}}, VCC, {{1}}, {{2}}, {{1}}\n\
             v_rcp_T {{4}}, {{3}}\n{refine}{again}v_mul_T {{0}}, {{6}}, {{4}}\n{better}v_fma_T {{5}}, -{{3}}, {{0}}, {{6}}\n\
             v_div_fmas_T {{0}}, {{5}}, {{4}}, {{0}}\nv_div_fixup_T {{0}}, {{0}}, {{2}}, {{1}}"
        );
        let ty = Type::named(name);
        cases.add(&format!("v_div_scale_{name}"), &text.replace('T', name), move |wave| {
            wave.update(0, |wave, lane| ty.encode(ty.float(wave.get(1, lane)) / ty.float(wave.get(2, lane))));
        });
    }
}

/// Each source is an `f32` or either half of a register.
fn mixed(cases: &mut Cases) {
    let (single, half) = (Type::named("f32"), Type::named("f16"));
    for name in cases.names("v_{fma,mad}_mix{_f32,lo_f16,hi_f16}") {
        let mut random = seeded(&name);
        for _ in 0..4 {
            let [narrow, upper, negated, absolute] = [(); 4].map(|()| [(); 3].map(|()| random.u8(..2)));
            let upper: [u8; 3] = std::array::from_fn(|place| upper[place] & narrow[place]);
            // The unfused ones get operands that make them exact.
            let mark = if name.contains("mad") { "!" } else { "" };
            let sources = [0, 1, 2].map(|place| {
                let (sign, bar) = (["", "-"][negated[place] as usize], ["", "|"][absolute[place] as usize]);
                format!("{sign}{bar}{{v:{}{mark}}}{bar}", ["f32", "f16"][narrow[place] as usize])
            });
            let (result, element) = if name.ends_with("32") { (single, 0) } else { (half, name.contains("hi").into()) };
            let text = format!("{name} {{=v:{result}}}, {} op_sel:{upper:?} op_sel_hi:{narrow:?}", sources.join(", "));
            cases.add(&name, &text, move |wave| {
                for lane in wave.active() {
                    let [x, y, z] = [0, 1, 2].map(|place| {
                        let x = wave.operand(place + 1).ty.float(wave.element(place + 1, lane, upper[place].into()));
                        (if absolute[place] == 1 { x.abs() } else { x }) * (1.0 - 2.0 * f64::from(negated[place]))
                    });
                    wave.set_element(0, lane, element, result.encode(single.round(fma(32, x, y, z))));
                }
            });
        }
    }
}

/// Toward plus infinity, minus infinity and zero.
fn directed_rounding(cases: &mut Cases) {
    type Exact = fn([f64; 3]) -> f64;
    let operations: [(&str, Exact); 6] = [
        ("v_add_f32 {=v:f32}, {v:f32}, {v:f32}", |[x, y, _]| fma(32, x, 1.0, y)),
        ("v_mul_f32 {=v:f32}, {v:f32}, {v:f32}", |[x, y, _]| x * y),
        ("v_fma_f32 {=v:f32}, {v:f32}, {v:f32}, {v:f32}", |[x, y, z]| fma(32, x, y, z)),
        ("v_add_f16 {=v:f16}.l, {v:f16}.l, {v:f16}.l", |[x, y, _]| x + y),
        ("v_cvt_f16_f32 {=v:f16}.l, {v:f32}", |[x, ..]| x),
        ("v_cvt_f32_f64 {=v:f32}, {v:f64}", |[x, ..]| x),
    ];
    for (mode, (text, exact)) in (1..4).flat_map(|mode| operations.map(|operation| (mode, operation))) {
        let sources = text.matches(',').count();
        let case =
            cases.add("s_round_mode", &format!("s_round_mode {}\n{text}\ns_round_mode 0", 5 * mode), move |wave| {
                for lane in wave.active() {
                    let source = |place: usize| wave.operand(place).ty.float(wave.element(place, lane, 0));
                    let (ty, x) = (wave.operand(0).ty, exact([1, 2, 3].map(|place| source(place.min(sources)))));
                    let (away, size) = (mode == if x > 0.0 { 1 } else { 2 }, ty.round(x).abs());
                    let bits = ty.encode(x) + u128::from(away && size < x.abs()) - u128::from(!away && size > x.abs());
                    wave.set_element(0, lane, 0, bits);
                }
            });
        // The sign of a sum that cancels depends on the mode.
        (case.tolerance, case.is_variant) = (Some(0), mode != 1);
    }
}
