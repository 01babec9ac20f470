//! The counters behind `ANYHIP_STATS`.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// One device's counters. The runtime counts launches, and the back end the rest.
#[derive(Debug, Default)]
pub struct Statistics {
    launches: AtomicU64,
    translation_nanoseconds: AtomicU64,
    cache_hits: AtomicU64,
    cache_misses: AtomicU64,
}

impl Statistics {
    pub fn count_launch(&self) {
        self.launches.fetch_add(1, Relaxed);
    }

    pub fn count_cache_lookup(&self, hit: bool) {
        if hit { &self.cache_hits } else { &self.cache_misses }.fetch_add(1, Relaxed);
    }

    /// Runs a step of a kernel's translation and counts the time it takes.
    pub fn translating<T>(&self, kernel: &str, step: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let result = crate::trace::translating(kernel, step);
        self.translation_nanoseconds.fetch_add(start.elapsed().as_nanos() as u64, Relaxed);
        result
    }
}

impl fmt::Display for Statistics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} kernels launched, {:.3} s in translation, {} cache hits, {} misses",
            self.launches.load(Relaxed),
            Duration::from_nanos(self.translation_nanoseconds.load(Relaxed)).as_secs_f64(),
            self.cache_hits.load(Relaxed),
            self.cache_misses.load(Relaxed),
        )
    }
}
