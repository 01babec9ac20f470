//! Moving memory that kernels are using. It is read-only meanwhile, and a thread that writes it waits and tries again.

use std::{
    ops::Range,
    sync::{Mutex, MutexGuard, PoisonError},
};

/// The ranges that are writable whenever this is not locked. The standard lock allocates nothing, so a handler can use it.
static MOVED: Mutex<Vec<Range<u64>>> = Mutex::new(Vec::new());

fn moved() -> MutexGuard<'static, Vec<Range<u64>>> {
    MOVED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A fault's handler may start long after the move is over, so its range is remembered until this is dropped.
pub struct Retried(Range<u64>);

impl Drop for Retried {
    fn drop(&mut self) {
        moved().retain(|range| *range != self.0);
    }
}

/// Runs `action`, which may take away the right to write `range` and has given it back when it returns.
pub fn holding_writers<T>(range: Range<u64>, action: impl FnOnce() -> T) -> (T, Retried) {
    super::install_handlers();
    let mut moved = moved();
    moved.push(range.clone());
    (action(), Retried(range))
}

/// Waits for a move in progress, and says whether an access that faulted at this address would now succeed.
pub(super) fn may_retry(address: u64) -> bool {
    moved().iter().any(|range| range.contains(&address))
}
