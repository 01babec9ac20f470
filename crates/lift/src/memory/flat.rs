//! Accesses through a pointer: global, scratch, or flat, which may point anywhere.

use anyhip_code_object::{Hidden, Kernel};
use anyhip_ir::{
    Build, Space, Type, Value,
    launch::{LDS_APERTURE, SCRATCH_APERTURE},
};

use super::{
    atomic,
    transfer::{self, Layout, Part, Policy, Route},
};
use crate::{
    error::Result,
    kind::Kind,
    scalar,
    step::Step,
    syntax::{Instruction, Place, Special},
    table::Table,
};

/// Where, besides global memory, a kernel's flat pointers can point. It cannot make one without learning the aperture.
#[derive(Clone, Copy)]
pub struct Apertures {
    lds: bool,
    scratch: bool,
}

impl Apertures {
    pub fn known_to<'a>(kernel: &Kernel, instructions: impl Iterator<Item = &'a Instruction>) -> Self {
        let is_given = |hidden| kernel.hidden_argument(hidden).is_some();
        let has_queue = kernel.descriptor.registers.queue.is_some() || is_given(Hidden::Queue);
        let mut lds = has_queue || is_given(Hidden::SharedBase);
        let mut scratch = has_queue || is_given(Hidden::PrivateBase);
        for instruction in instructions.flat_map(Instruction::operations) {
            let reads = |one, other| {
                instruction
                    .operands
                    .iter()
                    .any(|it| it.place == Place::Special(one) || it.place == Place::Special(other))
            };
            let reads_both = scalar::reads_apertures(instruction);
            lds |= reads_both || reads(Special::SharedBase, Special::SharedLimit);
            scratch |= reads_both || reads(Special::PrivateBase, Special::PrivateLimit);
        }
        Self { lds, scratch }
    }
}

pub fn define(table: &mut Table) {
    for ([old, new, _], layout) in transfer::loads() {
        let mut names = format!("{{global,scratch,flat}}_load_{{{old},{new}}}");
        match layout {
            Layout { half: None, bytes: ..=4, .. } => names += &format!(" {{global,scratch}}_load_lds_{old}"),
            Layout { bytes: 12.., .. } => names += &format!(" global_load_lds_{old}"),
            _ => {}
        }
        table.define(&names, move |step| {
            let route = route(step, usize::from(!step.loads_to_lds()), layout.bytes)?;
            step.deliver(layout, route.load(step, Policy::of(step).coherent_load))
        });
    }
    for ([old, new, _], layout) in transfer::stores() {
        table.define(&format!("{{global,scratch,flat}}_store_{{{old},{new}}}"), move |step| {
            route(step, 0, layout.bytes)?.store(step, Policy::of(step).coherent_store, &step.stored_words(1, layout)?);
            Ok(())
        });
    }
    for operation in atomic::OPERATIONS {
        let spaces = if operation.names.starts_with("csub") { "global" } else { "{global,flat}" };
        table.define(&atomic::prefixed(&format!("{spaces}_atomic_"), operation.names), |step| {
            let (returns, layout) = (Policy::of(step).atomic_returns, atomic::layout(step));
            let address = usize::from(returns);
            let data = step.read_words(address + 1, layout.words() * operation.operands())?;
            let old = operation.apply(step, &route(step, address, layout.bytes)?, &data);
            if returns { step.write_loaded(Layout::whole(layout.bytes), old) } else { Ok(()) }
        });
    }
}

/// The operand `vector` has each lane's part of the address. A scalar part is the last operand.
fn route(step: &Step, vector: usize, bytes: u8) -> Result<Route> {
    let scalar = step.operand_count().saturating_sub(1);
    if step.name().starts_with("flat") {
        return Ok(by_aperture(step, step.read(vector, Kind::U64)?, bytes));
    }
    let (space, address) = if step.name().starts_with("scratch") {
        (Space::Scratch, step.sum_of(&[scalar, vector], step.offset())?)
    } else if step.operand(scalar)?.place == Place::Null {
        (Space::Global, step.plus(step.read(vector, Kind::U64)?, step.offset()))
    } else {
        let distance = step.zero_extend(Type::B64, step.read(vector, Kind::U32)?);
        (Space::Global, step.plus(step.add(step.read(scalar, Kind::U64)?, distance), step.offset()))
    };
    Ok(Part::new(space, step.exec(), address, bytes).into())
}

/// The pointer decides the space before the instruction's offset is added.
fn by_aperture(step: &Step, pointer: Value, bytes: u8) -> Route {
    let (upper, local) = (step.high(pointer), step.plus(step.low(pointer), step.offset()));
    let mut route = Route::from(Part::new(Space::Global, step.exec(), step.plus(pointer, step.offset()), bytes));
    let Apertures { lds, scratch } = step.apertures;
    let spaces = [(Space::Lds, LDS_APERTURE, lds), (Space::Scratch, SCRATCH_APERTURE, scratch && step.has_scratch)];
    for (space, aperture, _) in spaces.into_iter().filter(|space| space.2) {
        let inside = step.eq(upper, step.u32(aperture));
        route.parts[0].mask = step.and(route.parts[0].mask, step.not(inside));
        route.parts.push(Part::new(space, step.and(step.exec(), inside), local, bytes));
    }
    route
}
