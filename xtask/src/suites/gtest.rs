//! Drives a GoogleTest program so that one case's crash or hang costs only that case.

use std::{
    collections::HashSet,
    fs,
    io::{self, BufRead, BufReader},
    process::{self, Command, Stdio},
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::{Duration, Instant},
};

use anyhip_toolchain::{kernels_launched, paths, process::CommandExt};
use anyhow::{Result, ensure};

use super::record::Verdict;

/// Of one case's output, what is kept.
const OUTPUT_BYTES: usize = 4096;
/// GoogleTest tries each name of a filter on each case, so one process is given no more than this.
const CASES_PER_PROCESS: usize = 2000;

pub struct CaseResult {
    pub case: String,
    pub verdict: Verdict,
    pub time: Duration,
    pub output: String,
}

pub fn list(mut command: Command, filter: Option<&str>) -> Result<Vec<String>> {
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

/// Reports each case once, starting the program again after each crash or time-out. Gives the kernels launched by
/// the processes that lived to say.
pub fn run(
    command: &dyn Fn() -> Command,
    cases: &[&String],
    limit: Duration,
    report: &mut dyn FnMut(CaseResult) -> Result<()>,
) -> Result<u64> {
    let mut launches = 0;
    let flags = paths::target().join(format!("gtest-flags-{}", process::id()));
    for batch in cases.chunks(CASES_PER_PROCESS) {
        let mut left: HashSet<&str> = batch.iter().map(|case| case.as_str()).collect();
        while !left.is_empty() {
            // The names together may be longer than one argument can be.
            fs::write(&flags, format!("--gtest_filter={}", left.iter().copied().collect::<Vec<_>>().join(":")))?;
            let mut command = command();
            command.arg(format!("--gtest_flagfile={}", flags.display())).arg("--gtest_color=no");
            let before = left.len();
            let watched = watch(command, limit, &mut |it| if left.remove(&*it.case) { report(it) } else { Ok(()) });
            fs::remove_file(&flags)?;
            let (launched, output) = watched?;
            ensure!(left.len() < before, "the program ran none of its cases:\n{output}");
            launches += launched;
        }
    }
    Ok(launches)
}

/// Follows one process. Gives the kernels that it launched, and what it printed after its last case.
fn watch(
    mut command: Command,
    limit: Duration,
    report: &mut dyn FnMut(CaseResult) -> Result<()>,
) -> Result<(u64, String)> {
    let (reader, writer) = io::pipe()?;
    let mut child = command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer).spawn()?;
    drop(command);
    let (sender, lines) = mpsc::sync_channel(64);
    thread::spawn(move || BufReader::new(reader).split(b'\n').map_while(Result::ok).try_for_each(|it| sender.send(it)));

    let (mut running, mut since, mut output, mut launches) = (None::<String>, Instant::now(), String::new(), 0);
    let mut finish = |case: Option<String>, verdict, since: Instant, output: &mut String| {
        let Some(case) = case else { return Ok(()) };
        let unsupported = verdict == Verdict::Wrong && output.lines().any(says_unsupported);
        let verdict = if unsupported { Verdict::Unsupported } else { verdict };
        report(CaseResult { case, verdict, time: since.elapsed(), output: std::mem::take(output) })
    };
    let ending = loop {
        let line = match lines.recv_timeout(limit.saturating_sub(since.elapsed())) {
            Err(RecvTimeoutError::Disconnected) => break Ok(Verdict::Wrong),
            Ok(line) if since.elapsed() < limit => String::from_utf8_lossy(&line).into_owned(),
            _ => break Ok(Verdict::TimedOut),
        };
        let marks =
            [("[       OK ] ", Verdict::Pass), ("[  FAILED  ] ", Verdict::Wrong), ("[  SKIPPED ] ", Verdict::Skipped)];
        let ends = |mark: &str| running.as_ref().is_some_and(|case| line.contains(&format!("{mark}{case}")));
        if let Some((_, verdict)) = marks.into_iter().find(|(mark, _)| ends(mark)) {
            if let Err(error) = finish(running.take(), verdict, since, &mut output) {
                break Err(error);
            }
            since = Instant::now();
        } else if let Some((_, case)) = line.split_once("[ RUN      ] ") {
            (running, since, output) = (Some(case.into()), Instant::now(), String::new());
        } else {
            launches += kernels_launched(&line).map_or(0, |(_, count)| count);
            if output.len() < OUTPUT_BYTES {
                output += &(line + "\n");
            }
        }
    };
    child.kill()?;
    output += &format!("The process ended with {}.\n", child.wait()?);
    finish(running, ending?, since, &mut output)?;
    Ok((launches, output))
}

/// Whether this is anyhip's own word that it lacks an instruction or a call.
fn says_unsupported(line: &str) -> bool {
    line.starts_with("anyhip: ") && ["cannot translate", "not supported"].iter().any(|words| line.contains(words))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_ending_of_a_case_is_told_apart_and_the_rest_still_run() {
        let script = r#"
            filter=$(cat "${1#*=}")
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
        let command = || {
            let mut command = Command::new("sh");
            command.args(["-c", script, "sh"]);
            command
        };
        let cases = ["pass", "wrong", "crash", "hang", "lacking", "skip", "last"].map(|case| format!("T.{case}"));
        let mut verdicts = Vec::new();
        let launches = run(&command, &cases.each_ref(), Duration::from_secs(2), &mut |result| {
            verdicts.push(result.verdict.name());
            Ok(())
        });
        assert_eq!(verdicts, ["pass", "wrong", "wrong", "timed out", "unsupported", "skipped", "pass"]);
        assert_eq!(launches.unwrap(), 7);
    }
}
