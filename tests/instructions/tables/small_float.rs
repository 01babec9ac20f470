//! Floats of eight bits and fewer: their formats, conversions and dot products.

use anyhip_tests::module::Target;
use fastrand::Rng;

use crate::harness::{Cases, Type, Wave, scale};

/// The elements of a packed operand.
#[derive(Clone, Copy)]
pub enum Format {
    Plain(Type),
    /// `finite` counts the codes for non-negative numbers. gfx942 has a NaN in the place of -0.
    Small {
        bits: u32,
        fraction_bits: u32,
        bias: i128,
        finite: u128,
        has_infinity: bool,
        has_negative_zero: bool,
    },
}

impl Format {
    pub fn named(name: &str, target: Target) -> Self {
        let standard = target.processor != "gfx942";
        let (bits, fraction_bits, bias, finite) = match name {
            "fp8" if standard => (8, 3, 7, 127),
            "bf8" if standard => (8, 2, 15, 124),
            "fp8" => (8, 3, 8, 128),
            "bf8" => (8, 2, 16, 128),
            "fp6" => (6, 3, 1, 32),
            "bf6" => (6, 2, 3, 32),
            "fp4" => (4, 1, 1, 8),
            _ => return Self::Plain(Type::named(name)),
        };
        Self::Small { bits, fraction_bits, bias, finite, has_infinity: finite == 124, has_negative_zero: standard }
    }

    pub fn bits(self) -> u32 {
        match self {
            Self::Plain(Type { bits, .. }) | Self::Small { bits, .. } => bits,
        }
    }

    /// The type of an operand that holds this many.
    pub fn operand(self, count: u32) -> Type {
        match self {
            Self::Plain(ty) => ty.times(count),
            Self::Small { bits, .. } => Type::named("u8").times(bits * count / 8),
        }
    }

    fn decode(self, code: u128) -> f64 {
        let Self::Small { bits, fraction_bits, bias, finite, has_infinity, has_negative_zero } = self else {
            let ty = self.operand(1);
            return if ty.is_float() { ty.float(code) } else { ty.int(code) as f64 };
        };
        let (negative, size) = (code >> (bits - 1) == 1, code % (1 << (bits - 1)));
        let exponent = (size >> fraction_bits).max(1);
        let value = match size {
            0 if negative && !has_negative_zero => f64::NAN,
            _ if size < finite => scale(
                (size - ((exponent - 1) << fraction_bits)) as f64,
                exponent as i128 - bias - i128::from(fraction_bits),
            ),
            _ if size == finite && has_infinity => f64::INFINITY,
            _ => f64::NAN,
        };
        if negative { -value } else { value }
    }

    /// A small float takes the nearest of its finite values, and of two the one with the even code.
    fn encode(self, x: f64) -> u128 {
        let Self::Small { bits, finite, has_negative_zero, .. } = self else {
            let ty = self.operand(1);
            return if ty.is_float() { ty.encode(x) } else { x as i128 as u128 };
        };
        let above = (1..finite).find(|&code| self.decode(code) >= x.abs()).unwrap_or(finite - 1);
        let middle = self.decode(above).midpoint(self.decode(above - 1));
        let size = above - u128::from(x.abs() < middle || (x.abs() == middle && above % 2 == 1));
        size | u128::from(x.is_sign_negative() && (size != 0 || has_negative_zero)) << (bits - 1)
    }

    /// The bytes that hold an element, and where it starts in them.
    fn span(self, element: usize) -> (std::ops::Range<usize>, usize) {
        let (start, end) = (element * self.bits() as usize, (element + 1) * self.bits() as usize);
        (start / 8..end.div_ceil(8), start % 8)
    }

    pub fn get(self, wave: &Wave, operand: usize, lane: usize, element: usize) -> f64 {
        let (bytes, shift) = self.span(element);
        self.decode(wave.read(operand, lane, bytes) >> shift & ((1 << self.bits()) - 1))
    }

    pub fn set(self, wave: &mut Wave, operand: usize, lane: usize, element: usize, x: f64) {
        let (bytes, shift) = self.span(element);
        let (mask, old) = (((1 << self.bits()) - 1) << shift, wave.read(operand, lane, bytes.clone()));
        wave.write(operand, lane, bytes, Some(old & !mask | self.encode(x) << shift & mask));
    }

    /// Gives a float operand small whole values, whose sums are exact in any order.
    pub fn make_exact(self, wave: &mut Wave, operand: usize, random: &mut Rng) {
        if matches!(self, Self::Plain(ty) if !ty.is_float()) {
            return;
        }
        let count = wave.operand(operand).ty.words() * 32 / self.bits() as usize;
        for (lane, element) in (0..wave.lanes).flat_map(|lane| (0..count).map(move |element| (lane, element))) {
            self.set(wave, operand, lane, element, random.i8(-3..=3).into());
        }
    }
}

pub fn table(cases: &mut Cases) {
    if cases.target.flushes {
        return;
    }
    let (small, wide) = ("{fp8,bf8,fp6,bf6,fp4}", "{f32,f16,bf16}");
    let pattern = "v_cvt_{,scalef32_}{,pk_,pk32_,sr_}";
    for name in cases.names(&format!("{pattern}{small}_{wide} {pattern}{wide}_{small} v_cvt_sr_{wide}_f32")) {
        conversions(cases, &name);
    }
    for name in cases.names("v_dot4_f32_{fp8,bf8}_{fp8,bf8}") {
        let formats = [&name[11..14], &name[15..]].map(|name| Format::named(name, cases.target));
        let case = cases.add(&name, &format!("{name} {{=v:f32!}}, {{v:b32}}, {{v:b32}}, {{v:f32!}}"), move |wave| {
            let single = Type::named("f32");
            wave.update(0, |wave, lane| {
                let products = (0..4).map(|n| formats[0].get(wave, 1, lane, n) * formats[1].get(wave, 2, lane, n));
                single.encode(products.sum::<f64>() + single.float(wave.get(3, lane)))
            });
        });
        case.prepared(move |wave, random| (0..2).for_each(|side| formats[side].make_exact(wave, side + 1, random)));
    }
}

#[derive(Clone, Copy)]
struct Conversion {
    to: Format,
    from: Format,
    count: usize,
    /// Which group of `count` elements the narrower side's register gives or takes.
    selected: usize,
    /// The operands that hold the random bits and the scale.
    noise: Option<usize>,
    scale: Option<usize>,
}

fn conversions(cases: &mut Cases, name: &str) {
    let words: Vec<_> = name.rsplit('_').collect();
    let [from, to] = [words[0], words[1]].map(|name| Format::named(name, cases.target));
    let count = [("pk", 2), ("pk32", 32)].into_iter().find(|it| words.contains(&it.0)).map_or(1, |it| it.1);
    let mut sources = vec![format!("{{v:{}}}", from.operand(count)); 1];
    if from.bits() == 32 && count == 2 {
        sources = vec!["{v:f32}".into(); 2];
    }
    let mut extra = |word, text: &str| words.contains(&word).then(|| (sources.push(text.into()), sources.len()).1);
    let (noise, scale) = (extra("sr", "{v:b32}"), extra("scalef32", "{v:f32}"));
    let (widens, last) = (from.bits() < to.bits(), "0,".repeat(sources.len()));
    // What follows the result, what follows the sources, and the group that this selects.
    let selections: Vec<(&str, String, usize)> = match (widens, cases.target.generation(), scale) {
        _ if count == 32 => vec![],
        (true, 9, None) => vec![("", format!(" src0_sel:{}_1", if count == 1 { "BYTE" } else { "WORD" }), 1)],
        (true, 9, _) => vec![("", " op_sel:[1,0,0]".into(), 1)],
        (false, 9, _) if to.bits() * count == 16 => vec![("", format!(" op_sel:[{last}1]"), 1)],
        (false, 9, _) => vec![("", " op_sel:[0,0,1,1]".into(), 3)],
        (_, _, _) if count == 1 => vec![("", " byte_sel:2".into(), 2)],
        (true, ..) => vec![("", ".l".into(), 0), ("", ".h".into(), 1)],
        (false, ..) => vec![(".l", String::new(), 0), (".h", String::new(), 1)],
    };
    for (half, modifier, selected) in [("", String::new(), 0)].into_iter().chain(selections) {
        let conversion = Conversion { to, from, count: count as usize, selected, noise, scale };
        let text = format!("{name} {{=v:{}}}{half}, {}{modifier}", to.operand(count), sources.join(", "));
        let case = cases.add(name, &text, move |wave| conversion.run(wave));
        case.prepared(move |wave, random| conversion.prepare(wave, random)).is_variant = selected != 0;
    }
}

impl Conversion {
    fn widens(self) -> bool {
        self.from.bits() < self.to.bits()
    }

    /// The operand and the place in it of a source element.
    fn source(self, element: usize) -> (usize, usize) {
        match () {
            () if self.widens() => (1, self.selected * self.count + element),
            () if self.from.bits() == 32 && self.count == 2 => (1 + element, 0),
            () => (1, element),
        }
    }

    /// Only the scale's exponent counts.
    fn factor(self, wave: &Wave, lane: usize) -> f64 {
        self.scale.map_or(1.0, |operand| scale(1.0, (wave.get(operand, lane) >> 23 & 255) as i128 - 127))
    }

    /// The manuals leave open what becomes of values out of range, and which of the random bits count.
    fn prepare(self, wave: &mut Wave, random: &mut Rng) {
        for lane in 0..wave.lanes {
            self.scale.inspect(|&operand| wave.set(operand, lane, random.u128(125 << 23..128 << 23)));
            self.noise.inspect(|&operand| wave.set(operand, lane, if random.bool() { 0 } else { u128::MAX }));
            for (operand, place) in (0..self.count).filter(|_| !self.widens()).map(|element| self.source(element)) {
                let codes = if self.noise.is_some() { 8..120 } else { 0..120 };
                let code = if self.to.bits() == 16 { random.u128(0x1000..0x7000) } else { random.u128(codes) };
                let code = if self.to.bits() < 8 { code % ((1 << (self.to.bits() - 1)) - 1) } else { code };
                let (below, above) = (self.to.decode(code), self.to.decode(code + 1));
                let x = (below + (above - below) * f64::from(random.u8(..8)) / 8.0) * self.factor(wave, lane);
                self.from.set(wave, operand, lane, place, if random.bool() { x } else { -x });
            }
        }
    }

    fn run(self, wave: &mut Wave) {
        for (lane, element) in wave.active().into_iter().flat_map(|lane| (0..self.count).map(move |n| (lane, n))) {
            let (operand, place) = self.source(element);
            let (x, factor) = (self.from.get(wave, operand, lane, place), self.factor(wave, lane));
            if self.widens() {
                self.to.set(wave, 0, lane, element, x * factor);
                if self.to.bits() == 16 && self.count == 1 {
                    wave.set_element(0, lane, 1, None);
                }
            } else {
                let away = self.noise.map(|operand| wave.get(operand, lane) != 0);
                let x = away.map_or(x / factor, |away| self.directed(x / factor, away));
                self.to.set(wave, 0, lane, self.selected * self.count + element, x);
            }
        }
    }

    /// Stochastic rounding goes toward zero when no random bit is set, and away from it when all are.
    fn directed(self, x: f64, away: bool) -> f64 {
        let nearest = self.to.encode(x);
        let size = self.to.decode(nearest).abs();
        self.to.decode(nearest + u128::from(away && size < x.abs()) - u128::from(!away && size > x.abs()))
    }
}
