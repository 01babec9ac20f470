//! Seeded gfx11 kernels that play with EXEC and lane masks. Each has one right result and always ends.
//!
//! | registers | use |
//! |---|---|
//! | `v0` to `v3` | the work-item's number, four times that, and the addresses of its results and its LDS |
//! | `v[4:7]`, `s[11:15]` | temporaries within a statement |
//! | `v[8:15]`, `s[16:19]` | data |
//! | `v16`, `s20` and up | a loop's counter, by depth |
//! | `s[32:37]`, VCC | lane masks |
//! | `s[38:39]` | EXEC at the start |
//! | `s40` and up | a saved EXEC and a second mask, by depth |

mod control;
mod data;
mod index;

use std::fmt;

use anyhip_tests::module::{Kernel, Target};
use fastrand::Rng;

use crate::shrink::{Piece, Statement};

/// A workgroup's memory: words that are only read, words for atomics, then each work-item's results.
const INPUT_BYTES: usize = 2048;
const COUNTER_BYTES: usize = 64;
const RESULT_BYTES: usize = 96;
const GROUPS: usize = 6;
const DEEPEST: usize = 4;
/// Each work-item's share of LDS, and of scratch.
const PRIVATE_BYTES: usize = 16;

/// Each kernel has only some of these, since the fastest translations apply only to kernels that lack them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Feature {
    Floats,
    Wide,
    Halves,
    Memory,
    Indices,
    Lds,
    Scratch,
    Atomics,
    /// Scalar data that changes, and uniform branches.
    Scalars,
    /// Logic on masks that keeps each bit to its lane.
    MaskLogic,
    Exits,
    /// Instructions that read other lanes, or treat a mask as a number.
    CrossLane,
    /// Turning lanes on that the enclosing code turned off.
    Revival,
    /// Jumps into and out of structured code.
    Jumps,
}

use Feature::*;

const FEATURES: [(Feature, u8); 14] = [
    (Indices, 50),
    (Floats, 40),
    (Wide, 50),
    (Halves, 30),
    (Memory, 70),
    (Lds, 30),
    (Scratch, 25),
    (Atomics, 25),
    (Scalars, 50),
    (MaskLogic, 70),
    (Exits, 35),
    (CrossLane, 35),
    (Revival, 25),
    (Jumps, 15),
];

#[derive(Clone)]
pub struct Program {
    pub seed: u64,
    pub threads: usize,
    pub body: Statement,
}

struct Generator {
    random: Rng,
    target: Target,
    threads: usize,
    features: Vec<Feature>,
    depth: usize,
    /// The depths of the divergent loops around this point.
    loops: Vec<usize>,
    /// How many more statements it may make.
    budget: usize,
}

impl Program {
    pub fn generate(target: Target, seed: u64) -> Self {
        let mut random = Rng::with_seed(seed << 8 | target.lanes as u64);
        let features: Vec<_> =
            FEATURES.iter().filter(|(_, percent)| random.u8(..100) < *percent).map(|it| it.0).collect();
        // What a lane with no work-item holds is unspecified, so a partial wave suits only code that never sees it.
        let whole = [CrossLane, Revival, Jumps].iter().any(|feature| features.contains(feature)) || random.bool();
        let threads = if whole { target.lanes * random.usize(1..=2) } else { random.usize(1..=2 * target.lanes) };
        let budget = random.usize(4..40);
        let mut generator = Generator { random, target, threads, features, depth: 0, loops: Vec::new(), budget };
        Self { seed, threads, body: generator.kernel() }
    }

    fn share(&self) -> usize {
        INPUT_BYTES + COUNTER_BYTES + self.threads * RESULT_BYTES
    }

    pub fn kernel(&self, number: usize) -> Kernel {
        let mut random = Rng::with_seed(self.seed);
        let mut memory = vec![0; GROUPS * self.share()];
        for share in memory.chunks_mut(self.share()) {
            // Where all lanes have much the same data, whole waves take the same way.
            let (common, rarity) = (random.u32(..), random.choice([1, 1, 1, 8, 64]).unwrap());
            for word in share[..INPUT_BYTES].chunks_mut(4) {
                let own =
                    [random.u32(..), random.u32(..), random.u32(..4), random.i32(-3..0) as u32][random.usize(..4)];
                word.copy_from_slice(&if random.u8(..rarity) == 0 { own } else { common }.to_le_bytes());
            }
        }
        let (name, body, threads) = (format!("seed_{}_{number}", self.seed), self.body.to_string(), self.threads);
        let (lds_bytes, scratch_bytes) = (threads * PRIVATE_BYTES, PRIVATE_BYTES);
        Kernel { name, body, lds_bytes, scratch_bytes, groups: GROUPS, threads, memory }
    }

    pub fn difference(&self, got: &[u8], want: &[u8]) -> Option<String> {
        let byte = got.iter().zip(want).position(|(got, want)| got != want)? & !3;
        let [got, want] = [got, want].map(|memory| u32::from_le_bytes(memory.as_chunks().0[byte / 4]));
        let place = match (byte % self.share()).checked_sub(INPUT_BYTES + COUNTER_BYTES) {
            Some(offset) => format!("work-item {}, offset {}", offset / RESULT_BYTES, offset % RESULT_BYTES),
            None => format!("byte {}", byte % self.share()),
        };
        Some(format!("workgroup {}, {place}: {got:#x}, not {want:#x}", byte / self.share()))
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "; seed {}, {} work-items\n{}", self.seed, self.threads, self.body)
    }
}

fn lines(text: impl Into<String>) -> Piece {
    Piece::Lines(text.into())
}

fn simple(text: impl Into<String>) -> Piece {
    Piece::Inner(Statement(vec![lines(text)]))
}

impl Generator {
    fn has(&self, feature: Feature) -> bool {
        self.features.contains(&feature)
    }

    fn pair(&self, first: usize) -> String {
        if self.target.lanes == 32 { format!("s{first}") } else { format!("s[{first}:{}]", first + 1) }
    }

    /// Stores some of the data, so that the rest is dead.
    fn results(&mut self) -> Vec<Piece> {
        let kept = self.random.u8(..) | self.random.u8(..) & self.random.u8(..);
        let registers = (0..8).filter(|register| kept >> register & 1 == 1);
        let mut stores: Vec<_> =
            registers.map(|n| simple(format!("global_store_b32 v2, v{}, s[6:7] offset:{}", 8 + n, 4 * n))).collect();
        if self.random.bool() {
            stores.push(simple(self.fill("v_cndmask_b32 v4, 0, 1, $m\nglobal_store_b32 v2, v4, s[6:7] offset:32")));
        }
        stores
    }

    fn kernel(&mut self) -> Statement {
        let mut start = format!("v_lshlrev_b32 v1, 2, v0\nv_mul_u32_u24 v2, {RESULT_BYTES}, v0\n");
        start += &format!("v_add_nc_u32 v2, {}, v2\nv_lshlrev_b32 v3, 4, v0\n", INPUT_BYTES + COUNTER_BYTES);
        start += &format!("s_load_b128 s[16:19], s[6:7], 0\ns_mov_b32 s33, 0\ns_mov_BW {}, EXEC\n", self.pair(38));
        start.extend((0..8).map(|n| format!("global_load_b32 v{}, v1, s[6:7] offset:{}\n", 8 + n, 196 * n)));
        for (number, mask) in [32, 34, 36].map(|first| self.pair(first)).into_iter().chain(["VCC".into()]).enumerate() {
            start += &format!("v_cmp_lt_i32 {mask}, v{}, v{}\n", 8 + number, 12 + number);
        }
        if [Jumps, Revival, Exits, CrossLane].into_iter().any(|feature| self.has(feature)) {
            start.extend(
                (0..DEEPEST).map(|depth| format!("v_mov_b32 v{}, 0\ns_mov_b32 s{}, 0\n", 16 + depth, 20 + depth)),
            );
            start.extend((0..2 * DEEPEST).map(|slot| format!("s_mov_BW {}, EXEC\n", self.pair(40 + 2 * slot))));
        }
        start += if self.has(Lds) { "ds_store_b128 v3, v[8:11]\n" } else { "" };
        start += if self.has(Scratch) { "scratch_store_b128 off, v[12:15], off\n" } else { "" };
        let mut pieces = vec![lines(start.trim_end())];
        while self.budget > 0 {
            pieces.push(self.statement());
        }
        pieces.push(lines(if self.has(Jumps) {
            format!("9:\ns_mov_BW EXEC, {}", self.pair(38))
        } else {
            "; results".into()
        }));
        pieces.extend(self.results());
        Statement(pieces)
    }

    fn statement(&mut self) -> Piece {
        self.budget = self.budget.saturating_sub(1);
        if self.has(Indices) && self.random.u8(..5) == 0 {
            return simple(self.index());
        }
        loop {
            let nests = self.depth < DEEPEST && self.budget > 0 && self.random.u8(..10) < 4;
            if let Some(piece) = if nests { self.control() } else { self.data().map(simple) } {
                return piece;
            }
        }
    }

    /// A few statements, one level further in.
    fn block(&mut self) -> Vec<Piece> {
        self.depth += 1;
        let pieces = (0..self.random.usize(1..5)).map(|_| self.statement()).collect();
        self.depth -= 1;
        pieces
    }
}
