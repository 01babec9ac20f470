//! Checking, recording and making the accesses of lane after lane, within one region.

use std::{
    ops::Range,
    ptr,
    sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst},
};

use anyhip_interpret::Probe;
use anyhip_ir::{AtomicOp, Type, eval};

use super::{
    changed_bytes,
    faults::{Fault, Faults},
    words_in,
};
use crate::{
    kernel::{Action, Site},
    memory::{Region, Written},
    race::{Held, Order, Stamps, Visitor},
};

pub struct Sweep<'a> {
    region: &'a Region,
    /// What is added to an address to find its byte.
    distance: u64,
    /// `None` if all is.
    written: Option<&'a Written>,
    visitor: Option<Visitor<'a>>,
    faults: &'a mut Faults,
    stamps: Stamps,
}

impl<'a> Sweep<'a> {
    /// # Safety
    /// The region outlasts the lock that is left in `held`.
    #[inline(always)]
    pub unsafe fn new(
        region: &'a Region,
        order: Option<&'a mut Order>,
        held: &'a mut Held,
        faults: &'a mut Faults,
        stamps: Stamps,
    ) -> Self {
        // SAFETY: the contract is the same.
        let visitor = order.and_then(|order| Some(unsafe { Visitor::new(region.shadow()?, order, held) }));
        let written = region.written.as_ref().filter(|written| !written.has_all());
        Self { region, distance: region.locate(0), written, visitor, faults, stamps }
    }

    /// Goes on until a lane's access is unaligned or not all in the region, and gives the lanes that are left.
    #[inline(always)]
    pub fn lanes(self, site: &Site, probe: &mut Probe, lanes: u32) -> u32 {
        match site.bytes {
            1 => self.of_size::<1>(site, probe, lanes),
            2 => self.of_size::<2>(site, probe, lanes),
            4 => self.of_size::<4>(site, probe, lanes),
            8 => self.of_size::<8>(site, probe, lanes),
            12 => self.of_size::<12>(site, probe, lanes),
            _ => self.of_size::<16>(site, probe, lanes),
        }
    }

    /// The common kinds of access each get a loop of their own.
    #[inline(never)]
    fn of_size<const BYTES: usize>(self, site: &Site, probe: &mut Probe, lanes: u32) -> u32 {
        let plain = |action| Site { action, marked: false, listens: false, ..*site };
        match (site.action, site.marked) {
            (Action::Load, false) => self.each::<BYTES>(&plain(Action::Load), probe, lanes),
            (Action::Store, false) => self.each::<BYTES>(&plain(Action::Store), probe, lanes),
            _ => self.each::<BYTES>(site, probe, lanes),
        }
    }

    #[inline(always)]
    fn each<const BYTES: usize>(mut self, site: &Site, probe: &mut Probe, mut lanes: u32) -> u32 {
        let (addresses, size, base) = (probe.addresses, BYTES as u64, self.region.allocation().base);
        let last_offset = self.region.allocation().bytes - size;
        let touched = if site.action == Action::Load { u64::from(site.used) } else { (1 << BYTES) - 1 };
        // Address 1 is in no region. What is newly written is noted a stretch at a time.
        let (mut previous, mut stretch) = (1, 0..0);
        while lanes != 0 {
            let lane = lanes.trailing_zeros() as usize;
            let (address, offset) = (addresses[lane], addresses[lane].wrapping_sub(base));
            if address % size.min(4) != 0 || offset > last_offset {
                break;
            }
            // A lane that loads what the last one did can only be at fault if that one was.
            if site.action != Action::Load || address != previous || !self.faults.is_empty() {
                if let Some(written) = self.written {
                    if site.reads() && !written.has(offset..offset + size) {
                        unwritten(self.region, site, lane, address, touched, self.faults);
                    }
                    if site.action != Action::Load {
                        if stretch.end != offset {
                            written.add(std::mem::replace(&mut stretch, offset..offset));
                        }
                        stretch.end += size;
                    }
                }
                for word in 0..BYTES.div_ceil(4) as u64 {
                    let bytes = (touched >> (4 * word) & 0xf) << if BYTES < 4 { address % 4 } else { 0 };
                    if bytes != 0 {
                        self.visit(site, probe, lane, (address & !3) + 4 * word, bytes);
                    }
                }
            }
            // SAFETY: the region holds the access.
            unsafe { perform::<BYTES>(site.action, probe, lane, pointer(address.wrapping_add(self.distance))) };
            (previous, lanes) = (address, lanes & (lanes - 1));
        }
        self.written.inspect(|written| written.add(stretch));
        lanes
    }

    /// These bytes of a lane's load or store, which the region holds.
    pub fn part(mut self, site: &Site, probe: &mut Probe, lane: usize, part: Range<u64>) {
        let (start, base) = (probe.addresses[lane], self.region.allocation().base);
        let addresses = start.wrapping_add(part.start)..start.wrapping_add(part.end);
        let offsets = addresses.start - base..addresses.end - base;
        match self.written {
            Some(written) if site.action == Action::Store => written.add(offsets),
            Some(written) if !written.has(offsets) => {
                unwritten(self.region, site, lane, start, (1 << part.end) - (1 << part.start), self.faults);
            }
            _ => {}
        }
        words_in(addresses.clone()).for_each(|(address, bytes)| self.visit(site, probe, lane, address, bytes));
        for (offset, address) in part.zip(addresses) {
            let (byte, word, shift) =
                (pointer::<u8>(address.wrapping_add(self.distance)), offset as usize / 4, offset % 4 * 8);
            // SAFETY: the region holds the part.
            unsafe {
                match site.action {
                    Action::Load => probe.results[word][lane] |= u32::from(byte.read()) << shift,
                    _ => byte.write((probe.words[word][lane] >> shift) as u8),
                }
            }
        }
    }

    /// After a write or a signal, the word's lock is still held for the access itself.
    #[inline(always)]
    fn visit(&mut self, site: &Site, probe: &Probe, lane: usize, address: u64, bytes: u64) {
        let (Some(visitor), distance) = (&mut self.visitor, self.distance) else { return };
        let offset = || address.wrapping_sub(probe.addresses[lane]);
        // SAFETY: the region holds the bytes that are accessed.
        let old = move |byte| unsafe { pointer::<u8>(address.wrapping_add(distance) + byte).read() };
        let changed = || changed_bytes(probe.words, lane, offset(), bytes, old);
        if let Some(other) = visitor.visit(site, address, self.stamps.of(lane, bytes), changed)
            && self.region.has_races()
        {
            self.faults.push(Fault::race(other, lane, offset(), bytes));
        }
    }
}

/// Notes the first of the `touched` bytes in each word of a lane's access that was never written.
#[cold]
fn unwritten(region: &Region, site: &Site, lane: usize, start: u64, touched: u64, faults: &mut Faults) {
    let is_written = |&offset: &u64| {
        let (address, base) = (start.wrapping_add(offset), region.allocation().base);
        region.holds(address, 1) && region.written.as_ref().is_some_and(|it| it.has(address - base..address - base + 1))
    };
    let written: u64 = (0..site.bytes.into()).filter(is_written).map(|offset| 1 << offset).sum();
    for missing in (0..4).map(|word| touched & !written & 0xf << (4 * word)).filter(|&missing| missing != 0) {
        faults.push((Fault::Unwritten { wholly: written == 0 }, lane, missing.trailing_zeros().into()));
    }
}

#[inline(always)]
fn pointer<T>(address: u64) -> *mut T {
    ptr::with_exposed_provenance_mut(address as usize)
}

/// Makes a lane's access in one move, as those of atomic loads and stores must be.
///
/// # Safety
/// The place is valid, and aligned if it is an atomic's.
#[inline(always)]
unsafe fn perform<const BYTES: usize>(action: Action, probe: &mut Probe, lane: usize, place: *mut [u8; BYTES]) {
    let (words, mut data) = (BYTES.div_ceil(4), [0u32; 4]);
    match action {
        // SAFETY: both are this long.
        Action::Load => unsafe { (&raw mut data).cast::<[u8; BYTES]>().write(place.read()) },
        Action::Store => {
            (0..words).for_each(|word| data[word] = probe.words[word][lane]);
            // SAFETY: as above.
            return unsafe { place.write((&raw const data).cast::<[u8; BYTES]>().read()) };
        }
        Action::Atomic(op) => {
            let operand = |index: usize| {
                let rows = probe.words.iter().skip(index * words).take(words);
                rows.rfold(0, |value, row| value << 32 | u64::from(row[lane]))
            };
            // SAFETY: the contract is the same.
            let old = unsafe { update(op, words == 2, place.cast(), operand(0), operand(1)) };
            data[..2].copy_from_slice(&[old as u32, (old >> 32) as u32]);
        }
    }
    (0..words).for_each(|word| probe.results[word][lane] = data[word]);
}

/// # Safety
/// The place is valid and aligned.
unsafe fn update(op: AtomicOp, is_wide: bool, place: *mut u8, operand: u64, expected: u64) -> u64 {
    let new = |old| eval::atomic(op, if is_wide { Type::B64 } else { Type::B32 }, old, operand, expected);
    // SAFETY: the caller vouches for it.
    unsafe {
        match is_wide {
            true => AtomicU64::from_ptr(place.cast()).update(SeqCst, SeqCst, new),
            false => AtomicU32::from_ptr(place.cast()).update(SeqCst, SeqCst, |old| new(old.into()) as u32).into(),
        }
    }
}
