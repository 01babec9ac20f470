//! Running many steps of a graph as one command, on a device that has recordings.

use std::sync::Arc;

use anyhip_device::{Command, Recording};

use super::Stream;
use crate::log::{self, Level, Topic};
use crate::work::Work;
use crate::{Device, Result, Runtime};

impl Work<'_> {
    /// Whether a recording of `device` can hold it.
    pub(crate) fn is_recordable(&self, device: &'static Device) -> bool {
        let variables = &Runtime::get().variables;
        let serialised = [variables.kernels, variables.copies].iter().any(|it| it.before || it.after);
        let suits = match self {
            Self::Kernel(call) => !call.is_cooperative() && !call.function.needs.buffered_printf,
            Self::Copy(copy) => copy.transfer(device).is_none_or(|it| it.to.kind.is_some() && it.from.kind.is_some()),
            Self::Fill(_) | Self::Empty | Self::Allocate(..) | Self::Free(_) => true,
            _ => false,
        };
        // A trace times each node, which a recording does not allow.
        suits && !serialised && !crate::trace::is_on() && self.device(device) == device
    }

    /// What recordable work asks of the device, if anything.
    pub(crate) fn recorded(&self, device: &'static Device) -> Result<Option<Command<'_>>> {
        Ok(match self {
            Self::Kernel(call) => Some(Command::Launch(call.command()?)),
            Self::Copy(copy) => copy.transfer(device).map(Command::Copy),
            Self::Fill(fill) => fill.command(device),
            _ => None,
        })
    }
}

impl Stream {
    /// Submits a recording of `works`, and does the runtime's own part of each.
    pub(crate) fn replay<'a>(
        self: &Arc<Self>,
        recording: &Arc<dyn Recording>,
        works: impl Iterator<Item = &'a Work<'static>>,
    ) -> Result<()> {
        self.submit(&Command::Replay(recording.clone()))?;
        let mut serviced = false;
        for work in works {
            match work {
                Work::Kernel(call) => {
                    log::write(Level::Info, Topic::Kernels, format_args!("ShaderName : {}", call.function.name()));
                    self.device.backend.statistics().count_launch();
                    serviced |= call.function.needs.hostcall;
                }
                Work::Copy(_) | Work::Fill(_) => {}
                _ => self.execute(work, super::Completion::Deferred)?,
            }
        }
        if serviced {
            self.device.services.wake();
        }
        Ok(())
    }
}
