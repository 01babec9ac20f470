//! Buffers of texels, and buffers whose records are interleaved.
//!
//! The operands are the memory, the seed, the descriptor, each lane's index, and the data.

use super::{
    format::{FORMATS, Format},
    seed, set_fields,
};
use crate::harness::{Cases, Wave};

const BASE: &str = "s_mov_b32 {2.0-0}, {0.0-0}\ns_or_b32 {2.1-1}, {2.1-1}, {0.1-1}\n";

pub fn table(cases: &mut Cases) {
    let spellings = "{format,format_d16,d16_format,format_d16_hi,d16_hi_format}";
    for name in cases.names(&format!("{{,t}}buffer_{{load,store}}_{spellings}_{{x,xy,xyz,xyzw}}")) {
        formatted(cases, &name);
    }
    swizzled(cases);
}

fn zero(generation: u32) -> &'static str {
    if generation >= 12 { "null" } else { "0" }
}

/// Of a descriptor with this many records, where only the index is checked.
fn records(generation: u32, stride: usize, count: usize) -> Vec<(usize, usize)> {
    vec![(48, stride), (64, count), (124, (generation >= 10).into())]
}

fn formatted(cases: &mut Cases, name: &str) {
    let (target, generation) = (cases.target, cases.target.generation());
    let (count, stores) = (name.rsplit('_').next().map_or(0, str::len), name.contains("store"));
    let (bits, first) = (if name.contains("d16") { 16 } else { 32 }, usize::from(name.contains("_hi_")));
    // These have all four channels, so that no selector matters.
    let named = name.starts_with('t').then(|| FORMATS[10..].iter().filter(|it| it.widths.len() == 4));
    let named = named.and_then(|formats| formats.cycle().nth(name.len()).copied());
    let modifier = named.map_or_else(String::new, |format| match generation {
        9 => format!(" format:{}", format.code(9) + 16 * format.number as usize),
        _ => format!(" format:{}", format.code(generation)),
    });
    let text = format!(
        "; {{=global:u32x4}} {{s:u32}} {{s:u32x4}} {{v:u32}} {{=v:u{bits}x{}}}\n{BASE}\
         {name} {{4}}, {{3}}, {{2}}, {}{modifier} idxen",
        first + count,
        zero(generation)
    );
    let format = move |wave: &Wave| named.unwrap_or_else(|| Format::any(&mut seed(wave, 1)));
    let inside = target.lanes - 3;
    let case = cases.add(name, &text, move |wave| {
        let format = format(wave);
        for lane in wave.active() {
            let index = wave.get(3, lane) as usize;
            let position = (index < inside).then_some(index * format.bytes());
            if stores {
                let given = |index| format.read(wave, 4, lane, first + index);
                let absent = if generation >= 12 { given(0) } else { 0.0 };
                let components = [0, 1, 2, 3].map(|index| if index < count { given(index) } else { absent });
                position.inspect(|&position| format.store(wave, position, components));
                continue;
            }
            let components = format.decode(position.map_or(&[0; 16], |position| &wave.memory[position..]));
            // With error-correcting registers, writing one half clears the other.
            if target.has_accumulators() {
                wave.set(4, lane, 0);
            }
            (0..count).for_each(|index| format.write(wave, 4, lane, first + index, components[index]));
        }
    });
    case.prepared(move |wave, random| {
        let (format, mut fields) = (format(wave), Vec::new());
        fields.extend(records(generation, format.bytes(), inside));
        fields.push((96, format.selectors()));
        match generation {
            9 => fields.extend([(108, format.number as usize), (111, format.code(9))]),
            _ => fields.push((108, format.code(generation))),
        }
        set_fields(wave, 2, &fields);
        let mut order: Vec<_> = (0..wave.lanes as u128).collect();
        random.shuffle(&mut order);
        order.into_iter().enumerate().for_each(|(lane, index)| wave.set(3, lane, index));
        format.choose_data(wave, 4, random);
    });
}

/// Records have four words, and 8, 16 or 32 of them have their first words side by side, then their second.
fn swizzled(cases: &mut Cases) {
    let generation = cases.target.generation();
    let text = format!(
        "; {{global:u32x4}} {{s:u32}} {{s:u32x4}} {{v:u32}} {{=v:u32}}\n{BASE}@ {{4}}, {{3}}, {{2}}, {} idxen offset:8",
        zero(generation)
    );
    let load = |wave: &mut Wave| {
        let group = 8 << (wave.get(1, 0) % 3);
        wave.update(4, |wave, lane| {
            let index = wave.get(3, lane) as usize;
            let word = (index / group * 4 + 2) * group + index % group;
            wave.element(0, word / 4, word % 4)
        });
    };
    for case in cases.each("buffer_load_{b32,dword}", &text, load) {
        case.prepared(move |wave, random| {
            let mut fields = records(generation, 16, wave.lanes);
            fields.extend([(if generation >= 11 { 62 } else { 63 }, 1), (117, wave.get(1, 0) as usize % 3)]);
            set_fields(wave, 2, &fields);
            (0..wave.lanes).for_each(|lane| wave.set(3, lane, random.u128(..wave.lanes as u128)));
        });
    }
}
