use std::panic::catch_unwind;

use super::TARGETS;

const ROUNDS: u64 = 4000;

fn mutate(bytes: &mut Vec<u8>, random: &mut fastrand::Rng) {
    // Headers and tables are at the two ends.
    let distance = random.usize(..bytes.len()) >> random.u32(..8);
    let at = if random.bool() { distance } else { bytes.len() - 1 - distance };
    let edges = [0, 1, u64::MAX, i64::MAX as u64, u32::MAX.into(), 1 << 31, 1 << 33, bytes.len() as u64];
    match random.u32(..8) {
        0 => bytes.truncate(at + 1),
        1..4 => bytes[at] = random.u8(..),
        4 => bytes[at] ^= 1 << random.u32(..8),
        _ => {
            let value = edges[random.usize(..edges.len())].to_le_bytes();
            bytes[at & !3..].iter_mut().zip(&value[..1 << random.u32(1..4)]).for_each(|(byte, new)| *byte = *new);
        }
    }
}

#[test]
fn seeds_are_accepted_and_mutated_ones_never_panic() {
    for target in TARGETS {
        let (name, seeds) = (target.name, (target.seeds)().unwrap());
        let accepts = |input: &[u8]| (target.run)(input, &seeds[0]);
        // A first seed may be only what the others are put in.
        assert!(seeds[1..].iter().all(|seed| accepts(seed)), "{name}");
        let accepted = (0..ROUNDS).filter(|&round| {
            let mut random = fastrand::Rng::with_seed(round);
            let mut input = seeds[random.usize(..seeds.len())].clone();
            (0..random.u32(1..4)).for_each(|_| mutate(&mut input, &mut random));
            catch_unwind(|| accepts(&input)).unwrap_or_else(|_| panic!("round {round} of {name} panics"))
        });
        assert!((1..ROUNDS as usize).contains(&accepted.count()), "{name}");
    }
}
