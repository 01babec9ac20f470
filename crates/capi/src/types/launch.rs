//! Launches and kernels.

use anyhip_device::Address;
use anyhip_runtime::Handle;
use anyhip_runtime::module::Function;
use anyhip_runtime::stream::Stream;

use crate::pointer::In;

structures!(
    pub struct dim3 {
        pub x: u32,
        pub y: u32,
        pub z: u32,
    }

    #[derive(Default)]
    pub struct hipFuncAttributes {
        pub binaryVersion: i32,
        pub cacheModeCA: i32,
        pub constSizeBytes: u64,
        pub localSizeBytes: u64,
        pub maxDynamicSharedSizeBytes: i32,
        pub maxThreadsPerBlock: i32,
        pub numRegs: i32,
        pub preferredShmemCarveout: i32,
        pub ptxVersion: i32,
        pub sharedSizeBytes: u64,
    }

    pub struct hipLaunchParams {
        pub func: Address,
        pub gridDim: dim3,
        pub blockDim: dim3,
        pub args: In<In<u8>>,
        pub sharedMem: u64,
        pub stream: Handle<Stream>,
    }

    pub struct hipFunctionLaunchParams {
        pub function: Handle<Function>,
        pub gridDimX: u32,
        pub gridDimY: u32,
        pub gridDimZ: u32,
        pub blockDimX: u32,
        pub blockDimY: u32,
        pub blockDimZ: u32,
        pub sharedMemBytes: u32,
        pub hStream: Handle<Stream>,
        pub kernelParams: In<In<u8>>,
    }
);

/// `hipLaunchAttributeID`, for launches, kernel nodes and streams.
pub mod launch_attribute {
    pub const ACCESS_POLICY_WINDOW: u32 = 1;
    pub const COOPERATIVE: u32 = 2;
    pub const WAITING_POLICY: u32 = 3;
    pub const CLUSTER: u32 = 4;
    pub const PRIORITY: u32 = 8;
}

impl From<dim3> for [u32; 3] {
    fn from(dim3 { x, y, z }: dim3) -> Self {
        [x, y, z]
    }
}

impl From<[u32; 3]> for dim3 {
    fn from([x, y, z]: [u32; 3]) -> Self {
        Self { x, y, z }
    }
}
