//! Capturing streams' work into a graph.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::*};

use parking_lot::Mutex;

use super::{Ordering, Stream};
use crate::graph::{Graph, Node};
use crate::work::Work;
use crate::{Error, Handle, Result, Status, require, thread};

/// Which captures forbid a thread the calls that are not in stream order, such as allocating.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CaptureMode {
    /// The thread's own, and all that began in this mode.
    Global,
    ThreadLocal,
    Relaxed,
}

impl CaptureMode {
    /// Sets the calling thread's mode and gives the one it had.
    pub fn exchange(self) -> Self {
        thread::CAPTURE_MODE.replace(self)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CaptureStatus {
    None,
    Active,
    Invalidated,
}

pub struct CaptureInfo {
    pub id: u64,
    pub graph: Handle<Graph>,
    /// What the next node will depend on. The stream keeps this slice until it next changes.
    pub dependencies: Arc<[Handle<Node>]>,
}

struct Capture {
    id: u64,
    mode: CaptureMode,
    thread: u64,
    origin: u64,
    graph: Handle<Graph>,
    /// False if the program brought the graph.
    owns_graph: bool,
    spoiled: AtomicBool,
    /// Empty once the capture is over.
    streams: Mutex<Vec<Arc<Stream>>>,
}

static CAPTURES: Mutex<Vec<Arc<Capture>>> = Mutex::new(Vec::new());
static ANY_CAPTURE: AtomicBool = AtomicBool::new(false);

/// A place in a capture: after these nodes.
#[derive(Clone)]
pub struct Position {
    capture: Arc<Capture>,
    nodes: Arc<[Handle<Node>]>,
}

impl Position {
    pub fn is_over(&self) -> bool {
        self.capture.streams.lock().is_empty()
    }

    /// Makes the capture fail, and gives the error for the call that is to blame.
    pub fn spoil(&self, status: Status, cause: &str) -> Error {
        self.capture.spoiled.store(true, Relaxed);
        status.because(cause)
    }

    fn check(&self) -> Result<()> {
        crate::ensure(!self.capture.spoiled.load(Relaxed), Status::StreamCaptureInvalidated)
    }

    fn extend(&mut self, nodes: &[Handle<Node>]) {
        let new = nodes.iter().filter(|node| !self.nodes.contains(node));
        self.nodes = self.nodes.iter().chain(new).copied().collect();
    }
}

/// A stream's part in a capture.
#[derive(Default)]
pub struct Membership {
    position: Mutex<Option<Position>>,
    /// Spares streams that are not capturing the lock.
    active: AtomicBool,
    /// A capture that began after this is set could never be ended.
    destroyed: AtomicBool,
}

impl Membership {
    fn get(&self) -> Option<Position> {
        if self.active.load(Acquire) { self.position.lock().clone() } else { None }
    }

    fn clear(&self) {
        let mut position = self.position.lock();
        *position = None;
        self.active.store(false, Release);
    }
}

fn not_capturing() -> Error {
    Status::IllegalState.because("the stream is not being captured")
}

/// Fails a call that is not in stream order, and the captures with it, if the thread's mode forbids it.
pub fn refuse_during_capture(status: Status) -> Result<()> {
    spoil_captures(status, |capture| match (thread::CAPTURE_MODE.get(), capture.mode) {
        (CaptureMode::Relaxed, _) | (_, CaptureMode::Relaxed) => false,
        (CaptureMode::Global, CaptureMode::Global) => true,
        _ => capture.thread == thread::id(),
    })
}

/// No mode lets a thread wait for a whole device while it is capturing.
pub fn refuse_during_own_capture() -> Result<()> {
    spoil_captures(Status::StreamCaptureUnsupported, |capture| capture.thread == thread::id())
}

fn spoil_captures(status: Status, forbids: impl Fn(&Capture) -> bool) -> Result<()> {
    if !ANY_CAPTURE.load(Acquire) {
        return Ok(());
    }
    let spoil = |capture: &&Arc<Capture>| capture.spoiled.store(true, Relaxed);
    let spoiled = CAPTURES.lock().iter().filter(|capture| forbids(capture)).inspect(spoil).count();
    if spoiled == 0 { Ok(()) } else { Err(status.because("this call is not allowed while a stream is being captured")) }
}

impl Stream {
    /// Begins a capture into a new graph, or into the program's graph after some of its nodes.
    pub fn begin_capture(
        self: &Arc<Self>,
        mode: CaptureMode,
        into: Option<(Handle<Graph>, &[Handle<Node>])>,
    ) -> Result<()> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        require!(self.ordering != Ordering::Null, StreamCaptureUnsupported, "the null stream cannot be captured");
        if let Some((graph, nodes)) = into {
            graph.get()?.check_members(nodes)?;
        }
        let mut position = self.capture.position.lock();
        require!(position.is_none(), IllegalState, "the stream is already being captured");
        require!(!self.capture.destroyed.load(Relaxed), ContextIsDestroyed, "the stream has been destroyed");
        let (graph, nodes) = into.unwrap_or_else(|| (Graph::create(), &[]));
        let capture = Arc::new(Capture {
            id: NEXT_ID.fetch_add(1, Relaxed),
            mode,
            thread: thread::id(),
            origin: self.id,
            graph,
            owns_graph: into.is_none(),
            spoiled: AtomicBool::new(false),
            streams: Mutex::new(vec![self.clone()]),
        });
        *position = Some(Position { capture: capture.clone(), nodes: nodes.into() });
        self.capture.active.store(true, Release);
        let mut captures = CAPTURES.lock();
        captures.push(capture);
        ANY_CAPTURE.store(true, Release);
        Ok(())
    }

    /// Whatever the outcome, a capture that this stream and thread may end is over, and its streams work again.
    pub fn end_capture(&self) -> Result<Handle<Graph>> {
        let position = self.capture.get().ok_or_else(not_capturing)?;
        let capture = &position.capture;
        require!(capture.origin == self.id, StreamCaptureUnmatched, "the capture began on another stream");
        let may_end = capture.mode == CaptureMode::Relaxed || capture.thread == thread::id();
        require!(may_end, StreamCaptureWrongThread, "the capture began on another thread");
        let tails = capture.finish().ok_or_else(not_capturing)?;
        let outcome = position.check().and_then(|()| {
            let joined = capture.graph.get()?.all_lead_to(&tails, &position.nodes);
            require!(joined, StreamCaptureUnjoined, "a stream that joined the capture has work that is not waited for");
            Ok(capture.graph)
        });
        outcome.inspect_err(|_| capture.discard_graph())
    }

    /// The stream is being destroyed. If the capture began on it, that is the end of the capture.
    pub(super) fn leave_capture(self: &Arc<Self>) {
        self.capture.destroyed.store(true, Relaxed);
        let position = self.capture.position.lock().clone();
        if let Some(Position { capture, .. }) = position.filter(|at| at.capture.origin == self.id)
            && capture.finish().is_some()
        {
            capture.discard_graph();
        }
    }

    pub fn capture_info(&self) -> Result<(CaptureStatus, Option<CaptureInfo>)> {
        if self.ordering == Ordering::Null && ANY_CAPTURE.load(Acquire) {
            let is_followed =
                |stream: &Arc<Self>| stream.ordering == Ordering::Blocking && stream.device == self.device;
            let implicit = CAPTURES.lock().iter().any(|capture| capture.streams.lock().iter().any(is_followed));
            crate::ensure(!implicit, Status::StreamCaptureImplicit)?;
        }
        Ok(match self.capture.get() {
            None => (CaptureStatus::None, None),
            Some(position) if position.check().is_err() => (CaptureStatus::Invalidated, None),
            Some(Position { capture, nodes }) => {
                (CaptureStatus::Active, Some(CaptureInfo { id: capture.id, graph: capture.graph, dependencies: nodes }))
            }
        })
    }

    /// Adds to, or replaces, what the next captured node will depend on.
    pub fn update_capture_dependencies(&self, nodes: &[Handle<Node>], replace: bool) -> Result<()> {
        let mut position = self.capture.position.lock();
        let position = position.as_mut().ok_or_else(not_capturing)?;
        position.capture.graph.get()?.check_members(nodes)?;
        if replace {
            position.nodes = Arc::new([]);
        }
        position.extend(nodes);
        Ok(())
    }

    pub fn is_capturing(&self) -> bool {
        self.capture.active.load(Acquire)
    }

    pub(crate) fn capture_position(&self) -> Result<Option<Position>> {
        self.capture.get().map(|position| position.check().map(|()| position)).transpose()
    }

    /// During a capture, adds the node that `add` makes from the graph and the node's dependencies.
    pub(crate) fn capture_with<T>(
        &self,
        add: impl FnOnce(&Arc<Graph>, &[Handle<Node>]) -> Result<(Handle<Node>, T)>,
    ) -> Result<Option<T>> {
        if !self.is_capturing() {
            return Ok(None);
        }
        let mut position = self.capture.position.lock();
        let Some(position) = position.as_mut() else { return Ok(None) };
        position.check()?;
        let (node, result) = add(&position.capture.graph.get()?, &position.nodes)?;
        position.nodes = Arc::new([node]);
        Ok(Some(result))
    }

    pub(super) fn capture_work(&self, work: &Work<'_>) -> Result<bool> {
        let added = self.capture_with(|graph, after| Ok((graph.add(work.clone().into_owned(), after)?, ())))?;
        Ok(added.is_some())
    }

    /// The stream waits for an event that was recorded during a capture.
    pub(crate) fn join_capture(self: &Arc<Self>, event: &Position) -> Result<()> {
        event.check()?;
        if self.ordering == Ordering::Null {
            return Err(event.spoil(Status::StreamCaptureImplicit, "the null stream cannot join a capture"));
        }
        match &mut *self.capture.position.lock() {
            Some(own) if Arc::ptr_eq(&own.capture, &event.capture) => own.extend(&event.nodes),
            Some(own) => return Err(own.spoil(Status::StreamCaptureMerge, "the event is part of another capture")),
            none => {
                let mut streams = event.capture.streams.lock();
                if !streams.is_empty() {
                    streams.push(self.clone());
                    *none = Some(event.clone());
                    self.capture.active.store(true, Release);
                }
            }
        }
        Ok(())
    }

    /// For the calls that watch a stream's progress.
    pub(super) fn refuse_if_capturing(&self) -> Result<()> {
        match self.capture.get() {
            Some(position) => Err(position.spoil(Status::StreamCaptureUnsupported, "the stream is being captured")),
            None => refuse_during_capture(Status::StreamCaptureUnsupported),
        }
    }
}

impl Capture {
    /// Releases the streams, and gives the last nodes of all of them. `None` if another thread has done so first.
    fn finish(&self) -> Option<Vec<Handle<Node>>> {
        {
            let mut captures = CAPTURES.lock();
            captures.retain(|capture| capture.id != self.id);
            ANY_CAPTURE.store(!captures.is_empty(), Release);
        }
        let streams = Some(std::mem::take(&mut *self.streams.lock())).filter(|streams| !streams.is_empty())?;
        let mut tails = Vec::new();
        for stream in streams {
            tails.extend(stream.capture.get().iter().flat_map(|position| position.nodes.iter()));
            stream.capture.clear();
        }
        Some(tails)
    }

    fn discard_graph(&self) {
        if self.owns_graph {
            drop(self.graph.remove());
        }
    }
}
