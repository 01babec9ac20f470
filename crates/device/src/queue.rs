//! Queues, and the timelines that order them.

use std::any::Any;
use std::sync::Arc;
use std::time::Instant;

use crate::{Command, Result};

/// A place on a queue's timeline: the number of commands submitted up to it. Every queue has reached tick 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tick(pub u64);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Priority {
    High,
    #[default]
    Normal,
    Low,
}

/// Runs commands in order, each seeing all that the ones before it wrote. Queues run side by side, and one that waits
/// (in a host call, or in a kernel that spins) never starves another. Dropping a queue does not cancel its commands.
///
/// Watching a timeline costs a GPU an event or a signal, so only the tick of a [`Command::Mark`] is exact. For any
/// other, a queue may answer for a later tick, up to the last one submitted when it is asked.
pub trait Queue: Any + Send + Sync {
    /// Starts a command, or queues it to start with no further call, and gives the tick at which it is complete. It
    /// copies what it borrows, and does not wait for earlier commands. A launch allocates nothing.
    fn submit(&self, command: &Command<'_>) -> Result<Tick>;

    /// Submits a command and waits for it. A back end may do better, such as working on the caller's thread.
    fn run(&self, command: &Command<'_>) -> Result<()> {
        self.wait(self.submit(command)?)
    }

    /// The tick of the last command submitted.
    fn submitted(&self) -> Tick;

    /// Whether the queue has reached `tick`. It is cheap for a tick already seen reached, and fails like `wait`.
    fn reached(&self, tick: Tick) -> Result<bool>;

    /// Spins briefly, then sleeps, until the queue reaches `tick`. Other threads may submit meanwhile.
    ///
    /// A kernel's [fault](crate::Error::Fault) is given to at least one caller, and the timeline moves past it.
    fn wait(&self, tick: Tick) -> Result<()>;
}

/// A tick on a given queue.
#[derive(Clone)]
pub struct Point {
    pub queue: Arc<dyn Queue>,
    pub tick: Tick,
}

impl Point {
    pub fn reached(&self) -> Result<bool> {
        self.queue.reached(self.tick)
    }

    pub fn wait(&self) -> Result<()> {
        self.queue.wait(self.tick)
    }
}

/// The time at which a queue reached a mark.
pub trait Timestamp: Any + Send + Sync {
    /// Milliseconds from `start` to this, perhaps negative. Both are of one device, and both marks have been reached.
    fn milliseconds_since(&self, start: &dyn Timestamp) -> Result<f32>;

    /// The time of a mark that has been reached, if the device keeps it by the host's clock.
    fn on_host(&self) -> Option<Instant> {
        None
    }
}
