//! The rules of HIP that show only at the HSA boundary. A name that starts like `b20` is that of AMD's rule.

use std::collections::BTreeSet;

use anyhip_tests::{Engine, Result, Trial, ensure, once};
use serde_json::{Value, json};

use crate::{Record, case};

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;

fn record(name: &str, processor: &str, variables: &[(&str, &str)]) -> Result<Record> {
    let run = case(name, Engine::Sim, processor)?.env("ANYHIP_DEVICES", "hsa,cpu:2");
    Record::of(variables.iter().fold(run, |run, (name, value)| run.env(name, value)))
}

/// Requires some fields of each entry to have these values.
fn expect<'a>(entries: impl Iterator<Item = &'a Value>, fields: &[&str], expected: Value) -> Result<()> {
    let found =
        Value::from_iter(entries.map(|entry| Value::from_iter(fields.iter().map(|&field| entry[field].clone()))));
    ensure!(found == expected, "{fields:?} are\n{found}\nand should be\n{expected}");
    Ok(())
}

fn b20_only_large_copies_use_dma_and_the_streams_device_drives_them() -> Result<()> {
    let (small, large) = (16 * KIB + 1, MIB + 1);
    let expected = json!([
        [0, null, 0, small],
        [0, 0, null, small],
        [0, null, 0, MIB],
        // A copy on the null stream between the host and another device runs on that device's.
        [1, 1, null, MIB],
        [0, null, 0, large],
        [1, 0, 1, large],
        [1, 1, null, large],
    ]);
    expect(record("copies_of_each_size", "gfx90a", &[])?.all("copy"), &["gpu", "from_gpu", "to_gpu", "bytes"], expected)
}

fn b21_each_direction_has_an_engine_that_suits_it() -> Result<()> {
    expect(
        record("copies_in_both_directions", "gfx90a", &[])?.all("copy"),
        &["engine"],
        json!([[0], [1], [0], [1], [0], [1]]),
    )
}

fn b18_a_copy_between_unlinked_gpus_goes_through_the_host() -> Result<()> {
    let record = record("copy_with_no_link", "gfx1100", &[("ANYHIP_DEVICES", "hsa,cpu:1+1")])?;
    let (whole, part, rest) = (9 * MIB + 1, 4 * MIB, MIB + 1);
    let expected = json!([[0, whole], [0, part], [1, part], [0, part], [1, part], [0, rest], [1, rest], [1, whole]]);
    expect(record.all("copy"), &["gpu", "bytes"], expected)
}

fn a_copy_never_queues_behind_another_streams() -> Result<()> {
    expect(record("copy_beside_a_copy_that_waits", "gfx90a", &[])?.all("copy"), &["engine"], json!([[0], [1]]))
}

fn b25_b49_b50_a_graph_is_whole_packets_in_order_and_ends_with_a_barrier() -> Result<()> {
    let record = record("long_graph", "gfx1100", &[])?;
    ensure!(record.kernels().filter(|kernel| kernel["barrier"] == true).count() == 1100);
    let last = record.entries.iter().rfind(|entry| entry["is"] == "barrier" || entry["is"] == "dispatch");
    expect(last.into_iter(), &["is", "barrier", "release"], json!([["barrier", true, "system"]]))
}

fn a_graphs_branches_may_run_together() -> Result<()> {
    expect(
        record("graph_of_a_diamond", "gfx1100", &[])?.kernels(),
        &["barrier"],
        json!([[true], [true], [false], [true]]),
    )
}

fn b57_cooperative_kernels_have_their_own_queue_and_barrier() -> Result<()> {
    for (processor, prepares) in [("gfx90a", true), ("gfx942", false), ("gfx1100", false)] {
        let record = record("cooperative_grid", processor, &[])?;
        let cooperative = Vec::from_iter(record.all("dispatch").filter(|entry| entry["cooperative"] == true));
        let (before, kernel) = cooperative.split_at(cooperative.len().saturating_sub(1));
        expect(kernel.iter().copied(), &["kernel", "barrier"], json!([["_Z4meetPi", true]]))?;
        let expected = if prepares { json!([["anyhip_prepare_grid_barrier", 2]]) } else { json!([]) };
        expect(before.iter().copied(), &["kernel", "first_argument"], expected)?;
    }
    Ok(())
}

/// The simulator cannot tell whether arguments in device memory were flushed (B69).
fn b68_b70_arguments_are_aligned_in_the_pool_that_suits_the_gpu() -> Result<()> {
    for (processor, forced, place, alignment) in [
        ("gfx1100", "", "host", 128),
        ("gfx1100", "1", "host", 128),
        ("gfx1201", "", "host", 256),
        ("gfx90a", "", "host", 128),
        ("gfx90a", "1", "device", 128),
        ("gfx942", "", "device", 128),
        ("gfx942", "0", "host", 128),
    ] {
        for name in ["copies_around_kernels", "graph_of_a_chain"] {
            let record = record(name, processor, &[("HIP_FORCE_DEV_KERNARG", forced)])?;
            let suits = |it: &Value| {
                it["arguments_in"] == place && it["arguments_at"].as_u64().is_some_and(|at| at % alignment == 0)
            };
            ensure!(
                record.kernels().count() > 0 && record.all("dispatch").all(suits),
                "{processor}, forced {forced:?}: {name}"
            );
        }
    }
    Ok(())
}

fn queues_used(record: &Record) -> usize {
    BTreeSet::from_iter(record.all("dispatch").map(|entry| entry["queue"].as_u64())).len()
}

fn idle_streams_share_one_hardware_queue() -> Result<()> {
    ensure!(queues_used(&record("streams_in_turn", "gfx1100", &[])?) == 1);
    Ok(())
}

fn streams_that_wait_for_the_host_hold_up_no_other() -> Result<()> {
    ensure!(queues_used(&record("more_held_streams_than_queues", "gfx1100", &[("GPU_MAX_HW_QUEUES", "2")])?) == 5);
    Ok(())
}

fn a_full_ring_blocks_only_the_thread_that_fills_it() -> Result<()> {
    let outcome = case("full_ring", Engine::Sim, "gfx1100")?.launches()?;
    ensure!(!outcome.stderr.contains(crate::REFUSAL), "{outcome}");
    Ok(())
}

fn auto_moves_on_when_rocr_cannot_start() -> Result<()> {
    let run = || case("streams_in_turn", Engine::Sim, "gfx1100").map(|run| run.env("ANYHIP_DEVICES", "auto"));
    run()?.launches()?;
    ensure!(run()?.env("ANYHIP_SIM_FAIL", "hsa_init").succeeds()?.kernels_launched() == 0);
    Ok(())
}

pub fn trials() -> Vec<Trial> {
    macro_rules! named {
        ($($test:ident)*) => { vec![$(once(concat!("rules::", stringify!($test)), $test)),*] };
    }
    named! {
        b18_a_copy_between_unlinked_gpus_goes_through_the_host
        b20_only_large_copies_use_dma_and_the_streams_device_drives_them
        b21_each_direction_has_an_engine_that_suits_it
        b25_b49_b50_a_graph_is_whole_packets_in_order_and_ends_with_a_barrier
        b57_cooperative_kernels_have_their_own_queue_and_barrier
        b68_b70_arguments_are_aligned_in_the_pool_that_suits_the_gpu
        a_copy_never_queues_behind_another_streams
        a_graphs_branches_may_run_together
        idle_streams_share_one_hardware_queue
        streams_that_wait_for_the_host_hold_up_no_other
        a_full_ring_blocks_only_the_thread_that_fills_it
        auto_moves_on_when_rocr_cannot_start
    }
}
