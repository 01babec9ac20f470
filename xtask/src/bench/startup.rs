//! The time from a program's start to its exit.

use std::{
    fs,
    time::{Duration, Instant},
};

use anyhip_toolchain::{Build, Engine, Run, paths, process::CommandExt};
use anyhow::Result;

const STARTS: usize = 15;

pub fn program() -> Build {
    Build::file("benches/startup.hip")
}

pub fn run(engine: Engine) -> Result<()> {
    let (program, cache) = (program().program()?, paths::target().join("empty-cache"));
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
