//! One end of a copy or a fill: as the program describes it, and as it is once checked.

use anyhip_device::{Access, Address, Extent, Region};

use super::{Allocation, Array, Origin, find, mapped};
use crate::{Handle, Result, Status, require};

/// A box within pitched memory. Every form of copy and fill converts to this and back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Place {
    pub base: Address,
    /// In bytes, rows and slices.
    pub position: [u64; 3],
    pub pitch: u64,
    /// The memory's logical width, which is only kept.
    pub width: u64,
    /// Rows in a slice.
    pub rows: u64,
    /// The array that this memory is, if any.
    pub array: Handle<Array>,
}

/// A place that has been checked against its allocation.
#[derive(Clone, Copy)]
pub struct Checked {
    pub region: Region,
    /// `None` for pageable memory.
    pub allocation: Option<Allocation>,
}

impl Place {
    pub fn linear(base: Address, bytes: u64) -> Self {
        Self::pitched(base, bytes, Extent::linear(bytes))
    }

    pub fn pitched(base: Address, pitch: u64, extent: Extent) -> Self {
        Self { base, pitch, width: extent.width, rows: extent.height, ..Self::default() }
    }

    /// `extent` is not empty.
    pub(super) fn check(&self, extent: Extent, needed: Access) -> Result<Checked> {
        let Self { base, position: [x, y, z], pitch, rows, .. } = *self;
        require!(!base.is_null(), InvalidValue, "the memory's pointer is null");
        let array = self.array.find();
        let in_array = array.as_ref().map(|array| array.extent()).is_some_and(|Extent { width, height, depth }| {
            let ends = [(x, extent.width, width), (y, extent.height, height), (z, extent.depth, depth)];
            ends.into_iter().all(|(start, length, size)| start.saturating_add(length) <= size)
        });
        require!(self.array.is_null() || in_array, InvalidValue, "the copy runs past the edge of the array");
        require!(extent.width <= pitch, InvalidPitchValue, "the width {} is above the pitch {pitch}", extent.width);
        let is_volume = extent.depth > 1 || z > 0;
        let rows_fit = !is_volume || y.saturating_add(extent.height) <= rows;
        require!(rows_fit, InvalidValue, "{} rows from row {y} do not fit in a slice of {rows}", extent.height);

        let slice_pitch = match array {
            Some(array) if is_volume => array.storage.layout.slice_bytes(),
            _ => pitch.saturating_mul(if is_volume { rows } else { extent.height }),
        };
        let offset =
            |x: u64, y: u64, z: u64| x.checked_add(y.checked_mul(pitch)?)?.checked_add(z.checked_mul(slice_pitch)?);
        let range = offset(x, y, z).zip(offset(extent.width, extent.height - 1, extent.depth - 1));
        let (start, bytes) = range
            .filter(|&(start, bytes)| base.0.checked_add(start).and_then(|at| at.checked_add(bytes)).is_some())
            .ok_or_else(|| Status::InvalidValue.because("the sizes reach past the end of the address space"))?;

        anyhip_check::checker().inspect(|checker| checker.naming(base + start, bytes));
        let (address, mut allocation) = (base + start, find(base));
        if allocation.map_or_else(|| mapped::is_reserved(base), |within| within.origin == Origin::Mapped) {
            mapped::check_use(address, bytes, needed)?;
            allocation = find(address);
        } else if let Some(within) = &allocation {
            let (size, at) = (within.bytes, within.base);
            let inside = within.holds(address, bytes);
            require!(
                inside,
                InvalidValue,
                "{bytes} bytes at {address} run past the end of the {size} allocated at {at}"
            );
        }
        let kind = allocation.map(|allocation| allocation.kind);
        Ok(Checked { region: Region { address, row_pitch: pitch, slice_pitch, kind }, allocation })
    }
}

/// Where no region has gaps between its rows, makes them all one row, which every back end moves fastest.
pub fn flatten<const N: usize>(regions: [&mut Region; N], extent: Extent) -> Extent {
    let is_dense = |region: &&mut Region| {
        (extent.height == 1 || region.row_pitch == extent.width)
            && (extent.depth == 1 || region.slice_pitch == extent.width * extent.height)
    };
    if !regions.iter().all(is_dense) {
        return extent;
    }
    let bytes = extent.width * extent.height * extent.depth;
    regions.into_iter().for_each(|region| *region = Region::linear(region.address, bytes, region.kind));
    Extent::linear(bytes)
}
