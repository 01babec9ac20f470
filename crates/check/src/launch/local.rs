//! Accesses to LDS and scratch, which the interpreter makes itself once they have been looked at.
//!
//! Most loads of LDS come between two barriers with no store near them. So they are only listed, and are stamped on
//! their words if such a store does come.

use std::sync::atomic::AtomicU64;

use anyhip_interpret::Probe;

use super::{
    Watching, changed_bytes,
    faults::{Fault, Faults},
    lanes_in, words_in,
};
use crate::{
    kernel::{Action, Site},
    race::{Order, Stamps, Word},
};

const MOST_LISTED: usize = 1 << 12;

#[derive(Default)]
pub struct Lds {
    /// For each word, the stamps of a write and a read.
    stamps: Box<[[AtomicU64; 2]]>,
    /// LDS is cut into 64 zones of two to this power bytes.
    zone_bits: u32,
    /// A bit for each zone, since the last barrier.
    written_zones: u64,
    listed_zones: u64,
    listed: Vec<Listed>,
    addresses: Vec<u32>,
    /// For each word, once the workgroup has stored any that has one.
    tickets: Vec<u32>,
}

/// A load, whose addresses follow those of the one before.
struct Listed {
    site: Site,
    stamps: Stamps,
    wave: u32,
    mask: u32,
    lanes: usize,
}

impl Lds {
    pub fn new(bytes: u32) -> Self {
        let stamps = (0..bytes.div_ceil(4)).map(|_| Default::default()).collect();
        Self { stamps, zone_bits: bytes.div_ceil(64).next_power_of_two().ilog2(), ..Self::default() }
    }

    pub fn start_group(&mut self) {
        self.tickets.clear();
        self.start_interval();
    }

    #[cold]
    pub fn deposit(&mut self, probe: &Probe) {
        self.tickets.resize(self.stamps.len(), 0);
        for lane in lanes_in(probe.mask) {
            if let Some(ticket) = self.tickets.get_mut(probe.words[0][lane] as usize / 4) {
                *ticket = probe.words[1][lane];
            }
        }
    }

    /// A load takes its words' tickets along, and a store leaves them with none.
    #[cold]
    fn move_tickets(&mut self, site: &Site, probe: &mut Probe) {
        for lane in lanes_in(probe.mask) {
            let tickets = self.tickets.iter_mut().skip(probe.words[0][lane] as usize / 4);
            for (word, ticket) in tickets.take(usize::from(site.bytes).div_ceil(4)).enumerate() {
                match site.action {
                    Action::Load => probe.results[word][lane] = *ticket,
                    _ => *ticket = 0,
                }
            }
        }
    }

    pub fn start_interval(&mut self) {
        self.written_zones = 0;
        self.clear_list();
    }

    fn clear_list(&mut self) {
        self.listed_zones = 0;
        self.listed.clear();
        self.addresses.clear();
    }

    #[inline(always)]
    fn word(&self, address: u64) -> Word<'_, true> {
        let [write, read] = &self.stamps[address as usize / 4];
        Word { write, read, address }
    }

    /// Calls `visit` with each lane, word and its bytes that an access within LDS touches.
    #[inline(always)]
    fn for_words(site: &Site, mask: u32, addresses: &[u32], mut visit: impl FnMut(usize, u64, u64)) {
        let (touched, mut previous) = (site.touched(), None);
        for lane in lanes_in(mask) {
            let address = u64::from(addresses[lane]);
            if site.action == Action::Load && previous.replace(address) == Some(address) {
                continue;
            }
            let (mut word, mut bytes) = (address & !3, touched << (address % 4));
            while bytes != 0 {
                if bytes & 0xf != 0 {
                    visit(lane, word, bytes & 0xf);
                }
                (word, bytes) = (word + 4, bytes >> 4);
            }
        }
    }

    #[inline(never)]
    fn stamp_listed(&mut self, order: &mut Order, running_wave: u32) {
        let mut addresses = &self.addresses[..];
        for &Listed { site, stamps, wave, mask, lanes } in &self.listed {
            order.run_wave(wave);
            Self::for_words(&site, mask, addresses, |lane, word, bytes| {
                _ = self.word(word).read(order, stamps.of(lane, bytes))
            });
            addresses = &addresses[lanes..];
        }
        order.run_wave(running_wave);
        self.clear_list();
    }

    #[inline(always)]
    fn visit(
        &self,
        order: &mut Order,
        site: &Site,
        probe: &Probe,
        stamps: Stamps,
        faults: &mut Faults,
        [lane, word, bytes]: [u64; 3],
    ) {
        let lane = lane as usize;
        let offset = || word.wrapping_sub(probe.words[0][lane].into());
        let changed =
            || changed_bytes(&probe.words[1..], lane, offset(), bytes, |byte| probe.lds[(word + byte) as usize]);
        if let Some(other) = self.word(word).visit(order, site, stamps.of(lane, bytes), changed) {
            faults.push(Fault::race(other, lane, offset(), bytes));
        }
    }

    /// For lanes whose accesses are all within LDS.
    #[inline(never)]
    fn visit_all(&self, order: &mut Order, site: &Site, probe: &Probe, mask: u32, stamps: Stamps, faults: &mut Faults) {
        let addresses = probe.words[0];
        Self::for_words(site, mask, addresses, |lane, word, bytes| {
            self.visit(order, site, probe, stamps, faults, [lane as u64, word, bytes])
        });
        // A lane that was passed over loads what the one before it did, and may be the one to use it.
        for (before, lane) in lanes_in(mask).zip(lanes_in(mask).skip(1)).take(if faults.is_empty() { 0 } else { 32 }) {
            let same = faults.iter().filter(|fault| fault.1 == before && addresses[before] == addresses[lane]);
            faults.extend(Vec::from_iter(
                same.filter(|_| site.action == Action::Load).map(|&(fault, _, offset)| (fault, lane, offset)),
            ));
        }
    }
}

/// The least and the greatest address.
#[inline(always)]
fn extremes(mask: u32, addresses: &[u32]) -> (u64, u64) {
    let widen = |(least, most): (u32, u32), address: u32| (least.min(address), most.max(address));
    let (least, most) = match mask {
        u32::MAX => addresses.iter().copied().fold((u32::MAX, 0), widen),
        _ => lanes_in(mask).map(|lane| addresses[lane]).fold((u32::MAX, 0), widen),
    };
    (least.into(), most.into())
}

impl Watching {
    pub(super) fn scratch(&mut self, site: &Site, probe: &mut Probe) {
        let (addresses, limit) = (probe.words[0], u64::from(self.launch.scratch_bytes));
        if extremes(probe.mask, addresses).1 + u64::from(site.bytes) > limit {
            for lane in lanes_in(probe.mask) {
                let outside = site.parts().flatten().find(|offset| u64::from(addresses[lane]) + offset >= limit);
                self.faults.extend(outside.map(|offset| (Fault::Stray, lane, offset)));
            }
            self.accuse_all(probe);
        }
    }

    pub(super) fn lds(&mut self, site: &Site, probe: &mut Probe) {
        let (addresses, limit, size) = (probe.words[0], u64::from(self.launch.lds_bytes), u64::from(site.bytes));
        let (stamps, listens) = (self.stamps(probe), self.launch.kernel.listening.lds);
        let (Some(order), lds) = (&mut self.order, &mut self.lds) else { return };
        if !lds.tickets.is_empty() {
            lds.move_tickets(site, probe);
        }
        let ((least, most), mut mask) = (extremes(probe.mask, addresses), probe.mask);
        let (is_inside, zone) = (most + size <= limit, |address: u64| (address >> lds.zone_bits).min(63));
        let zones = u64::MAX << zone(least) & u64::MAX >> (63 - zone(most + size - 1));

        let is_listed =
            site.action == Action::Load && is_inside && !listens && !site.marked && zones & lds.written_zones == 0;
        if (site.action != Action::Load && zones & lds.listed_zones != 0) || lds.listed.len() == MOST_LISTED {
            lds.stamp_listed(order, probe.wave);
        }
        if is_listed {
            lds.listed_zones |= zones;
            lds.listed.push(Listed { site: *site, stamps, wave: probe.wave, mask, lanes: addresses.len() });
            return lds.addresses.extend_from_slice(addresses);
        }
        for lane in lanes_in(if is_inside { 0 } else { mask }).filter(|&lane| u64::from(addresses[lane]) + size > limit)
        {
            let start = u64::from(addresses[lane]);
            for part in site.parts() {
                if start + part.end > limit {
                    self.faults.push((Fault::Stray, lane, part.start.max(limit.saturating_sub(start))));
                    continue;
                }
                for (word, bytes) in words_in(start + part.start..start + part.end) {
                    lds.visit(order, site, probe, stamps, &mut self.faults, [lane as u64, word, bytes]);
                }
            }
            mask &= !(1 << lane);
        }
        lds.visit_all(order, site, probe, mask, stamps, &mut self.faults);
        if site.action != Action::Load {
            lds.written_zones |= zones;
            if listens {
                order.publish();
                order.tick();
            }
        }
        self.accuse_all(probe);
    }
}
