//! Turning work into commands for a queue.

use std::sync::{Arc, OnceLock};

use anyhip_device::{Address, Command, Launch, MemoryKind, Pattern, Priority, Region};

use super::{Ordering, Stream, ValueBatch};
use crate::launch::{GridRecord, KernelCall};
use crate::log::{self, Level, Topic};
use crate::memory::{self, Copy};
use crate::services::PrintfBuffer;
use crate::variables::Serialise;
use crate::work::{HostFunction, Work};
use crate::{Device, Result, Runtime, trace};

/// When a call that enqueues work returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Completion {
    /// As soon as the program may reuse its pageable memory, or read what it copies within the host.
    Async,
    /// When the work is done, unless the host could not tell the difference.
    Sync,
    /// A graph's launch, which waits only for pageable memory.
    Deferred,
}

impl Stream {
    /// Submits work with no regard to captures or to the null stream.
    pub(crate) fn execute(self: &Arc<Self>, work: &Work<'_>, completion: Completion) -> Result<()> {
        let device = work.device(self.device);
        if device != self.device {
            return self.execute_on(&self.delegate(device)?, work, completion);
        }
        let variables = &Runtime::get().variables;
        match work {
            Work::Kernel(call) => {
                self.serialised(variables.kernels, || self.timed(call.function.name(), || self.launch(call)))
            }
            Work::Copy(copy) => {
                self.serialised(variables.copies, || self.timed("copy", || self.copy(copy, completion)))
            }
            Work::Fill(fill) => {
                let Some(command) = fill.command(device) else { return Ok(()) };
                self.timed("fill", || self.issue(&command, completion == Completion::Sync && fill.host_can_tell()))
            }
            Work::Host(HostFunction { call, .. }) | Work::Values(ValueBatch { call, .. }) => {
                self.issue(&Command::HostCall(call.clone()), false)
            }
            Work::Record(_, event) => event.mark(self),
            Work::Wait(_, event) => event.await_in(self),
            Work::Allocate(memory, _) => {
                memory.set_allocated(true);
                Ok(())
            }
            Work::Free(memory) => {
                memory.set_allocated(false);
                Ok(())
            }
            Work::Empty | Work::Child(_) => Ok(()),
        }
    }

    /// Has another stream run the work, at this place in this stream's order.
    pub(super) fn execute_on(
        self: &Arc<Self>,
        other: &Arc<Self>,
        work: &Work<'_>,
        completion: Completion,
    ) -> Result<()> {
        other.wait_for(&self.end())?;
        other.execute(work, completion)?;
        self.wait_for(&other.end())
    }

    fn issue(self: &Arc<Self>, command: &Command<'_>, wait: bool) -> Result<()> {
        if !wait {
            return self.queue_traced(command, "");
        }
        if trace::is_on() { trace::run(self, command) } else { self.run(command) }
    }

    fn queue_traced(self: &Arc<Self>, command: &Command<'_>, kernel: &str) -> Result<()> {
        let submit = || self.submit(command).map(drop);
        if trace::is_on() { trace::queue(self, command, kernel, submit) } else { submit() }
    }

    fn serialised(self: &Arc<Self>, serialise: Serialise, submit: impl FnOnce() -> Result<()>) -> Result<()> {
        let wait_if = |wanted| if wanted { self.end().wait() } else { Ok(()) };
        wait_if(serialise.before)?;
        submit()?;
        wait_if(serialise.after)
    }

    /// If the log asks for times, has the queue tell the host when it starts a command and when it is done.
    fn timed(self: &Arc<Self>, name: &str, submit: impl FnOnce() -> Result<()>) -> Result<()> {
        if !log::enabled(Level::Info, Topic::Times) {
            return submit();
        }
        let (name, started) = (name.to_owned(), Arc::new(OnceLock::new()));
        let start = move || started.get_or_init(log::elapsed).as_nanos();
        let note_start = start.clone();
        self.submit(&Command::HostCall(Arc::new(move || _ = note_start())))?;
        submit()?;
        let log_end = move || {
            let (start, end) = (start(), log::elapsed().as_nanos());
            log::write(Level::Info, Topic::Times, format_args!("{name}: start/end = {start} / {end} ns"));
        };
        self.submit(&Command::HostCall(Arc::new(log_end))).map(drop)
    }

    fn delegate(&self, device: &'static Device) -> Result<Arc<Self>> {
        let mut delegates = self.delegates.lock();
        if let Some(delegate) = delegates.iter().find(|delegate| delegate.device == device) {
            return Ok(delegate.clone());
        }
        Ok(delegates.push_mut(Self::new(device, Ordering::NonBlocking, Priority::Normal)?).clone())
    }

    fn copy(self: &Arc<Self>, copy: &Copy, completion: Completion) -> Result<()> {
        let Some(transfer) = copy.transfer(self.device) else { return Ok(()) };
        let pageable = transfer.to.kind.is_none() || transfer.from.kind.is_none();
        if pageable {
            // A driver reads pageable memory when it is asked to copy, which is too soon if earlier work writes it.
            self.end().wait()?;
            return self.issue(&Command::Copy(transfer), true);
        }
        let wait = match completion {
            Completion::Sync => copy.host_can_tell(),
            Completion::Async => copy.is_within_host(),
            Completion::Deferred => false,
        };
        self.issue(&Command::Copy(transfer), wait)
    }

    fn launch(self: &Arc<Self>, call: &KernelCall<'_>) -> Result<()> {
        let name = call.function.name();
        log::write(Level::Info, Topic::Kernels, format_args!("ShaderName : {name}{}", trace::for_log()));
        let mut launch = call.command()?;
        let printed = call.function.needs.buffered_printf.then(|| self.printf_buffer()).transpose()?;
        launch.services.printf = printed.as_ref().map_or(Address::NULL, |buffer| buffer.address());
        let serviced = !launch.services.hostcall.is_null();
        match &call.grid {
            None => self.queue_traced(&Command::Launch(launch), name)?,
            Some(record) => self.launch_cooperative(launch, name, record)?,
        }
        self.device.backend.statistics().count_launch();
        if serviced {
            self.device.services.wake();
        }
        printed.map_or(Ok(()), |buffer| self.issue(&Command::HostCall(buffer.flush(call.function.code())), false))
    }

    fn printf_buffer(&self) -> Result<Arc<PrintfBuffer>> {
        match &mut *self.printf_buffer.lock() {
            Some(buffer) => Ok(buffer.clone()),
            none => Ok(none.insert(PrintfBuffer::new(self.device)?).clone()),
        }
    }

    /// The record is written in stream order, so one block serves all of a stream's launches.
    fn launch_cooperative(self: &Arc<Self>, mut launch: Launch<'_>, name: &str, record: &GridRecord) -> Result<()> {
        let words = record.words(&launch.geometry);
        let mut block = self.grid_sync.lock();
        let address = match &mut *block {
            Some(block) => block.address(),
            none => none.insert(memory::block(self.device, MemoryKind::Device, size_of_val(&words) as u64)?).address(),
        };
        let mut offset = 0;
        for run in words.chunk_by(|a, b| a == b) {
            let bytes = size_of_val(run) as u64;
            self.submit(&Command::Fill(anyhip_device::Fill {
                to: Region::linear(address + offset, bytes, Some(MemoryKind::Device)),
                extent: anyhip_device::Extent::linear(bytes),
                pattern: Pattern::U32(run[0]),
            }))?;
            offset += bytes;
        }
        launch.services.grid_sync = address;
        self.queue_traced(&Command::Launch(launch), name)
    }

    /// Runs a command and waits for it, with no place in a trace.
    pub(crate) fn run(self: &Arc<Self>, command: &Command<'_>) -> Result<()> {
        self.device.check_fault()?;
        self.queue.run(command).map_err(|error| self.device.note(error))?;
        self.device.check_fault()
    }
}
