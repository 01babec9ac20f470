//! Loading code objects, and finding their symbols and kernels.

use std::{
    collections::BTreeMap,
    ffi::{CStr, c_char, c_void},
    sync::Arc,
};

use anyhip_code_object::{Bytes, CodeObject, Kernel, Placed};
use anyhip_device::{Address, LoadedKernel, Module};
use anyhip_hsa_abi::{
    Agent, Executable, LoadedCode, Profile, Reader, Rounding, Status, Symbol, SymbolKind, attribute,
    function::{Data, Out, SymbolVisitor},
};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::{
    agent::Gpu,
    export::{Refusal, Result, give_all, given, items, mistake, put, until_refused},
    memory::{Origin, Piece},
    pool::SimPool,
};

const DESCRIPTOR_SUFFIX: &str = ".kd";

/// The handle of loaded code is its base address, and that of a symbol is the symbol's address.
#[derive(Default)]
pub struct Loader(Mutex<State>);

#[derive(Default)]
struct State {
    last_handle: u64,
    /// The client's own bytes, which it must keep until it destroys the reader.
    readers: FxHashMap<Reader, (Address, usize)>,
    /// Whether each is frozen.
    executables: FxHashMap<Executable, bool>,
    images: BTreeMap<Address, Image>,
}

struct Image {
    executable: Executable,
    agent: Agent,
    placed: Placed,
    module: Arc<dyn Module>,
    has_function_pointers: bool,
    kernels: FxHashMap<Address, Prepared>,
}

type Prepared = (Arc<Kernel>, Arc<dyn LoadedKernel>);

fn invalid_code(error: anyhip_code_object::Error) -> Refusal {
    mistake(Status::INVALID_CODE_OBJECT, error)
}

impl Image {
    fn variable_at(&self, address: Address) -> Option<&anyhip_code_object::Symbol> {
        let offset = address - self.module.base();
        let symbols = self.placed.code.symbols().ok()?;
        symbols[symbols.partition_point(|symbol| symbol.address < offset)..].first().filter(|it| it.address == offset)
    }

    fn kernel_at(&self, address: Address) -> Option<Kernel> {
        self.placed.code.kernel(self.variable_at(address)?.name().strip_suffix(DESCRIPTOR_SUFFIX)?).ok()
    }
}

impl State {
    fn new_handle(&mut self) -> u64 {
        self.last_handle += 1;
        self.last_handle
    }

    fn is_frozen(&self, executable: Executable) -> Result<bool> {
        let unknown = || mistake(Status::INVALID_EXECUTABLE, format_args!("{:#x} is no executable", executable.0));
        self.executables.get(&executable).copied().ok_or_else(unknown)
    }

    fn images_of(&self, executable: Executable) -> Result<impl Iterator<Item = &Image>> {
        self.is_frozen(executable).map(|_| self.images.values().filter(move |image| image.executable == executable))
    }

    fn image_at(&self, address: Address) -> Option<&Image> {
        let (&base, image) = self.images.range(..=address).next_back()?;
        (address - base < image.placed.code.image_bytes()).then_some(image)
    }
}

impl Loader {
    pub fn live(&self) -> usize {
        let state = self.0.lock();
        state.readers.len() + state.executables.len()
    }

    /// The kernel that a packet names.
    pub fn kernel_at(&self, gpu: &Gpu, descriptor: Address) -> Result<Prepared> {
        let none =
            || mistake(Status::INVALID_CODE_OBJECT, format_args!("{descriptor} is no kernel of GPU {}", gpu.node - 1));
        let mut state = self.0.lock();
        let image = state.image_at(descriptor).filter(|image| image.agent == gpu.agent()).ok_or_else(none)?;
        require!(state.is_frozen(image.executable)?, INVALID_CODE_OBJECT, "a kernel's executable is not frozen");
        // A kernel that calls through pointers is translated with all the code that they may lead to.
        let neighbours = |kernel: &Kernel| {
            let others =
                state.images.values().filter(|other| other.agent == image.agent && !std::ptr::eq(*other, image));
            let callable = others.filter(|other| kernel.descriptor.dynamic_stack && other.has_function_pointers);
            Vec::from_iter(callable.map(|other| other.placed.clone()))
        };
        if let Some(known) =
            image.kernels.get(&descriptor).filter(|(kernel, _)| kernel.neighbours == neighbours(kernel))
        {
            return Ok(known.clone());
        }
        let kernel = image.kernel_at(descriptor).ok_or_else(none)?;
        let kernel = Kernel { neighbours: neighbours(&kernel), ..kernel };
        let (base, loaded) = (image.module.base(), image.module.clone().prepare(&kernel)?);
        let prepared = (Arc::new(kernel), loaded);
        state.images.entry(base).and_modify(|image| _ = image.kernels.insert(descriptor, prepared.clone()));
        Ok(prepared)
    }
}

exports! {
    fn hsa_code_object_reader_create_from_memory(system, code: *const u8, bytes: usize, reader: Out<Reader>) {
        require!(!code.is_null() && bytes != 0, INVALID_ARGUMENT, "the code object is empty");
        let (mut state, reader) = (system.loader.0.lock(), given(reader)?);
        *reader = Reader(state.new_handle());
        state.readers.insert(*reader, (Address::of(code), bytes));
        Ok(())
    }

    fn hsa_code_object_reader_destroy(system, reader: Reader) {
        let removed = system.loader.0.lock().readers.remove(&reader);
        require!(removed.is_some(), INVALID_CODE_OBJECT_READER, "{:#x} is no reader", reader.0);
        Ok(())
    }

    fn hsa_executable_create_alt(system, _profile: Profile, _rounding: Rounding, _options: *const c_char, executable: Out<Executable>) {
        let (mut state, executable) = (system.loader.0.lock(), given(executable)?);
        *executable = Executable(state.new_handle());
        state.executables.insert(*executable, false);
        Ok(())
    }

    fn hsa_executable_destroy(system, executable: Executable) {
        let mut state = system.loader.0.lock();
        state.is_frozen(executable)?;
        state.executables.remove(&executable);
        for (base, _) in state.images.extract_if(.., |_, image| image.executable == executable) {
            system.memory.0.lock().pieces.remove(&base);
        }
        Ok(())
    }

    fn hsa_executable_load_agent_code_object(
        system, executable: Executable, agent: Agent, reader: Reader, _options: *const c_char, loaded: Out<LoadedCode>,
    ) {
        let (mut state, gpu) = (system.loader.0.lock(), system.gpu(agent)?);
        require!(!state.is_frozen(executable)?, FROZEN_EXECUTABLE, "the executable is frozen");
        let unknown = || mistake(Status::INVALID_CODE_OBJECT_READER, format_args!("{:#x} is no reader", reader.0));
        let &(start, bytes) = state.readers.get(&reader).ok_or_else(unknown)?;
        // SAFETY: the client keeps a reader's bytes.
        let code = Bytes::copy_from_slice(unsafe { items(start.as_ptr(), bytes) }?);
        let code = Arc::new(CodeObject::parse(code).map_err(invalid_code)?);
        let (built_for, target) = (code.target(), system.target);
        require!(built_for.runs_on(target), INCOMPATIBLE_ARGUMENTS, "code for {built_for} does not run on {target}");
        let has_function_pointers = match code.function_pointers() {
            Err(anyhip_code_object::Error::UndefinedSymbol(_)) => return Err(Status::VARIABLE_UNDEFINED.into()),
            pointers => pointers.map_err(invalid_code)?.next().is_some(),
        };
        let module = gpu.device.load(code.clone())?;
        let base = module.base();
        system.memory.0.lock().pieces.insert(base, Piece::new(code.image_bytes(), SimPool::main(agent), Origin::Code));
        let placed = Placed { code, base: base.0 };
        state.images.insert(base, Image { executable, agent, placed, module, has_function_pointers, kernels: FxHashMap::default() });
        loaded.map_or(Ok(()), |loaded| put(Some(loaded), LoadedCode(base.0)))
    }

    fn hsa_executable_freeze(system, executable: Executable, _options: *const c_char) {
        let mut state = system.loader.0.lock();
        require!(!state.is_frozen(executable)?, FROZEN_EXECUTABLE, "the executable is frozen already");
        state.executables.insert(executable, true);
        Ok(())
    }

    fn hsa_executable_get_symbol_by_name(system, executable: Executable, name: *const c_char, agent: Option<&Agent>, symbol: Out<Symbol>) {
        require!(!name.is_null(), INVALID_ARGUMENT, "a pointer is null");
        // SAFETY: the caller gives a C string.
        let (name, state) = (unsafe { CStr::from_ptr(name) }.to_string_lossy(), system.loader.0.lock());
        let found = state.images_of(executable)?.filter(|image| Some(&image.agent) == agent).find_map(|image| {
            let found = image.placed.code.symbol(&name).ok()?.filter(|it| it.kind == anyhip_code_object::SymbolKind::Variable);
            Some(Symbol(image.placed.base + found?.address))
        });
        put(symbol, found.ok_or(Status::INVALID_SYMBOL_NAME)?)
    }

    fn hsa_executable_iterate_symbols(system, executable: Executable, visitor: SymbolVisitor, data: Data) {
        let (visitor, mut symbols) = (given(visitor)?, Vec::new());
        for Image { placed, .. } in system.loader.0.lock().images_of(executable)? {
            let variables = placed.code.symbols().map_err(invalid_code)?.iter().filter(|it| it.kind == anyhip_code_object::SymbolKind::Variable);
            symbols.extend(variables.map(|variable| Symbol(placed.base + variable.address)));
        }
        // SAFETY: the caller gives both.
        until_refused(symbols.into_iter().map(|symbol| unsafe { visitor(executable, symbol, data) }))
    }

    fn hsa_executable_symbol_get_info(system, symbol: Symbol, attribute: u32, value: *mut c_void) {
        let (state, address) = (system.loader.0.lock(), Address(symbol.0));
        let found = state.image_at(address).and_then(|image| Some((image, image.variable_at(address)?)));
        let (image, variable) = found.ok_or_else(|| mistake(Status::INVALID_EXECUTABLE_SYMBOL, format_args!("{address} is no symbol")))?;
        let name = variable.name();
        if attribute == attribute::symbol::NAME.number {
            // SAFETY: the caller has asked for the length.
            return unsafe { give_all(value, name.as_bytes()) };
        }
        let kernel = || image.kernel_at(address).ok_or_else(|| mistake(Status::INVALID_ARGUMENT, format_args!("{name:?} is no kernel")));
        answer!(attribute, value, symbol {
            TYPE => if name.ends_with(DESCRIPTOR_SUFFIX) { SymbolKind::KERNEL } else { SymbolKind::VARIABLE },
            NAME_LENGTH => name.len() as u32,
            AGENT => image.agent,
            VARIABLE_ADDRESS | KERNEL_OBJECT => address,
            VARIABLE_SIZE => variable.size as u32,
            KERNEL_KERNARG_SEGMENT_SIZE => kernel()?.argument_bytes,
            KERNEL_KERNARG_SEGMENT_ALIGNMENT => kernel()?.argument_alignment.max(16),
            KERNEL_GROUP_SEGMENT_SIZE => kernel()?.descriptor.lds_bytes,
            KERNEL_PRIVATE_SEGMENT_SIZE => kernel()?.descriptor.scratch_bytes,
            KERNEL_DYNAMIC_CALLSTACK => kernel()?.descriptor.dynamic_stack.into(),
        })
    }

    fn hsa_ven_amd_loader_query_host_address(system, address: Address, host: Out<Address>) {
        system.loader.0.lock().image_at(address).ok_or(Status::INVALID_ARGUMENT)?;
        put(host, address)
    }

    fn hsa_ven_amd_loader_loaded_code_object_get_info(system, loaded: LoadedCode, attribute: u32, value: *mut c_void) {
        let (state, base) = (system.loader.0.lock(), Address(loaded.0));
        let image = state.images.get(&base).ok_or(Status::INVALID_CODE_OBJECT)?;
        answer!(attribute, value, loaded_code { LOAD_DELTA | LOAD_BASE => base, LOAD_SIZE => image.placed.code.image_bytes() })
    }
}
