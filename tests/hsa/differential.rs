//! The same seeded calls, valid and invalid, on AMD's runtime and on anyhip. Every status and output must be the same.

use std::collections::BTreeMap;

use anyhip_tests::{Build, Engine, Result, Run, Trial, bail, ensure};

use crate::beside_amd;

const USUAL_SEEDS: u32 = 20;

/// A call, with what AMD's runtime gives and what anyhip does. `docs/amd.md` gives the reasons.
const LISTED: [[&str; 3]; 0] = [];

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
            run.env("HIP_VISIBLE_DEVICES", "0,1").succeeds().map(|outcome| outcome.stdout)
        });
        let (theirs, ours) = (theirs?, ours?);
        for (theirs, ours) in theirs.lines().zip(ours.lines()) {
            (calls, failed) = (calls + 1, failed + usize::from(theirs.contains("hipError")));
            if theirs == ours {
                continue;
            }
            let [(call, theirs), (_, ours)] = [theirs, ours].map(|line| line.split_once(" -> ").unwrap_or((line, "")));
            let name = call.split('(').next().unwrap_or_default();
            let kind = [name, theirs, ours].map(|text| text.split(' ').next().unwrap_or_default().to_owned());
            let is_listed = LISTED.iter().any(|listed| kind == *listed);
            differences
                .entry(kind)
                .or_insert_with(|| (0, is_listed, format!("seed {seed}: {call}: {theirs} there, {ours} here")))
                .0 += 1;
            // What follows may only be its consequence.
            if !is_listed {
                break;
            }
        }
    }
    println!("{}: {calls} calls in {seeds} sequences, of which {failed} fail on AMD's runtime", amd.name());
    differences.values().for_each(|(count, _, example)| println!("  {count} like {example}"));
    ensure!(differences.values().all(|&(_, is_listed, _)| is_listed), "a difference is not listed");
    Ok(())
}

pub fn trials() -> Vec<Trial> {
    Engine::AMD.map(|amd| beside_amd("differential", amd, compare)).into()
}
