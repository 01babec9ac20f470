//! The API's stress tests, for longer than the tests run them.

use std::time::Duration;

use anyhip_toolchain::{Build, Engine, Run, paths};
use anyhow::{Context, Result};

use crate::{EngineOption, Profile, Purpose, dist, setup};

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    profile: Profile,
    #[command(flatten)]
    engine: EngineOption,
    /// How long the threads make random calls
    #[arg(long, default_value_t = 600)]
    seconds: u32,
    /// It fixes each thread's calls, though not how they interleave; the tests use 0
    #[arg(long, default_value_t = 1)]
    seed: u32,
    /// How many times to run a program that exits with work pending
    #[arg(long, default_value_t = 1000)]
    exits: u32,
}

pub fn program() -> Build {
    Build::file("tests/api/stress.hip").flags(&["-O1"])
}

pub fn run(options: &Options) -> Result<()> {
    setup::run(Purpose::Compile)?;
    dist::build(options.profile, &paths::dist())?;
    let (program, engine) = (program().program()?, options.engine.get());
    let run = |case, seed: u32| {
        let devices = if engine == Engine::Cuda { "cuda,cpu" } else { "cpu:2" };
        Run::new(&program, engine).args([case]).env("ANYHIP_DEVICES", devices).env("SEED", seed.to_string())
    };

    let calls = run("random_calls_from_many_threads", options.seed).env("STRESS_SECONDS", options.seconds.to_string());
    print!("{}", calls.time_limit(Duration::from_secs(u64::from(options.seconds) + 120)).succeeds()?.stdout);
    for seed in 0..options.exits {
        run("clr_272_exit_while_threads_have_work_pending", seed)
            .succeeds()
            .with_context(|| format!("exit {seed} failed"))?;
    }
    println!("{} runs exited cleanly with work pending.", options.exits);
    Ok(())
}
