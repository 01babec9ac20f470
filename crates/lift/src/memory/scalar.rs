//! Accesses that a wave makes once, whatever EXEC is.

use anyhip_ir::{Build, Space, Type, Value};

use super::{
    Event, atomic,
    buffer::{self, Descriptor},
    transfer::{self, Layout, Part, Policy, Route},
};
use crate::{error::Result, kind::Kind, step::Step, syntax::Place, table::Table};

pub fn define(table: &mut Table) {
    let wide = [(["dwordx8", "b256", ""], Layout::whole(32)), (["dwordx16", "b512", ""], Layout::whole(64))];
    for ([old, new, _], layout) in transfer::loads().chain(wide).filter(|(_, layout)| layout.half.is_none()) {
        let endings =
            if layout.bytes.is_power_of_two() && layout.bytes >= 4 { format!("{{{old},{new}}}") } else { new.into() };
        table.define(&format!("s_{{,buffer_}}load_{endings}"), move |step| {
            let route = route(step, step.bool(true), layout.bytes, true)?;
            let coherent = Policy::of(step).coherent_load;
            step.note(Event::OtherAccess);
            step.write_scalars(0, &step.widen_loaded(layout, route.load_unordered(step, coherent)))
        });
    }
    for (ending, bytes) in [("dword", 4), ("dwordx2", 8), ("dwordx4", 16)] {
        table.define(&format!("s_{{,buffer_}}store_{ending}"), move |step| {
            let words = step.read_words(0, usize::from(bytes) / 4)?;
            route(step, step.bool(true), bytes, true)?.store(step, Policy::of(step).coherent_store, &words);
            Ok(())
        });
    }
    for operation in &atomic::OPERATIONS[..atomic::INTEGER_OPERATIONS] {
        let old_names = operation.names.split(' ').next().unwrap_or_default();
        table.define(&format!("s_atomic_{old_names}"), |step| {
            let layout = atomic::layout(step);
            let mut words = step.read_words(0, layout.words() * operation.operands())?;
            let old = operation.apply(step, &route(step, step.is_zero(step.lane()), layout.bytes, false)?, &words);
            old.iter().zip(&mut words).for_each(|(&old, word)| *word = step.read_lane(old, step.u32(0)));
            if Policy::of(step).atomic_returns { step.write_scalars(0, &words) } else { Ok(()) }
        });
    }
}

/// The second operand is a pointer or a buffer descriptor, and the third an offset.
fn route(step: &Step, mask: Value, bytes: u8, by_word: bool) -> Result<Route> {
    let (register, fixed) = match step.operand(2)?.place {
        Place::Registers(..) => (Some(step.read(2, Kind::U32)?), step.offset()),
        Place::Null => (None, step.offset()),
        _ => (None, step.offset() + i64::from(step.immediate(2)? as i32)),
    };
    let from = |base| {
        let address = register.map_or(base, |register| step.add(base, step.zero_extend(Type::B64, register)));
        Part::new(Space::Global, mask, step.plus(address, fixed), bytes)
    };
    if !step.name().starts_with("s_buffer") {
        return Ok(from(step.read(1, Kind::U64)?).into());
    }
    let descriptor = Descriptor::read(step, 1)?;
    let room = step.mul(descriptor.records(), step.max_u(descriptor.stride(), step.u32(1)));
    let offset = step.plus(register.unwrap_or_else(|| step.u32(0)), fixed);
    Ok(buffer::within(step, from(descriptor.base()), offset, room, by_word))
}
