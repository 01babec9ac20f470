//! Enumerations.

use std::fmt;

enumerations! {
    #[must_use]
    Status(u32) {
        "HSA_STATUS_" { SUCCESS = 0, INFO_BREAK = 1, ERROR = 0x1000 }
        "HSA_STATUS_ERROR_" {
            INVALID_MEMORY_POOL = 40,
            MEMORY_APERTURE_VIOLATION = 41,
            ILLEGAL_INSTRUCTION = 42,
            MEMORY_FAULT = 43,
            OUT_OF_REGISTERS = 45,
            INVALID_ARGUMENT = 0x1001,
            INVALID_QUEUE_CREATION = 0x1002,
            INVALID_ALLOCATION = 0x1003,
            INVALID_AGENT = 0x1004,
            INVALID_SIGNAL = 0x1006,
            INVALID_QUEUE = 0x1007,
            OUT_OF_RESOURCES = 0x1008,
            INVALID_PACKET_FORMAT = 0x1009,
            RESOURCE_FREE = 0x100a,
            NOT_INITIALIZED = 0x100b,
            INCOMPATIBLE_ARGUMENTS = 0x100d,
            INVALID_ISA = 0x100f,
            INVALID_CODE_OBJECT = 0x1010,
            INVALID_EXECUTABLE = 0x1011,
            FROZEN_EXECUTABLE = 0x1012,
            INVALID_SYMBOL_NAME = 0x1013,
            VARIABLE_UNDEFINED = 0x1015,
            EXCEPTION = 0x1016,
            INVALID_EXECUTABLE_SYMBOL = 0x1019,
            INVALID_CODE_OBJECT_READER = 0x1021,
        }
        "HSA_EXT_STATUS_ERROR_" {
            IMAGE_FORMAT_UNSUPPORTED = 0x3000,
            IMAGE_SIZE_UNSUPPORTED = 0x3001,
            IMAGE_PITCH_UNSUPPORTED = 0x3002,
        }
    }
    Extension(u16) { "HSA_EXTENSION_" { IMAGES = 1, AMD_LOADER = 0x201 } }
    DeviceType(u32) { "HSA_DEVICE_TYPE_" { CPU = 0, GPU = 1 } }
    Profile(u32) { "HSA_PROFILE_" { BASE = 0, FULL = 1 } }
    Rounding(u32) { "HSA_DEFAULT_FLOAT_ROUNDING_MODE_" { DEFAULT = 0, NEAR = 2 } }
    Permission(u32) { "HSA_ACCESS_PERMISSION_" { NONE = 0, RO = 1, WO = 2, RW = 3 } }
    Condition(u32) { "HSA_SIGNAL_CONDITION_" { EQ = 0, NE = 1, LT = 2, GTE = 3 } }
    WaitState(u32) { "HSA_WAIT_STATE_" { BLOCKED = 0, ACTIVE = 1 } }
    SignalKind(i64) { "AMD_SIGNAL_KIND_" { INVALID = 0, USER = 1, DOORBELL = -1 } }
    /// Bits.
    SignalFlags(u64) { "HSA_AMD_SIGNAL_" { AMD_GPU_ONLY = 1, IPC = 2 } }
    QueueType(u32) { "HSA_QUEUE_TYPE_" { MULTI = 0, SINGLE = 1, COOPERATIVE = 2 } }
    QueuePriority(u32) { "HSA_AMD_QUEUE_PRIORITY_" { LOW = 0, NORMAL = 1, HIGH = 2 } }
    /// Bits.
    QueueProperties(u32) { "AMD_QUEUE_PROPERTIES_" { IS_PTR64 = 2, ENABLE_PROFILING = 8 } }
    Segment(u32) { "HSA_AMD_SEGMENT_" { GLOBAL = 0, GROUP = 3 } }
    /// Bits.
    PoolFlags(u32) {
        "HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_" {
            KERNARG_INIT = 1,
            FINE_GRAINED = 2,
            COARSE_GRAINED = 4,
            EXTENDED_SCOPE_FINE_GRAINED = 8,
        }
    }
    PoolAccess(u32) {
        "HSA_AMD_MEMORY_POOL_ACCESS_" { NEVER_ALLOWED = 0, ALLOWED_BY_DEFAULT = 1, DISALLOWED_BY_DEFAULT = 2 }
    }
    LinkType(u32) { "HSA_AMD_LINK_INFO_TYPE_" { PCIE = 2, XGMI = 4 } }
    PointerType(u32) { "HSA_EXT_POINTER_TYPE_" { UNKNOWN = 0, HSA = 1, LOCKED = 2, IPC = 4, RESERVED_ADDR = 5 } }
    MemoryType(u32) { "MEMORY_TYPE_" { NONE = 0, PINNED = 1 } }
    SymbolKind(u32) { "HSA_SYMBOL_KIND_" { VARIABLE = 0, KERNEL = 1 } }
    EventType(u32) { "HSA_AMD_GPU_" { MEMORY_FAULT_EVENT = 0, HW_EXCEPTION_EVENT = 1 } }
    /// Bits.
    FaultReason(u32) { "HSA_AMD_MEMORY_FAULT_" { PAGE_NOT_PRESENT = 1 } }
    ImageGeometry(u32) {
        "HSA_EXT_IMAGE_" {
            GEOMETRY_1D = 0,
            GEOMETRY_2D = 1,
            GEOMETRY_3D = 2,
            GEOMETRY_1DA = 3,
            GEOMETRY_2DA = 4,
            GEOMETRY_1DB = 5,
        }
    }
    ImageLayout(u32) { "HSA_EXT_IMAGE_DATA_LAYOUT_" { OPAQUE = 0, LINEAR = 1 } }
    ChannelType(u32) {
        "HSA_EXT_IMAGE_CHANNEL_TYPE_" {
            SNORM_INT8 = 0,
            SNORM_INT16 = 1,
            UNORM_INT8 = 2,
            UNORM_INT16 = 3,
            SIGNED_INT8 = 8,
            SIGNED_INT16 = 9,
            SIGNED_INT32 = 10,
            UNSIGNED_INT8 = 11,
            UNSIGNED_INT16 = 12,
            UNSIGNED_INT32 = 13,
            HALF_FLOAT = 14,
            FLOAT = 15,
        }
    }
    ChannelOrder(u32) { "HSA_EXT_IMAGE_CHANNEL_ORDER_" { R = 1, RG = 3, RGBA = 8, SRGBA = 14 } }
    Addressing(u32) {
        "HSA_EXT_SAMPLER_ADDRESSING_MODE_" {
            UNDEFINED = 0,
            CLAMP_TO_EDGE = 1,
            CLAMP_TO_BORDER = 2,
            REPEAT = 3,
            MIRRORED_REPEAT = 4,
        }
    }
    Coordinates(u32) { "HSA_EXT_SAMPLER_COORDINATE_MODE_" { UNNORMALIZED = 0, NORMALIZED = 1 } }
    Filter(u32) { "HSA_EXT_SAMPLER_FILTER_MODE_" { NEAREST = 0, LINEAR = 1 } }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name() {
            Some(name) => f.write_str(name),
            None => write!(f, "HSA status {:#x}", self.0),
        }
    }
}

impl Condition {
    /// `None` if it is no condition.
    pub fn holds(self, value: i64, operand: i64) -> Option<bool> {
        match self {
            Self::EQ => Some(value == operand),
            Self::NE => Some(value != operand),
            Self::LT => Some(value < operand),
            Self::GTE => Some(value >= operand),
            _ => None,
        }
    }
}

impl PoolFlags {
    pub fn has(self, flag: Self) -> bool {
        self.0 & flag.0 != 0
    }
}
