//! Each HSA call that the back end makes is made to fail, in a run of `survivor.h`.
//!
//! The first call of each function is tried, or with `ALL_CASES=1` every call.

use std::collections::BTreeMap;

use anyhip_tests::{Context, Engine, Result, Trial, ensure, once};

use crate::{Record, case};

/// They give something back, so no HIP call is waiting for their result. A failure is printed.
const RELEASES: [&str; 6] = ["_free", "_destroy", "_release", "_unmap", "_unlock", "_detach"];
/// How many a ring has in stock depends on how far the GPU had come when it looked.
const SPARE_SIGNALS: u64 = 4;

fn run(failure: &str) -> Result<Record> {
    let run = case("survivor", Engine::Sim, "gfx90a")?
        .env("ANYHIP_DEVICES", "hsa,cpu:2+1")
        .env("HIP_VISIBLE_DEVICES", "0,1,2");
    let code = anyhip_tests::Build::file("tests/api/module.hip").targets(&["gfx90a"]).bundle()?;
    Record::even_if_refused(run.env("CODE", code).env("GPU_MAX_HW_QUEUES", "1").env("ANYHIP_SIM_FAIL", failure))
}

/// What the processes still had at exit.
fn left(record: &Record, what: &str) -> u64 {
    record.all("exit").filter_map(|exit| exit[what].as_u64()).sum()
}

/// Gives whether the run got as far as that call.
fn survives(function: &str, call: usize, usual: &Record) -> Result<bool> {
    let record = run(&format!("{function}:{call}"))?;
    let outcome = &record.outcome;
    if record.all("call").all(|entry| entry["made_to_fail"] == false) {
        return Ok(false);
    }
    ensure!(outcome.stderr.contains(&format!("{function} failed")), "the cause is not named: {outcome}");
    if RELEASES.iter().any(|ending| function.ends_with(ending)) {
        return Ok(true);
    }
    ensure!(record.all("refusal").count() == 0, "{outcome}");
    ensure!(outcome.stdout.contains("hipError"), "no HIP call failed: {outcome}");
    let has_started = !outcome.stdout.contains("from hipInit");
    for (what, slack) in [("users", 0), ("queues", 0), ("memory", 0), ("code", 0), ("signals", SPARE_SIGNALS)] {
        let (found, most) = (left(&record, what), if has_started { left(usual, what) + slack } else { 0 });
        ensure!(found <= most, "{found} {what} are left at exit, and not {most}: {outcome}");
    }
    Ok(true)
}

fn each_failure_is_an_error_with_no_leak() -> Result<()> {
    let usual = run("")?;
    ensure!(usual.outcome.stdout.is_empty(), "{}", usual.outcome);
    let mut counts = BTreeMap::<_, usize>::new();
    for function in usual.all("call").filter_map(|entry| entry["function"].as_str()) {
        *counts.entry(function).or_default() += 1;
    }
    let (every_call, mut tried) = (std::env::var_os("ALL_CASES").is_some(), 0);
    for (function, &count) in &counts {
        for call in 1..=if every_call { count } else { 1 } {
            tried +=
                usize::from(survives(function, call, &usual).with_context(|| format!("call {call} of {function}"))?);
        }
    }
    println!("{tried} calls of {} functions were made to fail", counts.len());
    Ok(())
}

pub fn trials() -> Vec<Trial> {
    vec![once("failures::each_failure_is_an_error_with_no_leak", each_failure_is_an_error_with_no_leak)]
}
