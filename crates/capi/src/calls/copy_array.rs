//! Copies to and from arrays, in one and two dimensions.

use anyhip_runtime::memory::Array;

use super::copy::{linear, with_device};
use super::copy_pitched::{rectangle, rows};
use super::prelude::*;

exports!(
    #[export(hipMemcpy2DToArray, 4.2, synchronous)]
    #[export(hipMemcpy2DToArray_spt, 5.2, synchronous, per_thread)]
    fn write_rectangle(
        call: Call,
        to: Handle<Array>,
        x: u64,
        y: u64,
        from: Address,
        pitch: u64,
        width: u64,
        height: u64,
        kind: u32,
    ) -> Result<()> {
        call.perform(rectangle(to.place([x, y, 0])?, rows(from, pitch), width, height, kind)?)
    }

    #[export(hipMemcpy2DToArrayAsync, 4.3)]
    #[export(hipMemcpy2DToArrayAsync_spt, 5.3, per_thread)]
    fn write_rectangle_async(
        call: Call,
        to: Handle<Array>,
        x: u64,
        y: u64,
        from: Address,
        pitch: u64,
        width: u64,
        height: u64,
        kind: u32,
        stream: Handle<Stream>,
    ) -> Result<()> {
        call.enqueue(rectangle(to.place([x, y, 0])?, rows(from, pitch), width, height, kind)?, stream)
    }

    #[export(hipMemcpy2DFromArray, 4.2, synchronous)]
    #[export(hipMemcpy2DFromArray_spt, 5.2, synchronous, per_thread)]
    fn read_rectangle(
        call: Call,
        to: Address,
        pitch: u64,
        from: Handle<Array>,
        x: u64,
        y: u64,
        width: u64,
        height: u64,
        kind: u32,
    ) -> Result<()> {
        call.perform(rectangle(rows(to, pitch), from.place([x, y, 0])?, width, height, kind)?)
    }

    #[export(hipMemcpy2DFromArrayAsync, 4.2)]
    #[export(hipMemcpy2DFromArrayAsync_spt, 5.3, per_thread)]
    fn read_rectangle_async(
        call: Call,
        to: Address,
        pitch: u64,
        from: Handle<Array>,
        x: u64,
        y: u64,
        width: u64,
        height: u64,
        kind: u32,
        stream: Handle<Stream>,
    ) -> Result<()> {
        call.enqueue(rectangle(rows(to, pitch), from.place([x, y, 0])?, width, height, kind)?, stream)
    }

    #[export(hipMemcpy2DArrayToArray, 6.2, synchronous)]
    fn move_rectangle(
        call: Call,
        to: Handle<Array>,
        to_x: u64,
        to_y: u64,
        from: Handle<Array>,
        from_x: u64,
        from_y: u64,
        width: u64,
        height: u64,
        kind: u32,
    ) -> Result<()> {
        call.perform(rectangle(to.place([to_x, to_y, 0])?, from.place([from_x, from_y, 0])?, width, height, kind)?)
    }

    #[export(hipMemcpyToArray, 4.2, synchronous)]
    fn write_rows(call: Call, to: Handle<Array>, x: u64, y: u64, from: Address, bytes: u64, kind: u32) -> Result<()> {
        call.perform(linear(to.address(x, y)?, from, bytes, kind)?)
    }

    #[export(hipMemcpyFromArray, 4.2, synchronous)]
    #[export(hipMemcpyFromArray_spt, 5.3, synchronous, per_thread)]
    fn read_rows(call: Call, to: Address, from: Handle<Array>, x: u64, y: u64, bytes: u64, kind: u32) -> Result<()> {
        call.perform(linear(to, from.address(x, y)?, bytes, kind)?)
    }

    #[export(hipMemcpyHtoA, 4.2, synchronous)]
    #[export(hipMemcpyDtoA, 6.2, synchronous)]
    fn write(call: Call, to: Handle<Array>, offset: u64, from: Address, bytes: u64) -> Result<()> {
        call.perform(with_device(to.address(offset, 0)?, from, bytes)?)
    }

    #[export(hipMemcpyHtoAAsync, 6.2)]
    fn write_async(
        call: Call,
        to: Handle<Array>,
        offset: u64,
        from: Address,
        bytes: u64,
        stream: Handle<Stream>,
    ) -> Result<()> {
        call.enqueue(with_device(to.address(offset, 0)?, from, bytes)?, stream)
    }

    #[export(hipMemcpyAtoH, 4.2, synchronous)]
    #[export(hipMemcpyAtoD, 6.2, synchronous)]
    fn read(call: Call, to: Address, from: Handle<Array>, offset: u64, bytes: u64) -> Result<()> {
        call.perform(with_device(to, from.address(offset, 0)?, bytes)?)
    }

    #[export(hipMemcpyAtoHAsync, 6.2)]
    fn read_async(
        call: Call,
        to: Address,
        from: Handle<Array>,
        offset: u64,
        bytes: u64,
        stream: Handle<Stream>,
    ) -> Result<()> {
        call.enqueue(with_device(to, from.address(offset, 0)?, bytes)?, stream)
    }

    #[export(hipMemcpyAtoA, 6.2, synchronous)]
    fn move_bytes(
        call: Call,
        to: Handle<Array>,
        to_offset: u64,
        from: Handle<Array>,
        from_offset: u64,
        bytes: u64,
    ) -> Result<()> {
        call.perform(with_device(to.address(to_offset, 0)?, from.address(from_offset, 0)?, bytes)?)
    }
);
