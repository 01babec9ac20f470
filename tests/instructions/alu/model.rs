//! What an instruction does around its formula: reading sources, applying modifiers and writing results.

use super::{
    form::{Form, Origin, Source},
    is_single,
};
use crate::harness::{Type, Wave, ones, scale, signed};

/// What a formula is given for one lane, or one element of a packed operation.
#[derive(Default)]
pub struct In {
    /// The sources as integers, and the result's old contents.
    pub a: i128,
    pub b: i128,
    pub c: i128,
    pub d: i128,
    /// The same as floats, where that is their type.
    pub x: f64,
    pub y: f64,
    pub z: f64,
    pub w: f64,
    pub flag: bool,
    pub lane: usize,
    pub generation: u32,
    /// The width of the first source.
    pub bits: u32,
    sources: [Option<(Type, u128)>; 3],
}

impl In {
    pub fn ty(&self, source: usize) -> Type {
        self.sources[source].expect("the operation has this source").0
    }

    /// Each element of a source.
    pub fn parts(&self, source: usize) -> impl Iterator<Item = i128> + use<> {
        let (ty, bits) = self.sources[source].expect("the operation has this source");
        (0..ty.count).map(move |element| ty.int(bits >> (element * ty.stride())))
    }

    pub fn floats(&self, source: usize) -> impl Iterator<Item = f64> + use<> {
        let ty = self.ty(source);
        self.parts(source).map(move |bits| ty.float(bits as u128))
    }
}

#[derive(Clone, Copy, Default)]
enum Number {
    Int(i128),
    Float(f64),
    #[default]
    Unspecified,
}

/// A formula's result: an integer, a float or a truth, perhaps with a flag, or `None` where the manuals are silent.
#[derive(Clone, Copy, Default)]
pub struct Out {
    number: Number,
    flag: Option<bool>,
}

impl From<i128> for Out {
    fn from(value: i128) -> Self {
        Self { number: Number::Int(value), flag: None }
    }
}

impl From<f64> for Out {
    fn from(value: f64) -> Self {
        Self { number: Number::Float(value), flag: None }
    }
}

impl From<bool> for Out {
    fn from(flag: bool) -> Self {
        Self { number: Number::Unspecified, flag: Some(flag) }
    }
}

impl From<(i128, bool)> for Out {
    fn from((value, flag): (i128, bool)) -> Self {
        Self { number: Number::Int(value), flag: Some(flag) }
    }
}

impl<T: Into<Out>> From<Option<T>> for Out {
    fn from(value: Option<T>) -> Self {
        value.map(T::into).unwrap_or_default()
    }
}

impl Form {
    pub fn apply(&self, before: &Wave, wave: &mut Wave) {
        let (operation, scalar) = (&self.operation, self.operation.is_scalar());
        let mut numbers = 0..;
        let mut next = |present: bool| if present { numbers.next() } else { None };
        let result = next(operation.result.is_some() || self.names_truth());
        let carry = next(!scalar && operation.has("carry"));
        let source = |source: &Source| match source.origin {
            Origin::Result => result,
            origin => next(!matches!(origin, Origin::Constant(_))),
        };
        let sources: Vec<_> = self.sources.iter().map(source).collect();
        let flag = next(scalar || operation.has("flag") || operation.has("vcc"));
        let exec = next(self.writes_exec());

        let mut flags = Some(0);
        for lane in if scalar { vec![0] } else { before.active() } {
            let read = |(place, source): (usize, &Source)| match (source.origin, self.dpp) {
                (Origin::Constant(bits), _) => Some(bits),
                (_, Some(dpp)) if place == 0 => dpp.fetch(before, sources[0]?, lane),
                _ => Some(before.get(sources[place]?, lane)),
            };
            let Some(registers) = self.sources.iter().enumerate().map(read).collect::<Option<Vec<_>>>() else {
                continue;
            };
            let old = result.filter(|_| operation.result.is_some()).map(|result| before.get(result, lane));
            let flag = flag.is_some_and(|flag| before.get(flag, 0) >> lane & 1 == 1);
            let (bits, flag) = self.lane(&registers, old.unwrap_or(0), flag, lane);
            flags = flags.zip(flag).map(|(flags, flag)| flags | u128::from(flag) << lane);
            if let (Some(result), Some(_)) = (result, old) {
                wave.set(result, lane, bits);
            }
        }
        let sets_scc = scalar && (operation.result.is_none() || operation.has("carry") || operation.has("nonzero"));
        let masks = [result.filter(|_| operation.result.is_none()), carry, exec, flag.filter(|_| sets_scc)];
        masks.into_iter().flatten().for_each(|mask| wave.set(mask, 0, flags));
    }

    /// Gives the result's whole register, and the flag.
    fn lane(&self, registers: &[u128], old: u128, flag: bool, lane: usize) -> (Option<u128>, Option<bool>) {
        let (operation, each) = (&self.operation, self.operation.has("each"));
        let evaluate = |element: usize| {
            let (mut ints, mut floats, mut sources) = ([0; 4], [0.0; 4], [None; 3]);
            let places = if each { element..element + 1 } else { 0..registers.len() };
            for (slot, place) in places.enumerate() {
                let ty = operation.sources[place].0;
                sources[slot] = Some((ty, self.source(place, registers[place], if each { 0 } else { element })));
            }
            let old =
                operation.result.map(|ty| (ty, old >> (ty.bits * (element as u32 + u32::from(self.upper_result)))));
            for (slot, (ty, bits)) in
                sources.into_iter().chain([old]).enumerate().filter_map(|(slot, it)| Some((slot, it?)))
            {
                ints[slot] = ty.int(bits);
                floats[slot] = if ty.is_float() { self.flushed(ty, ty.float(bits)) } else { 0.0 };
            }
            let ([a, b, c, d], [x, y, z, w], bits) = (ints, floats, sources[0].map_or(0, |(ty, _)| ty.bits));
            let generation = self.target.generation();
            (operation.formula)(&In { a, b, c, d, x, y, z, w, flag, lane, generation, bits, sources })
        };
        let first = evaluate(0);
        let Some(ty) = operation.result else { return (None, first.flag) };
        let low = self.result(ty, first.number);
        let (least, most) = ty.range();
        let flag = first.flag.or(match first.number {
            Number::Int(value) if operation.has("carry") => Some(!(least..=most).contains(&value)),
            _ => low.map(|bits| bits != 0),
        });
        if each || operation.is_packed() {
            return (low.zip(self.result(ty, evaluate(1).number)).map(|(low, high)| low | high << ty.bits), flag);
        }
        (low.map(|bits| self.merge(ty, old, bits)), flag)
    }

    fn source(&self, place: usize, register: u128, element: usize) -> u128 {
        let (source, ty) = (self.sources[place], self.operation.sources[place].0);
        let mut bits = match source.field {
            Some(field) if source.sign_extended => signed((register >> field.shift) as i128, field.bits) as u128,
            Some(field) => register >> field.shift & ones(field.bits),
            None => register >> (ty.bits * u32::from(source.upper[element])),
        };
        if source.absolute {
            bits &= !ty.sign();
        }
        if source.negated[element] { bits ^ ty.sign() } else { bits }
    }

    fn flushed(&self, ty: Type, x: f64) -> f64 {
        if self.target.flushes && is_single(ty) && x.abs() < ty.least_normal() { 0f64.copysign(x) } else { x }
    }

    fn result(&self, ty: Type, number: Number) -> Option<u128> {
        match number {
            Number::Int(value) => {
                let (least, most) = if self.clamp { ty.range() } else { (i128::MIN, i128::MAX) };
                Some(
                    value.clamp(least, most) as u128
                        & ones(ty.bits * if self.operation.has("each") { 1 } else { ty.count }),
                )
            }
            Number::Float(x) => {
                // The manuals leave open how a modifier meets a zero's sign, or a value on the edge of the range.
                let rounded = self.flushed(ty, ty.round(x));
                let on_edge = rounded != self.flushed(ty, x) && rounded.abs() == ty.least_normal();
                let out_of_range = self.scale != 0 && (rounded == 0.0 || rounded.is_infinite());
                let x = self.flushed(ty, scale(rounded, self.scale));
                let negative_zero = x == 0.0 && x.is_sign_negative() && (self.clamp || self.scale != 0);
                let clamped = if x > 0.0 { x.min(1.0) } else { 0.0 };
                (!(self.target.flushes && on_edge || out_of_range || negative_zero))
                    .then(|| ty.encode(if self.clamp && !self.operation.has("noclamp") { clamped } else { x }))
            }
            Number::Unspecified => None,
        }
    }

    /// Puts a result that is narrower than its register in its place.
    fn merge(&self, ty: Type, old: u128, bits: u128) -> u128 {
        let place = |shift: u32, width: u32| old & !(ones(width) << shift) | (bits & ones(width)) << shift;
        match self.result_field {
            Some((field, "PRESERVE")) => place(field.shift, field.bits),
            Some((field, "SEXT")) => (signed(bits as i128, field.bits) as u128) << field.shift,
            Some((field, _)) => (bits & ones(field.bits)) << field.shift,
            None if ty.bits * ty.count == 16 && self.keeps_other_half() => place(16 * u32::from(self.upper_result), 16),
            None => bits,
        }
    }

    /// gfx9 clears the upper half in the instructions that it inherited, which cannot select halves.
    fn keeps_other_half(&self) -> bool {
        let name = &self.operation.name;
        let new =
            self.operation.accumulates() || self.sources.len() == 3 || ["v_add_i16", "v_sub_i16"].contains(&&**name);
        !self.operation.is_scalar() && (self.target.generation() >= 10 || (new && !name.contains("legacy")))
    }
}
