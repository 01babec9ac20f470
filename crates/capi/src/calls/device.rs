//! Choosing and controlling devices, and access between them.

use anyhip_runtime::{Device, Limit};

use super::prelude::*;

const SCHEDULE: u32 = 0x7;
const MAP_HOST: u32 = 0x8;
const RESIZE_STACKS_TO_MOST: u32 = 0x10;
const DEVICE_FLAGS_ARE_GIVEN: u32 = 1;
const FOUR_BYTE_BANKS: u32 = 1;
const PCI_EXPRESS: u32 = 2;

fn limit(call: Call, code: i32) -> Result<Limit> {
    match code {
        0 => Ok(Limit::StackBytes),
        // The size of `printf`'s buffer, and ABI 7's limits on scratch memory.
        ..0 | 1 | 0x1000..=0x1002 => Err(Status::UnsupportedLimit.into()),
        2 => Ok(Limit::HeapBytes),
        _ if call.abi == Abi::V7 => Err(Status::UnsupportedLimit.into()),
        _ => unknown("limit", code),
    }
}

fn set_flags_of(device: &Device, flags: u32) -> Result<()> {
    check_flags(flags, (SCHEDULE | MAP_HOST | RESIZE_STACKS_TO_MOST).into())?;
    require!((flags & SCHEDULE).count_ones() <= 1, InvalidValue, "the flags name two ways to wait");
    device.set_flags(flags & SCHEDULE);
    Ok(())
}

pub fn check_cache_configuration(configuration: u32) -> Result<()> {
    if configuration <= 3 { Ok(()) } else { unknown("cache configuration", configuration) }
}

pub fn check_bank_configuration(configuration: u32) -> Result<()> {
    if configuration <= 2 { Ok(()) } else { unknown("bank size", configuration) }
}

exports!(
    #[export(hipGetDeviceCount, 4.2, no_device)]
    fn count(call: Call, count: Out<i32>) -> Result<()> {
        count.set(0)?;
        count.set(call.runtime()?.devices().len() as i32)
    }

    #[export(hipGetDevice, 4.2)]
    #[export(hipCtxGetDevice, 4.2)]
    fn current(call: Call, device: Out<i32>) -> Result<()> {
        device.set(call.current_device()?.ordinal())
    }

    #[export(hipSetDevice, 4.2)]
    fn select(call: Call, device: i32) -> Result<()> {
        call.device(device).map(Device::make_current)
    }

    #[export(hipSetValidDevices, 6.2)]
    fn prefer(call: Call, ordinals: In<i32>, count: i32) -> Result<()> {
        let most = call.runtime()?.devices().len() as i32;
        require!((0..=most).contains(&count), InvalidValue, "there are not {count} devices");
        let devices = ordinals.slice(count as u64)?.iter().map(|&ordinal| call.device(ordinal));
        devices.collect::<Result<Vec<_>>>()?.first().inspect(|device| device.make_default());
        Ok(())
    }

    #[export(hipDeviceGet, 4.2)]
    fn by_ordinal(call: Call, device: Out<i32>, ordinal: i32) -> Result<()> {
        device.set_with(|| Ok(call.device(ordinal)?.ordinal()))
    }

    #[export(hipDeviceSynchronize, 4.2, immediate)]
    fn synchronise(call: Call) -> Result<()> {
        anyhip_runtime::stream::refuse_during_own_capture()?;
        call.current_device()?.synchronise()
    }

    #[export(hipDeviceReset, 4.2)]
    fn reset(call: Call) -> Result<()> {
        call.current_device()?.reset()
    }

    #[export(hipGetDeviceFlags, 4.2)]
    fn flags(call: Call, flags: Out<u32>) -> Result<()> {
        flags.set(call.current_device()?.flags())
    }

    #[export(hipSetDeviceFlags, 4.2)]
    fn set_flags(call: Call, flags: u32) -> Result<()> {
        set_flags_of(call.current_device()?, flags)
    }

    #[export(hipInitDevice, 7.16)]
    fn initialise(call: Call, device: i32, device_flags: u32, flags: u32) -> Result<()> {
        check_flags(flags, DEVICE_FLAGS_ARE_GIVEN.into())?;
        let device = call.device(device)?;
        if flags == DEVICE_FLAGS_ARE_GIVEN {
            set_flags_of(device, device_flags)?;
        }
        device.null_stream().map(drop)
    }

    #[export(hipDeviceGetLimit, 4.2)]
    fn get_limit(call: Call, bytes: Out<u64>, which: i32) -> Result<()> {
        bytes.set_with(|| Ok(call.current_device()?.limit(limit(call, which)?)))
    }

    #[export(hipDeviceSetLimit, 5.3)]
    fn set_limit(call: Call, which: i32, bytes: u64) -> Result<()> {
        call.current_device()?.set_limit(limit(call, which)?, bytes)
    }

    #[export(hipDeviceGetCacheConfig, 4.2)]
    fn cache_configuration(_: Call, configuration: Out<u32>) -> Result<()> {
        configuration.set(0)
    }

    /// AMD's GPUs have nothing to configure, here or in the next.
    #[export(hipDeviceSetCacheConfig, 4.2)]
    fn set_cache_configuration(_: Call, configuration: u32) -> Result<()> {
        check_cache_configuration(configuration)
    }

    #[export(hipDeviceSetSharedMemConfig, 4.2)]
    fn set_bank_configuration(_: Call, configuration: u32) -> Result<()> {
        check_bank_configuration(configuration)
    }

    #[export(hipDeviceGetSharedMemConfig, 4.2)]
    #[export(hipCtxGetSharedMemConfig, 4.2)]
    fn bank_configuration(_: Call, configuration: Out<u32>) -> Result<()> {
        configuration.set(FOUR_BYTE_BANKS)
    }

    #[export(hipDeviceGetPCIBusId, 4.2)]
    fn bus_id(call: Call, text: Out<u8>, capacity: i32, device: i32) -> Result<()> {
        let (id, capacity) = (call.device(device)?.pci_bus_id(), capacity.max(0) as usize);
        text.set_text(&id, capacity)?;
        require!(id.len() < capacity, InvalidValue, "the buffer needs {} bytes", id.len() + 1);
        Ok(())
    }

    #[export(hipDeviceGetByPCIBusId, 4.2)]
    fn by_bus_id(call: Call, device: Out<i32>, id: Text) -> Result<()> {
        let numbers =
            |id: &str| Vec::from_iter(id.trim().split([':', '.']).map(|part| u32::from_str_radix(part, 16).ok()));
        let wanted = numbers(&id.name()?);
        let found = call.runtime()?.devices().iter().find(|device| numbers(&device.pci_bus_id()) == wanted);
        device.set(found.ok_or(Status::InvalidValue)?.ordinal())
    }

    #[export(hipDeviceCanAccessPeer, 4.2)]
    fn can_access_peer(call: Call, answer: Out<i32>, device: i32, peer: i32) -> Result<()> {
        answer.set_with(|| Ok((device != peer && call.device(device)?.can_reach(call.device(peer)?)).into()))
    }

    #[export(hipDeviceEnablePeerAccess, 4.2)]
    fn enable_peer(call: Call, peer: i32, flags: u32) -> Result<()> {
        check_flags(flags, 0)?;
        call.current_device()?.enable_peer(call.device(peer)?)
    }

    #[export(hipDeviceDisablePeerAccess, 4.2)]
    fn disable_peer(call: Call, peer: i32) -> Result<()> {
        call.current_device()?.disable_peer(call.device(peer)?)
    }

    #[export(hipDeviceGetP2PAttribute, 4.2)]
    fn link_attribute(call: Call, value: Out<u32>, attribute: u32, from: i32, to: i32) -> Result<()> {
        value.check()?;
        require!(from != to, InvalidDevice, "a device is not its own peer");
        let (from, to) = (call.device(from)?, call.device(to)?);
        value.set(match attribute {
            0 => PCI_EXPRESS,
            1 => from.can_reach(to).into(),
            2 => (from.can_reach(to) && from.description().host_atomics).into(),
            3 => 0,
            _ => return unknown("peer attribute", attribute),
        })
    }

    #[export(hipExtGetLinkTypeAndHopCount, 4.2)]
    fn link(call: Call, from: i32, to: i32, kind: Out<u32>, hops: Out<u32>) -> Result<()> {
        require!(from != to && from >= 0 && to >= 0, InvalidValue, "devices {from} and {to} have no link");
        call.device(from).and(call.device(to))?;
        kind.set(PCI_EXPRESS).and(hops.set(1))
    }
);
