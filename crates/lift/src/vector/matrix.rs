//! Matrix multiplication, WMMA and MFMA, as the IR's product: what is left to do here is their modifiers, the
//! formats that the IR does not have, and the zeros of a sparse A.

use anyhip_ir::{Build, Compound, Convert, Factor, Layout, Op, Product, Stage, Type, Value};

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
        v_mfma_f32_{32x32x16,16x16x32}_{fp8,bf8}_{fp8,bf8} v_mfma_{,scale_}f32_{32x32x64,16x16x128}_f8f6f4
        v_swmmac_{f32,f16}_16x16x32_f16 v_swmmac_{f32,bf16}_16x16x32_bf16 v_swmmac_f32_16x16x32_{fp8,bf8}_{fp8,bf8}
        v_swmmac_i32_16x16x32_{iu8,iu4} v_swmmac_i32_16x16x64_iu4
        v_smfmac_f32_{16x16x32,32x32x16,16x16x64,32x32x32}_{f16,bf16} v_smfmac_i32_{16x16x64,32x32x32,16x16x128,32x32x64}_i8
        v_smfmac_f32_{16x16x64,32x32x32,16x16x128,32x32x64}_{fp8,bf8}_{fp8,bf8}";
    table.define(names, |step| Multiplication::of(step).ok_or(Problem::Unknown)?.translate());
}

struct Multiplication<'a> {
    step: &'a Step<'a>,
    is_wmma: bool,
    /// A has two of every four elements. The last operand says which, and C is in D's registers.
    is_sparse: bool,
    product: Product,
    factors: [Element; 2],
    result: Element,
}

/// The IR's name for an element, if it has one.
fn factor(element: Element) -> Option<Factor> {
    Some(match element {
        Element::Integer { bits: 8, signed } => [Factor::U8, Factor::I8][usize::from(signed)],
        Element::F16 => Factor::F16,
        Element::BF16 => Factor::BF16,
        Element::F32 => Factor::F32,
        Element::F64 => Factor::F64,
        _ => return None,
    })
}

impl<'a> Multiplication<'a> {
    fn of(step: &'a Step<'a>) -> Option<Self> {
        let is_wmma = step.name().contains("wmma");
        let is_sparse = step.name().starts_with("v_s");
        let mut words = step.name().split('_').skip(2).skip_while(|&word| word == "scale");
        let result = Element::named(words.next()?, step.family, false)?;
        let (size, rest) = words.next()?.split_once('x')?;
        let rest = rest.split_once('x')?.1;
        let (depth, joined) = rest.split_at(rest.find(char::is_alphabetic).unwrap_or(rest.len()));
        let (size, depth): (u32, usize) = (size.parse().ok()?, depth.parse().ok()?);

        let mut names = [joined].into_iter().chain(words).filter(|word| word.starts_with(char::is_alphabetic));
        let first = names.next()?;
        let names = [first, names.next().unwrap_or(first)];
        let element = |index: usize| {
            let name = match names[index] {
                "f8f6f4" => ["fp8", "bf8", "fp6", "bf6", "fp4"]
                    .get(step.value_of([Modifier::Cbsz, Modifier::Blgp][index]) as usize)?,
                name => name,
            };
            Element::named(name, step.family, is_wmma && step.list(Modifier::NegLo).is_set(index))
        };
        let factors = [element(0)?, element(1)?];

        let per_lane = step.operand(2).ok()?.count() * 32 / factors[1].bits() as usize;
        let groups = depth.checked_div(per_lane).filter(|&groups| groups > 0)? as u32;
        let blocks = if is_wmma { 1 } else { step.lanes() / (size * groups) };
        let layout = match step.family.generation() {
            _ if !is_wmma => Layout::Striped,
            ..12 => Layout::Mirrored,
            12.. => Layout::Adjacent,
        };
        let product = Product {
            layout,
            size: size as u8,
            depth: depth as u8,
            groups: groups as u8,
            blocks: blocks as u8,
            factors: factors.map(|element| factor(element).unwrap_or(Factor::F32)),
        };
        (blocks > 0 && size * groups <= step.lanes()).then_some(Self {
            step,
            is_wmma,
            is_sparse,
            product,
            factors,
            result,
        })
    }

    /// How many elements of D each lane holds.
    fn outputs(&self) -> u32 {
        self.product.outputs(self.step.function().wave)
    }

    fn mixes_formats(&self) -> bool {
        self.step.name().ends_with("f8f6f4")
    }

    /// The lane whose A or B each lane uses, if not its own.
    fn source_lane(&self, side: usize) -> Option<Value> {
        let (b, lane) = (self.step, self.step.lane());
        if self.mixes_formats() || self.is_wmma || self.is_sparse {
            return None;
        }
        // `cbsz` and `abid` make several blocks use the A of one of them.
        if side == 0 {
            let (bits, shift) =
                (b.value_of(Modifier::Cbsz).min(self.product.blocks.ilog2()), self.product.size.ilog2());
            let field = ((1 << bits) - 1) << shift;
            let chosen = b.value_of(Modifier::Abid) << shift & field;
            return (bits > 0).then(|| b.plus(b.and_with(lane, !u64::from(field)), chosen.into()));
        }
        // `blgp` repeats half or a quarter of B's lanes, or rotates them.
        match if self.result == Element::F64 { 0 } else { b.value_of(Modifier::Blgp) } {
            0 => None,
            half @ (1 | 2) => Some(b.plus(b.and_with(lane, 31), 32 * i64::from(half - 1))),
            3 => Some(b.plus(lane, 16)),
            quarter => Some(b.plus(b.and_with(lane, 15), 16 * i64::from(quarter & 3))),
        }
    }

    fn group(&self) -> Value {
        self.step.shr_by(self.step.lane(), self.product.group_lanes().ilog2())
    }

    /// Of 32 bytes in a lane, the first 16 are in the first half of the inner dimension. Gives each group adjacent ones.
    fn in_order(&self, words: &[Value]) -> Words {
        let (b, size, groups) = (self.step, self.product.size, self.product.groups);
        let is_early = b.is_below(self.group(), (groups / 2).into());
        let word = |index: usize| {
            let group = b.plus(b.shl_by(self.group(), 1), index as i64 / 4);
            let lane = b.add(b.and_with(b.lane(), (size - 1).into()), b.shl_by(group, size.ilog2()));
            b.select(is_early, b.shuffle(words[index % 4], lane), b.shuffle(words[4 + index % 4], lane))
        };
        (0..words.len()).map(word).collect()
    }

    fn negates(&self, source: usize, high: bool) -> bool {
        let name = match (self.is_wmma, high) {
            (false, _) => Modifier::Neg,
            (true, false) => Modifier::NegLo,
            (true, true) => Modifier::NegHi,
        };
        !self.result.is_integer() && self.step.list(name).is_set(source)
    }

    /// A sparse A in the form that a dense one has.
    fn with_zeros(&self, words: &[Value]) -> Result<Words> {
        let (b, bits) = (self.step, self.factors[0].bits());
        let stored = words.len() as u32 * 32 / bits;
        // A register has two bits for each element, and may hold several sets of them.
        let set = match self.is_wmma {
            true => b.value_of(Modifier::IndexKey),
            false => b.value_of(Modifier::Abid) * u32::from(b.value_of(Modifier::Cbsz) & 3 == 0),
        };
        let places = b.shr_by(b.read(3, Kind::U32)?, set * 2 * stored % 32);
        let ty = if bits == 16 { Type::B64 } else { Type::B32 };
        let placed = |index: u32| {
            let element = b.field(words[(index * bits / 32) as usize], index * bits % 32, bits);
            let shift = b.shl_by(b.field(places, 2 * index, 2), bits.ilog2());
            b.shl(b.zero_extend(ty, element), b.zero_extend(ty, shift))
        };
        let fours = (0..stored).step_by(2).map(|index| b.or(placed(index), placed(index + 1)));
        let dense = Element::Integer { bits: 4 * bits, signed: false }.pack(b, fours);
        // Where a lane's share would be half a register, the lower half of the wave holds that of the upper too.
        if 2 * stored > self.product.items() {
            let upper = b.shuffle(dense[1], b.and_with(b.lane(), 31));
            return Ok(Words::from_slice(&[b.select(b.is_below(b.lane(), 32), dense[0], upper)]));
        }
        Ok(dense)
    }

    /// A or B, as the IR's product takes it.
    fn factor_words(&self, side: usize) -> Result<Words> {
        let (b, element, count) = (self.step, self.factors[side], self.product.items() as usize);
        let is_compressed = self.is_sparse && side == 0;
        let stored = if is_compressed { count / 2 } else { count };
        let mut words = b.read_words(1 + side, element.words(stored))?;
        for index in (0..stored).filter(|index| self.negates(side, index % 2 == 1)) {
            let sign = (index + 1) * element.bits() as usize - 1;
            words[sign / 32] = b.xor(words[sign / 32], b.u32(1 << (sign % 32)));
        }
        if is_compressed {
            words = self.with_zeros(&words)?;
        }
        if let Some(lane) = self.source_lane(side) {
            words.iter_mut().for_each(|word| *word = b.shuffle(*word, lane));
        }
        if words.len() == 8 && !is_compressed && (self.mixes_formats() || self.is_sparse && !self.is_wmma) {
            words = self.in_order(&words);
        }
        if factor(element).is_none() {
            let float =
                |x| if element.is_integer() { b.builder.convert(Convert::SignedToFloat, Type::B32, x) } else { x };
            words = (0..count).map(|index| float(element.read(b, &words, index))).collect();
        }
        Ok(words)
    }

    fn multiply(&self, factors: &[Value], addends: &[Value]) -> Vec<Value> {
        let b = self.step;
        let args: Vec<_> = factors.iter().copied().chain(addends.iter().flat_map(|&x| b.split(x))).collect();
        let count = (args.len() - factors.len()) as u8;
        let sums = b.builder.push(Op::Matrix(self.product, Stage::Whole), Type::Words(count), &args);
        let words: Vec<_> = (0..count).map(|word| b.push(Op::Extract(word), Type::B32, &[sums])).collect();
        words.chunks(words.len() / addends.len()).map(|words| b.join(words)).collect()
    }

    /// gfx11 gives each result of 16 bits a register, of which `op_sel` chooses the half.
    fn result_half(&self) -> Option<bool> {
        (self.product.layout == Layout::Mirrored && self.result.bits() == 16)
            .then(|| self.step.list(Modifier::OpSel).is_set(2))
    }

    fn addends(&self) -> Result<Vec<Value>> {
        let (b, count) = (self.step, self.outputs() as usize);
        let operand = if self.is_sparse { 0 } else { 3 };
        let addends: Vec<_> = if let Place::Registers(..) = b.operand(operand)?.place {
            let (stride, first) = self.result_half().map_or((1, 0), |high| (2, usize::from(high)));
            let words = b.read_words(operand, self.result.words(count * stride))?;
            (0..count).map(|index| self.result.read(b, &words, first + index * stride)).collect()
        } else {
            let kind = b.name().split('_').nth(2).map_or(Kind::U32, Kind::of_mnemonic);
            vec![self.result.read(b, &b.split(b.read(operand, kind)?), 0); count]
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
        let (b, mut sums) = (self.step, self.addends()?);
        let factors = [self.factor_words(0)?, self.factor_words(1)?].concat();
        let zeros = vec![b.u32(0); sums.len()];
        let saturates = self.result.is_integer() && b.flag(Modifier::Clamp);
        if let Some(scales) = self.scales()? {
            // Each group's slice of the inner dimension has scales of its own.
            for group in 0..u32::from(self.product.groups) {
                let is_in = b.eq(self.group(), b.u32(group));
                let slice: Vec<_> = factors.iter().map(|&word| b.or_zero(is_in, word)).collect();
                for ((sum, part), output) in sums.iter_mut().zip(self.multiply(&slice, &zeros)).zip(0..) {
                    let first = i64::from(group * self.product.group_lanes());
                    let holder = |side| b.plus(self.product.holder(&b.builder, side, output), first);
                    *sum = b.fadd(*sum, self.scale(part, [0, 1].map(|side| b.shuffle(scales[side], holder(side)))));
                }
            }
        } else if saturates || self.result.is_integer() != self.product.is_integer() {
            for (sum, mut part) in sums.iter_mut().zip(self.multiply(&factors, &zeros)) {
                if !self.product.is_integer() {
                    part = b.convert(Convert::FloatToSigned, Type::B32, part);
                }
                let exact = b.add(b.sign_extend(Type::B64, part), b.sign_extend(Type::B64, *sum));
                *sum = b.low(if saturates { b.saturate(exact, Kind::I32.range()) } else { exact });
            }
        } else {
            sums = self.multiply(&factors, &sums);
        }
        self.write(sums)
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
