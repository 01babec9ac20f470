//! AQL packets: the 64-byte commands in a queue's ring.

use anyhip_device::Address;

use crate::{Condition, Signal};

enumerations! {
    PacketType(u8) {
        "HSA_PACKET_TYPE_" { VENDOR_SPECIFIC = 0, INVALID = 1, KERNEL_DISPATCH = 2, BARRIER_AND = 3, BARRIER_OR = 5 }
    }
    VendorFormat(u8) { "HSA_AMD_PACKET_TYPE_" { BARRIER_VALUE = 2 } }
    /// How far a fence makes memory agree.
    Scope(u8) { "HSA_FENCE_SCOPE_" { NONE = 0, AGENT = 1, SYSTEM = 2 } }
    HeaderShift(u8) { "HSA_PACKET_HEADER_" { BARRIER = 8, SCACQUIRE_FENCE_SCOPE = 9, SCRELEASE_FENCE_SCOPE = 11 } }
}

/// The start of every packet. Writing it hands the packet to the hardware.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(transparent)]
pub struct Header(pub u16);

impl Header {
    pub const INVALID: Self = Self(PacketType::INVALID.0 as u16);

    /// With `barrier`, the packet starts only when all before it are complete.
    pub const fn new(kind: PacketType, barrier: bool, acquire: Scope, release: Scope) -> Self {
        Self(
            kind.0 as u16
                | (barrier as u16) << HeaderShift::BARRIER.0
                | (acquire.0 as u16) << HeaderShift::SCACQUIRE_FENCE_SCOPE.0
                | (release.0 as u16) << HeaderShift::SCRELEASE_FENCE_SCOPE.0,
        )
    }

    pub fn kind(self) -> PacketType {
        PacketType(self.0 as u8)
    }

    pub fn barrier(self) -> bool {
        self.0 >> HeaderShift::BARRIER.0 & 1 != 0
    }

    pub fn acquire(self) -> Scope {
        Scope((self.0 >> HeaderShift::SCACQUIRE_FENCE_SCOPE.0 & 3) as u8)
    }

    pub fn release(self) -> Scope {
        Scope((self.0 >> HeaderShift::SCRELEASE_FENCE_SCOPE.0 & 3) as u8)
    }
}

structures! {
    DispatchPacket = "hsa_kernel_dispatch_packet_t" {
        header: Header = "header",
        dimensions: u16 = "setup",
        workgroup: [u16; 3] = "workgroup_size_x",
        reserved0: u16 = "reserved0",
        /// In work-items.
        grid: [u32; 3] = "grid_size_x",
        scratch_bytes: u32 = "private_segment_size",
        lds_bytes: u32 = "group_segment_size",
        descriptor: Address = "kernel_object",
        arguments: Address = "kernarg_address",
        reserved2: u64 = "reserved2",
        completion: Signal = "completion_signal",
    }
    /// Holds the queue until each of its signals, or with `BARRIER_OR` one of them, is zero.
    BarrierPacket = "hsa_barrier_and_packet_t" {
        header: Header = "header",
        reserved0: [u16; 3] = "reserved0",
        awaited: [Signal; 5] = "dep_signal",
        reserved2: u64 = "reserved2",
        completion: Signal = "completion_signal",
    }
    /// Holds the queue until some bits of a signal meet a condition.
    BarrierValuePacket = "hsa_amd_barrier_value_packet_t" {
        header: Header = "header",
        format: VendorFormat = "header.AmdFormat",
        reserved0: [u8; 5],
        signal: Signal = "signal",
        value: i64 = "value",
        mask: i64 = "mask",
        condition: Condition = "cond",
        reserved1: [u32; 5] = "reserved1",
        completion: Signal = "completion_signal",
    }
}
