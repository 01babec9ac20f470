//! The driver's compiler and loader: from PTX to a cubin, and from a cubin to a function.

use std::{
    ffi::CStr,
    ptr::{self, null_mut},
    slice,
};

use anyhip_codegen::ptx;
use anyhip_device::{Error, Result};

use crate::{
    context::Context,
    driver::{CuFunction, CuModule, FunctionAttribute, JIT_INPUT_PTX, JitOption, output},
};

/// Compiles through the driver's linker, which unlike its loader gives the cubin back for the cache.
pub fn compile(context: &Context, kernel: &str, ptx: String) -> Result<Vec<u8>> {
    let mut text = (ptx + "\0").into_bytes();
    let mut log = vec![0u8; 4096];
    let mut options = [JitOption::ErrorLogBuffer, JitOption::ErrorLogBufferSizeBytes];
    let mut values = [log.as_mut_ptr().expose_provenance(), log.len()];
    // SAFETY: the options and the log outlive the link, and the cubin is copied before the link is destroyed.
    let cubin = context.enter(|driver| unsafe {
        let link = output(|link| driver.cuLinkCreate_v2(2, options.as_mut_ptr(), values.as_mut_ptr(), link))?;
        let (mut cubin, mut bytes) = (ptr::null(), 0);
        let name = ptx::ENTRY.as_ptr();
        let linked = driver
            .cuLinkAddData_v2(link, JIT_INPUT_PTX, text.as_mut_ptr(), text.len(), name, 0, null_mut(), null_mut())
            .and_then(|()| driver.cuLinkComplete(link, &mut cubin, &mut bytes))
            .map(|()| slice::from_raw_parts(cubin, bytes).to_vec());
        let destroyed = driver.cuLinkDestroy(link);
        linked.and_then(|cubin| destroyed.map(|()| cubin))
    });
    cubin.map_err(|error| match error {
        Error::System(cause) => {
            let log = CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy();
            let log = log.lines().collect::<Vec<_>>().join("; ");
            Error::Untranslatable(format!("kernel {kernel:?} does not compile: {cause} {log}"))
        }
        other => other,
    })
}

#[derive(Clone, Copy)]
pub struct Loaded {
    pub module: CuModule,
    pub function: CuFunction,
}

/// Loads a cubin, and lets its kernel have all the shared memory that there is.
///
/// # Safety
/// The cubin came from [`compile`]: the driver takes its length from its headers.
pub unsafe fn load(context: &Context, cubin: &[u8], max_shared_bytes: u32) -> Result<Loaded> {
    // SAFETY: by the caller's word; each output is one handle or integer.
    context.enter(|driver| unsafe {
        let module = output(|module| driver.cuModuleLoadData(module, cubin.as_ptr()))?;
        let entry = || {
            let function = output(|function| driver.cuModuleGetFunction(function, module, ptx::ENTRY.as_ptr()))?;
            let fixed = output(|bytes| driver.cuFuncGetAttribute(bytes, FunctionAttribute::SharedSizeBytes, function))?;
            let dynamic = max_shared_bytes as i32 - fixed;
            driver.cuFuncSetAttribute(function, FunctionAttribute::MaxDynamicSharedSizeBytes, dynamic)?;
            Ok(Loaded { module, function })
        };
        entry().inspect_err(|_| _ = driver.cuModuleUnload(module))
    })
}
