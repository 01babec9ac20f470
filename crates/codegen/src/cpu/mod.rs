//! A kernel as SIMD machine code for this CPU.
//!
//! A wave is split into parts as wide as the CPU's vectors, and one call runs all waves of some workgroups.

mod addresses;
mod blocks;
mod cross_lane;
mod gathers;
mod guesses;
mod link;
mod matrix;
mod memory;
mod pieces;
mod plan;
mod program;
mod sequences;
mod shapes;
mod solo;
mod stretches;
mod values;
mod waves;

use std::sync::LazyLock;

use anyhip_ir::{
    Function, WaveSize,
    analysis::count_back_edges,
    passes::{self, Facts},
};
use anyhip_llvm::{Machine, Output, Passes};
pub use program::Program;

use crate::{
    Error,
    bounds::{Threads, place_accesses},
};

/// Our own passes have done the algebra. LLVM's would turn full-width masks back into vectors of bits, which AVX2
/// has to pack and unpack at every block.
const PASSES: Passes = Passes {
    generic: c"function(mem2reg,early-cse<memssa>,instsimplify)",
    tuned: c"function(simplifycfg,jump-threading,loop-mssa(licm),early-cse<memssa>,adce)",
};
/// Hoisting code out of a loop takes LLVM time in proportion to the whole function, so it has a budget, in loops times
/// values.
const HOISTING_BUDGET: usize = 4_000_000;
const PASSES_WITHOUT_HOISTING: Passes = Passes { tuned: c"function(simplifycfg,early-cse<memssa>,adce)", ..PASSES };

#[derive(Clone, Copy, PartialEq)]
enum Vectors {
    /// Eight lanes, with masks as wide as the data.
    Avx2,
    /// Sixteen lanes, with mask registers and scatters.
    Avx512,
}

impl Vectors {
    fn lanes(self) -> u32 {
        if self == Vectors::Avx2 { 8 } else { 16 }
    }

    fn registers(self) -> usize {
        if self == Vectors::Avx2 { 16 } else { 32 }
    }
}

struct Host {
    processor: String,
    features: String,
    vectors: Vectors,
    /// All of the above, for cache keys.
    name: String,
}

static HOST: LazyLock<Option<Host>> = LazyLock::new(|| {
    let (processor, mut features) = anyhip_llvm::host_processor();
    // For measuring and testing the code that other processors get.
    if std::env::var_os("ANYHIP_AVX512").is_some_and(|value| value == "0") {
        features = features.replace("+avx512", "-avx512").replace("+avx10", "-avx10").replace("+amx", "-amx");
    }
    let has = |names: &[&str]| {
        names.iter().all(|name| features.split(',').any(|feature| feature.strip_prefix('+') == Some(name)))
    };
    // Anything less would need calls into the C library, for fused multiply-adds above all.
    has(&["avx2", "fma", "f16c", "bmi2"]).then_some(())?;
    let vectors = if has(&["avx512f", "avx512bw", "avx512dq", "avx512vl"]) { Vectors::Avx512 } else { Vectors::Avx2 };
    // LLVM's alternative to a masked gather is a branch for each lane, which is slower on every CPU.
    let features = features + ",+fast-gather,-prefer-256-bit";
    Some(Host { name: format!("{processor} {features}"), processor, features, vectors })
});

/// Names the processor that [`compile`] writes code for, or gives `None` if it has no compiler.
pub fn host() -> Option<&'static str> {
    HOST.as_ref().map(|host| host.name.as_str())
}

/// Compiles an optimised function to bytes for [`Program::load`].
pub fn compile(function: &Function, facts: &Facts) -> Result<Vec<u8>, Error> {
    let (object, frame) = generate(function, facts, Output::Object)?;
    program::package(&object, frame)
}

/// The LLVM IR that [`compile`] generates code from.
pub fn llvm_ir(function: &Function, facts: &Facts) -> Result<String, Error> {
    Ok(String::from_utf8_lossy(&generate(function, facts, Output::Ir)?.0).into_owned())
}

fn generate(function: &Function, facts: &Facts, output: Output) -> Result<(Vec<u8>, program::Frame), Error> {
    let host = HOST.as_ref().ok_or(Error::UnsupportedHost)?;
    let fills = |wave: WaveSize| !facts.any_size && facts.work_items().is_multiple_of(wave.lanes());
    let mut function = if fills(function.wave) { passes::assume_whole_waves(function) } else { function.clone() };
    if fills(WaveSize::W64) && plan::pairs_waves(&function, facts, host.vectors) {
        function.wave = WaveSize::W64;
    }
    let parts = plan::live_parts(&function, facts, host.vectors);
    let function = place_accesses(&passes::specialise(&function, facts), facts, Threads::OnePerGroup);
    let hoists = count_back_edges(&function) * function.values().count() <= HOISTING_BUDGET;
    let (source, frame) = waves::workgroup(
        passes::lower_for_vectors(&function, sequences::is_kept, matrix::has_function),
        facts,
        host.vectors,
        parts,
    );
    let machine = Machine { triple: "x86_64-unknown-linux-gnu", processor: &host.processor, features: &host.features };
    Ok((machine.compile(&source, if hoists { PASSES } else { PASSES_WITHOUT_HOISTING }, output)?, frame))
}
