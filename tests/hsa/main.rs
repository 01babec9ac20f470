//! The back end for AMD GPUs and the simulated AMD GPU, each held against the other and against AMD's runtime.
//!
//! The tests whose names start with `amd::` need AMD's runtime, and run only under `cargo xtask hsa`.

mod differential;
mod failures;
mod packets;
mod rules;
mod strictness;

use std::{fs, process::ExitCode};

use anyhip_tests::{Build, Engine, Outcome, Result, Run, Trial, ensure, needing};
use serde_json::Value;

const PROCESSORS: [&str; 4] = ["gfx1100", "gfx90a", "gfx942", "gfx1201"];
const REFUSAL: &str = "hsa-sim refuses";

/// A case of `hsa.hip`.
fn case(name: &str, engine: Engine, processor: &str) -> Result<Run> {
    let program = Build::file("tests/hsa/hsa.hip").targets(&PROCESSORS).flags(&["-O1"]).program()?;
    Ok(Run::new(program, engine).args([name]).env("ANYHIP_ARCH", processor))
}

/// What the simulator was sent in a run that ended well.
struct Record {
    entries: Vec<Value>,
    outcome: Outcome,
}

impl Record {
    fn of(run: Run) -> Result<Self> {
        let record = Self::even_if_refused(run)?;
        ensure!(record.all("refusal").count() == 0, "{}", record.outcome);
        Ok(record)
    }

    fn even_if_refused(run: Run) -> Result<Self> {
        let file = tempfile::NamedTempFile::new()?;
        let outcome = run.env("ANYHIP_SIM_RECORD", file.path()).succeeds()?;
        let entries = fs::read_to_string(file.path())?.lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
        Ok(Self { entries, outcome })
    }

    fn all(&self, kind: &str) -> impl Iterator<Item = &Value> {
        self.entries.iter().filter(move |entry| entry["is"] == kind)
    }

    /// The dispatches of the program's own kernels.
    fn kernels(&self) -> impl Iterator<Item = &Value> {
        self.all("dispatch").filter(|entry| entry["kernel"].as_str().is_some_and(|name| name.starts_with("_Z")))
    }
}

fn beside_amd(name: &str, amd: Engine, test: impl FnOnce(Engine) -> Result<()> + Send + 'static) -> Trial {
    let wanted = std::env::var_os("BESIDE_AMD").map(|_| amd);
    needing(&format!("amd::{name}::{}", amd.name()), "`cargo xtask hsa compare` runs it", wanted, test)
}

fn main() -> ExitCode {
    let all = [rules::trials(), strictness::trials(), failures::trials(), packets::trials(), differential::trials()];
    anyhip_tests::main(all.into_iter().flatten())
}
