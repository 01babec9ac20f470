//! What ROCr says, on a thread of its own, when a kernel fails. Without these handlers it would abort the process.

use std::panic::{AssertUnwindSafe, catch_unwind};

use anyhip_device::{Error, Fault, FaultKind};
use anyhip_hsa_abi::{Event, EventType, Queue, Status, function::Data};

use crate::{device::Gpu, gpus};

impl Gpu {
    /// The queue that failed is dead, and after a memory fault all are. The others are stopped too, since the runtime
    /// takes the memory of a device that has faulted to be unused.
    fn fail(&'static self, queue: Option<Queue>, error: impl FnOnce(String) -> Error) {
        _ = catch_unwind(AssertUnwindSafe(|| {
            let rings = self.rings.all();
            let suspects =
                rings.iter().map(|ring| ring.lock()).filter(|ring| queue.is_none_or(|it| it == ring.handle()));
            let kernel = { suspects }.find_map(|ring| ring.current_kernel());
            if self.fault.set(error(kernel.unwrap_or_else(|| "of a graph".into()))).is_ok() {
                self.rings.all().iter().for_each(|ring| ring.lock().abandon());
            }
        }));
    }
}

/// # Safety
/// `gpu` is the queue's [`Gpu`].
pub unsafe extern "C" fn on_queue_error(status: Status, queue: Queue, gpu: Data) {
    // SAFETY: by the caller's word; a GPU lasts for ever.
    let gpu = unsafe { &*gpu.cast::<Gpu>() };
    gpu.fail(Some(queue), |kernel| {
        let kind = match status {
            Status::EXCEPTION => FaultKind::Trap,
            Status::ILLEGAL_INSTRUCTION => FaultKind::IllegalInstruction,
            Status::MEMORY_FAULT | Status::MEMORY_APERTURE_VIOLATION => FaultKind::IllegalAddress(None),
            Status::OUT_OF_RESOURCES | Status::OUT_OF_REGISTERS | Status::INVALID_ALLOCATION => {
                return Error::OutOfResources(format!(
                    "the GPU has too little scratch, LDS or registers for kernel {kernel:?}"
                ));
            }
            _ => return Error::System(format!("the GPU's queue stopped at kernel {kernel:?} with {status}")),
        };
        Fault { kernel, kind }.into()
    });
}

pub extern "C" fn on_system_event(event: &Event, _: Data) -> Status {
    // Later kinds of event have no agent.
    let is_fault = [EventType::MEMORY_FAULT_EVENT, EventType::HW_EXCEPTION_EVENT].contains(&event.kind);
    let Some(gpu) = gpus().iter().find(|gpu| is_fault && gpu.topology.agent == event.agent) else {
        return Status::ERROR;
    };
    gpu.fail(None, |kernel| match event.kind {
        EventType::MEMORY_FAULT_EVENT => Fault { kernel, kind: FaultKind::IllegalAddress(Some(event.address)) }.into(),
        _ => Error::System(format!("the GPU hung or its memory failed, and it was reset during kernel {kernel:?}")),
    });
    Status::SUCCESS
}
