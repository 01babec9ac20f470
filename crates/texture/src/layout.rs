//! Where the texels of an image lie when it is not tiled. Each slice holds all its levels, one after another.

use crate::Generation;

/// Of an image's base, and of the room that a row takes.
pub const ALIGNMENT: u32 = 256;

/// By its code in descriptors and instructions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Geometry {
    Line,
    Plane,
    Volume,
    /// Six layers for each cube.
    Cube,
    Lines,
    Planes,
}

impl Geometry {
    pub const ALL: [Self; 6] = [Self::Line, Self::Plane, Self::Volume, Self::Cube, Self::Lines, Self::Planes];

    /// Those along which it is filtered, and shrinks from level to level.
    pub fn axes(self) -> u32 {
        match self {
            Self::Line | Self::Lines => 1,
            Self::Volume => 3,
            _ => 2,
        }
    }

    pub fn has_layers(self) -> bool {
        matches!(self, Self::Cube | Self::Lines | Self::Planes)
    }

    pub fn has_slices(self) -> bool {
        !matches!(self, Self::Line | Self::Plane)
    }
}

impl Generation {
    /// gfx9 stores the largest level first, and gives the others its pitch. Its successors begin with the smallest.
    pub fn levels_share_a_pitch(self) -> bool {
        self.0 <= 9
    }

    /// On gfx12 rows may lie closer together than the room that is kept for them.
    pub fn pitch_alignment(self) -> u32 {
        if self.0 >= 12 { 128 } else { ALIGNMENT }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    pub generation: Generation,
    pub geometry: Geometry,
    /// Of the first level: texels, rows, and slices or layers. None is zero.
    pub size: [u32; 3],
    pub texel_bytes: u32,
    pub levels: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Level {
    pub size: [u32; 3],
    /// From the start of a slice.
    pub offset: u64,
    pub pitch: u32,
}

impl Layout {
    /// Sizes are rounded down from level to level, but the room for them up.
    fn row_bytes(&self, level: u32, alignment: u32) -> u32 {
        let level = if self.generation.levels_share_a_pitch() { 0 } else { level };
        (self.size[0].div_ceil(1 << level) * self.texel_bytes).next_multiple_of(alignment)
    }

    fn bytes_of(&self, levels: std::ops::Range<u32>) -> u64 {
        levels.map(|it| u64::from(self.row_bytes(it, ALIGNMENT)) * u64::from(self.size[1].div_ceil(1 << it))).sum()
    }

    pub fn slice_bytes(&self) -> u64 {
        self.bytes_of(0..self.levels)
    }

    pub fn bytes(&self) -> u64 {
        self.slice_bytes() * u64::from(self.size[2])
    }

    pub fn level(&self, level: u32) -> Level {
        let shrunk = |axis: u32| if axis < self.geometry.axes() { level } else { 0 };
        Level {
            size: [0, 1, 2].map(|axis| (self.size[axis as usize] >> shrunk(axis)).max(1)),
            offset: self.bytes_of(if self.generation.levels_share_a_pitch() {
                0..level
            } else {
                level + 1..self.levels
            }),
            pitch: self.row_bytes(level, self.generation.pitch_alignment()),
        }
    }
}
