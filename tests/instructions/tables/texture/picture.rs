//! A small image with its sampler: their descriptors, where the texels lie, and what a sample gives.

use fastrand::Rng;

use super::{
    format::{Format, Number},
    set_fields,
};
use crate::harness::Wave;

/// No row here is longer than the least pitch.
const PITCH: usize = 256;
const LEVELS: usize = 3;
/// Rows that the levels of a slice have between them, when the first has two or three.
const ROWS: usize = 6;

#[derive(Clone, Copy)]
pub struct Geometry {
    pub name: &'static str,
    code: usize,
    pub axes: usize,
    /// Of a volume, or layers, or faces.
    slices: usize,
}

const fn geometry(name: &'static str, code: usize, axes: usize, slices: usize) -> Geometry {
    Geometry { name, code, axes, slices }
}

pub const GEOMETRIES: [Geometry; 6] = [
    geometry("2D", 9, 2, 1),
    geometry("1D", 8, 1, 1),
    geometry("3D", 10, 3, 2),
    geometry("CUBE", 11, 2, 6),
    geometry("1D_ARRAY", 12, 1, 3),
    geometry("2D_ARRAY", 13, 2, 3),
];

impl Geometry {
    pub fn has_layers(self) -> bool {
        self.axes < 3 && self.slices > 1
    }

    pub fn is_cube(self) -> bool {
        self.slices == 6
    }

    /// The most that a picture takes.
    pub fn bytes(self) -> usize {
        PITCH * ROWS * self.slices
    }
}

#[derive(Clone, Copy)]
pub struct Picture {
    generation: u32,
    geometry: Geometry,
    pub format: Format,
    size: [usize; 3],
    pub levels: usize,
    /// Wrap, mirror, clamp, mirror once and border have the codes 0, 1, 2, 3 and 6.
    modes: [usize; 3],
    pub normalised: bool,
    linear: bool,
    /// None, point or linear.
    pub level_filter: usize,
}

impl Picture {
    /// One that is to be `sampled` has floats and sizes that are powers of two, so that sums are exact.
    pub fn new(generation: u32, geometry: Geometry, sampled: bool, random: &mut Rng) -> Self {
        let formats = std::iter::repeat_with(|| Format::any(random)).find(|it| !sampled || it.number == Number::Float);
        let (width, height) = if sampled { (4, 2) } else { (7, 3) };
        let normalised = geometry.is_cube() || random.bool();
        let modes: &[usize] = if normalised { &[0, 1, 2, 3, 6] } else { &[2, 6] };
        Self {
            generation,
            geometry,
            format: formats.expect("there are formats of floats"),
            size: [width, if geometry.axes > 1 { height } else { 1 }, geometry.slices],
            levels: if normalised { LEVELS } else { 1 },
            modes: [(); 3].map(|()| modes[random.usize(..modes.len())]),
            normalised,
            linear: random.bool(),
            level_filter: random.usize(..3),
        }
    }

    /// All but the base.
    pub fn describe(&self, wave: &mut Wave, image: usize, sampler: usize) {
        let ([width, height, depth], last) = (self.size.map(|size| size - 1), self.levels - 1);
        let (code, pitch) = (self.format.code(self.generation), PITCH / self.format.bytes() - 1);
        let has_pitch = self.generation >= 10 && self.levels == 1 && depth == 0;
        let mut fields = vec![(78, height), (96, self.format.selectors()), (124, self.geometry.code)];
        fields.push((128, if has_pitch { pitch } else { depth }));
        fields.extend(match self.generation {
            9 => {
                vec![(52, code), (58, self.format.number as usize), (64, width), (112, last), (141, pitch), (188, last)]
            }
            10 => vec![(52, code), (62, width), (95, 1), (112, last), (164, last)],
            11 => vec![(48, last), (52, code), (62, width), (112, last)],
            _ => vec![(44, last), (49, code), (62, width), (111, last)],
        });
        set_fields(wave, image, &fields);
        let ([x, y, z], linear) = (self.modes, usize::from(self.linear));
        let most_detail = (if self.generation >= 12 { 45 } else { 44 }, 0xfff);
        let filters = [(84, linear), (86, linear), (90, self.level_filter)];
        let fields = [(0, x), (3, y), (6, z), (15, usize::from(!self.normalised)), most_detail];
        set_fields(wave, sampler, &[&fields[..], &filters].concat());
    }

    pub fn size(&self, level: usize) -> [usize; 3] {
        std::array::from_fn(|axis| (self.size[axis] >> if axis < self.geometry.axes { level } else { 0 }).max(1))
    }

    /// In the wave's memory. Each slice has all its levels, of which gfx9 puts the largest first and the others last.
    pub fn position(&self, level: usize, [x, y, z]: [usize; 3]) -> usize {
        let rows =
            |levels: std::ops::Range<usize>| levels.map(|level| self.size[1].div_ceil(1 << level)).sum::<usize>();
        let before = rows(if self.generation == 9 { 0..level } else { level + 1..self.levels });
        let pitch = match self.generation {
            12.. if self.levels > 1 || self.geometry.slices > 1 => 128,
            _ => PITCH,
        };
        (z * rows(0..self.levels) + before) * PITCH + y * pitch + x * self.format.bytes()
    }

    pub fn texels(&self) -> Vec<(usize, [usize; 3])> {
        let of_level = |level| {
            let [width, height, depth] = self.size(level);
            (0..width * height * depth).map(move |it| (level, [it % width, it / width % height, it / width / height]))
        };
        (0..self.levels).flat_map(of_level).collect()
    }

    /// Outside the picture, all channels are zero.
    pub fn load(&self, wave: &Wave, level: usize, place: Option<[usize; 3]>) -> [f64; 4] {
        self.format.decode(place.map_or(&[0; 16], |place| &wave.memory[self.position(level, place)..]))
    }

    /// The texel along an axis that an index stands for, unless it is the border.
    fn address(&self, axis: usize, index: i64, size: i64) -> Option<usize> {
        let found = match self.modes[axis] {
            0 => index.rem_euclid(size),
            1 => index.rem_euclid(2 * size).min((-1 - index).rem_euclid(2 * size)),
            2 => index.clamp(0, size - 1),
            3 => index.max(-1 - index).min(size - 1),
            _ => index,
        };
        (0..size).contains(&found).then_some(found as usize)
    }

    /// The texels round a point, x first, with their weights.
    pub fn cell(&self, wave: &Wave, level: usize, point: &[f64], layer: usize, linear: bool) -> Vec<([f64; 4], f64)> {
        let corner = |corner: usize| {
            let (mut place, mut weight) = (Some([0, 0, layer]), 1.0);
            for (axis, &x) in point.iter().enumerate() {
                let (size, side) = (self.size(level)[axis], corner >> axis & 1);
                let x = if self.normalised { x * size as f64 } else { x } - if linear { 0.5 } else { 0.0 };
                let index = self.address(axis, x.floor() as i64 + side as i64, size as i64);
                place = place
                    .zip(index)
                    .map(|(place, index)| std::array::from_fn(|it| [place[it], index][usize::from(it == axis)]));
                let fraction = if linear { x - x.floor() } else { 0.0 };
                weight *= [1.0 - fraction, fraction][side];
            }
            (self.load(wave, level, place), weight)
        };
        (0..1 << point.len()).map(corner).collect()
    }

    pub fn sample(&self, wave: &Wave, point: &[f64], layer: usize, detail: f64) -> [f64; 4] {
        let detail = ((detail * 256.0).round() / 256.0).clamp(0.0, (self.levels - 1) as f64);
        let detail = [0.0, (detail + 0.5).floor(), detail][self.level_filter];
        let mut sums = [0.0; 4];
        for (level, share) in [(detail.floor(), 1.0 - detail.fract()), (detail.ceil(), detail.fract())] {
            for (texel, weight) in self.cell(wave, level as usize, point, layer, self.linear) {
                sums = std::array::from_fn(|index| sums[index] + share * weight * texel[index]);
            }
        }
        sums
    }
}
