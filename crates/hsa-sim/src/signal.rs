//! Signals: words that threads, queues and copy engines change and wait for.

use std::{
    cell::UnsafeCell,
    collections::VecDeque,
    sync::atomic::{
        AtomicBool, AtomicI64, AtomicU32, AtomicU64, AtomicUsize,
        Ordering::{Relaxed, SeqCst},
    },
    thread::{self, Thread},
    time::{Duration, Instant},
};

use anyhip_device::Address;
use anyhip_hsa_abi::{
    Agent, Condition, Interval, Signal, SignalDescriptor, SignalFlags, SignalKind, Status, WaitState, function::Out,
};
use parking_lot::Mutex;

use crate::{
    export::{Result, given, items, put},
    probe::PROBE,
    queue,
    system::System,
};

/// About what it costs to sleep and be woken.
const SPIN: Duration = Duration::from_micros(20);
/// Kernels and programs write signals without a call, so a sleeper also looks now and then.
const PAUSES: [Duration; 2] = [Duration::from_micros(50), Duration::from_millis(2)];
/// The memory of a destroyed signal rests behind this many others, so that a late use is seen for what it is.
const QUARANTINE: usize = 1024;

#[repr(C)]
pub struct SimSignal {
    descriptor: UnsafeCell<SignalDescriptor>,
    /// Only such a signal can have an asynchronous handler.
    pub interrupts: AtomicBool,
    /// For a doorbell, its queue.
    pub queue: AtomicU64,
    watched: AtomicU32,
    watchers: Mutex<Vec<Thread>>,
}

// SAFETY: the descriptor is used only through atomics.
unsafe impl Sync for SimSignal {}

impl SimSignal {
    atomic_fields!(kind: AtomicI64, value: AtomicI64, start: AtomicU64, end: AtomicU64);

    /// Like ROCr, it trusts a handle that looks like one. A signal's memory is never freed.
    pub fn of(handle: Signal) -> Result<&'static Self> {
        let is_plausible = handle.0 >= 1 << 16 && handle.0.is_multiple_of(align_of::<Self>() as u64);
        require!(is_plausible, INVALID_SIGNAL, "{:#x} is no signal", handle.0);
        // SAFETY: the client gives a handle that it was given.
        let signal = unsafe { &*Address(handle.0).as_ptr::<Self>() };
        require!(
            signal.kind().load(Relaxed) != SignalKind::INVALID.0,
            INVALID_SIGNAL,
            "a signal is used after it was destroyed"
        );
        Ok(signal)
    }

    /// As [`Self::of`], where a null handle means none.
    pub fn optional(handle: Signal) -> Result<Option<&'static Self>> {
        (handle.0 != 0).then(|| Self::of(handle)).transpose()
    }

    pub fn handle(&self) -> Signal {
        Signal(Address::of(self).0)
    }

    pub fn load(&self) -> i64 {
        self.value().load(SeqCst)
    }

    fn store(&self, value: i64) {
        if self.kind().load(Relaxed) == SignalKind::DOORBELL.0 {
            queue::check_doorbell(self, value as u64);
            self.value().fetch_max(value, SeqCst);
        } else {
            self.value().store(value, SeqCst);
        }
        self.wake();
    }

    fn add(&self, amount: i64) {
        self.value().fetch_add(amount, SeqCst);
        self.wake();
    }

    /// What a packet or a copy does to its completion signal.
    pub fn complete(&self, time: Option<Interval>) {
        if let Some(Interval { start, end }) = time {
            self.start().store(start, Relaxed);
            self.end().store(end, Relaxed);
        }
        self.add(-1);
    }

    fn time(&self) -> Interval {
        Interval { start: self.start().load(Relaxed), end: self.end().load(Relaxed) }
    }

    pub fn wake(&self) {
        if self.watched.load(SeqCst) > 0 {
            self.watchers.lock().iter().for_each(Thread::unpark);
        }
    }

    /// Has each change wake the thread, for as long as the result lives.
    pub fn watch(&'static self, thread: Thread) -> Watch {
        self.watchers.lock().push(thread.clone());
        self.watched.fetch_add(1, SeqCst);
        Watch { signal: self, thread }
    }
}

pub struct Watch {
    pub signal: &'static SimSignal,
    thread: Thread,
}

impl Drop for Watch {
    fn drop(&mut self) {
        let mut watchers = self.signal.watchers.lock();
        if let Some(index) = watchers.iter().position(|thread| thread.id() == self.thread.id()) {
            watchers.swap_remove(index);
        }
        self.signal.watched.fetch_sub(1, SeqCst);
    }
}

/// How long a thread that has waited this long may sleep before it looks again.
pub fn pause(waited: Duration) -> Duration {
    (waited / 2).clamp(PAUSES[0], PAUSES[1])
}

/// Waits until `done`, which depends on the signals, holds or the limit passes.
pub fn wait(signals: &[&'static SimSignal], limit: Duration, done: impl Fn() -> bool) {
    if done() {
        return;
    }
    let start = Instant::now();
    while start.elapsed() < SPIN.min(limit) {
        if done() {
            return;
        }
        std::hint::spin_loop();
    }
    let _watches = Vec::from_iter(signals.iter().map(|signal| signal.watch(thread::current())));
    // A doorbell changes only by a call, so an idle queue can sleep for good.
    let polls = signals.iter().any(|signal| signal.kind().load(Relaxed) != SignalKind::DOORBELL.0);
    while let Some(left) = limit.checked_sub(start.elapsed()).filter(|_| !done()) {
        thread::park_timeout(if polls { pause(start.elapsed()).min(left) } else { left });
    }
}

#[derive(Default)]
pub struct Signals {
    destroyed: Mutex<VecDeque<&'static SimSignal>>,
    live: AtomicUsize,
}

impl Signals {
    pub fn live(&self) -> usize {
        self.live.load(Relaxed)
    }

    pub fn create(&self, kind: SignalKind, value: i64, interrupts: bool) -> &'static SimSignal {
        let mut destroyed = self.destroyed.lock();
        let rested = destroyed.len() > QUARANTINE;
        let signal = destroyed.pop_front_if(|signal| rested && signal.watched.load(SeqCst) == 0).unwrap_or_else(|| {
            Box::leak(Box::new(SimSignal {
                descriptor: UnsafeCell::default(),
                interrupts: AtomicBool::default(),
                queue: AtomicU64::default(),
                watched: AtomicU32::default(),
                watchers: Mutex::default(),
            }))
        });
        signal.value().store(value, Relaxed);
        signal.start().store(0, Relaxed);
        signal.end().store(0, Relaxed);
        signal.interrupts.store(interrupts, Relaxed);
        signal.kind().store(kind.0, SeqCst);
        self.live.fetch_add(1, Relaxed);
        signal
    }

    pub fn destroy(&self, signal: &'static SimSignal) {
        signal.kind().store(SignalKind::INVALID.0, SeqCst);
        self.destroyed.lock().push_back(signal);
        self.live.fetch_sub(1, Relaxed);
    }
}

/// For the calls that have no status with which to refuse.
fn with<T: Default>(handle: Signal, action: impl FnOnce(&'static SimSignal) -> T) -> T {
    SimSignal::of(handle).map(action).unwrap_or_else(|refusal| {
        PROBE.report(refusal.cause.unwrap_or_default());
        T::default()
    })
}

plain_exports! {
    fn hsa_signal_load_relaxed(signal: Signal) -> i64 {
        with(signal, SimSignal::load)
    }

    fn hsa_signal_load_scacquire(signal: Signal) -> i64 {
        with(signal, SimSignal::load)
    }

    fn hsa_signal_store_relaxed(signal: Signal, value: i64) {
        with(signal, |signal| signal.store(value))
    }

    fn hsa_signal_store_screlease(signal: Signal, value: i64) {
        with(signal, |signal| signal.store(value))
    }

    fn hsa_signal_silent_store_relaxed(signal: Signal, value: i64) {
        with(signal, |signal| signal.value().store(value, Relaxed))
    }

    fn hsa_signal_add_relaxed(signal: Signal, value: i64) {
        with(signal, |signal| signal.add(value))
    }

    fn hsa_signal_subtract_relaxed(signal: Signal, value: i64) {
        with(signal, |signal| signal.add(value.wrapping_neg()))
    }

    fn hsa_signal_wait_scacquire(signal: Signal, condition: Condition, value: i64, ticks: u64, _state: WaitState) -> i64 {
        with(signal, |signal| {
            let seen = std::cell::Cell::new(0);
            wait(&[signal], Duration::from_nanos(ticks), || {
                seen.set(signal.load());
                condition.holds(seen.get(), value).unwrap_or(true)
            });
            seen.get()
        })
    }
}

/// # Safety
/// There are `count` consumers.
unsafe fn create(
    system: &System,
    value: i64,
    count: u32,
    consumers: *const Agent,
    flags: SignalFlags,
) -> Result<Signal> {
    // SAFETY: by the caller's word.
    let consumers = system.set_of(unsafe { items(consumers, count as usize) }?)?;
    let interrupts = flags == SignalFlags::default() && (count == 0 || consumers.has(crate::agent::HOST));
    Ok(system.signals.create(SignalKind::USER, value, interrupts).handle())
}

exports! {
    fn hsa_signal_create(system, value: i64, count: u32, consumers: *const Agent, signal: Out<Signal>) {
        let signal = given(signal)?;
        // SAFETY: the caller gives that many.
        unsafe { create(system, value, count, consumers, SignalFlags::default()) }.map(|created| *signal = created)
    }

    fn hsa_amd_signal_create(system, value: i64, count: u32, consumers: *const Agent, flags: SignalFlags, signal: Out<Signal>) {
        let signal = given(signal)?;
        // SAFETY: the caller gives that many.
        unsafe { create(system, value, count, consumers, flags) }.map(|created| *signal = created)
    }

    fn hsa_signal_destroy(system, signal: Signal) {
        if signal.0 == 0 {
            return Err(Status::INVALID_ARGUMENT.into());
        }
        SimSignal::of(signal).map(|signal| system.signals.destroy(signal))
    }

    fn hsa_amd_signal_value_pointer(_, signal: Signal, pointer: Out<Address>) {
        let signal = SimSignal::of(signal)?;
        require!(!signal.interrupts.load(Relaxed), INVALID_ARGUMENT, "a write through the pointer would raise no interrupt");
        put(pointer, Address::of(signal.value()))
    }

    fn hsa_amd_profiling_get_dispatch_time(system, agent: Agent, signal: Signal, time: Out<Interval>) {
        system.gpu(agent)?;
        put(time, SimSignal::of(signal)?.time())
    }

    fn hsa_amd_profiling_get_async_copy_time(_, signal: Signal, time: Out<Interval>) {
        put(time, SimSignal::of(signal)?.time())
    }
}
