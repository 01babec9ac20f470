//! The `anyhip` command and the examples, used as the README says.

mod cache;
mod inspect;
mod run;
mod trace;

use std::{ffi::OsStr, fs, process::ExitCode};

use anyhip_tests::{Build, Engine, Outcome, Result, Run, ensure, on, once, paths};
use tempfile::TempDir;

/// The command, with nothing in the environment to lead a program to anyhip.
fn anyhip(arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Run {
    Run::new(paths::command(), Engine::Tiered).env("LD_LIBRARY_PATH", "").args(arguments)
}

fn vector_add() -> Build {
    Build::file("examples/vector_add.hip")
}

/// Fails unless the run exits with `status` and prints all of `expected`.
fn expect(run: Run, status: i32, expected: &[&str]) -> Result<Outcome> {
    let outcome = run.outcome()?;
    ensure!(outcome.status.code() == Some(status), "expected status {status}: {outcome}");
    for text in expected {
        ensure!(outcome.stdout.contains(text) || outcome.stderr.contains(text), "expected {text:?}: {outcome}");
    }
    Ok(outcome)
}

fn ray_tracer(engine: Engine) -> Result<()> {
    let folder = TempDir::new()?;
    let picture = folder.path().join("spheres.png");
    Run::new(Build::file("examples/ray_tracer.hip").program()?, engine).args([&picture]).args(["100"]).launches()?;
    ensure!(fs::read(picture)?.starts_with(b"\x89PNG"));
    Ok(())
}

fn info() -> Result<()> {
    let cache = TempDir::new()?;
    let info = || anyhip(["info"]).env("ANYHIP_CACHE_DIR", cache.path());
    expect(info().env("ANYHIP_DEVICES", "cpu:3"), 0, &["compute units", "  2  ", ": 0 entries"])?;
    expect(info().env("ANYHIP_DEVICES", "gpu"), 2, &["ANYHIP_DEVICES=\"gpu\""])?;
    if !Engine::Cuda.is_present() {
        expect(info().env("ANYHIP_DEVICES", "cuda"), 1, &["cuda  not usable: NVIDIA's driver", "none: "])?;
    }
    Ok(())
}

fn completions() -> Result<()> {
    let shells = ["bash", "Zsh", "fish"];
    shells.iter().try_for_each(|shell| expect(anyhip(["completions", shell]), 0, &["inspect", "cache-dir"]).map(drop))
}

fn main() -> ExitCode {
    let mut trials = vec![once("info", info), once("completions", completions)];
    trials.extend(on(Engine::BACKENDS, "vector_add", |it| Run::new(vector_add().program()?, it).launches().map(drop)));
    trials.extend(on([Engine::Interpret, Engine::Jit, Engine::Cuda], "ray_tracer", ray_tracer));
    trials.extend(cache::trials());
    trials.extend(run::trials().into_iter().chain(inspect::trials()));
    trials.extend(trace::trials());
    anyhip_tests::main(trials)
}
