//! Managed memory, and advice about it.

use anyhip_device::MemoryKind;
use anyhip_runtime::memory::{self, Advice, Location};

use super::copy_batch::in_force;
use super::prelude::*;

const HOST: i32 = -1;
const NOWHERE: i32 = -2;
const ATTACH_GLOBAL: u32 = 1;
const ATTACH_HOST: u32 = 2;
const ATTACH_SINGLE: u32 = 4;
const HINT: &str = "recorded, but moves no pages";

fn location(call: Call, device: i32) -> Result<Location> {
    if device == HOST { Ok(Location::Host) } else { call.device(device).map(|_| Location::Device(device)) }
}

fn ordinal(location: Option<Location>) -> i32 {
    match location {
        None => NOWHERE,
        Some(Location::Host) => HOST,
        Some(Location::Device(ordinal)) => ordinal,
    }
}

/// ABI 7's locations are a device, the host, or one of the host's NUMA nodes.
fn ordinal_of(location: hipMemLocation) -> Result<i32> {
    match location.r#type {
        1 => Ok(location.id),
        2..=4 => Ok(HOST),
        other => unknown("type of location", other),
    }
}

/// Checks all the ranges of a batch before any is acted on.
fn batch(
    call: Call,
    pointers: In<Address>,
    sizes: In<u64>,
    count: u64,
    flags: u64,
    stream: Handle<Stream>,
) -> Result<Vec<(Address, u64)>> {
    check_flags(flags, 0).and(call.stream(stream))?;
    require!(count != 0, InvalidValue, "the batch is empty");
    let ranges = pointers.slice(count)?.iter().zip(sizes.slice(count)?);
    ranges.map(|(&pointer, &bytes)| memory::check_range(pointer, bytes).map(|_| (pointer, bytes))).collect()
}

exports!(
    #[export(hipMallocManaged, 4.2, immediate)]
    fn allocate(call: Call, pointer: Out<Address>, bytes: u64, flags: u32) -> Result<()> {
        require!(bytes != 0, InvalidValue, "the allocation is empty");
        require!(matches!(flags, ATTACH_GLOBAL | ATTACH_HOST), InvalidValue, "the flags {flags:#x} are not known here");
        super::memory::allocate(call, pointer, MemoryKind::Managed, bytes, 0)
    }

    #[export(hipMemAdvise, 4.2, limited(HINT))]
    fn advise(call: Call, pointer: Address, bytes: u64, advice: u32, device: i32) -> Result<()> {
        let advice = match advice {
            1 | 2 => Advice::ReadMostly(advice == 1),
            3 | 4 => Advice::Preferred(Some(location(call, device)?).filter(|_| advice == 3)),
            5 | 6 => Advice::AccessedBy(location(call, device)?, advice == 5),
            100 | 101 => Advice::CoarseGrained(advice == 100),
            _ => return unknown("advice", advice),
        };
        let on_device = memory::find(pointer).is_some_and(|memory| memory.kind == MemoryKind::Device);
        require!(!on_device, InvalidValue, "{pointer} is device memory, and not managed memory");
        memory::advise(pointer, bytes, advice)
    }

    #[export(hipMemAdvise_v2, 7.1, limited(HINT))]
    fn advise_location(call: Call, pointer: Address, bytes: u64, advice: u32, location: hipMemLocation) -> Result<()> {
        advise(call, pointer, bytes, advice, ordinal_of(location)?)
    }

    #[export(hipMemPrefetchAsync, 4.2, limited(HINT))]
    fn prefetch(call: Call, pointer: Address, bytes: u64, device: i32, stream: Handle<Stream>) -> Result<()> {
        memory::check_range(pointer, bytes).and(call.stream(stream))?;
        memory::advise(pointer, bytes, Advice::Prefetched(location(call, device)?))
    }

    #[export(hipMemPrefetchAsync_v2, 7.1, limited(HINT))]
    fn prefetch_to(
        call: Call,
        pointer: Address,
        bytes: u64,
        to: hipMemLocation,
        flags: u32,
        stream: Handle<Stream>,
    ) -> Result<()> {
        check_flags(flags, 0)?;
        prefetch(call, pointer, bytes, ordinal_of(to)?, stream)
    }

    /// Discarding leaves the contents undefined, so they may stay as they are.
    #[export(hipMemDiscardBatchAsync, 7.2, limited(HINT))]
    #[export(hipDrvMemDiscardBatchAsync, 7.2, limited(HINT))]
    fn discard(
        call: Call,
        pointers: In<Address>,
        sizes: In<u64>,
        count: u64,
        flags: u64,
        stream: Handle<Stream>,
    ) -> Result<()> {
        batch(call, pointers, sizes, count, flags, stream).map(drop)
    }

    #[export(hipMemPrefetchBatchAsync, 7.2, limited(HINT))]
    #[export(hipMemDiscardAndPrefetchBatchAsync, 7.2, limited(HINT))]
    #[export(hipDrvMemDiscardAndPrefetchBatchAsync, 7.2, limited(HINT))]
    fn prefetch_batch(
        call: Call,
        pointers: In<Address>,
        sizes: In<u64>,
        count: u64,
        places: In<hipMemLocation>,
        firsts: In<u64>,
        place_count: u64,
        flags: u64,
        stream: Handle<Stream>,
    ) -> Result<()> {
        let (ranges, firsts) = (batch(call, pointers, sizes, count, flags, stream)?, firsts.slice(place_count)?);
        let in_order = firsts.first() == Some(&0) && firsts.is_sorted_by(u64::lt) && firsts.last() < Some(&count);
        require!(in_order, InvalidValue, "the indices of the locations must rise from 0 and stay within the batch");
        let places = places.slice(place_count)?.iter().map(|&place| location(call, ordinal_of(place)?));
        let places = places.collect::<Result<Vec<_>>>()?;
        let mut each = ranges.into_iter().zip((0..).map_while(|index| in_force(&places, firsts, index)));
        each.try_for_each(|((pointer, bytes), place)| memory::advise(pointer, bytes, Advice::Prefetched(place)))
    }

    #[export(hipMemRangeGetAttribute, 4.2)]
    fn attribute(
        _: Call,
        value: Out<i32>,
        value_bytes: u64,
        attribute: u32,
        pointer: Address,
        bytes: u64,
    ) -> Result<()> {
        const ACCESSED_BY: u32 = 3;
        const COHERENCY: u32 = 100;
        let fits =
            if attribute == ACCESSED_BY { value_bytes != 0 && value_bytes.is_multiple_of(4) } else { value_bytes == 4 };
        require!(fits, InvalidValue, "the attribute does not take {value_bytes} bytes");
        if let (COHERENCY, Some((memory, _))) = (attribute, memory::check_range(pointer, bytes)?)
            && memory.kind != MemoryKind::Managed
        {
            return value.set(super::memory::is_coarse_grained(&memory).into());
        }
        let hints = memory::hints(pointer, bytes)?;
        match attribute {
            1 => value.set(hints.read_mostly.into()),
            2 => value.set(ordinal(hints.preferred)),
            ACCESSED_BY => {
                value.set_all((0..value_bytes as usize / 4).map(|at| ordinal(hints.accessed_by.get(at).copied())))
            }
            4 => value.set(ordinal(hints.prefetched)),
            COHERENCY if hints.some_coarse_grained != hints.all_coarse_grained => value.set(2),
            COHERENCY => value.set(hints.all_coarse_grained.into()),
            _ => unknown("range attribute", attribute),
        }
    }

    #[export(hipMemRangeGetAttributes, 4.2)]
    fn attributes(
        call: Call,
        values: In<Out<i32>>,
        sizes: In<u64>,
        attributes: In<u32>,
        count: u64,
        pointer: Address,
        bytes: u64,
    ) -> Result<()> {
        require!(count != 0, InvalidValue, "no attribute is asked for");
        let mut each = values.slice(count)?.iter().zip(sizes.slice(count)?).zip(attributes.slice(count)?);
        each.try_for_each(|((&value, &size), &which)| attribute(call, value, size, which, pointer, bytes))
    }

    /// Every stream may use all managed memory already, as on AMD's GPUs.
    #[export(hipStreamAttachMemAsync, 4.2)]
    fn attach(call: Call, stream: Handle<Stream>, pointer: Address, bytes: u64, flags: u32) -> Result<()> {
        let shares_host_memory = call.stream(stream)?.device().description().shares_host_memory;
        let known = matches!(flags, ATTACH_GLOBAL | ATTACH_HOST) || (flags == ATTACH_SINGLE && !stream.is_null());
        require!(known, InvalidValue, "the flags {flags:#x} do not suit this stream");
        let whole = match memory::find(pointer) {
            Some(memory) => bytes == 0 || bytes == memory.bytes,
            None => shares_host_memory && !pointer.is_null() && bytes != 0,
        };
        require!(whole, InvalidValue, "{bytes} bytes at {pointer} are not a whole managed allocation");
        Ok(())
    }
);
