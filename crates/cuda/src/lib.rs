//! NVIDIA GPUs as devices. Kernels are translated to PTX, which NVIDIA's driver compiles and runs.
//!
//! The driver is loaded at run time, and no part of the CUDA toolkit is needed. This crate knows nothing of HIP, of
//! AMD's instructions or of what is in the PTX.

mod context;
mod copy;
mod device;
mod driver;
mod event;
mod fault;
mod graph;
mod host_call;
mod jit;
mod kernel;
mod module;
mod paging;
mod pool;
mod queue;
mod staging;

use std::sync::Arc;

use anyhip_codegen::{cache::Cache, ptx::LEAST_CAPABILITY};
use anyhip_device::{Device, Error, Result, Settings};

use crate::{device::Gpu, driver::Driver};

/// The GPUs that anyhip can use, in the driver's order. It makes no context on any of them.
pub fn discover(settings: &Settings) -> Result<Vec<Arc<dyn Device>>> {
    let driver = Driver::get().map_err(Error::Unavailable)?;
    let unavailable = |failure: driver::Failure| Error::Unavailable(failure.to_string());
    let cache = Arc::new(Cache::new(settings.cache_dir.as_deref()));
    // SAFETY: the driver writes one integer.
    let count = driver::output(|count| unsafe { driver.cuDeviceGetCount(count) }).map_err(unavailable)?;
    let gpus = (0..count).map(|ordinal| Gpu::describe(driver, ordinal, cache.clone()));
    let gpus = gpus.collect::<Result<Vec<_>, _>>().map_err(unavailable)?;
    let usable = gpus.into_iter().filter(|gpu| gpu.capability >= LEAST_CAPABILITY).map(|gpu| gpu as Arc<dyn Device>);
    Some(usable.collect::<Vec<_>>()).filter(|usable| !usable.is_empty()).ok_or_else(|| {
        let (major, minor) = (LEAST_CAPABILITY / 10, LEAST_CAPABILITY % 10);
        Error::Unavailable(format!("none of the {count} NVIDIA GPUs has compute capability {major}.{minor} or more"))
    })
}
