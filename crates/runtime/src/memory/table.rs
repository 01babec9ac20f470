//! What each address is: one table for the process, since the host and all devices share one address space.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use anyhip_device::{Address, Claim, MemoryKind};
use parking_lot::{Mutex, RwLock};

use super::advice::HintMap;
use super::{Block, Pool, Reservation};
use crate::{Device, Result, Status, checking};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Allocated,
    Registered,
    /// A module's image, a managed variable, a texture's descriptors, or what a kernel allocated.
    Module,
    Graph,
    /// By virtual memory management.
    Mapped,
    /// From another process.
    Imported,
}

#[derive(Clone, Copy)]
pub struct Allocation {
    pub base: Address,
    pub bytes: u64,
    pub kind: MemoryKind,
    pub origin: Origin,
    /// The device that was current.
    pub device: &'static Device,
    /// A number that no other allocation ever has.
    pub id: u64,
    pub flags: u32,
    /// The program asked that calls which look synchronous be so.
    pub synchronous: bool,
    /// Where the provider's kernels find `base`.
    pub(super) mapped: Address,
}

impl Allocation {
    pub(crate) fn new(base: Address, bytes: u64, kind: MemoryKind, device: &'static Device, origin: Origin) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        let id = NEXT_ID.fetch_add(1, Relaxed);
        Self { base, bytes, kind, origin, device, id, flags: 0, synchronous: false, mapped: base }
    }

    /// The device whose back end knows this memory.
    pub(crate) fn provider(&self) -> &'static Device {
        super::provider(self.device, self.kind)
    }

    /// Has the provider pin memory that belongs to the program.
    pub(crate) fn pin(self) -> Result<Self> {
        let mapped = self.provider().backend.register_host(self.base, self.bytes);
        Ok(Self { mapped: mapped.map_err(|error| Status::InvalidValue.because(error))?, ..self })
    }

    pub(crate) fn unpin(&self) {
        self.provider().backend.unregister_host(self.base);
    }

    pub fn holds(&self, address: Address, bytes: u64) -> bool {
        address >= self.base && (address - self.base).checked_add(bytes).is_some_and(|end| end <= self.bytes)
    }

    /// Where `device`'s kernels find `address`, which lies within the allocation.
    pub fn address_on(&self, device: &Device, address: Address) -> Address {
        if device.description().shares_host_memory { address } else { self.mapped + (address - self.base) }
    }
}

/// What owns an allocation's memory.
pub enum Backing {
    Heap(Block),
    Pool(Arc<Pool>, Block),
    /// A graph's address stays listed, allocated or not, for as long as the graph lasts.
    Graph(Weak<Reservation>),
    /// Another process, whose file has this key.
    Import {
        key: u64,
        _claim: Claim,
    },
    /// The program, a module, a mapping, or another holder.
    Borrowed,
}

struct Entry {
    allocation: Allocation,
    backing: Backing,
    hints: HintMap,
    /// How many frees it takes beyond the one that ends it.
    holders: u64,
}

/// A backing is never dropped under this lock: giving memory back may wait for a device.
static TABLE: RwLock<BTreeMap<Address, Entry>> = RwLock::new(BTreeMap::new());
pub static REGISTRATION: Mutex<()> = Mutex::new(());

pub fn find(address: Address) -> Option<Allocation> {
    find_overlap(address, 1)
}

pub fn find_overlap(address: Address, bytes: u64) -> Option<Allocation> {
    let table = TABLE.read();
    let last = &table.range(..=address + (bytes - 1)).next_back()?.1.allocation;
    (last.base + last.bytes > address).then_some(*last)
}

pub fn insert(allocation: Allocation, backing: Backing) {
    checking::allocated(&allocation);
    let entry = Entry { allocation, backing, hints: HintMap::default(), holders: 0 };
    let _replaced = TABLE.write().insert(allocation.base, entry);
}

impl Entry {
    fn hold(&mut self) -> Allocation {
        self.holders += 1;
        self.allocation
    }
}

/// Makes the allocation that holds an address last for one more [`take`], if it `suits`.
pub fn hold(address: Address, suits: impl FnOnce(&Allocation) -> bool) -> Option<Allocation> {
    let mut table = TABLE.write();
    let (_, entry) = table.range_mut(..=address).next_back()?;
    (entry.allocation.holds(address, 1) && suits(&entry.allocation)).then(|| entry.hold())
}

/// As [`hold`], for what another process has exported.
pub fn hold_import(wanted: u64) -> Option<Allocation> {
    let is_wanted = |entry: &&mut Entry| matches!(entry.backing, Backing::Import { key, .. } if key == wanted);
    TABLE.write().values_mut().find(is_wanted).map(Entry::hold)
}

fn freed(allocation: &Allocation) -> crate::Error {
    Status::InvalidValue.because(format_args!("{} is freed already", allocation.base))
}

pub fn with_block<T>(allocation: &Allocation, action: impl FnOnce(&mut Block) -> T) -> Result<T> {
    match TABLE.write().get_mut(&allocation.base).filter(|entry| entry.allocation.id == allocation.id) {
        Some(Entry { backing: Backing::Heap(block) | Backing::Pool(_, block), .. }) => Ok(action(block)),
        _ => Err(freed(allocation)),
    }
}

/// Takes the right to free an allocation, which another thread may have taken since it was found.
pub fn take(allocation: &Allocation) -> Result<Backing> {
    let mut table = TABLE.write();
    let taken = match table.get_mut(&allocation.base).filter(|entry| entry.allocation.id == allocation.id) {
        Some(Entry { holders: holders @ 1.., .. }) => {
            *holders -= 1;
            Some(Backing::Borrowed)
        }
        Some(Entry { backing: Backing::Graph(reservation), .. }) => Some(Backing::Graph(reservation.clone())),
        Some(_) => {
            table.remove(&allocation.base).map(|entry| entry.backing).inspect(|_| checking::freed(allocation.base))
        }
        None => None,
    };
    taken.ok_or_else(|| freed(allocation))
}

/// Takes all that the program allocated or registered on a device.
pub fn take_all(device: &Device) -> Vec<(Allocation, Backing)> {
    let theirs = |entry: &mut Entry| {
        let Allocation { device: owner, origin, .. } = entry.allocation;
        (owner == device && !matches!(origin, Origin::Module | Origin::Mapped)).then(|| {
            entry.holders = 0;
            entry.allocation
        })
    };
    let found: Vec<_> = TABLE.write().values_mut().filter_map(theirs).collect();
    found.into_iter().filter_map(|allocation| Some((allocation, take(&allocation).ok()?))).collect()
}

pub fn reservation(base: Address) -> Option<Arc<Reservation>> {
    match &TABLE.read().get(&base)?.backing {
        Backing::Graph(reservation) => reservation.upgrade(),
        _ => None,
    }
}

pub fn set_synchronous(allocation: &Allocation, synchronous: bool) {
    if let Some(entry) = TABLE.write().get_mut(&allocation.base) {
        entry.allocation.synchronous = synchronous;
    }
}

pub fn with_hints<T>(allocation: &Allocation, action: impl FnOnce(&mut HintMap) -> T) -> Option<T> {
    TABLE.write().get_mut(&allocation.base).map(|entry| action(&mut entry.hints))
}

/// Keeps memory that has another owner in the table, until it is dropped.
pub struct Listed(Allocation);

impl Listed {
    pub fn new(allocation: Allocation, backing: Backing) -> Self {
        insert(allocation, backing);
        Self(allocation)
    }

    pub fn allocation(&self) -> &Allocation {
        &self.0
    }
}

impl Drop for Listed {
    fn drop(&mut self) {
        checking::freed(self.0.base);
        let _removed = TABLE.write().remove(&self.0.base);
    }
}
