//! Matrix multiplication, `D = A * B + C`, with the matrices spread over a wave's lanes: WMMA and MFMA.
//!
//! In every layout, a lane holds part of a row of A, part of a column of B, and parts of that column of C and D. The
//! lanes form groups, each with a slice of the inner dimension. An element of D takes one shuffle of A and one
//! multiply-add for each step along that dimension, and the shuffles of B are shared by all that a lane holds.

use anyhip_ir::{Build, Compound, Type, Value};

use super::element::Element;
use crate::{
    error::{Problem, Result},
    kind::Kind,
    step::Step,
    syntax::{Modifier, Place},
    table::Table,
    wave::Words,
};

pub fn define(table: &mut Table) {
    let names = "v_wmma_{f32,f16}_16x16x16_f16 v_wmma_{f32,bf16}_16x16x16_bf16 v_wmma_f32_16x16x16_{fp8,bf8}_{fp8,bf8}
        v_wmma_i32_16x16x16_{iu8,iu4} v_wmma_i32_16x16x32_iu4
        v_mfma_f32_{32x32x1,16x16x1,4x4x1,32x32x2,16x16x4}f32 v_mfma_f32_{32x32x4,16x16x4,4x4x4,32x32x8,16x16x16}{f16,bf16_1k}
        v_mfma_f32_{32x32x2,16x16x2,4x4x2,32x32x4,16x16x8}bf16 v_mfma_i32_{32x32x4,16x16x4,4x4x4,32x32x8,16x16x16}i8
        v_mfma_f64_{16x16x4,4x4x4}f64 v_mfma_f64_{16x16x4,4x4x4_4b}_f64
        v_mfma_f32_{32x32x1_2b,16x16x1_4b,4x4x1_16b,32x32x2,16x16x4}_f32 v_mfma_f32_{32x32x4,16x16x8}_xf32
        v_mfma_f32_{32x32x4_2b,16x16x4_4b,4x4x4_16b,32x32x8,16x16x16,32x32x16,16x16x32}_{f16,bf16}
        v_mfma_i32_{32x32x4_2b,16x16x4_4b,4x4x4_16b,32x32x16,16x16x32,32x32x32,16x16x64}_i8
        v_mfma_f32_{32x32x16,16x16x32}_{fp8,bf8}_{fp8,bf8} v_mfma_{,scale_}f32_{32x32x64,16x16x128}_f8f6f4";
    table.define(names, |step| Product::of(step).ok_or(Problem::Unknown)?.translate());
}

/// The inner dimension shares one scale for each run of this many.
const SCALED_RUN: usize = 32;

struct Product<'a> {
    step: &'a Step<'a>,
    is_wmma: bool,
    /// The rows of A and D, and the columns of B and D.
    size: u32,
    /// The inner dimension.
    depth: usize,
    factors: [Element; 2],
    result: Element,
    /// How many groups of lanes share the inner dimension.
    groups: u32,
    /// How many separate products it computes.
    blocks: u32,
}

impl<'a> Product<'a> {
    fn of(step: &'a Step<'a>) -> Option<Self> {
        let is_wmma = step.name().starts_with("v_wmma");
        let mut words = step.name().split('_').skip(2).skip_while(|&word| word == "scale");
        let result = Element::named(words.next()?, step.family, false)?;
        let (size, rest) = words.next()?.split_once('x')?;
        let rest = rest.split_once('x')?.1;
        let (depth, joined) = rest.split_at(rest.find(char::is_alphabetic).unwrap_or(rest.len()));
        let (size, depth): (u32, usize) = (size.parse().ok()?, depth.parse().ok()?);

        let mut names = [joined].into_iter().chain(words).filter(|word| word.starts_with(char::is_alphabetic));
        let first = names.next()?;
        let names = [first, names.next().unwrap_or(first)];
        let factor = |index: usize| {
            let name = match names[index] {
                "f8f6f4" => ["fp8", "bf8", "fp6", "bf6", "fp4"]
                    .get(step.value_of([Modifier::Cbsz, Modifier::Blgp][index]) as usize)?,
                name => name,
            };
            Element::named(name, step.family, is_wmma && step.list(Modifier::NegLo).is_set(index))
        };
        let factors = [factor(0)?, factor(1)?];

        let per_lane = step.operand(1).ok()?.count() * 32 / factors[0].bits() as usize;
        let groups = depth.checked_div(per_lane).filter(|&groups| groups > 0)? as u32;
        let blocks = if is_wmma { 1 } else { step.lanes() / (size * groups) };
        (blocks > 0 && size * groups <= step.lanes()).then_some(Self {
            step,
            is_wmma,
            size,
            depth,
            factors,
            result,
            groups,
            blocks,
        })
    }

    /// How many elements of D each lane holds.
    fn outputs(&self) -> u32 {
        self.size * self.size * self.blocks / self.step.lanes()
    }

    fn mixes_formats(&self) -> bool {
        self.step.name().ends_with("f8f6f4")
    }

    /// The group of lanes that holds a step along the inner dimension of A or B, and its place among a lane's elements.
    fn locate(&self, factor: usize, k: usize) -> (u32, usize) {
        let per_lane = self.depth / self.groups as usize;
        // With 32 bytes in a lane, the first 16 are in the first half of the dimension.
        let run = if self.mixes_formats() && self.factors[factor].bits() == 8 { 16 } else { per_lane };
        let groups = self.groups as usize;
        ((k / run % groups) as u32, k % run + run * (k / run / groups))
    }

    /// The block and the row of D that a lane's output with this number is in.
    fn place(&self, output: u32) -> (Value, Value) {
        let b = self.step;
        let band = b.shr_by(b.lane(), self.size.ilog2());
        let bands = b.lanes() / self.size;
        let row = |band, first: u32| b.plus(band, first.into());
        match (self.is_wmma, self.result, self.size) {
            (true, ..) if b.family.generation() >= 12 => {
                (b.u32(0), row(b.or(b.shl_by(b.and_with(band, 1), 3), b.shl_by(b.shr_by(band, 1), 2)), output))
            }
            (true, ..) | (_, Element::F64, 16) => (b.u32(0), row(band, output * bands)),
            (_, Element::F64, _) => (b.and_with(band, 3), b.shr_by(band, 2)),
            (.., 4) => (band, b.u32(output)),
            _ => {
                let per_block = self.size / bands;
                (b.u32(output / per_block), row(b.shl_by(band, 2), output % 4 + output % per_block / 4 * 4 * bands))
            }
        }
    }

    /// The lane that holds row or column `line` of a block, in the first group.
    fn holder(&self, block: Value, line: Value) -> Value {
        let b = self.step;
        // gfx11 repeats A and B in each 16 lanes.
        if self.is_repeated() { b.within_group(16, line) } else { b.add(line, b.shl_by(block, self.size.ilog2())) }
    }

    fn is_repeated(&self) -> bool {
        self.is_wmma && self.step.family.generation() < 12
    }

    /// What the lanes of each group hold at each step of the inner dimension, for one row or column.
    fn line(&self, factor: usize, elements: &[Value], first_holder: Value) -> Vec<Value> {
        let holders: Vec<_> = (0..self.groups).map(|group| self.lane_of(factor, first_holder, group)).collect();
        let element = |(group, item): (u32, usize)| self.step.shuffle_wide(elements[item], holders[group as usize]);
        (0..self.depth).map(|k| element(self.locate(factor, k))).collect()
    }

    fn lane_of(&self, factor: usize, first_holder: Value, group: u32) -> Value {
        let b = self.step;
        let lane = b.plus(first_holder, (group * self.size * self.blocks).into());
        if factor == 0 || self.mixes_formats() || self.result == Element::F64 {
            return lane;
        }
        // `blgp` repeats half or a quarter of B's lanes, or rotates them.
        match b.value_of(Modifier::Blgp) {
            0 => lane,
            half @ (1 | 2) => b.plus(b.and_with(lane, 31), 32 * i64::from(half - 1)),
            3 => b.plus(lane, 16),
            quarter => b.plus(b.and_with(lane, 15), 16 * i64::from(quarter & 3)),
        }
    }

    /// `cbsz` and `abid` make several blocks use the A of one of them.
    fn block_of_a(&self, block: Value) -> Value {
        let b = self.step;
        let bits = if self.mixes_formats() { 0 } else { b.value_of(Modifier::Cbsz).min(self.blocks.ilog2()) };
        let chosen = b.value_of(Modifier::Abid) & ((1 << bits) - 1);
        if bits == 0 { block } else { b.plus(b.and_with(block, u64::MAX << bits), chosen.into()) }
    }

    fn negates(&self, source: usize, high: bool) -> bool {
        let name = match (self.is_wmma, high) {
            (false, _) => Modifier::Neg,
            (true, false) => Modifier::NegLo,
            (true, true) => Modifier::NegHi,
        };
        !self.result.is_integer() && self.step.list(name).is_set(source)
    }

    /// A lane's own elements of A or B.
    fn own_elements(&self, factor: usize) -> Result<Vec<Value>> {
        let (b, element, count) = (self.step, self.factors[factor], self.depth / self.groups as usize);
        let words = b.read_words(1 + factor, element.words(count))?;
        let signed = |index: usize, x| if self.negates(factor, index % 2 == 1) { b.fneg(x) } else { x };
        Ok((0..count).map(|index| signed(index, element.read(b, &words, index))).collect())
    }

    /// gfx11 gives each result of 16 bits a register, of which `op_sel` chooses the half.
    fn result_half(&self) -> Option<bool> {
        (self.is_repeated() && self.result.bits() == 16).then(|| self.step.list(Modifier::OpSel).is_set(2))
    }

    fn addends(&self) -> Result<Vec<Value>> {
        let (b, count) = (self.step, self.outputs() as usize);
        let addends: Vec<_> = if let Place::Registers(..) = b.operand(3)?.place {
            let (stride, first) = self.result_half().map_or((1, 0), |high| (2, usize::from(high)));
            let words = b.read_words(3, self.result.words(count * stride))?;
            (0..count).map(|index| self.result.read(b, &words, first + index * stride)).collect()
        } else {
            let kind = b.name().split('_').nth(2).map_or(Kind::U32, Kind::of_mnemonic);
            vec![self.result.read(b, &b.split(b.read(3, kind)?), 0); count]
        };
        // For C, `neg_hi` takes the absolute value.
        let (absolute, negated) = (self.is_wmma && self.negates(2, true), self.negates(2, false));
        let magnitudes = addends.into_iter().map(|x| if absolute { b.fabs(x) } else { x });
        Ok(magnitudes.map(|x| if negated { b.fneg(x) } else { x }).collect())
    }

    /// Each lane's exponents for its run of A and of B, with a bias of 127.
    fn scales(&self) -> Result<Option<[Value; 2]>> {
        let b = self.step;
        let scale = |factor| -> Result<Value> {
            let byte = b.list(Modifier::OpSel).get(factor) + 2 * b.list(Modifier::OpSelHi).get(factor);
            Ok(b.field(b.read(4 + factor, Kind::F32)?, 8 * (byte & 3), 8))
        };
        b.name().contains("_scale_").then(|| Ok([scale(0)?, scale(1)?])).transpose()
    }

    fn translate(&self) -> Result<()> {
        let b = self.step;
        let (own_a, own_b, scales) = (self.own_elements(0)?, self.own_elements(1)?, self.scales()?);
        let column_number = b.and_with(b.lane(), (self.size - 1).into());
        let per_block = if self.size == 4 { self.outputs() } else { self.outputs() / self.blocks };
        let saturates = self.result.is_integer() && b.flag(Modifier::Clamp);
        let mut column = own_b.clone();
        let mut results = Vec::new();
        for (addend, output) in self.addends()?.into_iter().zip(0..) {
            let (block, row_number) = self.place(output);
            if output % per_block == 0 && !self.is_repeated() {
                column = self.line(1, &own_b, self.holder(block, column_number));
            }
            let row_holder = self.holder(self.block_of_a(block), row_number);
            let row = self.line(0, &own_a, row_holder);
            let inner = |start, steps: std::ops::Range<usize>| {
                steps.fold(start, |sum, k| self.result.accumulate(b, sum, row[k], column[k]))
            };
            results.push(match scales {
                Some([of_a, of_b]) => (0..self.groups).fold(addend, |sum, run| {
                    let exponent = |scale, holder| b.shuffle(scale, b.plus(holder, (run * self.size).into()));
                    let exponents = [exponent(of_a, row_holder), exponent(of_b, column_number)];
                    let first = run as usize * SCALED_RUN;
                    b.fadd(sum, self.scale(inner(b.u32(0), first..first + SCALED_RUN), exponents))
                }),
                None if saturates => {
                    let [products, addend] =
                        [inner(b.u32(0), 0..self.depth), addend].map(|x| b.sign_extend(Type::B64, x));
                    b.low(b.saturate(b.add(products, addend), Kind::I32.range()))
                }
                None => inner(addend, 0..self.depth),
            });
        }
        self.write(results)
    }

    /// An exponent of 255 stands for NaN.
    fn scale(&self, x: Value, [first, second]: [Value; 2]) -> Value {
        let b = self.step;
        let scaled = b.compound(Compound::Ldexp, &[x, b.plus(b.add(first, second), -254)]);
        b.select(b.is_below(b.max_u(first, second), 255), scaled, b.float_like(x, f64::NAN))
    }

    fn write(&self, results: Vec<Value>) -> Result<()> {
        let b = self.step;
        let narrowed = results.into_iter().map(|x| self.result.narrow(b, x, None));
        let words: Words = match self.result_half() {
            Some(high) => {
                let old = b.read_words(0, self.outputs() as usize)?;
                old.into_iter().zip(narrowed).map(|(old, x)| b.with_half(old, high, b.low(x))).collect()
            }
            None => self.result.pack(b, narrowed),
        };
        // Matrix instructions ignore EXEC.
        let first = b.destination(0, words.len(), false)?;
        words.into_iter().enumerate().for_each(|(index, word)| b.set(first.plus(index), word));
        Ok(())
    }
}
