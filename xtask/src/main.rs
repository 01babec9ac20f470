//! `cargo xtask`: sets up a machine, then builds, tests, shows and measures anyhip.
//!
//! It uses none of anyhip's crates, so it builds before LLVM is installed.

#![forbid(unsafe_code)]

mod bench;
mod debian;
mod demo;
mod dist;
mod fuzz;
mod hsa;
mod pack;
mod package;
mod setup;
mod sonames;
mod stress;
mod suites;
mod test;

use std::{env, process::Command, process::ExitCode};

use anyhip_toolchain::{Engine, paths};
use clap::{
    Parser,
    builder::{PossibleValuesParser, TypedValueParser},
};

use crate::{dist::Profile, setup::Purpose};

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about)]
enum Task {
    /// Install what is missing, build, compile an example for an AMD GPU and run it
    Demo(Profile),
    /// Install what is missing, then check formatting and lints and run every test
    Test {
        /// Passed to each test executable; formatting and lints are then left out
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        filter: Vec<String>,
    },
    /// Build a relocatable anyhip in dist/, and a tarball and a .deb of it in target/packages/
    Dist {
        #[command(flatten)]
        profile: Profile,
        /// Make only dist/, as --dev does
        #[arg(long)]
        no_packages: bool,
    },
    /// Build anyhip and install it for this user
    Install(package::InstallOptions),
    /// Measure anyhip beside other runtimes
    Bench(bench::Options),
    /// Run a library's own tests, as Debian built them for AMD GPUs
    Suites(suites::Options),
    /// Compare generated kernels between the host and every engine, or fuzz the parsers
    Fuzz(fuzz::Options),
    /// Make random calls from many threads, and exit with work pending many times
    Stress(stress::Options),
    /// Check the back end for AMD GPUs: on one, on the simulator, or beside AMD's runtime
    Hsa(hsa::Options),
    /// Install everything that the other tasks need
    Setup,
    /// Put anyhip and its compiled tests in one archive, for a machine with no Rust or clang
    Pack(pack::Options),
}

#[derive(clap::Args)]
struct EngineOption {
    /// What runs the kernels [default: cuda where there is an NVIDIA GPU, else cpu]
    #[arg(long, value_parser = PossibleValuesParser::new(Engine::ALL.map(Engine::name)).try_map(|name| name.parse::<Engine>()))]
    on: Option<Engine>,
}

impl EngineOption {
    fn get(&self) -> Engine {
        self.on.unwrap_or(if Engine::Cuda.is_present() { Engine::Cuda } else { Engine::Tiered })
    }
}

fn main() -> ExitCode {
    let result = match Task::parse() {
        Task::Test { filter } => test::run(&filter),
        Task::Dist { profile, no_packages } => (setup::run(Purpose::Build)
            .and_then(|()| dist::build(profile, &paths::dist())))
        .and_then(|()| if profile.dev || no_packages { Ok(()) } else { package::write_archives() }),
        Task::Install(options) => package::install(&options),
        Task::Demo(profile) => demo::run(profile),
        Task::Bench(options) => bench::run(&options),
        Task::Suites(options) => suites::run(&options),
        Task::Fuzz(options) => fuzz::run(&options),
        Task::Stress(options) => stress::run(&options),
        Task::Hsa(options) => hsa::run(&options),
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
