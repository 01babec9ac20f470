//! Any bytes give an error or valid IR.

use anyhip_code_object::CodeObject;
use fastrand::Rng;

use crate::{assemble, lift_file};

const PROCESSORS: [&str; 6] = ["gfx900", "gfx90a", "gfx950", "gfx1030", "gfx1100", "gfx1201"];

/// The share of `rounds` that lift, after `mutate` has changed the words that `body` assembles to.
fn lifted_share(processor: &str, body: &str, rounds: u32, mutate: impl Fn(&mut Rng, &mut [[u8; 4]])) -> f64 {
    let file = assemble(processor, "", &format!("{body}; .rept 8; s_endpgm; .endr; .size subject, . - subject - 32"));
    let code = CodeObject::parse(file.clone()).unwrap();
    let symbol = code.symbol("subject").unwrap().unwrap();
    let start = code.code_at(symbol.address).unwrap().as_ptr().addr() - code.bytes().as_ptr().addr();
    let mut random = Rng::with_seed(1);
    let rounds = rounds * std::env::var("ANYHIP_FUZZ_SCALE").map_or(1, |scale| scale.trim().parse().unwrap());
    let lifted = (0..rounds).filter(|_| {
        let mut file = file.clone();
        mutate(&mut random, file[start..][..symbol.size as usize].as_chunks_mut().0);
        lift_file(file).is_ok()
    });
    lifted.count() as f64 / f64::from(rounds)
}

#[test]
fn random_instructions() {
    for processor in PROCESSORS {
        let share = lifted_share(processor, ".fill 3, 4, 0", 2500, |random, words| {
            // Most bits are clear, as reserved ones must be, and the opcodes of long and scalar encodings get their turn.
            let mut sparse = || (0..random.u32(1..5)).fold(u32::MAX, |bits, _| bits & random.u32(..));
            let (low, second, third) = (sparse() & 0xffff, sparse(), sparse());
            let prefixes = [(0, 0), (0xc000_0000, 2), (0xd000_0000, 5), (0xbe00_0000, 7), (0x7e00_0000, 7)];
            let (prefix, length) = prefixes[random.usize(..prefixes.len())];
            let first = prefix | random.u32(..) >> length & !0xffff | low;
            words.copy_from_slice(&[first, second, third].map(u32::to_le_bytes));
        });
        assert!((0.02..0.9).contains(&share), "{processor}: {share}");
    }
}

#[test]
fn damaged_control_flow() {
    let body = "s_getpc_b64 s[4:5]; s_add_u32 s4, s4, f@rel32@lo+4; s_addc_u32 s5, s5, f@rel32@hi+12
        again: s_swappc_b64 s[30:31], s[4:5]; s_cbranch_vccnz again; s_call_b64 s[8:9], g; s_endpgm
        f: v_writelane_b32 v1, s30, 0; v_writelane_b32 v1, s31, 1; s_cbranch_execz out; s_swappc_b64 s[30:31], s[4:5]
        s_setreg_imm32_b32 hwreg(1, 0, 8), 0x35; v_add_f32 v0, v1, v2; ds_mskor_b32 v0, v1, v2
        out: v_readlane_b32 s30, v1, 0; v_readlane_b32 s31, v1, 1; s_setpc_b64 s[30:31]
        g: s_mov_b64 s[10:11], s[8:9]; s_setpc_b64 s[10:11]";
    for processor in ["gfx90a", "gfx1100"] {
        let share = lifted_share(processor, body, 1500, |random, words| {
            for _ in 0..random.u32(1..4) {
                let (word, other) = (random.usize(..words.len()), random.usize(..words.len()));
                if random.bool() {
                    words[word][random.usize(..4)] ^= 1 << random.u32(..8)
                } else {
                    words.swap(word, other)
                }
            }
        });
        assert!((0.1..0.99).contains(&share), "{processor}: {share}");
    }
}
