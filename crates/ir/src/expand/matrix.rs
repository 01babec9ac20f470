//! A matrix product as shuffles and multiply-adds. An output takes a shuffle of A for each step along the inner
//! dimension, and the outputs of a block share the shuffles of B.

use rustc_hash::FxHashMap;

use crate::{Build, Factor, Function, Op, Product, Type, Value, rewrite};

/// Expands every product but those that `keep` asks for.
pub fn expand_products(function: Function, keep: impl Fn(Product) -> bool) -> Function {
    if !function.contains(|op| matches!(op, Op::Matrix(product, _) if !keep(product))) {
        return function;
    }
    let mut results: FxHashMap<Value, Vec<Value>> = FxHashMap::default();
    rewrite(&function, |b, value, inst| match inst.op {
        Op::Matrix(product, _) if !keep(product) => {
            Some(results.entry(value).or_insert(sums(b, product, &inst.args))[0])
        }
        Op::Extract(word) => results.get(&function[value].args[0]).map(|words| words[usize::from(word)]),
        _ => None,
    })
}

fn sums(b: &impl Build, product: Product, args: &[Value]) -> Vec<Value> {
    let (wave, words) = (b.function().wave, product.factor_words());
    let is_wide = product.sum_type() == Type::B64;
    let own = [0, 1].map(|side| widened(b, product.factors[side], &args[side * words..][..words]));
    let line = |side: usize, output| {
        let first = product.holder(b, side, output);
        let holders = (0..product.groups.into()).map(|group: u32| b.or(first, b.u32(group * product.group_lanes())));
        joined(b, is_wide, holders.flat_map(|lane| own[side].iter().map(move |&x| b.shuffle(x, lane))).collect())
    };
    let mut columns = FxHashMap::default();
    let mut results = Vec::new();
    for (addend, output) in joined(b, is_wide, args[2 * words..].into()).into_iter().zip(0..) {
        let column = columns.entry(product.place(wave, output, 0).0).or_insert_with(|| line(1, output));
        let step = |sum, (x, &y)| if product.is_integer() { b.add(sum, b.mul(x, y)) } else { b.fma(x, y, sum) };
        let sum = line(0, output).into_iter().zip(&*column).fold(addend, step);
        results.extend(if is_wide { vec![b.low(sum), b.high(sum)] } else { vec![sum] });
    }
    results
}

fn joined(b: &impl Build, is_wide: bool, words: Vec<Value>) -> Vec<Value> {
    if is_wide { words.chunks(2).map(|pair| b.pack(pair[0], pair[1])).collect() } else { words }
}

/// The same elements, with no less than a word for each.
fn widened(b: &impl Build, factor: Factor, words: &[Value]) -> Vec<Value> {
    let bytes = |word| [24, 16, 8, 0].map(|above| b.shl(word, b.u32(above)));
    let elements = |&word: &Value| match factor {
        Factor::I8 => bytes(word).map(|top| b.shr_s(top, b.u32(24))).into(),
        Factor::U8 => bytes(word).map(|top| b.shr_u(top, b.u32(24))).into(),
        Factor::F16 => [b.low(word), b.high(word)].map(|half| b.resize_float(Type::B32, half)).into(),
        Factor::BF16 => vec![b.shl(word, b.u32(16)), b.and(word, b.u32(0xffff_0000))],
        Factor::F32 | Factor::F64 => vec![word],
    };
    words.iter().flat_map(elements).collect()
}
