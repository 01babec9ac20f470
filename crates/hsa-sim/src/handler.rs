//! Asynchronous handlers. As in ROCr, one thread runs them all, so one that blocks holds up the rest.

use std::{
    sync::atomic::Ordering::Relaxed,
    thread::{self, Thread},
    time::Instant,
};

use anyhip_device::Address;
use anyhip_hsa_abi::{
    Condition, Signal,
    function::{Data, SignalHandler},
};
use parking_lot::Mutex;

use crate::{
    export::{Result, given},
    signal::{self, SimSignal, Watch},
};

/// Handlers run the program's callbacks, which expect the stack of an ordinary thread.
const STACK_BYTES: usize = 8 << 20;

struct Handler {
    watch: Watch,
    condition: Condition,
    operand: i64,
    function: unsafe extern "C" fn(i64, Data) -> bool,
    data: Address,
}

#[derive(Default)]
pub struct Handlers {
    thread: Mutex<Option<Thread>>,
    added: Mutex<Vec<Handler>>,
}

impl Handlers {
    fn thread(&'static self) -> Result<Thread> {
        Ok(match &mut *self.thread.lock() {
            Some(thread) => thread.clone(),
            none => {
                let builder = thread::Builder::new().name("hsa-sim handlers".into()).stack_size(STACK_BYTES);
                none.insert(builder.spawn(|| self.serve())?.thread().clone()).clone()
            }
        })
    }

    fn serve(&self) {
        let (mut handlers, mut last_call) = (Vec::new(), Instant::now());
        loop {
            handlers.append(&mut self.added.lock());
            handlers.retain(|Handler { watch, condition, operand, function, data }| {
                let value = watch.signal.load();
                if condition.holds(value, *operand) != Some(true) {
                    return true;
                }
                last_call = Instant::now();
                // SAFETY: the handler is given the data that it was registered with.
                unsafe { function(value, data.as_ptr()) }
            });
            if handlers.is_empty() { thread::park() } else { thread::park_timeout(signal::pause(last_call.elapsed())) }
        }
    }
}

exports! {
    fn hsa_amd_signal_async_handler(system, signal: Signal, condition: Condition, operand: i64, handler: SignalHandler, data: Data) {
        let (signal, function) = (SimSignal::of(signal)?, given(handler)?);
        require!(signal.interrupts.load(Relaxed), INVALID_SIGNAL, "the signal raises no interrupts");
        require!(condition.name().is_some(), INVALID_ARGUMENT, "{} is no condition", condition.0);
        let thread = system.handlers.thread()?;
        let handler = Handler { watch: signal.watch(thread.clone()), condition, operand, function, data: Address::of(data) };
        system.handlers.added.lock().push(handler);
        thread.unpark();
        Ok(())
    }
}
