//! What comes before the running wave.
//!
//! A workgroup has one time, which moves on at barriers, fences and possible signals. A wave that reads what another
//! stored, by an atomic or volatile access, hears a signal. It then knows that the other's loads are done, and those
//! stores that a fence came after. As on the hardware, its plain loads see these stores only with a fence of its own.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use super::{
    Fields, Races, Stamp, Stamps,
    clock::{Clock, Key},
};
use crate::kernel::Listening;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Earlier {
    /// A load, or a store that goes straight to memory.
    Finished,
    Store,
}

#[derive(Default)]
struct Wave {
    heard: Clock,
    /// What it had heard at its last fence.
    acquired: Clock,
    published: Clock,
    /// It has not stored to global memory since a fence.
    is_fenced: bool,
    /// AMD's grid barrier empties the cache before it waits, and not after. So an earlier fence acquires too.
    has_fenced: bool,
}

/// One thread's view of a launch.
pub struct Order {
    pub races: Arc<Races>,
    pub(super) fields: Fields,
    pub(super) listening: Listening,
    group: Option<u64>,
    wave: u32,
    time: u32,
    /// The time since the last barrier.
    interval: u32,
    /// The workgroup's stamps lie from the first to the last of these, and those of this interval from the second.
    bounds: [u64; 3],
    /// Until a wave yields, each runs from one barrier to the next before another starts.
    pub(super) interleaves: bool,
    waves: Vec<Wave>,
}

impl Order {
    pub fn new(races: Arc<Races>) -> Self {
        let (fields, waves) = (races.fields, (0..races.waves).map(|_| Wave::default()).collect());
        Self {
            listening: races.kernel.listening,
            races,
            fields,
            group: None,
            wave: 0,
            time: 0,
            interval: 0,
            bounds: [0; 3],
            interleaves: false,
            waves,
        }
    }

    fn group(&self) -> u64 {
        self.group.unwrap_or(0)
    }

    fn listens(&self) -> bool {
        self.listening.global || self.listening.lds
    }

    fn end_group(&mut self) {
        self.group.take().inspect(|&group| self.races.running(group).store(false, Relaxed));
    }

    pub fn start_group(&mut self, group: u64) {
        self.end_group();
        self.races.running(group).store(true, Relaxed);
        (self.group, self.time, self.interval, self.interleaves) = (Some(group), 0, 0, false);
        self.bounds = [group, group, group + 1].map(|group| self.fields.moment(group, 0).0);
        self.waves.fill_with(Wave::default);
    }

    pub fn run_wave(&mut self, wave: u32) {
        self.wave = wave;
    }

    pub fn tick(&mut self) {
        if self.time == self.fields.last_time() {
            self.races.abandoned.store(true, Relaxed);
        } else {
            self.time += 1;
        }
    }

    pub fn barrier(&mut self) {
        self.tick();
        (self.interval, self.interleaves, self.bounds[1]) = (self.time, false, self.now().0);
        if self.listens() {
            let (mut heard, mut acquired) = (Clock::Nothing, Clock::Nothing);
            for wave in &self.waves {
                heard.join(&wave.heard);
                acquired.join(&wave.acquired);
            }
            self.waves.iter_mut().for_each(|wave| (wave.heard, wave.acquired) = (heard.clone(), acquired.clone()));
        }
    }

    pub fn yields(&mut self) {
        self.interleaves = true;
    }

    pub fn fence(&mut self) {
        let wave = &mut self.waves[self.wave as usize];
        (wave.is_fenced, wave.has_fenced) = (true, true);
        if self.listens() {
            self.tick();
            let [own, all] = [Some(self.wave), None].map(|wave| self.key(self.group(), wave, Earlier::Store));
            let wave = &mut self.waves[self.wave as usize];
            wave.heard.raise(own, self.time);
            wave.heard.raise(all, self.interval);
            wave.acquired = wave.heard.clone();
        }
    }

    /// Whether the wave's store to global memory is its first since a fence.
    pub fn take_fence(&mut self) -> bool {
        std::mem::take(&mut self.waves[self.wave as usize].is_fenced)
    }

    /// Comes before a write that may turn out to be a signal is seen by others, and a tick comes after it.
    pub fn publish(&mut self) {
        let (group, wave) = (self.group(), &mut self.waves[self.wave as usize]);
        if !wave.heard.is(&wave.published) {
            wave.published = wave.heard.clone();
            self.races.publish(group, self.wave, self.time, &wave.heard);
        }
    }

    /// The running wave has read what that write stored.
    pub(super) fn hear(&mut self, signal: Stamp) {
        if signal.is_none() || self.is_plainly_before(signal) {
            return;
        }
        let (group, sender, after) =
            (self.fields.group(signal), self.fields.wave(signal), self.fields.time(signal) + 1);
        let keys = [(Some(sender), Earlier::Finished), (None, Earlier::Finished), (Some(sender), Earlier::Store)];
        let [own, all, stores] = keys.map(|(wave, earlier)| self.key(group, wave, earlier));
        let (is_neighbour, wave) = (self.is_of_group(signal), &mut self.waves[self.wave as usize]);
        if wave.heard.get(own) >= after {
            return;
        }
        wave.heard.join(&self.races.known_at(signal));
        wave.heard.raise(own, after);
        // Within a workgroup a fence is only a wait, which leaves no trace in the IR.
        if is_neighbour {
            wave.heard.raise(stores, after);
        } else {
            wave.heard.raise(all, after);
        }
        if is_neighbour || wave.has_fenced {
            wave.acquired = wave.heard.clone();
        }
    }

    /// With no wave, it is the entry for all of the workgroup's.
    fn key(&self, group: u64, wave: Option<u32>, earlier: Earlier) -> Key {
        let entries = 2 * u64::from(self.races.waves + 1);
        let entry = 2 * wave.unwrap_or(self.races.waves) + earlier as u32;
        Key::new(group * entries + u64::from(entry), self.races.groups * entries)
    }

    #[inline(always)]
    pub fn stamps(&self, first_item: u32, site: u32) -> Stamps {
        self.fields.stamps(self.now(), first_item, site)
    }

    fn now(&self) -> Stamp {
        self.fields.moment(self.group(), self.time)
    }

    #[inline(always)]
    pub(super) fn is_of_group(&self, stamp: Stamp) -> bool {
        stamp.0.wrapping_sub(self.bounds[0]) < self.bounds[2] - self.bounds[0]
    }

    /// Whether it is of this workgroup, since the last barrier.
    #[inline(always)]
    pub(super) fn is_recent(&self, stamp: Stamp) -> bool {
        stamp.0.wrapping_sub(self.bounds[1]) < self.bounds[2] - self.bounds[1]
    }

    #[inline(always)]
    pub(super) fn is_plainly_before(&self, stamp: Stamp) -> bool {
        self.is_of_group(stamp) && (stamp.0 < self.bounds[1] || self.fields.wave(stamp) == self.wave)
    }

    /// Whether the earlier access comes before one of the running wave's, which `is_cached` if it is a plain load.
    pub(super) fn is_before(&self, stamp: Stamp, earlier: Earlier, is_cached: bool) -> bool {
        let wave = &self.waves[self.wave as usize];
        let clock = if is_cached { &wave.acquired } else { &wave.heard };
        let knows = |wave| clock.get(self.key(self.fields.group(stamp), wave, earlier)) > self.fields.time(stamp);
        self.is_plainly_before(stamp)
            || !clock.is(&Clock::Nothing) && (knows(None) || knows(Some(self.fields.wave(stamp))))
    }
}

impl Drop for Order {
    fn drop(&mut self) {
        self.end_group();
    }
}
