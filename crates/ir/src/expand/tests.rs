use std::f64::consts::TAU;

use cranelift_entity::EntityRef;
use fastrand::Rng;

use super::expand;
use crate::{
    Build, Builder,
    Compound::{self, *},
    Function, Op,
    Type::{self, B16, B32, B64, Bool},
    Value, WaveSize,
    eval::{self, float_bits, float_value},
};

/// Builds a formula with compound operations, and gives its expansion as a function of bits.
fn expanded<const N: usize>(
    types: [Type; N],
    formula: impl Fn(&Builder, [Value; N]) -> Value,
) -> impl FnMut([u64; N]) -> u64 {
    let b = Builder::new(Function::new("formula", WaveSize::W32, 0));
    let result = formula(&b, types.map(|ty| b.undefined(ty)));
    b.push(Op::Select, b.ty(result), &[b.bool(true), result, result]);
    let function = expand(&b.finish(), |_, _| false);
    function.verify().unwrap();
    let inputs: Vec<Value> = function.values().filter(|&value| function[value].op == Op::Undefined).collect();
    let mut bits: Vec<u64> = function.insts.keys().map(|value| function.constant(value).unwrap_or(0)).collect();
    let steps: Vec<Value> = function.values().filter(|&value| !function[value].args.is_empty()).collect();
    move |operands| {
        inputs[inputs.len() - N..].iter().zip(operands).for_each(|(input, operand)| bits[input.index()] = operand);
        for &step in &steps {
            let (inst, mut args) = (&function[step], [0; 3]);
            args.iter_mut().zip(&inst.args).for_each(|(slot, arg)| *slot = bits[arg.index()]);
            let args = &args[..inst.args.len()];
            bits[step.index()] = eval::lane(inst.op, inst.ty, function[inst.args[0]].ty, args).unwrap();
        }
        bits[steps[steps.len() - 1].index()]
    }
}

fn fraction_bits(ty: Type) -> u32 {
    if ty == B64 { 52 } else { 23 }
}

/// Any sign and exponent, the extreme ones often, with a fraction that is random, short or near an end of its range.
fn float(random: &mut Rng, ty: Type) -> u64 {
    let (width, noise) = (fraction_bits(ty), random.u64(..));
    let last = ty.ones() >> (width + 1);
    let exponents = [0, random.u64(..64), last - random.u64(..4), last / 2 + 8 - random.u64(..16), noise >> 53 & last];
    let fractions =
        [noise, noise, noise << random.u32(..width), noise >> random.u32(..64), 0, random.i64(-3..3) as u64];
    let size = random.choice(exponents).unwrap() << width | random.choice(fractions).unwrap() & ((1 << width) - 1);
    size | random.choice([0, ty.sign_bit()]).unwrap()
}

fn same(ty: Type, x: u64, y: u64) -> bool {
    x == y || (float_value(ty, x).is_nan() && float_value(ty, y).is_nan())
}

fn flushed(x: f64) -> f64 {
    if x.abs() < f32::MIN_POSITIVE.into() { 0f64.copysign(x) } else { x }
}

/// Reduces exactly to the quarter turn on each side of zero, so that roots come out exact.
fn sin_turns(x: f64) -> f64 {
    let turn = x - x.round();
    if x == 0.0 { x } else { (TAU * if turn.abs() > 0.25 { 0.5f64.copysign(turn) - turn } else { turn }).sin() + 0.0 }
}

type Exact = fn(f64) -> f64;

const APPROXIMATIONS: [(Compound, Exact); 7] = [
    (Reciprocal, |x| flushed(1.0 / flushed(x))),
    (ReciprocalRoot, |x| 1.0 / flushed(x).sqrt()),
    (Root, |x| flushed(x).sqrt()),
    (Exp2, |x| flushed(x.exp2())),
    (Log2, |x| flushed(x).log2()),
    (SinTurns, sin_turns),
    (CosTurns, |x| sin_turns(0.25 - (x - x.round()).abs())),
];

/// Checks that results which a float can hold are exact, and gives the worst error of the others in ULPs.
fn worst_error(op: Compound, exact: Exact, inputs: impl Iterator<Item = u32>) -> f64 {
    let mut run = expanded([B32], |b, x| b.compound(op, &x));
    let errors = inputs.map(|bits| {
        let (x, got) = (f32::from_bits(bits), run([bits.into()]));
        let (want, nearest) = (exact(x.into()), exact(x.into()) as f32);
        if !nearest.is_finite() || want == 0.0 || (f64::from(nearest) == want && nearest.to_bits() << 9 == 0) {
            assert!(same(B32, got, nearest.to_bits().into()), "{op:?}({x:e}) is {got:#x}, not {want:e}");
            return 0.0;
        }
        let unit = (want.abs().log2().floor().max(-126.0) - 23.0).exp2();
        let error = (float_value(B32, got) - want).abs() / unit;
        assert!(error < 1.0, "{op:?}({x:e}) is {error} ULP out");
        error
    });
    errors.fold(0.0, f64::max)
}

#[test]
fn approximations_are_within_one_ulp() {
    for (op, exact) in APPROXIMATIONS {
        let mut random = Rng::with_seed(1);
        let limits = [-126f32, 128.0, 0.125, 0.25].map(f32::to_bits).into_iter().flat_map(|bits| bits - 2..bits + 3);
        worst_error(op, exact, limits.chain((0..200_000).map(|_| float(&mut random, B32) as u32)));
    }
}

#[test]
#[ignore = "tries 600 million operands"]
fn approximations_are_within_one_ulp_at_every_float_near_one() {
    for (op, exact) in APPROXIMATIONS {
        let sizes = (1f32 / 16.0).to_bits()..2f32.to_bits();
        println!("{op:?}: {:.3} ULP", worst_error(op, exact, sizes.flat_map(|bits| [bits, bits | 1 << 31])));
    }
}

#[test]
fn wide_approximations_are_within_one_ulp() {
    let [mut reciprocal, mut root] =
        [Reciprocal, ReciprocalRoot].map(|op| expanded([B64], move |b, x| b.compound(op, &x)));
    let mut random = Rng::with_seed(2);
    for bits in (0..100_000).map(|_| float(&mut random, B64)) {
        let (x, got) = (f64::from_bits(bits), f64::from_bits(root([bits])));
        assert!(same(B64, reciprocal([bits]), x.recip().to_bits()), "1 / {x:e}");
        if x > 0.0 && x.is_finite() {
            // `x * got^2 - 1`, to twice the precision, is twice the relative error.
            let product = x * got;
            let excess = product.mul_add(got, -1.0) + x.mul_add(got, -product) * got;
            assert!((excess / 2.0 * got).abs() < got.next_up() - got, "1 / sqrt({x:e})");
        } else {
            assert!(same(B64, got.to_bits(), x.sqrt().recip().to_bits()), "1 / sqrt({x:e})");
        }
    }
}

#[test]
fn shortcuts_give_the_same_bits_where_they_apply() {
    let mut random = Rng::with_seed(1);
    for (op, ty, count) in [(Ldexp, B32, 2), (Ldexp, B64, 2), (ReciprocalRoot, B32, 1), (Log2, B32, 1)] {
        let part = |index: usize| expanded([ty, B32], move |b, x| super::shortcut(b, op, &x[..count]).unwrap()[index]);
        let (mut applies, mut short) = (part(0), part(1));
        let mut whole = expanded([ty, B32], move |b, x| b.compound(op, &x[..count]));
        let operands = (0..20_000).map(|_| [float(&mut random, ty), u64::from(random.i32(-1100..1100) as u32)]);
        let usual: Vec<[u64; 2]> = operands.filter(|&x| applies(x) == 1).collect();
        assert!(usual.len() > 1000);
        usual.into_iter().for_each(|x| assert!(same(ty, short(x), whole(x)), "{op:?} {x:x?}"));
    }
}

#[test]
fn ldexp_rounds_once() {
    let mut random = Rng::with_seed(3);
    for (ty, reach) in [(B32, 300), (B64, 2200)] {
        let mut run = expanded([ty, B32], |b, args| b.compound(Ldexp, &args));
        for _ in 0..200_000 {
            let counts = [random.i32(-reach..reach), random.i32(-60..60), random.i32(..), i32::MIN, i32::MAX];
            let (x, n) = (float(&mut random, ty), random.choice(counts).unwrap());
            let want = float_bits(ty, libm::scalbn(float_value(ty, x), n));
            assert!(same(ty, run([x, n.cast_unsigned().into()]), want), "{x:#x} * 2^{n}");
        }
    }
}

#[test]
fn carries_match_wider_arithmetic() {
    let edges = [0u64, 1, 2, 0x7fff_ffff, 0x8000_0000, 0xffff_fffe, 0xffff_ffff];
    for (result, flag, sign) in [(AddWithCarry, CarryOut, 1), (SubWithBorrow, BorrowOut, u64::MAX)] {
        let wide = |b: &Builder, args: [Value; 3]| {
            b.pack(b.compound(result, &args), b.zero_extend(B32, b.compound(flag, &args)))
        };
        let mut chained = expanded([B32, B32, Bool], wide);
        let mut first = expanded([B32, B32], |b, [x, y]| wide(b, [x, y, b.bool(false)]));
        for (x, y) in edges.into_iter().flat_map(|x| edges.map(|y| (x, y))) {
            let want = |carry: u64| x.wrapping_add((y + carry).wrapping_mul(sign)) & 0x1_ffff_ffff;
            assert_eq!([first([x, y]), chained([x, y, 0]), chained([x, y, 1])], [0, 0, 1].map(want), "{result:?}");
        }
    }
}

/// What LLVM emits for `numerator / denominator`.
fn division(b: &Builder, [numerator, denominator]: [Value; 2]) -> Value {
    let (ty, scale) = (b.ty(numerator), |op, x| b.compound(op, &[x, denominator, numerator]));
    let (n, d) = (scale(DivScale, numerator), scale(DivScale, denominator));
    let refine = |r| b.fma(b.fma(b.fneg(d), r, b.float(ty, 1.0)), r, r);
    let remainder = |q| b.fma(b.fneg(d), q, n);
    let r = refine(b.compound(Reciprocal, &[d]));
    let r = if ty == B64 { refine(r) } else { r };
    let q = b.fmul(n, r);
    let q = if ty == B64 { q } else { b.fma(remainder(q), r, q) };
    scale(DivFixup, b.compound(DivFmas, &[remainder(q), r, q, scale(DivScaleFlag, numerator)]))
}

#[test]
fn the_division_sequence_rounds_correctly() {
    let mut random = Rng::with_seed(4);
    for ty in [B32, B64] {
        let mut run = expanded([ty; 2], division);
        for _ in 0..200_000 {
            let [n, d, q] = [(); 3].map(|()| float(&mut random, ty));
            // The second numerator aims at a chosen quotient, and the third at a tie beside it.
            let [denominator, quotient, next] = [d, q, q ^ 1].map(|bits| float_value(ty, bits));
            let tie = quotient.mul_add(denominator, denominator / 2.0 * (next - quotient));
            for n in [n, float_bits(ty, quotient * denominator), float_bits(ty, tie)] {
                let (got, want) = (run([n, d]), float_bits(ty, float_value(ty, n) / denominator));
                assert!(same(ty, got, want), "{n:#x} / {d:#x} is {got:#x}, not {want:#x}");
            }
        }
    }
}

#[test]
fn fixing_up_a_half_quotient_sets_its_sign_and_special_cases() {
    let mut run = expanded([B16; 3], |b, args| b.compound(DivFixup, &args));
    let edges = [0.0, -0.0, 3.0, -0.5, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];
    for (n, d) in edges.into_iter().flat_map(|n| edges.map(|d| (n, d))) {
        let quotient = if (n / d).is_normal() { -n / d } else { 7.0 };
        assert!(same(B16, run([quotient, d, n].map(|x| float_bits(B16, x))), float_bits(B16, n / d)), "{n} / {d}");
    }
}

#[test]
fn kept_operations_stay_whole() {
    let b = Builder::new(Function::new("k", WaveSize::W32, 0));
    for ty in [B32, B64] {
        b.compound(Reciprocal, &[b.undefined(ty)]);
    }
    let function = expand(&b.finish(), |_, ty| ty == B32);
    let kept = function.values().map(|value| &function[value]).filter(|inst| matches!(inst.op, Op::Compound(_)));
    assert_eq!(kept.map(|inst| inst.ty).collect::<Vec<_>>(), [B32]);
}
