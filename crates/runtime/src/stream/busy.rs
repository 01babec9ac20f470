//! The streams that may have work pending. Synchronising a device, and the null stream's rules, look only at these, so
//! idle streams cost nothing.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use anyhip_device::Tick;
use parking_lot::Mutex;

use super::Stream;
use crate::Result;

#[derive(Default)]
pub struct BusyStreams {
    streams: Mutex<Vec<Arc<Stream>>>,
    any: AtomicBool,
}

impl BusyStreams {
    /// Call it after the stream's last tick has been raised.
    pub(super) fn add(&self, stream: &Arc<Stream>) {
        if stream.listed.load(SeqCst) {
            return;
        }
        let mut streams = self.streams.lock();
        if !stream.listed.load(SeqCst) {
            // Streams of threads that have ended would otherwise pile up in a program that never synchronises.
            let full = streams.len() == streams.capacity();
            let ended = full.then(|| remove_idle(&mut streams, |stream| Arc::strong_count(stream) == 1));
            streams.push(stream.clone());
            self.any.store(true, SeqCst);
            stream.listed.store(true, SeqCst);
            drop((streams, ended));
        }
    }

    /// Forgets the streams that are idle.
    pub(super) fn prune(&self) {
        if self.any.load(SeqCst) {
            let mut streams = self.streams.lock();
            let ended = remove_idle(&mut streams, |_| true);
            self.any.store(!streams.is_empty(), SeqCst);
            drop((streams, ended));
        }
    }

    /// `action` runs under the list's lock, so it neither waits nor submits to a stream of this list.
    pub(super) fn visit(&self, action: impl FnMut(&Arc<Stream>) -> Result<()>) -> Result<()> {
        if self.are_idle() { Ok(()) } else { self.streams.lock().iter().try_for_each(action) }
    }

    pub fn are_idle(&self) -> bool {
        self.prune();
        !self.any.load(SeqCst)
    }

    /// Waits for the work submitted so far, on every stream even if one fails.
    pub fn wait(&self) -> Result<()> {
        if !self.any.load(SeqCst) {
            return Ok(());
        }
        let ends: Vec<_> = self.streams.lock().iter().map(Stream::end).collect();
        let outcome = ends.iter().map(|end| end.wait()).fold(Ok(()), Result::and);
        self.prune();
        outcome
    }
}

/// Gives the removed streams that nothing else holds. Dropping one may wait for a driver, so it is done after the lock.
fn remove_idle(streams: &mut Vec<Arc<Stream>>, among: impl Fn(&Arc<Stream>) -> bool) -> Vec<Stream> {
    streams.extract_if(.., |stream| among(stream) && !stream.stays_listed()).filter_map(Arc::into_inner).collect()
}

impl Stream {
    pub(super) fn is_past(&self, tick: Tick) -> bool {
        // A queue tells of a fault once and then goes on, or else fails for good.
        let ask = || self.queue.reached(tick).map_err(|error| self.device.note(error));
        ask().or_else(|_| ask()).unwrap_or(true)
    }

    /// Runs under the list's lock. A submission that races with it either raises the last tick before the second look
    /// here, or finds the stream unlisted and adds it again.
    fn stays_listed(&self) -> bool {
        let last = self.last_tick();
        if !self.is_past(last) {
            return true;
        }
        self.listed.store(false, SeqCst);
        let busy = self.last_tick() != last;
        self.listed.store(busy, SeqCst);
        busy
    }
}
