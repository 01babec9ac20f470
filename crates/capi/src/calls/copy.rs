//! Copies of a run of bytes.

use anyhip_runtime::memory::{Copy, Direction};
use anyhip_runtime::module::registry;
use anyhip_runtime::stream::Completion;

use super::prelude::*;

/// `hipMemcpyKind`.
const DIRECTIONS: [(u32, Direction); 6] = [
    (0, Direction::HostToHost),
    (1, Direction::HostToDevice),
    (2, Direction::DeviceToHost),
    (3, Direction::DeviceToDevice),
    (4, Direction::Inferred),
    (1024, Direction::DeviceToDeviceByEngine),
];

pub fn direction(kind: u32) -> Result<Direction> {
    let found = DIRECTIONS.into_iter().find(|&(code, _)| code == kind).map(|(_, direction)| direction);
    found.ok_or_else(|| Status::InvalidMemcpyDirection.because(format_args!("{kind} is not a kind of copy")))
}

pub fn kind(direction: Direction) -> u32 {
    DIRECTIONS.into_iter().find(|&(_, other)| other == direction).map_or(0, |(code, _)| code)
}

pub fn linear(to: Address, from: Address, bytes: u64, kind: u32) -> Result<Copy> {
    // The size and the pointers are looked at before the kind.
    let is_moot = bytes == 0 || to.is_null() || from.is_null();
    Copy::linear(
        to,
        from,
        bytes,
        if is_moot { direction(kind).unwrap_or(Direction::Inferred) } else { direction(kind)? },
    )
}

/// The driver-style calls say in their names that a device is involved.
pub fn with_device(to: Address, from: Address, bytes: u64) -> Result<Copy> {
    Copy::linear(to, from, bytes, Direction::DeviceToDevice)
}

/// A part of a device variable, which the copy's direction must not place on the host.
fn symbol_part(call: Call, symbol: Address, offset: u64, bytes: u64, kind: u32, wrong: Direction) -> Result<Address> {
    let possible = ![Direction::HostToHost, wrong].contains(&direction(kind)?);
    require!(possible, InvalidMemcpyDirection, "the kind of copy puts a device variable on the host");
    registry::variable(symbol, call.current_device()?)?.part(offset, bytes)
}

pub fn to_symbol(call: Call, symbol: Address, from: Address, bytes: u64, offset: u64, kind: u32) -> Result<Copy> {
    linear(symbol_part(call, symbol, offset, bytes, kind, Direction::DeviceToHost)?, from, bytes, kind)
}

pub fn from_symbol(call: Call, to: Address, symbol: Address, bytes: u64, offset: u64, kind: u32) -> Result<Copy> {
    linear(to, symbol_part(call, symbol, offset, bytes, kind, Direction::HostToDevice)?, bytes, kind)
}

/// The ordinals are only checked: the pointers decide.
fn between_peers(call: Call, to: Address, from: Address, devices: [i32; 2], bytes: u64) -> Result<Copy> {
    devices.into_iter().try_for_each(|ordinal| call.device(ordinal).map(drop))?;
    with_device(to, from, bytes)
}

exports!(
    #[export(hipMemcpy, 4.2, synchronous)]
    #[export(hipMemcpy_spt, 5.2, synchronous, per_thread)]
    fn copy(call: Call, to: Address, from: Address, bytes: u64, kind: u32) -> Result<()> {
        call.perform(linear(to, from, bytes, kind)?)
    }

    #[export(hipMemcpyAsync, 4.2)]
    #[export(hipMemcpyAsync_spt, 5.2, per_thread)]
    fn copy_async(call: Call, to: Address, from: Address, bytes: u64, kind: u32, stream: Handle<Stream>) -> Result<()> {
        call.enqueue(Copy::linear(to, from, bytes, direction(kind)?)?, stream)
    }

    #[export(hipMemcpyWithStream, 4.2)]
    fn copy_in_stream(
        call: Call,
        to: Address,
        from: Address,
        bytes: u64,
        kind: u32,
        stream: Handle<Stream>,
    ) -> Result<()> {
        call.stream(stream)?.enqueue(&linear(to, from, bytes, kind)?.into(), Completion::Sync)
    }

    #[export(hipMemcpyHtoD, 4.2, synchronous)]
    #[export(hipMemcpyDtoH, 4.2, synchronous)]
    #[export(hipMemcpyDtoD, 4.2, synchronous)]
    fn driver_copy(call: Call, to: Address, from: Address, bytes: u64) -> Result<()> {
        call.perform(with_device(to, from, bytes)?)
    }

    #[export(hipMemcpyHtoDAsync, 4.2)]
    #[export(hipMemcpyDtoHAsync, 4.2)]
    #[export(hipMemcpyDtoDAsync, 4.2)]
    fn driver_copy_async(call: Call, to: Address, from: Address, bytes: u64, stream: Handle<Stream>) -> Result<()> {
        call.enqueue(with_device(to, from, bytes)?, stream)
    }

    #[export(hipMemcpyPeer, 4.2, synchronous)]
    fn peer_copy(call: Call, to: Address, to_device: i32, from: Address, from_device: i32, bytes: u64) -> Result<()> {
        call.perform(between_peers(call, to, from, [to_device, from_device], bytes)?)
    }

    #[export(hipMemcpyPeerAsync, 4.2)]
    fn peer_copy_async(
        call: Call,
        to: Address,
        to_device: i32,
        from: Address,
        from_device: i32,
        bytes: u64,
        stream: Handle<Stream>,
    ) -> Result<()> {
        call.enqueue(between_peers(call, to, from, [to_device, from_device], bytes)?, stream)
    }

    #[export(hipMemcpyToSymbol, 4.2, synchronous)]
    #[export(hipMemcpyToSymbol_spt, 5.2, synchronous, per_thread)]
    fn write_symbol(call: Call, symbol: Address, from: Address, bytes: u64, offset: u64, kind: u32) -> Result<()> {
        call.perform(to_symbol(call, symbol, from, bytes, offset, kind)?)
    }

    #[export(hipMemcpyToSymbolAsync, 4.2)]
    #[export(hipMemcpyToSymbolAsync_spt, 5.3, per_thread)]
    fn write_symbol_async(
        call: Call,
        symbol: Address,
        from: Address,
        bytes: u64,
        offset: u64,
        kind: u32,
        stream: Handle<Stream>,
    ) -> Result<()> {
        call.enqueue(to_symbol(call, symbol, from, bytes, offset, kind)?, stream)
    }

    #[export(hipMemcpyFromSymbol, 4.2, synchronous)]
    #[export(hipMemcpyFromSymbol_spt, 5.2, synchronous, per_thread)]
    fn read_symbol(call: Call, to: Address, symbol: Address, bytes: u64, offset: u64, kind: u32) -> Result<()> {
        call.perform(from_symbol(call, to, symbol, bytes, offset, kind)?)
    }

    #[export(hipMemcpyFromSymbolAsync, 4.2)]
    #[export(hipMemcpyFromSymbolAsync_spt, 5.3, per_thread)]
    fn read_symbol_async(
        call: Call,
        to: Address,
        symbol: Address,
        bytes: u64,
        offset: u64,
        kind: u32,
        stream: Handle<Stream>,
    ) -> Result<()> {
        call.enqueue(from_symbol(call, to, symbol, bytes, offset, kind)?, stream)
    }
);
