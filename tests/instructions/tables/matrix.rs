//! Matrix multiply-adds, whose operands are spread over a wave's lanes.

use super::small_float::Format;
use crate::harness::{Cases, Wave, scale};

/// `blocks` independent products of square results.
#[derive(Clone, Copy)]
struct Product {
    layout: Layout,
    size: usize,
    depth: usize,
    blocks: usize,
    /// Of A, B and the result.
    formats: [Format; 3],
    /// Each group of this many blocks shares the A of its last.
    sharing: usize,
    /// The lane whose B each lane uses.
    route: fn(usize) -> usize,
    scaled: bool,
    /// If A is sparse, which set of places in the last operand is its own.
    places: Option<usize>,
}

#[derive(Clone, Copy, PartialEq)]
enum Layout {
    Cdna,
    /// Each lane has a whole row of A and of B, and a result takes a whole register.
    Rdna3,
    Rdna4,
}

pub fn table(cases: &mut Cases) {
    if cases.target.flushes {
        return;
    }
    for name in ["v_wmma_", "v_mfma_", "v_swmmac_", "v_smfmac_"].map(|start| cases.starting_with(start)).concat() {
        let (head, rest) = name.split_at(name.find('x').expect("it has a shape"));
        let [size, result, ..] = head.rsplit('_').collect::<Vec<_>>()[..] else { panic!("{name} has no result") };
        let rest = &rest[size.len() + 2..];
        let (depth, tail) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit()).expect("it has a type"));
        let [size, depth] = [size, depth].map(|number| number.parse::<usize>().expect("a shape has numbers"));
        let words: Vec<_> = tail.split('_').filter(|word| !word.is_empty()).collect();
        let types: Vec<_> = words.iter().copied().filter(|word| word.starts_with(char::is_alphabetic)).collect();
        // The older names leave the number of blocks to follow from what one lane holds.
        let per_lane = match tail {
            "f32" | "f64" => Some(1),
            "bf16" => Some(2),
            "f16" | "bf16_1k" | "i8" => Some(4),
            _ => None,
        };
        let named = words[0].strip_suffix('b').and_then(|number| number.parse().ok());
        let blocks = per_lane.map_or(named.unwrap_or(1), |held| 64 * held / (size * depth));
        let layout = [Layout::Cdna, Layout::Cdna, Layout::Rdna3, Layout::Rdna4][cases.target.generation() as usize - 9];

        let inputs = match types[0] {
            "iu8" => vec![("i8", "u8", " neg_lo:[1,0,0]")],
            "iu4" => vec![("u4", "i4", " neg_lo:[0,1,0]")],
            "xf32" => vec![("f32", "f32", "")],
            "f8f6f4" => {
                vec![("fp4", "fp4", " cbsz:4 blgp:4"), ("fp6", "bf6", " cbsz:2 blgp:3"), ("fp8", "bf8", " blgp:1")]
            }
            first => vec![(first, types[types.len() - 1], "")],
        };
        for (number, (a, b, modifiers)) in inputs.into_iter().enumerate() {
            let formats = [a, b, result].map(|name| Format::named(name, cases.target));
            let scaled = name.contains("scale");
            let places = name.starts_with("v_s").then_some(0);
            let product =
                Product { layout, size, depth, blocks, formats, sharing: 1, route: |lane| lane, scaled, places };
            product.add(cases, &name, modifiers, number != 0);
            if places.is_some() && a == "f16" {
                let second = if layout == Layout::Cdna { " abid:1" } else { " index_key:1" };
                Product { places: Some(1), ..product }.add(cases, &name, second, true);
            }
            if blocks > 1 && result == "f32" && size < 32 {
                let broadcasting = Product { sharing: 2, route: |lane| (lane + 16) % 64, ..product };
                broadcasting.add(cases, &name, " cbsz:1 abid:1 blgp:3", true);
            }
        }
    }
}

impl Product {
    /// How many elements of A, or of B, each lane has.
    fn held(self, lanes: usize) -> usize {
        if self.layout == Layout::Rdna3 { self.depth } else { self.size * self.depth * self.blocks / lanes }
    }

    /// Elements from one result to the next.
    fn spacing(self) -> usize {
        if self.layout == Layout::Rdna3 { 32 / self.formats[2].bits() as usize } else { 1 }
    }

    fn add(self, cases: &mut Cases, name: &str, modifiers: &str, is_variant: bool) {
        let lanes = cases.target.lanes;
        let stored = [self.held(lanes) / if self.places.is_some() { 2 } else { 1 }, self.held(lanes)];
        let [a, b] = [0, 1].map(|side| self.formats[side].operand(stored[side] as u32));
        let d = self.formats[2].operand((self.size * self.size * self.blocks * self.spacing() / lanes) as u32);
        let (file, scales) =
            (if self.layout == Layout::Cdna { "a" } else { "v" }, if self.scaled { ", {v:b32}, {v:b32}" } else { "" });
        let last = if self.places.is_some() { "{v:b32}" } else { "{0}" };
        let text =
            format!("s_mov_BW EXEC, -1\n{name} {{={file}:{d}}}, {{v:{a}}}, {{v:{b}}}, {last}{scales}{modifiers}");
        let case = cases.add(name, &text, move |wave| self.run(wave));
        (case.is_variant, case.tolerance) = (is_variant, Some(0));
        case.prepared(move |wave, random| {
            [1, 2, 0]
                .into_iter()
                .zip(self.formats)
                .for_each(|(operand, format)| format.make_exact(wave, operand, random));
            for lane in (0..lanes).filter(|_| self.places.is_some()) {
                let rising_pairs = [0b0100, 0b1000, 0b1100, 0b1001, 0b1101, 0b1110];
                wave.set(3, lane, (0..8).map(|pair| rising_pairs[random.usize(..6)] << (4 * pair)).sum::<u128>());
            }
            for (operand, lane) in (1..3).flat_map(|operand| (0..lanes).map(move |lane| (operand, lane))) {
                for word in (0..wave.operand(operand).ty.words()).filter(|_| self.layout == Layout::Rdna3) {
                    let bytes = 4 * word..4 * word + 4;
                    wave.write(operand, lane, bytes.clone(), Some(wave.read(operand, lane % 16, bytes)));
                }
                // A scale's 32 bytes are not all in its own lane, so those rows get one scale each.
                if self.scaled {
                    let shared = lane >= self.size && self.formats[0].bits() == 8;
                    wave.set(
                        operand + 2,
                        lane,
                        if shared { wave.get(operand + 2, lane % self.size) } else { random.u128(126..129) },
                    );
                }
            }
        });
    }

    /// The lane and the element of a result.
    fn place(self, lanes: usize, block: usize, row: usize, column: usize) -> (usize, usize) {
        let (size, groups) = (self.size, lanes / self.size);
        match (self.layout, size, self.formats[2].bits()) {
            (Layout::Cdna, 4, 64) => (16 * row + 4 * block + column, 0),
            (Layout::Cdna, 4, _) => (4 * block + column, row),
            (Layout::Rdna3, ..) | (Layout::Cdna, _, 64) => {
                (row % groups * size + column, row / groups * self.spacing())
            }
            (Layout::Cdna, ..) => (row / 4 % groups * size + column, (block * size + row) / (4 * groups) * 4 + row % 4),
            (Layout::Rdna4, ..) => (row / 8 * size + column, row % 8),
        }
    }

    /// Element `k` of a row of a sparse A, or of a column of its B.
    fn sparse_element(self, wave: &Wave, side: usize, index: usize, k: usize) -> Option<f64> {
        let (held, format, set) = (self.held(wave.lanes), self.formats[side], self.places?);
        // On CDNA a lane has B in runs of 16 bytes.
        let run = if side == 1 && self.layout == Layout::Cdna { 128 / format.bits() as usize } else { held };
        let groups = self.depth / held;
        let (lane, element) = (index + self.size * (k / run % groups), k / (run * groups) * run + k % run);
        if side == 1 {
            return Some(format.get(wave, 2, lane, element));
        }
        let is_here = |stored: &usize| wave.get(3, lane) >> (set * held + 2 * stored) & 3 == k as u128 % 4;
        let stored = [0, 1].map(|which| element / 4 * 2 + which).into_iter().find(is_here);
        Some(stored.map_or(0.0, |stored| format.get(wave, 1, lane, stored)))
    }

    fn run(self, wave: &mut Wave) {
        let (size, held) = (self.size, self.held(wave.lanes));
        let vector = |side: usize, block: usize, index: usize| -> Vec<f64> {
            let element = |k: usize| {
                let lane = index + size * (block + self.blocks * (k / held));
                let lane = if side == 0 { lane } else { (self.route)(lane) };
                let power = if self.scaled { wave.get(side + 3, lane) as i128 - 127 } else { 0 };
                scale(self.formats[side].get(wave, side + 1, lane, k % held), power)
            };
            (0..self.depth).map(|k| self.sparse_element(wave, side, index, k).unwrap_or_else(|| element(k))).collect()
        };
        let mut sums = Vec::new();
        for block in 0..self.blocks {
            let columns: Vec<_> = (0..size).map(|column| vector(1, block, column)).collect();
            for row in 0..size {
                let a = vector(0, block | (self.sharing - 1), row);
                for (column, b) in columns.iter().enumerate() {
                    let sum: f64 = a.iter().zip(b).map(|(a, b)| a * b).sum();
                    sums.push((self.place(wave.lanes, block, row, column), sum));
                }
            }
        }
        for ((lane, element), sum) in sums {
            self.formats[2].set(wave, 0, lane, element, self.formats[2].get(wave, 0, lane, element) + sum);
        }
    }
}
