//! Buffer accesses that convert between a texel's format and registers, and the registers of any such access.

use anyhip_ir::{Build, Value};
use anyhip_texture::FIRST_SELECTOR;

use super::texel::{Location, TexelFormat};
use crate::{
    error::{Problem, Result},
    memory::{Element, Layout, Policy},
    step::Step,
    syntax::{Modifier, NamedFormat},
    table::Table,
    wave::Words,
};

pub fn define(table: &mut Table) {
    const NAMES: &str =
        "{,t}buffer_@_{format,format_d16,d16_format}_{x,xy,xyz,xyzw} buffer_@_{format_d16_hi,d16_hi_format}_x";
    table.in_texture_unit(&NAMES.replace('@', "load"), |step| {
        let (format, at) = locate(step, Policy::of(step).coherent_load)?;
        let components: Vec<_> = (0..count(step) as u32).map(|index| format.component(index)).collect();
        let loaded = format.load(at, &components);
        let values: Words =
            components.iter().zip(loaded).map(|(component, word)| component.finish(step, word)).collect();
        write_components(step, &format, &values)
    });
    table.in_texture_unit(&NAMES.replace('@', "store"), |step| {
        let (format, at) = locate(step, Policy::of(step).coherent_store)?;
        format.store(at, read_components(step, &format, (1 << count(step)) - 1)?);
        Ok(())
    });
}

/// The mnemonic ends in a letter for each component.
fn count(step: &Step) -> usize {
    step.name().rsplit('_').next().map_or(0, str::len)
}

/// A texel is out of range as a whole.
fn locate<'a>(step: &'a Step, coherent: bool) -> Result<(TexelFormat<'a>, Location)> {
    let element = Element::read(step, true)?;
    let format = if step.name().starts_with("tbuffer") {
        let named = NamedFormat::of(step.modifier(Modifier::Format)).ok_or(Problem::Modifier("format"))?;
        let in_order = (0..4).map(|index| (FIRST_SELECTOR + index) << (3 * index)).sum();
        TexelFormat::new(step, step.u32(named.shape), step.u32(named.number), step.u32(in_order))
    } else {
        TexelFormat::of_buffer(step, &element.descriptor.words)
    };
    let fits = step
        .and(step.le_u(format.bytes, element.room), step.le_u(element.offset, step.sub(element.room, format.bytes)));
    Ok((format, Location { mask: step.and(step.exec(), fits), base: element.address, offset: step.u32(0), coherent }))
}

fn has_halves(step: &Step) -> bool {
    step.name().contains("d16") || step.flag(Modifier::D16)
}

/// Of a register that holds one last half.
fn lone_half(step: &Step) -> Layout {
    Layout { bytes: 2, signed: false, half: Some(step.name().contains("_hi_")) }
}

/// Puts them in the first operand.
pub fn write_components(step: &Step, format: &TexelFormat, values: &[Value]) -> Result<()> {
    if !has_halves(step) {
        return step.write_vectors(0, step.exec(), values);
    }
    let first = step.destination(0, values.len().div_ceil(2), false)?;
    for (index, pair) in values.chunks(2).enumerate() {
        let (register, half) = (first.plus(index), format.halve(pair[0]));
        let word = match pair.get(1) {
            Some(&second) => step.pack(half, format.halve(second)),
            None => step.beside_other_half(register, lone_half(step).half == Some(true), half),
        };
        step.set_lanes(register, step.exec(), word);
    }
    Ok(())
}

/// All four, of which the first operand has those in `present`. The others are zero, and from gfx12 on the first one.
pub fn read_components(step: &Step, format: &TexelFormat, present: u32) -> Result<[Value; 4]> {
    let count = present.count_ones() as usize;
    let given: Words = match has_halves(step) {
        false => step.read_words(0, count)?,
        true if count == 1 => {
            [format.unhalve(step.low(step.stored_words(0, lone_half(step))?[0]))].into_iter().collect()
        }
        true => {
            let words = step.read_words(0, count.div_ceil(2))?;
            (0..count).map(|index| format.unhalve(step.half(words[index / 2], index % 2 == 1))).collect()
        }
    };
    let absent = if step.family.generation() >= 12 { given[0] } else { step.u32(0) };
    let place = |index: u32| (present & ((1 << index) - 1)).count_ones() as usize;
    Ok([0, 1, 2, 3].map(|index| if present >> index & 1 == 1 { given[place(index)] } else { absent }))
}
