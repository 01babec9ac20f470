//! Code on a device: modules, their kernels and their variables.

mod function;
pub mod registry;

use std::fs;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use anyhip_code_object::limits::CONTAINER_BYTES;
use anyhip_code_object::{Bundle, Bytes, CodeObject, Kernel, KernelKind, Placed, SymbolKind};
use anyhip_device::{Address, MemoryKind};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

pub use function::{Attributes, Function};

use crate::handle::{Owned, object};
use crate::launch::{KernelCall, Shape};
use crate::memory::{Allocation, Backing, Listed, Origin};
use crate::stream::Completion;
use crate::work::Work;
use crate::{Device, Handle, Result, Runtime, Status, require};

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
        let module = Self::new(device, bytes)?;
        module.run_all(KernelKind::Init)?;
        let image = module.image.clone();
        Ok(*image.handle.get_or_init(|| Handle::new(Arc::new(module))))
    }

    pub fn load_file(device: &'static Device, path: &Path) -> Result<Handle<Self>> {
        let unreadable = |error| Status::FileNotFound.because(format_args!("cannot read {path:?}: {error}"));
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
        let mut code = bundle.open_for(Runtime::get().target_given(Some(&bundle)))?;
        if !bundle.is_compressed() {
            // The program may free or unmap its bytes while a back end is still translating them.
            code = CodeObject::parse(Bytes::copy_from_slice(code.bytes()))?;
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
        Ok(Self { image: Arc::new(image), functions: Mutex::default() })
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

    pub fn variable(&self, name: &str) -> Result<Variable> {
        let symbol = self.image.code.symbol(name)?.filter(|symbol| symbol.kind == SymbolKind::Variable);
        let symbol = symbol.ok_or(Status::NotFound)?;
        Ok(Variable { address: self.image.loaded.base() + symbol.address, bytes: symbol.size })
    }
}
