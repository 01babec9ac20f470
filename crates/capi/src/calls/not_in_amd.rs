//! Exports that AMD's runtime answers with `hipErrorNotSupported` too. Programs expect that, so nothing is printed.

use super::prelude::*;

exports!(
    #[export(hipProfilerStart, 4.2, not_in_amd)]
    #[export(hipProfilerStop, 4.2, not_in_amd)]
    #[export(hipMemMapArrayAsync, 5.1, not_in_amd)]
    #[export(hipCtxSynchronize, 4.2, not_in_amd)]
    #[export(hipCtxGetFlags, 4.2, not_in_amd)]
    #[export(hipCtxGetApiVersion, 4.2, not_in_amd)]
    #[export(hipCtxGetCacheConfig, 4.2, not_in_amd)]
    #[export(hipCtxSetCacheConfig, 4.2, not_in_amd)]
    #[export(hipCtxSetSharedMemConfig, 4.2, not_in_amd)]
    #[export(hipDeviceGetLuid, 7.16, not_in_amd)]
    #[export(hipDeviceFlushGPUDirectRDMAWrites, 7.18, not_in_amd)]
    fn not_supported(_: Call) -> Result<()> {
        Err(Status::NotSupported.into())
    }
);
