//! Drives a test program so that one case's crash or hang costs only that case.

use std::{
    io::{self, BufRead, BufReader},
    process::{Command, Stdio},
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::{Duration, Instant},
};

use anyhip_toolchain::kernels_launched;
use anyhow::{Result, anyhow, ensure};

use super::record::Verdict;

/// Of one case's output, what is kept.
const OUTPUT_BYTES: usize = 4096;
/// For a program to come to its first case. rocBLAS's sets up about a million.
const START_UP_LIMIT: Duration = Duration::from_secs(900);

pub struct CaseResult {
    pub case: String,
    pub verdict: Verdict,
    pub time: Duration,
    pub output: String,
}

pub enum Event<'a> {
    Started(&'a str),
    Ended(&'a str, Verdict),
}

/// A kind of test program.
pub trait Harness: Sync {
    /// Their names are one argument, which Linux limits to 128 KiB.
    fn cases_per_process(&self) -> usize;

    /// Whether the first such case in a process is slow to start, so that they are best run together.
    fn needs_slow_set_up(&self, _case: &str) -> bool {
        false
    }

    /// If it does not say that a case has [started](Event::Started), it runs them in the order of its list.
    fn announces_cases(&self) -> bool;

    fn list(&self, command: Command, filter: Option<&str>) -> Result<Vec<String>>;

    /// Makes the command run just these cases.
    fn select(&self, command: &mut Command, cases: &[&str]);

    fn event<'a>(&self, line: &'a str) -> Option<Event<'a>>;
}

/// Reports each case, starting the program again after each crash or time-out. Gives the kernels launched by the
/// processes that lived to say.
pub fn run(
    harness: &dyn Harness,
    command: &dyn Fn() -> Command,
    cases: &[&String],
    limit: Duration,
    report: &mut dyn FnMut(CaseResult) -> Result<()>,
) -> Result<u64> {
    let mut launches = 0;
    let mut left: Vec<&str> = cases.iter().map(|case| case.as_str()).collect();
    while !left.is_empty() {
        let mut command = command();
        harness.select(&mut command, &left);
        let before = left.len();
        let (launched, output) = watch(harness, command, &mut left, limit, report)?;
        ensure!(left.len() < before, "the program ran none of its cases:\n{output}");
        launches += launched;
    }
    Ok(launches)
}

/// Follows one process. Gives the kernels that it launched, and what it printed after its last case.
fn watch(
    harness: &dyn Harness,
    mut command: Command,
    left: &mut Vec<&str>,
    limit: Duration,
    report: &mut dyn FnMut(CaseResult) -> Result<()>,
) -> Result<(u64, String)> {
    let (reader, writer) = io::pipe()?;
    let mut child = command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer).spawn()?;
    drop(command);
    let (sender, lines) = mpsc::sync_channel(64);
    thread::spawn(move || BufReader::new(reader).split(b'\n').map_while(Result::ok).try_for_each(|it| sender.send(it)));

    let unannounced = |left: &[&str]| left.first().filter(|_| !harness.announces_cases()).map(|&case| case.to_owned());
    let chosen = left.clone();
    let (mut running, mut since, mut output, mut launches) = (unannounced(left), Instant::now(), String::new(), 0);
    let mut finish = |case: &str, verdict, since: Instant, output: &mut String, left: &mut Vec<&str>| {
        let unsupported = verdict == Verdict::Wrong && output.lines().any(says_unsupported);
        let verdict = if unsupported { Verdict::Unsupported } else { verdict };
        let was_left = left.extract_if(.., |other| *other == case).count() > 0;
        let result = CaseResult { case: case.into(), verdict, time: since.elapsed(), output: std::mem::take(output) };
        // Two cases may have one name, which passes only if both do.
        if was_left || verdict == Verdict::Wrong { report(result) } else { Ok(()) }
    };
    let ending = loop {
        let limit = if running.is_some() { limit } else { limit.max(START_UP_LIMIT) };
        let line = match lines.recv_timeout(limit.saturating_sub(since.elapsed())) {
            Err(RecvTimeoutError::Disconnected) => break Ok(Verdict::Wrong),
            Ok(line) if since.elapsed() < limit => String::from_utf8_lossy(&line).into_owned(),
            _ => break Ok(Verdict::TimedOut),
        };
        launches += kernels_launched(&line).map_or(0, |(_, count)| count);
        if output.len() < OUTPUT_BYTES {
            output += &format!("{line}\n");
        }
        match harness.event(&line) {
            Some(Event::Started(case)) if !chosen.contains(&case) => {
                break Err(anyhow!("the program started {case}, which it was not asked for"));
            }
            Some(Event::Started(case)) => (running, since, output) = (Some(case.into()), Instant::now(), String::new()),
            // A summary at the end names cases again.
            Some(Event::Ended(case, verdict)) if !harness.announces_cases() || running.as_deref() == Some(case) => {
                if let Err(error) = finish(case, verdict, since, &mut output, left) {
                    break Err(error);
                }
                (running, since) = (unannounced(left), Instant::now());
            }
            _ => {}
        }
    };
    child.kill()?;
    output += &format!("The process ended with {}.\n", child.wait()?);
    let verdict = ending?;
    running.map_or(Ok(()), |case| finish(&case, verdict, since, &mut output, left))?;
    Ok((launches, output))
}

/// Whether this is anyhip's own word that it lacks an instruction or a call.
fn says_unsupported(line: &str) -> bool {
    line.starts_with("anyhip: ") && ["cannot translate", "not supported"].iter().any(|words| line.contains(words))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::suites::{ggml::BackendOps, gtest::GoogleTest};

    /// Gives the verdicts on a shell script's cases, and the kernels that it says it launched.
    fn drive(harness: &dyn Harness, script: &str, cases: &[String]) -> (Vec<&'static str>, u64) {
        let command = || {
            let mut command = Command::new("sh");
            command.args(["-c", script, "sh"]);
            command
        };
        let mut verdicts = Vec::new();
        let launches = run(harness, &command, &Vec::from_iter(cases), Duration::from_secs(2), &mut |result| {
            verdicts.push(result.verdict.name());
            Ok(())
        });
        (verdicts, launches.unwrap())
    }

    #[test]
    fn a_crash_is_laid_to_the_next_case_where_none_is_announced() {
        let script = r#"
            for case in pass wrong crash last; do
                case $4 in *"OP($case)"*) ;; *) continue ;; esac
                case $case in
                    wrong) echo "[OP] ERR = 0.5 > 0.1   OP($case): FAIL" ;;
                    crash) kill -KILL $$ ;;
                    *) echo "  OP($case): OK" ;;
                esac
            done
            echo "  Backend ROCm0: OK""#;
        let cases = ["pass", "wrong", "crash", "last"].map(|case| format!("OP({case})"));
        assert_eq!(drive(&BackendOps, script, &cases).0, ["pass", "wrong", "wrong", "pass"]);
    }

    #[test]
    fn each_ending_of_a_case_is_told_apart_and_the_rest_still_run() {
        let script = r#"
            filter=$1
            for case in pass wrong crash hang lacking skip last; do
                case $filter in *T.$case*) echo "[ RUN      ] T.$case" ;; *) continue ;; esac
                case $case in
                    pass | last) echo "[       OK ] T.$case (1 ms)" ;;
                    wrong) echo "[  FAILED  ] T.$case, where TypeParam = int (1 ms)" ;;
                    crash) kill -KILL $$ ;;
                    hang) exec sleep 60 ;;
                    lacking) echo "anyhip: hipX is not supported" >&2; exit 1 ;;
                    skip) echo "[  SKIPPED ] T.$case (0 ms)" ;;
                esac
            done
            echo "anyhip: cpu: 7 kernels launched, 0 s" >&2"#;
        let cases = ["pass", "wrong", "crash", "hang", "lacking", "skip", "last"].map(|case| format!("T.{case}"));
        let (verdicts, launches) = drive(&GoogleTest, script, &cases);
        assert_eq!(verdicts, ["pass", "wrong", "wrong", "timed out", "unsupported", "skipped", "pass"]);
        assert_eq!(launches, 7);
    }
}
