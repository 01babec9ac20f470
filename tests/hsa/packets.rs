//! The packets that anyhip and AMD's runtime write for the same program.

use std::collections::{BTreeMap, BTreeSet};

use anyhip_tests::{Engine, Result, Trial, ensure};
use serde_json::Value;

use crate::{PROCESSORS, Record, beside_amd, case};

const PROGRAMS: [&str; 10] = [
    "copies_around_kernels",
    "three_dimensions_and_lds",
    "scratch_and_stack",
    "printing",
    "device_heap",
    "streams_and_events",
    "graph_of_a_chain",
    "cooperative_grid",
    "host_function_between_kernels",
    "large_arguments_and_timed_launch",
];
const FIELDS: [&str; 11] = [
    "kernel",
    "barrier",
    "acquire",
    "release",
    "cooperative",
    "dimensions",
    "grid",
    "workgroup",
    "lds",
    "scratch",
    "arguments_in",
];
const POINTERS: [&str; 5] = ["PrintfBuffer", "HostcallBuffer", "GridSync", "Heap", "Queue"];

/// A field, with AMD's value and ours. `docs/amd.md` gives the reasons.
const EXPLAINED: [[&str; 3]; 3] =
    [["acquire", "agent", "system"], ["release", "system", "agent"], ["arguments_in", "device", "host"]];

/// Two runtimes' pointers agree if both are null or neither is.
fn fields(packet: &Value) -> BTreeMap<String, String> {
    let hidden = packet["hidden"].as_object().into_iter().flatten().map(|(name, value)| {
        (name.clone(), if POINTERS.contains(&&**name) && value != 0 { "a pointer".into() } else { value.to_string() })
    });
    FIELDS.iter().map(|&name| (name.into(), packet[name].to_string().replace('"', ""))).chain(hidden).collect()
}

fn compare(amd: Engine, processor: &str) -> Result<()> {
    let (mut packets, mut values, mut differences) = (0, 0, BTreeMap::<_, Vec<_>>::new());
    for program in PROGRAMS {
        // On gfx90a, 7.2 asks for an engine that does not suit a copy, and then does without.
        let theirs = Record::even_if_refused(case(program, amd, processor)?)?;
        let ours = Record::of(case(program, Engine::Sim, processor)?)?;
        ensure!(theirs.kernels().count() == ours.kernels().count(), "{program} has different numbers of packets");
        for (theirs, ours) in theirs.kernels().map(fields).zip(ours.kernels().map(fields)) {
            (packets, values) = (packets + 1, values + ours.len());
            for ((name, theirs), ours) in theirs.into_iter().zip(ours.into_values()).filter(|((_, a), b)| a != b) {
                differences.entry([name, theirs, ours]).or_default().push(program);
            }
        }
    }
    println!("{} as {processor}: {packets} packets, {values} values", amd.name());
    for ([name, theirs, ours], programs) in &differences {
        println!(
            "  {} times, {name} is {theirs} there and {ours} here: {:?}",
            programs.len(),
            BTreeSet::from_iter(programs)
        );
    }
    ensure!(packets >= PROGRAMS.len(), "packets are missing");
    ensure!(differences.keys().all(|it| EXPLAINED.iter().any(|known| it == known)), "a difference is not explained");
    Ok(())
}

pub fn trials() -> Vec<Trial> {
    let for_each = |amd| PROCESSORS.map(|it| beside_amd(&format!("packets::{it}"), amd, move |amd| compare(amd, it)));
    Engine::AMD.into_iter().flat_map(for_each).collect()
}
