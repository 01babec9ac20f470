//! Copies and fills, of any shape and alignment, from the driver's narrower ones.

use anyhip_device::{Address, Extent, Fill, Pattern, Region, Transfer};

use crate::driver::{
    CuStream, Driver, FillNode, MEMORY_TYPE_HOST, MEMORY_TYPE_UNIFIED, Memcpy3d, Memcpy3dSide, Outcome, status,
};

/// # Safety
/// The stream's context is current, the stream is alive, and the regions stay valid until the copy is complete.
pub unsafe fn transfer(driver: &Driver, transfer: &Transfer, stream: CuStream) -> Outcome {
    let &Transfer { to, from, extent } = transfer;
    if !extent.is_linear() {
        // SAFETY: by the caller's word.
        match unsafe { driver.cuMemcpy3DAsync_v2(&describe(transfer), stream) } {
            // The copy engines refuse some pitches.
            Err(failure) if failure.status == status::INVALID_VALUE => {}
            outcome => return outcome,
        }
    }
    // SAFETY: by the caller's word.
    let copy_row = |(to, from)| unsafe { driver.cuMemcpyAsync(to, from, extent.width, stream) };
    to.rows(extent).zip(from.rows(extent)).try_for_each(copy_row)
}

pub fn describe(&Transfer { to, from, extent }: &Transfer) -> Memcpy3d {
    let Extent { width, height, depth } = extent;
    Memcpy3d { from: side(from, extent), to: side(to, extent), width, height, depth }
}

fn side(region: Region, extent: Extent) -> Memcpy3dSide {
    let height = (region.slice_pitch / region.row_pitch.max(1)).max(extent.height);
    // A pitch has a limit, and a single row, which needs none, may be longer.
    let (pitch, height) = if extent.is_linear() { (0, 0) } else { (region.row_pitch, height) };
    let side = Memcpy3dSide { pitch, height, ..Memcpy3dSide::default() };
    match region.kind {
        None => Memcpy3dSide { memory_type: MEMORY_TYPE_HOST, host: region.address, ..side },
        Some(_) => Memcpy3dSide { memory_type: MEMORY_TYPE_UNIFIED, device: region.address, ..side },
    }
}

/// A fill that the driver can do: rows of `count` patterns, each aligned.
pub struct Rectangle {
    to: Address,
    pattern: Pattern,
    count: u64,
    pitch: u64,
    rows: u64,
}

impl Rectangle {
    pub fn node(&self) -> FillNode {
        let &Self { to, pattern, count, pitch, rows } = self;
        let element_bytes = pattern.bytes() as u32;
        let value = pattern.repeated() >> (32 - 8 * element_bytes);
        FillNode { to, pitch, value, element_bytes, width: count, height: rows }
    }
}

/// # Safety
/// As for [`transfer`].
pub unsafe fn fill(driver: &Driver, fill: &Fill, stream: CuStream) -> Outcome {
    // SAFETY: by the caller's word; the rectangles lie within the fill.
    for_each_rectangle(fill, |Rectangle { to, pattern, count, pitch, rows }| unsafe {
        match (pattern, rows) {
            (Pattern::U8(value), 1) => driver.cuMemsetD8Async(to, value, count, stream),
            (Pattern::U16(value), 1) => driver.cuMemsetD16Async(to, value, count, stream),
            (Pattern::U32(value), 1) => driver.cuMemsetD32Async(to, value, count, stream),
            (Pattern::U8(value), _) => driver.cuMemsetD2D8Async(to, pitch, value, count, rows, stream),
            (Pattern::U16(value), _) => driver.cuMemsetD2D16Async(to, pitch, value, count, rows, stream),
            (Pattern::U32(value), _) => driver.cuMemsetD2D32Async(to, pitch, value, count, rows, stream),
        }
    })
}

pub fn for_each_rectangle(fill: &Fill, mut each: impl FnMut(Rectangle) -> Outcome) -> Outcome {
    let Fill { to, extent, pattern } = *fill;
    let (size, count) = (pattern.bytes(), extent.width / pattern.bytes());
    if [to.address.0, to.row_pitch].iter().all(|bytes| bytes.is_multiple_of(size)) {
        let slices = (0..extent.depth).map(|slice| to.address + slice * to.slice_pitch);
        return { slices }
            .try_for_each(|at| each(Rectangle { to: at, pattern, count, pitch: to.row_pitch, rows: extent.height }));
    }
    // An unaligned row is a column of bytes for each byte of the pattern.
    for row in to.rows(extent) {
        for (index, byte) in (0..size).zip(pattern.repeated().to_le_bytes()) {
            each(Rectangle { to: row + index, pattern: Pattern::U8(byte), count: 1, pitch: size, rows: count })?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn aligned_rectangles_make_up_any_fill() {
        for pattern in [Pattern::U8(7), Pattern::U16(0x0102), Pattern::U32(0x0102_0304)] {
            for (start, row_pitch) in (0..4).flat_map(|start| (12..16).map(move |pitch| (start, pitch))) {
                let to = Region { address: Address(start), row_pitch, slice_pitch: 4 * row_pitch, kind: None };
                let fill = Fill { to, extent: Extent { width: 8, height: 3, depth: 2 }, pattern };
                let write = |memory: &mut [u8; 128], at: Address, bytes: u64, pattern: Pattern| {
                    let values = pattern.repeated().to_le_bytes().into_iter().cycle();
                    memory[at.0 as usize..][..bytes as usize]
                        .iter_mut()
                        .zip(values)
                        .for_each(|(byte, value)| *byte = value);
                };
                let (mut expected, mut found) = ([0; 128], [0; 128]);
                to.rows(fill.extent).for_each(|row| write(&mut expected, row, 8, pattern));
                for_each_rectangle(&fill, |it| {
                    assert!(it.to.0 % it.pattern.bytes() == 0 && it.pitch % it.pattern.bytes() == 0);
                    (0..it.rows).for_each(|row| {
                        write(&mut found, it.to + row * it.pitch, it.count * it.pattern.bytes(), it.pattern)
                    });
                    Ok(())
                })
                .unwrap();
                assert_eq!(found, expected, "{fill:?}");
            }
        }
    }
}
