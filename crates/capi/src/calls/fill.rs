//! Fills.

use anyhip_device::{Extent, Pattern};
use anyhip_runtime::memory::{Fill, Place};

use super::copy_pitched::place;
use super::prelude::*;

/// The 2D driver-style fills are documented as counting elements, but AMD's runtime and its tests count bytes.
fn rows_of_bytes(to: Address, pitch: u64, pattern: Pattern, width: u64, height: u64) -> Result<Fill> {
    rows(to, pitch, pattern, width / pattern.bytes(), height)
}

/// The width counts patterns.
pub fn rows(to: Address, pitch: u64, pattern: Pattern, width: u64, height: u64) -> Result<Fill> {
    let extent = Extent { width, height, depth: 1 };
    Fill::new(Place::pitched(to, pitch, extent), extent, pattern)
}

fn volume(to: hipPitchedPtr, value: u32, extent: hipExtent) -> Result<Fill> {
    Fill::new(place(to, hipPos::default()), extent.into(), Pattern::U8(value as u8))
}

exports!(
    #[export(hipMemset, 4.2, synchronous)]
    #[export(hipMemset_spt, 5.2, synchronous, per_thread)]
    #[export(hipMemsetD8, 4.2, synchronous)]
    fn fill_8(call: Call, to: Address, value: u32, count: u64) -> Result<()> {
        call.perform(Fill::linear(to, count, Pattern::U8(value as u8))?)
    }

    #[export(hipMemsetAsync, 4.2)]
    #[export(hipMemsetAsync_spt, 5.3, per_thread)]
    #[export(hipMemsetD8Async, 4.2)]
    fn fill_8_async(call: Call, to: Address, value: u32, count: u64, stream: Handle<Stream>) -> Result<()> {
        call.enqueue(Fill::linear(to, count, Pattern::U8(value as u8))?, stream)
    }

    #[export(hipMemsetD16, 4.2, synchronous)]
    fn fill_16(call: Call, to: Address, value: u16, count: u64) -> Result<()> {
        call.perform(Fill::linear(to, count, Pattern::U16(value))?)
    }

    #[export(hipMemsetD16Async, 4.2)]
    fn fill_16_async(call: Call, to: Address, value: u16, count: u64, stream: Handle<Stream>) -> Result<()> {
        call.enqueue(Fill::linear(to, count, Pattern::U16(value))?, stream)
    }

    #[export(hipMemsetD32, 4.2, synchronous)]
    fn fill_32(call: Call, to: Address, value: u32, count: u64) -> Result<()> {
        call.perform(Fill::linear(to, count, Pattern::U32(value))?)
    }

    #[export(hipMemsetD32Async, 4.2)]
    fn fill_32_async(call: Call, to: Address, value: u32, count: u64, stream: Handle<Stream>) -> Result<()> {
        call.enqueue(Fill::linear(to, count, Pattern::U32(value))?, stream)
    }

    #[export(hipMemset2D, 4.2, synchronous)]
    #[export(hipMemset2D_spt, 5.2, synchronous, per_thread)]
    #[export(hipMemsetD2D8, 7.1, synchronous)]
    fn rows_8(call: Call, to: Address, pitch: u64, value: u32, width: u64, height: u64) -> Result<()> {
        call.perform(rows(to, pitch, Pattern::U8(value as u8), width, height)?)
    }

    #[export(hipMemset2DAsync, 4.2)]
    #[export(hipMemset2DAsync_spt, 5.3, per_thread)]
    #[export(hipMemsetD2D8Async, 7.1)]
    fn rows_8_async(
        call: Call,
        to: Address,
        pitch: u64,
        value: u32,
        width: u64,
        height: u64,
        stream: Handle<Stream>,
    ) -> Result<()> {
        call.enqueue(rows(to, pitch, Pattern::U8(value as u8), width, height)?, stream)
    }

    #[export(hipMemsetD2D16, 7.1, synchronous)]
    fn rows_16(call: Call, to: Address, pitch: u64, value: u16, width: u64, height: u64) -> Result<()> {
        call.perform(rows_of_bytes(to, pitch, Pattern::U16(value), width, height)?)
    }

    #[export(hipMemsetD2D16Async, 7.1)]
    fn rows_16_async(
        call: Call,
        to: Address,
        pitch: u64,
        value: u16,
        width: u64,
        height: u64,
        stream: Handle<Stream>,
    ) -> Result<()> {
        call.enqueue(rows_of_bytes(to, pitch, Pattern::U16(value), width, height)?, stream)
    }

    #[export(hipMemsetD2D32, 7.1, synchronous)]
    fn rows_32(call: Call, to: Address, pitch: u64, value: u32, width: u64, height: u64) -> Result<()> {
        call.perform(rows_of_bytes(to, pitch, Pattern::U32(value), width, height)?)
    }

    #[export(hipMemsetD2D32Async, 7.1)]
    fn rows_32_async(
        call: Call,
        to: Address,
        pitch: u64,
        value: u32,
        width: u64,
        height: u64,
        stream: Handle<Stream>,
    ) -> Result<()> {
        call.enqueue(rows_of_bytes(to, pitch, Pattern::U32(value), width, height)?, stream)
    }

    #[export(hipMemset3D, 4.2, synchronous)]
    #[export(hipMemset3D_spt, 5.2, synchronous, per_thread)]
    fn fill_volume(call: Call, to: hipPitchedPtr, value: u32, extent: hipExtent) -> Result<()> {
        call.perform(volume(to, value, extent)?)
    }

    #[export(hipMemset3DAsync, 4.2)]
    #[export(hipMemset3DAsync_spt, 5.3, per_thread)]
    fn fill_volume_async(
        call: Call,
        to: hipPitchedPtr,
        value: u32,
        extent: hipExtent,
        stream: Handle<Stream>,
    ) -> Result<()> {
        call.enqueue(volume(to, value, extent)?, stream)
    }
);
