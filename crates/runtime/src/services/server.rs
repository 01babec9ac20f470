//! The thread that answers a device's hostcalls. It takes no lock that a thread holds while waiting for a device.

use std::sync::Arc;
use std::thread::{self, Thread};
use std::time::Duration;

use anyhip_device::hostcall::{Buffer, Messages, Request, Service};
use anyhip_device::{Address, MemoryKind};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::printf;
use crate::memory::{self, Allocation, Backing, Block, Listed, Origin};
use crate::{Device, Result, Runtime, Status, limits, log};

/// The device library finds a small block's slab by masking its address, and knows a large block by its alignment.
const SLAB_BYTES: u64 = 2 << 20;
const LARGE_ALIGNMENT: u64 = 4 << 10;
/// The thread yields this many times after a request, then sleeps for longer and longer.
const SPINS: u32 = 200;
const LONGEST_SLEEP: Duration = Duration::from_millis(1);
/// It asks this often whether the device is idle, and if so sleeps until the next launch.
const POLLS_BETWEEN_CHECKS: u32 = 50;

pub struct Server {
    address: Address,
    state: Arc<Mutex<State>>,
    thread: Thread,
}

struct State {
    device: &'static Device,
    buffer: Buffer,
    messages: Messages,
    allocated: FxHashMap<Address, (Listed, Block)>,
    /// Giving memory back to a driver may wait for the kernel that is waiting for us, so these are kept to reuse.
    freed: Vec<Block>,
}

impl Server {
    pub fn start(device: &'static Device) -> Result<Self> {
        let description = device.description();
        // A wave takes a packet without looking whether there is one, so there is one for each wave that can run.
        let mut buffer = Buffer::new(description.max_resident_waves);
        let address = device.backend.register_host(buffer.address(), buffer.bytes())?;
        buffer.prepare(address);
        crate::checking::provided(address, buffer.bytes(), MemoryKind::Pinned);
        let messages = Messages::new(limits::PRINTF_BYTES);
        let state = Arc::new(Mutex::new(State { device, buffer, messages, allocated: <_>::default(), freed: vec![] }));
        let shared = state.clone();
        let spawned = thread::Builder::new().name("anyhip hostcall".into()).spawn(move || serve(device, &shared));
        let thread = spawned.map_err(|error| Status::OperatingSystem.because(error))?.thread().clone();
        Ok(Self { address, state, thread })
    }

    pub fn address(&self) -> Address {
        self.address
    }

    pub fn wake(&self) {
        self.thread.unpark();
    }

    /// A kernel that faulted may have left packets and messages half done.
    pub fn reset(&self) {
        let mut state = self.state.lock();
        state.buffer.prepare(self.address);
        state.messages = Messages::new(limits::PRINTF_BYTES);
        state.allocated.clear();
        state.freed.clear();
    }
}

fn serve(device: &Device, state: &Mutex<State>) {
    let mut quiet = 0u32;
    loop {
        quiet = if state.lock().answer_all() { 0 } else { quiet.saturating_add(1) };
        match quiet.checked_sub(SPINS) {
            None => thread::yield_now(),
            Some(polls) if polls >= POLLS_BETWEEN_CHECKS => {
                if device.is_idle() {
                    thread::park();
                    quiet = SPINS;
                } else {
                    quiet = SPINS + LONGEST_SLEEP.as_micros().ilog2();
                }
            }
            Some(polls) => thread::sleep(Duration::from_micros(2 << polls).min(LONGEST_SLEEP)),
        }
    }
}

impl State {
    fn answer_all(&mut self) -> bool {
        let Self { device, buffer, messages, allocated, freed } = self;
        let host = Runtime::get().host;
        let answer = |Request { service, words }: Request<'_>| match service {
            Ok(Service::Printf) => messages.receive(words, |message| printf::print(host, message)),
            Ok(Service::FunctionCall) => host.call(Address(words[0]), &words[1..]),
            Ok(Service::Memory) if words[0] == 0 => {
                [allocate(device, words[1], allocated, freed).map_or(0, |at| at.0), 0]
            }
            Ok(Service::Memory) => {
                freed.extend(allocated.remove(&Address(words[0])).map(|(_, block)| block));
                [0; 2]
            }
            Err(number) => {
                log::report(format_args!("a kernel asks for hostcall service {number}, which anyhip does not have"));
                [0; 2]
            }
        };
        buffer.serve(answer, || host.flush())
    }
}

fn allocate(
    device: &'static Device,
    bytes: u64,
    allocated: &mut FxHashMap<Address, (Listed, Block)>,
    freed: &mut Vec<Block>,
) -> Option<Address> {
    let alignment = if bytes == SLAB_BYTES { SLAB_BYTES } else { LARGE_ALIGNMENT };
    let padded = bytes.checked_add(alignment).filter(|&padded| bytes != 0 && padded < limits::ALLOCATION_BYTES)?;
    let block = match freed.iter().position(|block| memory::sizes_that_suit(padded).contains(&block.bytes())) {
        Some(position) => freed.swap_remove(position),
        None => device.heap(MemoryKind::Device).allocate(padded).ok()?,
    };
    let address = Address(block.address().0.next_multiple_of(alignment));
    let listed =
        Listed::new(Allocation::new(address, bytes, MemoryKind::Device, device, Origin::Module), Backing::Borrowed);
    // The device library shares a slab out by relaxed atomics, which the checker would take for races.
    if bytes == SLAB_BYTES {
        crate::checking::provided(address, bytes, MemoryKind::Device);
    }
    allocated.insert(address, (listed, block));
    Some(address)
}
