//! How ggml's `test-backend-ops` is told what to run, and how it reports. A case is named `OPERATION(parameters)`.

use std::{collections::HashSet, process::Command};

use anyhip_toolchain::process::CommandExt;
use anyhow::Result;

use super::{
    driver::{Event, Harness},
    record::Verdict,
};

/// With no such device it runs nothing, and so cannot pass on its own CPU code.
const DEVICE: [&str; 2] = ["-b", "ROCm0"];

pub struct BackendOps;

/// The case that a line is about, and what is said of it. A complaint may come first on the line.
fn statement(line: &str) -> Option<(&str, &str)> {
    let (case, said) = line.rsplit_once(": ")?;
    let case = case.rsplit(' ').next()?;
    case.ends_with(')').then_some((case, said))
}

impl Harness for BackendOps {
    fn cases_per_process(&self) -> usize {
        200
    }

    /// It takes seconds to compute the tables with which it quantises to these types.
    fn needs_slow_set_up(&self, case: &str) -> bool {
        ["=iq1_", "=iq2_"].iter().any(|ty| case.contains(ty))
    }

    fn announces_cases(&self) -> bool {
        false
    }

    /// Cases that the back end says it does not support are left out.
    fn list(&self, mut command: Command, filter: Option<&str>) -> Result<Vec<String>> {
        let listing = command.arg("support").args(DEVICE).args(filter.into_iter().flat_map(|it| ["-o", it])).text()?;
        let supported = listing.lines().filter_map(statement).filter(|(_, said)| !said.contains("NOT SUPPORTED"));
        let mut seen = HashSet::new();
        Ok(supported.map(|(case, _)| case).filter(|&case| seen.insert(case)).map(String::from).collect())
    }

    fn select(&self, command: &mut Command, cases: &[&str]) {
        command.args(DEVICE).arg("-o").arg(cases.join(","));
    }

    fn event<'a>(&self, line: &'a str) -> Option<Event<'a>> {
        let (case, said) = statement(line)?;
        let words = [("FAIL", Verdict::Wrong), ("not supported", Verdict::Skipped), ("OK", Verdict::Pass)];
        words.into_iter().find(|(word, _)| said.contains(word)).map(|(_, verdict)| Event::Ended(case, verdict))
    }
}
