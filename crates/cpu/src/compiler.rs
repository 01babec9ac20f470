//! Threads that compile kernels while the interpreter goes on running them.
//!
//! Nothing waits for them at exit. That is safe because the library never runs LLVM's destructors, and a cache entry
//! appears only when it is whole.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use crate::pool::spawn_thread;

/// Some of LLVM's passes recurse as deep as a kernel is long.
const STACK_BYTES: usize = 256 << 20;

/// How many more compilations may run.
pub struct Compilers(Arc<AtomicUsize>);

/// The right to run one compilation.
pub struct Permit(Arc<AtomicUsize>);

impl Compilers {
    pub fn new(limit: usize) -> Self {
        Self(Arc::new(AtomicUsize::new(limit)))
    }

    /// There is no waiting list: a kernel that is refused asks again if it runs again.
    pub fn permit(&self) -> Option<Permit> {
        self.0.fetch_update(Relaxed, Relaxed, |free| free.checked_sub(1)).ok().map(|_| Permit(self.0.clone()))
    }
}

impl Permit {
    /// If the system has no thread to give, the work is dropped.
    pub fn spawn(self, work: impl FnOnce() + Send + 'static) {
        _ = spawn_thread("anyhip compiler", STACK_BYTES, move || {
            let _permit = self;
            work();
        });
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.0.fetch_add(1, Relaxed);
    }
}
