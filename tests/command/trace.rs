use std::{fs, os::unix::process::ExitStatusExt, path::Path, process::Command, thread, time::Duration};

use anyhip_tests::{Build, CommandExt, Engine, Result, Run, Trial, ensure, on, once, paths};
use serde_json::Value;
use tempfile::TempDir;

use crate::{anyhip, expect};

pub fn trials() -> Vec<Trial> {
    let mut trials = vec![
        once("trace::has_each_process_and_passes_on_the_status", has_each_process_and_passes_on_the_status),
        once("trace::is_written_when_the_program_is_killed", is_written_when_the_program_is_killed),
    ];
    trials.extend(on(Engine::BACKENDS, "trace::ties_work_to_calls", ties_work_to_calls));
    trials
}

fn program() -> Build {
    Build::file("tests/command/trace.hip")
}

/// In order of their starts.
fn spans(timeline: &Path) -> Result<Vec<Value>> {
    let whole: Value = serde_json::from_slice(&fs::read(timeline)?)?;
    let events = whole["traceEvents"].as_array().into_iter().flatten();
    let mut spans: Vec<_> = events.filter(|event| event["ph"] == "X").cloned().collect();
    spans.sort_by(|a, b| start(a).total_cmp(&start(b)));
    Ok(spans)
}

fn start(span: &Value) -> f64 {
    span["ts"].as_f64().unwrap_or(f64::NAN)
}

fn end(span: &Value) -> f64 {
    start(span) + span["dur"].as_f64().unwrap_or(f64::NAN)
}

fn ties_work_to_calls(engine: Engine) -> Result<()> {
    let folder = TempDir::new()?;
    let timeline = folder.path().join("a \"trace\".json");
    let run = Run::new(paths::command(), engine).args(["trace", "-o"]).args([&timeline, &program().program()?]);
    expect(run, 0, &["counted 387", "Kernels", "void step<(char)98>(int*)", "hipGraphLaunch"])?;

    let spans = spans(&timeline)?;
    let (calls, others): (Vec<_>, Vec<_>) = spans.iter().partition(|span| span["cat"] == "call");
    let (translations, work): (Vec<_>, Vec<_>) = others.into_iter().partition(|span| span["cat"] == "translation");
    let [a, b, c] = [97, 98, 99].map(|name| format!("void step<(char){name}>(int*)"));
    let expected = [
        ("fill device", "hipMemset"),
        (&a, "hipLaunchKernel"),
        (&b, "hipGraphLaunch"),
        (&b, "hipGraphLaunch"),
        (&b, "hipGraphLaunch"),
        ("host function", "hipGraphLaunch"),
        ("device to pageable", "hipMemcpy"),
        (&c, "hipLaunchKernel"),
    ];
    ensure!(work.iter().map(|span| &span["name"]).eq(expected.iter().map(|(name, _)| name)), "{work:#?}");
    for (span, (_, cause)) in work.iter().zip(expected) {
        let call = calls.iter().find(|call| call["args"]["correlation"] == span["args"]["correlation"]);
        ensure!(call.is_some_and(|call| call["name"] == cause && start(call) <= start(span)), "{span} and {call:?}");
    }
    ensure!(work[1]["args"]["grid"] == "[3, 2, 1]" && work[0]["args"]["bytes"] == 1000);
    ensure!(work[1]["tid"] != work[2]["tid"] && work[1]["tid"] == work[6]["tid"]);
    ensure!(translations.iter().any(|span| span["name"] == *a && end(span) <= start(work[1]) + 0.002));
    ensure!(calls.iter().any(|call| call["name"] == "hipSetDevice" && call["args"]["status"] == 101));
    Ok(())
}

fn has_each_process_and_passes_on_the_status() -> Result<()> {
    let folder = TempDir::new()?;
    let timeline = folder.path().join("trace.json");
    let trace = || anyhip(["trace", "-o"]).args([&timeline]);
    expect(trace().args(["sh", "-c", "\"$0\" & \"$0\"; wait; exit 3"]).args([program().program()?]), 3, &[])?;
    let copies: Vec<_> = spans(&timeline)?.into_iter().filter(|span| span["cat"] == "copy").collect();
    ensure!(matches!(&copies[..], [one, other] if one["pid"] != other["pid"] && one["bind_id"] != other["bind_id"]));

    expect(trace().args(["true"]), 0, &["made no HIP call"])?;
    ensure!(spans(&timeline)?.is_empty());
    expect(trace().args(["no such program"]), 127, &["cannot run"])?;
    expect(anyhip(["trace", "-o", "/no/such/folder", "true"]), 2, &["cannot write \"/no/such/folder\""]).map(drop)
}

fn is_written_when_the_program_is_killed() -> Result<()> {
    let (folder, scratch) = (TempDir::new()?, TempDir::new()?);
    let timeline = folder.path().join("trace.json");
    let run = anyhip(["trace", "-o"]).args([&timeline, &program().program()?]).args(["wait"]);
    let output = || fs::File::create(folder.path().join("output"));
    let mut command = run.env("TMPDIR", scratch.path()).into_command();
    let mut tracer = command.stdout(output()?).stderr(output()?).spawn()?;
    let last_call_is_saved = || Command::new("grep").args(["-rq", "hipSetDevice"]).arg(scratch.path()).check().is_ok();
    while !last_call_is_saved() && tracer.try_wait()?.is_none() {
        thread::sleep(Duration::from_millis(20));
    }
    Command::new("sh").args(["-c", "kill $0", &tracer.id().to_string()]).check()?;
    ensure!(tracer.wait()?.signal() == Some(15));
    ensure!(spans(&timeline)?.iter().any(|span| span["name"] == "hipGraphLaunch"));
    ensure!(fs::read_dir(&scratch)?.next().is_none(), "the temporary folder is left behind");
    Ok(())
}
