//! Matrix products, `D = A * B + C`, with the matrices spread over a wave's lanes.
//!
//! A lane holds part of a row of A, part of a column of B, and some elements of that column of C and D, which are its
//! outputs. The lanes form groups, each with a slice of the inner dimension. Within a group come the separate products,
//! or blocks, and within a block its rows or columns. A band is as many lanes as a matrix has columns.

use crate::{Build, Input, Type, Value, WaveSize};

/// What A or B is made of. Narrow elements lie side by side in words.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Factor {
    I8,
    U8,
    F16,
    BF16,
    F32,
    F64,
}

impl Factor {
    pub const fn bits(self) -> u32 {
        match self {
            Factor::I8 | Factor::U8 => 8,
            Factor::F16 | Factor::BF16 => 16,
            Factor::F32 => 32,
            Factor::F64 => 64,
        }
    }
}

/// Which rows of D each band holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Layout {
    /// The bands take rows in turn, and each must have its own copy of A and B.
    Mirrored,
    /// Each band has adjacent rows.
    Adjacent,
    /// The bands take four rows in turn, or one if they are of `f64`.
    Striped,
}

/// C and D are `i32`, `f32` or `f64`, as the factors are integers, narrower floats or `f64`. Floats are summed along
/// the inner dimension, in order, by fused multiply-adds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Product {
    pub layout: Layout,
    /// The rows of A and D, and the columns of B and D.
    pub size: u8,
    /// The inner dimension.
    pub depth: u8,
    pub groups: u8,
    pub blocks: u8,
    /// Of one width.
    pub factors: [Factor; 2],
}

/// A back end with matrix instructions of its own keeps C and D in tiles: in some order, over the wave's lanes and
/// outputs, that depends only on the size and the layout.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Stage {
    /// `[A's words, B's words, C's words]`: D's words.
    Whole,
    /// `[C's words]`: the same, in tiles.
    Tile,
    /// As `Whole`, with C and D in tiles.
    Tiled,
    /// Undoes `Tile`.
    Untile,
    /// `[words of A or B, in fragments]`: the same, as a product takes them, and only a product may use them. In
    /// fragments, four neighbouring lanes have a quarter each of some adjacent rows, and each eight such groups have
    /// all rows: in a wave64, the first and the second half of those that each group stands for.
    Spread,
}

impl Product {
    pub fn is_integer(self) -> bool {
        self.factors[0].bits() == 8
    }

    /// Of C and D.
    pub fn sum_type(self) -> Type {
        if self.factors[0] == Factor::F64 { Type::B64 } else { Type::B32 }
    }

    /// How many elements of A, and of B, a lane holds.
    pub fn items(self) -> u32 {
        u32::from(self.depth / self.groups)
    }

    pub fn factor_words(self) -> usize {
        (self.items() * self.factors[0].bits() / 32) as usize
    }

    /// The inner dimension, counted in words.
    pub fn depth_words(self) -> u32 {
        self.factor_words() as u32 * u32::from(self.groups)
    }

    /// How many words of A, and of B, a lane holds in fragments.
    pub fn fragment_words(self, wave: WaveSize) -> usize {
        (u32::from(self.size) * self.depth_words() / wave.lanes()) as usize
    }

    pub fn outputs(self, wave: WaveSize) -> u32 {
        u32::from(self.size).pow(2) * u32::from(self.blocks) / wave.lanes()
    }

    pub fn sum_words(self, wave: WaveSize) -> usize {
        (self.outputs(wave) * self.sum_type().bits() / 32) as usize
    }

    pub fn bands(self, wave: WaveSize) -> u32 {
        wave.lanes() / u32::from(self.size)
    }

    /// The lanes from one group to the next.
    pub fn group_lanes(self) -> u32 {
        u32::from(self.size) * u32::from(self.blocks)
    }

    pub(crate) fn is_valid(self, wave: WaveSize) -> bool {
        [self.size, self.depth, self.groups, self.blocks].iter().all(|count| count.is_power_of_two())
            && (self.size == 16 || self.layout == Layout::Striped && matches!(self.size, 4 | 32))
            && self.factors[0].bits() == self.factors[1].bits()
            && self.group_lanes() * u32::from(self.groups) <= wave.lanes()
            && self.factor_words() > 0
            && self.sum_words(wave) > 1
    }

    /// The block and the row of D that a band's output is in. Each bit of those is one bit of these.
    pub fn place(self, wave: WaveSize, output: u32, band: u32) -> (u32, u32) {
        let (bands, per_block) = (self.bands(wave), u32::from(self.size) / self.bands(wave));
        match (self.layout, self.sum_type(), self.size) {
            (Layout::Mirrored, ..) => (band, output * bands + band),
            (Layout::Adjacent, ..) => (0, band % 2 * 8 + band / 2 * 4 + output),
            (Layout::Striped, Type::B64, 4) => (band % 4, band / 4),
            (Layout::Striped, Type::B64, _) => (0, output * bands + band),
            (Layout::Striped, _, 4) => (band, output),
            (Layout::Striped, ..) => (output / per_block, (output % per_block / 4 * bands + band) * 4 + output % 4),
        }
    }

    /// In the first group, the lane with the row of A for a band's output, and that with the first column of B.
    pub fn first_holders(self, wave: WaveSize, output: u32, band: u32) -> [u32; 2] {
        let (block, row) = self.place(wave, output, band);
        [row, 0].map(|line| block * u32::from(self.size) + line)
    }

    /// In the first group, the lane with the row of A, or the column of B, for each lane's output.
    pub fn holder(self, b: &impl Build, factor: usize, output: u32) -> Value {
        let wave = b.function().wave;
        let (lane, shift) = (b.input(Input::Lane), self.size.ilog2());
        let column = b.and(lane, b.u32(if factor == 0 { 0 } else { (1 << shift) - 1 }));
        let with_bit = |sum, bit: u32| {
            let is_set = b.and(b.shr_u(lane, b.u32(shift + bit)), b.u32(1));
            b.or(sum, b.mul(is_set, b.u32(self.first_holders(wave, 0, 1 << bit)[factor])))
        };
        b.or((0..self.bands(wave).ilog2()).fold(column, with_bit), b.u32(self.first_holders(wave, output, 0)[factor]))
    }
}
