//! A queue is one of the driver's streams, with events at the places on its timeline that someone has asked about.

use std::{
    collections::VecDeque,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use anyhip_device::{Command, Priority, Queue, Result, Tick};
use parking_lot::Mutex;

use crate::{
    context::Context,
    copy,
    device::ours,
    driver::{CuStream, Outcome, STREAM_NON_BLOCKING, output},
    event::{Event, Stamp},
    fault::Suspects,
    graph::Graph,
    host_call::Gate,
    kernel::Translated,
};

/// Each time this many more marks are outstanding, the old ones are retired. Asking costs as much as recording.
const MARKS_KEPT: usize = 64;

pub struct Stream {
    context: Arc<Context>,
    handle: CuStream,
    /// A command is counted once the driver has it, so an event recorded after reading this covers that tick.
    submitted: AtomicU64,
    reached: AtomicU64,
    /// By rising tick.
    marks: Mutex<VecDeque<Mark>>,
    gate: Mutex<Gate>,
    suspects: Arc<Suspects>,
}

/// An event that happens once the stream has reached a tick.
#[derive(Clone)]
struct Mark {
    tick: Tick,
    event: Arc<Event>,
}

impl Stream {
    pub fn create(context: Arc<Context>, priority: Priority) -> Result<Self> {
        // SAFETY: the driver writes two integers, then one handle.
        let handle = context.enter(|driver| unsafe {
            let (mut least, mut greatest) = (0, 0);
            driver.cuCtxGetStreamPriorityRange(&mut least, &mut greatest)?;
            let level = match priority {
                Priority::High => greatest,
                Priority::Normal => (least + greatest) / 2,
                Priority::Low => least,
            };
            output(|stream| driver.cuStreamCreateWithPriority(stream, STREAM_NON_BLOCKING, level))
        })?;
        Ok(Self {
            suspects: context.faults.watch(),
            context,
            handle,
            submitted: AtomicU64::new(0),
            reached: AtomicU64::new(0),
            marks: Mutex::default(),
            gate: Mutex::default(),
        })
    }

    fn count(&self) -> Tick {
        Tick(self.submitted.fetch_add(1, Ordering::AcqRel) + 1)
    }

    /// Records an event for a tick that no earlier mark is past.
    fn record(&self, marks: &mut VecDeque<Mark>, tick: Tick, event: Option<Arc<Event>>) -> Outcome<Mark> {
        while marks.len() >= 2 * MARKS_KEPT
            && marks.len().is_multiple_of(MARKS_KEPT)
            && marks[MARKS_KEPT - 1].event.has_happened()?
        {
            self.retire(marks[MARKS_KEPT - 1].tick, marks);
        }
        let mark = Mark { tick, event: event.map_or_else(|| Event::plain(&self.context).map(Arc::new), Ok)? };
        // SAFETY: the stream lives as long as `self`.
        unsafe { mark.event.record(self.handle) }?;
        marks.push_back(mark.clone());
        Ok(mark)
    }

    fn retire(&self, reached: Tick, marks: &mut VecDeque<Mark>) {
        self.reached.fetch_max(reached.0, Ordering::AcqRel);
        marks.drain(..marks.partition_point(|mark| mark.tick <= reached));
        self.suspects.finished(reached);
    }

    /// The first mark at or after `tick`, made now if there is none. `None` if the tick is known to be reached.
    fn mark_for(&self, tick: Tick) -> Result<Option<Mark>> {
        let is_reached = || self.reached.load(Ordering::Acquire) >= tick.0;
        if is_reached() {
            return Ok(None);
        }
        self.context.enter(|_| {
            let mut marks = self.marks.lock();
            match marks.get(marks.partition_point(|mark| mark.tick < tick)) {
                _ if is_reached() => Ok(None),
                Some(mark) => Ok(Some(mark.clone())),
                None => self.record(&mut marks, self.submitted(), None).map(Some),
            }
        })
    }

    /// Asks `look` whether the mark for `tick` has happened.
    fn observe(&self, tick: Tick, look: impl FnOnce(&Event) -> Outcome<bool>) -> Result<bool> {
        let Some(mark) = self.mark_for(tick)? else { return Ok(true) };
        let happened = self.context.enter(|_| look(&mark.event))?;
        if happened {
            self.retire(mark.tick, &mut self.marks.lock());
        }
        Ok(happened)
    }
}

impl Queue for Stream {
    fn submit(&self, command: &Command<'_>) -> Result<Tick> {
        let (context, stream) = (&*self.context, self.handle);
        // SAFETY: the stream lives as long as `self`, and the runtime vouches for the addresses in a command.
        unsafe {
            match command {
                Command::Launch(launch) => {
                    let kernel = ours::<Translated>(&*launch.kernel)?;
                    let dispatch_id = self.submitted().0;
                    kernel.launch(launch, dispatch_id, stream)?;
                    let tick = self.count();
                    self.suspects.launched(tick, kernel.name());
                    return Ok(tick);
                }
                Command::Replay(recording) => {
                    return ours::<Graph>(&**recording)?.replay(stream, |kernels| {
                        let tick = self.count();
                        kernels.iter().for_each(|name| self.suspects.launched(tick, name));
                        tick
                    });
                }
                Command::Mark(timestamp) => {
                    let event = timestamp.as_deref().map(|it| ours::<Stamp>(it).map(|stamp| stamp.event.clone()));
                    let event = event.transpose()?;
                    return context.enter(|_| {
                        let mut marks = self.marks.lock();
                        self.record(&mut marks, self.count(), event).map(|mark| mark.tick)
                    });
                }
                Command::Copy(transfer) => context.enter(|driver| copy::transfer(driver, transfer, stream))?,
                Command::Fill(fill) => context.enter(|driver| copy::fill(driver, fill, stream))?,
                Command::HostCall(call) => {
                    context.enter(|_| self.gate.lock().enqueue(context, call.clone(), stream))?
                }
                Command::Wait(point) => {
                    if let Some(mark) = ours::<Self>(&*point.queue)?.mark_for(point.tick)? {
                        context.enter(|_| mark.event.hold(stream))?;
                    }
                }
            }
        }
        Ok(self.count())
    }

    fn run(&self, command: &Command<'_>) -> Result<()> {
        let staged = match command {
            // SAFETY: as for submitting, and a copy of pageable memory comes to an idle queue.
            Command::Copy(transfer) => unsafe { self.context.staging.copy(&self.context, transfer, self.handle) },
            _ => None,
        };
        staged.unwrap_or_else(|| self.wait(self.submit(command)?))
    }

    fn submitted(&self) -> Tick {
        Tick(self.submitted.load(Ordering::Acquire))
    }

    fn reached(&self, tick: Tick) -> Result<bool> {
        self.observe(tick, Event::has_happened)
    }

    fn wait(&self, tick: Tick) -> Result<()> {
        self.observe(tick, |event| event.wait().map(|()| true)).map(drop)
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        // SAFETY: nothing else has the handle. The driver lets the stream's work finish.
        let _ = self.context.enter(|driver| unsafe { driver.cuStreamDestroy_v2(self.handle) });
    }
}
