//! Commands that are prepared once and submitted many times.

use std::any::Any;

use crate::{Command, Result};

/// One node of a [`Recording`].
pub struct Step<'a> {
    /// A launch that is not cooperative, a fill, or a copy with no pageable memory. `None` only joins edges.
    pub command: Option<Command<'a>>,
    /// The positions of the earlier steps that it follows.
    pub after: Vec<usize>,
}

/// A graph of commands in a form that its device starts faster than the commands one by one.
///
/// [`Command::Replay`] runs it. Steps with no path between them may run together.
pub trait Recording: Any + Send + Sync {
    /// Replaces the steps, but not for the replays that are queued. It is cheapest when little has changed.
    ///
    /// After `false` or an error it must not be replayed. `false` says that these steps can only be submitted singly.
    fn set(&self, steps: Vec<Step<'_>>) -> Result<bool>;
}
