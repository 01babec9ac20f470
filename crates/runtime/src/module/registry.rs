//! The code that the compiler embeds in a program. Registering only records pointers: it happens before `main`, under
//! the loader's lock, for thousands of kernels that may never run.

use std::ffi::CStr;
use std::sync::atomic::{AtomicU64, Ordering::*};
use std::sync::{Arc, LazyLock, Weak};

use anyhip_code_object::{Bundle, Bytes, KernelKind, Target};
use anyhip_device::{Address, HostPages, MemoryKind};
use parking_lot::{Mutex, RwLock};
use rustc_hash::FxHashMap;

use super::{Function, Module, Packed, Variable};
use crate::handle::object;
use crate::memory::{Allocation, Backing, Listed, Origin};
use crate::{Device, Handle, Result, Runtime, Status, thread};

/// How many fat binaries are read to choose the devices' GPU. A large library has thousands, all built alike.
const SAMPLE: usize = 16;

/// Finds a fat binary's code.
pub type Source = Box<dyn Fn() -> Result<Code> + Send + Sync>;

pub enum Code {
    /// Like the names given here, the bytes are valid until the fat binary is unregistered.
    Embedded(Bytes),
    Packed(Packed),
}

impl Code {
    fn targets(self) -> Result<Vec<Target>> {
        match self {
            Self::Embedded(bytes) => Ok(Bundle::parse(bytes)?.targets().collect()),
            Self::Packed(packed) => Ok(packed.targets()),
        }
    }

    fn bytes(self, device: &Device) -> Result<Bytes> {
        match self {
            Self::Embedded(bytes) => Ok(bytes),
            Self::Packed(packed) => packed.extract(device.target()),
        }
    }
}

/// The device code of one translation unit, or of one link.
pub struct FatBinary {
    source: Source,
    state: Mutex<State>,
}

object!(FatBinary, "fat binary", InvalidHandle);

#[derive(Default)]
struct State {
    modules: FxHashMap<usize, Arc<Module>>,
    managed: Vec<Managed>,
}

/// The host may use a managed variable before any device starts, so it lives in host memory that devices map.
struct Managed {
    name: &'static CStr,
    bytes: u64,
    listed: Option<Listed>,
    pages: HostPages,
}

#[derive(Clone, Copy, PartialEq)]
enum Symbol {
    Function,
    Variable,
    Managed(Address, u64),
}

#[derive(Clone, Copy)]
struct Entry {
    binary: Handle<FatBinary>,
    name: &'static CStr,
    symbol: Symbol,
}

#[derive(Default)]
struct Registry {
    /// In the order of registration, with the host addresses that each has registered.
    binaries: Vec<(Handle<FatBinary>, Vec<Address>)>,
    /// The first registration of an address holds.
    entries: FxHashMap<Address, Entry>,
    /// Later ones, which take over when the first one's library is closed.
    shadowed: FxHashMap<Address, Vec<Entry>>,
}

static REGISTRY: LazyLock<RwLock<Registry>> = LazyLock::new(RwLock::default);
/// Rises whenever a host address may come to mean another kernel.
static EPOCH: AtomicU64 = AtomicU64::new(0);

impl FatBinary {
    pub fn register(source: Source) -> Handle<Self> {
        let handle = Handle::new(Arc::new(Self { source, state: Mutex::default() }));
        REGISTRY.write().binaries.push((handle, Vec::new()));
        handle
    }

    /// Runs from exit handlers and `dlclose`. It waits for the devices if any has loaded this code.
    pub fn unregister(handle: Handle<Self>) -> Result<()> {
        if Runtime::is_forked() {
            return Ok(());
        }
        let binary = handle.remove()?;
        REGISTRY.write().remove(handle);
        EPOCH.fetch_add(1, Release);
        let state = std::mem::take(&mut *binary.state.lock());
        let Some(runtime) = Runtime::running().filter(|_| !state.modules.is_empty()) else { return Ok(()) };
        runtime.drain();
        if thread::is_in_host_function() {
            std::mem::forget(state);
            return Ok(());
        }
        let mut healthy = state.modules.values().filter(|module| module.image.device.check_fault().is_ok());
        let finished = healthy.try_for_each(|module| module.run_all(KernelKind::Fini));
        state.managed.iter().flat_map(|managed| &managed.listed).for_each(|listed| listed.allocation().unpin());
        finished
    }

    fn module(&self, device: &'static Device) -> Result<Arc<Module>> {
        let mut state = self.state.lock();
        if let Some(module) = state.modules.get(&device.index()) {
            return Ok(module.clone());
        }
        let module = Arc::new(Module::new(device, (self.source)()?.bytes(device)?)?);
        state.managed.iter_mut().try_for_each(|managed| managed.publish(&module))?;
        module.run_all(KernelKind::Init)?;
        state.modules.insert(device.index(), module.clone());
        Ok(module)
    }
}

impl Managed {
    fn publish(&mut self, module: &Module) -> Result<()> {
        let (device, address) = (module.image.device, self.pages.address());
        let listed = match &mut self.listed {
            Some(listed) => listed,
            none => {
                let allocation =
                    Allocation::new(address, self.bytes.max(1), MemoryKind::Managed, device, Origin::Module);
                none.insert(Listed::new(allocation.pin()?, Backing::Borrowed))
            }
        };
        module.point_at(&self.name.to_string_lossy(), listed.allocation().address_on(device, address))
    }
}

impl Registry {
    fn add(&mut self, key: Address, entry: Entry) -> Result<()> {
        entry.binary.get()?;
        if let Some((_, keys)) = self.binaries.iter_mut().rfind(|(binary, _)| *binary == entry.binary) {
            keys.push(key);
        }
        match self.entries.entry(key) {
            std::collections::hash_map::Entry::Vacant(vacant) => drop(vacant.insert(entry)),
            _ => self.shadowed.entry(key).or_default().push(entry),
        }
        Ok(())
    }

    fn remove(&mut self, binary: Handle<FatBinary>) {
        // Exit handlers run in the reverse order of registration, so the search is short.
        let Some(position) = self.binaries.iter().rposition(|(other, _)| *other == binary) else { return };
        for key in self.binaries.remove(position).1 {
            let first = self.entries.remove(&key).filter(|entry| entry.binary != binary);
            let mut later = self.shadowed.remove(&key).unwrap_or_default();
            if let Some(own) = later.iter().rposition(|entry| entry.binary == binary).filter(|_| first.is_some()) {
                later.remove(own);
            }
            self.entries
                .extend(first.or_else(|| (!later.is_empty()).then(|| later.remove(0))).map(|entry| (key, entry)));
            if !later.is_empty() {
                self.shadowed.insert(key, later);
            }
        }
    }
}

pub fn register_function(binary: Handle<FatBinary>, key: Address, name: &'static CStr) -> Result<()> {
    REGISTRY.write().add(key, Entry { binary, name, symbol: Symbol::Function })
}

pub fn register_variable(binary: Handle<FatBinary>, key: Address, name: &'static CStr) -> Result<()> {
    REGISTRY.write().add(key, Entry { binary, name, symbol: Symbol::Variable })
}

/// Gives the variable's address. The program may name the variable by that or by `key`.
pub fn register_managed(
    binary: Handle<FatBinary>,
    key: Address,
    name: &'static CStr,
    value: &[u8],
    alignment: usize,
) -> Result<Address> {
    let (pages, bytes) = (HostPages::holding(value, alignment), value.len() as u64);
    let address = pages.address();
    binary.get()?.state.lock().managed.push(Managed { name, bytes, listed: None, pages });
    let entry = Entry { binary, name, symbol: Symbol::Managed(address, bytes) };
    [key, address].into_iter().try_for_each(|key| REGISTRY.write().add(key, entry))?;
    Ok(address)
}

fn entry(key: Address) -> Option<Entry> {
    REGISTRY.read().entries.get(&key).copied()
}

pub fn function_name(key: Address) -> Option<&'static CStr> {
    entry(key).filter(|entry| entry.symbol == Symbol::Function).map(|entry| entry.name)
}

/// The kernel that the program knows by the address of its host stub.
pub fn function_handle(key: Address, device: &'static Device) -> Result<Handle<Function>> {
    let status = Status::InvalidDeviceFunction;
    let registered = entry(key).filter(|entry| entry.symbol == Symbol::Function);
    let Entry { binary, name, .. } = registered.ok_or_else(|| status.because(format_args!("{key} is not a kernel")))?;
    let function = binary.get().and_then(|binary| binary.module(device)?.function(&name.to_string_lossy()));
    function.map_err(|error| match (error.status, &error.cause) {
        (Status::NoBinaryForGpu, Some(cause)) => status.because(format_args!("kernel {name:?}: {cause}")),
        (Status::NotFound, _) => status.because(format_args!("the program's device code has no kernel {name:?}")),
        _ => error,
    })
}

/// Each thread's memory of [`function_handle`], so that a launch takes no lock that the process shares.
#[derive(Default)]
pub struct FunctionCache {
    epoch: u64,
    functions: FxHashMap<(Address, usize), Weak<Function>>,
}

pub fn function(key: Address, device: &'static Device) -> Result<Arc<Function>> {
    let (epoch, place) = (EPOCH.load(Acquire), (key, device.index()));
    let cached = thread::with(|thread| {
        let cache = &mut thread.functions;
        if std::mem::replace(&mut cache.epoch, epoch) != epoch {
            cache.functions.clear();
        }
        cache.functions.get(&place)?.upgrade()
    });
    cached.map(Ok).unwrap_or_else(|| {
        let function = function_handle(key, device)?.get()?;
        thread::with(|thread| thread.functions.functions.insert(place, Arc::downgrade(&function)));
        Ok(function)
    })
}

/// The device's copy of the variable that the program knows by the address of its host shadow.
pub fn variable(key: Address, device: &'static Device) -> Result<Variable> {
    let status = Status::InvalidSymbol;
    let registered = entry(key).filter(|entry| entry.symbol != Symbol::Function);
    let entry = registered.ok_or_else(|| status.because(format_args!("{key} is not a device variable")))?;
    let module = entry.binary.get()?.module(device)?;
    match entry.symbol {
        Symbol::Managed(address, bytes) => Ok(Variable { address, bytes }),
        _ => module.variable(&entry.name.to_string_lossy()).map_err(|error| match error.status {
            Status::NotFound => status.because(format_args!("the device code has no variable {:?}", entry.name)),
            _ => error,
        }),
    }
}

/// The targets of some of the fat binaries, spread evenly from the last one, which is the program's own.
pub(crate) fn sample_targets() -> Vec<Vec<Target>> {
    let sample: Vec<_> = {
        let binaries = &REGISTRY.read().binaries;
        binaries.iter().rev().step_by(binaries.len().div_ceil(SAMPLE).max(1)).map(|(binary, _)| *binary).collect()
    };
    // A damaged one is reported when it is used.
    let read = |binary: Handle<FatBinary>| (binary.find()?.source)().and_then(Code::targets).ok();
    sample.into_iter().filter_map(read).collect()
}
