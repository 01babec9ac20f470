//! Handles, and the structures that calls take and give.

use anyhip_device::Address;

use crate::{constants::*, function};

macro_rules! handles {
    ($($name:ident)*) => {$(
        /// A structure of one word in C. Zero is no object.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
        #[repr(transparent)]
        pub struct $name(pub u64);
    )*};
}
handles!(Agent Pool Isa Signal Queue Reader Executable LoadedCode Symbol Physical Image Sampler);

/// Text that is padded with zeros.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Text<const BYTES: usize>([u8; BYTES]);

impl<const BYTES: usize> Text<BYTES> {
    /// Cuts what does not fit before the last zero.
    pub fn new(text: &str) -> Self {
        let text = &text.as_bytes()[..text.floor_char_boundary(BYTES - 1)];
        Self(std::array::from_fn(|index| text.get(index).copied().unwrap_or(0)))
    }

    pub fn get(&self) -> String {
        String::from_utf8_lossy(self.0.split(|&byte| byte == 0).next().unwrap_or_default()).into()
    }
}

impl<const BYTES: usize> Default for Text<BYTES> {
    fn default() -> Self {
        Self([0; BYTES])
    }
}

/// What comes before a target in the name of an [`Isa`].
pub const ISA_PREFIX: &str = "amdgcn-amd-amdhsa--";

structures! {
    /// What a [`Queue`] points at. The hardware and kernels read it too.
    #[repr(align(64))]
    QueueDescriptor = "amd_queue_t" {
        kind: QueueType = "hsa_queue.type",
        features: u32 = "hsa_queue.features",
        packets: Address = "hsa_queue.base_address",
        doorbell: Signal = "hsa_queue.doorbell_signal",
        /// In packets; a power of two.
        size: u32 = "hsa_queue.size",
        id: u64 = "hsa_queue.id",
        capabilities: [u32; 4],
        write_index: u64 = "write_dispatch_id",
        shared_aperture: u32 = "group_segment_aperture_base_hi",
        private_aperture: u32 = "private_segment_aperture_base_hi",
        limits: [u64; 7],
        read_index: u64 = "read_dispatch_id",
        scratch: [u32; 11],
        properties: QueueProperties = "queue_properties",
        rest: [u64; 9],
    }
    /// What a [`Signal`] points at. Kernels change its value directly.
    #[repr(align(64))]
    SignalDescriptor = "amd_signal_t" {
        kind: SignalKind = "kind",
        value: i64 = "value",
        mailbox: Address = "event_mailbox_ptr",
        event: u32 = "event_id",
        start: u64 = "start_ts",
        end: u64 = "end_ts",
        rest: [u64; 2],
    }
    Interval = "hsa_amd_profiling_dispatch_time_t" { start: u64 = "start", end: u64 = "end" }
    Dimensions = "hsa_dim3_t" { sizes: [u32; 3] = "x" }
    Pitched = "hsa_pitched_ptr_t" { base: Address = "base", row_pitch: u64 = "pitch", slice_pitch: u64 = "slice" }
    Link = "hsa_amd_memory_pool_link_info_t" {
        latency_and_bandwidth: [u32; 4] = "min_latency",
        atomics_32: u8 = "atomic_support_32bit",
        atomics_64: u8 = "atomic_support_64bit",
        coherent: u8 = "coherent_support",
        kind: LinkType = "link_type",
        numa_distance: u32 = "numa_distance",
    }
    PointerInfo = "hsa_amd_pointer_info_t" {
        /// Of this structure, as the caller knows it.
        size: u32 = "size",
        kind: PointerType = "type",
        agent_base: Address = "agentBaseAddress",
        host_base: Address = "hostBaseAddress",
        bytes: u64 = "sizeInBytes",
        user_data: Address = "userData",
        owner: Agent = "agentOwner",
        flags: PoolFlags = "global_flags",
    }
    IpcMemory = "hsa_amd_ipc_memory_t" { words: [u32; 8] = "handle" }
    AccessRule = "hsa_amd_memory_access_desc_t" { permission: Permission = "permissions", agent: Agent = "agent_handle" }
    Event = "hsa_amd_event_t" {
        kind: EventType = "event_type",
        agent: Agent = "memory_fault.agent",
        /// For a memory fault, like the field after it.
        address: Address = "memory_fault.virtual_address",
        reason: FaultReason = "memory_fault.fault_reason_mask",
    }
    ImageDescriptor = "hsa_ext_image_descriptor_t" {
        geometry: ImageGeometry = "geometry",
        /// In texels; zero along an axis that the geometry lacks.
        size: [u64; 3] = "width",
        layers: u64 = "array_size",
        channel_type: ChannelType = "format.channel_type",
        channel_order: ChannelOrder = "format.channel_order",
    }
    ImageData = "hsa_ext_image_data_info_t" { bytes: u64 = "size", alignment: u64 = "alignment" }
    ImageRegion = "hsa_ext_image_region_t" { origin: Dimensions = "offset", size: Dimensions = "range" }
    SamplerDescriptor = "hsa_ext_sampler_descriptor_t" {
        coordinates: Coordinates = "coordinate_mode",
        filter: Filter = "filter_mode",
        addressing: Addressing = "address_mode",
    }
}

/// `hsa_ext_sampler_descriptor_v2_t`: the same, with the addressing of y and z.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct SamplerDescriptor2 {
    pub first: SamplerDescriptor,
    pub further_addressing: [Addressing; 2],
}

/// `hsa_ven_amd_loader_1_01_pfn_t`. These functions are not exported.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct LoaderTable {
    pub query_host_address: Option<function::hsa_ven_amd_loader_query_host_address>,
    pub not_used: [usize; 3],
    pub loaded_code_object_get_info: Option<function::hsa_ven_amd_loader_loaded_code_object_get_info>,
}
