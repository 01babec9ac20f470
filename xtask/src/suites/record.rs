//! A suite's results, a line of JSON for each as it arrives, so that an interrupted run goes on where it stopped.

use std::{
    collections::HashMap,
    fs::{self, File},
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::driver::CaseResult;

#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    Pass,
    /// A failed check or a crash.
    Wrong,
    /// Failed after anyhip said that it lacks something.
    Unsupported,
    TimedOut,
    /// By the suite itself.
    Skipped,
}

impl Verdict {
    const ALL: [Self; 5] = [Self::Pass, Self::Wrong, Self::Unsupported, Self::TimedOut, Self::Skipped];

    pub fn name(self) -> &'static str {
        ["pass", "wrong", "unsupported", "timed out", "skipped"][self as usize]
    }
}

pub struct Record {
    path: PathBuf,
    file: File,
    build: String,
    verdicts: HashMap<(String, String), Verdict>,
    launches: HashMap<String, u64>,
    has_older_passes: bool,
}

impl Record {
    /// Takes up this build's results or, to `retry`, any build's passes.
    pub fn open(path: &Path, build: String, retry: bool) -> Result<Self> {
        fs::create_dir_all(path.parent().unwrap_or(path))?;
        let mut file = File::options().create(true).append(true).open(path)?;
        let text = String::from_utf8_lossy(&fs::read(path)?).into_owned();
        if !text.is_empty() && !text.ends_with('\n') {
            writeln!(file)?;
        }
        let (verdicts, launches) = (HashMap::new(), HashMap::new());
        let mut record = Self { path: path.into(), file, build, verdicts, launches, has_older_passes: false };
        for line in text.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()) {
            let is_current = line["build"] == record.build;
            if is_current || retry {
                record.has_older_passes |= !is_current && line["verdict"] == Verdict::Pass.name();
                record.take_in(&line);
            }
        }
        record.verdicts.retain(|_, verdict| !retry || *verdict == Verdict::Pass);
        Ok(record)
    }

    fn take_in(&mut self, line: &Value) {
        let text = |field: &str| line[field].as_str().unwrap_or_default().to_owned();
        *self.launches.entry(text("program")).or_default() += line["launches"].as_u64().unwrap_or(0);
        if let Some(verdict) = Verdict::ALL.into_iter().find(|verdict| line["verdict"] == verdict.name()) {
            self.verdicts.insert((text("program"), text("case")), verdict);
        }
    }

    fn write(&mut self, mut line: Value) -> Result<()> {
        line["build"] = self.build.as_str().into();
        self.take_in(&line);
        Ok(self.file.write_all(format!("{line}\n").as_bytes())?)
    }

    pub fn verdict(&self, program: &str, case: &str) -> Option<Verdict> {
        self.verdicts.get(&(program.into(), case.into())).copied()
    }

    pub fn add(&mut self, program: &str, result: &CaseResult) -> Result<()> {
        let output = if result.verdict == Verdict::Pass { "" } else { &result.output };
        let (verdict, seconds) = (result.verdict.name(), result.time.as_secs_f64());
        self.write(
            json!({"program": program, "case": result.case, "verdict": verdict, "seconds": seconds, "output": output}),
        )
    }

    pub fn add_launches(&mut self, program: &str, launches: u64) -> Result<()> {
        if launches == 0 { Ok(()) } else { self.write(json!({"program": program, "launches": launches})) }
    }

    /// Prints a Markdown table of these programs' cases, and fails unless each passed or was skipped.
    pub fn report(&self, programs: &[(String, Vec<String>)]) -> Result<()> {
        let row = |name: &str, counts: [usize; 5], launches: u64| {
            println!("| {name} | {} | {launches} |", counts.map(|count| count.to_string()).join(" | "));
        };
        println!("\n| program | {} | kernels launched |", Verdict::ALL.map(Verdict::name).join(" | "));
        println!("|---{}|", "|--:".repeat(6));
        let (mut totals, mut all_launches) = ([0; 5], 0);
        for (program, cases) in programs.iter().filter(|(_, cases)| !cases.is_empty()) {
            let mut counts = [0; 5];
            for verdict in cases.iter().filter_map(|case| self.verdict(program, case)) {
                counts[verdict as usize] += 1;
                totals[verdict as usize] += 1;
            }
            let launches = self.launches.get(program).copied().unwrap_or(0);
            all_launches += launches;
            row(program, counts, launches);
        }
        row("**all**", totals, all_launches);
        if self.has_older_passes {
            println!("\nSome passes may be an earlier build's.");
        }
        println!("\nEach case's time, and the output of those that did not pass: {}", self.path.display());
        let [_, wrong, unsupported, timed_out, _] = totals;
        ensure!(wrong + unsupported + timed_out == 0, "{} cases did not pass", wrong + unsupported + timed_out);
        Ok(())
    }
}
