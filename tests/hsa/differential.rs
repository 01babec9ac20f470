//! The same seeded calls, valid and invalid, on AMD's runtime and on anyhip. Every status and output must be the same.

use std::{collections::BTreeMap, time::Duration};

use anyhip_tests::{Build, Engine, Result, Run, Trial, bail, ensure};

use crate::beside_amd;

const USUAL_SEEDS: u32 = 20;

/// A call, with the start of what AMD's runtime gives and of what anyhip does. `docs/amd.md` gives the reasons.
const LISTED: [[&str; 3]; 10] = [
    ["hipMemcpyToSymbol", "hipErrorInvalidMemcpyDirection", "hipSuccess"],
    ["hipMemcpyFromSymbol", "hipErrorInvalidMemcpyDirection", "hipSuccess"],
    ["hipMemcpyAsync", "hipErrorInvalidValue", "hipSuccess"],
    ["hipMemsetAsync", "hipErrorInvalidValue", "hipSuccess"],
    ["hipMemset2D", "hipErrorInvalidValue", "hipSuccess"],
    ["hipMemGetAddressRange", "hipSuccess -1", "hipSuccess"],
    ["hipLaunchKernel", "hipErrorInvalidHandle", ""],
    // Two mistakes in one call.
    ["hipMemcpy2D", "hipErrorInvalidPitchValue", "hipErrorInvalidValue"],
    ["hipMemcpyAsync", "hipErrorInvalidValue", "hipErrorInvalidMemcpyDirection"],
    ["hip", "hipErrorStreamCaptureInvalidated", "hipErrorInvalid"],
];

/// `SEEDS` says how many sequences to run.
fn compare(amd: Engine) -> Result<()> {
    let Engine::Amd(runtime) = amd else { bail!("{} is not AMD's runtime", amd.name()) };
    let build = Build::file("tests/hsa/sequence.hip").flags(&["-O1"]);
    let program = if runtime.0 == 6 { build } else { build.abi(runtime.0) }.program()?;
    let seeds = std::env::var("SEEDS").map_or(Ok(USUAL_SEEDS), |count| count.trim().parse())?;
    let (mut calls, mut failed, mut differences) = (0, 0, BTreeMap::new());
    for seed in 0..seeds {
        let [theirs, ours] = [amd, Engine::Sim].map(|engine| {
            let run = Run::new(&program, engine).args([seed.to_string()]).env("ANYHIP_DEVICES", "hsa,cpu:2");
            run.env("HIP_VISIBLE_DEVICES", "0,1").time_limit(Duration::from_secs(30)).succeeds().map(|it| it.stdout)
        });
        let (theirs, ours) = (theirs?, ours?);
        for (theirs, ours) in theirs.split("step\n").zip(ours.split("step\n")) {
            calls += theirs.lines().count();
            failed += theirs.matches("-> hipError").count();
            // The rest of a step may only follow from its first difference.
            let Some((theirs, ours)) = theirs.lines().zip(ours.lines()).find(|(a, b)| a != b) else { continue };
            let [(call, theirs), (our_call, ours)] = [theirs, ours].map(|it| it.split_once(" -> ").unwrap_or((it, "")));
            let name = if call == our_call { call.split('(').next().unwrap_or_default() } else { "diverged" };
            let kind = [name, theirs, ours].map(|text| text.split(' ').next().unwrap_or_default().to_owned());
            let is_listed =
                LISTED.iter().any(|it| name.starts_with(it[0]) && theirs.starts_with(it[1]) && ours.starts_with(it[2]));
            let example = || (0, format!("seed {seed}: {call}: {theirs} there, {ours} here"));
            differences.entry((is_listed, kind)).or_insert_with(example).0 += 1;
            if call != our_call {
                break;
            }
        }
    }
    println!("{}: {calls} calls in {seeds} sequences, of which {failed} fail on AMD's runtime", amd.name());
    for ((is_listed, _), (count, example)) in &differences {
        println!("  {count} {} like {example}", if *is_listed { "listed" } else { "NOT LISTED" });
    }
    ensure!(differences.keys().all(|&(is_listed, _)| is_listed), "a difference is not listed");
    Ok(())
}

pub fn trials() -> Vec<Trial> {
    Engine::AMD.map(|amd| beside_amd("differential", amd, compare)).into()
}
