//! What HIP keeps for each thread.
//!
//! A program's destructors may call HIP after this thread's own thread-local destructors. So the state has no
//! destructor of its own: a separate guard empties it when its thread ends, and it goes on working afterwards.

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::launch::Configuration;
use crate::module::registry::FunctionCache;
use crate::stream::{CaptureMode, Stream};

/// The part that owns memory.
#[derive(Default)]
pub struct State {
    /// The context stack, as ordinals.
    pub contexts: Vec<usize>,
    pub configurations: Vec<Configuration>,
    /// The per-thread default streams, by ordinal.
    pub streams: Vec<Option<Arc<Stream>>>,
    pub functions: FunctionCache,
}

struct EmptyAtThreadExit;

impl Drop for EmptyAtThreadExit {
    fn drop(&mut self) {
        let state = STATE.with(|state| state.take());
        if crate::Runtime::is_forked() {
            std::mem::forget(state);
        }
    }
}

thread_local! {
    static STATE: ManuallyDrop<RefCell<Option<State>>> = const { ManuallyDrop::new(RefCell::new(None)) };
    static GUARD: EmptyAtThreadExit = const { EmptyAtThreadExit };
    static ID: Cell<u64> = const { Cell::new(0) };
    static DEVICE: Cell<Option<usize>> = const { Cell::new(None) };
    pub static DEFAULT_DEVICE: Cell<usize> = const { Cell::new(0) };
    static IN_HOST_FUNCTION: Cell<bool> = const { Cell::new(false) };
    pub static CAPTURE_MODE: Cell<CaptureMode> = const { Cell::new(CaptureMode::Global) };
}

/// `action` must not come back here.
pub fn with<T>(action: impl FnOnce(&mut State) -> T) -> T {
    STATE.with(|state| {
        action(state.borrow_mut().get_or_insert_with(|| {
            let _ = GUARD.try_with(|_| ());
            State::default()
        }))
    })
}

/// A number that no other thread ever has.
pub fn id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    if ID.get() == 0 {
        ID.set(NEXT.fetch_add(1, Relaxed));
    }
    ID.get()
}

pub fn device() -> usize {
    DEVICE.get().unwrap_or_else(|| DEFAULT_DEVICE.get())
}

pub fn set_device(ordinal: usize) {
    DEVICE.set(Some(ordinal));
}

pub fn is_in_host_function() -> bool {
    IN_HOST_FUNCTION.get()
}

pub fn run_host_function(function: impl FnOnce()) {
    let outer = IN_HOST_FUNCTION.replace(true);
    function();
    IN_HOST_FUNCTION.set(outer);
}
