//! What is wrong with an access, and turning that into a finding. A bad load waits until its value is used.

use anyhip_interpret::Probe;
use anyhip_ir::Space;
use rustc_hash::FxHashMap;

use super::{Launch, Watching};
use crate::{
    kernel::{Action, Site},
    memory::is_host_memory,
    race::Stamp,
    report::{Finding, Kind, Side, WorkItem},
};

/// Beyond this many in a workgroup, a load shares its ticket with the last bad one of the same site.
const MOST_SUSPICIONS: usize = 1 << 16;

#[derive(Clone, Copy)]
pub enum Fault {
    /// Outside all that the kernel may use in that space.
    Stray,
    /// Unless `wholly`, other bytes of the load were written, as those beside a structure's padding are.
    Unwritten {
        wholly: bool,
    },
    Race(Stamp),
}

/// Each with its lane, and the offset of the byte at fault within the lane's access.
pub type Faults = Vec<(Fault, usize, u64)>;

impl Fault {
    /// On these bytes of the word at an offset in the access.
    pub fn race(other: Stamp, lane: usize, word: u64, bytes: u64) -> (Self, usize, u64) {
        (Self::Race(other), lane, word.wrapping_add((bytes & other.bytes()).trailing_zeros().into()))
    }
}

#[derive(Clone, Copy)]
struct Suspicion {
    fault: Fault,
    site: u32,
    item: u32,
    /// The first byte at fault.
    address: u64,
}

/// A ticket is an index, plus one.
#[derive(Default)]
pub struct Suspicions {
    unredeemed: Vec<Option<Suspicion>>,
    latest: FxHashMap<u32, u32>,
}

impl Suspicions {
    pub fn clear(&mut self) {
        self.unredeemed.clear();
        self.latest.clear();
    }

    fn ticket(&mut self, suspicion: Suspicion) -> u32 {
        let latest = self.latest.entry(suspicion.site).or_default();
        if *latest == 0 || self.unredeemed.len() < MOST_SUSPICIONS {
            self.unredeemed.push(None);
            *latest = self.unredeemed.len() as u32;
        }
        self.unredeemed[*latest as usize - 1] = Some(suspicion);
        *latest
    }
}

impl Launch {
    #[inline(always)]
    pub(super) fn item(&self, probe: &Probe, lane: usize) -> u32 {
        probe.wave * self.kernel.lanes + probe.first_lane + lane as u32
    }
}

impl Watching {
    #[inline(always)]
    pub(super) fn accuse_all(&mut self, probe: &mut Probe) {
        for index in 0..self.faults.len() {
            let (fault, lane, offset) = self.faults[index];
            self.accuse(fault, probe, lane, offset);
        }
        self.faults.clear();
    }

    #[cold]
    fn accuse(&mut self, fault: Fault, probe: &mut Probe, lane: usize, offset: u64) {
        let start = probe.addresses.get(lane).copied().unwrap_or_else(|| probe.words[0][lane].into());
        let suspicion = Suspicion {
            fault,
            site: probe.number,
            item: self.launch.item(probe, lane),
            address: start.wrapping_add(offset),
        };
        let site = self.launch.kernel.site(probe.number);
        let first_ticket = probe.results.len().checked_sub(usize::from(site.bytes).div_ceil(4));
        match first_ticket
            .filter(|_| site.action == Action::Load)
            .map(|first| &mut probe.results[first + offset as usize / 4][lane])
        {
            Some(ticket @ 0) => *ticket = self.suspicions.ticket(suspicion),
            Some(_) => {}
            None => self.convict(suspicion),
        }
    }

    /// What was loaded with this ticket has been used.
    #[cold]
    pub(super) fn redeem(&mut self, ticket: u32, copied: bool) {
        let matters = |it: &mut Suspicion| !(copied && matches!(it.fault, Fault::Unwritten { wholly: false }));
        let entry = self.suspicions.unredeemed.get_mut(ticket as usize - 1);
        if let Some(suspicion) = entry.and_then(|entry| entry.take_if(matters)) {
            self.convict(suspicion);
        }
    }

    fn convict(&self, suspicion: Suspicion) {
        let (kernel, Suspicion { fault, address, .. }) = (&self.launch.kernel, suspicion);
        let (space, races) = (kernel.site(suspicion.site).space, self.launch.races.as_deref());
        let (kind, other) = match (fault, space, races) {
            _ if !kernel.is_chosen => return,
            (Fault::Race(other), _, Some(races)) if !races.is_abandoned() => {
                (if space == Space::Lds { Kind::LdsRace } else { Kind::Race }, races.fields.site(other))
            }
            (Fault::Race(_), ..) => return,
            (Fault::Unwritten { .. }, ..) => (Kind::Uninitialised, 0),
            (Fault::Stray, Space::Global, _) => (kernel.checker.memory.explain(address).0, 0),
            (Fault::Stray, Space::Lds, _) => (Kind::LdsOutOfBounds, 0),
            (Fault::Stray, Space::Scratch, _) => (Kind::ScratchOutOfBounds, 0),
        };
        let key = (kind, suspicion.site, other);
        if let Some(tally) = kernel.tallies.lock().get(&key) {
            return tally.count();
        }
        let tally = kernel.checker.report(self.describe(kind, suspicion));
        tally.count();
        kernel.tallies.lock().insert(key, tally);
    }

    fn describe(&self, mut kind: Kind, Suspicion { fault, site, item, address }: Suspicion) -> Finding {
        let (launch, checker) = (&self.launch, self.launch.kernel.checker);
        let mut sides = vec![launch.side(site, self.group, item)];
        if let (Fault::Race(other), Some(races)) = (fault, &launch.races) {
            sides.push(launch.side(races.fields.site(other), races.fields.group(other), races.fields.item(other)));
        }
        let is_global = launch.kernel.site(site).space == Space::Global;
        let history = is_global.then(|| checker.memory.explain(address).1).flatten();
        if kind == Kind::HostPointer && !is_host_memory(address) {
            kind = Kind::OutOfBounds;
        }
        let (action, offset) = (&sides[0].action, address as i32);
        let message = match (kind, &history) {
            (Kind::OutOfBounds, None) => format!("{action} at {address:#x}, far from any allocation"),
            (Kind::OutOfBounds, Some(it)) if address < it.allocation.base => {
                format!("{action} before the start of an allocation")
            }
            (Kind::OutOfBounds, _) => format!("{action} past the end of an allocation"),
            (Kind::LdsOutOfBounds, _) => {
                format!("{action} reaches offset {offset} in {} bytes of shared memory", launch.lds_bytes)
            }
            (Kind::ScratchOutOfBounds, _) => {
                format!("{action} reaches offset {offset} in {} bytes of private memory", launch.scratch_bytes)
            }
            (Kind::UseAfterFree, _) => format!("{action} in memory that is freed"),
            (Kind::HostPointer, _) => format!("{action} at {address:#x}, which is ordinary host memory"),
            (Kind::PeerAccess, _) => {
                format!("{action} by device {}, which has no peer access to that memory", launch.device)
            }
            (Kind::Uninitialised, _) => format!("{action} of memory that was never written"),
            (Kind::LdsRace, _) => {
                format!("{action} races with another wave's {} at offset {offset} in shared memory", sides[1].action)
            }
            _ => format!("{action} races with another wave's {}", sides[1].action),
        };
        let allocation = history.map(|history| checker.describe(&history));
        Finding { kind, message, kernel: Some(launch.kernel.name.clone()), address, sides, allocation }
    }
}

impl Launch {
    fn side(&self, site: u32, group: u64, item: u32) -> Side {
        let along_axes =
            |number: u64, [x, y, _]: [u64; 3]| [number % x, number / x % y, number / x / y].map(|it| it as u32);
        let workgroup = along_axes(group, self.geometry.workgroups().map(u64::from));
        // The last workgroup along an axis may be cut short.
        let size = std::array::from_fn(|axis| {
            let whole = u64::from(self.geometry.workgroup[axis]);
            whole.min(u64::from(self.geometry.grid[axis]) - whole * u64::from(workgroup[axis]))
        });
        let (lanes, &Site { origin, action, bytes, .. }) = (self.kernel.lanes, self.kernel.site(site));
        let verb = match action {
            Action::Load => "load",
            Action::Store => "store",
            Action::Atomic(_) => "atomic",
        };
        Side {
            action: format!("{bytes}-byte {verb}"),
            by: Some(WorkItem {
                workgroup,
                thread: along_axes(item.into(), size),
                wave: item / lanes,
                lane: item % lanes,
            }),
            frames: self.kernel.frames(origin),
        }
    }
}
