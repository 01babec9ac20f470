//! Measures anyhip beside other runtimes, on the same source and in the same run.

mod peers;

use std::{
    fs,
    path::PathBuf,
    process::Command,
    time::{Duration, Instant},
};

use anyhip_toolchain::{Build, Engine, Run, paths, process::CommandExt};
use anyhow::{Context, Result, bail, ensure};

use crate::{EngineOption, Profile, Purpose, dist, setup};

/// Compilers fuse and approximate float operations differently.
const CHECKSUM_TOLERANCE: f64 = 1e-4;
const STARTS: usize = 15;

#[derive(clap::Args)]
pub struct Options {
    /// What to measure [default: all]
    #[arg(value_enum)]
    parts: Vec<Part>,
    #[command(flatten)]
    engine: EngineOption,
    /// Time only this kernel
    #[arg(long, default_value = "all")]
    kernel: String,
    /// Run each contender this many times, in turn, and take the median
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    rounds: u8,
    /// A conda environment with pocl-cpu and intel-opencl-rt [default: installed with micromamba, mamba or conda]
    #[arg(long, value_name = "FOLDER")]
    peers: Option<PathBuf>,
    #[command(flatten)]
    profile: Profile,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Part {
    /// Eight kernels, beside PoCL and Intel's OpenCL on the CPU, or nvcc on NVIDIA
    Kernels,
    /// The cost of launches, events, copies and allocation, beside CUDA on NVIDIA
    Calls,
    /// A one-kernel program from start to exit, with an empty cache
    Startup,
}

pub fn programs() -> [Build; 3] {
    let kernels = Build::file("benches/harness.cpp").include("benches/starter");
    [kernels, Build::file("benches/calls.cpp"), Build::file("benches/startup.hip")]
}

/// A program that prints a line for each case: name, milliseconds and checksum.
struct Contender {
    name: &'static str,
    command: Command,
}

struct Case {
    name: String,
    milliseconds: f64,
    checksum: f64,
}

pub fn run(options: &Options) -> Result<()> {
    setup::run(Purpose::Compile)?;
    dist::build(options.profile, &paths::dist())?;
    let engine = options.engine.get();
    let on_gpu = engine == Engine::Cuda;
    let [kernels, calls, startup] = programs();
    let ours = |build: &Build| -> Result<_> {
        Ok(Contender { name: "anyhip", command: Run::new(build.program()?, engine).into_command() })
    };
    let wanted = |part| options.parts.is_empty() || options.parts.contains(&part);

    if wanted(Part::Kernels) {
        let mut contenders = vec![ours(&kernels)?];
        contenders.extend(if on_gpu { peers::nvcc("harness.cpp")? } else { peers::opencl(options.peers.as_deref())? });
        for contender in &mut contenders {
            contender.command.args([if on_gpu { "large" } else { "small" }, &options.kernel]);
            contender.command.args(["benches/portable.h", "benches/starter/kernels.h"]);
        }
        compare(&format!("Kernels on {}: ms", engine.name()), &mut contenders, options.rounds)?;
    }
    if wanted(Part::Calls) {
        let mut contenders = vec![ours(&calls)?];
        contenders.extend(if on_gpu { peers::nvcc("calls.cpp")? } else { Vec::new() });
        compare(&format!("Calls on {}: µs each", engine.name()), &mut contenders, options.rounds)?;
    }
    if wanted(Part::Startup) {
        measure_startup(&startup, engine)?;
    }
    Ok(())
}

fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn cases(output: &str) -> Result<Vec<Case>> {
    let case = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [name, time, checksum] => {
            Ok(Case { name: name.into(), milliseconds: time.parse()?, checksum: checksum.parse()? })
        }
        _ => bail!("a benchmark printed {line:?}"),
    };
    output.lines().map(case).collect()
}

/// Fails unless both ran the same cases with the same results.
fn agree(ours: &[Case], theirs: &[Case]) -> Result<()> {
    ensure!(ours.iter().map(|it| &it.name).eq(theirs.iter().map(|it| &it.name)), "they ran different cases");
    for (ours, theirs) in ours.iter().zip(theirs) {
        let close = (ours.checksum - theirs.checksum).abs() <= CHECKSUM_TOLERANCE * theirs.checksum.abs();
        ensure!(close, "the checksums of {} are {} and {}", ours.name, ours.checksum, theirs.checksum);
    }
    Ok(())
}

/// Prints the times and, for each peer, how many times faster the first contender is.
fn compare(title: &str, contenders: &mut [Contender], rounds: u8) -> Result<()> {
    let mut runs: Vec<Vec<Vec<Case>>> = contenders.iter().map(|_| Vec::new()).collect();
    for _ in 0..rounds {
        for (contender, runs) in contenders.iter_mut().zip(&mut runs) {
            runs.push(cases(&contender.command.current_dir(paths::root()).text()?)?);
        }
    }
    let first = &runs[0][0];
    ensure!(!first.is_empty(), "there is no such kernel");
    let time = |runs: &[Vec<Case>], case: usize| {
        median(runs.iter().map(|run| run.get(case).map_or(f64::NAN, |it| it.milliseconds)))
    };
    let speed = |peer: &[Vec<Case>], case| time(peer, case) / time(&runs[0], case);

    print!("\n{title:24} {:>10}", contenders[0].name);
    contenders[1..].iter().for_each(|peer| print!(" {:>12} {:>7}", peer.name, "speed"));
    for (index, case) in first.iter().enumerate() {
        print!("\n{:24} {:10.3}", case.name, time(&runs[0], index));
        runs[1..].iter().for_each(|peer| print!(" {:12.3} {:6.2}x", time(peer, index), speed(peer, index)));
    }
    if runs.len() > 1 {
        print!("\n{:35}", "geometric mean");
        let mean = |peer| ((0..first.len()).map(|case| speed(peer, case).ln()).sum::<f64>() / first.len() as f64).exp();
        runs[1..].iter().for_each(|peer| print!(" {:19.2}x", mean(peer)));
    }
    println!();

    for (contender, runs) in contenders.iter().zip(&runs) {
        let differ = || format!("anyhip's first run and a run of {} disagree", contender.name);
        runs.iter().try_for_each(|run| agree(first, run)).with_context(differ)?;
    }
    println!("{}", if runs.len() > 1 { "All checksums agree." } else { "No peer ran, so no checksum was compared." });
    Ok(())
}

fn measure_startup(build: &Build, engine: Engine) -> Result<()> {
    let (program, cache) = (build.program()?, paths::target().join("empty-cache"));
    let (mut times, mut peak_kib) = (Vec::<Duration>::new(), 0);
    for _ in 0..STARTS {
        if cache.exists() {
            fs::remove_dir_all(&cache)?;
        }
        let run = Run::new(&program, engine).env("ANYHIP_CACHE_DIR", &cache).env("CUDA_CACHE_DISABLE", "1");
        let mut command = run.into_command();
        let start = Instant::now();
        let output = command.text()?;
        times.push(start.elapsed());
        peak_kib = output.trim().parse::<u32>()?.max(peak_kib);
    }
    times.sort();
    let (typical, slowest, mib) = (times[STARTS / 2], times[STARTS - 1], f64::from(peak_kib) / 1024.0);
    println!(
        "\nStart to exit on {}, empty cache: median {typical:.1?}, slowest {slowest:.1?}, peak memory {mib:.1} MiB",
        engine.name()
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_case_or_a_different_checksum_is_an_error() {
        let peer = cases("a 1.0 1000\nb 2.0 0\n").unwrap();
        let agrees = |output| agree(&cases(output).unwrap(), &peer).is_ok();
        assert!(agrees("a 9 1000.05\nb 9 0"));
        assert!(!["a 9 1001\nb 9 0", "a 9 nan\nb 9 0", "a 9 1000", "a 9 1000\nc 9 0"].into_iter().any(agrees));
    }
}
