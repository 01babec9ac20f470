//! A code object's image in device memory.

use std::sync::Arc;

use anyhip_code_object::{CodeObject, Kernel};
use anyhip_device::{Address, Error, LoadedKernel, Module, Result, Statistics};

use crate::{Shared, kernel::CpuKernel, residency::Residency};

pub struct CpuModule {
    pub(crate) shared: Arc<Shared>,
    pub statistics: Arc<Statistics>,
    pub residency: Arc<Residency>,
    pub code: Arc<CodeObject>,
    base: Address,
}

impl CpuModule {
    pub(crate) fn load(
        shared: Arc<Shared>,
        statistics: Arc<Statistics>,
        residency: Arc<Residency>,
        code: Arc<CodeObject>,
    ) -> Result<Self> {
        let bytes = code.image_bytes();
        let module = Self { base: shared.arena.allocate(bytes)?, shared, statistics, residency, code };
        // SAFETY: the block is new, zeroed and this long.
        let image = unsafe { std::slice::from_raw_parts_mut(module.base.as_ptr(), bytes as usize) };
        module.code.write_image(module.base.0, image).map_err(|error| Error::InvalidCode(error.to_string()))?;
        Ok(module)
    }
}

impl Module for CpuModule {
    fn base(&self) -> Address {
        self.base
    }

    /// Translation waits for the first launch, whose shape says where in the cache to look.
    fn prepare(self: Arc<Self>, kernel: &Kernel) -> Result<Arc<dyn LoadedKernel>> {
        Ok(CpuKernel::new(self, kernel.clone()))
    }
}

impl Drop for CpuModule {
    fn drop(&mut self) {
        self.shared.arena.free(self.base, self.code.image_bytes());
    }
}
