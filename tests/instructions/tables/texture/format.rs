//! Texels in memory, and their components in registers.

use fastrand::Rng;

use crate::harness::{Type, Wave, ones, signed};

#[derive(Clone, Copy, PartialEq)]
pub enum Number {
    Unorm,
    Snorm,
    Uscaled,
    Sscaled,
    Uint,
    Sint,
    Float = 7,
}

use Number::*;

#[derive(Clone, Copy)]
pub struct Format {
    /// From the lowest channel up.
    pub widths: &'static [u32],
    pub number: Number,
    /// The data format of gfx9, and the formats of gfx10 and of gfx11.
    codes: [usize; 3],
}

const fn format(widths: &'static [u32], number: Number, codes: [usize; 3]) -> Format {
    Format { widths, number, codes }
}

pub const FORMATS: [Format; 20] = [
    format(&[8], Unorm, [1, 1, 1]),
    format(&[8], Sint, [1, 6, 6]),
    format(&[16], Snorm, [2, 8, 8]),
    format(&[16], Uint, [2, 11, 11]),
    format(&[16], Float, [2, 13, 13]),
    format(&[8, 8], Sscaled, [3, 17, 17]),
    format(&[32], Sint, [4, 21, 21]),
    format(&[32], Float, [4, 22, 22]),
    format(&[16, 16], Unorm, [5, 23, 23]),
    format(&[16, 16], Float, [5, 29, 29]),
    format(&[10, 10, 10, 2], Unorm, [9, 50, 36]),
    format(&[10, 10, 10, 2], Sint, [9, 55, 41]),
    format(&[8, 8, 8, 8], Snorm, [10, 57, 43]),
    format(&[8, 8, 8, 8], Uscaled, [10, 58, 44]),
    format(&[8, 8, 8, 8], Uint, [10, 60, 46]),
    format(&[32, 32], Uint, [11, 62, 48]),
    format(&[16, 16, 16, 16], Sint, [12, 70, 56]),
    format(&[16, 16, 16, 16], Float, [12, 71, 57]),
    format(&[32, 32, 32, 32], Uint, [14, 75, 61]),
    format(&[32, 32, 32, 32], Float, [14, 77, 63]),
];

impl Format {
    pub fn any(random: &mut Rng) -> Self {
        FORMATS[random.usize(..FORMATS.len())]
    }

    pub fn bytes(self) -> usize {
        self.widths.iter().sum::<u32>() as usize / 8
    }

    /// Where gfx9 has two fields, this is the first.
    pub fn code(self, generation: u32) -> usize {
        self.codes[generation.min(11) as usize - 9]
    }

    /// The components read the channels in order, with zeros and a one for those that are missing.
    pub fn selectors(self) -> usize {
        let selector = |index| if index < self.widths.len() { 4 + index } else { usize::from(index == 3) };
        (0..4).map(|index| selector(index) << (3 * index)).sum()
    }

    fn is_integer(self) -> bool {
        matches!(self.number, Uint | Sint)
    }

    /// Of a channel's integer.
    fn range(self, width: u32) -> (f64, f64) {
        let is_signed = matches!(self.number, Snorm | Sscaled | Sint);
        let most = ones(width - u32::from(is_signed)) as f64;
        (if is_signed { -most - 1.0 } else { 0.0 }, most)
    }

    pub fn decode(self, texel: &[u8]) -> [f64; 4] {
        let mut bits = texel[..self.bytes()].iter().rfold(0, |bits, &byte| bits << 8 | u128::from(byte));
        let mut components = [0.0, 0.0, 0.0, 1.0];
        for (component, &width) in components.iter_mut().zip(self.widths) {
            let (field, (least, most)) = (bits & ones(width), self.range(width));
            let integer = if least < 0.0 { signed(field as i128, width) as f64 } else { field as f64 };
            *component = match self.number {
                Float => float(width).float(field),
                Unorm | Snorm => float(32).round(integer / most).max(-1.0),
                _ => integer,
            };
            bits >>= width;
        }
        components
    }

    /// A NaN's bits are not specified.
    pub fn encode(self, components: [f64; 4]) -> Option<Vec<u8>> {
        let mut bits = 0;
        for (&x, &width) in components.iter().zip(self.widths).rev() {
            let (least, most) = self.range(width);
            let field = match self.number {
                Float if x.is_nan() => return None,
                Float => float(width).encode(x),
                Unorm | Snorm => {
                    float(32).round(x.clamp(least.max(-1.0), 1.0) * most).round_ties_even() as i128 as u128
                }
                _ => x.clamp(least, most) as i128 as u128,
            };
            bits = bits << width | field & ones(width);
        }
        Some(bits.to_le_bytes()[..self.bytes()].into())
    }

    /// The components of a lane's data operand, which has 16 or 32 bits for each.
    pub fn read(self, wave: &Wave, operand: usize, lane: usize, element: usize) -> f64 {
        let (bits, width) = (wave.element(operand, lane, element), wave.operand(operand).ty.bits);
        match self.number {
            Uint => bits as f64,
            Sint => signed(bits as i128, width) as f64,
            _ => float(width).float(bits),
        }
    }

    pub fn write(self, wave: &mut Wave, operand: usize, lane: usize, element: usize, x: f64) {
        let ty = float(wave.operand(operand).ty.bits);
        let bits = if self.is_integer() { Some(x as i128 as u128) } else { (!x.is_nan()).then(|| ty.encode(x)) };
        wave.set_element(operand, lane, element, bits);
    }

    /// Gives the data operand numbers that suit the format better than its seeded bits.
    pub fn choose_data(self, wave: &mut Wave, operand: usize, random: &mut Rng) {
        let ty = wave.operand(operand).ty;
        for (lane, element) in (0..wave.lanes).flat_map(|lane| (0..ty.count as usize).map(move |it| (lane, it))) {
            let bits = match self.number {
                Uint | Sint => continue,
                Unorm | Snorm => float(ty.bits).encode(2.5 * random.f64() - 1.25),
                Uscaled | Sscaled => float(ty.bits).encode(random.i32(-300..300).into()),
                Float => float(ty.bits).generate(random),
            };
            wave.set_element(operand, lane, element, bits);
        }
    }

    pub fn store(self, wave: &mut Wave, position: usize, components: [f64; 4]) {
        let texel = self.encode(components);
        (0..self.bytes()).for_each(|byte| wave.poke(position + byte, texel.as_ref().map(|texel| texel[byte])));
    }
}

pub fn float(bits: u32) -> Type {
    Type::named(if bits == 16 { "f16" } else { "f32" })
}
