//! Threads that compile kernels while the interpreter goes on running them.

use std::sync::Arc;

use parking_lot::{Condvar, Mutex};

use crate::pool::spawn_thread;

/// Some of LLVM's passes recurse as deep as a kernel is long.
const STACK_BYTES: usize = 256 << 20;

pub struct Compilers(Arc<Places>);

struct Places {
    state: Mutex<State>,
    freed: Condvar,
}

struct State {
    limit: usize,
    running: usize,
}

/// The right to run one compilation.
pub struct Permit(Arc<Places>);

impl Compilers {
    pub fn new(limit: usize) -> Self {
        Self(Arc::new(Places { state: Mutex::new(State { limit, running: 0 }), freed: Condvar::new() }))
    }

    /// There is no waiting list: a kernel that is refused asks again if it runs again.
    pub fn permit(&self) -> Option<Permit> {
        let mut state = self.0.state.lock();
        (state.running < state.limit).then(|| {
            state.running += 1;
            Permit(self.0.clone())
        })
    }

    /// Starts no more compilations, and waits for those that have started.
    pub fn stop(&self) {
        let mut state = self.0.state.lock();
        state.limit = 0;
        self.0.freed.wait_while(&mut state, |state| state.running > 0);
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
        self.0.state.lock().running -= 1;
        self.0.freed.notify_all();
    }
}
