//! Conversions of `f16` with no branch or call, so that a loop over them is vectorised. The `half` crate's are not.

/// What an `f32`'s exponent field has over an `f16`'s.
const REBIAS: u32 = (127 - 15) << 23;
/// The bits of an `f32`'s fraction that an `f16` lacks.
const DROPPED: u32 = 13;
const INFINITY: u32 = 0x7c00;
const QUIET: u32 = 0x200;
const LEAST_NORMAL: u32 = 0x400;

/// Exact. A NaN becomes quiet.
#[inline(always)]
pub fn widen(bits: u16) -> f32 {
    let (sign, magnitude) = (u32::from(bits & 0x8000) << 16, u32::from(bits & 0x7fff));
    let denormal = (magnitude as i32 as f32 / (1 << 24) as f32).to_bits();
    let quiet = if magnitude > INFINITY { QUIET } else { 0 };
    let rebias = if magnitude >= INFINITY { 2 * REBIAS } else { REBIAS };
    f32::from_bits(sign | if magnitude < LEAST_NORMAL { denormal } else { ((magnitude | quiet) << DROPPED) + rebias })
}

/// Rounds to nearest even. A NaN becomes quiet.
#[inline(always)]
pub fn narrow(value: f32) -> u16 {
    let (sign, magnitude) = (value.to_bits() >> 16 & 0x8000, value.abs().to_bits());
    // Numbers from a half to one are spaced as denormal `f16` are, so the addition does the rounding.
    let denormal = (value.abs() + 0.5).to_bits().wrapping_sub(0.5f32.to_bits());
    let nudge = (1 << (DROPPED - 1)) - 1 + (magnitude >> DROPPED & 1);
    let normal = (magnitude.wrapping_sub(REBIAS).wrapping_add(nudge) >> DROPPED).min(INFINITY);
    let number = if magnitude < (LEAST_NORMAL << DROPPED) + REBIAS { denormal } else { normal };
    (sign | if value.is_nan() { INFINITY | QUIET | magnitude >> DROPPED & 0x3ff } else { number }) as u16
}

#[cfg(test)]
mod tests {
    use half::f16;

    use super::*;

    #[test]
    fn every_half_widens_as_in_the_half_crate() {
        for bits in 0..=u16::MAX {
            assert_eq!(widen(bits).to_bits(), f16::from_bits(bits).to_f32().to_bits(), "{bits:#x}");
        }
    }

    #[test]
    fn floats_at_and_around_every_tie_narrow_as_in_the_half_crate() {
        for bits in (0..=u32::MAX).step_by(1 << (DROPPED - 1)).flat_map(|tie| [tie.wrapping_sub(1), tie, tie + 1]) {
            assert_eq!(narrow(f32::from_bits(bits)), f16::from_f32(f32::from_bits(bits)).to_bits(), "{bits:#x}");
        }
    }
}
