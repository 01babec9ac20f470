//! The `anyhip` command: runs a program on anyhip, describes the machine, and looks inside AMD binaries.
//!
//! It decides nothing about HIP or translation. `run` only sets up the environment in which the library does.

#![forbid(unsafe_code)]

mod info;
mod inspect;
mod run;

use std::{io, process::ExitCode};

use clap::Parser;

#[derive(Parser)]
#[command(name = "anyhip", version, about)]
enum Command {
    /// Run a program, and those it starts, on anyhip in place of AMD's runtime
    Run(run::Options),
    /// Show the devices, why a back end is not usable, and the cache
    Info,
    /// Show the GPU code in a program, library or code object, and whether it translates
    Inspect(inspect::Options),
}

fn main() -> ExitCode {
    let out = &mut io::stdout();
    let result = match Command::parse() {
        Command::Run(options) => run::run(options),
        Command::Info => info::show(out),
        Command::Inspect(options) => inspect::run(&options, out),
    };
    result.unwrap_or_else(|error| {
        // A reader such as `head` has seen all that it wants.
        if error.downcast_ref::<io::Error>().is_none_or(|error| error.kind() != io::ErrorKind::BrokenPipe) {
            eprintln!("anyhip: {error:#}");
        }
        ExitCode::from(2)
    })
}
