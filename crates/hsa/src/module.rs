//! Code objects, which ROCr's loader places and relocates.

use std::{ptr, sync::Arc};

use anyhip_code_object::{CodeObject, Kernel};
use anyhip_device::{Address, ArgumentTemplate, Error, LoadedKernel, Module, Result};
use anyhip_hsa_abi::{Executable, Profile, Reader, Rounding, Status, attribute::loaded_code};

use crate::{
    device::Gpu,
    memory::Slab,
    occupancy::Demand,
    rocr::{self, Failure},
};

/// A handle is zero until it has been made, so that a load that fails gives back what it had.
pub struct HsaModule {
    gpu: &'static Gpu,
    /// The reader points into it.
    code: Arc<CodeObject>,
    reader: Reader,
    executable: Executable,
    base: Address,
}

impl HsaModule {
    pub fn load(gpu: &'static Gpu, code: Arc<CodeObject>) -> Result<Arc<Self>> {
        let (rocr, no_options) = (gpu.rocr, ptr::null());
        let get_info = gpu.machine.loader.loaded_code_object_get_info;
        let get_info =
            get_info.ok_or_else(|| Error::Unsupported("ROCr's loader cannot say where it puts code".into()))?;
        let refused = |failure: Failure| match failure.status {
            Status::OUT_OF_RESOURCES => Error::OutOfMemory { bytes: code.image_bytes() },
            Status::ERROR => failure.into(),
            status => Error::InvalidCode(format!("ROCr refuses the code object for {} with {status}", code.target())),
        };
        let mut module =
            Self { gpu, code: code.clone(), reader: Reader(0), executable: Executable(0), base: Address::NULL };
        // SAFETY: the module keeps the bytes for as long as the reader and the executable, which debuggers need.
        unsafe {
            let bytes = module.code.bytes();
            module.reader = fetch!(rocr, hsa_code_object_reader_create_from_memory(bytes.as_ptr(), bytes.len()))?;
            module.executable = fetch!(rocr, hsa_executable_create_alt(Profile::FULL, Rounding::DEFAULT, no_options))?;
            let (executable, agent) = (module.executable, gpu.topology.agent);
            let loaded =
                fetch!(rocr, hsa_executable_load_agent_code_object(executable, agent, module.reader, no_options));
            let loaded = loaded.map_err(refused)?;
            call!(rocr, hsa_executable_freeze(executable, no_options)).map_err(refused)?;
            let (function, attribute) =
                ("hsa_ven_amd_loader_loaded_code_object_get_info", loaded_code::LOAD_DELTA.number);
            module.base = rocr::answer(|value| rocr::check(function, get_info(loaded, attribute, value)))?;
        }
        gpu.machine
            .slabs
            .lock()
            .insert(module.base, Slab { owner: gpu, users: vec![gpu.topology.agent], is_allocated: false });
        Ok(Arc::new(module))
    }
}

impl Drop for HsaModule {
    fn drop(&mut self) {
        self.gpu.machine.slabs.lock().remove(self.base);
        // SAFETY: the handles are ours, and rings hold a kernel until it has run.
        unsafe {
            if self.executable.0 != 0 {
                release!(self.gpu.rocr, hsa_executable_destroy(self.executable));
            }
            if self.reader.0 != 0 {
                release!(self.gpu.rocr, hsa_code_object_reader_destroy(self.reader));
            }
        }
    }
}

impl Module for HsaModule {
    fn base(&self) -> Address {
        self.base
    }

    fn prepare(self: Arc<Self>, kernel: &Kernel) -> Result<Arc<dyn LoadedKernel>> {
        Ok(Arc::new(HsaKernel {
            name: kernel.name.clone(),
            descriptor: self.base + kernel.descriptor_address,
            arguments: ArgumentTemplate::new(kernel),
            alignment: kernel.argument_alignment.into(),
            demand: Demand::of(kernel),
            module: self,
        }))
    }
}

pub struct HsaKernel {
    module: Arc<HsaModule>,
    pub name: String,
    pub descriptor: Address,
    pub arguments: ArgumentTemplate,
    pub alignment: u64,
    demand: Demand,
}

impl LoadedKernel for HsaKernel {
    fn arguments(&self) -> &ArgumentTemplate {
        &self.arguments
    }

    fn resident_workgroups(&self, work_items: u32, lds_bytes: u32) -> Result<u32> {
        Ok(self.module.gpu.topology.multiprocessor.resident_workgroups(self.demand, work_items, lds_bytes))
    }
}
