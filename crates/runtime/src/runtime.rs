//! The process's one runtime: how it starts, and what happens at exit and after a fork.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhip_code_object::{Bundle, Target};
use anyhip_device::Settings;

use crate::log::{self, Level, Topic};
use crate::variables::{self, Variables};
use crate::{Device, Host, Result, Status, device, discovery, identity, module, require, thread};

static RUNTIME: OnceLock<Result<Runtime, Status>> = OnceLock::new();
static FORKED: AtomicBool = AtomicBool::new(false);

/// It is never torn down, so exit handlers and static destructors may call HIP in any order.
pub struct Runtime {
    pub(crate) host: &'static dyn Host,
    pub(crate) variables: Variables,
    settings: Settings,
    devices: Box<[Device]>,
    target: OnceLock<Target>,
}

impl Runtime {
    /// Starts the runtime if this is the first call. Only that call is told the cause of a failure.
    pub fn start(host: &'static dyn Host) -> Result<&'static Self> {
        require!(!FORKED.load(Relaxed), NotInitialized, "HIP had started before this process was forked");
        let mut failure = None;
        let started = RUNTIME.get_or_init(|| Self::new(host).map_err(|error| failure.insert(error).status));
        started.as_ref().map_err(|&status| failure.unwrap_or(status.into()))
    }

    fn new(host: &'static dyn Host) -> Result<Self> {
        let mut settings = Settings::from_environment().map_err(|error| Status::NoDevice.because(error))?;
        anyhip_check::start(&mut settings.devices).map_err(|cause| Status::NoDevice.because(cause))?;
        let variables = Variables::read()?;
        let found = discovery::discover(&settings)?;
        let backends = Vec::from_iter(found.iter().map(|device| device.description().backend));
        let visible = variables::keep_visible(found, |device| device::uuid(device.description()), &backends);
        crate::ensure(!visible.is_empty(), Status::NoDevice)?;
        let devices: Box<[_]> = (0..).zip(visible).map(|(ordinal, backend)| Device::new(ordinal, backend)).collect();
        for device in &devices {
            let name = &device.description().name;
            log::write(Level::Info, Topic::StartUp, format_args!("device {}: {name}", device.ordinal()));
        }
        host.started();
        crate::trace::start();
        Ok(Self { host, variables, settings, devices, target: OnceLock::new() })
    }

    /// The runtime, if it has started in this process.
    pub(crate) fn running() -> Option<&'static Self> {
        RUNTIME.get()?.as_ref().ok().filter(|_| !FORKED.load(Relaxed))
    }

    /// For code that holds a device, which proves that the runtime has started.
    pub(crate) fn get() -> &'static Self {
        RUNTIME.get().and_then(|started| started.as_ref().ok()).expect("devices come from a runtime that has started")
    }

    /// The child of a fork has none of the threads that hold locks or run commands, so its calls fail at once.
    pub fn forked() {
        FORKED.store(true, Relaxed);
        anyhip_device::trace::stop();
    }

    pub(crate) fn is_forked() -> bool {
        FORKED.load(Relaxed)
    }

    /// Finishes what is queued, and prints the statistics.
    pub fn exiting() {
        let Some(runtime) = Self::running() else { return };
        runtime.drain();
        crate::trace::finish();
        for device in runtime.devices().iter().filter(|_| runtime.settings.stats) {
            log::report(format_args!("{}: {}", device.description().backend, device.backend.statistics()));
        }
    }

    /// Waits for every device where there is no call to fail. A fault is printed all the same.
    pub(crate) fn drain(&self) {
        // A host function that calls `exit` would wait for itself.
        if !thread::is_in_host_function() {
            self.devices.iter().for_each(|device| drop(device.wait_for_streams()));
        }
    }

    pub fn devices(&self) -> &[Device] {
        &self.devices
    }

    pub fn find_device(&self, ordinal: i32) -> Option<&Device> {
        self.devices.get(usize::try_from(ordinal).ok()?)
    }

    pub fn device(&self, ordinal: i32) -> Result<&Device> {
        self.find_device(ordinal).ok_or_else(|| {
            let last = self.devices.len() - 1;
            Status::InvalidDevice.because(format_args!("there is no device {ordinal}; the last one is {last}"))
        })
    }

    pub fn current_device(&self) -> &Device {
        let device = &self.devices[thread::device()];
        if self.variables.affinity {
            device.draw_thread();
        }
        device
    }

    /// The GPU that the current device is, or claims to be.
    pub fn target(&self) -> Target {
        self.current_device().target()
    }

    /// The GPU that the devices which translate claim to be, when the program may be about to load `bundle`. It is
    /// settled by the first question, and never changes.
    pub(crate) fn claimed_target(&self, bundle: Option<&Bundle>) -> Target {
        *self.target.get_or_init(|| {
            let chosen = self.settings.arch.map(|arch| arch.0).or(self.variables.processor.map(Target::from));
            if let Some(chosen) = chosen {
                return chosen.complete(self.variables.xnack);
            }
            let mut code = module::registry::sample_targets();
            code.extend(bundle.map(|bundle| bundle.targets().collect()));
            identity::choose(&code, self.variables.xnack)
        })
    }
}
