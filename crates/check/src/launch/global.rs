//! Accesses to global memory, which the watcher makes itself. One that strays is left out, so the program goes on.

use std::ptr::NonNull;

use anyhip_interpret::Probe;

use super::{Watching, faults::Fault, lanes_in, sweep::Sweep};
use crate::{
    kernel::{Action, Site},
    memory::Region,
    race::{Stamp, Stamps},
};

const MOST_REGIONS: usize = 16;

impl Watching {
    pub(super) fn global(&mut self, site: &Site, probe: &mut Probe) {
        let (writes, mut stamps) = (site.action != Action::Load, self.stamps(probe));
        let may_signal = writes && self.launch.kernel.listening.global;
        if let Some(order) = self.order.as_mut().filter(|_| writes) {
            stamps.first = stamps.first.with(if order.take_fence() { Stamp::SIGNAL } else { 0 });
            if may_signal {
                order.publish();
            }
        }
        let mut lanes = probe.mask;
        while let Some(lane) = lanes_in(lanes).next() {
            let before = lanes;
            if let Some(region) = self.region(probe.addresses[lane], site.bytes.into()) {
                lanes = self.sweep(region, stamps).lanes(site, probe, lanes);
            }
            if lanes == before {
                self.in_parts(site, probe, lane, stamps);
                lanes &= lanes - 1;
            }
        }
        self.held.release();
        self.accuse_all(probe);
        self.order.iter_mut().filter(|_| may_signal).for_each(|order| order.tick());
    }

    fn sweep<'a>(&'a mut self, region: &'a Region, stamps: Stamps) -> Sweep<'a> {
        // SAFETY: the lock is released before the watcher lets go of any region.
        unsafe { Sweep::new(region, self.order.as_mut(), &mut self.held, &mut self.faults, stamps) }
    }

    /// The region that holds all these bytes. The watcher keeps it at least until it is next asked for one.
    #[inline(always)]
    fn region<'a>(&mut self, address: u64, bytes: u64) -> Option<&'a Region> {
        let found = self.regions.iter().find(|region| region.holds(address, 1)).map(|region| NonNull::from(&**region));
        // SAFETY: no caller keeps it for longer.
        let region = unsafe { found.or_else(|| self.look_up(address))?.as_ref() };
        region.holds(address, bytes).then_some(region)
    }

    #[inline(never)]
    fn look_up(&mut self, address: u64) -> Option<NonNull<Region>> {
        let given = self.launch.given.iter().find(|region| region.holds(address, 1)).cloned();
        let region = given.or_else(|| self.launch.kernel.checker.memory.reach(self.launch.device, address))?;
        self.held.release();
        self.regions.truncate(MOST_REGIONS - 1);
        Some(NonNull::from(&**self.regions.insert_mut(0, region)))
    }

    /// One lane's access, which is unaligned or has stray bytes.
    #[inline(never)]
    fn in_parts(&mut self, site: &Site, probe: &mut Probe, lane: usize, stamps: Stamps) {
        let start = probe.addresses[lane];
        for part in site.parts() {
            let region = self.region(start.wrapping_add(part.start), part.end - part.start);
            match (region, site.action) {
                (Some(_), Action::Atomic(_)) => {}
                (Some(region), _) => self.sweep(region, stamps).part(site, probe, lane, part),
                (None, action) => {
                    let is_stray = |&offset: &u64| self.region(start.wrapping_add(offset), 1).is_none();
                    let offset = part.clone().find(is_stray).unwrap_or(part.start);
                    self.faults.push((Fault::Stray, lane, offset));
                    if action != Action::Load {
                        return;
                    }
                }
            }
        }
    }
}
