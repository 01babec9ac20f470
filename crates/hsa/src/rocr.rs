//! The functions of ROCr that we call, and how their failures become errors.

use std::{
    env,
    ffi::{c_int, c_void},
    path::PathBuf,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use anyhip_device::{Error, Result};
use anyhip_hsa_abi::{
    Agent, Attribute, Isa, Pool, Status, attribute,
    function::{self, Data, Visitor},
};
use libloading::Library;

const NAME: &str = "libhsa-runtime64.so.1";

/// Calls a function that gives a status, and names it in the failure. It is as unsafe as the function.
macro_rules! call {
    ($rocr:expr, $function:ident($($argument:expr),* $(,)?)) => {
        $crate::rocr::check(stringify!($function), ($rocr.$function)($($argument),*))
    };
}

/// As `call`, for a function whose last parameter receives its result.
macro_rules! fetch {
    ($rocr:expr, $function:ident($($argument:expr),* $(,)?)) => {{
        let mut result = Default::default();
        call!($rocr, $function($($argument,)* Some(&mut result))).map(|()| result)
    }};
}

/// As `call`, for a function that gives something back, when no caller can be told of a failure.
macro_rules! release {
    ($rocr:expr, $function:ident($($argument:expr),* $(,)?)) => {
        if !$crate::rocr::is_exiting() && let Err(failure) = call!($rocr, $function($($argument),*)) {
            eprintln!("anyhip: {}", anyhip_device::Error::from(failure));
        }
    };
}

macro_rules! functions {
    ($($name:ident)*) => {
        pub struct Rocr { $(pub $name: function::$name,)* }

        impl Rocr {
            /// # Safety
            /// The library is ROCr, and stays loaded.
            unsafe fn find(library: &Library) -> std::result::Result<Self, &'static str> {
                // SAFETY: each type is held against ROCr's headers by a test.
                unsafe { Ok(Self { $($name: *library.get(stringify!($name)).map_err(|_| stringify!($name))?,)* }) }
            }
        }
    };
}

functions! {
    hsa_init hsa_shut_down hsa_system_get_info hsa_system_get_major_extension_table hsa_amd_register_system_event_handler
    hsa_iterate_agents hsa_agent_get_info hsa_isa_get_info_alt
    hsa_signal_create hsa_signal_destroy hsa_signal_load_scacquire hsa_signal_store_screlease
    hsa_signal_silent_store_relaxed hsa_signal_wait_scacquire
    hsa_queue_create hsa_queue_destroy hsa_queue_inactivate hsa_queue_load_read_index_scacquire
    hsa_queue_add_write_index_relaxed hsa_amd_queue_set_priority
    hsa_amd_profiling_set_profiler_enabled hsa_amd_profiling_get_dispatch_time
    hsa_amd_agent_iterate_memory_pools hsa_amd_memory_pool_get_info hsa_amd_agent_memory_pool_get_info
    hsa_amd_memory_pool_allocate hsa_amd_memory_pool_free hsa_amd_agents_allow_access hsa_amd_memory_lock_to_pool
    hsa_amd_memory_unlock
    hsa_amd_memory_copy_engine_status hsa_amd_memory_async_copy hsa_amd_memory_async_copy_on_engine
    hsa_amd_ipc_memory_create hsa_amd_ipc_memory_attach hsa_amd_ipc_memory_detach
    hsa_amd_vmem_address_reserve hsa_amd_vmem_address_free hsa_amd_vmem_handle_create hsa_amd_vmem_handle_release
    hsa_amd_vmem_map hsa_amd_vmem_unmap hsa_amd_vmem_set_access hsa_amd_vmem_export_shareable_handle
    hsa_amd_vmem_import_shareable_handle
    hsa_code_object_reader_create_from_memory hsa_code_object_reader_destroy hsa_executable_create_alt
    hsa_executable_destroy hsa_executable_load_agent_code_object hsa_executable_freeze
}

#[derive(Clone, Copy, Debug)]
pub struct Failure {
    function: &'static str,
    pub status: Status,
}

pub type Outcome<T = ()> = std::result::Result<T, Failure>;

pub fn check(function: &'static str, status: Status) -> Outcome {
    if status == Status::SUCCESS { Ok(()) } else { Err(Failure { function, status }) }
}

impl From<Failure> for Error {
    fn from(Failure { function, status }: Failure) -> Self {
        Self::System(format!("ROCr's {function} failed with {status}"))
    }
}

impl Failure {
    /// For a call that asked for this much memory.
    pub fn allocating(self, bytes: u64) -> Error {
        match self.status {
            Status::OUT_OF_RESOURCES | Status::INVALID_ALLOCATION => Error::OutOfMemory { bytes },
            _ => self.into(),
        }
    }
}

static EXITING: AtomicBool = AtomicBool::new(false);

/// ROCr is loaded after the program's own exit handlers are registered, so those run after its static destructors.
/// What they free is left to the end of the process.
pub fn is_exiting() -> bool {
    EXITING.load(Relaxed)
}

unsafe extern "C" {
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

impl Rocr {
    /// Loads ROCr and starts it.
    pub fn open() -> Result<Self> {
        extern "C" fn exiting(_: c_int, _: *mut c_void) {
            EXITING.store(true, Relaxed);
        }

        let installed = env::var_os("ROCM_PATH").map_or("/opt/rocm".into(), PathBuf::from).join("lib").join(NAME);
        // SAFETY: ROCr's constructors need nothing of us.
        let library = unsafe { Library::new(NAME).or_else(|error| Library::new(installed).map_err(|_| error)) };
        let library = library.map_err(|error| {
            let cause = std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string);
            Error::Unavailable(format!("AMD's ROCr cannot be loaded: {cause}"))
        })?;
        // SAFETY: it has ROCr's name, and is never unloaded.
        let rocr = unsafe { Self::find(Box::leak(Box::new(library))) };
        let rocr =
            rocr.map_err(|name| Error::Unavailable(format!("{NAME} lacks {name}: it must be from ROCm 6 or later")))?;
        // SAFETY: neither call takes memory, and this library is never unloaded.
        unsafe {
            call!(rocr, hsa_init()).map_err(|failure| match failure.status {
                Status::OUT_OF_RESOURCES => {
                    Error::Unavailable("there is no AMD GPU, or /dev/kfd cannot be opened".into())
                }
                _ => failure.into(),
            })?;
            on_exit(exiting, std::ptr::null_mut());
        }
        Ok(rocr)
    }

    pub fn system<T: Default>(&self, attribute: Attribute<attribute::system::Of, T>) -> Outcome<T> {
        // SAFETY: here and below, the attribute's type is that of the answer.
        answer(|value| unsafe { call!(self, hsa_system_get_info(attribute.number, value)) })
    }

    pub fn agent<T: Default>(&self, agent: Agent, attribute: Attribute<attribute::agent::Of, T>) -> Outcome<T> {
        // SAFETY: as above.
        answer(|value| unsafe { call!(self, hsa_agent_get_info(agent, attribute.number, value)) })
    }

    pub fn pool<T: Default>(&self, pool: Pool, attribute: Attribute<attribute::pool::Of, T>) -> Outcome<T> {
        // SAFETY: as above.
        answer(|value| unsafe { call!(self, hsa_amd_memory_pool_get_info(pool, attribute.number, value)) })
    }

    pub fn route<T: Default>(
        &self,
        agent: Agent,
        pool: Pool,
        attribute: Attribute<attribute::route::Of, T>,
    ) -> Outcome<T> {
        // SAFETY: as above.
        answer(|value| unsafe { call!(self, hsa_amd_agent_memory_pool_get_info(agent, pool, attribute.number, value)) })
    }

    pub fn links(&self, agent: Agent, pool: Pool) -> Outcome<Vec<anyhip_hsa_abi::Link>> {
        let mut links =
            vec![anyhip_hsa_abi::Link::default(); self.route(agent, pool, attribute::route::NUM_LINK_HOPS)? as usize];
        if !links.is_empty() {
            let (attribute, room) = (attribute::route::LINK_INFO.number, links.as_mut_ptr().cast());
            // SAFETY: there is room for each hop.
            unsafe { call!(self, hsa_amd_agent_memory_pool_get_info(agent, pool, attribute, room)) }?;
        }
        Ok(links)
    }

    pub fn isa_name(&self, isa: Isa) -> Outcome<String> {
        // SAFETY: the length is 32 bits, and there is room for the name with a terminator that it may not count.
        unsafe {
            let length: u32 =
                answer(|value| call!(self, hsa_isa_get_info_alt(isa, attribute::isa::NAME_LENGTH.number, value)))?;
            let mut name = vec![0u8; length as usize + 1];
            call!(self, hsa_isa_get_info_alt(isa, attribute::isa::NAME.number, name.as_mut_ptr().cast()))?;
            Ok(String::from_utf8_lossy(&name).trim_end_matches('\0').into())
        }
    }

    pub fn agents(&self) -> Outcome<Vec<Agent>> {
        // SAFETY: the visitor suits the data.
        collect(|visitor, data| unsafe { call!(self, hsa_iterate_agents(visitor, data)) })
    }

    pub fn pools(&self, agent: Agent) -> Outcome<Vec<Pool>> {
        // SAFETY: the visitor suits the data.
        collect(|visitor, data| unsafe { call!(self, hsa_amd_agent_iterate_memory_pools(agent, visitor, data)) })
    }
}

pub fn answer<T: Default>(ask: impl FnOnce(*mut c_void) -> Outcome) -> Outcome<T> {
    let mut value = T::default();
    ask((&raw mut value).cast()).map(|()| value)
}

fn collect<T>(iterate: impl FnOnce(Visitor<T>, Data) -> Outcome) -> Outcome<Vec<T>> {
    unsafe extern "C" fn push<T>(item: T, items: Data) -> Status {
        // SAFETY: the data is the vector below.
        unsafe { (*items.cast::<Vec<T>>()).push(item) };
        Status::SUCCESS
    }
    answer(|items| iterate(Some(push::<T>), items))
}
