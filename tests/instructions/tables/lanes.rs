//! Instructions that move values between lanes or registers.

use crate::harness::{Cases, Wave, seeded};

pub fn table(cases: &mut Cases) {
    if cases.target.flushes {
        return;
    }
    single_lanes(cases);
    permutes(cases);
    swizzles(cases);
    registers(cases);
    indexing_mode(cases);
}

fn single_lanes(cases: &mut Cases) {
    fn chosen(wave: &Wave, operand: usize) -> usize {
        wave.get(operand, 0) as usize % wave.lanes
    }
    cases.each("v_readfirstlane_b32", "@ {=s:b32}, {v:b32}", |wave| {
        wave.set(0, 0, wave.get(1, wave.active().first().copied().unwrap_or(0)));
    });
    cases.each("v_readlane_b32", "@ {=s:b32}, {v:b32}, {s:b32}", |wave| wave.set(0, 0, wave.get(1, chosen(wave, 2))));
    cases.each("v_readlane_b32", "@ {=s:b32}, {v:b32}, 31", |wave| wave.set(0, 0, wave.get(1, 31)));
    cases.each("v_writelane_b32", "@ {=v:b32}, {s:b32}, {m0}", |wave| wave.set(0, chosen(wave, 2), wave.get(1, 0)));
    // As a spill: written with one EXEC, and read back.
    let spill =
        "@ {=v:b32}, {s:b32}, 5\n@ {0}, {s:b32}, 6\nv_readlane_b32 {=s:b32}, {0}, 5\nv_readlane_b32 {=s:b32}, {0}, 7";
    cases.each("v_writelane_b32", spill, |wave| {
        for (to, lane, from, source) in [(0, 5, 1, 0), (0, 6, 2, 0), (3, 0, 1, 0), (4, 0, 0, 7)] {
            wave.set(to, lane, wave.get(from, source));
        }
    });
}

/// A lane that is not active gives zero.
fn from_active(wave: &Wave, operand: usize, lane: usize) -> u128 {
    if wave.is_active(lane) { wave.get(operand, lane) } else { 0 }
}

fn permutes(cases: &mut Cases) {
    for name in cases.names("v_permlane{,x}16_{,var_}b32") {
        let (across, variable) = (if name.contains('x') { 16 } else { 0 }, name.contains("var"));
        for [fetches_inactive, bound] in [[0, 0], [0, 1], [1, 0], [1, 1]] {
            let selectors = if variable { "{v:b32}" } else { "{s:b32}, {s:b32}" };
            let text = format!("{name} {{=v:b32}}, {{v:b32}}, {selectors} op_sel:[{fetches_inactive},{bound}]");
            cases.add(&name, &text, move |wave| {
                wave.update(0, |wave, lane| {
                    let selector =
                        if variable { wave.get(2, lane) } else { wave.get(2 + lane / 8 % 2, 0) >> (lane % 8 * 4) };
                    match (lane & !15 ^ across) | (selector as usize & 15) {
                        source if fetches_inactive == 1 || wave.is_active(source) => wave.get(1, source),
                        _ if bound == 1 => 0,
                        _ => wave.get(0, lane),
                    }
                });
            });
        }
    }
    cases.each("v_permlane64_b32", "@ {=v:b32}, {v:b32}", |wave| {
        wave.update(0, |wave, lane| if wave.lanes == 64 { wave.get(1, lane ^ 32) } else { wave.get(0, lane) });
    });
    for (name, distance) in [("v_permlane16_swap_b32", 16), ("v_permlane32_swap_b32", 32)] {
        cases.add(name, &format!("s_mov_b64 exec, -1\n{name} {{=v:b32}}, {{=v:b32}}"), move |wave| {
            (0..wave.lanes)
                .filter(|lane| lane & distance == 0)
                .for_each(|lane| swap(wave, (1, lane), (0, lane + distance)));
        });
    }

    // gfx10 and gfx11 permute each half of a wave64 by itself.
    let reach = if matches!(cases.target.generation(), 10 | 11) { 32 } else { cases.target.lanes };
    let named = move |wave: &Wave, lane: usize| lane - lane % reach + (wave.get(1, lane) as usize + 12) / 4 % reach;
    for name in cases.names("ds_bpermute_{,fi_}b32") {
        let read = if name.contains("fi") { |wave: &Wave, operand, lane| wave.get(operand, lane) } else { from_active };
        cases.add(&name, &format!("{name} {{=v:b32}}, {{v:b32}}, {{v:b32}} offset:12"), move |wave| {
            wave.update(0, |wave, lane| read(wave, 2, named(wave, lane)));
        });
    }
    cases.add("ds_permute_b32", "ds_permute_b32 {=v:b32}, {v:b32}, {v:b32} offset:12", move |wave| {
        wave.update(0, |wave, lane| {
            let last = wave.active().into_iter().rfind(|&sender| named(wave, sender) == lane);
            last.map_or(0, |sender| wave.get(2, sender))
        });
    });
}

fn swizzles(cases: &mut Cases) {
    let mut random = seeded("swizzles");
    for kind in [0, 0, 0, 0, 0x8000, 0x8000, 0xc000, 0xc400, 0xc000, 0xc400, 0xe000, 0xe000] {
        let noise = random.usize(..)
            & [(0, 0x7fff), (0x8000, 0xff), (0xe000, 0x1f)].iter().find(|it| it.0 == kind).map_or(0x3f0, |it| it.1);
        let pattern = kind | noise;
        let source = move |lane: usize| match (kind, pattern & 31, pattern >> 5 & 31) {
            (0, and, or) => (lane & and | or) ^ pattern >> 10,
            (0x8000, ..) => lane & !3 | pattern >> (lane % 4 * 2) & 3,
            (0xe000, mask, _) => lane.reverse_bits() >> (usize::BITS - 5 + mask.count_ones()) | lane & mask,
            (_, mask, by) => lane & mask | (lane + if kind == 0xc400 { 32 - by } else { by }) & !mask,
        };
        cases.add("ds_swizzle_b32", &format!("ds_swizzle_b32 {{=v:b32}}, {{v:b32}} offset:{pattern}"), move |wave| {
            wave.update(0, |wave, lane| from_active(wave, 1, lane & 32 | source(lane % 32) & 31));
        });
    }
}

fn swap(wave: &mut Wave, (a, a_lane): (usize, usize), (b, b_lane): (usize, usize)) {
    let (first, second) = (wave.get(a, a_lane), wave.get(b, b_lane));
    wave.set(a, a_lane, second);
    wave.set(b, b_lane, first);
}

fn registers(cases: &mut Cases) {
    cases.each("v_swap_b32", "@ {=v:b32}, {=v:b32}", |wave| {
        wave.active().into_iter().for_each(|lane| swap(wave, (0, lane), (1, lane)));
    });
    cases.each("v_swap_b16", "@ {=v:b16}.h, {=v:b16}.l", |wave| {
        for lane in wave.active() {
            let (first, second) = (wave.element(0, lane, 1), wave.element(1, lane, 0));
            wave.set_element(0, lane, 1, second);
            wave.set_element(1, lane, 0, first);
        }
    });
    let copy = |wave: &mut Wave| wave.update(0, |wave, lane| wave.get(1, lane));
    cases.each("v_accvgpr_read_b32", "@ {=v:b32}, {a:b32}", copy);
    cases.each("v_accvgpr_write_b32", "@ {=a:b32}, {v:b32}", copy);
    cases.each("v_accvgpr_mov_b32", "@ {=a:b32}, {a:b32} ; {exec}", copy);
    for halves @ [low, high] in [[0, 0], [0, 1], [1, 0]] {
        cases.add(
            "v_pk_mov_b32",
            &format!("v_pk_mov_b32 {{=v:b32x2}}, {{v:b32x2}}, {{s:b32x2}} op_sel:{halves:?}"),
            move |wave| {
                wave.update(0, |wave, lane| wave.element(1, lane, low) | wave.element(2, lane, high) << 32);
            },
        );
    }

    for name in cases.names("{s,v}_movrel{s,d,sd,sd_2}_b32 s_movrel{s,d}_b64 v_swaprel_b32") {
        let (file, words, swaps) =
            (name[..1].to_owned(), if name.ends_with("64") { 2 } else { 1 }, name.contains("swap"));
        let (to_moves, from_moves, apart) =
            (!name.contains("rels_"), !name.contains("reld"), swaps || name.contains("_2"));
        let text = format!("; {{={file}:b32x4}} {{={file}:b32x4}} {{m0}}\n{name} {{0.0-{0}}}, {{1.0-{0}}}", words - 1);
        let case = cases.add(&name, &text, move |wave| {
            let m0 = wave.get(2, 0) as usize;
            let (to, from) =
                (usize::from(to_moves) * if apart { m0 >> 16 } else { m0 }, usize::from(from_moves) * (m0 & 1023));
            for lane in if file == "v" { wave.active() } else { vec![0] } {
                for word in 0..words {
                    let (old, new) = (wave.element(0, lane, to + word), wave.element(1, lane, from + word));
                    wave.set_element(0, lane, to + word, new);
                    wave.set_element(1, lane, from + word, if swaps { old } else { new });
                }
            }
        });
        case.prepared(move |wave, random| {
            wave.set(2, 0, random.u128(..4) & !(words as u128 - 1) | if apart { random.u128(..4) << 16 } else { 0 });
        });
    }
}

/// gfx9 indexes registers through a mode.
fn indexing_mode(cases: &mut Cases) {
    let text = "; {=v:b32x4} {v:b32x4} {s:b32} {s:b32}\ns_set_gpr_idx_on {2}, gpr_idx(SRC0)\nv_mov_b32 v4, {1.0-0}\n\
        s_set_gpr_idx_mode gpr_idx(DST)\ns_set_gpr_idx_idx {3}\nv_mov_b32 {0.0-0}, v4\ns_set_gpr_idx_off";
    let case = cases.add("s_set_gpr_idx_on s_set_gpr_idx_mode s_set_gpr_idx_idx s_set_gpr_idx_off", text, |wave| {
        for lane in wave.active() {
            wave.set_element(0, lane, wave.get(3, 0) as usize, wave.element(1, lane, wave.get(2, 0) as usize));
        }
    });
    case.prepared(|wave, random| (2..4).for_each(|operand| wave.set(operand, 0, random.u128(..4))));
}
