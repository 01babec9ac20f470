//! AMD GPUs as devices, through ROCr (`libhsa-runtime64.so.1`), which is loaded at run time.
//!
//! Nothing is translated. Code objects go to ROCr's loader, and the calling thread writes AQL packets and rings the
//! doorbell. This crate knows nothing of HIP. It has run on the simulator only, never on AMD hardware.

#[macro_use]
mod rocr;

mod arguments;
mod blit;
mod copy;
mod device;
mod fault;
mod host_call;
mod machine;
mod memory;
mod module;
mod occupancy;
mod paging;
mod queue;
mod recording;
mod ring;
mod rings;
mod signal;
mod staging;

use std::sync::{Arc, OnceLock};

use anyhip_device::{Device, Error, Result};

use crate::device::{Gpu, HsaDevice};

/// AMD's variables for tuning.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// `GPU_MAX_HW_QUEUES`: the hardware queues of each priority, beyond which busy streams share them.
    pub most_queues: Option<u64>,
    /// `HIP_FORCE_DEV_KERNARG`: whether kernels' arguments go in device memory, on the GPUs where they can.
    pub device_arguments: Option<bool>,
}

static GPUS: OnceLock<Result<Vec<Gpu>>> = OnceLock::new();

/// The GPUs that anyhip can use, in ROCr's order. It makes no queue, and allocates nothing on them.
pub fn discover(options: Options) -> Result<Vec<Arc<dyn Device>>> {
    let gpus = GPUS.get_or_init(|| machine::start(options)).as_ref();
    let gpus = gpus.map_err(|error| Error::Unavailable(error.to_string()))?;
    Ok(gpus.iter().map(|gpu| Arc::new(HsaDevice(gpu)) as _).collect())
}

/// In the order of their indices. Only code that holds one calls this, or a callback that may come too early.
fn gpus() -> &'static [Gpu] {
    GPUS.get().and_then(|gpus| gpus.as_deref().ok()).unwrap_or_default()
}
