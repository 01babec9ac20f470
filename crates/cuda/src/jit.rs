//! The driver's compiler and loader: from PTX to a function.
//!
//! The driver's linker would give us the cubin to cache, but it compiles for separate linking, which takes more
//! registers. So we cache the PTX, and the driver keeps the cubin in its own cache.

use std::ffi::CStr;

use anyhip_codegen::ptx;
use anyhip_device::{Error, Result};

use crate::{
    context::Context,
    driver::{CuFunction, CuModule, FunctionAttribute, JitOption, output},
};

#[derive(Clone, Copy)]
pub struct Loaded {
    pub module: CuModule,
    pub function: CuFunction,
    pub shape: ptx::BlockShape,
}

/// Loads a kernel, and lets it have all the shared memory that there is.
pub fn load(context: &Context, kernel: &str, ptx: &[u8], max_shared_bytes: u32) -> Result<Loaded> {
    let shapeless = || Error::Untranslatable(format!("the PTX of kernel {kernel:?} has no block size"));
    let shape = ptx::BlockShape::of(ptx).ok_or_else(shapeless)?;
    let text = [ptx, b"\0"].concat();
    let mut log = vec![0u8; 4096];
    let mut options = [JitOption::ErrorLogBuffer, JitOption::ErrorLogBufferSizeBytes];
    let mut values = [log.as_mut_ptr().expose_provenance(), log.len()];
    // SAFETY: the text is terminated, the options and the log outlive the call, and each output is one handle or integer.
    let loaded = context.enter(|driver| unsafe {
        let module = output(|module| {
            driver.cuModuleLoadDataEx(module, text.as_ptr(), 2, options.as_mut_ptr(), values.as_mut_ptr())
        })?;
        let entry = || {
            let function = output(|function| driver.cuModuleGetFunction(function, module, ptx::ENTRY.as_ptr()))?;
            let fixed = output(|bytes| driver.cuFuncGetAttribute(bytes, FunctionAttribute::SharedSizeBytes, function))?;
            let dynamic = max_shared_bytes as i32 - fixed;
            driver.cuFuncSetAttribute(function, FunctionAttribute::MaxDynamicSharedSizeBytes, dynamic)?;
            Ok(Loaded { module, function, shape })
        };
        entry().inspect_err(|_| _ = driver.cuModuleUnload(module))
    });
    loaded.map_err(|error| match error {
        Error::System(cause) => {
            let log = CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy();
            let log = log.lines().collect::<Vec<_>>().join("; ");
            Error::Untranslatable(format!("kernel {kernel:?} does not compile: {cause} {log}"))
        }
        other => other,
    })
}
