//! What the checker is told of memory, if the process is being checked.

use anyhip_check::{Owner, checker};
use anyhip_device::{Address, MemoryKind};

use crate::Device;
use crate::memory::{Allocation, Origin};

/// While it is, each block of a heap has pages of its own, and no block is used twice.
pub fn is_on() -> bool {
    checker().is_some()
}

pub fn allocated(&Allocation { base, bytes, kind, origin, device, .. }: &Allocation) {
    let owner = match origin {
        Origin::Allocated => Owner::Program,
        Origin::Graph => Owner::Graph,
        Origin::Module => Owner::Module,
        _ => Owner::Borrowed,
    };
    tell(anyhip_check::Allocation { base: base.0, bytes, kind, owner, device: device.index() as u32 });
}

/// Kernels may use these bytes, which no call of the program's has asked for.
pub fn provided(base: Address, bytes: u64, kind: MemoryKind) {
    tell(anyhip_check::Allocation { base: base.0, bytes, kind, owner: Owner::Runtime, device: 0 });
}

fn tell(allocation: anyhip_check::Allocation) {
    if let Some(checker) = checker() {
        checker.allocated(allocation);
    }
}

pub fn freed(base: Address) {
    checker().inspect(|checker| checker.freed(base));
}

pub fn set_peer(device: &Device, owner: &Device, may_reach: bool) {
    checker().inspect(|checker| checker.set_peer(device.index() as u32, owner.index() as u32, may_reach));
}
