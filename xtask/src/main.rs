//! `cargo xtask`: sets up a machine, then builds, tests, shows and measures anyhip.
//!
//! It uses none of anyhip's crates, so it builds before LLVM is installed.

#![forbid(unsafe_code)]

mod dist;
mod pack;
mod setup;
mod test;

use std::{env, process::Command, process::ExitCode};

use anyhip_toolchain::paths;
use clap::Parser;

use crate::{dist::Profile, setup::Purpose};

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about)]
enum Task {
    /// Install what is missing, then check formatting and lints and run every test
    Test {
        /// Passed to each test executable; formatting and lints are then left out
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        filter: Vec<String>,
    },
    /// Build a relocatable anyhip in dist/
    Dist(Profile),
    /// Install everything that the other tasks need
    Setup,
    /// Put anyhip and its compiled tests in one archive, for a machine with no Rust or clang
    Pack(pack::Options),
}

fn main() -> ExitCode {
    let result = match Task::parse() {
        Task::Test { filter } => test::run(&filter),
        Task::Dist(profile) => setup::run(Purpose::Build).and_then(|()| dist::build(profile, &paths::dist())),
        Task::Setup => setup::run(Purpose::Test),
        Task::Pack(options) => pack::run(&options),
    };
    result.map_or_else(
        |error| {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn cargo() -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    command.current_dir(paths::root());
    // Build scripts watch variables that `cargo run` sets for this package, and would run again when they differ.
    for (name, _) in env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            command.env_remove(name);
        }
    }
    command
}
