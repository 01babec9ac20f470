//! Streams, and the order among them.

mod busy;
mod capture;
mod execute;
mod replay;
mod values;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::*};
use std::sync::{Arc, OnceLock};

use anyhip_device::{Command, Priority, Queue, Tick, Timestamp};
use parking_lot::Mutex;

pub(crate) use busy::BusyStreams;
pub(crate) use capture::Position;
pub use capture::{CaptureInfo, CaptureMode, CaptureStatus, refuse_during_capture, refuse_during_own_capture};
pub use execute::Completion;
pub use values::{Action, Condition, ValueBatch, ValueOperation};

use crate::handle::object;
use crate::memory::Block;
use crate::services::PrintfBuffer;
use crate::work::Work;
use crate::{Device, Handle, Result, Status, ensure, require, thread};

/// How a stream stands to its device's null stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ordering {
    Null,
    /// It waits for the null stream, and the null stream for it.
    Blocking,
    NonBlocking,
}

pub struct Stream {
    id: u64,
    device: &'static Device,
    queue: Arc<dyn Queue>,
    ordering: Ordering,
    priority: Priority,
    /// Recorded only.
    pub compute_unit_mask: OnceLock<Box<[u32]>>,
    /// Recorded only: every wait spins briefly and then sleeps.
    pub waiting_policy: Mutex<Option<u32>>,
    /// The tick of the last command whose submission has returned.
    last: AtomicU64,
    /// Its execution context has been destroyed.
    detached: AtomicBool,
    /// Whether its device lists it as busy.
    listed: AtomicBool,
    /// The null stream's tick that this stream has waited for.
    null_tick_awaited: AtomicU64,
    /// This stream's tick that the null stream has waited for.
    tick_awaited_by_null: AtomicU64,
    /// The last point that it was made to wait for: a stream's id, and a tick.
    awaited: Mutex<(u64, Tick)>,
    capture: capture::Membership,
    /// Streams on other devices, for the work that only they can run.
    delegates: Mutex<Vec<Arc<Stream>>>,
    /// The record of its cooperative launches.
    grid_sync: Mutex<Option<Block>>,
    printf_buffer: Mutex<Option<Arc<PrintfBuffer>>>,
}

object!(Stream, "stream", ContextIsDestroyed);

impl Handle<Stream> {
    pub const LEGACY: Self = Self::from_bits(1);
    pub const PER_THREAD: Self = Self::from_bits(2);

    pub fn is_null_stream(self) -> bool {
        self.is_null() || self == Self::LEGACY
    }

    /// The stream, with the default streams being `device`'s.
    pub fn resolve(self, device: &'static Device) -> Result<Arc<Stream>> {
        match self {
            _ if self.is_null_stream() => device.null_stream().cloned(),
            _ if self == Self::PER_THREAD => thread::with(|thread| {
                thread.streams.resize(thread.streams.len().max(device.index() + 1), None);
                match &mut thread.streams[device.index()] {
                    Some(stream) => Ok(stream.clone()),
                    unused => Ok(unused.insert(Stream::new(device, Ordering::Blocking, Priority::Normal)?).clone()),
                }
            }),
            _ => {
                let stream = self.get()?;
                require!(!stream.detached.load(Relaxed), StreamDetached, "the stream's execution context is destroyed");
                Ok(stream)
            }
        }
    }
}

impl Stream {
    pub(crate) fn new(device: &'static Device, ordering: Ordering, priority: Priority) -> Result<Arc<Self>> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        device.activate();
        Ok(Arc::new(Self {
            id: NEXT_ID.fetch_add(1, Relaxed),
            device,
            queue: device.backend.create_queue(priority)?,
            ordering,
            priority,
            compute_unit_mask: OnceLock::new(),
            waiting_policy: Mutex::default(),
            last: AtomicU64::new(0),
            detached: AtomicBool::new(false),
            listed: AtomicBool::new(false),
            null_tick_awaited: AtomicU64::new(0),
            tick_awaited_by_null: AtomicU64::new(0),
            awaited: Mutex::default(),
            capture: capture::Membership::default(),
            delegates: Mutex::default(),
            grid_sync: Mutex::default(),
            printf_buffer: Mutex::default(),
        }))
    }

    pub fn create(device: &'static Device, blocking: bool, priority: Priority) -> Result<Handle<Self>> {
        Self::new(device, if blocking { Ordering::Blocking } else { Ordering::NonBlocking }, priority).map(Handle::new)
    }

    /// Waits for the stream's work, as AMD's runtime does.
    pub fn destroy(handle: Handle<Self>) -> Result<()> {
        let is_default = handle.is_null_stream() || handle == Handle::PER_THREAD;
        require!(!is_default, InvalidHandle, "a default stream cannot be destroyed");
        let stream = handle.remove()?;
        stream.leave_capture();
        let finished = stream.end().wait();
        stream.busy_list().prune();
        finished
    }

    pub(crate) fn destroy_all(device: &Device) {
        Handle::<Self>::remove_where(|stream| stream.device == device).iter().for_each(Self::leave_capture);
    }

    pub(crate) fn detach(self: &Arc<Self>) {
        self.detached.store(true, Relaxed);
        self.leave_capture();
    }

    /// The words of the mask of the compute units that it was given. A mask that names none stands for all.
    pub fn compute_units(&self) -> Vec<u32> {
        let units = self.device.description().compute_units;
        let all = (0..units.div_ceil(32)).map(|word| u32::MAX >> (32 * (word + 1)).saturating_sub(units));
        let given = self.compute_unit_mask.get().into_iter().flatten().copied().chain(std::iter::repeat(0));
        let chosen = all.clone().zip(given).map(|(all, given)| all & given);
        if chosen.clone().any(|word| word != 0) { chosen.collect() } else { all.collect() }
    }

    /// A number that no other stream ever has.
    pub fn id(&self) -> u64 {
        self.id
    }

    pub fn device(&self) -> &'static Device {
        self.device
    }

    pub fn ordering(&self) -> Ordering {
        self.ordering
    }

    pub fn priority(&self) -> Priority {
        self.priority
    }

    /// Runs the work in this stream's order or, during a capture, adds it to the graph.
    pub fn enqueue(self: &Arc<Self>, work: &Work<'_>, completion: Completion) -> Result<()> {
        if self.capture_work(work)? {
            return Ok(());
        }
        self.follow_null_stream_rules()?;
        // AMD's runtime gives a copy of another device's memory to that device's null stream. So programs read each
        // device's results with no synchronisation, and without making it current.
        if let Work::Copy(copy) = work
            && let Some(owner) = copy.sole_owner().filter(|&owner| owner != self.device)
        {
            let null = owner.null_stream()?;
            null.follow_null_stream_rules()?;
            return self.execute_on(null, work, completion);
        }
        self.execute(work, completion)
    }

    pub fn query(self: &Arc<Self>) -> Result<()> {
        ensure(self.end_to_observe()?.reached()?, Status::NotReady)
    }

    pub fn synchronise(self: &Arc<Self>) -> Result<()> {
        self.end_to_observe()?.wait()?;
        self.device.pools.release_excess();
        Ok(())
    }

    /// The null stream is done only when the blocking streams are.
    fn end_to_observe(self: &Arc<Self>) -> Result<Point> {
        if self.ordering == Ordering::Null {
            self.follow_null_stream_rules()?;
        } else {
            self.refuse_if_capturing()?;
        }
        Ok(self.end())
    }

    /// Makes what is submitted next wait for the streams that this one implicitly follows.
    pub(crate) fn follow_null_stream_rules(self: &Arc<Self>) -> Result<()> {
        let follow = |other: &Arc<Self>, awaited: &AtomicU64| {
            let tick = other.last_tick();
            if tick.0 > awaited.load(Acquire) {
                self.wait_for(&Point { stream: other.clone(), tick })?;
                awaited.fetch_max(tick.0, Release);
            }
            Ok(())
        };
        match (self.ordering, self.device.null_stream_if_used()) {
            (Ordering::Null, _) => self.device.busy_blocking.visit(|other| follow(other, &other.tick_awaited_by_null)),
            (Ordering::Blocking, Some(null)) => follow(null, &self.null_tick_awaited),
            _ => Ok(()),
        }
    }

    /// Makes what is submitted next wait for a point.
    pub(crate) fn wait_for(self: &Arc<Self>, point: &Point) -> Result<()> {
        if point.is_on(self) || point.reached()? {
            return Ok(());
        }
        let command = if self.device.shares_backend_with(point.stream.device) {
            Command::Wait(anyhip_device::Point { queue: point.stream.queue.clone(), tick: point.tick })
        } else {
            let point = point.clone();
            // A fault stays with its device, and fails that device's next call.
            Command::HostCall(Arc::new(move || drop(point.wait())))
        };
        self.submit(&command)?;
        *self.awaited.lock() = (point.stream.id, point.tick);
        Ok(())
    }

    /// Whether what is submitted next is known to follow a point of another stream.
    pub(crate) fn has_awaited(&self, point: &Point) -> bool {
        let (stream, tick) = *self.awaited.lock();
        stream == point.stream.id && tick >= point.tick
    }

    pub(crate) fn mark(self: &Arc<Self>, timestamp: Option<Arc<dyn Timestamp>>) -> Result<Point> {
        Ok(Point { tick: self.submit(&Command::Mark(timestamp))?, stream: self.clone() })
    }

    /// Has the host do something of the runtime's own in this stream's order.
    pub(crate) fn call(self: &Arc<Self>, action: impl Fn() + Send + Sync + 'static) -> Result<()> {
        self.submit(&Command::HostCall(Arc::new(action))).map(drop)
    }

    /// The point after all that has been submitted.
    pub(crate) fn end(self: &Arc<Self>) -> Point {
        Point { stream: self.clone(), tick: self.last_tick() }
    }

    fn last_tick(&self) -> Tick {
        Tick(self.last.load(SeqCst))
    }

    fn has_reached(&self, tick: Tick) -> Result<bool> {
        let reached = self.queue.reached(tick).map_err(|error| self.device.note(error))?;
        self.device.check_fault().map(|()| reached)
    }

    fn submit(self: &Arc<Self>, command: &Command<'_>) -> Result<Tick> {
        self.device.check_fault()?;
        let tick = self.queue.submit(command).map_err(|error| self.device.note(error))?;
        self.last.fetch_max(tick.0, SeqCst);
        self.busy_list().add(self);
        Ok(tick)
    }

    fn busy_list(&self) -> &'static BusyStreams {
        if self.ordering == Ordering::Blocking { &self.device.busy_blocking } else { &self.device.busy_others }
    }
}

/// A place on a stream's timeline.
#[derive(Clone)]
pub struct Point {
    stream: Arc<Stream>,
    tick: Tick,
}

impl Point {
    pub(crate) fn is_on(&self, stream: &Arc<Stream>) -> bool {
        Arc::ptr_eq(&self.stream, stream)
    }

    /// Whether `other` is this point or a later one on the same stream.
    pub(crate) fn precedes(&self, other: &Self) -> bool {
        self.is_on(&other.stream) && self.tick <= other.tick
    }

    pub(crate) fn reached(&self) -> Result<bool> {
        self.stream.has_reached(self.tick)
    }

    /// Reached, or cut short by a fault: either way its work no longer uses memory.
    pub(crate) fn is_past(&self) -> bool {
        self.stream.is_past(self.tick)
    }

    pub(crate) fn wait(&self) -> Result<()> {
        let device = self.stream.device;
        self.stream.queue.wait(self.tick).map_err(|error| device.note(error))?;
        device.check_fault()
    }
}
