//! Advice about managed memory. It is kept for the queries that read it back, and moves nothing.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhip_device::{Address, MemoryKind};

use super::{Allocation, find, table};
use crate::{Result, Status, require};

const PAGE_BYTES: u64 = 4 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Location {
    Host,
    Device(i32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Advice {
    ReadMostly(bool),
    Preferred(Option<Location>),
    AccessedBy(Location, bool),
    CoarseGrained(bool),
    Prefetched(Location),
}

/// What holds for every page of a range.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Hints {
    pub read_mostly: bool,
    pub preferred: Option<Location>,
    pub accessed_by: Vec<Location>,
    pub some_coarse_grained: bool,
    pub all_coarse_grained: bool,
    pub prefetched: Option<Location>,
}

impl Hints {
    fn apply(&mut self, advice: Advice) {
        match advice {
            Advice::ReadMostly(on) => self.read_mostly = on,
            Advice::Preferred(location) => self.preferred = location,
            Advice::AccessedBy(location, on) => {
                self.accessed_by.retain(|&other| other != location);
                self.accessed_by.extend(on.then_some(location));
                self.accessed_by.sort();
            }
            Advice::CoarseGrained(on) => (self.some_coarse_grained, self.all_coarse_grained) = (on, on),
            Advice::Prefetched(location) => self.prefetched = Some(location),
        }
    }

    fn shared_with(mut self, other: &Self) -> Self {
        self.read_mostly &= other.read_mostly;
        self.preferred.take_if(|own| Some(*own) != other.preferred);
        self.accessed_by.retain(|location| other.accessed_by.contains(location));
        self.some_coarse_grained |= other.some_coarse_grained;
        self.all_coarse_grained &= other.all_coarse_grained;
        self.prefetched.take_if(|own| Some(*own) != other.prefetched);
        self
    }
}

/// Each entry holds from its page up to the next entry's.
#[derive(Default)]
pub struct HintMap(BTreeMap<u64, Hints>);

impl HintMap {
    fn at(&self, page: u64) -> Hints {
        self.0.range(..=page).next_back().map(|(_, hints)| hints.clone()).unwrap_or_default()
    }
}

fn pages(allocation: &Allocation, address: Address, bytes: u64) -> Result<Range<u64>> {
    let inside = bytes != 0 && allocation.holds(address, bytes);
    require!(inside, InvalidValue, "{bytes} bytes at {address} are not a part of their allocation");
    Ok(address.0 / PAGE_BYTES..(address + bytes).0.div_ceil(PAGE_BYTES))
}

/// Gives the allocation and the pages of a range that can take advice, if HIP knows the memory.
pub fn check_range(address: Address, bytes: u64) -> Result<Option<(Allocation, Range<u64>)>> {
    require!(!address.is_null() && bytes != 0, InvalidValue, "the range is null or empty");
    find(address).map(|allocation| Ok((allocation, pages(&allocation, address, bytes)?))).transpose()
}

/// Advice about memory that HIP does not know is accepted and dropped.
pub fn advise(address: Address, bytes: u64, advice: Advice) -> Result<()> {
    let Some((allocation, pages)) = check_range(address, bytes)? else { return Ok(()) };
    table::with_hints(&allocation, |map| {
        for edge in [pages.start, pages.end] {
            map.0.insert(edge, map.at(edge));
        }
        map.0.range_mut(pages).for_each(|(_, hints)| hints.apply(advice));
    });
    Ok(())
}

pub fn hints(address: Address, bytes: u64) -> Result<Hints> {
    let allocation = find(address).filter(|found| found.kind == MemoryKind::Managed).ok_or(Status::InvalidValue)?;
    let pages = pages(&allocation, address, bytes)?;
    let read = |map: &mut HintMap| {
        map.0.range(pages.clone()).fold(map.at(pages.start), |all, (_, hints)| all.shared_with(hints))
    };
    Ok(table::with_hints(&allocation, read).unwrap_or_default())
}
