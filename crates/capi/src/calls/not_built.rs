//! Exports that give `hipErrorNotSupported`. They exist because a program that names a missing one would not load.

use std::ffi::CStr;

use super::prelude::*;

fn lacking(what: &str) -> Result<()> {
    Err(Status::NotSupported.because(format_args!("{what}: not supported by anyhip")))
}

exports!(
    #[export(hipDestroyExternalMemory, 4.3, not_built)]
    #[export(hipDestroyExternalSemaphore, 4.3, not_built)]
    #[export(hipExternalMemoryGetMappedBuffer, 4.3, not_built)]
    #[export(hipGLGetDevices, 4.3, not_built)]
    #[export(hipGraphAddExternalSemaphoresSignalNode, 5.3, [7], not_built)]
    #[export(hipGraphAddExternalSemaphoresWaitNode, 5.3, [7], not_built)]
    #[export(hipGraphExecExternalSemaphoresSignalNodeSetParams, 5.3, [7], not_built)]
    #[export(hipGraphExecExternalSemaphoresWaitNodeSetParams, 5.3, [7], not_built)]
    #[export(hipGraphExternalSemaphoresSignalNodeGetParams, 5.3, [7], not_built)]
    #[export(hipGraphExternalSemaphoresSignalNodeSetParams, 5.3, [7], not_built)]
    #[export(hipGraphExternalSemaphoresWaitNodeGetParams, 5.3, [7], not_built)]
    #[export(hipGraphExternalSemaphoresWaitNodeSetParams, 5.3, [7], not_built)]
    #[export(hipGraphicsGLRegisterBuffer, 4.3, not_built)]
    #[export(hipGraphicsGLRegisterImage, 4.5, not_built)]
    #[export(hipGraphicsMapResources, 4.3, not_built)]
    #[export(hipGraphicsResourceGetMappedPointer, 4.3, not_built)]
    #[export(hipGraphicsSubResourceGetMappedArray, 4.5, not_built)]
    #[export(hipGraphicsUnmapResources, 4.3, not_built)]
    #[export(hipGraphicsUnregisterResource, 4.3, not_built)]
    #[export(hipImportExternalMemory, 4.3, not_built)]
    #[export(hipImportExternalSemaphore, 4.3, not_built)]
    #[export(hipMemGetHandleForAddressRange, 6.5, not_built)]
    fn interop(_: Call) -> Result<()> {
        lacking("graphics interop or external resources")
    }

    #[export(hipSignalExternalSemaphoresAsync, 4.3, not_built)]
    #[export(hipWaitExternalSemaphoresAsync, 4.3, not_built)]
    fn semaphores(call: Call, semaphores: In<Address>, parameters: In<u64>) -> Result<()> {
        semaphores.get().and(parameters.get()).and(interop(call))
    }

    #[export(hipLinkAddData, 6.4, not_built)]
    #[export(hipLinkAddFile, 6.4, not_built)]
    #[export(hipLinkComplete, 6.4, not_built)]
    #[export(hipLinkCreate, 6.4, not_built)]
    #[export(hipLinkDestroy, 6.4, not_built)]
    fn linking(_: Call) -> Result<()> {
        lacking("compiling SPIR-V")
    }

    #[export(hipExtMemcpyBatchAsync, 7.18, not_built)]
    fn extended_batch(_: Call) -> Result<()> {
        lacking("batches of swaps and indirect copies")
    }

    #[export(hipRegisterTracerCallback, 5.3, not_built)]
    #[export(hipProfilerDisableExt, profiler_ext, [7], not_built)]
    #[export(hipProfilerEnableExt, profiler_ext, [7], not_built)]
    #[export(hipProfilerGetRecordsExt, profiler_ext, [7], not_built)]
    #[export(hipProfilerRegisterChunkCallbackExt, profiler_ext, [7], not_built)]
    fn profiler(_: Call) -> Result<()> {
        lacking("profiler hooks")
    }

    /// It has no status to fail with, so it gives an empty header.
    #[export(__hipGetPCH, 4.2, no_status, not_built)]
    fn precompiled_header(_: Call, header: Out<Address>, bytes: Out<u32>) -> Result<()> {
        header.set(Address::NULL).and(bytes.set(0)).and(lacking("the precompiled header of AMD's compiler"))
    }

    /// These name the numbers that the profiler hooks would give.
    #[export(hipApiName, 4.2, no_status, not_built)]
    #[export(hipGetCmdName, 4.2, no_status, not_built)]
    fn name(_: Call) -> Result<&'static CStr> {
        Ok(c"unknown")
    }
);
