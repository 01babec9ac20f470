//! What the `get_info` calls can be asked. They take a bare pointer, so each question carries the type of its answer.

use std::marker::PhantomData;

use anyhip_device::Address;

use crate::{constants::*, structures::*};

/// A question about an `Of`, whose answer is a `T`. A `bool` in C is a `u8` here.
pub struct Attribute<Of, T> {
    pub number: u32,
    value: PhantomData<fn(Of) -> T>,
}

/// An answer whose length another attribute gives.
pub enum Sized {}

attributes! {
    system {
        "HSA_SYSTEM_INFO_" {
            VERSION_MAJOR: u16 = 0,
            VERSION_MINOR: u16 = 1,
            TIMESTAMP: u64 = 2,
            TIMESTAMP_FREQUENCY: u64 = 3,
            SIGNAL_MAX_WAIT: u64 = 4,
            ENDIANNESS: u32 = 5,
            MACHINE_MODEL: u32 = 6,
            EXTENSIONS: [u8; 128] = 7,
        }
        "HSA_AMD_SYSTEM_INFO_" {
            SVM_SUPPORTED: u8 = 0x201,
            SVM_ACCESSIBLE_BY_DEFAULT: u8 = 0x202,
            MWAITX_ENABLED: u8 = 0x203,
            DMABUF_SUPPORTED: u8 = 0x204,
            VIRTUAL_MEM_API_SUPPORTED: u8 = 0x205,
            XNACK_ENABLED: u8 = 0x206,
            EXT_VERSION_MAJOR: u16 = 0x207,
            EXT_VERSION_MINOR: u16 = 0x208,
        }
    }
    agent {
        "HSA_AGENT_INFO_" {
            NAME: Text<64> = 0,
            VENDOR_NAME: Text<64> = 1,
            FEATURE: u32 = 2,
            MACHINE_MODEL: u32 = 3,
            PROFILE: Profile = 4,
            DEFAULT_FLOAT_ROUNDING_MODE: Rounding = 5,
            WAVEFRONT_SIZE: u32 = 6,
            WORKGROUP_MAX_DIM: [u16; 3] = 7,
            WORKGROUP_MAX_SIZE: u32 = 8,
            GRID_MAX_DIM: [u32; 3] = 9,
            GRID_MAX_SIZE: u32 = 10,
            FBARRIER_MAX_SIZE: u32 = 11,
            QUEUES_MAX: u32 = 12,
            QUEUE_MIN_SIZE: u32 = 13,
            QUEUE_MAX_SIZE: u32 = 14,
            QUEUE_TYPE: QueueType = 15,
            NODE: u32 = 16,
            DEVICE: DeviceType = 17,
            CACHE_SIZE: [u32; 4] = 18,
            ISA: Isa = 19,
            EXTENSIONS: [u8; 128] = 20,
            VERSION_MAJOR: u16 = 21,
            VERSION_MINOR: u16 = 22,
            FAST_F16_OPERATION: u8 = 24,
        }
        "HSA_AMD_AGENT_INFO_" {
            CHIP_ID: u32 = 0xa000,
            CACHELINE_SIZE: u32 = 0xa001,
            COMPUTE_UNIT_COUNT: u32 = 0xa002,
            MAX_CLOCK_FREQUENCY: u32 = 0xa003,
            DRIVER_NODE_ID: u32 = 0xa004,
            MAX_ADDRESS_WATCH_POINTS: u32 = 0xa005,
            BDFID: u32 = 0xa006,
            MEMORY_WIDTH: u32 = 0xa007,
            MEMORY_MAX_FREQUENCY: u32 = 0xa008,
            PRODUCT_NAME: Text<64> = 0xa009,
            MAX_WAVES_PER_CU: u32 = 0xa00a,
            NUM_SIMDS_PER_CU: u32 = 0xa00b,
            NUM_SHADER_ENGINES: u32 = 0xa00c,
            NUM_SHADER_ARRAYS_PER_SE: u32 = 0xa00d,
            HDP_FLUSH: [Address; 2] = 0xa00e,
            DOMAIN: u32 = 0xa00f,
            COOPERATIVE_QUEUES: u8 = 0xa010,
            UUID: Text<21> = 0xa011,
            ASIC_REVISION: u32 = 0xa012,
            SVM_DIRECT_HOST_ACCESS: u8 = 0xa013,
            COOPERATIVE_COMPUTE_UNIT_COUNT: u32 = 0xa014,
            MEMORY_AVAIL: u64 = 0xa015,
            TIMESTAMP_FREQUENCY: u64 = 0xa016,
            UCODE_VERSION: u32 = 0xa108,
            SDMA_UCODE_VERSION: u32 = 0xa109,
            NUM_SDMA_ENG: u32 = 0xa10a,
            NUM_SDMA_XGMI_ENG: u32 = 0xa10b,
            IOMMU_SUPPORT: u32 = 0xa110,
            NUM_XCC: u32 = 0xa111,
            DRIVER_UID: u32 = 0xa112,
            NEAREST_CPU: Agent = 0xa113,
            MEMORY_PROPERTIES: [u8; 8] = 0xa114,
            AQL_EXTENSIONS: [u8; 8] = 0xa115,
            SCRATCH_LIMIT_MAX: u64 = 0xa116,
            SCRATCH_LIMIT_CURRENT: u64 = 0xa117,
        }
        "HSA_EXT_AGENT_INFO_" {
            IMAGE_1D_MAX_ELEMENTS: u32 = 0x3000,
            IMAGE_1DA_MAX_ELEMENTS: u32 = 0x3001,
            IMAGE_1DB_MAX_ELEMENTS: u32 = 0x3002,
            IMAGE_2D_MAX_ELEMENTS: [u32; 2] = 0x3003,
            IMAGE_2DA_MAX_ELEMENTS: [u32; 2] = 0x3004,
            IMAGE_3D_MAX_ELEMENTS: [u32; 3] = 0x3007,
            IMAGE_ARRAY_MAX_LAYERS: u32 = 0x3008,
            MAX_IMAGE_RD_HANDLES: u32 = 0x3009,
            MAX_IMAGE_RORW_HANDLES: u32 = 0x300a,
            MAX_SAMPLER_HANDLERS: u32 = 0x300b,
        }
    }
    isa {
        "HSA_ISA_INFO_" {
            NAME_LENGTH: u32 = 0,
            NAME: Sized = 1,
            MACHINE_MODELS: [u8; 2] = 5,
            PROFILES: [u8; 2] = 6,
            DEFAULT_FLOAT_ROUNDING_MODES: [u8; 3] = 7,
            BASE_PROFILE_DEFAULT_FLOAT_ROUNDING_MODES: [u8; 3] = 8,
            FAST_F16_OPERATION: u8 = 9,
            WORKGROUP_MAX_DIM: [u16; 3] = 12,
            WORKGROUP_MAX_SIZE: u32 = 13,
            GRID_MAX_DIM: [u32; 3] = 14,
            GRID_MAX_SIZE: u64 = 16,
            FBARRIER_MAX_SIZE: u32 = 17,
        }
    }
    pool {
        "HSA_AMD_MEMORY_POOL_INFO_" {
            SEGMENT: Segment = 0,
            GLOBAL_FLAGS: PoolFlags = 1,
            SIZE: u64 = 2,
            RUNTIME_ALLOC_ALLOWED: u8 = 5,
            RUNTIME_ALLOC_GRANULE: u64 = 6,
            RUNTIME_ALLOC_ALIGNMENT: u64 = 7,
            ACCESSIBLE_BY_ALL: u8 = 15,
            ALLOC_MAX_SIZE: u64 = 16,
            RUNTIME_ALLOC_REC_GRANULE: u64 = 18,
        }
    }
    /// Of an agent and a pool together.
    route {
        "HSA_AMD_AGENT_MEMORY_POOL_INFO_" { ACCESS: PoolAccess = 0, NUM_LINK_HOPS: u32 = 1, LINK_INFO: Sized = 2 }
    }
    symbol {
        "HSA_EXECUTABLE_SYMBOL_INFO_" {
            TYPE: SymbolKind = 0,
            NAME_LENGTH: u32 = 1,
            NAME: Sized = 2,
            VARIABLE_SIZE: u32 = 9,
            KERNEL_KERNARG_SEGMENT_SIZE: u32 = 11,
            KERNEL_KERNARG_SEGMENT_ALIGNMENT: u32 = 12,
            KERNEL_GROUP_SEGMENT_SIZE: u32 = 13,
            KERNEL_PRIVATE_SEGMENT_SIZE: u32 = 14,
            KERNEL_DYNAMIC_CALLSTACK: u8 = 15,
            AGENT: Agent = 20,
            VARIABLE_ADDRESS: Address = 21,
            KERNEL_OBJECT: Address = 22,
        }
    }
    loaded_code {
        "HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_" { LOAD_DELTA: Address = 8, LOAD_BASE: Address = 9, LOAD_SIZE: u64 = 10 }
    }
}
