//! From the driver's status to an error that names the kernel.
//!
//! After a fault the driver fails every call in the process, and does not say which kernel it was. So each queue
//! remembers the kernels that it has not seen finish.

use std::sync::{Arc, OnceLock, Weak};

use anyhip_device::{Error, Fault, FaultKind, Tick};
use parking_lot::Mutex;
use smallvec::SmallVec;

use crate::driver::{Failure, status};

/// How many different kernels a queue remembers.
pub const REMEMBERED: usize = 8;

/// The tick of a kernel's last launch, and its name.
type Suspect = (Tick, Arc<str>);

/// One queue's unfinished kernels.
#[derive(Default)]
pub struct Suspects(Mutex<SmallVec<[Suspect; REMEMBERED]>>);

impl Suspects {
    pub fn launched(&self, tick: Tick, name: &Arc<str>) {
        let mut suspects = self.0.lock();
        if let Some(known) = suspects.iter_mut().find(|(_, known)| Arc::ptr_eq(known, name)) {
            known.0 = known.0.max(tick);
        } else if suspects.len() < REMEMBERED {
            suspects.push((tick, name.clone()));
        } else if let Some(oldest) = suspects.iter_mut().min_by_key(|(tick, _)| *tick) {
            *oldest = (tick, name.clone());
        }
    }

    pub fn finished(&self, reached: Tick) {
        self.0.lock().retain(|(tick, _)| *tick > reached);
    }
}

#[derive(Default)]
pub struct Faults {
    queues: Mutex<Vec<Weak<Suspects>>>,
    first: OnceLock<Error>,
}

impl Faults {
    /// Gives the record for a new queue.
    pub fn watch(&self) -> Arc<Suspects> {
        let suspects = Arc::default();
        let mut queues = self.queues.lock();
        if queues.len() == queues.capacity() {
            queues.retain(|queue| queue.strong_count() > 0);
        }
        queues.push(Arc::downgrade(&suspects));
        suspects
    }

    pub fn explain(&self, failure: Failure) -> Error {
        let fault = |kind| self.first.get_or_init(|| Fault { kernel: self.suspects(), kind }.into()).clone();
        match failure.status {
            status::ILLEGAL_ADDRESS | status::INVALID_ADDRESS_SPACE | status::HARDWARE_STACK_ERROR => {
                fault(FaultKind::IllegalAddress(None))
            }
            status::LAUNCH_FAILED | status::ASSERT => fault(FaultKind::Trap),
            status::ILLEGAL_INSTRUCTION | status::INVALID_PC => fault(FaultKind::IllegalInstruction),
            // AMD allows these, so the program is not to blame.
            status::MISALIGNED_ADDRESS => Error::System(format!(
                "kernel {:?} made an unaligned access, which NVIDIA's GPU refused",
                self.suspects()
            )),
            status::OUT_OF_MEMORY | status::LAUNCH_OUT_OF_RESOURCES | status::COOPERATIVE_LAUNCH_TOO_LARGE => {
                Error::OutOfResources(failure.to_string())
            }
            _ => Error::System(failure.to_string()),
        }
    }

    fn suspects(&self) -> String {
        let mut names = Vec::new();
        for queue in self.queues.lock().iter().filter_map(Weak::upgrade) {
            names.extend(queue.0.lock().iter().map(|(_, name)| name.clone()));
        }
        names.sort();
        names.dedup();
        if names.is_empty() { "unknown".into() } else { names[..names.len().min(REMEMBERED)].join(" or ") }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_kernels_not_seen_to_finish_are_named() {
        let faults = Faults::default();
        let (one, other) = (faults.watch(), faults.watch());
        let [fill, scan, sort] = ["fill", "scan", "sort"].map(Arc::from);
        one.launched(Tick(1), &fill);
        one.launched(Tick(2), &scan);
        one.launched(Tick(3), &scan);
        other.launched(Tick(1), &sort);
        one.finished(Tick(2));
        assert_eq!(faults.suspects(), "scan or sort");
        other.finished(Tick(1));
        assert_eq!(faults.suspects(), "scan");
    }
}
