//! Choosing the GPU that the devices claim to be.

use std::cmp::Reverse;

use anyhip_code_object::{Processor, Target};

const PREFERRED: Processor = Processor::Gfx1100;

/// Given the targets of each of the program's bundles, gives the GPU that runs the most bundles. Among equals wave32
/// wins, since it translates best, then the family and the processor that are best tested.
pub fn choose(bundles: &[Vec<Target>], xnack: bool) -> Target {
    let candidates = bundles.iter().flatten().map(|&code| code.complete(xnack));
    let rank = |device: &Target| {
        let processor = device.processor;
        (
            bundles.iter().filter(|targets| targets.iter().any(|code| code.runs_on(*device))).count(),
            processor.default_wave_size() == 32,
            processor.family() == PREFERRED.family(),
            processor.family().generation(),
            processor.family().has_unified_accumulators(),
            device.xnack.is_none_or(|on| on == xnack),
            Reverse(processor),
        )
    };
    candidates.max_by_key(rank).unwrap_or(PREFERRED.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_choice_follows_the_programs_code() {
        for (bundles, expected) in [
            (&[][..], "gfx1100"),
            (&["gfx900 gfx90a gfx1030 gfx1102 gfx1100 gfx1101 gfx1201"], "gfx1100"),
            (&["gfx90a gfx1030"], "gfx1030"),
            (&["gfx11-generic gfx9-generic"], "gfx1100"),
            (&["gfx11-generic", "gfx1102"], "gfx1102"),
            (&["gfx90a gfx1100", "gfx90a"], "gfx90a:sramecc+:xnack-"),
            (&["gfx90a:xnack- gfx90a:xnack+ gfx906"], "gfx90a:sramecc+:xnack-"),
            (&["gfx942:xnack+"], "gfx942:sramecc+:xnack+"),
        ] {
            let parse = |names: &&str| names.split(' ').map(|name| name.parse().unwrap()).collect();
            assert_eq!(choose(&bundles.iter().map(parse).collect::<Vec<_>>(), false).to_string(), expected);
        }
    }
}
