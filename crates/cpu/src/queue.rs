//! A queue: commands that a worker runs in order, and the timeline that says how far it has come.

use std::{
    any::Any,
    borrow::Cow,
    collections::VecDeque,
    ops::Range,
    sync::{
        Arc, OnceLock, Weak,
        atomic::{
            AtomicBool, AtomicU64,
            Ordering::{Relaxed, SeqCst},
        },
    },
    time::Instant,
};

use anyhip_device::{Command, Error, Launch, Priority, Queue, Result, Tick, Timestamp};
use parking_lot::{Condvar, Mutex};

use crate::{
    launch::{self, ArgumentBlock},
    pool::{Pool, Task},
    transfer::Writing,
};

/// An idle queue keeps room for this many commands, and for their arguments.
const KEPT_COMMANDS: usize = 1024;
const KEPT_ARGUMENT_BYTES: usize = 256 * KEPT_COMMANDS;

pub struct CpuQueue {
    this: Weak<CpuQueue>,
    pool: Arc<Pool>,
    priority: Priority,
    inbox: Mutex<Inbox>,
    /// Only the thread that drives the queue locks this.
    driver: Mutex<Driver>,
    submitted: AtomicU64,
    completed: AtomicU64,
    /// The first tick that a sleeping thread or a parked queue waits for.
    awaited: AtomicU64,
    watchers: Mutex<Watchers>,
    advanced: Condvar,
    has_failure: AtomicBool,
}

/// Commands, each with the place of its arguments. The two batches of a queue trade places, and so keep their memory.
#[derive(Default)]
struct Batch {
    commands: VecDeque<(Command<'static>, Range<usize>)>,
    arguments: Vec<u8>,
}

#[derive(Default)]
struct Inbox {
    batch: Batch,
    /// A thread is driving the queue, or it is waiting for one, or it is parked.
    active: bool,
}

#[derive(Default)]
struct Driver {
    batch: Batch,
    block: ArgumentBlock,
}

#[derive(Default)]
struct Watchers {
    /// Queues whose next command waits for this one. They hold no thread meanwhile.
    parked: Vec<(Tick, Arc<CpuQueue>)>,
    /// The first that no caller has been given yet.
    failure: Option<(Tick, Error)>,
}

fn downcast<T: Any>(value: &dyn Any) -> &T {
    value.downcast_ref().expect("a back end gets only its own queues and timestamps")
}

impl CpuQueue {
    pub fn new(pool: Arc<Pool>, priority: Priority) -> Result<Arc<Self>> {
        pool.start()?;
        Ok(Arc::new_cyclic(|this| Self {
            this: this.clone(),
            pool,
            priority,
            inbox: Mutex::default(),
            driver: Mutex::default(),
            submitted: AtomicU64::new(0),
            completed: AtomicU64::new(0),
            awaited: AtomicU64::new(u64::MAX),
            watchers: Mutex::default(),
            advanced: Condvar::new(),
            has_failure: AtomicBool::new(false),
        }))
    }

    fn schedule(&self, priority: Priority) {
        self.pool.post(self.this.upgrade().expect("a queue in use is alive"), priority);
    }

    fn has_reached(&self, tick: Tick) -> bool {
        self.completed.load(SeqCst) >= tick.0
    }

    fn has_more(&self) -> bool {
        self.submitted.load(Relaxed) > self.completed.load(Relaxed)
    }

    /// Asks to be told of a tick, unless it has been reached. The caller holds the watchers' lock.
    fn watch(&self, tick: Tick) -> bool {
        self.awaited.fetch_min(tick.0, SeqCst);
        !self.has_reached(tick)
    }

    /// Has `other` scheduled when this queue reaches the tick, unless it already has.
    fn park(&self, tick: Tick, other: &Arc<CpuQueue>) -> bool {
        let mut watchers = self.watchers.lock();
        self.watch(tick).then(|| watchers.parked.push((tick, other.clone()))).is_some()
    }

    fn complete_one(&self, outcome: Result<()>) {
        let tick = Tick(self.completed.load(Relaxed) + 1);
        if let Err(error) = outcome {
            self.watchers.lock().failure.get_or_insert((tick, error));
            self.has_failure.store(true, SeqCst);
        }
        self.completed.store(tick.0, SeqCst);
        if self.awaited.load(SeqCst) <= tick.0 {
            let parked = &mut self.watchers.lock().parked;
            parked
                .extract_if(.., |(awaited, _)| *awaited <= tick)
                .for_each(|(_, queue)| queue.schedule(queue.priority));
            self.awaited.store(parked.iter().map(|(awaited, _)| awaited.0).min().unwrap_or(u64::MAX), SeqCst);
            self.advanced.notify_all();
        }
    }

    fn take_failure(&self, reached: Tick) -> Result<()> {
        if !self.has_failure.load(SeqCst) {
            return Ok(());
        }
        let failure = &mut self.watchers.lock().failure;
        let taken = failure.take_if(|(tick, _)| *tick <= reached);
        self.has_failure.store(failure.is_some(), SeqCst);
        taken.map_or(Ok(()), |(_, error)| Err(error))
    }

    /// Fetches the commands submitted since the last batch, or leaves the queue idle and gives `false`.
    fn refill(&self, batch: &mut Batch) -> bool {
        // A program that has just submitted a command often has another, and an active queue takes it for less.
        self.pool.spin_until(|| self.has_more() || self.pool.has_waiting_tasks());
        batch.arguments.clear();
        if !self.has_more() {
            batch.commands.shrink_to(KEPT_COMMANDS);
            batch.arguments.shrink_to(KEPT_ARGUMENT_BYTES);
        }
        let mut inbox = self.inbox.lock();
        std::mem::swap(&mut inbox.batch, batch);
        inbox.active = !batch.commands.is_empty();
        inbox.active
    }

    fn execute(&self, command: Command, arguments: &[u8], block: &mut ArgumentBlock) -> Result<()> {
        match command {
            Command::Launch(launch) => {
                let launch = Launch { arguments: Cow::Borrowed(arguments), ..launch };
                return launch::run(&self.pool, &launch, block, self.completed.load(Relaxed));
            }
            Command::Mark(Some(timestamp)) => _ = downcast::<CpuTimestamp>(&*timestamp).0.set(Instant::now()),
            Command::HostCall(call) => {
                let _blocked = self.pool.block();
                call();
            }
            Command::Copy(_) | Command::Fill(_) => {
                if let Some(writing) = Writing::new(&command, self.pool.size()) {
                    writing.finish(|job| self.pool.share(job));
                }
            }
            Command::Mark(None) | Command::Wait(_) => {}
            Command::Replay(_) => unreachable!("a simulated device makes no recordings"),
        }
        Ok(())
    }
}

impl Task for CpuQueue {
    fn run(self: Arc<Self>) {
        let Driver { batch, block } = &mut *self.driver.lock();
        while !batch.commands.is_empty() || self.refill(batch) {
            if let Command::Wait(point) = &batch.commands[0].0
                && downcast::<Self>(&*point.queue).park(point.tick, &self)
            {
                return;
            }
            if let Some((command, arguments)) = batch.commands.pop_front() {
                self.complete_one(self.execute(command, &batch.arguments[arguments], block));
            }
            if self.pool.has_waiting_tasks() && self.has_more() {
                return self.schedule(Priority::Normal);
            }
        }
    }
}

impl Queue for CpuQueue {
    fn submit(&self, command: &Command<'_>) -> Result<Tick> {
        let (command, arguments) = match command {
            Command::Launch(launch) => {
                launch::prepare(launch)?;
                let kept = Launch { kernel: launch.kernel.clone(), arguments: Cow::Borrowed(&[]), ..*launch };
                (Command::Launch(kept), &*launch.arguments)
            }
            other => (other.clone().into_owned(), &[][..]),
        };
        let mut inbox = self.inbox.lock();
        let start = inbox.batch.arguments.len();
        inbox.batch.arguments.extend_from_slice(arguments);
        inbox.batch.commands.push_back((command, start..start + arguments.len()));
        let tick = Tick(self.submitted.fetch_add(1, SeqCst) + 1);
        let was_active = std::mem::replace(&mut inbox.active, true);
        drop(inbox);
        if !was_active {
            self.schedule(self.priority);
        }
        Ok(tick)
    }

    /// A copy or fill that has nothing to wait for is done on the caller's thread. It needs no tick, since nobody can
    /// tell that it did not come before whatever is submitted meanwhile.
    fn run(&self, command: &Command<'_>) -> Result<()> {
        let last = self.submitted();
        let Some(writing) = Writing::new(command, self.pool.size()) else { return self.wait(self.submit(command)?) };
        self.wait(last)?;
        writing.finish(|job| self.pool.share_as_guest(job));
        Ok(())
    }

    fn submitted(&self) -> Tick {
        Tick(self.submitted.load(SeqCst))
    }

    fn reached(&self, tick: Tick) -> Result<bool> {
        if self.has_reached(tick) { self.take_failure(tick).map(|()| true) } else { Ok(false) }
    }

    fn wait(&self, tick: Tick) -> Result<()> {
        if !self.pool.spin_until(|| self.has_reached(tick)) {
            self.advanced.wait_while(&mut self.watchers.lock(), |_| self.watch(tick));
        }
        self.take_failure(tick)
    }
}

#[derive(Default)]
pub struct CpuTimestamp(OnceLock<Instant>);

impl Timestamp for CpuTimestamp {
    fn milliseconds_since(&self, start: &dyn Timestamp) -> Result<f32> {
        let unset = || Error::System("a timestamp was read before its queue reached it".into());
        let (start, end) = (*downcast::<Self>(start).0.get().ok_or_else(unset)?, *self.0.get().ok_or_else(unset)?);
        Ok(((end - start).as_secs_f32() - (start - end).as_secs_f32()) * 1e3)
    }

    fn on_host(&self) -> Option<Instant> {
        self.0.get().copied()
    }
}
