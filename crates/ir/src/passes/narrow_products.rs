//! Takes the upper half of a product of two words without the whole of it, which would need two vectors.

use crate::{Binary, Build, Function, Op, Type, analysis::KnownBits, rewrite};

pub fn narrow_products(function: &Function) -> Function {
    let known = KnownBits::new(function, &[]);
    rewrite(function, |b, value, inst| {
        let product = &function[*function[value].args.first().filter(|_| inst.op == Op::High)?];
        let is_of_words = product.args.iter().all(|&factor| known.get(factor).max <= Type::B32.ones());
        ((product.op, product.ty) == (Op::Binary(Binary::Mul), Type::B64) && is_of_words).then_some(())?;
        let [x, y] = b.function()[inst.args[0]].args[..].try_into().ok()?;
        Some(b.binary(Binary::MulHighU, b.low(x), b.low(y)))
    })
}
