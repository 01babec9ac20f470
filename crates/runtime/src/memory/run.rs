//! Copies of a run of bytes to or from an array, where it goes on from the end of one row to the start of the next.

use anyhip_device::{Address, Extent};

use super::{Array, Copy, Direction, Place};
use crate::{Handle, Result, Status, require};

/// Where a run starts.
#[derive(Clone, Copy)]
pub enum Run {
    Memory(Address),
    /// The array's first byte, and how many come before the run if the gaps between rows are not counted.
    Array(Place, u64),
}

impl Run {
    /// `bytes` from byte `x` of row `y`.
    pub fn in_array(array: Handle<Array>, x: u64, y: u64, bytes: u64) -> Result<Self> {
        let Extent { width, height, depth } =
            array.get().map_err(|error| error.with_status(Status::InvalidValue))?.extent();
        require!(x < width && y < height, InvalidValue, "byte {x} of row {y} is outside the array");
        let room = width * height * depth - (y * width + x);
        require!(bytes <= room, InvalidValue, "{bytes} bytes run past the {room} that are left of the array");
        Ok(Self::Array(array.place([0; 3])?, y * width + x))
    }

    /// For the driver-style calls, which reach only an array's first row.
    pub fn in_first_row(array: Handle<Array>, x: u64, bytes: u64) -> Result<Self> {
        let run = Self::in_array(array, x, 0, bytes)?;
        let room = array.get()?.extent().width - x;
        require!(bytes <= room, InvalidValue, "{bytes} bytes run past the {room} that are left of the array's row");
        Ok(run)
    }

    /// The largest rectangle that starts `done` bytes into the run and has nothing else in it, if there is a limit.
    fn room(self, done: u64) -> Option<(u64, u64)> {
        let Self::Array(Place { width, rows, .. }, start) = self else { return None };
        let (x, row) = ((start + done) % width, (start + done) / width);
        Some((width - x, if x == 0 { rows - row % rows } else { 1 }))
    }

    fn place(self, done: u64, extent: Extent) -> Place {
        match self {
            Self::Memory(base) => Place { position: [done, 0, 0], ..Place::pitched(base, extent.width, extent) },
            Self::Array(place @ Place { width, rows, .. }, start) => {
                let row = (start + done) / width;
                Place { position: [(start + done) % width, row % rows, row / rows], ..place }
            }
        }
    }

    /// The rectangles that make up the copy, all checked.
    pub fn copies(to: Self, from: Self, bytes: u64, direction: Direction) -> Result<Vec<Copy>> {
        let (mut copies, mut done) = (Vec::new(), 0);
        while done < bytes {
            let rooms = [to, from].map(|end| end.room(done)).into_iter().flatten();
            let width = rooms.clone().fold(bytes - done, |least, room| least.min(room.0));
            let rows = |(columns, rows)| if columns == width { rows } else { 1 };
            let extent = Extent { width, height: rooms.map(rows).fold((bytes - done) / width, u64::min), depth: 1 };
            copies.push(Copy::new(to.place(done, extent), from.place(done, extent), extent, direction)?);
            done += width * extent.height;
        }
        Ok(copies)
    }
}
