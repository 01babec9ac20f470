//! Fuzzing for longer than the tests do it.

mod parsers;

use std::time::{Duration, Instant};

use anyhip_toolchain::{paths, process::CommandExt};
use anyhow::{Context, Result};

use crate::{Profile, Purpose, cargo, dist, setup};

#[derive(clap::Args)]
pub struct Options {
    /// Feed the parsers with libFuzzer, in place of comparing generated kernels
    #[arg(long, conflicts_with = "round")]
    parsers: bool,
    /// Start no round after this long; with --parsers, the time for each
    #[arg(long, default_value_t = 10)]
    minutes: u32,
    /// The first round, which fixes its seeds; the tests run round 0
    #[arg(long, default_value_t = 1)]
    round: u32,
    /// Run only the tests whose names contain this, such as `source`, `assembly` or `jit`; or only this parser
    filter: Option<String>,
}

pub fn run(options: &Options) -> Result<()> {
    setup::run(Purpose::Test)?;
    if options.parsers {
        return parsers::run(options.filter.as_deref(), options.minutes);
    }
    // A development build verifies the IR after each pass.
    let dist = paths::target().join("test-dist");
    dist::build(Profile { dev: true }, &dist)?;
    let (start, limit) = (Instant::now(), Duration::from_mins(options.minutes.into()));
    for round in u64::from(options.round).. {
        let mut tests = cargo();
        tests.args(["test", "--quiet", "--package", "anyhip-tests", "--test", "fuzz", "--"]).args(&options.filter);
        let again = || format!("to see it again: cargo xtask fuzz --round {round} --minutes 0");
        tests.env("ANYHIP_DIST", &dist).env("FUZZ_SEED", round.to_string()).text().with_context(again)?;
        println!("Round {round} found nothing ({} s so far).", start.elapsed().as_secs());
        if start.elapsed() >= limit {
            break;
        }
    }
    Ok(())
}
