//! The texture unit. Each wave has a descriptor of its own, made from a seed that the model finds in a scalar operand.

mod buffer;
mod format;
mod image;
mod picture;

use fastrand::Rng;

use crate::harness::{Cases, Wave};

pub fn table(cases: &mut Cases) {
    if !cases.target.flushes {
        buffer::table(cases);
        image::table(cases);
    }
}

fn seed(wave: &Wave, operand: usize) -> Rng {
    Rng::with_seed(wave.get(operand, 0) as u64)
}

/// Sets a scalar operand from fields, each a first bit and a value.
fn set_fields(wave: &mut Wave, operand: usize, fields: &[(usize, usize)]) {
    for word in 0..wave.operand(operand).ty.words() {
        let near = fields.iter().filter(|(first, _)| (word.saturating_sub(1)..=word).contains(&(first / 32)));
        let bits: u128 = near.map(|&(first, value)| (value as u128) << (first + 32 - 32 * word) >> 32).sum();
        wave.set_element(operand, 0, word, bits);
    }
}
