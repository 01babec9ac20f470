//! The project's checks.

use std::{env, fs, process::Command};

use anyhip_toolchain::{paths, process::CommandExt};
use anyhow::{Result, ensure};

use crate::{Profile, Purpose, cargo, dist, setup};

pub fn run(filter: &[String]) -> Result<()> {
    if paths::is_packed() {
        return run_packed(filter);
    }
    setup::run(Purpose::Test)?;
    if filter.is_empty() {
        cargo().args(["fmt", "--all", "--check"]).check()?;
        cargo().args(["clippy", "--workspace", "--all-targets", "--", "-D", "warnings"]).check()?;
    }
    // A build of its own has debug assertions, and leaves the user's dist/ alone.
    let dist = paths::target().join("test-dist");
    dist::build(Profile { dev: true }, &dist)?;
    cargo().args(["test", "--workspace", "--no-fail-fast", "--"]).args(filter).env("ANYHIP_DIST", dist).check()
}

fn run_packed(filter: &[String]) -> Result<()> {
    let mut executables = Vec::new();
    for entry in fs::read_dir(paths::root().join(paths::PACKED_EXECUTABLES))? {
        executables.push(entry?.path());
    }
    executables.sort();
    let this = env::current_exe()?;
    executables.retain(|executable| *executable != this);
    executables.retain(|executable| {
        println!("Running {}", executable.display());
        Command::new(executable).args(filter).current_dir(paths::root().join("tests")).check().is_err()
    });
    ensure!(executables.is_empty(), "tests failed in {executables:?}");
    Ok(())
}
