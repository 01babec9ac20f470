//! How an executable graph is submitted: stretches of steps that the device has recorded, and the others one by one.

use std::ops::Range;
use std::sync::Arc;

use anyhip_device::Recording;

use super::executable::Step;
use crate::stream::{Completion, Stream};
use crate::work::Work;
use crate::{Device, Result};

/// A single command is submitted as fast as a recording is.
const LEAST_COMMANDS: usize = 2;

#[derive(Default)]
pub(super) struct Schedule {
    /// The device that the stretches are for, or `None` if a step has changed since they were made.
    device: Option<&'static Device>,
    stretches: Vec<Stretch>,
}

struct Stretch {
    steps: Range<usize>,
    recording: Option<(&'static Device, Arc<dyn Recording>)>,
}

impl Schedule {
    pub fn outdate(&mut self) {
        self.device = None;
    }

    pub fn submit(&mut self, steps: &[Step], stream: &Arc<Stream>) -> Result<()> {
        if self.device != Some(stream.device()) {
            self.make(steps, stream.device())?;
        }
        self.stretches.iter().try_for_each(|stretch| {
            let mut works = steps[stretch.steps.clone()].iter().map(Step::active_work);
            match &stretch.recording {
                Some((_, recording)) => stream.replay(recording, works),
                None => works.try_for_each(|work| stream.execute(work, Completion::Deferred)),
            }
        })
    }

    /// Keeps the recordings that it has, since changing one costs less than making one.
    fn make(&mut self, steps: &[Step], device: &'static Device) -> Result<()> {
        self.outdate();
        let recordings = std::mem::take(&mut self.stretches).into_iter().filter_map(|stretch| stretch.recording);
        let mut spare = recordings.filter(|&(owner, _)| owner == device).map(|(_, recording)| recording);
        let is_recordable = |step: &Step| step.active_work().is_recordable(device);
        let is_command = |step: &&Step| matches!(step.active_work(), Work::Kernel(_) | Work::Copy(_) | Work::Fill(_));
        let mut start = 0;
        for stretch in steps.chunk_by(|a, b| is_recordable(a) == is_recordable(b)) {
            let mut recording = None;
            if is_recordable(&stretch[0])
                && stretch.iter().filter(is_command).count() >= LEAST_COMMANDS
                && let Some(it) = spare.next().map_or_else(|| device.backend.create_recording(), |it| Ok(Some(it)))?
                && it.set(recorded(steps, start..start + stretch.len(), device)?).map_err(|error| device.note(error))?
            {
                recording = Some((device, it));
            }
            self.stretches.push(Stretch { steps: start..start + stretch.len(), recording });
            start += stretch.len();
        }
        self.device = Some(device);
        Ok(())
    }
}

/// Edges from before the stretch are left out: the stream keeps them.
fn recorded<'a>(
    steps: &'a [Step],
    stretch: Range<usize>,
    device: &'static Device,
) -> Result<Vec<anyhip_device::Step<'a>>> {
    let start = stretch.start;
    let step = |position: usize| {
        let after = steps[position].follows.iter().filter_map(|earlier| earlier.checked_sub(start)).collect();
        Ok(anyhip_device::Step { command: steps[position].active_work().recorded(device)?, after })
    };
    stretch.map(step).collect()
}
