//! What each address is. While checking, the runtime gives each allocation pages of its own, far from any other's.

mod host;
mod pages;
mod region;
mod written;

use std::{
    collections::{BTreeMap, VecDeque},
    ops::Range,
    sync::Arc,
};

use anyhip_device::MemoryKind;
use parking_lot::RwLock;
use rustc_hash::FxHashSet;

pub use self::{
    pages::Zeroed,
    region::{Allocation, History, Owner, Region},
    written::Written,
};
use crate::report::Kind;

/// An access this close to an allocation is taken to have missed it.
const NEAR: u64 = 1 << 20;
const MOST_FREED: usize = 1 << 16;

#[derive(Default)]
pub struct Memory(RwLock<Table>);

#[derive(Default)]
struct Table {
    live: BTreeMap<u64, Arc<Region>>,
    /// The latest, while nothing else has their addresses.
    freed: BTreeMap<u64, History>,
    freed_in_order: VecDeque<u64>,
    /// A device, and one whose memory it may use.
    peers: FxHashSet<(u32, u32)>,
}

/// The entry that starts at an address, or last before it.
fn at_or_before<T>(map: &BTreeMap<u64, T>, address: u64) -> Option<&T> {
    map.range(..=address).next_back().map(|(_, entry)| entry)
}

fn remove_overlaps<T>(map: &mut BTreeMap<u64, T>, range: &Range<u64>, history: impl Fn(&T) -> &History) {
    let last =
        |map: &BTreeMap<u64, T>| at_or_before(map, range.end - 1).map(|entry| history(entry).allocation.addresses());
    while let Some(other) = last(map).filter(|other| other.end > range.start) {
        map.remove(&other.start);
    }
}

impl Table {
    fn holding(&self, address: u64) -> Option<&Arc<Region>> {
        at_or_before(&self.live, address).filter(|region| region.holds(address, 1))
    }

    fn freed_at(&self, address: u64) -> Option<&History> {
        at_or_before(&self.freed, address).filter(|history| history.allocation.addresses().contains(&address))
    }

    fn reaches(&self, device: u32, allocation: &Allocation) -> bool {
        let is_tied = allocation.kind == MemoryKind::Device && allocation.owner == Owner::Program;
        !is_tied || device == allocation.device || self.peers.contains(&(device, allocation.device))
    }

    fn insert(&mut self, region: Region) {
        let addresses = region.allocation().addresses();
        remove_overlaps(&mut self.live, &addresses, |region| &region.history);
        remove_overlaps(&mut self.freed, &addresses, |history| history);
        self.live.insert(addresses.start, Arc::new(region));
    }

    fn remember(&mut self, history: History) {
        if self.freed_in_order.len() == MOST_FREED {
            self.freed_in_order.pop_front().inspect(|oldest| drop(self.freed.remove(oldest)));
        }
        self.freed_in_order.push_back(history.allocation.base);
        self.freed.insert(history.allocation.base, history);
    }
}

impl Memory {
    pub fn holding(&self, address: u64) -> Option<Arc<Region>> {
        self.0.read().holding(address).cloned()
    }

    /// The region that holds an address, if a device's kernels may use it.
    pub fn reach(&self, device: u32, address: u64) -> Option<Arc<Region>> {
        let table = self.0.read();
        table.holding(address).filter(|region| table.reaches(device, region.allocation())).cloned()
    }

    /// Why a kernel may not use an address, and the allocation that it has most to do with. An address that has to
    /// do with none gives [`Kind::HostPointer`], which it need not be.
    pub fn explain(&self, address: u64) -> (Kind, Option<History>) {
        let table = self.0.read();
        if let Some(region) = table.holding(address) {
            return (Kind::PeerAccess, Some(region.history.clone()));
        }
        if let Some(history) = table.freed_at(address) {
            return (Kind::UseAfterFree, Some(history.clone()));
        }
        let neighbours = [at_or_before(&table.live, address), table.live.range(address..).next().map(|(_, it)| it)];
        let distance = |region: &Region| {
            let Range { start, end } = region.allocation().addresses();
            start.abs_diff(address).min(end.abs_diff(address))
        };
        // What lies beside the program's own memory is more of it.
        let is_apart =
            |region: &Region| distance(region) < if region.allocation().owner == Owner::Borrowed { 4096 } else { NEAR };
        let candidates =
            neighbours.into_iter().flatten().filter(|it| it.allocation().owner != Owner::Runtime && is_apart(it));
        let nearest = candidates.min_by_key(|region| distance(region));
        nearest.map_or((Kind::HostPointer, None), |region| (Kind::OutOfBounds, Some(region.history.clone())))
    }
}

/// Whether the process has ordinary memory there.
pub fn is_host_memory(address: u64) -> bool {
    let holds = |line: &str| {
        let (range, access) = line.split_once(' ')?;
        let (start, end) = range.split_once('-')?;
        let range = u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?;
        Some(range.contains(&address) && access.starts_with('r'))
    };
    String::from_utf8_lossy(&std::fs::read("/proc/self/maps").unwrap_or_default())
        .lines()
        .any(|line| holds(line) == Some(true))
}
