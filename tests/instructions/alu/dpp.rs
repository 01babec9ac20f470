//! Data-parallel primitives: a first source that comes from another lane.

use anyhip_tests::module::Target;
use fastrand::Rng;

use crate::harness::Wave;

type Route = fn(lane: usize, parameter: usize) -> Option<usize>;

fn in_row(lane: usize, place: Option<usize>) -> Option<usize> {
    place.filter(|&place| place < 16).map(|place| lane & !15 | place)
}

/// A name, the largest parameter, and the lane that each lane reads.
const CONTROLS: [(&str, usize, Route); 16] = [
    ("quad_perm", 255, |lane, n| Some(lane & !3 | n >> (lane % 4 * 2) & 3)),
    ("dpp8", 0xff_ffff, |lane, n| Some(lane & !7 | n >> (lane % 8 * 3) & 7)),
    ("row_shl", 15, |lane, n| in_row(lane, Some(lane % 16 + n))),
    ("row_shr", 15, |lane, n| in_row(lane, (lane % 16).checked_sub(n))),
    ("row_ror", 15, |lane, n| in_row(lane, Some((lane + 16 - n) % 16))),
    ("row_mirror", 0, |lane, _| Some(lane ^ 15)),
    ("row_half_mirror", 0, |lane, _| Some(lane ^ 7)),
    ("row_share", 15, |lane, n| in_row(lane, Some(n))),
    ("row_xmask", 15, |lane, n| Some(lane ^ n)),
    ("row_newbcast", 15, |lane, n| in_row(lane, Some(n))),
    ("wave_shl", 1, |lane, _| (lane < 63).then_some(lane + 1)),
    ("wave_shr", 1, |lane, _| lane.checked_sub(1)),
    ("wave_rol", 1, |lane, _| Some((lane + 1) % 64)),
    ("wave_ror", 1, |lane, _| Some((lane + 63) % 64)),
    ("row_bcast:15", 0, |lane, _| (lane & !15).checked_sub(1)),
    ("row_bcast:31", 0, |lane, _| (lane >= 32).then_some(31)),
];

#[derive(Clone, Copy)]
pub struct Dpp {
    control: usize,
    parameter: usize,
    rows: u8,
    banks: u8,
    /// A lane with no source reads zero, where otherwise it is left alone.
    bound: bool,
    fetches_inactive: bool,
}

impl Dpp {
    pub const CONTROLS: usize = CONTROLS.len();

    /// `total` asks for one that writes every active lane.
    pub fn generate(control: usize, total: bool, target: Target, random: &mut Rng) -> Self {
        let (name, largest, _) = CONTROLS[control];
        let total = total || name == "dpp8";
        let mut mask = || if total || random.bool() { 15 } else { random.u8(1..15) };
        let (rows, banks) = (mask(), mask());
        let rows = if target.lanes == 32 && rows & 3 == 0 { rows | rows >> 2 } else { rows };
        // The manuals do not say what a broadcast does to the rows before its source.
        let rows =
            rows & [("row_bcast:15", 14), ("row_bcast:31", 12)].iter().find(|it| it.0 == name).map_or(15, |it| it.1);
        let fetches_inactive = target.generation() >= 10 && random.u8(..3) == 0;
        let parameter = random.usize(largest.min(1)..=largest);
        Self { control, parameter, rows, banks, bound: total || random.bool(), fetches_inactive }
    }

    pub fn text(self) -> String {
        let Self { parameter, rows, banks, .. } = self;
        let (name, largest, _) = CONTROLS[self.control];
        let fields =
            |width: usize| (0..1 << width).map(|place| parameter >> (place * width) & ((1 << width) - 1)).collect();
        let fetch = if self.fetches_inactive { " fi:1" } else { "" };
        let (quad, eight): (Vec<_>, Vec<_>) = (fields(2), fields(3));
        let control = match name {
            "dpp8" => return format!(" dpp8:{eight:?}{fetch}"),
            "quad_perm" => format!("{name}:{quad:?}"),
            _ if largest == 0 => name.into(),
            _ => format!("{name}:{parameter}"),
        };
        format!(" {control} row_mask:{rows} bank_mask:{banks}{}{fetch}", if self.bound { " bound_ctrl:1" } else { "" })
    }

    /// What the lane reads from the operand, or `None` if it sits the instruction out.
    pub fn fetch(self, wave: &Wave, operand: usize, lane: usize) -> Option<u128> {
        let source = CONTROLS[self.control].2(lane, self.parameter);
        let source = source.filter(|&source| self.fetches_inactive || wave.is_active(source));
        let enabled = self.rows >> (lane / 16) & self.banks >> (lane / 4 % 4) & 1 == 1;
        source.map(|source| wave.get(operand, source)).or(self.bound.then_some(0)).filter(|_| enabled)
    }
}
