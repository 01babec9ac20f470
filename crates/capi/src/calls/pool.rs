//! Stream-ordered allocation, and its pools.

use std::sync::Arc;

use anyhip_runtime::Device;
use anyhip_runtime::memory::{self, Pool, Reuse};

use super::prelude::*;

pub const PINNED: u32 = 1;
pub const ON_DEVICE: u32 = 1;
const ON_DEVICES: &str = "pools hold device memory, and not managed or host memory";
const READ: u32 = 1;
const READ_WRITE: u32 = 3;
const REUSE: [Reuse; 3] = [Reuse::AfterEvent, Reuse::Opportunistic, Reuse::ByWaiting];

fn ordinal(location: hipMemLocation) -> Result<i32> {
    if location.r#type == ON_DEVICE { Ok(location.id) } else { unknown("type of location", location.r#type) }
}

/// These calls give InvalidValue for a device that is not there.
fn device(call: Call, ordinal: i32) -> Result<&'static Device> {
    call.device(ordinal).map_err(|error| error.with_status(Status::InvalidValue))
}

pub fn device_of(call: Call, properties: &hipMemPoolProps) -> Result<&'static Device> {
    device_at(call, properties.location, properties.allocType)
}

pub fn device_at(call: Call, location: hipMemLocation, kind: u32) -> Result<&'static Device> {
    require!(kind == PINNED, InvalidValue, "the type of allocation must be hipMemAllocationTypePinned");
    device_in(call, location)
}

pub fn device_in(call: Call, location: hipMemLocation) -> Result<&'static Device> {
    device(call, ordinal(location)?)
}

fn stream_of(call: Call, stream: Handle<Stream>) -> Result<Arc<Stream>> {
    call.stream(stream).map_err(|error| error.with_status(Status::InvalidHandle))
}

pub fn check_reset(value: In<u64>) -> Result<()> {
    require!(value.get()? == 0, InvalidValue, "a high-water mark can only be set to zero");
    Ok(())
}

exports!(
    #[export(hipMallocAsync, 5.1)]
    fn allocate(call: Call, pointer: Out<Address>, bytes: u64, stream: Handle<Stream>) -> Result<()> {
        allocate_from(call, pointer, bytes, stream_of(call, stream)?.device().current_pool(), stream)
    }

    #[export(hipMallocFromPoolAsync, 5.1)]
    fn allocate_from(
        call: Call,
        pointer: Out<Address>,
        bytes: u64,
        pool: Handle<Pool>,
        stream: Handle<Stream>,
    ) -> Result<()> {
        pointer.set(Address::NULL)?;
        pointer.set(pool.get()?.allocate(bytes, &stream_of(call, stream)?)?)
    }

    #[export(hipFreeAsync, 5.1)]
    fn free(call: Call, pointer: Address, stream: Handle<Stream>) -> Result<()> {
        if pointer.is_null() {
            return anyhip_runtime::ensure(call.abi >= Abi::V7, Status::InvalidValue);
        }
        memory::free_async(pointer, &stream_of(call, stream)?)
    }

    #[export(hipMemPoolCreate, 5.1)]
    fn create(call: Call, pool: Out<Handle<Pool>>, properties: In<hipMemPoolProps>) -> Result<()> {
        let properties = properties.get()?;
        let most_bytes = if call.abi == Abi::V5 { 0 } else { properties.maxSize };
        let exportable = properties.handleTypes == super::mapped::DESCRIPTOR;
        pool.set_with(|| Ok(Pool::create(device_of(call, &properties)?, most_bytes, exportable)))
    }

    #[export(hipMemPoolDestroy, 5.1)]
    fn destroy(_: Call, pool: Handle<Pool>) -> Result<()> {
        Pool::destroy(pool)
    }

    #[export(hipMemPoolTrimTo, 5.1)]
    fn trim(_: Call, pool: Handle<Pool>, bytes: u64) -> Result<()> {
        pool.get().map(|pool| pool.trim_to(bytes))
    }

    #[export(hipDeviceGetDefaultMemPool, 5.1)]
    fn default_pool(call: Call, pool: Out<Handle<Pool>>, ordinal: i32) -> Result<()> {
        pool.set_with(|| Ok(call.device(ordinal)?.default_pool()))
    }

    #[export(hipDeviceGetMemPool, 5.1)]
    fn current_pool(call: Call, pool: Out<Handle<Pool>>, ordinal: i32) -> Result<()> {
        pool.set(device(call, ordinal)?.current_pool())
    }

    #[export(hipDeviceSetMemPool, 5.1)]
    fn set_current_pool(call: Call, ordinal: i32, pool: Handle<Pool>) -> Result<()> {
        device(call, ordinal)?.set_current_pool(pool)
    }

    #[export(hipMemGetDefaultMemPool, 7.15, limited(ON_DEVICES))]
    fn default_pool_at(call: Call, pool: Out<Handle<Pool>>, place: In<hipMemLocation>, kind: u32) -> Result<()> {
        pool.set_with(|| Ok(device_at(call, place.get()?, kind)?.default_pool()))
    }

    #[export(hipMemGetMemPool, 7.2, limited(ON_DEVICES))]
    fn current_pool_at(call: Call, pool: Out<Handle<Pool>>, place: In<hipMemLocation>, kind: u32) -> Result<()> {
        pool.set_with(|| Ok(device_at(call, place.get()?, kind)?.current_pool()))
    }

    #[export(hipMemSetMemPool, 7.2, limited(ON_DEVICES))]
    fn set_current_pool_at(call: Call, place: In<hipMemLocation>, kind: u32, pool: Handle<Pool>) -> Result<()> {
        device_at(call, place.get()?, kind)?
            .set_current_pool(pool)
            .map_err(|error| error.with_status(Status::InvalidValue))
    }

    #[export(hipMemPoolGetAttribute, 5.1)]
    fn attribute(_: Call, pool: Handle<Pool>, attribute: u32, value: Out<u64>) -> Result<()> {
        let pool = pool.get()?;
        match attribute {
            1..=3 => value.cast().set(i32::from(pool.allows(REUSE[attribute as usize - 1]))),
            4 => value.set(pool.release_threshold()),
            5 => value.set(pool.usage().reserved),
            6 => value.set(pool.usage().most_reserved),
            7 => value.set(pool.usage().used),
            8 => value.set(pool.usage().most_used),
            _ => unknown("pool attribute", attribute),
        }
    }

    #[export(hipMemPoolSetAttribute, 5.1)]
    fn set_attribute(_: Call, pool: Handle<Pool>, attribute: u32, value: In<u64>) -> Result<()> {
        let pool = pool.get()?;
        match attribute {
            1..=3 => value.cast::<i32>().get().map(|allowed| pool.allow(REUSE[attribute as usize - 1], allowed != 0)),
            4 => value.get().map(|bytes| pool.set_release_threshold(bytes)),
            6 => check_reset(value).map(|()| pool.reset_most_reserved()),
            8 => check_reset(value).map(|()| pool.reset_most_used()),
            _ => unknown("pool attribute that can be set", attribute),
        }
    }

    #[export(hipMemPoolGetAccess, 5.1)]
    fn access(call: Call, flags: Out<u32>, pool: Handle<Pool>, location: In<hipMemLocation>) -> Result<()> {
        let (pool, device) = (pool.get()?, device_in(call, location.get()?)?);
        flags.set(if device == pool.device() { READ_WRITE } else { pool.access(device).unwrap_or(0) })
    }

    #[export(hipMemPoolSetAccess, 5.1)]
    fn grant(call: Call, pool: Handle<Pool>, grants: In<hipMemAccessDesc>, count: u64) -> Result<()> {
        let pool = pool.get()?;
        require!(count <= call.runtime()?.devices().len() as u64, InvalidDevice, "there are not {count} devices");
        grants.slice(count)?.iter().try_for_each(|&hipMemAccessDesc { location, flags }| {
            require!(flags != 0, InvalidDevice, "access cannot be taken away");
            require!(matches!(flags, READ | READ_WRITE), InvalidValue, "the flags {flags:#x} are not known here");
            pool.grant(call.device(ordinal(location)?)?, flags)
        })
    }
);
