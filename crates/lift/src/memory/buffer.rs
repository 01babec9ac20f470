//! Accesses through a buffer descriptor, which has a base, a stride and a range. Outside the range, loads give zero
//! and stores vanish.

use anyhip_ir::{Build, Space, Type, Value};
use anyhip_texture::{BufferFields, Field};

use super::{
    atomic,
    transfer::{self, Part, Policy, Route},
};
use crate::{
    error::Result,
    kind::Kind,
    step::Step,
    syntax::Modifier,
    table::Table,
    wave::{Wave, Words},
};

/// What a wave starts with before gfx11 and gfx942. In a kernel that has scratch there, any descriptor that adds the
/// lane's number is taken to be scratch.
pub const SCRATCH_DESCRIPTOR: [u32; 4] = [0, 1 << 31, u32::MAX, 1 << (BufferFields::ADD_LANE.first % 32)];

pub fn define(table: &mut Table) {
    for ([old, new, _], layout) in transfer::loads() {
        table.define(&format!("buffer_load_{{{old},{new}}}"), move |step| {
            step.deliver(layout, route(step, layout.bytes, true)?.load(step, Policy::of(step).coherent_load))
        });
    }
    for ([old, new, _], layout) in transfer::stores() {
        table.define(&format!("buffer_store_{{{old},{new}}}"), move |step| {
            route(step, layout.bytes, true)?.store(
                step,
                Policy::of(step).coherent_store,
                &step.stored_words(0, layout)?,
            );
            Ok(())
        });
    }
    for operation in atomic::OPERATIONS {
        table.define(&atomic::prefixed("buffer_atomic_", operation.names), |step| {
            let layout = atomic::layout(step);
            let count = layout.words() * operation.operands();
            let old = operation.apply(step, &route(step, layout.bytes, false)?, &step.read_words(0, count)?);
            if Policy::of(step).atomic_returns {
                let first = step.destination(0, count, false)?;
                old.into_iter()
                    .enumerate()
                    .for_each(|(index, word)| step.set_lanes(first.plus(index), step.exec(), word));
            }
            Ok(())
        });
    }
}

pub struct Descriptor<'a> {
    b: &'a Wave,
    pub words: Words,
}

impl<'a> Descriptor<'a> {
    pub fn read(step: &'a Step, index: usize) -> Result<Self> {
        Ok(Self { b: step, words: step.read_words(index, 4)? })
    }

    fn field(&self, field: Field) -> Value {
        self.b.descriptor_field(&self.words, field)
    }

    pub fn base(&self) -> Value {
        self.field(BufferFields::BASE)
    }

    pub fn stride(&self) -> Value {
        self.field(BufferFields::STRIDE)
    }

    pub fn records(&self) -> Value {
        self.field(BufferFields::RECORDS)
    }

    fn adds_lane(&self) -> Value {
        self.b.is_nonzero(self.field(BufferFields::ADD_LANE))
    }

    /// The bit lies beside the base, which is seldom known, and the last word nearly always is. So that ordinary
    /// accesses stay simple, the bit counts only where the instruction or the last word has to do with an index.
    fn swizzles(&self, has_index: bool) -> Value {
        let b = self.b;
        let is_indexed =
            b.or(b.or(b.bool(has_index), self.adds_lane()), b.is_nonzero(self.field(BufferFields::INTERLEAVED)));
        b.and(is_indexed, b.is_nonzero(self.field(b.generation().buffer_fields().swizzle)))
    }

    /// The distance from the base, where a group of records has its first elements side by side, then its second.
    /// Elements are words, or from gfx11 on may be four. No access is longer than one.
    fn swizzled(&self, index: Value, offset: Value) -> Value {
        let b = self.b;
        let element = b.select(b.eq(self.field(b.generation().buffer_fields().swizzle), b.u32(3)), b.u32(4), b.u32(2));
        let group = b.plus(self.field(BufferFields::INTERLEAVED), 3);
        let low = |x, bits| b.and(x, b.plus(b.shl(b.u32(1), bits), -1));
        let whole = b.add(b.mul(b.shr_u(index, group), self.stride()), b.sub(offset, low(offset, element)));
        b.add(b.shl(whole, group), b.add(b.shl(low(index, group), element), low(offset, element)))
    }

    /// How many bytes may be reached from the start of the record, once the scalar offset is added.
    fn room(&self, index: Option<Value>, has_index: bool, scalar_offset: Value) -> Value {
        let (b, records, unlimited) = (self.b, self.records(), self.b.u32(u32::MAX));
        let raw = reduced(b, records, scalar_offset);
        let if_indexed = |room| b.or_zero(b.lt_u(index.unwrap_or_else(|| b.u32(0)), records), room);
        if b.family.generation() >= 10 {
            let rules =
                [if_indexed(self.stride()), if_indexed(unlimited), b.or_zero(b.is_nonzero(records), unlimited), raw];
            return b.pick(&rules, self.field(BufferFields::RANGE_RULE));
        }
        if has_index { b.select(b.is_zero(self.stride()), raw, if_indexed(unlimited)) } else { raw }
    }
}

/// `x - y`, or zero if that is negative.
fn reduced(b: &Wave, x: Value, y: Value) -> Value {
    if b.constant_of(y) == Some(0) { x } else { b.sub(b.max_u(x, y), y) }
}

/// The lanes of `mask` whose `offset` is within `room` by at least `bytes`. With `by_word`, each word of a longer
/// access is checked by itself.
pub fn within(b: &Wave, whole: Part, offset: Value, room: Value, by_word: bool) -> Route {
    let fits = |bytes: u8| b.lt_u(offset, reduced(b, room, b.u32(u32::from(bytes) - 1)));
    let all = fits(whole.bytes);
    let mut route = Route { has_gaps: true, ..Part { mask: b.and(whole.mask, all), ..whole }.into() };
    if by_word && whole.bytes > 4 {
        let cut_short = b.and(whole.mask, b.not(all));
        route.parts.extend((0..whole.bytes / 4 - 1).map(|word| Part {
            mask: b.and(cut_short, fits(4 * word + 4)),
            address: b.plus(whole.address, 4 * i64::from(word)),
            first_word: word.into(),
            bytes: 4,
            ..whole
        }));
    }
    route
}

/// What an instruction's last three operands lead to: the lane's index and offset, the descriptor, and the scalar offset.
pub struct Element<'a> {
    pub descriptor: Descriptor<'a>,
    pub address: Value,
    /// From the start of the record, and how many bytes may be reached from there.
    pub offset: Value,
    pub room: Value,
    scalar_offset: Value,
}

impl<'a> Element<'a> {
    /// Unless `may_add_lane`, the caller deals with a descriptor that adds the lane's number.
    pub fn read(step: &'a Step, may_add_lane: bool) -> Result<Self> {
        let vector = step.operand_count().saturating_sub(3);
        let (has_index, has_offset) = (step.flag(Modifier::Idxen), step.flag(Modifier::Offen));
        let words = match usize::from(has_index) + usize::from(has_offset) {
            0 => step.operand(vector).map(|_| Words::new())?,
            count => step.read_words(vector, count)?,
        };
        let given = words.first().copied().filter(|_| has_index);
        let offset = words.last().copied().filter(|_| has_offset).unwrap_or_else(|| step.u32(0));
        let offset = step.plus(offset, step.offset());
        let descriptor = Descriptor::read(step, vector + 1)?;
        let scalar_offset = step.read(vector + 2, Kind::U32)?;

        let lane = may_add_lane.then(|| step.or_zero(descriptor.adds_lane(), step.lane()));
        let index = given.into_iter().chain(lane).reduce(|given, lane| step.add(given, lane));
        let wide = |x| step.zero_extend(Type::B64, x);
        let start = step.add(descriptor.base(), wide(scalar_offset));
        let address = match index {
            None => step.add(start, wide(offset)),
            Some(index) => {
                let plain = step.add(step.add(start, step.mul(wide(index), wide(descriptor.stride()))), wide(offset));
                let swizzled = step.add(start, wide(descriptor.swizzled(index, offset)));
                step.select(descriptor.swizzles(has_index), swizzled, plain)
            }
        };
        let room = descriptor.room(index, has_index, scalar_offset);
        Ok(Self { descriptor, address, offset, room, scalar_offset })
    }
}

fn route(step: &Step, bytes: u8, by_word: bool) -> Result<Route> {
    let may_be_scratch = step.has_scratch && !step.family.has_architected_scratch();
    let Element { descriptor, address, offset, room, scalar_offset } = Element::read(step, !may_be_scratch)?;
    let is_scratch = may_be_scratch.then(|| descriptor.adds_lane());
    let mask = is_scratch.map_or_else(|| step.exec(), |is_scratch| step.and(step.exec(), step.not(is_scratch)));
    let mut route = within(step, Part::new(Space::Global, mask, address, bytes), offset, room, by_word);
    if let Some(is_scratch) = is_scratch {
        // The base and the scalar offset count the bytes of all lanes.
        let frame = step.shr_by(step.add(descriptor.words[0], scalar_offset), step.lanes().ilog2());
        route.parts.push(Part::new(Space::Scratch, step.and(step.exec(), is_scratch), step.add(frame, offset), bytes));
    }
    Ok(route)
}
