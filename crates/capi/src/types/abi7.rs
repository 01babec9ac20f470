//! Structures that only ABI 7 has. The tests' headers are HIP 6's, so the sizes, from HIP 7.2's, are asserted here.

use anyhip_device::Address;
use anyhip_runtime::Handle;
use anyhip_runtime::memory::Array;
use anyhip_runtime::stream::Stream;

use super::{dim3, hipExtent, hipPitchedPtr, hipPos};
use crate::pointer::In;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct hipLaunchAttribute {
    pub id: u32,
    pub value: [u64; 8],
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct LaunchConfiguration<SharedBytes> {
    pub grid: dim3,
    pub block: dim3,
    pub shared_bytes: SharedBytes,
    pub stream: Handle<Stream>,
    pub attributes: In<hipLaunchAttribute>,
    pub attribute_count: u32,
}

pub type hipLaunchConfig_t = LaunchConfiguration<u64>;
pub type HIP_LAUNCH_CONFIG = LaunchConfiguration<u32>;

/// Either end of `hipMemcpy3DPeerParms`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct PeerEnd {
    pub array: Handle<Array>,
    pub position: hipPos,
    pub memory: hipPitchedPtr,
    pub device: i32,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct hipMemcpy3DPeerParms {
    pub from: PeerEnd,
    pub to: PeerEnd,
    pub extent: hipExtent,
}

/// A pointer with the length of its rows and the height of its slices, or an array with a position.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct hipMemcpy3DOperand {
    pub r#type: u32,
    pub memory: Address,
    pub numbers: [u64; 3],
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct hipMemcpy3DBatchOp {
    pub src: hipMemcpy3DOperand,
    pub dst: hipMemcpy3DOperand,
    pub extent: hipExtent,
    pub srcAccessOrder: u32,
    pub flags: u32,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct hipMemcpyAttributes {
    pub srcAccessOrder: u32,
    pub hints: [u32; 5],
}

const _: () = {
    assert!(size_of::<hipLaunchAttribute>() == 72);
    assert!(size_of::<hipLaunchConfig_t>() == 56 && size_of::<HIP_LAUNCH_CONFIG>() == 56);
    assert!(size_of::<hipMemcpy3DPeerParms>() == 168 && size_of::<hipMemcpy3DBatchOp>() == 112);
    assert!(size_of::<hipMemcpyAttributes>() == 24);
};
