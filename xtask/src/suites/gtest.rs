//! How a GoogleTest program is told what to run, and how it reports.

use std::process::Command;

use anyhip_toolchain::process::CommandExt;
use anyhow::Result;

use super::{
    driver::{Event, Harness},
    record::Verdict,
};

pub struct GoogleTest;

impl Harness for GoogleTest {
    fn cases_per_process(&self) -> usize {
        400
    }

    fn announces_cases(&self) -> bool {
        true
    }

    fn list(&self, mut command: Command, filter: Option<&str>) -> Result<Vec<String>> {
        command.arg("--gtest_list_tests").args(filter.map(|filter| format!("--gtest_filter={filter}")));
        let (mut group, mut cases) = ("", Vec::new());
        let listing = command.text()?;
        for line in listing.lines() {
            match line.split_whitespace().next() {
                Some(case) if line.starts_with("  ") && !group.is_empty() => cases.push(format!("{group}{case}")),
                word => group = word.filter(|word| word.ends_with('.')).unwrap_or_default(),
            }
        }
        cases.retain(|case| !case.contains("DISABLED_"));
        Ok(cases)
    }

    /// rocBLAS's program ignores a filter that is in a flag file.
    fn select(&self, command: &mut Command, cases: &[&str]) {
        command.arg(format!("--gtest_filter={}", cases.join(":"))).arg("--gtest_color=no");
    }

    fn event<'a>(&self, line: &'a str) -> Option<Event<'a>> {
        let after = |mark| line.split_once(mark)?.1.split([' ', ',']).next();
        let marks =
            [("[       OK ] ", Verdict::Pass), ("[  FAILED  ] ", Verdict::Wrong), ("[  SKIPPED ] ", Verdict::Skipped)];
        let ended = marks.into_iter().find_map(|(mark, verdict)| Some(Event::Ended(after(mark)?, verdict)));
        ended.or_else(|| after("[ RUN      ] ").map(Event::Started))
    }
}
