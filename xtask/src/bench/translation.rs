//! How long a program waits for the translator, and how fast it runs meanwhile.

use std::path::Path;

use anyhip_toolchain::{Build, Engine, Run, paths, process::CommandExt};
use anyhow::{Context, Result};
use tempfile::TempDir;

const THOUSANDS_OF_INSTRUCTIONS: [u32; 5] = [5, 10, 20, 40, 80];

pub fn program() -> Build {
    Build::file("benches/translation.hip")
}

fn ask(engine: Engine, cache: &Path, request: &[&str]) -> Result<String> {
    let run = Run::new(program().program()?, engine).env("ANYHIP_CACHE_DIR", cache).env("CUDA_CACHE_DISABLE", "1");
    run.env("ANYHIP_THREADS", "1").args(request).into_command().text()
}

pub fn run(engine: Engine, rounds: u8) -> Result<()> {
    let cache = TempDir::new_in(paths::target())?;
    let engines: &[_] = if engine == Engine::Tiered { &[Engine::Interpret, Engine::Jit] } else { &[engine] };
    if engine != Engine::Cuda {
        let rates = ask(Engine::Interpret, cache.path(), &["rates"])?;
        let rates: Vec<_> = rates.lines().collect();
        println!("\nMillions of wave instructions a second on one core of the interpreter: {}", rates.join(", "));
        let wait = |engine| -> Result<f64> { Ok(ask(engine, cache.path(), &["many"])?.trim().parse()?) };
        let (interpreted, compiled) = (wait(Engine::Interpret)?, wait(Engine::Jit)?);
        let cached = (0..rounds).try_fold(f64::INFINITY, |least, _| wait(Engine::Tiered).map(|it| it.min(least)))?;
        println!(
            "First launch of 480 instructions: {interpreted:.2} ms to interpret, {compiled:.2} ms to compile, \
             {cached:.3} ms with a full cache"
        );
    }
    for (&engine, shape) in engines.iter().flat_map(|engine| [(engine, "branchy"), (engine, "straight")]) {
        println!(
            "\n{:24} {:>10} {:>10} {:>10}",
            format!("{shape} code, {}", engine.name()),
            "ms",
            "µs each",
            "peak MiB"
        );
        for thousands in THOUSANDS_OF_INSTRUCTIONS {
            let answer = ask(engine, cache.path(), &[shape, &thousands.to_string()])?;
            let (time, kib) = answer.trim().split_once(' ').context("the answer is not two numbers")?;
            let (time, mib) = (time.parse::<f64>()?, kib.parse::<u64>()? >> 10);
            println!("{thousands:7},000 instructions {time:10.0} {:10.1} {mib:10}", time / f64::from(thousands));
        }
    }
    Ok(())
}
