//! The CPU back end: simulated GPUs that share one pool of threads and one range of memory.
//!
//! A queue has no thread of its own. While it has commands, a worker drives it, and asks the others for help with a
//! launch or a large copy. A kernel starts in the interpreter and moves to compiled code once that pays.
//!
//! This crate knows no HIP handle or error code, and no AMD instruction.

mod compiler;
mod device;
mod fault;
mod float_mode;
mod kernel;
mod launch;
mod machine;
mod mapping;
mod memory;
mod module;
mod paging;
mod pool;
mod queue;
mod residency;
mod transfer;

use std::sync::Arc;

use anyhip_codegen::cache::Cache;
use anyhip_device::{Device, Result, Settings, settings::Engine, settings::Groups};

use crate::{compiler::Compilers, device::CpuDevice, machine::Machine, memory::Arena, pool::Pool};

/// What the simulated devices share.
struct Shared {
    engine: Engine,
    pool: Arc<Pool>,
    compilers: Compilers,
    cache: Cache,
    arena: Arena,
}

/// Makes the devices. It starts no thread and reserves no memory.
pub fn discover(settings: &Settings, groups: Groups) -> Result<Vec<Arc<dyn Device>>> {
    let (machine, threads) = (Machine::probe(), settings.worker_threads().get());
    let shared = Arc::new(Shared {
        engine: settings.engine,
        pool: Pool::new(threads, machine.cores),
        compilers: Compilers::new(threads),
        cache: Cache::new(settings.cache_dir.as_deref()),
        arena: Arena::new(machine.memory_bytes),
    });
    let device = |(ordinal, group)| Arc::new(CpuDevice::new(shared.clone(), &machine, ordinal, group)) as _;
    Ok((0..).zip(groups.of_devices()).map(device).collect())
}
