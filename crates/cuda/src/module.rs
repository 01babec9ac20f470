//! A code object's image in device memory, where translated kernels find their variables and constants.

use std::sync::Arc;

use anyhip_code_object::{CodeObject, Kernel};
use anyhip_device::{Address, Device, Error, LoadedKernel, MemoryKind, Module, Result};

use crate::{context::Context, device::Gpu, kernel::Translated};

/// Compilers widen scalar loads, which may then reach past the last variable.
const SLACK_BYTES: u64 = 64;

pub struct Image {
    pub gpu: Arc<Gpu>,
    pub context: Arc<Context>,
    pub code: Arc<CodeObject>,
    allocation: Address,
    base: Address,
    bytes: u64,
}

impl Image {
    pub fn load(gpu: Arc<Gpu>, code: Arc<CodeObject>) -> Result<Self> {
        let context = gpu.context()?.clone();
        let bytes = code.image_bytes() + code.image_alignment() + SLACK_BYTES;
        let allocation = gpu.allocate(MemoryKind::Device, bytes)?;
        let base = Address(allocation.0.next_multiple_of(code.image_alignment()));
        let image = Self { allocation, base, bytes, gpu, context, code };
        let mut contents = vec![0; image.code.image_bytes() as usize];
        image.code.write_image(image.base().0, &mut contents).map_err(|error| Error::InvalidCode(error.to_string()))?;
        // SAFETY: the allocation has room for the image at its aligned base.
        image.context.enter(|_| unsafe { image.context.upload(image.base(), &contents) })?;
        Ok(image)
    }
}

impl Module for Image {
    fn base(&self) -> Address {
        self.base
    }

    /// Translation waits for the first launch, whose shape it needs, and which the cache may spare it.
    fn prepare(self: Arc<Self>, kernel: &Kernel) -> Result<Arc<dyn LoadedKernel>> {
        Ok(Arc::new(Translated::new(self, kernel.clone())))
    }
}

impl Drop for Image {
    fn drop(&mut self) {
        self.gpu.free(MemoryKind::Device, self.allocation, self.bytes);
    }
}
