//! What an empty cache costs rocPRIM's test programs.

use std::{
    path::Path,
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use anyhip_toolchain::{Engine, kernels_launched, paths};
use anyhow::{Context, Result};
use tempfile::TempDir;

use super::table::median;
use crate::suites::{self, Suite};

/// These cases take minutes, nearly all of it in kernels that have long been compiled.
const FILTER: &str = "-*Large*:*Over4G*";

#[derive(clap::Args)]
#[group(id = "cache_options")]
#[command(next_help_heading = "Cache")]
pub struct Options {
    /// Only the programs whose names contain this; may be repeated
    #[arg(long, value_name = "TEXT")]
    program: Vec<String>,
    /// Run no more than this many cases of a program, evenly spaced
    #[arg(long, value_name = "COUNT", default_value = "4")]
    cases: std::num::NonZero<usize>,
    /// Leave a program out if a run of it takes this long
    #[arg(long, value_name = "SECONDS", default_value_t = 60)]
    patience: u64,
}

pub fn run(options: &Options, engine: Engine) -> Result<()> {
    let suite = Suite::Rocprim;
    let (root, mut ratios, mut left_out) = (suite.install()?, Vec::new(), Vec::new());
    println!("\n{:40} {:>10} {:>10}", "rocPRIM: seconds with the cache", "empty", "full");
    for program in suite.programs(&root)?.iter().filter(|it| suites::is_chosen(it, &options.program)) {
        let name = program.file_name().unwrap_or_default().to_string_lossy();
        let all = suite.harness().list(suite.command(&root, program, engine), Some(FILTER))?;
        let cases: Vec<_> =
            all.iter().step_by(all.len().div_ceil(options.cases.get()).max(1)).map(|it| &it[..]).collect();
        let scratch = TempDir::new_in(paths::target())?;
        let time = |engine| {
            let mut command = suite.command(&root, program, engine);
            suite.harness().select(&mut command, &cases);
            command.env("ANYHIP_CACHE_DIR", scratch.path()).env("CUDA_CACHE_PATH", scratch.path());
            seconds(command, &scratch.path().join("errors"), Duration::from_secs(options.patience))
        };
        let times = || -> Result<_> {
            let Some(empty) = time(engine)? else { return Ok(None) };
            // Only this compiles every kernel, however little it runs.
            let is_full = engine != Engine::Tiered || time(Engine::Jit)?.is_some();
            Ok(if is_full { time(engine)?.map(|full| (empty, full)) } else { None })
        };
        match times()? {
            Some((empty, full)) => {
                println!("{name:40} {empty:10.2} {full:10.2} {:9.2}x", empty / full);
                ratios.push(empty / full);
            }
            None => left_out.push(name.into_owned()),
        }
    }
    if !left_out.is_empty() {
        println!("These launched no kernel, or took too long: {}", left_out.join(", "));
    }
    let count = ratios.len();
    println!("Median of {count} programs: {:.2}x", median(ratios).context("no program was timed")?);
    Ok(())
}

/// `None` if it launches no kernel or outlasts the limit.
fn seconds(mut command: Command, errors: &Path, limit: Duration) -> Result<Option<f64>> {
    let start = Instant::now();
    let mut child = command.stdout(Stdio::null()).stderr(std::fs::File::create(errors)?).spawn()?;
    while child.try_wait()?.is_none() && start.elapsed() < limit {
        thread::sleep(Duration::from_millis(1));
    }
    let seconds = start.elapsed().as_secs_f64();
    child.kill().and_then(|()| child.wait())?;
    let errors = std::fs::read(errors)?;
    let launched = String::from_utf8_lossy(&errors).lines().filter_map(kernels_launched).any(|(_, count)| count > 0);
    Ok(launched.then_some(seconds))
}
