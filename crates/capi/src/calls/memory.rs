//! Allocating, freeing and registering memory.

use anyhip_device::MemoryKind;
use anyhip_runtime::memory::{self, Allocation, Origin};

use super::prelude::*;
use crate::process::is_mapped;

const FINE_GRAINED: u32 = 1;
const SIGNAL_MEMORY: u32 = 2;
const UNCACHED: u32 = 3;
const LAST_DEVICE_FLAG: u32 = 4;
const NOT_COHERENT: u32 = 0x8000_0000;
const COHERENT_AND_NOT: u32 = 0xc000_0000;
const PORTABLE_MAPPED_WRITE_COMBINED: u64 = 0x7;
const REGISTER_COARSE_GRAINED: u32 = 0x8;
const REGISTER_FLAGS: u64 = 0xf;

/// The result is null if the allocation fails.
pub fn allocate(call: Call, pointer: Out<Address>, kind: MemoryKind, bytes: u64, flags: u32) -> Result<()> {
    pointer.set(Address::NULL)?;
    pointer.set(memory::allocate(call.current_device()?, kind, bytes, flags)?)
}

/// What the flags that it was made with ask for. Managed memory goes by advice instead.
pub fn is_coarse_grained(memory: &Allocation) -> bool {
    match (memory.kind, memory.origin) {
        (MemoryKind::Device, _) => !matches!(memory.flags, FINE_GRAINED | UNCACHED),
        (_, Origin::Registered) => memory.flags & REGISTER_COARSE_GRAINED != 0,
        _ => memory.flags & NOT_COHERENT != 0,
    }
}

exports!(
    #[export(hipMalloc, 4.2, immediate)]
    fn allocate_device(call: Call, pointer: Out<Address>, bytes: u64) -> Result<()> {
        allocate(call, pointer, MemoryKind::Device, bytes, 0)
    }

    #[export(hipExtMallocWithFlags, 4.2, immediate)]
    fn allocate_with_flags(call: Call, pointer: Out<Address>, bytes: u64, flags: u32) -> Result<()> {
        require!(flags <= LAST_DEVICE_FLAG, InvalidValue, "the flags {flags:#x} are not known here");
        require!(flags != SIGNAL_MEMORY || bytes == 8, InvalidValue, "a signal is 8 bytes");
        allocate(
            call,
            pointer,
            if flags == SIGNAL_MEMORY { MemoryKind::Pinned } else { MemoryKind::Device },
            bytes,
            flags,
        )
    }

    #[export(hipHostMalloc, 4.2, immediate)]
    fn allocate_host(call: Call, pointer: Out<Address>, bytes: u64, flags: u32) -> Result<()> {
        require!(
            bytes == 0 || flags & COHERENT_AND_NOT != COHERENT_AND_NOT,
            InvalidValue,
            "the flags ask for coherence and for none"
        );
        allocate(call, pointer, MemoryKind::Pinned, bytes, flags)
    }

    #[export(hipHostAlloc, 4.2, immediate)]
    fn allocate_host_like_cuda(call: Call, pointer: Out<Address>, bytes: u64, flags: u32) -> Result<()> {
        check_flags(flags, PORTABLE_MAPPED_WRITE_COMBINED)?;
        allocate_host(call, pointer, bytes, flags)
    }

    #[export(hipMallocHost, 4.2, immediate)]
    #[export(hipMemAllocHost, 4.2, immediate)]
    fn allocate_host_plainly(call: Call, pointer: Out<Address>, bytes: u64) -> Result<()> {
        allocate_host(call, pointer, bytes, 0)
    }

    #[export(hipMallocPitch, 4.2, immediate)]
    fn allocate_pitched(call: Call, pointer: Out<Address>, pitch: Out<u64>, width: u64, height: u64) -> Result<()> {
        pitch.check().and(pointer.set(Address::NULL))?;
        let (address, row_bytes) = memory::allocate_pitched(call.current_device()?, width, height)?;
        pointer.set(address).and(pitch.set(row_bytes))
    }

    #[export(hipMemAllocPitch, 4.2, immediate)]
    fn allocate_elements(
        call: Call,
        pointer: Out<Address>,
        pitch: Out<u64>,
        width: u64,
        height: u64,
        element: u32,
    ) -> Result<()> {
        require!(width != 0 && height != 0, InvalidValue, "the width or the height is zero");
        require!(matches!(element, 4 | 8 | 16), InvalidValue, "an element is 4, 8 or 16 bytes, and not {element}");
        allocate_pitched(call, pointer, pitch, width, height)
    }

    #[export(hipMalloc3D, 4.2, immediate)]
    fn allocate_volume(call: Call, volume: Out<hipPitchedPtr>, extent: hipExtent) -> Result<()> {
        volume.set_with(|| {
            let rows = extent.height.saturating_mul(extent.depth);
            let (ptr, pitch) = memory::allocate_pitched(call.current_device()?, extent.width, rows)?;
            Ok(hipPitchedPtr { ptr, pitch, xsize: extent.width, ysize: extent.height })
        })
    }

    #[export(hipFree, 4.2, immediate)]
    #[export(hipHostFree, 4.2, immediate)]
    #[export(hipFreeHost, 4.2, immediate)]
    fn free(_: Call, pointer: Address) -> Result<()> {
        memory::free(pointer)
    }

    #[export(hipHostRegister, 4.2, immediate)]
    fn register(call: Call, pointer: Address, bytes: u64, flags: u32) -> Result<()> {
        check_flags(flags, REGISTER_FLAGS)?;
        require!(is_mapped(pointer, bytes), InvalidValue, "the process does not have all {bytes} bytes at {pointer}");
        memory::register(call.current_device()?, pointer, bytes, flags)
    }

    #[export(hipHostUnregister, 4.2, immediate)]
    fn unregister(_: Call, pointer: Address) -> Result<()> {
        memory::unregister(pointer)
    }

    #[export(hipMemGetInfo, 4.2)]
    fn usage(call: Call, free: Out<u64>, total: Out<u64>) -> Result<()> {
        let usage = memory::usage(call.current_device()?)?;
        free.set_if_wanted(usage.free);
        total.set_if_wanted(usage.total);
        Ok(())
    }
);
