use std::{fs, path::Path, process::Stdio, thread, time::Duration};

use anyhip_tests::{Build, Engine, Result, Run, Trial, ensure, on, once};
use tempfile::TempDir;

use crate::{anyhip, expect, vector_add};

pub fn trials() -> Vec<Trial> {
    let mut trials = vec![
        once("cache::compiled_code_serves_every_shape", compiled_code_serves_every_shape),
        once("cache::survives_writers_that_race_and_die", survives_writers_that_race_and_die),
        once("cache::is_not_needed_to_run", is_not_needed_to_run),
    ];
    trials.extend(on([Engine::Jit, Engine::Cuda], "cache::is_used_and_mended", is_used_and_mended));
    trials.extend(on(Engine::BACKENDS, "cache::is_filled_shown_and_cleared", is_filled_shown_and_cleared));
    trials
}

fn shapes() -> Build {
    Build::file("tests/command/shapes.hip").targets(&["gfx1100", "gfx90a"])
}

fn compile(program: &Path, cache: impl AsRef<Path>) -> Run {
    anyhip(["compile"]).args([program]).env("ANYHIP_CACHE_DIR", cache.as_ref())
}

fn compiled_code_serves_every_shape() -> Result<()> {
    let (program, cache) = (shapes().program()?, TempDir::new()?);
    for arch in ["gfx1100", "gfx90a"] {
        expect(compile(&program, &cache).args(["--arch", arch]), 0, &["2 of 2 kernels"])?;
        let run = Run::new(&program, Engine::Tiered).env("ANYHIP_CACHE_DIR", cache.path()).env("ANYHIP_ARCH", arch);
        expect(run, 0, &["15 cache hits, 0 misses"])?;
    }
    Ok(())
}

fn is_filled_shown_and_cleared(engine: Engine) -> Result<()> {
    let (program, cache) = (vector_add().program()?, TempDir::new()?);
    let run = || Run::new(&program, engine).env("ANYHIP_CACHE_DIR", cache.path());
    let command = |words: &[&str]| anyhip(words).env("ANYHIP_CACHE_DIR", cache.path());
    let fill = compile(&program, &cache).args(["--block", "8x8"]).env("ANYHIP_DEVICES", engine.backend());
    expect(fill, 0, &["1 of 1 kernels for gfx1100"])?;
    // Two shapes, and on NVIDIA each for three sizes of launch.
    expect(command(&["cache"]), 0, &[if engine == Engine::Cuda { ": 6 entries" } else { ": 2 entries" }])?;
    expect(run(), 0, &["1 cache hits, 0 misses"])?;
    expect(command(&["cache", "clear"]), 0, &[": 0 entries"])?;
    expect(run(), 0, &["0 cache hits, 1 misses"]).map(drop)
}

fn survives_writers_that_race_and_die() -> Result<()> {
    let (program, cache) = (shapes().program()?, TempDir::new()?);
    let start = || compile(&program, &cache).into_command().stdout(Stdio::null()).spawn();
    let survivors = [start()?, start()?];
    for milliseconds in [10, 40, 160] {
        let mut victim = start()?;
        thread::sleep(Duration::from_millis(milliseconds));
        victim.kill().and_then(|()| victim.wait())?;
    }
    for mut survivor in survivors {
        ensure!(survivor.wait()?.success());
    }
    expect(Run::new(&program, Engine::Tiered).env("ANYHIP_CACHE_DIR", cache.path()), 0, &[" 0 misses"]).map(drop)
}

/// Not even root can make a folder under a file.
fn is_not_needed_to_run() -> Result<()> {
    let program = vector_add().program()?;
    let run = |cache: &Path| Run::new(&program, Engine::Jit).env("ANYHIP_CACHE_DIR", cache);
    expect(run(&program), 0, &["compiled kernels are not kept"])?;
    let quiet = run("".as_ref()).env("XDG_CACHE_HOME", "").env("HOME", &program).launches()?;
    ensure!(!quiet.stderr.contains("not kept"), "{quiet}");
    expect(compile(&program, &program), 2, &["compiled kernels are not kept"]).map(drop)
}

/// A second run finds what the first compiled, and a third replaces what was damaged meanwhile.
fn is_used_and_mended(engine: Engine) -> Result<()> {
    let (program, cache) = (vector_add().program()?, TempDir::new()?);
    let run = |statistics| expect(Run::new(&program, engine).env("ANYHIP_CACHE_DIR", cache.path()), 0, &[statistics]);
    run(" 0 cache hits")?;
    run(" 1 cache hits")?;
    let mut paths = vec![cache.path().to_owned()];
    while let Some(path) = paths.pop() {
        match fs::read_dir(&path) {
            Ok(entries) => paths.extend(entries.flatten().map(|entry| entry.path())),
            Err(_) => fs::write(&path, &fs::read(&path)?[1..])?,
        }
    }
    run(" 0 cache hits")?;
    run(" 1 cache hits").map(drop)
}
