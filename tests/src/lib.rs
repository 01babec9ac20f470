//! What the test executables share. Each has `harness = false`, lists its tests with [`on`] and hands them to [`main`].
//!
//! Tests run on the anyhip in `dist/` (or `ANYHIP_DIST`), and do not rebuild it: `cargo xtask test` does both.

#![forbid(unsafe_code)]

pub mod module;
pub mod ptx;

use std::process::ExitCode;

pub use anyhip_toolchain::{Build, Engine, Outcome, Run, accepted_assembly, assemble, paths, process::CommandExt};
pub use anyhow::{Context, Result, bail, ensure};
pub use libtest_mimic::Trial;
use libtest_mimic::{Arguments, Completion};

/// One test for each engine, named `name::engine`. One whose hardware is missing is reported as skipped.
pub fn on(
    engines: impl IntoIterator<Item = Engine>,
    name: &str,
    test: impl Fn(Engine) -> Result<()> + Clone + Send + 'static,
) -> Vec<Trial> {
    let trial = |engine: Engine| {
        let test = test.clone();
        let present = engine.is_present().then_some(engine);
        needing(&format!("{name}::{}", engine.name()), "no NVIDIA GPU", present, test)
    };
    engines.into_iter().map(trial).collect()
}

/// A test that is the same whatever the engine.
pub fn once(name: &str, test: impl FnOnce() -> Result<()> + Send + 'static) -> Trial {
    needing(name, "", Some(()), |()| test())
}

/// A test that is skipped, for the reason `missing`, where what it needs is `None`.
pub fn needing<T: Send + 'static>(
    name: &str,
    missing: &'static str,
    needed: Option<T>,
    test: impl FnOnce(T) -> Result<()> + Send + 'static,
) -> Trial {
    Trial::ignorable_test(name, move || match needed {
        Some(needed) => test(needed).map(|()| Completion::Completed).map_err(|error| format!("{error:#}").into()),
        None => Ok(Completion::ignored_with(format!("skipped: {missing}"))),
    })
}

/// Runs the tests that the command line selects, as Rust's own harness does.
pub fn main(trials: impl IntoIterator<Item = Trial>) -> ExitCode {
    libtest_mimic::run(&Arguments::from_args(), trials.into_iter().collect()).exit_code()
}
