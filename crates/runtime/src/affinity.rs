//! `AMD_CPU_AFFINITY`: keeping each thread on the NUMA node that is nearest its device.

use std::cell::Cell;
use std::fs;

use anyhip_device::Backend;
use rustix::thread::{CpuSet, sched_setaffinity};

use crate::{Device, log};

const NODES: &str = "/sys/devices/system/node";

thread_local! {
    /// The device that this thread was last moved for.
    static FOLLOWED: Cell<Option<i32>> = const { Cell::new(None) };
}

impl Device {
    /// The NUMA node that a GPU hangs on. Simulated devices take the nodes in turn.
    pub fn numa_node(&self) -> usize {
        let description = self.description();
        let found = if description.backend == Backend::Cpu {
            let nodes = listed(&format!("{NODES}/has_cpu"));
            (description.pci.bus as usize - 1).checked_rem(nodes.len()).map(|turn| nodes[turn])
        } else {
            listed(&format!("/sys/bus/pci/devices/{}/numa_node", self.pci_bus_id())).first().copied()
        };
        found.unwrap_or(0)
    }

    pub(crate) fn draw_thread(&self) {
        if FOLLOWED.replace(Some(self.ordinal())) == Some(self.ordinal()) {
            return;
        }
        let (node, mut cores) = (self.numa_node(), CpuSet::new());
        let on_node = listed(&format!("{NODES}/node{node}/cpulist"));
        on_node.into_iter().filter(|&core| core < CpuSet::MAX_CPU).for_each(|core| cores.set(core));
        if let Err(error) = sched_setaffinity(None, &cores) {
            log::report(format_args!("AMD_CPU_AFFINITY: the thread cannot move to NUMA node {node}: {error}"));
        }
    }
}

/// The numbers in one of Linux's lists. A kernel without NUMA has no such file, and an unknown node is `-1`.
fn listed(path: &str) -> Vec<usize> {
    numbers(&fs::read_to_string(path).unwrap_or_default())
}

fn numbers(list: &str) -> Vec<usize> {
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(first.parse::<usize>().ok()?..=last.parse().ok()?)
    };
    list.trim().split(',').filter_map(range).flatten().collect()
}

#[test]
fn lists_have_numbers_and_ranges() {
    assert_eq!(numbers("0-2,8,10-11\n"), [0, 1, 2, 8, 10, 11]);
    assert!(numbers("-1\n").is_empty());
}
