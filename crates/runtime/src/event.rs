//! Events: a point on a stream's timeline, or a place in a capture.

use std::sync::{Arc, OnceLock};

use anyhip_device::{Priority, Timestamp};
use parking_lot::Mutex;

use crate::handle::object;
use crate::ipc::{Record, SharedEvent, Ticket};
use crate::stream::{Ordering, Point, Position, Stream};
use crate::{Device, Handle, Result, Status, ensure, log, require};

pub struct Event {
    device: &'static Device,
    timed: bool,
    state: Mutex<State>,
    /// Present in an interprocess event, and set once it is exported or opened.
    shared: Option<OnceLock<Arc<SharedEvent>>>,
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
        Self::list(device, timed, None)
    }

    pub fn create_interprocess(device: &'static Device) -> Handle<Self> {
        Self::list(device, false, Some(OnceLock::new()))
    }

    pub fn open(device: &'static Device, ticket: &Ticket) -> Result<Handle<Self>> {
        Ok(Self::list(device, false, Some(SharedEvent::open(ticket)?.into())))
    }

    fn list(device: &'static Device, timed: bool, shared: Option<OnceLock<Arc<SharedEvent>>>) -> Handle<Self> {
        Handle::new(Arc::new(Self { device, timed, state: Mutex::new(State::Fresh), shared }))
    }

    pub fn export(&self) -> Result<Ticket> {
        let not_interprocess = || Status::InvalidConfiguration.because("the event lacks hipEventInterprocess");
        let cell = self.shared.as_ref().ok_or_else(not_interprocess)?;
        if cell.get().is_none()
            && cell.set(SharedEvent::create()?).is_ok()
            && let State::Recorded(point, _) = self.state()
            && !point.reached()?
        {
            // The record was made before there was anyone to tell, and its stream may have later work by now.
            let follower = Stream::new(self.device, Ordering::NonBlocking, Priority::Normal)?;
            follower.wait_for(&point)?;
            self.mark(&follower)?;
        }
        Ok(cell.wait().ticket())
    }

    fn shared(&self) -> Option<&Arc<SharedEvent>> {
        self.shared.as_ref()?.get()
    }

    /// Tells other processes of a record at the end of the stream.
    fn publish(&self, stream: &Arc<Stream>) -> Result<()> {
        self.shared().map_or(Ok(()), |shared| shared.record(|record| stream.call(move || record.reach())))
    }

    /// The last record, if another process made it.
    fn foreign_record(&self) -> Option<Record> {
        self.shared()?.foreign_record().filter(|_| !matches!(self.state(), State::Captured(_)))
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
        self.publish(stream)?;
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

    fn point(&self) -> Result<Option<Point>> {
        match self.state() {
            State::Fresh => Ok(None),
            State::Recorded(point, _) => Ok(Some(point)),
            State::Captured(position) => Err(position.spoil(Status::CapturedEvent, "the event is part of a capture")),
        }
    }

    /// Makes later work on `stream` wait for the event. If the event is part of a capture, the stream joins it.
    pub fn hold(&self, stream: &Arc<Stream>) -> Result<()> {
        match self.state() {
            State::Captured(position) => stream.join_capture(&position),
            _ => self.await_in(stream),
        }
    }

    /// As [`Self::hold`], with no regard to captures.
    pub(crate) fn await_in(&self, stream: &Arc<Stream>) -> Result<()> {
        match self.foreign_record() {
            Some(record) if record.is_reached()? => Ok(()),
            Some(record) => stream.call(move || _ = record.wait().inspect_err(|it| log::report(format_args!("{it}")))),
            None => self.point()?.map_or(Ok(()), |point| stream.wait_for(&point)),
        }
    }

    pub fn query(&self) -> Result<()> {
        let reached = match self.foreign_record() {
            Some(record) => record.is_reached(),
            None => self.point()?.map_or(Ok(true), |point| point.reached()),
        };
        ensure(reached?, Status::NotReady)
    }

    pub fn synchronise(&self) -> Result<()> {
        match self.foreign_record() {
            Some(record) => record.wait()?,
            None => self.point()?.map_or(Ok(()), |point| point.wait())?,
        }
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
