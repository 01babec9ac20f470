//! The checker behind `anyhip check`: it finds bad accesses, leaks and races while the interpreter runs a program.
//!
//! The runtime tells it what memory there is (`memory`). Each kernel gets probes (`kernel`), which a watcher on each
//! thread carries out (`launch`) against that memory and the history of each word (`race`). What it finds is folded,
//! printed and written down for the command (`report`). It knows no HIP handle, stream or error code.

mod kernel;
mod launch;
mod memory;
mod options;
mod race;
mod report;

use std::sync::{
    OnceLock,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use anyhip_device::settings::Devices;
use parking_lot::Mutex;

pub use crate::{
    kernel::Kernel,
    launch::{Launch, Watcher},
    memory::{Allocation, Owner},
    options::{Options, devices, variables},
    report::{Kind, plain_name, set_current_call},
};
use crate::{
    memory::Memory,
    report::{Reporter, Sources},
};

static CHECKER: OnceLock<Checker> = OnceLock::new();

/// A process has one, or none.
pub struct Checker {
    options: Options,
    process: u32,
    memory: Memory,
    reporter: Reporter,
    sources: Mutex<Sources>,
    launches: AtomicU64,
}

/// The checker, if the process is being checked.
#[inline]
pub fn checker() -> Option<&'static Checker> {
    CHECKER.get()
}

/// Starts checking if the environment asks for it. It comes before the devices are found, and may change which.
pub fn start(wanted: &mut Devices) -> Result<(), String> {
    let Some(options) = Options::from_variables(|name| std::env::var_os(name))? else { return Ok(()) };
    *wanted = devices(wanted)?;
    let reporter = Reporter::new(options.journal.as_deref())?;
    let (process, memory, sources, launches) = (std::process::id(), <_>::default(), <_>::default(), <_>::default());
    CHECKER.get_or_init(|| Checker { options, process, memory, reporter, sources, launches });
    Ok(())
}

/// Reports the leaks and the counts. It comes after the program's own destructors, which may free memory.
pub fn finish() {
    // The child of a fork has a copy of all that its parent will report.
    if let Some(checker) = checker().filter(|checker| checker.process == std::process::id()) {
        checker.report_leaks();
        checker.reporter.finish(checker.launches.load(Relaxed));
    }
}
