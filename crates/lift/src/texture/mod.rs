//! What the texture unit does: formatted accesses to buffers, and loading, storing and sampling images.
//!
//! Descriptors are known only when the kernel runs, but they are uniform. So each instruction becomes one copy of the
//! general code, whose branches the whole wave takes, and a filter is a loop that goes round once for a single texel.

mod cube;
mod formatted;
mod image;
mod instructions;
mod sampler;
mod texel;

use anyhip_ir::{Build, Type, Value};
use anyhip_texture::{Field, Generation};

use crate::{error::Result, step::Step, table::Table, wave::Wave};

pub fn define(table: &mut Table) {
    cube::define(table);
    formatted::define(table);
    instructions::define(table);
}

impl Table {
    /// The texture unit's arithmetic does not follow the wave's float modes.
    fn in_texture_unit(&mut self, names: &str, meaning: impl Fn(&Step) -> Result<()> + Send + Sync + 'static) {
        self.define(names, move |step| {
            let mode = step.mode.replace(step.mode.get().with_default_rounding());
            let result = meaning(step);
            step.mode.set(mode);
            result
        });
    }
}

impl Wave {
    pub fn generation(&self) -> Generation {
        Generation(self.family.generation())
    }

    /// A `B64` if the field has more than 32 bits.
    pub fn descriptor_field(&self, words: &[Value], Field { first, bits }: Field) -> Value {
        let (word, offset) = (first as usize / 32, first % 32);
        match offset + bits {
            ..=32 => self.field(words[word], offset, bits),
            _ if bits > 32 => self.pack(words[word], self.field(words[word + 1], 0, bits - 32)),
            end => self.or(
                self.shr_by(words[word], offset),
                self.shl_by(self.field(words[word + 1], 0, end - 32), 32 - offset),
            ),
        }
    }

    /// The entry of a table of constants that have `bits` each, at a `B32` index. Past the end it gives any bits.
    fn look_up(&self, entries: impl IntoIterator<Item = u32>, bits: u32, index: Value) -> Value {
        let (entries, per_row) = (Vec::from_iter(entries), 64 / bits);
        let row = |row: &[u32]| self.u64(row.iter().rfold(0, |row, &entry| row << bits | u64::from(entry)));
        let rows: Vec<_> = entries.chunks(per_row as usize).map(row).collect();
        let place = self.zero_extend(Type::B64, self.shl_by(index, bits.ilog2()));
        self.field(self.low(self.shr_u(self.pick(&rows, self.shr_by(index, per_row.ilog2())), place)), 0, bits)
    }

    /// Whether a `B32` below 32 is one of these.
    fn is_among(&self, x: Value, codes: impl IntoIterator<Item = u32>) -> Value {
        self.bit_at(self.u32(codes.into_iter().map(|code| 1 << code).sum()), x)
    }

    fn f32(&self, value: f64) -> Value {
        self.float(Type::B32, value)
    }
}
