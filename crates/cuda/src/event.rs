//! The driver's events, by which we watch a stream and time it.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhip_device::{Result, Timestamp};

use crate::{
    context::Context,
    device::ours,
    driver::{CuEvent, CuStream, Driver, EVENT_DISABLE_TIMING, Outcome, output, status},
    pool::{Lease, Pool},
};

/// How long a wait polls before it naps. Waking takes tens of microseconds, which is then a small part of the whole.
const SPIN: Duration = Duration::from_millis(2);
/// A nap is this fraction of the wait so far. An event that could wake its thread takes twice as long to record.
const NAP_SHARE: u32 = 256;
const LONGEST_NAP: Duration = Duration::from_millis(1);

/// Its methods need a current context: its own, to make or record it.
pub struct Event {
    driver: &'static Driver,
    handle: Lease<CuEvent>,
}

impl Event {
    pub fn plain(context: &Context) -> Outcome<Self> {
        Self::from_pool(context.driver, &context.plain_events, EVENT_DISABLE_TIMING)
    }

    pub fn timed(context: &Context) -> Outcome<Self> {
        Self::from_pool(context.driver, &context.timed_events, 0)
    }

    fn from_pool(driver: &'static Driver, pool: &Pool<CuEvent>, flags: u32) -> Outcome<Self> {
        // SAFETY: the driver writes one handle.
        let create = || output(|event| unsafe { driver.cuEventCreate(event, flags) });
        Ok(Self { driver, handle: pool.lend(create)? })
    }

    /// # Safety
    /// The stream is alive.
    pub unsafe fn record(&self, stream: CuStream) -> Outcome {
        // SAFETY: events are never destroyed.
        unsafe { self.driver.cuEventRecord(*self.handle, stream) }
    }

    /// Holds a stream, perhaps of another GPU, until what was last recorded happens.
    ///
    /// # Safety
    /// The stream is alive.
    pub unsafe fn hold(&self, stream: CuStream) -> Outcome {
        // SAFETY: events are never destroyed, and recording this one again does not affect the stream.
        unsafe { self.driver.cuStreamWaitEvent(stream, *self.handle, 0) }
    }

    pub fn has_happened(&self) -> Outcome<bool> {
        // SAFETY: events are never destroyed.
        match unsafe { self.driver.cuEventQuery(*self.handle) } {
            Err(failure) if failure.status == status::NOT_READY => Ok(false),
            outcome => outcome.map(|()| true),
        }
    }

    pub fn wait(&self) -> Outcome {
        let start = Instant::now();
        while !self.has_happened()? {
            match start.elapsed() {
                waited if waited > SPIN => std::thread::sleep(LONGEST_NAP.min(waited / NAP_SHARE)),
                _ => std::hint::spin_loop(),
            }
        }
        Ok(())
    }

    /// For a wait that is known to be short. It leaves the driver's locks to other threads.
    pub fn spin(&self) -> Outcome {
        // SAFETY: events are never destroyed.
        unsafe { self.driver.cuEventSynchronize(*self.handle) }
    }
}

pub struct Stamp {
    pub context: Arc<Context>,
    pub event: Arc<Event>,
}

impl Timestamp for Stamp {
    fn milliseconds_since(&self, start: &dyn Timestamp) -> Result<f32> {
        let (start, end) = (*ours::<Self>(start)?.event.handle, *self.event.handle);
        // SAFETY: the driver writes one float, and events are never destroyed.
        self.context.enter(|driver| output(|time| unsafe { driver.cuEventElapsedTime(time, start, end) }))
    }
}
