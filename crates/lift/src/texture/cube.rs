//! From a direction to a face of a cube and a place on it.

use anyhip_ir::{Build, FloatCondition, Value};

use crate::{table::Table, wave::Wave};

pub fn define(table: &mut Table) {
    table.formula("v_cubeid_f32", |b, axes| by_face(b, axes, [0.0, 1.0, 2.0, 3.0, 4.0, 5.0].map(|face| b.f32(face))));
    table.formula("v_cubesc_f32", |b, axes @ [x, _, z]| by_face(b, axes, [b.fneg(z), z, x, x, x, b.fneg(x)]));
    table.formula("v_cubetc_f32", |b, axes @ [_, y, z]| {
        let down = b.fneg(y);
        by_face(b, axes, [down, down, z, b.fneg(z), down, down])
    });
    table.formula("v_cubema_f32", |b, axes @ [x, y, z]| b.fmul(by_face(b, axes, [x, x, y, y, z, z]), b.f32(2.0)));
}

/// Faces are in the order +x, -x, +y, -y, +z, -z, and a later axis wins a tie.
fn by_face(b: &Wave, axes: [Value; 3], faces: [Value; 6]) -> Value {
    let at_least = |one: usize, other: usize| {
        b.fcompare(FloatCondition::GREATER.or(FloatCondition::EQUAL), b.fabs(axes[one]), b.fabs(axes[other]))
    };
    let along = |axis: usize| b.select(b.less(axes[axis], b.u32(0)), faces[2 * axis + 1], faces[2 * axis]);
    b.select(b.and(at_least(2, 0), at_least(2, 1)), along(2), b.select(at_least(1, 0), along(1), along(0)))
}

/// The place on a face from 0 to 1, and the slice, given a sample's coordinates and its `8 * cube + face`.
///
/// The hardware's coordinates run from 1 to 2. HIP's device library gives them from 0 to 1, and divides by the major
/// axis with its sign, which turns the negative faces half way round.
pub fn on_face(b: &Wave, place: [Value; 2], face: Value) -> ([Value; 2], Value) {
    let is_hips = b.less(b.fadd(place[0], place[1]), b.f32(2.0 + 1.0 / 65536.0));
    let is_turned = b.is_nonzero(b.and_with(face, 1));
    let unit = |x| b.select(is_hips, b.select(is_turned, b.fsub(b.f32(1.0), x), x), b.fsub(x, b.f32(1.0)));
    (place.map(unit), b.sub(face, b.shl_by(b.shr_by(face, 3), 1)))
}
