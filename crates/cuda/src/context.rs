//! A GPU's primary context, and what lasts as long as it does.

use std::sync::{Arc, atomic::AtomicU32};

use anyhip_device::{Address, QUEUE_DESCRIPTOR, Result};

use crate::{
    driver::{CuContext, CuDevice, CuEvent, CuStream, Driver, Outcome, STREAM_NON_BLOCKING, output},
    fault::Faults,
    pool::Pool,
    staging::Staging,
};

/// It is never destroyed: the program's exit handlers may use the GPU after ours have run.
pub struct Context {
    pub driver: &'static Driver,
    pub handle: CuContext,
    pub faults: Faults,
    /// Where kernels find [`QUEUE_DESCRIPTOR`].
    pub queue_descriptor: Address,
    pub plain_events: Pool<CuEvent>,
    pub timed_events: Pool<CuEvent>,
    /// Words of pinned memory on which a stream can wait.
    pub gates: Pool<&'static AtomicU32>,
    pub staging: Staging,
    uploads: CuStream,
}

impl Context {
    pub fn create(driver: &'static Driver, device: CuDevice) -> Outcome<Arc<Self>> {
        let descriptor = QUEUE_DESCRIPTOR.map(u32::to_le_bytes);
        let descriptor = descriptor.as_flattened();
        // SAFETY: each call writes one handle, and those after the first have the context that they need.
        let context = unsafe {
            let handle = output(|context| driver.cuDevicePrimaryCtxRetain(context, device))?;
            driver.cuCtxSetCurrent(handle)?;
            Self {
                driver,
                handle,
                faults: Faults::default(),
                queue_descriptor: output(|address| driver.cuMemAlloc_v2(address, descriptor.len() as u64))?,
                plain_events: Pool::default(),
                timed_events: Pool::default(),
                gates: Pool::default(),
                staging: Staging::default(),
                uploads: output(|stream| driver.cuStreamCreateWithPriority(stream, STREAM_NON_BLOCKING, 0))?,
            }
        };
        // SAFETY: the memory was allocated for this just above.
        unsafe { context.upload(context.queue_descriptor, descriptor) }?;
        Ok(Arc::new(context))
    }

    /// Makes driver calls with this context current, and explains a failure.
    pub fn enter<T>(&self, calls: impl FnOnce(&'static Driver) -> Outcome<T>) -> Result<T> {
        self.bind().and_then(|()| calls(self.driver)).map_err(|failure| self.faults.explain(failure))
    }

    fn bind(&self) -> Outcome {
        // SAFETY: the first writes one handle, and the context is never destroyed.
        unsafe {
            if output(|current| self.driver.cuCtxGetCurrent(current))? != self.handle {
                self.driver.cuCtxSetCurrent(self.handle)?;
            }
        }
        Ok(())
    }

    /// Copies to the device and waits, without waiting for any queue.
    ///
    /// # Safety
    /// The context is current, and `to` is device memory of that length.
    pub unsafe fn upload(&self, to: Address, bytes: &[u8]) -> Outcome {
        // SAFETY: `bytes` outlives the copy, which ends here.
        unsafe {
            self.driver.cuMemcpyAsync(to, Address::of(bytes), bytes.len() as u64, self.uploads)?;
            self.driver.cuStreamSynchronize(self.uploads)
        }
    }
}
