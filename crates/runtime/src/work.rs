//! Work that has been checked. A stream runs it or, while capturing, makes it a graph's node.

use std::sync::Arc;

use anyhip_device::{Address, HostCall};

use crate::graph::Graph;
use crate::handle::Owned;
use crate::launch::KernelCall;
use crate::memory::{Copy, Fill, Reservation};
use crate::stream::ValueBatch;
use crate::{Device, Event, Handle, thread};

#[derive(Clone)]
pub enum Work<'a> {
    Kernel(KernelCall<'a>),
    Copy(Copy),
    Fill(Fill),
    Host(HostFunction),
    Values(ValueBatch),
    Record(Handle<Event>, Arc<Event>),
    Wait(Handle<Event>, Arc<Event>),
    // The rest occur only in graphs.
    Empty,
    Child(Arc<Owned<Graph>>),
    Allocate(Arc<Reservation>, AllocationRequest),
    Free(Arc<Reservation>),
}

impl Work<'_> {
    pub fn into_owned(self) -> Work<'static> {
        match self {
            Self::Kernel(call) => Work::Kernel(call.into_owned()),
            Self::Copy(copy) => Work::Copy(copy),
            Self::Fill(fill) => Work::Fill(fill),
            Self::Host(function) => Work::Host(function),
            Self::Values(batch) => Work::Values(batch),
            Self::Record(handle, event) => Work::Record(handle, event),
            Self::Wait(handle, event) => Work::Wait(handle, event),
            Self::Empty => Work::Empty,
            Self::Child(graph) => Work::Child(graph),
            Self::Allocate(memory, request) => Work::Allocate(memory, request),
            Self::Free(memory) => Work::Free(memory),
        }
    }

    pub(crate) fn is_same_kind(&self, other: &Self) -> bool {
        std::mem::discriminant(self) == std::mem::discriminant(other)
    }

    /// The device that runs this work when it is given to a stream of `device`.
    pub(crate) fn device(&self, device: &'static Device) -> &'static Device {
        match self {
            Self::Kernel(call) => call.function.device(),
            Self::Copy(copy) => copy.device(device),
            Self::Fill(fill) => fill.device(device),
            Self::Record(_, event) => event.device(),
            _ => device,
        }
    }
}

/// What a node that allocates was asked for.
#[derive(Clone, Copy, Default)]
pub struct AllocationRequest {
    pub bytes: u64,
    /// The program's list of the devices with access, and its length. It is given back, and never read again.
    pub access: (Address, u64),
}

#[derive(Clone)]
pub struct HostFunction {
    /// The function and its argument, as the program gave them.
    pub given: (Address, Address),
    pub(crate) call: HostCall,
}

impl HostFunction {
    pub fn new(given: (Address, Address), call: impl Fn() + Send + Sync + 'static) -> Self {
        Self { given, call: Arc::new(move || thread::run_host_function(&call)) }
    }
}
