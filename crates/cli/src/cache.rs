//! `anyhip cache`.

use std::{io::Write, process::ExitCode};

use anyhip_codegen::cache::{Cache, MAX_BYTES};
use anyhip_device::Settings;
use anyhow::{Context, Result, ensure};
use indicatif::BinaryBytes;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Action {
    /// Print its folder and size
    Show,
    /// Remove every compiled kernel
    Clear,
}

pub fn open(settings: &Settings) -> Result<Cache> {
    let cache = Cache::new(settings.cache_dir.as_deref());
    ensure!(cache.folder().is_some(), "there is no home folder for the cache; set ANYHIP_CACHE_DIR");
    Ok(cache)
}

pub fn describe(cache: &Cache) -> String {
    let (usage, folder) = (cache.usage(), cache.folder().unwrap_or("".as_ref()).display());
    format!("{folder}: {} entries, {} of {}", usage.entries, BinaryBytes(usage.bytes), BinaryBytes(MAX_BYTES))
}

pub fn run(action: Action, out: &mut impl Write) -> Result<ExitCode> {
    let cache = open(&Settings::from_environment()?)?;
    if action == Action::Clear {
        cache.clear().with_context(|| format!("cannot clear {}", describe(&cache)))?;
    }
    writeln!(out, "{}", describe(&cache))?;
    Ok(ExitCode::SUCCESS)
}
