//! An access to one word: what it races with, and which stamps the word must keep.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::{Order, Stamp, order::Earlier};
use crate::kernel::{Action, Site};

/// Only the thread that has the word's lock, or whose LDS it is, changes its stamps.
#[derive(Clone, Copy)]
pub struct Word<'a, const LDS: bool> {
    pub write: &'a AtomicU64,
    pub read: &'a AtomicU64,
    pub address: u64,
}

impl<const LDS: bool> Word<'_, LDS> {
    /// In LDS, nothing matters that is older than the last barrier.
    #[inline(always)]
    fn get(order: &Order, cell: &AtomicU64) -> Stamp {
        let stamp = Stamp(cell.load(Relaxed));
        if LDS && !order.is_recent(stamp) { Stamp::default() } else { stamp }
    }

    /// No global address is as low as those of LDS, and words are aligned.
    fn key(self, is_write: bool) -> u64 {
        self.address | u64::from(is_write)
    }

    /// The stamp in a cell, and those that were spilled from it.
    fn all(self, order: &Order, kept: Stamp, is_write: bool) -> impl Iterator<Item = Stamp> {
        let spilled = kept.has(Stamp::MORE).then(|| order.races.spilled(self.key(is_write)));
        let spilled = spilled.into_iter().flatten().filter(|&stamp| !LDS || order.is_recent(stamp));
        std::iter::once(kept).chain(spilled)
    }

    fn site(order: &Order, stamp: Stamp) -> &Site {
        order.races.kernel.site(order.fields.site(stamp))
    }

    fn is_atomic(order: &Order, write: Stamp) -> bool {
        write.has(Stamp::SIGNAL) || Self::site(order, write).marked
    }

    fn write_is_before(order: &Order, write: Stamp, is_cached: bool) -> bool {
        order.is_before(
            write,
            if Self::is_atomic(order, write) { Earlier::Finished } else { Earlier::Store },
            is_cached,
        )
    }

    fn listens(order: &Order) -> bool {
        if LDS { order.listening.lds } else { order.listening.global }
    }

    /// Whether any write that races with the new read will race with the kept one too.
    #[inline(always)]
    fn stands_for(order: &Order, kept: Stamp, read: Stamp) -> bool {
        kept.covers(read)
            && (order.fields.together(kept, read)
                || !Self::listens(order)
                    && match order.is_of_group(kept) {
                        true => order.is_recent(kept) && (!order.interleaves || kept.has(Stamp::MORE)),
                        false => kept.has(Stamp::MORE) || !order.races.running(order.fields.group(kept)).load(Relaxed),
                    })
    }

    #[inline(always)]
    fn is_harmless(order: &Order, kept: Stamp) -> bool {
        kept.is_none() || order.is_plainly_before(kept) && !kept.has(Stamp::MORE)
    }

    /// Whether a read finds no race and changes nothing. It needs no lock.
    #[inline(always)]
    pub fn ignores(self, order: &Order, read: Stamp) -> bool {
        Self::is_harmless(order, Self::get(order, self.write))
            && Self::stands_for(order, Self::get(order, self.read), read)
    }

    /// A plain load. Gives a write that it races with.
    #[inline(always)]
    pub fn read(self, order: &Order, read: Stamp) -> Option<Stamp> {
        let (write, kept) = (Self::get(order, self.write), Self::get(order, self.read));
        if kept.is_none() {
            self.read.store(read.0, Relaxed);
        } else if Self::stands_for(order, kept, read) {
        } else if order.fields.alike(kept, read) {
            self.read.store(kept.with(read.bytes()).0, Relaxed);
        } else {
            self.keep_read(order, kept, read);
        }
        if Self::is_harmless(order, write) { None } else { self.racing_write(order, write, read) }
    }

    #[inline(never)]
    fn racing_write(self, order: &Order, write: Stamp, read: Stamp) -> Option<Stamp> {
        let is_settled = |other: Stamp| write.has(Stamp::AGREED) && write.covers(other);
        let races =
            |&other: &Stamp| other.overlaps(read) && !is_settled(other) && !Self::write_is_before(order, other, true);
        self.all(order, write, true).find(races)
    }

    #[inline(never)]
    fn keep_read(self, order: &Order, kept: Stamp, read: Stamp) {
        let new = if kept.is_none() || read.covers(kept) && order.is_before(kept, Earlier::Finished, false) {
            read.with(kept.0 & Stamp::MORE)
        } else {
            order.races.spill(self.key(false), read);
            kept.with(Stamp::MORE)
        };
        self.read.store(new.0, Relaxed);
    }

    /// Gives an access that this one races with. `changed` gives the bytes that a store changes.
    #[inline(always)]
    pub fn visit(self, order: &mut Order, site: &Site, stamp: Stamp, changed: impl FnOnce() -> u64) -> Option<Stamp> {
        match site.action {
            Action::Load if site.listens => self.listen(order),
            Action::Load if site.marked => {}
            Action::Load => return self.read(order, stamp),
            Action::Store => return self.write(order, stamp, site.marked, changed),
            // It could as well have come before the write that it hears.
            Action::Atomic(_) => {
                let (signal, race) = (Self::get(order, self.write), self.write(order, stamp, true, || stamp.bytes()));
                if site.listens {
                    order.hear(signal);
                    order.publish();
                }
                return race;
            }
        }
        None
    }

    /// An atomic or volatile load. It races with nothing, since the store that it waits for may look like any other.
    fn listen(self, order: &mut Order) {
        let write = Self::get(order, self.write);
        if !write.is_none() && !order.is_plainly_before(write) {
            order.hear(write);
            self.write.store(write.with(Stamp::SIGNAL).0, Relaxed);
        }
    }

    /// A store or an atomic update. `changed` gives the bytes that it changes. Gives an access that it races with.
    #[inline(always)]
    fn write(self, order: &Order, write: Stamp, is_marked: bool, changed: impl FnOnce() -> u64) -> Option<Stamp> {
        let (kept, read) = (Self::get(order, self.write), Self::get(order, self.read));
        if Self::is_harmless(order, read)
            && (kept.is_none() || Self::is_harmless(order, kept) && !is_marked)
            && (write.covers(kept) || order.fields.alike(kept, write))
        {
            self.write.store(write.with(kept.bytes()).0, Relaxed);
            return None;
        }
        self.write_among_others(order, [kept, read], write, changed())
    }

    #[inline(never)]
    fn write_among_others(
        self,
        order: &Order,
        [kept, read]: [Stamp; 2],
        mut write: Stamp,
        changed: u64,
    ) -> Option<Stamp> {
        let (is_marked, is_atomic) = (Self::site(order, write).marked, Self::is_atomic(order, write));
        let stores = |stamp| Self::site(order, stamp).action == Action::Store;
        let agrees = |other: Stamp| other.bytes() & changed == 0 && stores(other) && stores(write);
        let is_apart = |other: Stamp| other.overlaps(write) && !Self::write_is_before(order, other, false);
        let may_meet =
            |other| (is_marked || Self::site(order, other).marked) && is_atomic && Self::is_atomic(order, other);

        // A wave that learns from a counter that it came last may reset it.
        let has_counted = || !stores(kept) && Self::site(order, kept).used != 0 && !is_apart(kept);
        let others = if kept.is_none() {
            0
        } else if is_marked || has_counted() {
            1
        } else {
            usize::MAX
        };
        let mut race = self
            .all(order, kept, true)
            .take(others)
            .find(|&other| is_apart(other) && !may_meet(other) && !agrees(other));
        let displaces = !kept.is_none() && is_apart(kept);
        if kept.covers(write) && (displaces || kept.has(Stamp::AGREED)) && agrees(kept) {
            write = write.with(Stamp::AGREED);
        } else {
            let races = |&other: &Stamp| other.overlaps(write) && !order.is_before(other, Earlier::Finished, false);
            race = race.or_else(|| self.all(order, read, false).find(races));
        }

        // Other waves' atomics race with a plain store that this one replaces, just as they do with a read.
        if is_marked && !kept.is_none() && !Self::is_atomic(order, kept) {
            self.keep_read(order, read, Stamp(kept.0 & !Stamp::MORE));
        }
        if !kept.is_none() && order.fields.alike(kept, write) {
            write = write.with(kept.bytes());
        } else if displaces || !write.covers(kept) {
            order.races.spill(self.key(true), kept);
            write = write.with(Stamp::MORE);
        }
        self.write.store(write.with(kept.0 & Stamp::MORE).0, Relaxed);
        race
    }
}
