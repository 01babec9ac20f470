//! Folding findings, printing each when it is first seen, and keeping the journal that the command reads.
//!
//! The journal has a line of JSON for each entry. `{"key", "finding"}` is written at once, so that it outlives a crash.
//! `{"key", "repeats"}` and `{"launches", "suppressed"}` are written at exit.

mod finding;
mod source;
mod stack;

use std::{
    fs::File,
    io::Write,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use serde_json::{Value, json};

pub use self::{
    finding::{Described, Finding, Frame, Kind, Side, WorkItem},
    source::{Sources, plain_name},
    stack::{Stack, set_current_call},
};
use crate::{Checker, memory::History};

/// How often a finding has been seen.
#[derive(Clone, Default)]
pub struct Tally(Arc<AtomicU64>);

impl Tally {
    pub fn count(&self) {
        self.0.fetch_add(1, Relaxed);
    }
}

pub struct Reporter {
    journal: Option<File>,
    /// By key.
    tallies: Mutex<FxHashMap<String, Tally>>,
    suppressed: Tally,
}

impl Reporter {
    pub fn new(journal: Option<&Path>) -> Result<Self, String> {
        let open = |path| {
            File::options().append(true).create(true).open(path).map_err(|it| format!("cannot write {path:?}: {it}"))
        };
        Ok(Self { journal: journal.map(open).transpose()?, tallies: Mutex::default(), suppressed: Tally::default() })
    }

    /// One write, since other processes add to the same file.
    fn note(&self, entry: &Value) {
        if let Some(Err(error)) = self.journal.as_ref().map(|mut file| file.write_all(format!("{entry}\n").as_bytes()))
        {
            eprintln!("anyhip: cannot record a finding: {error}");
        }
    }

    pub fn finish(&self, launches: u64) {
        for (key, Tally(count)) in self.tallies.lock().iter() {
            self.note(&json!({ "key": key, "repeats": count.load(Relaxed).saturating_sub(1) }));
        }
        self.note(&json!({ "launches": launches, "suppressed": self.suppressed.0.load(Relaxed) }));
    }
}

impl Checker {
    /// Gives where to count it, and those like it.
    pub(crate) fn report(&self, finding: Finding) -> Tally {
        let reporter = &self.reporter;
        if self.options.suppresses(&finding) {
            return reporter.suppressed.clone();
        }
        let announce = |key: &String| {
            _ = std::io::stderr().write_all(finding.to_string().as_bytes());
            reporter.note(&json!({ "key": key, "finding": finding.json() }));
            Tally::default()
        };
        reporter.tallies.lock().entry(finding.key()).or_insert_with_key(announce).clone()
    }

    pub(crate) fn describe(&self, History { allocation, made, freed }: &History) -> Described {
        let side = |stack| Side::of_host(self, stack);
        Described { allocation: *allocation, made: side(made), freed: freed.as_ref().map(side) }
    }
}
