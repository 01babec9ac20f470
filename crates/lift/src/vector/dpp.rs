//! Data-parallel primitives: the first source comes from another lane, in a fixed pattern.

use anyhip_ir::{Build, Type, Value};

use crate::{
    step::Step,
    syntax::{List, Modifier},
    wave::Wave,
};

pub struct Dpp {
    /// The lane that each lane reads.
    from: Value,
    /// Where this is false, a lane that is written reads zero.
    readable: Option<Value>,
    fetch_inactive: bool,
    pub written: Value,
}

impl Dpp {
    pub fn of(step: &Step) -> Option<Self> {
        let (control, (from, exists)) =
            step.instruction.modifiers.entries().find_map(|(name, value)| Some((name, pattern(step, name, value)?)))?;
        step.modifier(control);
        let both = |x: Option<Value>, y: Option<Value>| x.zip(y).map(|(x, y)| step.and(x, y)).or(x).or(y);
        let fetch_inactive = step.flag(Modifier::Fi);

        // A row is 16 lanes, and a bank is the same 4 lanes of each row.
        let [rows, banks] = [Modifier::RowMask, Modifier::BankMask].map(|name| step.modifier(name).unwrap_or(15));
        let enabled = (0..step.lanes())
            .fold(0, |bits, lane| bits | u64::from(rows >> (lane / 16) & banks >> (lane / 4 % 4) & 1) << lane);
        let enabled =
            (enabled != step.mask_type().ones()).then(|| step.lane_bit(step.constant(step.mask_type(), enabled)));

        let reads_zero = step.flag(Modifier::BoundCtrl) || control == Modifier::Dpp8;
        let has_source = || both(exists, (!fetch_inactive).then(|| step.is_active(from)));
        let condition = both(enabled, if reads_zero { None } else { has_source() });
        let written = condition.map_or_else(|| step.exec(), |condition| step.and(step.exec(), condition));
        Some(Self { from, readable: exists.filter(|_| reads_zero), fetch_inactive, written })
    }

    pub fn apply(&self, wave: &Wave, value: Value) -> Value {
        let value = wave.shuffle_wide(wave.offered(value, self.fetch_inactive), self.from);
        self.readable.map_or(value, |readable| wave.or_zero(readable, value))
    }
}

/// The lane that each reads, and whether there is one, if the modifier is a DPP control.
fn pattern(b: &Wave, control: Modifier, value: u32) -> Option<(Value, Option<Value>)> {
    let amount = i64::from(value);
    let in_row = |place| (b.within_group(16, place), None);
    let flipped = |bits| (b.xor(b.lane(), b.u32(bits)), None);
    let place = || b.and_with(b.lane(), 15);
    Some(match control {
        Modifier::QuadPerm => (b.permuted(4, |place| List(value).get(place)), None),
        Modifier::Dpp8 => (b.permuted(8, |place| List(value).get(place)), None),
        Modifier::RowShl => (b.plus(b.lane(), amount), Some(b.is_below(b.plus(place(), amount), 16))),
        Modifier::RowShr => (b.plus(b.lane(), -amount), Some(b.le_u(b.u32(value), place()))),
        Modifier::RowRor => in_row(b.and_with(b.plus(b.lane(), -amount), 15)),
        Modifier::RowShare | Modifier::RowNewBcast => in_row(b.u32(value)),
        Modifier::RowXmask => flipped(value),
        Modifier::RowMirror => flipped(15),
        Modifier::RowHalfMirror => flipped(7),
        // The last lane of a row goes to the next row, or lane 31 to the upper half of the wave.
        Modifier::RowBcast => (b.plus(b.and_with(b.lane(), (!value).into()), -1), Some(b.lt_u(b.u32(value), b.lane()))),
        Modifier::WaveShl => (b.plus(b.lane(), 1), Some(b.is_below(b.lane(), u64::from(b.lanes()) - 1))),
        Modifier::WaveShr => (b.plus(b.lane(), -1), Some(b.is_nonzero(b.lane()))),
        Modifier::WaveRol => (b.plus(b.lane(), 1), None),
        Modifier::WaveRor => (b.plus(b.lane(), -1), None),
        _ => return None,
    })
}

impl Wave {
    /// What other lanes can read of a register. Hiding inactive lanes at the source lets their old contents die.
    pub fn offered(&self, x: Value, fetch_inactive: bool) -> Value {
        if fetch_inactive { x } else { self.or_zero(self.exec(), x) }
    }

    /// The lane at `place` in this lane's aligned group of `size`.
    pub fn within_group(&self, size: u32, place: Value) -> Value {
        if size == self.lanes() { place } else { self.or(self.and_with(self.lane(), (!(size - 1)).into()), place) }
    }

    /// The lane that each reads, if in every group of `size`, up to 16, a place reads the one that `source` gives.
    pub fn permuted(&self, size: u32, source: impl Fn(usize) -> u32) -> Value {
        let sources: Vec<_> = (0..size as usize).map(|place| source(place) % size).collect();
        if sources.iter().zip(0..).all(|(&from, place)| from == place ^ sources[0]) {
            return self.xor(self.lane(), self.u32(sources[0]));
        }
        if sources.iter().all(|&from| from == sources[0]) {
            return self.within_group(size, self.u32(sources[0]));
        }
        let nibbles = sources.iter().rev().fold(0, |nibbles, &from| nibbles << 4 | u64::from(from));
        self.looked_up(size, if size <= 8 { self.u32(nibbles as u32) } else { self.u64(nibbles) })
    }

    /// As [`Self::permuted`], with four bits for each place in an integer.
    pub fn looked_up(&self, size: u32, nibbles: Value) -> Value {
        let offset = self.shl_by(self.and_with(self.lane(), (size - 1).into()), 2);
        let shifted = self.shr_u(nibbles, self.zero_extend(self.ty(nibbles), offset));
        self.within_group(size, self.and_with(self.resize(Type::B32, shifted), 15))
    }
}
