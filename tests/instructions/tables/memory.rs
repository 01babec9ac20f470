//! Loads and stores, vector and scalar.

use anyhip_tests::module::Target;

use super::address::{LDS, MODES, Mode};
use crate::harness::{Cases, Type, Wave};

/// Spellings, the type in memory, and the half of a register if only one takes part.
type Width = (&'static [&'static str], &'static str, Option<usize>);

const LOADS: [Width; 14] = [
    (&["u8", "ubyte"], "u8", None),
    (&["i8", "sbyte"], "i8", None),
    (&["u16", "ushort"], "u16", None),
    (&["i16", "sshort"], "i16", None),
    (&["b32", "dword"], "u32", None),
    (&["b64", "dwordx2"], "u32x2", None),
    (&["b96", "dwordx3"], "u32x3", None),
    (&["b128", "dwordx4"], "u32x4", None),
    (&["d16_u8", "u8_d16", "ubyte_d16"], "u8", Some(0)),
    (&["d16_i8", "i8_d16", "sbyte_d16"], "i8", Some(0)),
    (&["d16_b16", "u16_d16", "short_d16"], "u16", Some(0)),
    (&["d16_hi_u8", "u8_d16_hi", "ubyte_d16_hi"], "u8", Some(1)),
    (&["d16_hi_i8", "i8_d16_hi", "sbyte_d16_hi"], "i8", Some(1)),
    (&["d16_hi_b16", "u16_d16_hi", "short_d16_hi"], "u16", Some(1)),
];

const STORES: [Width; 8] = [
    (&["b8", "byte"], "u8", None),
    (&["b16", "short"], "u16", None),
    (&["b32", "dword"], "u32", None),
    (&["b64", "dwordx2"], "u32x2", None),
    (&["b96", "dwordx3"], "u32x3", None),
    (&["b128", "dwordx4"], "u32x4", None),
    (&["d16_hi_b8", "b8_d16_hi", "byte_d16_hi"], "u8", Some(1)),
    (&["d16_hi_b16", "b16_d16_hi", "short_d16_hi"], "u16", Some(1)),
];

pub fn table(cases: &mut Cases) {
    if cases.target.flushes {
        return;
    }
    for mode in MODES {
        LOADS.into_iter().for_each(|width| load(cases, mode, width));
        STORES.into_iter().for_each(|width| store(cases, mode, width));
    }
    computed(cases);
    pairs(cases);
    records(cases);
    by_lane_number(cases);
    into_lds(cases);
    transposed(cases);
    scalar(cases);
}

fn size(ty: Type) -> usize {
    (ty.bits * ty.count / 8) as usize
}

fn extended(ty: Type, bits: u128) -> u128 {
    if ty.count == 1 { ty.int(bits) as u128 } else { bits }
}

/// The less usual modes also ask for the widest coherence.
fn coherence(mode: Mode, target: Target) -> &'static str {
    match target.processor {
        _ if mode.is_usual() => "",
        "gfx942" | "gfx950" => " sc0 sc1",
        _ if target.generation() >= 12 => " scope:SCOPE_SYS",
        _ => " glc",
    }
}

fn load(cases: &mut Cases, mode: Mode, (spellings, ty, half): Width) {
    let (target, ty) = (cases.target, Type::named(ty));
    for name in cases.names(&format!("{}_{{load,read}}_{{{}}}", mode.prefix, spellings.join(","))) {
        let start = mode.start(target, Type::named("u32"), size(ty), false, &format!("{{=v:u16x{}}}", 2 * ty.words()));
        let text = start + &mode.instruction(target, &name, Some("{2}"), None) + coherence(mode, target);
        let case = cases.add(&name, &text, move |wave| {
            for lane in wave.active() {
                let bits = extended(ty, mode.load(wave, lane, 0..size(ty)));
                // With error-correcting registers, writing one half clears the other.
                if half.is_none() || target.has_accumulators() {
                    wave.set(2, lane, if half.is_some() { 0 } else { bits });
                }
                half.inspect(|&half| wave.set_element(2, lane, half, bits));
            }
        });
        case.prepared(move |wave, random| mode.scatter(wave, random, size(ty), false)).is_variant = !mode.is_usual();
    }
}

fn store(cases: &mut Cases, mode: Mode, (spellings, ty, half): Width) {
    let (target, ty) = (cases.target, Type::named(ty));
    for name in cases.names(&format!("{}_{{store,write}}_{{{}}}", mode.prefix, spellings.join(","))) {
        let start = mode.start(target, Type::named("u32"), size(ty), true, &format!("{{v:u32x{}}}", ty.words()));
        let text = start + &mode.instruction(target, &name, None, Some("{2}")) + coherence(mode, target);
        let case = cases.add(&name, &text, move |wave| {
            let value = |lane| (lane, 0, Some(wave.get(2, lane) >> (16 * half.unwrap_or(0))));
            let values: Vec<_> = wave.active().into_iter().map(value).collect();
            mode.store(wave, size(ty), values);
        });
        case.prepared(move |wave, random| mode.scatter(wave, random, size(ty), false)).is_variant = !mode.is_usual();
    }
}

/// Stores all or the start of what float arithmetic has just given. A back end may keep that in a float register,
/// and NVIDIA's driver has been seen to convert it when fewer bits are stored.
fn computed(cases: &mut Cases) {
    let target = cases.target;
    for mode in [MODES[0], MODES[5], LDS] {
        for ty in ["f16", "f32", "f64"].map(Type::named) {
            for (spellings, stored, _) in STORES[..4].iter().filter(|width| size(Type::named(width.1)) <= size(ty)) {
                let (name, stored) = (format!("{}_store_{}", mode.prefix, spellings[0]), Type::named(stored));
                let (half, data) = (if ty.bits == 16 { ".l" } else { "" }, format!("{{2.0-{}}}", stored.words() - 1));
                let text =
                    mode.start(target, Type::named("u32"), size(stored), true, &format!("{{v:{ty}}} {{v:{ty}}}"))
                        + &format!("v_add_f{} {{2}}{half}, {{2}}{half}, {{3}}{half}\n", ty.bits)
                        + &mode.instruction(target, &name, None, Some(&data));
                let case = cases.add(&name, &text, move |wave| {
                    let sum = |lane| ty.float(wave.element(2, lane, 0)) + ty.float(wave.element(3, lane, 0));
                    let value = |lane| (lane, 0, (!sum(lane).is_nan()).then(|| ty.encode(sum(lane))));
                    let values: Vec<_> = wave.active().into_iter().map(value).collect();
                    mode.store(wave, size(stored), values);
                });
                case.prepared(move |wave, random| mode.scatter(wave, random, size(stored), false));
            }
        }
    }
}

/// A buffer of records, of which only the index is checked.
fn records(cases: &mut Cases) {
    const STRIDE: usize = 12;
    const RECORDS: u128 = 20;
    let flags = if cases.target.generation() >= 10 { 0x1101_6000 } else { 0x2_0000 };
    let text = format!(
        "; {{global:u32x3}}\ns_mov_b64 s[12:13], {{0}}\ns_or_b32 s13, s13, {}\ns_mov_b32 s14, {RECORDS}\n\
         s_mov_b32 s15, {flags}\ns_mov_b32 s10, 4\n@ {{=v:u32}}, {{v:u32}}, s[12:15], s10 idxen offset:4",
        STRIDE << 16
    );
    let load = |wave: &mut Wave| {
        wave.update(1, |wave, lane| match wave.get(2, lane) {
            index @ ..RECORDS => wave.element(0, index as usize, 2),
            _ => 0,
        });
    };
    for case in cases.each("buffer_load_{b32,dword}", &text, load) {
        case.prepared(|wave, random| (0..wave.lanes).for_each(|lane| wave.set(2, lane, random.u128(..RECORDS + 4))));
    }
}

/// LDS instructions with two addresses.
fn pairs(cases: &mut Cases) {
    let (target, mode) = (cases.target, LDS.with_tail(""));
    for name in cases.names(
        "ds_{load,store,storexchg}_2addr{,_stride64}{,_rtn}_b{32,64} ds_{read,write,wrxchg}2{,st64}{,_rtn}_b{32,64}",
    ) {
        let size = if name.ends_with("64") { 8 } else { 4 };
        let (numbers, unit) = if name.contains("64_") { ([1, 0], 64 * size) } else { ([1, 1 + target.lanes], size) };
        let stores = !name.contains("load") && !name.contains("read");
        let loads = !stores || name.contains("xchg");
        let others = format!("{{=v:u{0}x2}} {{v:u{0}}} {{v:u{0}}}", 8 * size);
        let text = mode.start(target, Type::named("u32"), 3 * size, stores, &others)
            + &mode.instruction(target, &name, loads.then_some("{2}"), stores.then_some("{3}, {4}"))
            + &format!(" offset0:{} offset1:{}", numbers[0], numbers[1]);
        let case = cases.add(&name, &text, move |wave| {
            let accesses =
                wave.active().into_iter().flat_map(|lane| [0, 1].map(|part| (lane, part, numbers[part] * unit)));
            let accesses: Vec<_> = accesses.collect();
            let places: Vec<_> = accesses.iter().map(|&(lane, _, offset)| mode.position(wave, lane, offset)).collect();
            for (&(lane, part, offset), place) in accesses.iter().zip(&places).filter(|_| loads) {
                let raced = stores && places.iter().filter(|&other| other == place).count() > 1;
                let bits = mode.load(wave, lane, offset..offset + size);
                wave.set_element(2, lane, part, (!raced).then_some(bits));
            }
            let values = accesses.iter().map(|&(lane, part, offset)| (lane, offset, Some(wave.get(3 + part, lane))));
            let values: Vec<_> = values.filter(|_| stores).collect();
            mode.store(wave, size, values);
        });
        case.prepared(move |wave, random| mode.scatter(wave, random, size, true));
    }
}

fn by_lane_number(cases: &mut Cases) {
    fn place(wave: &Wave, lane: usize) -> usize {
        wave.operand(0).bytes.start + 8 + 4 * lane
    }
    let (lds, global) = (
        "; {=lds:u32x2}\ns_mov_b32 m0, {0}\ns_nop 0\n@ {=v:u32} offset:8",
        "; {=global:u32x2}\n@ {=v:u32}, {0} offset:8",
    );
    for (prefix, text) in [("ds", lds), ("global", global)] {
        cases.each(&format!("{prefix}_{{load,read}}_addtid_b32"), text, |wave| {
            wave.update(1, |wave, lane| {
                (0..4).map(|byte| u128::from(wave.memory[place(wave, lane) + byte]) << (8 * byte)).sum()
            });
        });
        cases.each(&format!("{prefix}_{{store,write}}_addtid_b32"), text, |wave| {
            for (lane, byte) in wave.active().into_iter().flat_map(|lane| (0..4).map(move |byte| (lane, byte))) {
                wave.poke(place(wave, lane) + byte, Some(wave.read(1, lane, byte..byte + 1) as u8));
            }
        });
    }
}

/// Loads that go straight to LDS, at M0: a word for each lane, or four.
fn into_lds(cases: &mut Cases) {
    for mode in [MODES[0].with_tail(", {0}"), MODES[5].with_tail(", off")] {
        for (spellings, ty, _) in &LOADS[..8] {
            let ty = Type::named(ty);
            for name in cases.names(&format!("{}_load_lds_{}", mode.prefix, spellings[1])) {
                let slots = format!("{{=lds:u32x{}}}", ty.words().next_power_of_two());
                let text = mode.start(cases.target, Type::named("u32"), size(ty), false, &slots)
                    + "s_mov_b32 m0, {2}\ns_nop 0\n"
                    + &mode.instruction(cases.target, &name, None, None);
                let case = cases.add(&name, &text, move |wave| {
                    for lane in wave.active() {
                        wave.write(2, lane, 0..4 * ty.words(), Some(extended(ty, mode.load(wave, lane, 0..size(ty)))));
                    }
                });
                case.prepared(move |wave, random| mode.scatter(wave, random, size(ty), true));
            }
        }
    }
}

/// What 16 lanes load makes a matrix of 16 columns, and each lane gets one of them.
fn transposed(cases: &mut Cases) {
    for bits in [4, 8, 16] {
        let (name, count) = (format!("ds_read_b64_tr_b{bits}"), 64 / bits);
        let text = LDS.start(cases.target, Type::named("u32"), 8, false, "{=v:u64}")
            + "s_mov_b64 exec, -1\n"
            + &LDS.instruction(cases.target, &name, Some("{2}"), None);
        let case = cases.add(&name, &text, move |wave| {
            for lane in 0..wave.lanes {
                let places = (0..count).map(|row| (row, 16 * row + lane % 16));
                let element =
                    |place: usize| LDS.load(wave, lane & !15 | (place / count), 0..8) >> (place % count * bits);
                wave.set(
                    2,
                    lane,
                    places.map(|(row, place)| (element(place) % (1 << bits)) << (row * bits)).sum::<u128>(),
                );
            }
        });
        case.prepared(|wave, random| {
            wave.exec = u64::MAX.into();
            LDS.scatter(wave, random, 8, true);
        });
    }
}

fn scalar(cases: &mut Cases) {
    const RECORDS: usize = 64;
    let descriptor = format!("s_mov_b64 s[12:13], {{0}}\ns_mov_b32 s14, {RECORDS}\ns_mov_b32 s15, 0x31016000\n");
    let wide: [Width; 2] = [(&["b256", "dwordx8"], "u32x8", None), (&["b512", "dwordx16"], "u32x16", None)];
    for (spellings, ty, _) in LOADS[..8].iter().chain(&wide) {
        let ty = Type::named(ty);
        for name in cases.names(&format!("s_{{,buffer_}}{{load,store}}_{{{}}}", spellings.join(","))) {
            let (buffer, stores) = (name.contains("buffer"), name.contains("store"));
            let (setup, base) = if buffer { (&*descriptor, "s[12:15]") } else { ("", "{0}") };
            for (offsets, variable, fixed) in [("{1} offset:8", 1, 8), ("{1}", 1, 0), ("12", 0, 12)] {
                let declared = format!("; {{=global:u32}} {{s:u32}} {{=s:u32x{}}}", ty.words());
                let case =
                    cases.add(&name, &format!("{declared}\n{setup}{name} {{2}}, {base}, {offsets}"), move |wave| {
                        let address = variable * wave.get(1, 0) as usize + fixed;
                        for byte in 0..size(ty) {
                            let inside = !buffer || address + byte < RECORDS;
                            let (memory, register) = (address + byte, wave.position(2, 0, byte));
                            match stores {
                                true if inside => wave.memory[memory] = wave.memory[register],
                                true => {}
                                false => wave.memory[register] = if inside { wave.memory[memory] } else { 0 },
                            }
                        }
                        if ty.count == 1 {
                            wave.set(2, 0, extended(ty, wave.get(2, 0)));
                        }
                    });
                let step = size(ty).min(4);
                case.prepared(move |wave, random| wave.set(1, 0, (step * random.usize(..=56 / step)) as u128));
                case.is_variant = variable != 1 || fixed != 8;
            }
        }
    }
}
