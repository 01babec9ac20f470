//! Functions that AMD's HIP runtime imports, for what the simulated machine does not have.

use anyhip_hsa_abi::Status;

use crate::export::{boundary, mistake};

/// They ignore their arguments, which every C calling convention in use allows.
macro_rules! absent {
    ($($feature:literal: $($name:ident)*;)*) => {$($(
        #[unsafe(export_name = concat!("anyhiphsa.ROCR_1.", stringify!($name)))]
        extern "C" fn $name() -> Status {
            boundary(stringify!($name), || Err(mistake(Status::ERROR, concat!("the simulator has no ", $feature))))
        }
    )*)*};
}

absent! {
    "page migration": hsa_amd_svm_attributes_get hsa_amd_svm_attributes_set hsa_amd_svm_prefetch_async;
    "graphics or other devices to share memory with":
        hsa_amd_interop_map_buffer hsa_amd_interop_unmap_buffer hsa_amd_image_create hsa_amd_portable_export_dmabuf;
    "direct access to storage": hsa_amd_ais_file_read hsa_amd_ais_file_write;
    "variables defined outside a code object": hsa_executable_agent_global_variable_define;
}
