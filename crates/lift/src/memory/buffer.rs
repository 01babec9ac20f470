//! Accesses through a buffer descriptor, which has a base, a stride and a range. Outside the range, loads give zero
//! and stores vanish.
//!
//! Compute kernels swizzle no buffer but scratch, and the swizzle bits of any other descriptor are not read.

use anyhip_ir::{Build, Space, Type, Value};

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

/// In the last word of a descriptor: the lane's number is added to the index, which interleaves the lanes' words.
const ADD_LANE: u32 = 1 << 23;

/// What a wave starts with before gfx11 and gfx942. Any descriptor that adds the lane's number is taken to be scratch.
pub const SCRATCH_DESCRIPTOR: [u32; 4] = [0, 1 << 31, u32::MAX, ADD_LANE];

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
    words: Words,
}

impl<'a> Descriptor<'a> {
    pub fn read(step: &'a Step, index: usize) -> Result<Self> {
        Ok(Self { b: step, words: step.read_words(index, 4)? })
    }

    pub fn base(&self) -> Value {
        self.b.pack(self.words[0], self.b.field(self.words[1], 0, 16))
    }

    pub fn stride(&self) -> Value {
        self.b.field(self.words[1], 16, 14)
    }

    pub fn records(&self) -> Value {
        self.words[2]
    }

    /// How many bytes may be reached from the start of the record, once the scalar offset is added.
    fn room(&self, index: Option<Value>, scalar_offset: Value) -> Value {
        let (b, records, unlimited) = (self.b, self.records(), self.b.u32(u32::MAX));
        let raw = reduced(b, records, scalar_offset);
        let if_indexed = |room| b.or_zero(b.lt_u(index.unwrap_or_else(|| b.u32(0)), records), room);
        if b.family.generation() >= 10 {
            let rules =
                [if_indexed(self.stride()), if_indexed(unlimited), b.or_zero(b.is_nonzero(records), unlimited), raw];
            return b.pick(&rules, b.shr_by(self.words[3], 28));
        }
        if index.is_some() { b.select(b.is_zero(self.stride()), raw, if_indexed(unlimited)) } else { raw }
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

/// The last three operands are the lane's index and offset, the descriptor, and the scalar offset.
fn route(step: &Step, bytes: u8, by_word: bool) -> Result<Route> {
    let vector = step.operand_count().saturating_sub(3);
    let (has_index, has_offset) = (step.flag(Modifier::Idxen), step.flag(Modifier::Offen));
    let words = match usize::from(has_index) + usize::from(has_offset) {
        0 => step.operand(vector).map(|_| Words::new())?,
        count => step.read_words(vector, count)?,
    };
    let index = words.first().copied().filter(|_| has_index);
    let offset = step.plus(words.last().copied().filter(|_| has_offset).unwrap_or_else(|| step.u32(0)), step.offset());
    let descriptor = Descriptor::read(step, vector + 1)?;
    let scalar_offset = step.read(vector + 2, Kind::U32)?;

    let wide = |x| step.zero_extend(Type::B64, x);
    let mut start = step.add(descriptor.base(), wide(scalar_offset));
    if let Some(index) = index {
        start = step.add(start, step.mul(wide(index), wide(descriptor.stride())));
    }
    let may_be_scratch = step.has_scratch && !step.family.has_architected_scratch();
    let is_scratch = may_be_scratch.then(|| step.is_nonzero(step.and_with(descriptor.words[3], ADD_LANE.into())));
    let mask = is_scratch.map_or_else(|| step.exec(), |is_scratch| step.and(step.exec(), step.not(is_scratch)));
    let global = Part::new(Space::Global, mask, step.add(start, wide(offset)), bytes);
    let mut route = within(step, global, offset, descriptor.room(index, scalar_offset), by_word);
    if let Some(is_scratch) = is_scratch {
        // The base and the scalar offset count the bytes of all lanes.
        let frame = step.shr_by(step.add(descriptor.words[0], scalar_offset), step.lanes().ilog2());
        route.parts.push(Part::new(Space::Scratch, step.and(step.exec(), is_scratch), step.add(frame, offset), bytes));
    }
    Ok(route)
}
