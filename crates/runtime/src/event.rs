//! Events: a point on a stream's timeline, or a place in a capture.

use std::sync::Arc;

use anyhip_device::Timestamp;
use parking_lot::Mutex;

use crate::handle::object;
use crate::stream::{Point, Position, Stream};
use crate::{Device, Handle, Result, Status, ensure, require};

pub struct Event {
    device: &'static Device,
    timed: bool,
    state: Mutex<State>,
}

object!(Event, "event", InvalidHandle);

#[derive(Clone)]
enum State {
    Fresh,
    Recorded(Point, Option<Arc<dyn Timestamp>>),
    Captured(Position),
}

impl Event {
    pub fn create(device: &'static Device, timed: bool) -> Handle<Self> {
        Handle::new(Arc::new(Self { device, timed, state: Mutex::new(State::Fresh) }))
    }

    pub fn destroy(handle: Handle<Self>) -> Result<()> {
        let stale = if handle.is_null() { Status::InvalidHandle } else { Status::ContextIsDestroyed };
        handle.remove().map(drop).map_err(|error| error.with_status(stale))
    }

    pub(crate) fn device(&self) -> &'static Device {
        self.device
    }

    pub fn record(&self, stream: &Arc<Stream>) -> Result<()> {
        if let Some(position) = stream.capture_position()? {
            self.set(State::Captured(position));
            return Ok(());
        }
        let (own, other) = (self.device.ordinal(), stream.device().ordinal());
        require!(own == other, InvalidHandle, "the event is device {own}'s and the stream is device {other}'s");
        stream.follow_null_stream_rules()?;
        self.mark(stream)
    }

    pub(crate) fn mark(&self, stream: &Arc<Stream>) -> Result<()> {
        let timestamp = self.timed.then(|| self.device.backend.create_timestamp()).transpose()?;
        self.set(State::Recorded(stream.mark(timestamp.clone())?, timestamp));
        Ok(())
    }

    /// The old state may hold the last reference to a stream, so it is dropped outside the lock.
    fn set(&self, state: State) {
        let _old = std::mem::replace(&mut *self.state.lock(), state);
    }

    /// The event's state, with a capture that is over counting as no record.
    fn state(&self) -> State {
        let state = self.state.lock().clone();
        if matches!(&state, State::Captured(position) if position.is_over()) { State::Fresh } else { state }
    }

    pub(crate) fn point(&self) -> Result<Option<Point>> {
        match self.state() {
            State::Fresh => Ok(None),
            State::Recorded(point, _) => Ok(Some(point)),
            State::Captured(position) => Err(position.spoil(Status::CapturedEvent, "the event is part of a capture")),
        }
    }

    /// Makes later work on `stream` wait for the event. If the event is part of a capture, the stream joins it.
    pub fn hold(&self, stream: &Arc<Stream>) -> Result<()> {
        match self.state() {
            State::Fresh => Ok(()),
            State::Captured(position) => stream.join_capture(&position),
            State::Recorded(point, _) => stream.wait_for(&point),
        }
    }

    pub fn query(&self) -> Result<()> {
        ensure(self.point()?.map_or(Ok(true), |point| point.reached())?, Status::NotReady)
    }

    pub fn synchronise(&self) -> Result<()> {
        self.point()?.map_or(Ok(()), |point| point.wait())?;
        self.device.pools.release_excess();
        Ok(())
    }

    pub fn milliseconds_since(&self, start: &Self) -> Result<f32> {
        require!(self.device == start.device, InvalidHandle, "the events belong to different devices");
        require!(self.timed && start.timed, InvalidHandle, "an event was created without timing");
        let (State::Recorded(from, Some(earlier)), State::Recorded(to, Some(later))) = (start.state(), self.state())
        else {
            return Err(Status::InvalidHandle.because("an event has not been recorded"));
        };
        ensure(from.reached()? && to.reached()?, Status::NotReady)?;
        Ok(later.milliseconds_since(&*earlier)?)
    }
}
