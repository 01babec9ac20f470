//! Measures anyhip beside other runtimes, on the same source and in the same run.

mod cache;
mod calls;
mod chart;
mod checking;
mod harness;
mod kernels;
mod peers;
mod scaling;
mod startup;
mod table;
mod translation;

use std::process::Command;

use anyhip_toolchain::{Build, Engine, Run, paths};
use anyhow::Result;

use crate::{EngineOption, Profile, Purpose, dist, setup};

#[derive(clap::Args)]
pub struct Options {
    /// What to measure [default: kernels calls startup]
    #[arg(value_enum)]
    parts: Vec<Part>,
    #[command(flatten)]
    engine: EngineOption,
    /// Time the contenders this many times, in turn
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    rounds: u8,
    #[command(flatten)]
    profile: Profile,
    /// Measure dist/, or ANYHIP_DIST, as it is
    #[arg(long, conflicts_with = "dev")]
    no_build: bool,
    #[command(flatten)]
    kernels: kernels::Options,
    #[command(flatten)]
    cache: cache::Options,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Part {
    /// Kernels of many kinds, beside PoCL and Intel's OpenCL on the CPU, or nvcc on NVIDIA
    Kernels,
    /// Compute-bound kernels on more and more threads, beside Intel's OpenCL
    Scaling,
    /// The cost of launches, events, copies and allocation, beside CUDA on NVIDIA
    Calls,
    /// A one-kernel program from start to exit, with an empty cache
    Startup,
    /// The interpreter's rate, and the time and memory that kernels of growing size take to translate
    Translation,
    /// rocPRIM's test programs with an empty cache and with a full one
    Cache,
    /// The time and memory that `anyhip check` adds to the interpreter's
    Checking,
}

pub fn programs() -> impl Iterator<Item = Build> {
    kernels::ARCHITECTURES.map(kernels::program).into_iter().chain([
        calls::program(),
        startup::program(),
        translation::program(),
    ])
}

/// A benchmark's program, on one runtime.
struct Contender {
    name: String,
    command: Command,
    is_peer: bool,
}

impl Contender {
    fn ours(name: &str, build: &Build, engine: Engine) -> Result<Self> {
        Ok(Self { name: name.into(), command: Run::new(build.program()?, engine).into_command(), is_peer: false })
    }

    fn peer(name: &str, command: Command) -> Self {
        Self { name: name.into(), command, is_peer: true }
    }
}

pub fn run(options: &Options) -> Result<()> {
    setup::run(Purpose::Compile)?;
    if !options.no_build {
        dist::build(options.profile, &paths::dist())?;
    }
    let engine = options.engine.get();
    let parts =
        if options.parts.is_empty() { &[Part::Kernels, Part::Calls, Part::Startup] } else { &options.parts[..] };
    let measure = |part: &Part| match part {
        Part::Kernels => kernels::run(&options.kernels, engine, options.rounds),
        Part::Scaling => scaling::run(&options.kernels, engine, options.rounds),
        Part::Calls => calls::run(engine, options.rounds),
        Part::Startup => startup::run(engine),
        Part::Translation => translation::run(engine, options.rounds),
        Part::Cache => cache::run(&options.cache, engine),
        Part::Checking => checking::run(&options.kernels, options.rounds),
    };
    // One part's failure does not cost the figures of the next.
    parts.iter().map(measure).collect::<Vec<_>>().into_iter().collect()
}
