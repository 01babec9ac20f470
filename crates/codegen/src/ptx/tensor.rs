//! Matrix products on tensor cores.
//!
//! In AMD's layouts and in NVIDIA's, each bit of a thread's number and of a register's stands for one bit of a row, a
//! column or a place along the inner dimension. Going from one to the other takes one shuffle for each register.

use anyhip_ir::{Factor, Layout, Op, Product, Stage, Value};
use rustc_hash::FxHashMap;

use super::thread::{Reach, Thread};
use crate::writer::{I32, Operand, Operands};

/// A tensor core takes the inner dimension four or eight words at a time.
pub fn has_tensor_core(product: Product, capability: u32) -> bool {
    let is_narrow = product.factors[0].bits() <= 16;
    capability >= 80 && is_narrow && product.size >= 16 && product.blocks == 1 && depth_bits(product) >= 2
}

/// Of the inner dimension, counted in words.
fn depth_bits(product: Product) -> u32 {
    product.depth_words().ilog2()
}

#[derive(Clone, Copy, PartialEq)]
enum Bit {
    Row(u32),
    Column(u32),
    Depth(u32),
}

/// Factors by whether they are A, their kind of product and their words.
pub type Factors = FxHashMap<(bool, Product, Vec<Value>), Fragment>;

/// A matrix, and what the bits of a thread's number and of a register's stand for, lowest first.
#[derive(Clone)]
pub struct Fragment {
    registers: Vec<Operand>,
    thread_bits: Vec<Bit>,
    register_bits: Vec<Bit>,
}

impl Fragment {
    /// The number of the register for which these bits have these values, and all others are 0.
    fn place(&self, bits: impl IntoIterator<Item = (Bit, usize)>) -> usize {
        let position = |bit| self.register_bits.iter().position(|&other| other == bit).unwrap_or(0);
        bits.into_iter().map(|(bit, value)| (value & 1) << position(bit)).sum()
    }
}

/// The bits of `number`, each with what it stands for.
fn spell(bits: &[Bit], number: usize) -> impl Iterator<Item = (Bit, usize)> + Clone {
    bits.iter().enumerate().map(move |(place, &bit)| (bit, number >> place))
}

impl Thread<'_> {
    /// Gives each lane's words together.
    pub fn product(&self, product: Product, stage: Stage, args: &[Value]) -> Operands {
        if stage == Stage::Spread {
            // A product reads the fragments themselves.
            return Operands::new();
        }
        let factor_words = if stage == Stage::Tiled { product.factor_words() } else { 0 };
        let (factors, sums) = args.split_at(2 * factor_words);
        let top = product.size.ilog2() - 1;
        let tile_threads =
            [Bit::Column(top - 1), Bit::Column(top), Bit::Row(top - 2), Bit::Row(top - 1), Bit::Row(top)];
        let plain = self.sums(product, sums);
        let tiled = Fragment {
            registers: plain.registers.clone(),
            thread_bits: tile_threads.into(),
            register_bits: (0..top - 1).map(Bit::Column).chain((0..top - 2).map(Bit::Row)).collect(),
        };
        match stage {
            Stage::Tile => self.rearranged(plain, &tiled),
            Stage::Untile => self.rearranged(tiled, &plain),
            Stage::Tiled => self.multiply(product, factors, tiled),
            Stage::Whole | Stage::Spread => unreachable!("sums are kept in tiles"),
        }
    }

    fn registers(&self, words: &[Value]) -> Vec<Operand> {
        self.lanes().flat_map(|lane| words.iter().map(move |&word| self.get(word, lane))).collect()
    }

    fn sums(&self, product: Product, words: &[Value]) -> Fragment {
        let wave = self.function.wave;
        let row = |output, band| Bit::Row(product.place(wave, output, band).1.ilog2());
        let bands = (0..product.bands(wave).ilog2()).map(|bit| row(0, 1 << bit));
        let mut thread_bits: Vec<Bit> = (0..product.size.ilog2()).map(Bit::Column).chain(bands).collect();
        let outputs = (0..words.len().ilog2()).map(|bit| row(1 << bit, 0));
        let register_bits = outputs.chain(thread_bits.split_off(5)).collect();
        Fragment { registers: self.registers(words), thread_bits, register_bits }
    }

    /// A or B as a tensor core takes it. Products in one block often share them.
    fn factor(&self, product: Product, words: &[Value], line: fn(u32) -> Bit) -> Fragment {
        let key = (line(0) == Bit::Row(0), product, words.to_vec());
        if let Some(fragment) = self.fragments.borrow().get(&key) {
            return fragment.clone();
        }
        let (top, depth) = (product.size.ilog2() - 1, depth_bits(product));
        let threads = [Bit::Depth(depth - 2), Bit::Depth(depth - 1), line(top - 2), line(top - 1), line(top)];
        if let Some(spread) = self.function[words[0]].args.first().map(|&whole| &self.function[whole])
            && matches!(spread.op, Op::Matrix(_, Stage::Spread))
        {
            let register_bits = (0..depth - 2).map(Bit::Depth).chain((0..top - 2).map(line)).collect();
            return Fragment { registers: self.registers(&spread.args), thread_bits: threads.into(), register_bits };
        }
        let mut registers = self.registers(words);
        if product.layout == Layout::Mirrored {
            // Each copy gives half of the inner dimension.
            let (first, second) = registers[..words.len()].split_at(words.len() / 2);
            registers = first.iter().zip(second).map(|(&x, &y)| self.w.select(self.thread_bit(4), y, x)).collect();
        }
        let in_words = if product.layout == Layout::Mirrored { depth - 1 } else { words.len().ilog2() };
        let mut thread_bits: Vec<Bit> = (0..=top).map(line).chain((in_words..depth).map(Bit::Depth)).collect();
        let register_bits: Vec<Bit> = (0..in_words).map(Bit::Depth).chain(thread_bits.split_off(5)).collect();
        registers.truncate(1 << register_bits.len());
        let fragment = self.exchanged(Fragment { registers, thread_bits, register_bits }, &threads);
        self.fragments.borrow_mut().insert(key, fragment.clone());
        fragment
    }

    fn multiply(&self, product: Product, factors: &[Value], mut sums: Fragment) -> Operands {
        let (a, b) = factors.split_at(factors.len() / 2);
        let (a, b) = (self.factor(product, a, Bit::Row), self.factor(product, b, Bit::Column));
        let (spare, depth) = (product.size.ilog2() - 3, depth_bits(product) - 2);
        // One instruction covers the lowest of the rows' and the depths' spare bits, and a column bit that B has in
        // its threads. Each value of the others is an instruction of its own.
        let steps: Vec<Bit> = (0..depth.min(1)).map(Bit::Depth).collect();
        let rows: Vec<Bit> = (1..spare).map(Bit::Row).collect();
        let columns: Vec<Bit> = (0..spare).map(Bit::Column).collect();
        let depths: Vec<Bit> = (1..depth).map(Bit::Depth).collect();
        let numbers = |bits: &[Bit]| 0..1usize << bits.len();
        let (in_a, in_sums) = ([&[Bit::Row(0)], &steps[..]].concat(), [Bit::Column(spare), Bit::Row(0)]);
        for depth in numbers(&depths).map(|number| spell(&depths, number)) {
            for row in numbers(&rows).map(|number| spell(&rows, number)) {
                for column in numbers(&columns).map(|number| spell(&columns, number)) {
                    let places = |of: &Fragment, within: &[Bit], fixed: Vec<(Bit, usize)>| -> Vec<usize> {
                        numbers(within).map(|number| of.place(spell(within, number).chain(fixed.clone()))).collect()
                    };
                    let results = places(&sums, &in_sums, row.clone().chain(column.clone()).collect());
                    let operands = [
                        (&a, places(&a, &in_a, row.clone().chain(depth.clone()).collect())),
                        (&b, places(&b, &steps, column.chain(depth.clone()).collect())),
                        (&sums, results.clone()),
                    ];
                    let operands = operands.map(|(of, places)| places.iter().map(|&it| of.registers[it]).collect());
                    results.into_iter().zip(self.mma(product, operands)).for_each(|(it, x)| sums.registers[it] = x);
                }
            }
        }
        sums.registers.into()
    }

    fn mma(&self, product: Product, operands: [Vec<Operand>; 3]) -> Operands {
        let [a, b] = product.factors.map(|factor| match factor {
            Factor::I8 => "s8",
            Factor::U8 => "u8",
            Factor::F16 => "f16",
            _ => "bf16",
        });
        let sum = if product.is_integer() { "s32" } else { "f32" };
        let depth = 128 * operands[1].len() as u32 / product.factors[0].bits();
        let mut numbers = 0..;
        let mut list = |count| numbers.by_ref().take(count).map(|it| format!("${it}")).collect::<Vec<_>>().join(",");
        let lists = [4, operands[0].len(), operands[1].len(), 4].map(|count| format!("{{{}}}", list(count))).join(",");
        let args: Vec<_> = operands.iter().flatten().map(|&operand| (operand, "r")).collect();
        let code = format!("mma.sync.aligned.m16n8k{depth}.row.col.{sum}.{a}.{b}.{sum} {lists};");
        self.assembly(&code, 4, &args, Reach::Warp)
    }

    fn thread_bit(&self, position: usize) -> Operand {
        self.w.nonzero(self.w.with("and", self.thread_in_warp(), 1 << position))
    }

    /// The registers of a matrix, laid out as `like` is.
    fn rearranged(&self, fragment: Fragment, like: &Fragment) -> Operands {
        let moved = self.exchanged(fragment, &like.thread_bits);
        (0..moved.registers.len())
            .map(|place| moved.registers[moved.place(spell(&like.register_bits, place))])
            .collect()
    }

    /// Gives the threads' bits these meanings. For each one that comes from the registers, a thread first swaps pairs
    /// of them by the bit that it replaces, so that in every shuffle each thread is read by exactly one other.
    fn exchanged(&self, mut fragment: Fragment, threads: &[Bit]) -> Fragment {
        let w = self.w;
        let find = |bits: &[Bit], bit: Bit| bits.iter().position(|&other| other == bit);
        let mut leaving = (0..5).filter(|&from| find(threads, fragment.thread_bits[from]).is_none());
        // For each bit of a thread's number: the bit of its source's that it decides, and the registers' bit if any.
        let routes: Vec<(usize, Option<usize>)> = (threads.iter())
            .map(|&bit| {
                let from = find(&fragment.thread_bits, bit).or_else(|| leaving.next());
                (from.expect("as many bits leave as come"), find(&fragment.register_bits, bit))
            })
            .collect();
        let swapped = |registers: &[Operand], by: usize, bit: usize| -> Vec<Operand> {
            let swaps = self.thread_bit(by);
            (0..registers.len()).map(|it| w.select(swaps, registers[it ^ 1 << bit], registers[it])).collect()
        };
        let crossings = || routes.iter().enumerate().filter_map(|(to, &(from, bit))| Some((from, to, bit?)));
        let source = routes.iter().zip(0..).fold(I32.constant(0), |source, (&(from, _), to)| {
            let bit = w.with("and", w.with("lshr", self.thread_in_warp(), to), 1);
            w.binary("or", source, w.with("shl", bit, from as u64))
        });
        let offered = crossings().fold(fragment.registers, |registers, (from, _, bit)| swapped(&registers, from, bit));
        let taken = offered.into_iter().enumerate().map(|(place, x)| {
            let flipped = crossings().map(|(from, _, bit)| (place as u64 >> bit & 1) << from).sum();
            self.of_thread(x, w.with("xor", source, flipped))
        });
        fragment.registers =
            crossings().fold(taken.collect(), |registers: Vec<_>, (_, to, bit)| swapped(&registers, to, bit));
        crossings().for_each(|(from, _, bit)| fragment.register_bits[bit] = fragment.thread_bits[from]);
        Fragment { thread_bits: threads.into(), ..fragment }
    }
}
