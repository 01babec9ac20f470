//! The CPU back end under HIP programs: forward progress, faults, tiers and exit.

use std::{os::unix::process::ExitStatusExt, process::ExitCode, time::Duration};

use anyhip_tests::{Build, Engine, Outcome, Result, Run, Trial, ensure, on, once};

const TIERS: [Engine; 2] = [Engine::Interpret, Engine::Jit];
const SIGSEGV: i32 = 11;

fn case(program: &str, name: &str, engine: Engine) -> Result<Run> {
    let program = Build::file(format!("tests/cpu/{program}.hip")).program()?;
    Ok(Run::new(program, engine).args([name]).time_limit(Duration::from_secs(60)))
}

fn says(outcome: &Outcome, words: &[&str]) -> Result<()> {
    ensure!(words.iter().all(|word| outcome.stderr.contains(word)), "it did not say {words:?}: {outcome}");
    Ok(())
}

fn progress() -> impl Iterator<Item = Trial> {
    let names = [
        "waves",
        "look_back",
        "spin_lock",
        "resident_grid",
        "streams",
        "devices",
        "host",
        "crowded_hostcalls",
        "wake_ups",
        "reused_broadcast",
        "whole_stores",
    ];
    names.into_iter().flat_map(|name| [(name, "1"), (name, "3")]).flat_map(|(name, threads)| {
        on(TIERS, &format!("progress::{name}::threads_{threads}"), move |engine| {
            let run = case("progress", name, engine)?.env("ANYHIP_THREADS", threads).env("ANYHIP_DEVICES", "cpu:4");
            run.launches().map(drop)
        })
    })
}

fn faults() -> impl Iterator<Item = Trial> {
    let survived: [(&str, &[&str]); _] = [
        ("store", &["\"poke\"", "0x1230"]),
        ("load", &["\"peek\"", "0x4560"]),
        ("no_address", &["\"poke\""]),
        ("past_the_end", &["\"poke\""]),
        ("far_index", &["\"poke\""]),
        ("repeated", &["\"poke\""]),
        ("among_waiters", &["\"strand\"", "0x1230"]),
        ("trap", &["\"give_up\"", "trapped"]),
        ("earlier_handler", &[]),
        ("later_handler", &[]),
        ("chained_handlers", &[]),
        ("awaited_signal", &[]),
    ];
    let survived = survived.into_iter().flat_map(|(name, words)| {
        on(TIERS, &format!("faults::{name}"), move |engine| says(&case("faults", name, engine)?.launches()?, words))
    });
    survived.chain(["host_crash", "sent_signal"].map(|name| {
        once(&format!("faults::{name}"), move || {
            let outcome = case("faults", name, Engine::Tiered)?.outcome()?;
            ensure!(outcome.status.signal() == Some(SIGSEGV), "{outcome}");
            says(&outcome, &["\"poke\""])
        })
    }))
}

fn tiers() -> Result<()> {
    let cache = tempfile::tempdir()?;
    let run = |name| case("process", name, Engine::Tiered)?.env("ANYHIP_CACHE_DIR", cache.path()).launches();
    let literal = case("process", "one_launch", Engine::Literal)?.launches()?;
    for (name, lookups) in [("until_compiled", "0 cache hits, 1 misses"), ("one_launch", "1 cache hits, 0 misses")] {
        let outcome = run(name)?;
        says(&outcome, &[lookups])?;
        ensure!(outcome.stdout == literal.stdout, "{outcome}\ndiffers from {literal}");
    }
    Ok(())
}

fn exit(name: &'static str, last_words: &'static str) -> Trial {
    once(name, move || {
        let cache = tempfile::tempdir()?;
        let outcome = case("process", name, Engine::Tiered)?.env("ANYHIP_CACHE_DIR", cache.path()).launches()?;
        ensure!(outcome.stdout.starts_with(last_words), "{outcome}");
        Ok(())
    })
}

fn process() -> impl Iterator<Item = Trial> {
    let passes = |name| move |engine| case("process", name, engine)?.env("ANYHIP_THREADS", "3").succeeds().map(drop);
    let memory = ["untouched_memory", "limited_address_space", "large_transfers"];
    (memory.into_iter().flat_map(move |name| on([Engine::Interpret], name, passes(name))))
        .chain(on(TIERS, "float_mode", passes("float_mode")))
        .chain([once("tiers", tiers), exit("exit_with_work_queued", "done"), exit("exit_while_compiling", "0x")])
}

fn main() -> ExitCode {
    anyhip_tests::main(progress().chain(faults()).chain(process()))
}
