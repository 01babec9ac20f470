//! Matrix products, each kind as one function that all its sites call.
//!
//! A band's lanes are the columns of B and D, so an output is a few vectors, and an element of A is a broadcast from
//! memory. The function widens A and B once, and then works on as many outputs at a time as stay in registers.

use anyhip_ir::{Factor, Op, Product, Type, Value, WaveSize};

use super::{Vectors, values::Emitter};
use crate::{
    arithmetic::Arithmetic,
    writer::{I32, I64, Operand, Operands, PTR, Ty, Writer},
};

/// The words of A, B and C, each with an entry for every lane. D takes the place of C.
const WORDS: Operand = PTR.named("%words");

/// Whether a band is whole vectors.
pub fn has_function(product: Product) -> bool {
    product.size >= 16
}

impl Emitter<'_> {
    pub fn product(&mut self, product: Product, args: &[Value]) -> Operands {
        let (w, part) = (self.w, I32.vector(self.lanes()));
        let number = self.products.iter().position(|known| known.0 == product).unwrap_or_else(|| {
            self.products.push((product, w.reserve(I32, args.len() as u32 * self.function.wave.lanes(), 64)));
            self.products.len() - 1
        });
        let words = self.products[number].1;
        let place = |index: usize| w.at(words, index * part.bytes() as usize);
        args.iter().flat_map(|&word| self.parts(word)).enumerate().for_each(|(index, x)| w.store(x, place(index), 1));
        w.statement(format_args!("call void @product{number}({words})"));
        let sums = 2 * product.factor_words() * self.part_count()..args.len() * self.part_count();
        sums.map(|index| w.load(part, place(index), 1)).collect()
    }

    pub fn product_functions(&self) -> String {
        let function = |(number, &(product, _)): (usize, &(Product, Operand))| {
            let w = Writer::default();
            Body { w: &w, product, wave: self.function.wave, vectors: self.vectors }.write();
            w.function(&format!("define internal void @product{number}(ptr noalias %words) noinline #0"))
        };
        self.products.iter().enumerate().map(function).collect()
    }
}

struct Body<'a> {
    w: &'a Writer,
    product: Product,
    wave: WaveSize,
    vectors: Vectors,
}

impl Body<'_> {
    /// Sums of bytes are exact in `f32`, whose multiply-add is quicker than the integers'.
    fn vector(&self) -> Ty {
        I32.floats(self.product.sum_type().bits()).vector(self.vectors.lanes())
    }

    fn word(&self, base: Operand, word: usize, lane: u32) -> Operand {
        self.w.at(base, 4 * (word * self.wave.lanes() as usize + lane as usize))
    }

    /// A vector of lanes' words or, of `f64`, pairs of them.
    fn read(&self, base: Operand, word: usize, lane: u32) -> Operand {
        let read = |word| self.w.load(I32.vector(self.vectors.lanes()), self.word(base, word, lane), 1);
        match self.product.sum_type() {
            Type::B64 => self.arithmetic().apply(Op::Pack, Type::B64, &[read(word), read(word + 1)]),
            _ => read(word),
        }
    }

    fn arithmetic(&self) -> Arithmetic<'_> {
        Arithmetic { w: self.w, has_halves: false }
    }

    fn widen(&self, factor: Factor, x: Operand) -> Operand {
        let (w, ty) = (self.w, self.vector());
        match factor {
            Factor::I8 => w.cast("sitofp", x, ty),
            Factor::U8 => w.cast("uitofp", x, ty),
            Factor::BF16 => w.cast("bitcast", w.with("shl", w.resize(x, 32), 16), ty),
            Factor::F16 | Factor::F32 | Factor::F64 => w.cast("fpext", self.arithmetic().float(x), ty),
        }
    }

    /// How many elements of A or B share a word.
    fn per_word(&self) -> u32 {
        (32 / self.product.factors[0].bits()).max(1)
    }

    /// Where widened elements are. A's stay in their words' order, and B's are parted into rows.
    fn element(&self, base: Operand, side: usize, item: u32, lane: u32) -> Operand {
        let together = if side == 0 { self.per_word() } else { 1 };
        let index = (item / together * self.wave.lanes() + lane) * together + item % together;
        self.w.at(base, (index * self.vector().scalar().bytes()) as usize)
    }

    fn widened(&self, side: usize) -> Operand {
        let (w, product, lanes, per_word) = (self.w, self.product, self.vectors.lanes(), self.per_word());
        let factor = product.factors[side];
        let wide = w.reserve(self.vector().scalar(), product.items() * self.wave.lanes(), 64);
        for first in (0..product.items()).step_by(per_word as usize) {
            for lane in (0..self.wave.lanes()).step_by(lanes as usize) {
                let word = side * product.factor_words() + (first * factor.bits() / 32) as usize;
                let all =
                    w.cast("bitcast", self.read(WORDS, word, lane), Ty::int(factor.bits()).vector(lanes * per_word));
                for piece in 0..per_word {
                    let (start, step, place) = match side {
                        0 => (piece * lanes, 1, self.element(wide, 0, first, lane + piece * lanes / per_word)),
                        _ => (piece, per_word, self.element(wide, 1, first + piece, lane)),
                    };
                    w.store(self.widen(factor, w.shuffle(all, all, (0..lanes).map(|it| start + it * step))), place, 1);
                }
            }
        }
        wide
    }

    fn write(&self) {
        let (w, product, wave) = (self.w, self.product, self.wave);
        let wide = [0, 1].map(|side| self.widened(side));
        let (size, words) = (u32::from(product.size), product.sum_type().bits() as usize / 32);
        // Half of the registers hold sums.
        let outputs = (self.vectors.lanes().pow(2) / size / words as u32).min(size / product.bands(wave));
        let firsts = (0..product.outputs(wave)).step_by(outputs as usize);
        let tiles = firsts.flat_map(|output| (0..product.bands(wave)).map(move |band| (output, band)));
        w.for_each_bit(I64.constant(u64::MAX >> (64 - tiles.clone().count())), |tile| {
            let moved = |base, bytes: &dyn Fn(u32, u32) -> u32| {
                let table = w.constants(I32, tiles.clone().map(|(output, band)| bytes(output, band).into()));
                w.offset(base, w.extract(table, tile))
            };
            let bytes = [self.per_word(), 1].map(|together| together * self.vector().scalar().bytes());
            let holder = |side: usize, output, band| product.first_holders(wave, output, band)[side] * bytes[side];
            let [a, b] = [0, 1].map(|side| moved(wide[side], &|output, band| holder(side, output, band)));
            let sums = self.word(WORDS, 2 * product.factor_words(), 0);
            let sums = moved(sums, &|output, band| 4 * (output * words as u32 * wave.lanes() + band * size));
            self.tile(a, b, sums, outputs);
        });
        w.statement(format_args!("ret void"));
    }

    fn tile(&self, a: Operand, b: Operand, base: Operand, outputs: u32) {
        let (w, product, ty, arithmetic) = (self.w, self.product, self.vector(), self.arithmetic());
        let words = product.sum_type().bits() as usize / 32;
        let columns = (0..u32::from(product.size)).step_by(self.vectors.lanes() as usize);
        let places: Vec<_> = (0..outputs).flat_map(|output| columns.clone().map(move |it| (output, it))).collect();
        let addend = |(output, column): (u32, u32)| self.read(base, output as usize * words, column);
        let start = |&place: &(u32, u32)| if product.is_integer() { ty.ints(32).constant(0) } else { addend(place) };
        let mut sums: Vec<Operand> = places.iter().map(start).map(|x| arithmetic.float(x)).collect();
        for step in 0..u32::from(product.depth) {
            let (item, first) = (step % product.items(), step / product.items() * product.group_lanes());
            for (sum, &(output, column)) in sums.iter_mut().zip(&places) {
                let row = first + product.first_holders(self.wave, output, 0)[0];
                let x = w.splat(w.load(ty.scalar(), self.element(a, 0, item, row), 1), self.vectors.lanes());
                *sum = w.intrinsic(ty, "fma", &[x, w.load(ty, self.element(b, 1, item, first + column), 1), *sum]);
            }
        }
        for (sum, (output, column)) in sums.into_iter().zip(places) {
            let sum = match product.is_integer() {
                true => w.binary("add", w.cast("fptosi", sum, ty.ints(32)), addend((output, column))),
                false => arithmetic.bits(sum),
            };
            for word in 0..words {
                let half = w.resize(w.with("lshr", sum, 32 * word as u64), 32);
                w.store(half, self.word(base, output as usize * words + word, column), 1);
            }
        }
    }
}
