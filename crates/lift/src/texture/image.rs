//! An image descriptor, and where it puts each texel. This is [`anyhip_texture::Layout`] in the IR: no image is tiled.

use anyhip_ir::{Build, Type, Value};
use anyhip_texture::{ALIGNMENT, BufferFields, Geometry, ImageFields};
use smallvec::smallvec;

use super::texel::{Location, TexelFormat};
use crate::wave::Wave;

pub struct Image<'a> {
    b: &'a Wave,
    pub format: TexelFormat<'a>,
    pub geometry: Value,
    /// Of the first stored level: texels, rows, and slices or layers.
    size: [Value; 3],
    /// The last level that may be reached, counted from the first that may.
    pub last_level: Value,
    base: Value,
    /// In bytes, or zero if it follows from the width.
    pitch: Value,
    first_layer: Value,
    first_level: Value,
    last_stored_level: Value,
}

pub struct Level {
    pub size: [Value; 3],
    base: Value,
    pitch: Value,
    slice_bytes: Value,
}

impl Wave {
    pub(super) fn geometry_is(&self, code: Value, test: impl Fn(Geometry) -> bool) -> Value {
        self.is_among(code, Geometry::ALL.into_iter().filter(|&it| test(it)).map(|it| it as u32))
    }
}

impl<'a> Image<'a> {
    /// The descriptor of a buffer is a line of texels, whose other fields are zero.
    pub fn new(b: &'a Wave, words: &[Value]) -> Self {
        let (fields, raw) = (b.generation().image_fields(), |field| b.descriptor_field(words, field));
        let is_image = b.is_nonzero(raw(ImageFields::IS_IMAGE));
        let (format, field) = (TexelFormat::of_image(b, words, is_image), |field| b.or_zero(is_image, raw(field)));
        let last_texel =
            b.select(is_image, raw(fields.width), b.plus(b.max_u(raw(BufferFields::RECORDS), b.u32(1)), -1));
        let geometry = field(ImageFields::GEOMETRY);
        let has_slices = b.geometry_is(geometry, Geometry::has_slices);
        let [first_layer, depth] = [fields.first_layer, fields.depth].map(|it| b.or_zero(has_slices, field(it)));
        let has_pitch = match b.generation().levels_share_a_pitch() {
            true => b.bool(true),
            false => b.and(b.not(has_slices), b.is_nonzero(field(fields.pitch))),
        };
        let above = |last, first| b.sub(b.max_u(last, first), first);
        let first_level = field(fields.first_level);
        Self {
            b,
            geometry,
            size: [last_texel, field(fields.height), above(depth, first_layer)].map(|last| b.plus(last, 1)),
            last_level: above(field(fields.last_level), first_level),
            base: b.select(is_image, b.shl_by(raw(ImageFields::BASE), ALIGNMENT.ilog2()), raw(BufferFields::BASE)),
            pitch: b.or_zero(has_pitch, b.mul(b.plus(field(fields.pitch), 1), format.bytes)),
            first_layer,
            first_level,
            last_stored_level: field(fields.last_stored_level),
            format,
        }
    }

    /// `level` is counted from the first that may be reached.
    pub fn size_at(&self, level: Value) -> [Value; 3] {
        let (b, [width, height, depth]) = (self.b, self.size);
        let shrunk = |size| b.max_u(b.shr_u(size, b.add(self.first_level, level)), b.u32(1));
        [
            shrunk(width),
            shrunk(height),
            b.select(b.geometry_is(self.geometry, |it| it.axes() == 3), shrunk(depth), depth),
        ]
    }

    /// The room that a stored level has along an axis.
    fn room(&self, axis: usize, level: Value) -> Value {
        self.b.plus(self.b.shr_u(self.b.plus(self.size[axis], -1), level), 1)
    }

    fn row_bytes(&self, level: Value, alignment: u32) -> Value {
        let (b, spare) = (self.b, alignment - 1);
        if b.generation().levels_share_a_pitch() {
            return self.pitch;
        }
        let aligned = b.and_with(b.plus(b.mul(self.room(0, level), self.format.bytes), spare.into()), (!spare).into());
        b.select(b.is_zero(self.pitch), aligned, self.pitch)
    }

    /// `level` may differ from lane to lane.
    pub fn level(&self, level: Value) -> Level {
        let (b, stored) = (self.b, self.b.add(self.first_level, level));
        let wide = |x| b.zero_extend(Type::B64, x);
        let bytes_of = |level| b.mul(wide(self.row_bytes(level, ALIGNMENT)), wide(self.room(1, level)));
        let among_several = || {
            let [_, offset, total] = b.repeat([b.u32(0), b.u64(0), b.u64(0)], |[other, offset, total]| {
                let is_before =
                    if b.generation().levels_share_a_pitch() { b.lt_u(other, stored) } else { b.lt_u(stored, other) };
                let bytes = bytes_of(other);
                let next = [b.plus(other, 1), b.add(offset, b.or_zero(is_before, bytes)), b.add(total, bytes)];
                (next, b.lt_u(other, self.last_stored_level))
            });
            smallvec![offset, total]
        };
        let found =
            b.either(b.is_zero(self.last_stored_level), || smallvec![b.u64(0), bytes_of(b.u32(0))], among_several);
        Level {
            size: self.size_at(level),
            base: b.add(self.base, found[0]),
            pitch: self.row_bytes(stored, b.generation().pitch_alignment()),
            slice_bytes: found[1],
        }
    }

    /// A texel that is inside the level in the lanes of the mask. With no slice, it is in the first.
    pub fn locate(
        &self,
        level: &Level,
        mask: Value,
        [x, y]: [Value; 2],
        slice: Option<Value>,
        coherent: bool,
    ) -> Location {
        let b = self.b;
        let slice = b.zero_extend(Type::B64, slice.map_or(self.first_layer, |slice| b.add(self.first_layer, slice)));
        let offset = b.add(b.mul(x, self.format.bytes), b.mul(y, level.pitch));
        Location { mask, base: b.add(level.base, b.mul(slice, level.slice_bytes)), offset, coherent }
    }
}
