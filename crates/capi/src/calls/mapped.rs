//! Virtual memory management.

use std::os::fd::{IntoRawFd, RawFd};

use anyhip_device::Access;
use anyhip_runtime::Device;
use anyhip_runtime::memory::mapped::{self, Physical};

use super::pool::{ON_DEVICE, PINNED, device_at, device_in};
use super::prelude::*;

pub const DESCRIPTOR: u32 = 1;
const UNCACHED: u32 = 0x4000_0000;
const ACCESS: [(u32, Access); 3] = [(0, Access::None), (1, Access::Read), (3, Access::ReadWrite)];
/// No program's data lies lower, and no process has as many descriptors.
const LOWEST_ADDRESS: u64 = 4 << 20;
const DEVICE_MEMORY: &str = "device memory only, and not host memory";

pub fn check_descriptor_type(handle_type: u32) -> Result<()> {
    require!(handle_type == DESCRIPTOR, InvalidValue, "the handle type must be hipMemHandleTypePosixFileDescriptor");
    Ok(())
}

/// AMD's runtime has taken both the descriptor cast to a pointer, as CUDA does, and a pointer to the descriptor.
fn descriptor(handle: In<RawFd>, handle_type: u32) -> Result<RawFd> {
    check_descriptor_type(handle_type)?;
    match handle.address().0 {
        number @ 1..LOWEST_ADDRESS => Ok(number as RawFd),
        // The -1 of a call that failed, widened either way.
        0xffff_ffff | u64::MAX => Ok(-1),
        _ => handle.get(),
    }
}

fn device_of(call: Call, properties: &hipMemAllocationProp) -> Result<&'static Device> {
    let uncached = call.abi >= Abi::V7 && properties.r#type == UNCACHED;
    device_at(call, properties.location, if uncached { PINNED } else { properties.r#type })
}

exports!(
    #[export(hipMemGetAllocationGranularity, 5.1)]
    fn granularity(call: Call, bytes: Out<u64>, properties: In<hipMemAllocationProp>, which: u32) -> Result<()> {
        check_flags(which, 1)?;
        bytes.set(device_of(call, &properties.get()?)?.paging()?.page_bytes())
    }

    #[export(hipMemAddressReserve, 5.1)]
    fn reserve(call: Call, pointer: Out<Address>, bytes: u64, alignment: u64, hint: Address, flags: u64) -> Result<()> {
        check_flags(flags, 0)?;
        pointer.set_with(|| {
            let reserved = mapped::reserve(call.current_device()?, bytes, alignment, hint);
            reserved.map_err(|error| match error.status {
                Status::InvalidValue if call.abi < Abi::V7 => error.with_status(Status::OutOfMemory),
                _ => error,
            })
        })
    }

    /// AMD's runtime frees the whole reservation, whatever the size.
    #[export(hipMemAddressFree, 5.1)]
    fn free_reserved(_: Call, pointer: Address, bytes: u64) -> Result<()> {
        require!(bytes != 0, InvalidValue, "the size is zero");
        mapped::free_reserved(pointer)
    }

    #[export(hipMemCreate, 5.1, limited(DEVICE_MEMORY))]
    fn create(
        call: Call,
        handle: Out<Handle<Physical>>,
        bytes: u64,
        properties: In<hipMemAllocationProp>,
        flags: u64,
    ) -> Result<()> {
        let properties = properties.get()?;
        check_flags(flags, 0).and(handle.check())?;
        if call.abi >= Abi::V7 && properties.location.r#type == ON_DEVICE {
            call.device(properties.location.id)?;
        }
        let (device, handle_type) = (device_of(call, &properties)?, properties.requestedHandleType);
        require!(handle_type <= DESCRIPTOR, NotSupported, "memory can be exported only as a file descriptor");
        let given = [properties.r#type, properties.allocFlags];
        handle.set(Physical::create(device, bytes, handle_type == DESCRIPTOR, given)?)
    }

    #[export(hipMemGetAllocationPropertiesFromHandle, 5.1)]
    fn properties(_: Call, properties: Out<hipMemAllocationProp>, handle: Handle<Physical>) -> Result<()> {
        let memory = handle.get()?;
        properties.set(hipMemAllocationProp {
            r#type: memory.given[0],
            requestedHandleType: if memory.is_exportable() { DESCRIPTOR } else { 0 },
            location: hipMemLocation { r#type: ON_DEVICE, id: memory.device().ordinal() },
            win32HandleMetaData: Address::NULL,
            allocFlags: memory.given[1],
        })
    }

    #[export(hipMemRetainAllocationHandle, 5.1)]
    fn retain(_: Call, handle: Out<Handle<Physical>>, pointer: Address) -> Result<()> {
        handle.set_with(|| Physical::retain(pointer))
    }

    #[export(hipMemRelease, 5.1)]
    fn release(_: Call, handle: Handle<Physical>) -> Result<()> {
        Physical::release(handle)
    }

    #[export(hipMemMap, 5.1)]
    fn map(_: Call, pointer: Address, bytes: u64, offset: u64, handle: Handle<Physical>, flags: u64) -> Result<()> {
        check_flags(flags, 0)?;
        require!(offset == 0, InvalidValue, "the offset must be zero");
        mapped::map(pointer, bytes, handle)
    }

    #[export(hipMemUnmap, 5.1)]
    fn unmap(_: Call, pointer: Address, bytes: u64) -> Result<()> {
        mapped::unmap(pointer, bytes)
    }

    #[export(hipMemSetAccess, 5.1)]
    fn set_access(call: Call, pointer: Address, bytes: u64, grants: In<hipMemAccessDesc>, count: u64) -> Result<()> {
        require!(count != 0, InvalidValue, "no access is described");
        let read = |grant: &hipMemAccessDesc| match ACCESS.iter().find(|(flags, _)| *flags == grant.flags) {
            Some(&(_, access)) => Ok((device_in(call, grant.location)?, access)),
            None => unknown("kind of access", grant.flags),
        };
        let grants = grants.slice(count)?.iter().map(read).collect::<Result<Vec<_>>>()?;
        grants.into_iter().try_for_each(|(device, access)| mapped::set_access(pointer, bytes, device, access))
    }

    #[export(hipMemGetAccess, 5.1)]
    fn access(call: Call, flags: Out<u64>, location: In<hipMemLocation>, pointer: Address) -> Result<()> {
        let access = mapped::access(pointer, device_in(call, location.get()?)?)?;
        flags.set(ACCESS[access as usize].0.into())
    }

    #[export(hipMemExportToShareableHandle, 5.1)]
    fn export(_: Call, shared: Out<RawFd>, handle: Handle<Physical>, handle_type: u32, flags: u64) -> Result<()> {
        check_flags(flags, 0).and(check_descriptor_type(handle_type))?;
        shared.set_with(|| Ok(handle.get()?.export()?.into_raw_fd()))
    }

    #[export(hipMemImportFromShareableHandle, 5.1)]
    fn import(call: Call, handle: Out<Handle<Physical>>, shared: In<RawFd>, handle_type: u32) -> Result<()> {
        handle.set_with(|| Physical::import(call.current_device()?, descriptor(shared, handle_type)?, [PINNED, 0]))
    }
);
