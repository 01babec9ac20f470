//! The `anyhip` command: runs a program on anyhip, describes the machine, and looks inside AMD binaries.
//!
//! It decides nothing about HIP or translation. `run` only sets up the environment in which the library does.

#![forbid(unsafe_code)]

mod cache;
mod check;
mod child;
mod compile;
mod info;
mod inspect;
mod kernels;
mod run;
mod trace;

use std::{io, process::ExitCode};

use clap::{CommandFactory, Parser};
use clap_complete::Shell;

const EXAMPLES: &str = "Examples:
  anyhip run -- ./program --its-own-flags
  anyhip run --devices cpu --stats -- ctest
  anyhip check --sarif findings.sarif -- ./program
  anyhip trace -o trace.json -- ./program
  anyhip inspect ./program

Every command follows the ANYHIP_* variables that `anyhip run --help` lists.";

#[derive(Parser)]
#[command(name = "anyhip", version, about, after_help = EXAMPLES)]
enum Command {
    /// Run a program, and those it starts, on anyhip in place of AMD's runtime
    Run(run::Options),
    /// Run a program on the CPU, and report bad accesses, leaks and races; exits with 1 if there are any
    Check(check::Options),
    /// Run a program, write a timeline of its calls, kernels and copies, and say where the time went
    Trace(trace::Options),
    /// Show the devices, why a back end is not usable, and the cache
    Info,
    /// Show the GPU code in a program, library or code object, and whether it translates
    Inspect(inspect::Options),
    /// Compile the kernels of a program or library into the cache, so that no run waits for them
    Compile(compile::Options),
    /// Show or clear the cache of compiled kernels
    Cache {
        #[arg(default_value = "show", ignore_case = true)]
        action: cache::Action,
    },
    /// Print the completions for a shell
    Completions {
        #[arg(ignore_case = true)]
        shell: Shell,
    },
}

fn complete(shell: Shell, out: &mut impl io::Write) -> anyhow::Result<ExitCode> {
    // The generator panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), "anyhip", &mut script);
    Ok(out.write_all(&script).map(|()| ExitCode::SUCCESS)?)
}

fn main() -> ExitCode {
    let out = &mut io::stdout();
    let result = match Command::parse() {
        Command::Run(options) => run::run(options),
        Command::Check(options) => check::run(options),
        Command::Trace(options) => trace::run(options),
        Command::Info => info::show(out),
        Command::Inspect(options) => inspect::run(&options, out),
        Command::Compile(options) => compile::run(&options, out),
        Command::Cache { action } => cache::run(action, out),
        Command::Completions { shell } => complete(shell, out),
    };
    result.unwrap_or_else(|error| {
        // A reader such as `head` has seen all that it wants.
        if error.downcast_ref::<io::Error>().is_none_or(|error| error.kind() != io::ErrorKind::BrokenPipe) {
            eprintln!("anyhip: {error:#}");
        }
        ExitCode::from(2)
    })
}
