//! `anyhip check`: each planted bug is reported at its line and its twin is quiet, and the command's options work.

mod command;

use std::{fs, path::PathBuf, process::ExitCode};

use anyhip_tests::{Build, Engine, Outcome, Result, Run, ensure, once, paths};
use serde_json::Value;
use tempfile::NamedTempFile;

/// One for each wave size.
const TARGETS: [&str; 2] = ["gfx1100", "gfx90a"];
/// These spell atomics and fences in other ways.
const TARGETS_FOR_RACES: [&str; 2] = ["gfx942", "gfx1201"];

fn planted(target: &str) -> Result<PathBuf> {
    let build = Build::file("tests/check/planted.hip").flags(&["-O2", "-gline-tables-only"]);
    if TARGETS.contains(&target) {
        build.targets(&TARGETS)
    } else {
        build.targets(&TARGETS_FOR_RACES).flags(&["-DONLY_RACES"])
    }
    .program()
}

fn anyhip_check() -> Run {
    Run::new(paths::command(), Engine::Tiered).env("LD_LIBRARY_PATH", "").env("ANYHIP_THREADS", "2").args(["check"])
}

/// Gives what `--json` wrote too.
fn check(options: &[&str], program: PathBuf, arguments: &[&str]) -> Result<(Outcome, Value)> {
    let json = NamedTempFile::new()?;
    let run = anyhip_check().args(options).args(["--json".as_ref(), json.path()]).args([program]).args(arguments);
    let outcome = run.outcome()?;
    let report = serde_json::from_slice(&fs::read(json.path())?);
    ensure!(report.is_ok(), "{outcome}");
    Ok((outcome, report?))
}

#[derive(Clone, Default)]
struct Case {
    name: String,
    file: String,
    /// Each comment at the end of a line, with the line's number.
    marks: Vec<(String, u64)>,
}

impl Case {
    fn all_in(file: &str) -> Result<Vec<Self>> {
        let mut cases = Vec::<Self>::new();
        for (number, line) in
            (1..).zip(fs::read_to_string(paths::root().join("tests/check/planted").join(file))?.lines())
        {
            if let Some((name, _)) = line.strip_prefix("CASE(").and_then(|rest| rest.split_once(')')) {
                cases.push(Self { name: name.into(), file: file.into(), marks: Vec::new() });
            } else if let Some((case, (_, mark))) = cases.last_mut().zip(line.split_once("  // ")) {
                case.marks.push((mark.into(), number));
            }
        }
        Ok(cases)
    }

    fn line(&self, mark: &str) -> Option<u64> {
        self.marks.iter().find(|(other, _)| other == mark).map(|&(_, line)| line)
    }

    fn line_of(&self, side: &Value) -> Option<u64> {
        side["location"]["line"]
            .as_u64()
            .filter(|_| side["location"]["file"].as_str().is_some_and(|it| it.ends_with(&self.file)))
    }

    /// Either side of a race may be the one that ran second.
    fn is_described_by(&self, finding: &Value) -> bool {
        let kind = finding["kind"].as_str().unwrap_or_default();
        let Some(line) = self.line(&format!("finds: {kind}")) else { return false };
        let mut wanted = vec![Some(line)];
        wanted.extend(kind.ends_with("race").then(|| self.line("with").or(Some(line))));
        let mut found: Vec<_> =
            finding["sides"].as_array().into_iter().flatten().map(|side| self.line_of(side)).collect();
        [&mut wanted, &mut found].into_iter().for_each(|lines| lines.sort());
        let names =
            |(mark, call)| self.line(mark).is_none_or(|line| self.line_of(&finding["allocation"][call]) == Some(line));
        found == wanted && [("made", "allocated"), ("freed", "freed")].into_iter().all(names)
    }

    fn run(&self, target: &str) -> Result<()> {
        let run = |variant| check(&["--arch", target, "--devices", "cpu:2"], planted(target)?, &[&self.name, variant]);
        let (outcome, report) = run("bug")?;
        let is_found =
            matches!(report["findings"].as_array().map(Vec::as_slice), Some([only]) if self.is_described_by(only));
        ensure!(is_found && outcome.status.code() == Some(1), "expected one finding, with {:?}: {outcome}", self.marks);
        let (outcome, report) = run("twin")?;
        ensure!(
            outcome.status.success() && report["findings"] == Value::Array(Vec::new()),
            "the twin is not clean: {outcome}"
        );
        Ok(())
    }
}

fn main() -> Result<ExitCode> {
    let mut trials = command::trials();
    for subject in ["bounds", "lifetimes", "unwritten", "races", "signals"] {
        let more = if matches!(subject, "races" | "signals") { &TARGETS_FOR_RACES[..] } else { &[] };
        for case in Case::all_in(&format!("{subject}.h"))? {
            for target in TARGETS.iter().chain(more).copied() {
                let case = case.clone();
                trials.push(once(&format!("{subject}::{}::{target}", case.name), move || case.run(target)));
            }
        }
    }
    Ok(anyhip_tests::main(trials))
}
