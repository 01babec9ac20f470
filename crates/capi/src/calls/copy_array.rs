//! Copies to and from arrays, in one and two dimensions.

use anyhip_runtime::memory::{Array, Copy, Direction, Run};

use super::copy::direction;
use super::copy_pitched::{rectangle, rows};
use super::prelude::*;

/// The driver-style calls say in their names that a device is involved.
fn with_device(to: Run, from: Run, bytes: u64) -> Result<impl Iterator<Item = Copy>> {
    Ok(Run::copies(to, from, bytes, Direction::DeviceToDevice)?.into_iter())
}

fn perform_run(call: Call, to: Run, from: Run, bytes: u64, kind: u32) -> Result<()> {
    Run::copies(to, from, bytes, direction(kind)?)?.into_iter().try_for_each(|copy| call.perform(copy))
}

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
        perform_run(call, Run::in_array(to, x, y, bytes)?, Run::Memory(from), bytes, kind)
    }

    #[export(hipMemcpyFromArray, 4.2, synchronous)]
    #[export(hipMemcpyFromArray_spt, 5.3, synchronous, per_thread)]
    fn read_rows(call: Call, to: Address, from: Handle<Array>, x: u64, y: u64, bytes: u64, kind: u32) -> Result<()> {
        perform_run(call, Run::Memory(to), Run::in_array(from, x, y, bytes)?, bytes, kind)
    }

    #[export(hipMemcpyHtoA, 4.2, synchronous)]
    #[export(hipMemcpyDtoA, 6.2, synchronous)]
    fn write(call: Call, to: Handle<Array>, offset: u64, from: Address, bytes: u64) -> Result<()> {
        with_device(Run::in_first_row(to, offset, bytes)?, Run::Memory(from), bytes)?
            .try_for_each(|copy| call.perform(copy))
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
        with_device(Run::in_first_row(to, offset, bytes)?, Run::Memory(from), bytes)?
            .try_for_each(|copy| call.enqueue(copy, stream))
    }

    #[export(hipMemcpyAtoH, 4.2, synchronous)]
    #[export(hipMemcpyAtoD, 6.2, synchronous)]
    fn read(call: Call, to: Address, from: Handle<Array>, offset: u64, bytes: u64) -> Result<()> {
        with_device(Run::Memory(to), Run::in_first_row(from, offset, bytes)?, bytes)?
            .try_for_each(|copy| call.perform(copy))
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
        with_device(Run::Memory(to), Run::in_first_row(from, offset, bytes)?, bytes)?
            .try_for_each(|copy| call.enqueue(copy, stream))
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
        let (to, from) = (Run::in_first_row(to, to_offset, bytes)?, Run::in_first_row(from, from_offset, bytes)?);
        with_device(to, from, bytes)?.try_for_each(|copy| call.perform(copy))
    }
);
