//! What the host does with memory: allocating, freeing, copying, and touching what it should not.

use anyhip_device::{self as device, Address, Extent};

use super::{Allocation, History, Owner, Region};
use crate::{
    Checker,
    report::{Finding, Kind, Side, Stack},
};

impl Checker {
    /// It takes the place of whatever it overlaps.
    ///
    /// Device memory of the program or a graph must have pages of its own, until it is [freed](Self::freed). They are
    /// replaced, so like a back end this takes the runtime's word for its addresses.
    pub fn allocated(&self, allocation: Allocation) {
        if allocation.bytes == 0 {
            return;
        }
        let made = if allocation.owner == Owner::Runtime { Stack::default() } else { Stack::capture() };
        // SAFETY: see above.
        let region = unsafe { Region::new(allocation, made.clone()) }.unwrap_or_else(|error| {
            eprintln!(
                "anyhip: only the bounds of the {} bytes at {:#x} are checked: {error}",
                allocation.bytes, allocation.base
            );
            Region::plain(allocation, made)
        });
        self.memory.0.write().insert(region);
    }

    /// It comes before the pages are given back.
    pub fn freed(&self, Address(base): Address) {
        let Some(region) = self.memory.0.write().live.remove(&base) else { return };
        // What was only borrowed goes back to being ordinary memory.
        if !matches!(region.allocation().owner, Owner::Runtime | Owner::Borrowed) {
            let history = History { freed: Some(Stack::capture()), ..region.history.clone() };
            self.memory.0.write().remember(history);
        }
    }

    pub fn set_peer(&self, device: u32, owner: u32, may_reach: bool) {
        let peers = &mut self.memory.0.write().peers;
        _ = if may_reach { peers.insert((device, owner)) } else { peers.remove(&(device, owner)) };
    }

    /// Another process is about to be given the allocation.
    pub fn exporting(&self, Address(address): Address) {
        // SAFETY: nothing is freed while the table is locked.
        self.memory.0.read().holding(address).inspect(|region| _ = unsafe { region.reveal(true) });
    }

    fn report_call(&self, kind: Kind, message: &str, stack: &Stack, address: u64, history: Option<&History>) {
        let sides = vec![Side::of_host(self, stack)];
        let allocation = history.map(|history| self.describe(history));
        self.report(Finding { kind, message: message.into(), kernel: None, address, sides, allocation }).count();
    }

    /// The program asks to free an address, whatever comes of that.
    pub fn freeing(&self, Address(address): Address) {
        let table = self.memory.0.read();
        let (kind, message, history) = match (table.holding(address), table.freed_at(address)) {
            (Some(region), _) => match region.allocation() {
                Allocation { owner: Owner::Module | Owner::Runtime, .. } => {
                    (Kind::InvalidFree, "the host frees memory that it did not allocate", Some(region.history.clone()))
                }
                allocation if allocation.base == address => return,
                _ => {
                    (Kind::InteriorFree, "the host frees an address inside an allocation", Some(region.history.clone()))
                }
            },
            (_, Some(history)) => {
                (Kind::DoubleFree, "the host frees memory that is freed already", Some(history.clone()))
            }
            _ => (Kind::InvalidFree, "the host frees an address that HIP did not allocate", None),
        };
        drop(table);
        self.report_call(kind, message, &Stack::capture(), address, history.as_ref());
    }

    /// The program names a range in a copy or a fill, whatever comes of that.
    pub fn naming(&self, Address(address): Address, bytes: u64) {
        let table = self.memory.0.read();
        let (kind, message, history) = match (table.holding(address), table.freed_at(address)) {
            // Mappings that lie side by side are one range.
            (Some(region), _) if !region.holds(address, bytes) && region.allocation().owner != Owner::Borrowed => (
                Kind::OutOfBounds,
                format!("a copy or fill of {bytes} bytes runs past the end"),
                region.history.clone(),
            ),
            (_, Some(history)) => {
                (Kind::UseAfterFree, "a copy or fill uses memory that is freed".into(), history.clone())
            }
            _ => return,
        };
        drop(table);
        self.report_call(kind, &message, &Stack::capture(), address, Some(&history));
    }

    /// For the handler of a fault outside any kernel. Gives whether the access will now work.
    pub fn host_faulted(&self, Address(address): Address) -> bool {
        // The lock may be this very thread's, if the fault is anyhip's own.
        let Some(table) = self.memory.0.try_read_for(std::time::Duration::from_secs(1)) else { return false };
        let (kind, message, history) = match (table.holding(address), table.freed_at(address)) {
            // SAFETY: nothing is freed while the table is locked.
            (Some(region), _) if unsafe { region.reveal(false) } => {
                (Kind::DevicePointer, "the host touches device memory", region.history.clone())
            }
            (_, Some(history)) => (Kind::UseAfterFree, "the host touches memory that is freed", history.clone()),
            _ => return false,
        };
        drop(table);
        self.report_call(kind, message, &Stack::capture_fault(), address, Some(&history));
        kind == Kind::DevicePointer
    }

    /// A copy, or with no source a fill, is about to run. Notes what it writes, and gives it the addresses to use.
    pub fn moving(&self, to: &mut device::Region, from: Option<&mut device::Region>, extent: Extent) {
        let (target, source) =
            (self.memory.holding(to.address.0), from.as_ref().and_then(|it| self.memory.holding(it.address.0)));
        if let Some((target, written)) = target.as_ref().and_then(|target| Some((target, target.written.as_ref()?))) {
            let origin =
                source.as_ref().zip(from.as_ref()).and_then(|(it, from)| Some((it, &**from, it.written.as_ref()?)));
            for (slice, row) in (0..extent.depth).flat_map(|slice| (0..extent.height).map(move |row| (slice, row))) {
                let offset = |region: &Region, place: &device::Region| {
                    place.address.0 - region.allocation().base + slice * place.slice_pitch + row * place.row_pitch
                };
                let start = offset(target, to);
                match origin {
                    Some((source, from, theirs)) => {
                        written.add_as_in(start, theirs, offset(source, from), extent.width)
                    }
                    None => written.add(start..start + extent.width),
                }
            }
        }
        for (place, region) in [Some(to).zip(target), from.zip(source)].into_iter().flatten() {
            place.address = Address(region.locate(place.address.0));
        }
    }

    pub(crate) fn report_leaks(&self) {
        let live: Vec<_> = self.memory.0.read().live.values().map(|region| region.history.clone()).collect();
        for history in live.iter().filter(|history| history.allocation.owner == Owner::Program) {
            let Allocation { base, bytes, .. } = history.allocation;
            self.report_call(Kind::Leak, &format!("{bytes} bytes are never freed"), &history.made, base, Some(history));
        }
    }
}
