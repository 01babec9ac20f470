//! A seeded choice among a suite's cases.

use std::hash::{DefaultHasher, Hash, Hasher};

const SLOTS: u64 = 1_000_000;

#[derive(Clone, Copy, clap::Args)]
pub struct Sample {
    /// Run about this percentage of each program's cases
    #[arg(long = "sample", value_name = "PERCENT", default_value = "100", value_parser = parse_percentage)]
    slots: u64,
    /// Chooses the sample
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

fn parse_percentage(text: &str) -> Result<u64, &'static str> {
    let percent = text.trim().trim_end_matches('%').parse().ok().filter(|it| (0.0..=100.0).contains(it));
    percent.map(|it: f64| (it / 100.0 * SLOTS as f64).round() as u64).ok_or("give a number from 0 to 100")
}

impl Sample {
    #[cfg(test)]
    pub fn new(percent: &str, seed: u64) -> Self {
        Self { slots: parse_percentage(percent).unwrap(), seed }
    }

    pub fn is_whole(self) -> bool {
        self.slots == SLOTS
    }

    /// A case's fate depends only on the case and the seed, so a larger sample holds a smaller one.
    pub fn holds(self, case: impl Hash) -> bool {
        let mut hasher = DefaultHasher::new();
        (self.seed, case).hash(&mut hasher);
        hasher.finish() % SLOTS < self.slots
    }

    /// For a file's name.
    pub fn label(self) -> String {
        format!("{}-per-million-seed-{}", self.slots, self.seed)
    }
}
