//! A GPU's hardware queues, and which stream gets which.
//!
//! The hardware runs only a few queues at once, and a program may have hundreds of streams. So a stream has a ring
//! only while it has work, and shares one only when all are busy.

use anyhip_device::{Priority, Result};
use anyhip_hsa_abi::{QueuePriority, QueueType};
use parking_lot::{Mutex, MutexGuard};

use crate::{
    device::{Gpu, Later},
    ring::Ring,
};

/// Of each priority. Several processes together should stay within the hardware's two dozen.
const USUAL_QUEUES: u64 = 8;

pub type Shared = &'static Mutex<Ring>;
pub type Locked = MutexGuard<'static, Ring>;

#[derive(Default)]
pub struct Rings {
    ordinary: Mutex<Vec<(Priority, Shared)>>,
    cooperative: Later<Mutex<Ring>>,
    /// Cooperative launches enter their streams and the cooperative queue in one order, or they could deadlock.
    pub cooperative_order: Mutex<()>,
}

impl Rings {
    /// No queue watches that ring, which would otherwise hold its last kernels' code for good.
    pub fn poll_cooperative(&self) {
        self.cooperative.if_made().inspect(|ring| ring.lock().poll());
    }

    pub fn all(&'static self) -> Vec<Shared> {
        self.ordinary.lock().iter().map(|&(_, ring)| ring).chain(self.cooperative.if_made()).collect()
    }
}

impl Gpu {
    /// An idle ring, or a new one, or the one with the least to do.
    pub fn choose_ring(&'static self, priority: Priority) -> Result<Locked> {
        let mut rings = self.rings.ordinary.lock();
        let (mut busy, mut least) = (0, None);
        for &(_, shared) in rings.iter().filter(|(its, _)| *its == priority) {
            let mut ring = shared.lock();
            ring.poll();
            if ring.is_idle() {
                return Ok(ring);
            }
            busy += 1;
            let load = (ring.may_be_held_up(), ring.written - ring.passed);
            least = least.filter(|&(other, _)| other <= load).or(Some((load, shared)));
        }
        // Work behind a host call or a wait might never run, so that is worth more queues than the hardware likes.
        let has_enough = busy >= self.machine.options.most_queues.unwrap_or(USUAL_QUEUES);
        if let Some(((false, _), shared)) = least.filter(|_| has_enough) {
            return Ok(shared.lock());
        }
        let hardware_priority = match priority {
            Priority::High => QueuePriority::HIGH,
            Priority::Normal => QueuePriority::NORMAL,
            Priority::Low => QueuePriority::LOW,
        };
        match (Ring::new(self, QueueType::MULTI, hardware_priority), least.filter(|_| has_enough)) {
            (Ok(ring), _) => Ok(rings.push_mut((priority, Box::leak(Box::new(Mutex::new(ring))))).1.lock()),
            (Err(_), Some((_, shared))) => Ok(shared.lock()),
            (Err(error), None) => Err(error),
        }
    }

    /// The one queue whose workgroups the driver keeps resident together, and that has the hardware's barrier.
    pub fn cooperative_ring(&'static self) -> Result<Shared> {
        self.rings.cooperative.get(|| Ring::new(self, QueueType::COOPERATIVE, QueuePriority::NORMAL).map(Mutex::new))
    }
}
