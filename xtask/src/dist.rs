//! Lays out a relocatable anyhip.

use std::{fs, path::Path};

use anyhip_toolchain::{paths, process::CommandExt};
use anyhow::{Context, Result};

use crate::{cargo, sonames};

/// The library that holds all of the runtime.
pub const RUNTIME: &str = "lib/libanyhip.so";

#[derive(Clone, Copy, Default, clap::Args)]
pub struct Profile {
    /// Use Cargo's dev profile: quick to build, slow to run, with debug assertions
    #[arg(long, global = true)]
    pub dev: bool,
}

pub fn build(profile: Profile, dist: &Path) -> Result<()> {
    if paths::is_packed() {
        return Ok(());
    }
    let packages = ["--package=anyhip-capi", "--package=anyhip-cli", "--package=anyhip-redirect"];
    cargo().arg("build").args(packages).args((!profile.dev).then_some("--release")).check()?;
    let built = paths::target().join(if profile.dev { "debug" } else { "release" });
    install(&built.join("libanyhip.so"), &dist.join(RUNTIME))?;
    install(&built.join("libanyhip_redirect.so"), &dist.join("lib/libanyhip_redirect.so"))?;
    install(&built.join("anyhip"), &dist.join("bin/anyhip"))?;
    sonames::link(&dist.join(RUNTIME))
}

/// Copies by renaming into place, so that a program that has the old file mapped keeps running.
pub fn install(from: &Path, to: &Path) -> Result<()> {
    let unfinished = to.with_added_extension("new");
    (to.parent().map_or(Ok(()), fs::create_dir_all))
        .and_then(|()| fs::copy(from, &unfinished))
        .and_then(|_| fs::rename(&unfinished, to))
        .with_context(|| format!("cannot copy {} to {}", from.display(), to.display()))
}
