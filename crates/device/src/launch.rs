//! A kernel launch, and the dispatch packet that describes it to the kernel.

use std::borrow::Cow;
use std::sync::Arc;

use crate::{Address, LoadedKernel};

pub const DISPATCH_PACKET_BYTES: usize = 64;

/// The shape of a launch. No size is zero, and a workgroup has at most 1024 work-items.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Geometry {
    /// In work-items. Where it is not a multiple of the workgroup size, the last workgroup is partial.
    pub grid: [u32; 3],
    pub workgroup: [u16; 3],
}

impl Geometry {
    /// The number of workgroups in each dimension, partial ones included.
    #[inline]
    pub fn workgroups(&self) -> [u32; 3] {
        std::array::from_fn(|axis| self.grid[axis].div_ceil(self.workgroup[axis].into()))
    }

    /// The size of the partial workgroup in each dimension, or zero where there is none.
    #[inline]
    pub fn remainder(&self) -> [u16; 3] {
        std::array::from_fn(|axis| (self.grid[axis] % u32::from(self.workgroup[axis])) as u16)
    }

    pub fn work_items_per_workgroup(&self) -> u32 {
        self.workgroup.iter().copied().map(u32::from).product()
    }
}

/// Memory that the runtime provides for the device libraries, passed in hidden arguments. What is not needed is null.
/// The runtime also serves it, so a back end only has to keep a kernel's accesses to it visible to the host.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Services {
    pub hostcall: Address,
    pub printf: Address,
    pub heap: Address,
    pub grid_sync: Address,
}

#[derive(Clone)]
pub struct Launch<'a> {
    pub kernel: Arc<dyn LoadedKernel>,
    pub geometry: Geometry,
    /// The explicit arguments, laid out as the kernel's metadata says.
    pub arguments: Cow<'a, [u8]>,
    /// LDS per workgroup, `dynamic_lds_bytes` included.
    pub lds_bytes: u32,
    pub dynamic_lds_bytes: u32,
    /// Scratch per work-item, a dynamic stack included.
    pub scratch_bytes: u32,
    /// All workgroups must run together. There are no more than [`LoadedKernel::resident_workgroups`] allows.
    pub cooperative: bool,
    pub services: Services,
}

impl PartialEq for Launch<'_> {
    fn eq(&self, other: &Self) -> bool {
        let plain = |it: &Self| {
            (it.geometry, it.lds_bytes, it.dynamic_lds_bytes, it.scratch_bytes, it.cooperative, it.services)
        };
        Arc::ptr_eq(&self.kernel, &other.kernel) && self.arguments == other.arguments && plain(self) == plain(other)
    }
}

impl Launch<'_> {
    pub fn into_owned(self) -> Launch<'static> {
        Launch { arguments: Cow::Owned(self.arguments.into_owned()), ..self }
    }

    /// The `hsa_kernel_dispatch_packet_t` for this launch, given where the kernel's descriptor and argument block are.
    #[inline]
    pub fn dispatch_packet(&self, descriptor: Address, arguments: Address) -> [u8; DISPATCH_PACKET_BYTES] {
        const KERNEL_DISPATCH: u16 = 2;
        const BARRIER: u16 = 1 << 8;
        const SYSTEM_FENCES: u16 = 2 << 9 | 2 << 11;
        const DIMENSIONS: u16 = 3;

        let mut packet = [0; DISPATCH_PACKET_BYTES];
        let mut put = |offset: usize, bytes: &[u8]| packet[offset..offset + bytes.len()].copy_from_slice(bytes);
        put(0, &(KERNEL_DISPATCH | BARRIER | SYSTEM_FENCES).to_le_bytes());
        put(2, &DIMENSIONS.to_le_bytes());
        put(4, self.geometry.workgroup.map(u16::to_le_bytes).as_flattened());
        put(12, self.geometry.grid.map(u32::to_le_bytes).as_flattened());
        put(24, &self.scratch_bytes.to_le_bytes());
        put(28, &self.lds_bytes.to_le_bytes());
        put(32, &descriptor.0.to_le_bytes());
        put(40, &arguments.0.to_le_bytes());
        packet
    }
}
