//! Moving texels between memory and registers, in a format that is uniform but not known.

use anyhip_ir::{Build, Convert, Space, Type, Unary, Value};
use anyhip_texture::{BufferFields, FIRST_SELECTOR, FormatFields, ImageFields, Number, ONE_SELECTOR, Shape};
use smallvec::smallvec;

use crate::{
    memory::{Part, Route},
    wave::{Wave, Words},
};

/// `x^0.4 * x^2` is `x^2.4`. This is `x^0.4` within 3e-7, in powers of the fourth root of `x` less one, highest first.
const SRGB_CURVE: [f64; 6] = [-0.026_880_049, 0.012_560_097, -0.066_500_228, 0.479_728_099, 1.599_990_209, 1.0];

/// Where each lane's texel is. The offset is apart so that an engine can use a uniform base with narrow indices.
#[derive(Clone, Copy)]
pub struct Location {
    pub mask: Value,
    pub base: Value,
    pub offset: Value,
    pub coherent: bool,
}

pub struct TexelFormat<'a> {
    b: &'a Wave,
    /// Zero for no format.
    pub bytes: Value,
    /// A byte for each channel: how many bits it has, and how many it and those before it have.
    widths: Value,
    ends: Value,
    number: Value,
    selectors: Value,
}

/// The bits of a texel that are one channel.
#[derive(Clone, Copy)]
pub struct Channel {
    width: Value,
    end: Value,
}

/// What one register of a result reads: a channel, or a constant.
#[derive(Clone, Copy)]
pub struct Component {
    channel: Channel,
    is_fourth: Value,
    is_constant: Value,
    constant: Value,
}

impl<'a> TexelFormat<'a> {
    pub fn new(b: &'a Wave, shape: Value, number: Value, selectors: Value) -> Self {
        let widths = b.look_up(Shape::WIDTHS.map(u32::from_le_bytes), 32, shape);
        let ends = b.mul(widths, b.u32(0x0101_0101));
        Self { b, bytes: b.shr_by(ends, 24 + 3), widths, ends, number, selectors }
    }

    pub fn of_buffer(b: &'a Wave, words: &[Value]) -> Self {
        let [shape, number] = buffer_codes(b, words);
        Self::new(b, shape, number, b.descriptor_field(words, BufferFields::SELECTORS))
    }

    /// `is_image` says whether the words describe an image, or a buffer.
    pub fn of_image(b: &'a Wave, words: &[Value], is_image: Value) -> Self {
        let of_image = || codes(b, words, b.generation().image_fields().format).into_iter().collect();
        let found = b.either(is_image, of_image, || buffer_codes(b, words).into_iter().collect());
        Self::new(b, found[0], found[1], b.descriptor_field(words, ImageFields::SELECTORS))
    }

    fn is(&self, numbers: &[Number]) -> Value {
        self.b.is_among(self.number, numbers.iter().map(|&number| number as u32))
    }

    pub fn is_integer(&self) -> Value {
        self.is(&[Number::Unsigned, Number::Signed])
    }

    fn is_signed(&self) -> Value {
        self.is(&[Number::SignedFraction, Number::SignedScaled, Number::Signed])
    }

    fn is_scaled(&self) -> Value {
        self.is(&[Number::UnsignedScaled, Number::SignedScaled])
    }

    /// Channels of 32 bits are what registers hold already.
    fn is_plain(&self) -> Value {
        self.b.is_nonzero(self.b.and_with(self.widths, 32))
    }

    fn has_bytes(&self, bytes: u8) -> Value {
        self.b.eq(self.bytes, self.b.u32(bytes.into()))
    }

    fn channel(&self, index: Value) -> Channel {
        let byte = |bytes| self.b.field(self.b.shr_u(bytes, self.b.shl_by(index, 3)), 0, 8);
        Channel { width: byte(self.widths), end: byte(self.ends) }
    }

    /// Component 0 is x.
    pub fn component(&self, index: u32) -> Component {
        let (b, selector) = (self.b, self.b.field(self.selectors, 3 * index, 3));
        let (channel, is_fourth) = (self.channel(b.and_with(selector, 3)), b.eq(selector, b.u32(FIRST_SELECTOR + 3)));
        let is_one = b.or(b.eq(selector, b.u32(ONE_SELECTOR)), is_fourth);
        Component {
            channel,
            is_fourth,
            is_constant: b.or(b.is_below(selector, FIRST_SELECTOR.into()), b.is_zero(channel.width)),
            constant: b.or_zero(is_one, b.select(self.is_integer(), b.u32(1), b.f32(1.0))),
        }
    }

    fn ones(&self, channel: Channel) -> Value {
        self.b.shr_u(self.b.u32(u32::MAX), self.b.sub(self.b.u32(32), channel.width))
    }

    fn largest(&self, channel: Channel) -> Value {
        self.b.shr_u(self.ones(channel), self.b.zero_extend(Type::B32, self.is_signed()))
    }

    /// What the integer in a channel is divided by.
    fn scale(&self, channel: Channel) -> Value {
        let b = self.b;
        b.convert(Convert::SignedToFloat, Type::B32, b.select(self.is_scaled(), b.u32(1), self.largest(channel)))
    }

    /// Floats of 10 and 11 bits are an `f16` without its sign and this many of its last bits.
    fn dropped_bits(&self, channel: Channel) -> Value {
        self.b.sub(self.b.u32(15), self.b.min_u(channel.width, self.b.u32(15)))
    }

    /// The hardware needs a texel aligned to its size, or to a word.
    fn route(&self, at: Location, bytes: u8) -> Route {
        let (b, aligned) = (self.b, !u64::from(bytes.min(4) - 1));
        let address = b.add(b.and_with(at.base, aligned), b.zero_extend(Type::B64, b.and_with(at.offset, aligned)));
        Part::new(Space::Global, at.mask, address, bytes).into()
    }

    /// Lanes outside the mask read zeros. What constant components give is left to [`Component::finish`].
    pub fn load(&self, at: Location, components: &[Component]) -> Words {
        let (b, at) = (self.b, Location { mask: self.b.and(at.mask, self.b.is_nonzero(self.bytes)), ..at });
        let load = |at, bytes| self.route(at, bytes).load(b, at.coherent)[0];
        let whole = |bytes| smallvec![load(at, bytes); components.len()];
        let word_of = |it: &Component| b.shl_by(b.shr_by(b.plus(it.channel.end, -1), 5), 2);
        let each =
            || components.iter().map(|it| load(Location { offset: b.add(at.offset, word_of(it)), ..at }, 4)).collect();
        let words = b.either(
            b.is_below(self.bytes, 4),
            || b.either(self.has_bytes(1), || whole(1), || whole(2)),
            || if components.len() == 1 { each() } else { b.either(self.has_bytes(4), || whole(4), each) },
        );
        let words: Words = words.into_iter().map(|word| b.or_zero(at.mask, word)).collect();
        b.either(self.is_plain(), || words.clone(), || self.widen(&words, components))
    }

    /// `words` has the word that holds each component's channel.
    fn widen(&self, words: &[Value], components: &[Component]) -> Words {
        let b = self.b;
        let each = |values: &[Value], convert: &dyn Fn(Value, &Component) -> Value| -> Words {
            values.iter().zip(components).map(|(&value, component)| convert(value, component)).collect()
        };
        let integers = each(words, &|word, &Component { channel, .. }| {
            let [above, spare] = [channel.end, channel.width].map(|bits| b.sub(b.u32(32), bits));
            b.and(b.shr_s(b.shl(word, above), spare), b.select(self.is_signed(), b.u32(u32::MAX), self.ones(channel)))
        });
        let floats =
            || each(&integers, &|x, it| b.resize_float(Type::B32, b.low(b.shl(x, self.dropped_bits(it.channel)))));
        let fractions = || {
            let least = b.select(self.is_scaled(), b.f32(f64::NEG_INFINITY), b.f32(-1.0));
            let linear = each(&integers, &|x, it| {
                b.fmax(b.fdiv(b.convert(Convert::SignedToFloat, Type::B32, x), self.scale(it.channel)), least)
            });
            let curved = || each(&linear, &|x, it| b.select(it.is_fourth, x, from_srgb(b, x)));
            b.either(self.is(&[Number::Srgb]), curved, || linear.clone())
        };
        b.either(self.is_integer(), || integers.clone(), || b.either(self.is(&[Number::Float]), floats, fractions))
    }

    /// Writes a whole texel. Each channel takes the first component that would read it.
    pub fn store(&self, at: Location, components: [Value; 4]) {
        let b = self.b;
        let source = |channel| {
            let reads = |index: u32| b.eq(b.field(self.selectors, 3 * index, 3), b.u32(FIRST_SELECTOR + channel));
            (0..4).rfold(b.u32(0), |later, index| b.select(reads(index), components[index as usize], later))
        };
        let values: Words = (0..4).map(source).collect();
        let words = b.either(self.is_plain(), || values.clone(), || self.narrow(&values));
        self.store_one_of(&[4, 16, 8, 1, 2, 12], at, &words);
    }

    fn store_one_of(&self, sizes: &[u8], at: Location, words: &[Value]) -> Words {
        let Some((&bytes, others)) = sizes.split_first() else { return Words::new() };
        let store = || {
            self.route(at, bytes).store(self.b, at.coherent, words);
            Words::new()
        };
        self.b.either(self.has_bytes(bytes), store, || self.store_one_of(others, at, words))
    }

    /// Gives the texel's words. Numbers that a channel cannot hold saturate.
    fn narrow(&self, values: &[Value]) -> Words {
        let b = self.b;
        let channels = [0, 1, 2, 3].map(|index| self.channel(b.u32(index)));
        let each = |convert: &dyn Fn(Value, Channel) -> Value| -> Words {
            values.iter().zip(channels).map(|(&value, channel)| convert(value, channel)).collect()
        };
        let signed = |x, channel, keeps_least: Value| {
            let most = self.largest(channel);
            let least = b.select(keeps_least, b.not(most), b.sub(b.u32(0), most));
            b.min_s(b.max_s(x, b.or_zero(self.is_signed(), least)), most)
        };
        let integer =
            |x, channel| b.select(self.is_signed(), signed(x, channel, b.bool(true)), b.min_u(x, self.ones(channel)));
        let float = |x, channel: Channel| {
            let x = b.select(b.and(b.is_below(channel.width, 16), b.less(x, b.u32(0))), b.u32(0), x);
            b.shr_u(b.zero_extend(Type::B32, b.resize_float(Type::B16, x)), self.dropped_bits(channel))
        };
        let fraction = |x, channel| {
            let x = b.select(self.is_scaled(), x, b.unary(Unary::RoundEven, b.fmul(x, self.scale(channel))));
            signed(b.convert(Convert::FloatToSigned, Type::B32, x), channel, self.is_scaled())
        };
        let others = || b.either(self.is(&[Number::Float]), || each(&float), || each(&fraction));
        let fields = b.either(self.is_integer(), || each(&integer), others);
        let mut words: Words = smallvec![b.u32(0); 4];
        for (field, channel) in fields.into_iter().zip(channels) {
            let (start, kept) =
                (b.sub(channel.end, channel.width), b.or_zero(b.is_nonzero(channel.width), self.ones(channel)));
            let (bits, is_low) = (b.shl(b.and(field, kept), start), b.is_below(start, 32));
            words[0] = b.or(words[0], b.or_zero(is_low, bits));
            words[1] = b.or(words[1], b.or_zero(b.not(is_low), bits));
        }
        words
    }

    /// Components as the 16 bits that a `d16` instruction gives.
    pub fn halve(&self, word: Value) -> Value {
        self.b.select(self.is_integer(), self.b.low(word), self.b.resize_float(Type::B16, word))
    }

    pub fn unhalve(&self, half: Value) -> Value {
        let b = self.b;
        let integer = b.select(self.is_signed(), b.sign_extend(Type::B32, half), b.zero_extend(Type::B32, half));
        b.select(self.is_integer(), integer, b.resize_float(Type::B32, half))
    }
}

/// A descriptor's shape and number.
fn codes(b: &Wave, words: &[Value], fields: FormatFields) -> [Value; 2] {
    let code = match fields {
        FormatFields::Apart { shape, number } => return [shape, number].map(|field| b.descriptor_field(words, field)),
        FormatFields::Unified(field) => b.descriptor_field(words, field),
    };
    let (first_srgb, gap) = b.generation().gap_before_srgb();
    let place = b.sub(code, b.select(b.is_below(code, first_srgb.into()), b.u32(0), b.u32(gap)));
    let formats = b.generation().formats().map(|format| u32::from(format.shape.0) | (format.number as u32) << 4);
    let format = b.look_up(formats, 8, place);
    [b.field(format, 0, 4), b.shr_by(format, 4)]
}

fn buffer_codes(b: &Wave, words: &[Value]) -> [Value; 2] {
    let [shape, number] = codes(b, words, b.generation().buffer_fields().format);
    [shape, b.select(b.is_zero(b.descriptor_field(words, BufferFields::SRGB)), number, b.u32(Number::Srgb as u32))]
}

impl Component {
    pub fn finish(&self, b: &Wave, loaded: Value) -> Value {
        b.select(self.is_constant, self.constant, loaded)
    }
}

fn from_srgb(b: &Wave, encoded: Value) -> Value {
    let x = b.fma(b.fsub(encoded, b.f32(1.0)), b.f32(1.0 / 1.055), b.f32(1.0));
    let root = b.fsub(b.unary(Unary::Sqrt, b.unary(Unary::Sqrt, x)), b.f32(1.0));
    let power = SRGB_CURVE[1..].iter().fold(b.f32(SRGB_CURVE[0]), |sum, &next| b.fma(sum, root, b.f32(next)));
    b.select(b.less(b.f32(0.04045), encoded), b.fmul(b.fmul(x, x), power), b.fmul(encoded, b.f32(1.0 / 12.92)))
}
