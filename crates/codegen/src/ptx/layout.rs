//! How workgroups become blocks of threads.
//!
//! A wave is a warp, and each thread holds two lanes of a wave64. A launch that fills the GPU is bound by how many
//! accesses are in flight and by how fast blocks start, about one in a cycle. So there, two wave32s share a warp as if
//! they were one wave64, and workgroups that need no block of their own share one.

use anyhip_ir::{
    Function, Op, Space, WaveSize,
    analysis::{Dominators, Independence, Liveness, Loops, Uniformity},
    passes::{self, Facts},
};

/// Two lanes of a kernel that keeps more words than this would halve the threads that a multiprocessor holds.
const MOST_PAIRED_WORDS: u32 = 40;
/// The threads of a block of short workgroups.
const PACKED_THREADS: u32 = 256;
/// A multiprocessor holds too few blocks to fill it with smaller ones.
const LEAST_THREADS: u32 = 64;

/// How much of the GPU a launch takes. Each has its own code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scale {
    /// No more workgroups than multiprocessors. From [`super::OVERLAP_CAPABILITY`] on, the kernel may be started before
    /// the one that it follows has ended, and waits for that by itself. This halves the rate at which blocks start.
    Small,
    Medium,
    /// More work-items than the GPU holds at once, in long rows of workgroups that start from the origin.
    Large,
}

impl Scale {
    pub const ALL: [Self; 3] = [Self::Small, Self::Medium, Self::Large];
    /// The shortest row of a large launch. The last block of each may be partly empty.
    pub const LEAST_ROW: u32 = 16;
}

/// The block that compiled code must be launched with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BlockShape {
    /// Of one workgroup: the block's extent along x.
    pub threads: u32,
    /// Neighbours along the grid's x: the block's extent along y.
    pub workgroups: u32,
}

impl BlockShape {
    pub(super) fn new(function: &Function, facts: &Facts, scale: Scale) -> Self {
        let threads = facts.work_items().div_ceil(function.wave.lanes()) * 32;
        let is_shared = |op: Op| op.suspends() || op.space() == Some(Space::Lds);
        if scale != Scale::Large || function.contains(is_shared) {
            return Self { threads, workgroups: 1 };
        }
        // A block keeps its room until its slowest workgroup ends.
        let loops = Loops::new(function, &Dominators::new(function));
        let is_short = function.blocks.keys().all(|block| loops.depth(block) == 0);
        let wanted = if is_short { PACKED_THREADS } else { LEAST_THREADS };
        Self { threads, workgroups: (wanted / threads).max(1) }
    }

    /// Reads it from the PTX that [`super::compile`] gave.
    pub fn of(ptx: &[u8]) -> Option<Self> {
        let mut lines = ptx.split(|&byte| byte == b'\n');
        let sizes = str::from_utf8(lines.find_map(|line| line.strip_prefix(b".reqntid"))?).ok()?;
        let (threads, workgroups) = sizes.split_once(',')?;
        Some(Self { threads: threads.trim().parse().ok()?, workgroups: workgroups.trim().parse().ok()? })
    }
}

/// Makes one wave64 of each two wave32s, where that changes nothing and is likely to be faster.
pub fn pair_waves(function: &mut Function, facts: &Facts) {
    if function.wave == WaveSize::W32
        && facts.work_items().is_multiple_of(64)
        && facts.scratch_bytes == 0
        && most_live_words(function) <= MOST_PAIRED_WORDS
        && !has_gathering_loop(function)
        && let Some(paired) = passes::pair_waves(function)
    {
        *function = paired;
    }
}

/// Pairing gives such a loop no more loads in flight, and twice the workgroups that compete for the cache.
fn has_gathering_loop(function: &Function) -> bool {
    let independence = Independence::new(function);
    let mut apart = independence.detours().iter().flat_map(|it| &it.blocks).flat_map(|&block| &function[block].body);
    apart.any(|&value| function[value].op.space() == Some(Space::Global))
}

/// What a lane keeps from one block to the next, or loads in one.
fn most_live_words(function: &Function) -> u32 {
    let (liveness, uniformity) = (Liveness::new(function), Uniformity::new(function));
    let words = |(block, data): (_, &anyhip_ir::BlockData)| {
        let loads = data.body.iter().filter(|&&value| function[value].op.space() == Some(Space::Global));
        let held = liveness.live_in(block).iter().chain(&data.phis).chain(loads);
        held.filter(|&&value| !uniformity.is_uniform(value)).map(|&value| function[value].ty.bits() / 32).sum()
    };
    function.blocks.iter().map(words).max().unwrap_or(0)
}
