//! Starting the simulated machine, and what belongs to it as a whole.

use std::{
    env,
    ffi::{CString, c_char, c_int, c_void},
    num::NonZeroUsize,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU32, Ordering::SeqCst},
    },
    time::Instant,
};

use anyhip_code_object::{Processor, Target};
use anyhip_device::{
    Address, Device, Settings,
    selection::{self, Repeat},
    settings::{DeviceRequest, Devices, Groups, Threads},
};
use anyhip_hsa_abi::{
    Agent, Event, Extension, LoaderTable, Status,
    function::{Data, EventHandler, Out},
};
use parking_lot::Mutex;
use serde_json::json;

use crate::{
    agent::Gpu,
    executable::{self, Loader},
    export::{Result, boundary, give_all, given, mistake, put},
    handler::Handlers,
    image::Images,
    memory::Memory,
    paging::Paged,
    probe::PROBE,
    queue::Queues,
    signal::Signals,
};

/// Of the system's clock, which times packets and waits.
pub const TICKS_PER_SECOND: u64 = 1_000_000_000;
pub const EXTENSIONS: [Extension; 2] = [Extension::IMAGES, Extension::AMD_LOADER];

static SYSTEM: OnceLock<Result<System>> = OnceLock::new();
static USERS: AtomicU32 = AtomicU32::new(0);

/// It outlives `hsa_shut_down`, since its threads may still be at work.
pub struct System {
    pub target: Target,
    /// Stands for the machine, even if all GPUs are hidden.
    pub host: Arc<dyn Device>,
    pub gpus: Vec<Gpu>,
    pub signals: Signals,
    pub handlers: Handlers,
    pub queues: Queues,
    pub memory: Memory,
    pub paged: Paged,
    pub loader: Loader,
    pub images: Images,
    event_handlers: Mutex<Vec<(unsafe extern "C" fn(&Event, Data) -> Status, Address)>>,
    started: Instant,
    prints_statistics: bool,
}

impl System {
    pub fn get() -> Result<&'static Self> {
        let started = SYSTEM.get().and_then(|system| system.as_ref().ok());
        started.filter(|_| USERS.load(SeqCst) > 0).ok_or_else(|| Status::NOT_INITIALIZED.into())
    }

    fn new() -> Result<Self> {
        let mut settings = Settings::from_environment().map_err(|error| mistake(Status::ERROR, error))?;
        // One thread cannot be half of a workgroup processor.
        settings.threads = Some(Threads(settings.worker_threads().max(NonZeroUsize::MIN.saturating_add(1))));
        let groups = match &settings.devices {
            Devices::Named(requests) => requests.iter().find_map(|request| match request {
                DeviceRequest::Cpu(groups) => Some(*groups),
                _ => None,
            }),
            Devices::Auto => None,
        };
        let version = env::var("HSA_OVERRIDE_GFX_VERSION").ok().filter(|version| !version.trim().is_empty());
        let overriding = version.map_or(Ok(Processor::Gfx1100), |version| {
            let unknown = || mistake(Status::ERROR, format_args!("HSA_OVERRIDE_GFX_VERSION={version:?} names no GPU"));
            selection::processor_of_version(&version).ok_or_else(unknown)
        })?;
        let target = settings.arch.map_or(overriding.into(), |arch| arch.0);
        let mut devices = anyhip_cpu::discover(&settings, groups.unwrap_or(Groups::ONE_DEVICE))?;
        let host = devices[0].clone();
        if let Ok(list) = env::var("ROCR_VISIBLE_DEVICES") {
            let uuids = Vec::from_iter(devices.iter().map(|device| format!("{:016x}", device.description().unique_id)));
            let (chosen, _) = selection::choose(&list, &uuids, Repeat::EndsList);
            devices = chosen.into_iter().map(|index| devices[index].clone()).collect();
        }
        let system = Self {
            target: target.complete(env::var("HSA_XNACK").is_ok_and(|value| value.trim() == "1")),
            host,
            gpus: (1..).zip(devices).map(|(node, device)| Gpu::new(node, device)).collect(),
            signals: Signals::default(),
            handlers: Handlers::default(),
            queues: Queues::default(),
            memory: Memory::default(),
            paged: Paged::default(),
            loader: Loader::default(),
            images: Images::default(),
            event_handlers: Mutex::default(),
            started: Instant::now(),
            prints_statistics: settings.stats,
        };
        // SAFETY: the library is never unloaded.
        unsafe { on_exit(exiting, std::ptr::null_mut()) };
        Ok(system)
    }

    /// Never zero, which clients take for a time that was not written.
    pub fn now(&self) -> u64 {
        self.started.elapsed().as_nanos() as u64 + 1
    }

    /// Tells the clients of a memory fault, and ends the process as ROCr does if none deals with it.
    pub fn raise(&self, event: &Event) {
        let handlers = self.event_handlers.lock().clone();
        // SAFETY: each handler is given the data that it was registered with.
        let outcomes = handlers.iter().map(|(handler, data)| unsafe { handler(event, data.as_ptr()) });
        if outcomes.filter(|&status| status == Status::SUCCESS).count() == 0 {
            let node = self.gpu(event.agent).map_or(0, |gpu| gpu.node);
            eprintln!("Memory access fault by GPU node-{node} on address {}.", event.address);
            std::process::abort();
        }
    }
}

unsafe extern "C" {
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

extern "C" fn exiting(_status: c_int, _: *mut c_void) {
    let Some(Ok(system)) = SYSTEM.get() else { return };
    for gpu in system.gpus.iter().filter(|_| system.prints_statistics) {
        eprintln!("anyhip: hsa-sim: {}", gpu.device.statistics());
    }
    PROBE.note(|| {
        json!({
            "is": "exit",
            "users": USERS.load(SeqCst),
            "signals": system.signals.live(),
            "queues": system.queues.live(),
            "memory": system.memory.live() + system.paged.live(),
            "code": system.loader.live(),
        })
    });
}

/// A bit for each extension that exists.
pub fn extension_bits() -> [u8; 128] {
    let mut bits = [0; 128];
    EXTENSIONS.iter().for_each(|extension| bits[usize::from(extension.0 / 8)] |= 1 << (extension.0 % 8));
    bits
}

plain_exports! {
    fn hsa_init() -> Status {
        boundary("hsa_init", || {
            let refusal = SYSTEM.get_or_init(System::new).as_ref().err();
            refusal.map_or(Ok(()), |it| Err(mistake(it.status, it.cause.as_deref().unwrap_or_default())))?;
            USERS.fetch_add(1, SeqCst);
            Ok(())
        })
    }

    fn hsa_status_string(status: Status, text: Out<*const c_char>) -> Status {
        static TEXTS: Mutex<Vec<(Status, CString)>> = Mutex::new(Vec::new());
        boundary("hsa_status_string", || {
            let name = status.name().and_then(|name| CString::new(name).ok()).ok_or(Status::INVALID_ARGUMENT)?;
            let mut texts = TEXTS.lock();
            let known = texts.iter().find(|(known, _)| *known == status).map(|(_, name)| name.as_ptr());
            put(text, known.unwrap_or_else(|| texts.push_mut((status, name)).1.as_ptr()))
        })
    }
}

exports! {
    fn hsa_shut_down(_) {
        USERS.fetch_sub(1, SeqCst);
        Ok(())
    }

    fn hsa_system_get_info(system, attribute: u32, value: *mut c_void) {
        answer!(attribute, value, system {
            VERSION_MAJOR | VERSION_MINOR | EXT_VERSION_MAJOR => 1,
            EXT_VERSION_MINOR => 7,
            TIMESTAMP => system.now(),
            TIMESTAMP_FREQUENCY => TICKS_PER_SECOND,
            SIGNAL_MAX_WAIT => u64::MAX,
            ENDIANNESS => 0,
            MACHINE_MODEL => 1,
            EXTENSIONS => extension_bits(),
            SVM_SUPPORTED | SVM_ACCESSIBLE_BY_DEFAULT | MWAITX_ENABLED | DMABUF_SUPPORTED => 0,
            VIRTUAL_MEM_API_SUPPORTED => 1,
            XNACK_ENABLED => u8::from(system.target.xnack == Some(true)),
        })
    }

    fn hsa_system_extension_supported(_, extension: Extension, major: u16, _minor: u16, supported: Out<u8>) {
        put(supported, u8::from(major == 1 && EXTENSIONS.contains(&extension)))
    }

    fn hsa_agent_extension_supported(system, extension: Extension, agent: Agent, major: u16, _minor: u16, supported: Out<u8>) {
        put(supported, u8::from(system.node(agent)?.is_some() && major == 1 && EXTENSIONS.contains(&extension)))
    }

    fn hsa_system_get_major_extension_table(_, extension: Extension, major: u16, bytes: usize, table: *mut c_void) {
        if (extension, major) != (Extension::AMD_LOADER, 1) {
            return Err(Status::ERROR.into());
        }
        let functions = LoaderTable {
            query_host_address: Some(executable::hsa_ven_amd_loader_query_host_address),
            loaded_code_object_get_info: Some(executable::hsa_ven_amd_loader_loaded_code_object_get_info),
            ..LoaderTable::default()
        };
        // SAFETY: the table is nothing but words, and the caller has room for `bytes` of them.
        unsafe { give_all(table, std::slice::from_raw_parts((&raw const functions).cast::<u8>(), bytes.min(size_of_val(&functions)))) }
    }

    fn hsa_amd_register_system_event_handler(system, handler: EventHandler, data: Data) {
        system.event_handlers.lock().push((given(handler)?, Address::of(data)));
        Ok(())
    }

    // The record is the simulator's log.
    fn hsa_amd_enable_logging(_, _flags: *mut u8, _file: *mut c_void) {
        Ok(())
    }
}
