//! Shares work among threads that each have cores of their own.
//!
//! The suites' reference code starts a spinning thread for every core that it may use, so programs that share cores
//! slow each other many times over.

use std::{num::NonZero, sync::Mutex, thread};

use anyhow::Result;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

/// A program that `work` starts inherits its thread's cores.
pub fn run<T: Send>(jobs: NonZero<usize>, items: Vec<T>, work: impl Fn(T) -> Result<()> + Sync) -> Result<()> {
    let allowed = sched_getaffinity(None)?;
    let cores: Vec<usize> = (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core)).collect();
    let items = Mutex::new(items.into_iter());
    let next = || items.lock().expect("taking an item does not panic").next();
    let job = |number: usize| {
        let mut own = CpuSet::new();
        cores.iter().skip(number % cores.len()).step_by(jobs.get()).for_each(|&core| own.set(core));
        sched_setaffinity(None, &own)?;
        std::iter::from_fn(next).try_for_each(&work)
    };
    thread::scope(|scope| {
        let threads: Vec<_> = (0..jobs.get()).map(|number| scope.spawn(move || job(number))).collect();
        threads.into_iter().try_for_each(|thread| thread.join().expect("no job panics"))
    })
}
