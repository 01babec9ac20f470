//! Code on a device: modules, their kernels and their variables.

mod function;
mod packed;
pub mod registry;

use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::{fs, io};

use anyhip_code_object::limits::CONTAINER_BYTES;
use anyhip_code_object::{Bundle, Bytes, CodeObject, Kernel, KernelKind, Placed, SymbolKind};
use anyhip_device::{Address, MemoryKind};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

pub use function::{Attributes, Function};
pub use packed::Packed;

use crate::handle::{Owned, object};
use crate::launch::{KernelCall, Shape};
use crate::memory::{self, Allocation, Backing, Copy, Direction, Listed, Origin};
use crate::stream::Completion;
use crate::work::Work;
use crate::{Device, Handle, Result, Status, require};

/// A code object in a device's memory. Its functions keep it there.
struct Image {
    /// Dropped before the memory is.
    _listed: Listed,
    device: &'static Device,
    code: Arc<CodeObject>,
    loaded: Arc<dyn anyhip_device::Module>,
    /// Unset for the program's own code, which has no handle.
    handle: OnceLock<Handle<Module>>,
}

impl Drop for Image {
    fn drop(&mut self) {
        self.device.callable.lock().retain(|other| !Arc::ptr_eq(&other.code, &self.code));
    }
}

pub struct Module {
    image: Arc<Image>,
    functions: Mutex<FxHashMap<Box<str>, Owned<Function>>>,
    /// The managed variables of code that the program loads. Those of its own code live where the host registered them.
    managed: FxHashMap<Box<str>, Listed>,
}

object!(Module, "module", InvalidHandle);

#[derive(Clone, Copy, Debug)]
pub struct Variable {
    pub address: Address,
    pub bytes: u64,
}

impl Variable {
    /// The address of a part of the variable.
    pub fn part(self, offset: u64, bytes: u64) -> Result<Address> {
        let (size, inside) = (self.bytes, offset.checked_add(bytes).is_some_and(|end| end <= self.bytes));
        require!(inside, InvalidValue, "{bytes} bytes from offset {offset} run past the end of a variable of {size}");
        Ok(self.address + offset)
    }
}

impl Module {
    /// Loads a bundle or a code object. The bytes need to stay valid only during the call.
    pub fn load(device: &'static Device, bytes: Bytes) -> Result<Handle<Self>> {
        let mut module = Self::new(device, bytes)?;
        module.managed = module.allocate_managed()?;
        module.run_all(KernelKind::Init)?;
        let image = module.image.clone();
        Ok(*image.handle.get_or_init(|| Handle::new(Arc::new(module))))
    }

    pub fn load_file(device: &'static Device, path: &Path) -> Result<Handle<Self>> {
        let unreadable = |error: io::Error| {
            let status =
                if error.kind() == io::ErrorKind::OutOfMemory { Status::OutOfMemory } else { Status::FileNotFound };
            status.because(format_args!("cannot read {path:?}: {error}"))
        };
        let found = fs::metadata(path).map_err(unreadable)?;
        require!(found.is_file() && found.len() <= CONTAINER_BYTES, InvalidImage, "{path:?} is not a file of GPU code");
        Self::load(device, fs::read(path).map_err(unreadable)?.into())
    }

    pub fn unload(handle: Handle<Self>) -> Result<()> {
        let module = handle
            .remove()
            .map_err(|error| if handle.is_null() { error } else { error.with_status(Status::NotFound) })?;
        module.image.device.wait_for_streams()?;
        module.run_all(KernelKind::Fini)
    }

    fn new(device: &'static Device, bytes: Bytes) -> Result<Self> {
        let bundle = Bundle::parse(bytes)?;
        let mut code = bundle.open_for(device.target_given(Some(&bundle)))?;
        if !bundle.is_compressed() {
            // The program may free or unmap its bytes while a back end is still translating them.
            code = code.copied()?;
        }
        let code = Arc::new(code);
        let loaded = device.backend.load(code.clone())?;
        let allocation = Allocation::new(loaded.base(), code.image_bytes(), MemoryKind::Device, device, Origin::Module);
        let image = Image {
            _listed: Listed::new(allocation, Backing::Borrowed),
            device,
            code,
            loaded,
            handle: OnceLock::new(),
        };
        if image.code.function_pointers()?.next().is_some() {
            device.callable.lock().push(Placed { code: image.code.clone(), base: image.loaded.base().0 });
        }
        Ok(Self { image: Arc::new(image), functions: Mutex::default(), managed: FxHashMap::default() })
    }

    /// The compiler puts a managed variable's first value in `NAME.managed`.
    fn allocate_managed(&self) -> Result<FxHashMap<Box<str>, Listed>> {
        let (device, mut managed) = (self.image.device, FxHashMap::default());
        for symbol in self.image.code.symbols()?.iter().filter(|symbol| symbol.kind == SymbolKind::Variable) {
            let full_name = symbol.name();
            let Some(name) = full_name.strip_suffix(".managed") else { continue };
            let block = memory::block(device, MemoryKind::Managed, symbol.size.max(1))?;
            let variable = Allocation::new(block.address(), symbol.size, MemoryKind::Managed, device, Origin::Module);
            let listed = Listed::new(variable, Backing::Heap(block));
            self.copy(variable.base, self.image.loaded.base() + symbol.address, symbol.size)?;
            self.point_at(name, variable.base)?;
            managed.insert(name.into(), listed);
        }
        Ok(managed)
    }

    /// The device's symbol for a managed variable is a pointer to it.
    fn point_at(&self, name: &str, variable: Address) -> Result<()> {
        let bytes = size_of_val(&variable) as u64;
        self.copy(self.variable(name)?.part(0, bytes)?, Address::of(&raw const variable), bytes)
    }

    fn copy(&self, to: Address, from: Address, bytes: u64) -> Result<()> {
        let copy = Copy::linear(to, from, bytes, Direction::Inferred)?;
        self.image.device.setup_stream()?.execute(&copy.into(), Completion::Sync)
    }

    /// Runs the constructors or the destructors of the module's variables.
    fn run_all(&self, kind: KernelKind) -> Result<()> {
        let kernels = self.image.code.init_and_fini_kernels()?;
        kernels.into_iter().filter(|kernel| kernel.kind == kind).try_for_each(|kernel| self.run_alone(kernel))
    }

    fn run_alone(&self, kernel: Kernel) -> Result<()> {
        let function = Arc::new(Function::new(self.image.clone(), kernel));
        let call = KernelCall::new(function, Address::NULL, Shape::SINGLE, &[])?;
        let stream = self.image.device.setup_stream()?;
        stream.execute(&Work::Kernel(call), Completion::Async)?;
        stream.end().wait()
    }

    /// The same name always gives the same handle. Libraries probe for kernels, so a missing one is not reported.
    pub fn function(&self, name: &str) -> Result<Handle<Function>> {
        let mut functions = self.functions.lock();
        if let Some(function) = functions.get(name) {
            return Ok(function.handle());
        }
        let kernel = match self.image.code.kernel(name) {
            Err(anyhip_code_object::Error::NoKernel(_)) => return Err(Status::NotFound.into()),
            kernel => kernel?,
        };
        let function = Owned::new(Arc::new(Function::new(self.image.clone(), kernel)));
        Ok(functions.entry(name.into()).or_insert(function).handle())
    }

    pub fn function_names(&self) -> Result<impl ExactSizeIterator<Item = &str>> {
        Ok(self.image.code.kernel_names()?)
    }

    pub fn is_managed(&self, name: &str) -> bool {
        self.managed.contains_key(name)
    }

    pub fn variable(&self, name: &str) -> Result<Variable> {
        if let Some(managed) = self.managed.get(name).map(Listed::allocation) {
            return Ok(Variable { address: managed.base, bytes: managed.bytes });
        }
        let symbol = self.image.code.symbol(name)?.filter(|symbol| symbol.kind == SymbolKind::Variable);
        let symbol = symbol.ok_or(Status::NotFound)?;
        Ok(Variable { address: self.image.loaded.base() + symbol.address, bytes: symbol.size })
    }
}
