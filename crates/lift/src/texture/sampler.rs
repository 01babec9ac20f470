//! Sampling: address modes, filters and levels of detail.
//!
//! The border is always zero and no filter is anisotropic, as AMD's runtimes set them.

use anyhip_ir::{Build, Compound, Convert, Type, Unary, Value};
use anyhip_texture::{AddressMode, Field, SamplerFields};
use smallvec::smallvec;

use super::{
    image::Image,
    texel::{Component, Location},
};
use crate::wave::{Wave, Words};

/// The hardware rounds a coordinate to this many steps in a texel.
const STEPS: f64 = (1 << SamplerFields::FRACTION_BITS) as f64;
/// Coordinates stop this many texels from zero, so that all sums of them are exact.
const FARTHEST: f64 = (1 << 22) as f64;

pub struct Sampler<'a> {
    pub b: &'a Wave,
    pub words: Words,
    pub image: &'a Image<'a>,
    pub components: &'a [Component],
    /// One for each axis that the image may have.
    pub coordinates: Words,
    /// How many it does have.
    pub axes: Value,
    pub layer: Option<Value>,
    /// Whether coordinates count from 0 to 1.
    pub normalised: Value,
    pub coherent: bool,
}

/// The two texels along an axis that a coordinate lies between. With no filter it is on the first.
struct Neighbours {
    indices: [Value; 2],
    /// Where a texel is not inside, it is the border.
    inside: [Value; 2],
    fraction: Value,
}

impl Sampler<'_> {
    fn field(&self, field: Field) -> Value {
        self.b.descriptor_field(&self.words, field)
    }

    /// Integers are never filtered.
    fn filters(&self, wanted: Value) -> Value {
        self.b.and(wanted, self.b.not(self.image.format.is_integer()))
    }

    fn has_axis(&self, axis: usize) -> Value {
        self.b.lt_u(self.b.u32(axis as u32), self.axes)
    }

    fn in_texels(&self, axis: usize, distance: Value, size: Value) -> Value {
        let (b, size) = (self.b, self.b.convert(Convert::SignedToFloat, Type::B32, size));
        b.or_zero(self.has_axis(axis), b.fmul(distance, b.select(self.normalised, size, b.f32(1.0))))
    }

    fn neighbours(&self, axis: usize, size: Value, linear: Value) -> Neighbours {
        use AddressMode::*;
        let (b, mode) = (self.b, self.field(SamplerFields::ADDRESS_MODES[axis]));
        let is_from = |first: AddressMode| b.le_u(b.u32(first as u32), mode);
        let (mirrors, length) = (b.is_nonzero(b.and_with(mode, 1)), b.convert(Convert::SignedToFloat, Type::B32, size));
        let stops = b.and(is_from(HalfBorder), b.not(is_from(Border)));
        let most = b.select(stops, length, b.f32(FARTHEST));
        let least = b.select(b.and(stops, b.not(mirrors)), b.u32(0), b.fneg(most));
        let texels = b.fmin(b.fmax(self.in_texels(axis, self.coordinates[axis], size), least), most);

        // HIP's device library asks for texel `i` as `i` times an approximate reciprocal of the size. Far from zero
        // its error is more than the half step that rounding forgives.
        let point = b.fadd(texels, b.fmax(b.f32(0.5 / STEPS), b.fmul(b.fabs(texels), b.f32(0.5 / f64::from(1 << 20)))));
        let steps = b.unary(Unary::RoundEven, b.fma(texels, b.f32(STEPS), b.f32(-0.5 * STEPS)));
        let linear = b.and(linear, self.has_axis(axis));
        let position = b.select(linear, b.fmul(steps, b.f32(1.0 / STEPS)), point);
        let first = b.unary(Unary::Floor, position);

        let pair = |first| {
            let first = b.convert(Convert::FloatToSigned, Type::B32, first);
            [first, b.plus(first, 1)]
        };
        let repeated = || {
            let period = b.select(mirrors, b.fadd(length, length), length);
            let periods = b.unary(Unary::Floor, b.fdiv(b.fadd(first, b.f32(0.5)), period));
            let (both_ways, period) = (b.shl_by(size, 1), b.shl(size, b.and_with(mode, 1)));
            let [first, next] =
                pair(b.fma(b.fneg(periods), b.convert(Convert::SignedToFloat, Type::B32, period), first));
            [first, b.or_zero(b.ne(next, period), next)]
                .map(|it| b.min_s(it, b.add(both_ways, b.not(it))))
                .into_iter()
                .collect()
        };
        let once = || pair(first).into_iter().map(|it| b.select(mirrors, b.max_s(it, b.not(it)), it)).collect();
        let indices = b.either(is_from(Clamp), once, repeated);
        let has_border = b.and(is_from(HalfBorder), b.or(is_from(Border), linear));
        Neighbours {
            indices: [0, 1].map(|side| b.min_s(b.max_s(indices[side], b.u32(0)), b.plus(size, -1))),
            inside: [0, 1].map(|side| b.or(b.not(has_border), b.lt_u(indices[side], size))),
            fraction: b.or_zero(linear, b.fsub(position, first)),
        }
    }

    /// Goes through the corners of the cell round each lane's coordinates, x first, or only the first if `corners` is
    /// false. `take` is given four values from the last round, where the corner is, and its weight.
    fn for_corners(
        &self,
        level: Value,
        mask: Value,
        [linear, corners]: [Value; 2],
        take: impl FnOnce([Value; 4], Location, Value) -> Words,
    ) -> Words {
        let (b, level) = (self.b, self.image.level(level));
        let cell: Vec<_> =
            (0..self.coordinates.len()).map(|axis| self.neighbours(axis, level.size[axis], linear)).collect();
        let layer = self.layer.map(|layer| b.min_s(b.max_s(layer, b.u32(0)), b.plus(level.size[2], -1)));
        let count = b.select(corners, b.shl(b.u32(1), self.axes), b.u32(1));
        let [_, results @ ..] = b.repeat([b.u32(0); 5], |[corner, carried @ ..]| {
            let (mut indices, mut mask, mut weight) = ([b.u32(0); 3], mask, None);
            for (axis, &Neighbours { indices: pair, inside, fraction }) in cell.iter().enumerate() {
                let is_second = b.is_nonzero(b.and_with(corner, 1 << axis));
                let side = |[first, second]: [Value; 2]| b.select(is_second, second, first);
                let share = side([b.fsub(b.f32(1.0), fraction), fraction]);
                (indices[axis], mask) = (side(pair), b.and(mask, side(inside)));
                weight = Some(weight.map_or(share, |weight| b.fmul(weight, share)));
            }
            let slice = layer.or((cell.len() == 3).then_some(indices[2]));
            let at = self.image.locate(&level, mask, [indices[0], indices[1]], slice, self.coherent);
            let next = b.plus(corner, 1);
            (padded(next, &take(carried, at, weight.unwrap_or(corner))), b.lt_u(next, count))
        });
        results.into_iter().collect()
    }

    /// `linear` says which lanes filter, and `any_linear` whether the sampler lets any.
    fn filter(&self, level: Value, mask: Value, linear: Value, any_linear: Value) -> Words {
        let (b, any_linear) = (self.b, self.filters(any_linear));
        let mut sums = self.for_corners(level, mask, [b.and(linear, any_linear), any_linear], |sums, at, weight| {
            // A texel with no weight is not read, so an infinity beside a sample does not spoil it.
            let texel =
                self.image.format.load(Location { mask: b.and(at.mask, b.is_nonzero(weight)), ..at }, self.components);
            texel.into_iter().zip(sums).map(|(x, sum)| b.select(any_linear, b.fma(weight, x, sum), x)).collect()
        });
        sums.truncate(self.components.len());
        sums
    }

    /// The one component of four texels, in the order that `image_gather4` gives them.
    pub fn gather(&self) -> Words {
        let b = self.b;
        let corners = self.for_corners(b.u32(0), b.exec(), [b.bool(true); 2], |[_, second, third, fourth], at, _| {
            smallvec![second, third, fourth, self.image.format.load(at, self.components)[0]]
        });
        [2, 3, 1, 0].into_iter().map(|corner| corners[corner]).collect()
    }

    pub fn sample_first_level(&self) -> Words {
        let linear = self.b.is_nonzero(self.field(SamplerFields::MAGNIFIES_LINEARLY));
        self.filter(self.b.u32(0), self.b.exec(), linear, linear)
    }

    /// The level of detail, given how each coordinate changes from one pixel to the next, across and down.
    pub fn detail(&self, slopes: [Words; 2]) -> Value {
        let (b, size) = (self.b, self.image.size_at(self.b.u32(0)));
        let [across, down] = slopes.map(|slopes| {
            let steps = slopes.into_iter().enumerate().map(|(axis, slope)| self.in_texels(axis, slope, size[axis]));
            steps.fold(b.u32(0), |sum, step| b.fma(step, step, sum))
        });
        b.fmul(b.compound(Compound::Log2, &[b.fmax(across, down)]), b.f32(0.5))
    }

    pub fn sample(&self, detail: Value) -> Words {
        let (b, fields, bits) = (self.b, self.b.generation().sampler_fields(), SamplerFields::FRACTION_BITS);
        let fixed =
            b.convert(Convert::FloatToSigned, Type::B32, b.unary(Unary::RoundEven, b.fmul(detail, b.f32(STEPS))));
        let fixed = b.min_s(b.max_s(fixed, self.field(fields.least_detail)), self.field(fields.most_detail));
        let [magnifies, minifies] = [SamplerFields::MAGNIFIES_LINEARLY, SamplerFields::MINIFIES_LINEARLY]
            .map(|it| b.is_nonzero(self.field(it)));
        let linear = b.select(b.is_zero(fixed), magnifies, minifies);

        let level_filter = self.field(SamplerFields::LEVEL_FILTER);
        let last = b.or_zero(b.is_nonzero(level_filter), self.image.last_level);
        let blends = self.filters(b.and(b.lt_u(b.u32(1), level_filter), b.is_nonzero(last)));
        let fixed = b.min_u(b.add(fixed, b.select(blends, b.u32(0), b.u32(1 << (bits - 1)))), b.shl_by(last, bits));
        let steps = b.or_zero(blends, b.field(fixed, 0, bits));
        let fraction = b.fmul(b.convert(Convert::SignedToFloat, Type::B32, steps), b.f32(1.0 / STEPS));
        let exec = b.exec();
        let [_, results @ ..] = b.repeat([b.u32(0); 5], |[round, finer @ ..]| {
            let (is_first, level) = (b.is_zero(round), b.min_u(b.add(b.shr_by(fixed, bits), round), last));
            let needed = b.or(is_first, b.is_nonzero(steps));
            let found = self.filter(level, b.and(exec, needed), linear, b.or(magnifies, minifies));
            let blended = |(x, finer)| {
                let between = b.fma(fraction, x, b.fmul(b.fsub(b.f32(1.0), fraction), finer));
                b.select(is_first, x, b.select(needed, between, finer))
            };
            (padded(b.u32(1), &found.into_iter().zip(finer).map(blended).collect::<Words>()), b.and(is_first, blends))
        });
        results[..self.components.len()].into()
    }
}

/// What a loop carries: its counter and up to four values. Nothing reads the rest.
fn padded(counter: Value, values: &[Value]) -> [Value; 5] {
    std::array::from_fn(|index| index.checked_sub(1).and_then(|index| values.get(index).copied()).unwrap_or(counter))
}
