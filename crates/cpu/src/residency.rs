//! Bounds the waves under way that may make hostcalls.
//!
//! A wave takes a hostcall packet without looking whether one is left, since a GPU has a packet for every wave it can
//! hold. Threads that are brought in for waiting workgroups must not take a simulated device past its number.

use parking_lot::{Condvar, Mutex};

use crate::pool::Pool;

pub struct Residency {
    free_waves: Mutex<u32>,
    freed: Condvar,
}

pub struct Reservation<'a> {
    residency: &'a Residency,
    waves: u32,
}

impl Residency {
    pub fn new(waves: u32) -> Self {
        Self { free_waves: Mutex::new(waves), freed: Condvar::new() }
    }

    /// Waits, on a worker, for other launches to leave room.
    pub fn reserve(&self, pool: &Pool, waves: u32) -> Reservation<'_> {
        let mut free = self.free_waves.lock();
        if *free < waves {
            let _blocked = pool.block();
            self.freed.wait_while(&mut free, |free| *free < waves);
        }
        *free -= waves;
        Reservation { residency: self, waves }
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        *self.residency.free_waves.lock() += self.waves;
        self.residency.freed.notify_all();
    }
}
