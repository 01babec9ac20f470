//! What the checker finds in a run of a suite.

use std::{collections::BTreeSet, fs, path::Path};

use anyhow::Result;
use serde_json::Value;

const SHOWN_CHARACTERS: usize = 160;

/// Empties the journal that the programs add their findings to.
pub fn start(journal: &Path) -> Result<()> {
    journal.parent().map(fs::create_dir_all).transpose()?;
    Ok(fs::write(journal, "")?)
}

pub fn list(journal: &Path) -> Result<()> {
    let text = fs::read_to_string(journal)?;
    let entries = text.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let keys: BTreeSet<String> = entries.filter_map(|entry| Some(entry["key"].as_str()?.into())).collect();
    keys.iter().for_each(|key| println!("{key:.SHOWN_CHARACTERS$}"));
    println!("{} findings in the cases that ran now, each in full in {}", keys.len(), journal.display());
    Ok(())
}
