//! The parameters of graph nodes.

use anyhip_device::Address;
use anyhip_runtime::Handle;
use anyhip_runtime::graph::Node;
use anyhip_runtime::stream::Stream;

use super::{dim3, hipMemAccessDesc, hipMemPoolProps, hipMemcpy3DParms};
use crate::pointer::In;

pub type HostFn = unsafe extern "C" fn(Address);

structures!(
    pub struct hipKernelNodeParams {
        pub blockDim: dim3,
        pub extra: In<In<u8>>,
        pub func: Address,
        pub gridDim: dim3,
        pub kernelParams: In<In<u8>>,
        pub sharedMemBytes: u32,
    }

    pub struct hipMemsetParams {
        pub dst: Address,
        pub elementSize: u32,
        pub height: u64,
        pub pitch: u64,
        pub value: u32,
        pub width: u64,
    }

    pub struct HIP_MEMSET_NODE_PARAMS {
        pub dst: Address,
        pub pitch: u64,
        pub value: u32,
        pub elementSize: u32,
        pub width: u64,
        pub height: u64,
    }

    pub struct hipMemcpyNodeParams {
        pub flags: i32,
        pub reserved: [i32; 3],
        pub copyParams: hipMemcpy3DParms,
    }

    pub struct hipHostNodeParams {
        pub r#fn: Option<HostFn>,
        pub userData: Address,
    }

    pub struct hipMemAllocNodeParams {
        pub poolProps: hipMemPoolProps,
        pub accessDescs: In<hipMemAccessDesc>,
        pub accessDescCount: u64,
        pub bytesize: u64,
        pub dptr: Address,
    }

    pub struct hipGraphInstantiateParams {
        pub errNode_out: Handle<Node>,
        pub flags: u64,
        pub result_out: u32,
        pub uploadStream: Handle<Stream>,
    }

    /// `reserved1` is a union of the parameters of each type of node.
    pub struct hipGraphNodeParams {
        pub r#type: u32,
        pub reserved0: [i32; 3],
        pub reserved1: [u64; 29],
        pub reserved2: u64,
    }

    pub struct hipBatchMemOpNodeParams {
        pub ctx: Address,
        pub count: u32,
        pub paramArray: In<[u64; 6]>,
        pub flags: u32,
    }
);
