//! Contexts. A device has exactly one, so all that is left of them is each thread's stack.

use std::sync::Arc;

use crate::handle::object;
use crate::{Device, Handle, Result, Runtime, Status, thread};

pub struct Context {
    ordinal: usize,
}

object!(Context, "context", InvalidContext);

impl Context {
    pub(crate) fn create(ordinal: usize) -> Handle<Self> {
        Handle::new(Arc::new(Self { ordinal }))
    }

    pub fn device(&self) -> &'static Device {
        &Runtime::get().devices()[self.ordinal]
    }

    /// Pushes the context and leaves the current device alone, as creating one does.
    pub fn push(&self) {
        thread::with(|thread| thread.contexts.push(self.ordinal));
    }

    /// Pops the context if it is on top.
    pub fn leave(&self) {
        thread::with(|thread| thread.contexts.pop_if(|top| *top == self.ordinal));
    }

    /// Pops the top context. The current device stays as it is.
    pub fn pop() -> Result<Handle<Self>> {
        let ordinal = thread::with(|thread| thread.contexts.pop()).ok_or(Status::InvalidContext)?;
        Ok(Runtime::get().devices()[ordinal].context())
    }
}
