//! Timing calls and commands for `anyhip trace`.
//!
//! A command that is queued lies between two timestamps, which a thread of ours reads once they are reached. So tracing
//! makes no call wait that would not wait anyway.

use std::cell::Cell;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

pub use anyhip_device::trace::is_on;
use anyhip_device::trace::{self, Kind, Span, Track};
use anyhip_device::{Command, MemoryKind, Region, Timestamp};
use parking_lot::Mutex;

use crate::stream::{Point, Stream};
use crate::{Device, Result, Status};

/// How much of the trace a process that is killed may lose.
const PERIOD: Duration = Duration::from_millis(20);
/// A GPU gives the time between two timestamps as a float, which is good to 0.1 µs for this many nanoseconds.
const ANCHOR_LIFE: u64 = 1_000_000_000;
const ANCHOR_TRIES: usize = 4;

thread_local! {
    /// Within a call, its correlation id: zero until it queues work.
    static CORRELATION: Cell<u64> = const { Cell::new(0) };
}

/// Runs one of the program's calls.
pub fn call(name: &'static str, body: impl FnOnce() -> Status) -> Status {
    let (outer, start) = (CORRELATION.replace(0), trace::now());
    let status = body();
    let (correlation, details) = (CORRELATION.replace(outer), [status as u64; _]);
    if is_on() {
        trace::record(&Span { correlation, details, ..Span::since(start, Kind::Call, name) });
    }
    status
}

/// The id that ties the call in progress to its work.
fn correlation() -> u64 {
    static LAST: AtomicU64 = AtomicU64::new(0);
    if CORRELATION.get() == 0 {
        CORRELATION.set(LAST.fetch_add(1, Relaxed) + 1);
    }
    CORRELATION.get()
}

/// What the log of a launch ends with.
pub(crate) fn for_log() -> impl fmt::Display {
    fmt::from_fn(|f| if is_on() { write!(f, ", correlation id {}", correlation()) } else { Ok(()) })
}

/// A span that lacks its times. `kernel` names a launch.
fn describe(stream: &Stream, command: &Command<'_>, kernel: &str) -> Span<Box<str>> {
    let side = |region: Region| match region.kind {
        None => "pageable",
        Some(MemoryKind::Device) => "device",
        Some(MemoryKind::Pinned) => "pinned",
        Some(MemoryKind::Managed) => "managed",
    };
    let bytes = |extent: anyhip_device::Extent| [extent.width * extent.height * extent.depth; _];
    let (kind, name, details) = match command {
        Command::Launch(launch) => {
            let sizes = [launch.geometry.workgroups(), launch.geometry.workgroup.map(u32::from)];
            (Kind::Kernel, kernel.into(), std::array::from_fn(|index| sizes.as_flattened()[index].into()))
        }
        Command::Copy(it) => (Kind::Copy, format!("{} to {}", side(it.from), side(it.to)).into(), bytes(it.extent)),
        Command::Fill(it) => (Kind::Fill, format!("fill {}", side(it.to)).into(), bytes(it.extent)),
        _ => (Kind::HostFunction, "host function".into(), [0; _]),
    };
    let track = Track::Stream { device: stream.device().ordinal() as u32, id: stream.id() as u32 };
    Span { kind, name, track, start: 0, end: 0, correlation: correlation(), details }
}

/// Runs a command, waits for it and times it.
pub(crate) fn run(stream: &Arc<Stream>, command: &Command<'_>) -> Result<()> {
    stream.end().wait()?;
    let start = trace::now();
    let (outcome, end) = (stream.run(command), trace::now());
    trace::record(&Span { start, end, ..describe(stream, command, "") });
    outcome
}

/// Times a command that `submit` queues.
pub(crate) fn queue(
    stream: &Arc<Stream>,
    command: &Command<'_>,
    kernel: &str,
    submit: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let (span, backend, asked) = (describe(stream, command, kernel), &stream.device().backend, trace::now());
    let marks = [backend.create_timestamp()?, backend.create_timestamp()?];
    stream.mark(Some(marks[0].clone()))?;
    submit()?;
    let done = stream.mark(Some(marks[1].clone()))?;
    // An idle queue reaches the first mark while the kernel is still being translated.
    let span = Span { start: asked.max(trace::TRANSLATED.get()), ..span };
    QUEUED.lock().push(Queued { span, device: stream.device(), marks, done });
    Ok(())
}

struct Queued {
    /// Its start is the earliest that is possible.
    span: Span<Box<str>>,
    device: &'static Device,
    marks: [Arc<dyn Timestamp>; 2],
    done: Point,
}

static QUEUED: Mutex<Vec<Queued>> = Mutex::new(Vec::new());
static COLLECTOR: Mutex<Collector> = Mutex::new(Collector { waiting: Vec::new(), anchors: Vec::new() });

struct Collector {
    waiting: Vec<Queued>,
    anchors: Vec<Anchor>,
}

/// One moment by a GPU's clock and by the host's.
struct Anchor {
    device: &'static Device,
    mark: Arc<dyn Timestamp>,
    time: u64,
}

impl Anchor {
    /// The quickest of a few round trips bounds the moment best.
    fn new(device: &'static Device) -> Result<Self> {
        let attempt = |_| {
            let (stream, mark, before) = (device.setup_stream()?, device.backend.create_timestamp()?, trace::now());
            stream.mark(Some(mark.clone()))?.wait()?;
            let trip = trace::now() - before;
            Ok((trip, Self { device, mark, time: before + trip / 2 }))
        };
        let attempts = (0..ANCHOR_TRIES).map(attempt).collect::<Result<Vec<_>>>()?;
        Ok(attempts.into_iter().min_by_key(|&(trip, _)| trip).expect("there are several attempts").1)
    }
}

impl Collector {
    fn time_of(&mut self, device: &'static Device, mark: &dyn Timestamp) -> Result<u64> {
        if let Some(instant) = mark.on_host() {
            return Ok(trace::time_of(instant));
        }
        let anchor = match self.anchors.iter().position(|anchor| anchor.device == device) {
            Some(position) => &self.anchors[position],
            None => self.anchors.push_mut(Anchor::new(device)?),
        };
        Ok(anchor.time.saturating_add_signed((f64::from(mark.milliseconds_since(&*anchor.mark)?) * 1e6) as i64))
    }

    fn collect(&mut self) {
        self.waiting.append(&mut QUEUED.lock());
        self.anchors.retain(|anchor| trace::now() - anchor.time < ANCHOR_LIFE);
        // What follows an unfinished command in its stream is unfinished too, and is written after it.
        let mut busy = Vec::new();
        let is_done = |queued: &mut Queued| {
            let blocked = busy.contains(&queued.span.track);
            let done = !blocked && queued.done.is_past();
            busy.extend((!done && !blocked).then_some(queued.span.track));
            done
        };
        for Queued { span, device, marks, .. } in self.waiting.extract_if(.., is_done).collect::<Vec<_>>() {
            // A GPU that has faulted tells no times.
            if let [Ok(start), Ok(end)] = marks.map(|mark| self.time_of(device, &*mark)) {
                let start = start.max(span.start);
                trace::record(&Span { start, end: end.max(start), ..span });
            }
        }
        trace::flush();
    }
}

/// The runtime has started, and will call [`finish`].
pub(crate) fn start() {
    let collect = || {
        loop {
            std::thread::sleep(PERIOD);
            COLLECTOR.lock().collect();
        }
    };
    if is_on() {
        let thread = std::thread::Builder::new().name("anyhip-trace".into());
        trace::set_buffered(thread.spawn(collect).is_ok());
    }
}

/// The devices are idle, and the process is ending. Its destructors may still make calls.
pub(crate) fn finish() {
    if is_on() {
        let mut collector = COLLECTOR.lock();
        collector.collect();
        trace::set_buffered(false);
        // The thread must not call a driver that is shutting down.
        std::mem::forget(collector);
    }
}
