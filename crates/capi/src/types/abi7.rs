//! Structures that only ABI 7 has. Their members are regrouped, so the tests compare their sizes and then use them.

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
    pub hints: [u32; 4],
    pub flags: u32,
}

/// With the members of `hipDevSmResource`. What lies between the type and the count is the runtime's own.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct hipDevResource {
    pub r#type: u32,
    pub device: i32,
    pub split: u64,
    pub first: u32,
    pub padding: [u32; 19],
    pub count: u32,
    pub least: u32,
    pub alignment: u32,
    pub flags: u32,
    pub reserved: [u32; 6],
    pub next: Address,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct hipDevSmResourceGroupParams {
    pub count: u32,
    pub together: u32,
    pub preferred: u32,
    pub flags: u32,
    pub reserved: [u32; 12],
}

// HIP 7.14's sizes.
const _: () = assert!(size_of::<hipDevResource>() == 144 && size_of::<hipDevSmResourceGroupParams>() == 64);

/// To compare with HIP 7.2's headers.
#[cfg(test)]
pub(super) const SIZES: [(&str, usize); 6] = [
    ("hipLaunchAttribute", size_of::<hipLaunchAttribute>()),
    ("hipLaunchConfig_t", size_of::<hipLaunchConfig_t>()),
    ("HIP_LAUNCH_CONFIG", size_of::<HIP_LAUNCH_CONFIG>()),
    ("hipMemcpy3DPeerParms", size_of::<hipMemcpy3DPeerParms>()),
    ("hipMemcpy3DBatchOp", size_of::<hipMemcpy3DBatchOp>()),
    ("hipMemcpyAttributes", size_of::<hipMemcpyAttributes>()),
];
