//! The types of operands: their encodings, and seeded values that favour their edges.

use std::fmt;

use fastrand::Rng;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Unsigned,
    Signed,
    Float { fraction_bits: u32 },
}

/// Written as `u32`, `b64`, `i24`, `f16x2` or `bf16`. A float ending in `!` takes only small whole values, so that
/// sums are exact in any order, and one ending in `?` may be a signalling NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Type {
    pub kind: Kind,
    pub bits: u32,
    pub count: u32,
    mark: Option<char>,
}

pub fn ones(bits: u32) -> u128 {
    u128::MAX.checked_shr(128 - bits).unwrap_or(0)
}

/// The low bits as a signed number.
pub fn signed(value: i128, bits: u32) -> i128 {
    if bits == 0 { 0 } else { value << (128 - bits) >> (128 - bits) }
}

pub fn scale(x: f64, exponent: i128) -> f64 {
    libm::scalbn(x, exponent.clamp(-9999, 9999) as i32)
}

impl Type {
    pub fn parse(text: &str) -> Option<Self> {
        let mark = text.chars().last().filter(|mark| "!?".contains(*mark));
        let text = text.trim_end_matches(['!', '?']);
        let (name, count) = text.split_once('x').unwrap_or((text, "1"));
        let (letters, bits) = name.split_at(name.find(|c: char| c.is_ascii_digit())?);
        let kind = match (letters, bits) {
            ("u" | "b", _) => Kind::Unsigned,
            ("i", _) => Kind::Signed,
            ("f", "16") => Kind::Float { fraction_bits: 10 },
            ("f", "32") => Kind::Float { fraction_bits: 23 },
            ("f", "64") => Kind::Float { fraction_bits: 52 },
            ("bf", "16") => Kind::Float { fraction_bits: 7 },
            _ => return None,
        };
        Some(Self { kind, bits: bits.parse().ok()?, count: count.parse().ok()?, mark })
    }

    pub fn named(text: &str) -> Self {
        Self::parse(text).unwrap_or_else(|| panic!("`{text}` is not a type"))
    }

    pub fn times(self, count: u32) -> Self {
        Self { count: self.count * count, ..self }
    }

    pub fn is_float(self) -> bool {
        matches!(self.kind, Kind::Float { .. })
    }

    /// Whether an instruction reads it as a float, and not as bits.
    pub fn is_arithmetic(self) -> bool {
        self.is_float() && self.mark != Some('?')
    }

    pub fn is_exact(self) -> bool {
        self.mark == Some('!')
    }

    /// The bits from one element to the next.
    pub fn stride(self) -> u32 {
        self.bits.next_power_of_two()
    }

    pub fn words(self) -> usize {
        (self.stride() * self.count).div_ceil(32) as usize
    }

    pub fn sign(self) -> u128 {
        1 << (self.bits - 1)
    }

    pub fn range(self) -> (i128, i128) {
        let least = if self.kind == Kind::Signed { -(self.sign() as i128) } else { 0 };
        (least, least + ones(self.bits) as i128)
    }

    pub fn int(self, bits: u128) -> i128 {
        if self.kind == Kind::Signed { signed(bits as i128, self.bits) } else { (bits & ones(self.bits)) as i128 }
    }

    /// The fraction's width and the exponent's bias.
    fn layout(self) -> (u32, i128) {
        let Kind::Float { fraction_bits } = self.kind else { panic!("{self:?} is not a float") };
        (fraction_bits, ones(self.bits - fraction_bits - 2) as i128)
    }

    pub fn least_normal(self) -> f64 {
        scale(1.0, 1 - self.layout().1)
    }

    pub fn quiet_bit(self) -> u128 {
        1 << (self.layout().0 - 1)
    }

    pub fn float(self, bits: u128) -> f64 {
        let (width, bias) = self.layout();
        let (exponent, fraction) = (((bits & (self.sign() - 1)) >> width) as i128, (bits & ones(width)) as u64);
        let size = match exponent {
            0 => scale(fraction as f64, 1 - bias - i128::from(width)),
            _ if exponent <= 2 * bias => scale((fraction | 1 << width) as f64, exponent - bias - i128::from(width)),
            _ if fraction == 0 => f64::INFINITY,
            _ => f64::NAN,
        };
        if bits & self.sign() == 0 { size } else { -size }
    }

    /// Rounds to the nearest, ties to even.
    pub fn encode(self, x: f64) -> u128 {
        let (width, bias) = self.layout();
        let infinity = (2 * bias as u128 + 1) << width;
        let size = if x.is_finite() {
            let exponent = i128::from(libm::ilogb(x)).max(1 - bias);
            let units = scale(x.abs(), i128::from(width) - exponent).round_ties_even() as u64;
            ((((exponent + bias - 1) as u128) << width) + u128::from(units)).min(infinity)
        } else {
            infinity | if x.is_nan() { self.quiet_bit() } else { 0 }
        };
        size | if x.is_sign_negative() { self.sign() } else { 0 }
    }

    pub fn round(self, x: f64) -> f64 {
        self.float(self.encode(x))
    }

    /// Any NaN equals any NaN. With a tolerance in ULPs, the zeros are equal too.
    pub fn agrees(self, got: u128, want: u128, tolerance: Option<u128>) -> bool {
        if got == want || !self.is_arithmetic() {
            return got == want;
        }
        let rank = |bits: u128| if bits & self.sign() == 0 { bits as i128 } else { self.sign() as i128 - bits as i128 };
        match [got, want].map(|bits| self.float(bits).is_nan()) {
            [false, false] => tolerance.is_some_and(|ulps| rank(got).abs_diff(rank(want)) <= ulps),
            nans => nans == [true; 2],
        }
    }

    /// One element.
    pub fn generate(self, random: &mut Rng) -> u128 {
        if self.is_exact() {
            return self.encode(random.i32(-3..=3).into());
        }
        if self.is_float() {
            return self.generate_float(random);
        }
        let (noise, bit) = (random.u128(..), 1u128 << random.u32(..self.bits));
        let value = match random.u8(..12) {
            0 => random.i128(-2..=2) as u128,
            1 => self.sign().wrapping_add_signed(random.i128(-2..=1)),
            2 => random.u128(..70),
            3 => random.i128(-300..300) as u128,
            4 => bit,
            5 => bit - 1,
            6 => noise & (bit - 1),
            7 => noise | !(bit - 1),
            // Bit fields and byte selectors.
            8 => noise & 0x3f_001f,
            9 => noise & 0x0f0f_0f0f,
            _ => noise,
        };
        value & ones(self.stride())
    }

    fn generate_float(self, random: &mut Rng) -> u128 {
        let (width, bias) = self.layout();
        let exponent = match random.u8(..16) {
            0 | 1 => 0,
            2 => 2 * bias + 1,
            3 => *random.choice(&[1, 2, 2 * bias - 1, 2 * bias]).unwrap(),
            4 => bias + *random.choice(&[-25, -15, -14, 7, 14, 15, 16, 30, 31, 32]).unwrap(),
            5 | 6 => random.i128(1..=2 * bias),
            7 | 8 => bias + random.i128(0..=width.into()),
            _ => bias + random.i128(-3..4),
        };
        let exponent = exponent.clamp(0, 2 * bias + 1);
        let noise = random.u128(..);
        let fraction = match random.u8(..8) {
            0 | 1 => 0,
            2 => random.i128(-2..=2) as u128,
            3 | 4 => noise << random.u32(width / 2..width),
            _ => noise,
        };
        let bits = u128::from(random.bool()) << (self.bits - 1) | (exponent as u128) << width | fraction & ones(width);
        if self.is_arithmetic() && self.float(bits).is_nan() { bits | self.quiet_bit() } else { bits }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let letters = match self.kind {
            Kind::Unsigned => "u",
            Kind::Signed => "i",
            Kind::Float { fraction_bits: 7 } => "bf",
            Kind::Float { .. } => "f",
        };
        write!(f, "{letters}{}x{}{}", self.bits, self.count, String::from_iter(self.mark))
    }
}

/// A bit for each lane.
pub fn generate_mask(random: &mut Rng, lanes: usize) -> u128 {
    let lane = random.usize(..lanes);
    let mask = match random.u8(..12) {
        0..4 => u128::MAX,
        4 => 0,
        5 => 1 << lane,
        6 => (1 << lane) - 1,
        7 => u128::MAX << lane,
        8 => random.u128(..) | random.u128(..),
        _ => random.u128(..),
    };
    mask & ones(lanes as u32)
}
