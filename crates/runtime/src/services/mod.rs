//! What kernels ask of the host while they run: `printf`, `assert`, `malloc` and calls to host functions.

mod buffered;
pub mod printf;
mod server;

use std::sync::OnceLock;

use anyhip_code_object::{Hidden, Kernel};
use anyhip_device::MemoryKind;
use parking_lot::Mutex;

use crate::memory::{self, Block};
use crate::stream::Point;
use crate::{Device, Result};
pub use buffered::PrintfBuffer;
use server::Server;

/// The state of the device library's allocator, which starts as zeros.
const HEAP_STATE_BYTES: u64 = 128 << 10;

/// The services that a kernel's metadata lists.
#[derive(Clone, Copy, Debug)]
pub struct Needs {
    pub hostcall: bool,
    heap: bool,
    pub buffered_printf: bool,
}

impl Needs {
    pub fn of(kernel: &Kernel) -> Self {
        let lists = |hidden| kernel.hidden_argument(hidden).is_some();
        Self {
            hostcall: lists(Hidden::HostcallBuffer),
            heap: lists(Hidden::Heap),
            buffered_printf: lists(Hidden::PrintfBuffer),
        }
    }
}

/// One device's services. Each starts with the first kernel that needs it.
#[derive(Default)]
pub struct Services {
    server: OnceLock<Server>,
    heap_state: OnceLock<Block>,
    starting: Mutex<()>,
    /// Memory that kernels use until they reach some points.
    lent: Mutex<Vec<(Block, Vec<Point>)>>,
}

impl Services {
    pub fn provide(&self, device: &'static Device, needs: Needs) -> Result<anyhip_device::Services> {
        let mut services = anyhip_device::Services::default();
        if needs.hostcall {
            services.hostcall = self.started(&self.server, || Server::start(device))?.address();
        }
        if needs.heap {
            let create = || {
                let state = memory::block(device, MemoryKind::Device, HEAP_STATE_BYTES)?;
                clear(device, &state, MemoryKind::Device).map(|()| state)
            };
            services.heap = self.started(&self.heap_state, create)?.address();
        }
        Ok(services)
    }

    fn started<'a, T>(&self, cell: &'a OnceLock<T>, start: impl FnOnce() -> Result<T>) -> Result<&'a T> {
        if let Some(service) = cell.get() {
            return Ok(service);
        }
        let _one_at_a_time = self.starting.lock();
        cell.get().map_or_else(|| start().map(|service| cell.get_or_init(|| service)), Ok)
    }

    /// A kernel that may make hostcalls has been submitted.
    pub fn wake(&self) {
        self.server.get().inspect(|server| server.wake());
    }

    pub fn keep_until(&self, block: Block, points: Vec<Point>) {
        let mut lent = self.lent.lock();
        lent.retain(|(_, points)| !points.iter().all(Point::is_past));
        lent.push((block, points));
    }

    /// The device is idle, and the memory that its kernels allocated is gone.
    pub fn reset(&self, device: &'static Device) -> Result<()> {
        self.server.get().inspect(|server| server.reset());
        self.heap_state.get().map_or(Ok(()), |state| clear(device, state, MemoryKind::Device))
    }
}

pub fn clear(device: &'static Device, block: &Block, kind: MemoryKind) -> Result<()> {
    memory::clear(device, kind, block.address(), block.bytes())
}
