//! Takes `dist/` to users: as a tarball, as a Debian package, or straight into a prefix.

use std::{
    env::{self, consts::ARCH},
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Command,
};

use anyhip_toolchain::{
    paths,
    process::{CommandExt, find_program},
};
use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::{Profile, Purpose, dist, setup};

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// Below a prefix. The loader does not search here, so a system's own HIP runtime stays in use outside `anyhip run`.
const HOME: &str = "lib/anyhip";
const DOCUMENTS: [&str; 6] = ["README.md", "CHANGELOG.md", "LICENSE-APACHE", "LICENSE-MIT", "docs", "examples"];

#[derive(clap::Args)]
pub struct InstallOptions {
    /// The folder whose bin, lib and share get the files [default: ~/.local, or /usr/local for root]
    #[arg(long, value_name = "FOLDER")]
    prefix: Option<PathBuf>,
    #[command(flatten)]
    profile: Profile,
}

pub fn install(options: &InstallOptions) -> Result<()> {
    let in_home = |path: &Path| Some(env::home_dir()?.join(path));
    let prefix = match &options.prefix {
        // A shell leaves the `~` of `--prefix=~/x` alone.
        Some(prefix) => prefix.strip_prefix("~").map_or_else(|_| std::path::absolute(prefix).ok(), in_home),
        None if setup::is_root() => Some("/usr/local".into()),
        None => in_home(".local".as_ref()),
    };
    let prefix = prefix.context("name a folder with --prefix")?;
    let bin = prefix.join("bin");
    fs::create_dir_all(&bin).with_context(|| format!("cannot create {bin:?}; name another folder with --prefix"))?;
    setup::run(Purpose::Build)?;
    dist::build(options.profile, &paths::dist())?;
    lay_out(&prefix, "site-functions")?;
    println!("Installed {}", bin.join("anyhip").display());
    if !env::split_paths(&env::var_os("PATH").unwrap_or_default()).any(|folder| folder == bin) {
        println!("Add {} to your PATH.", bin.display());
    }
    Ok(())
}

pub fn write_archives() -> Result<()> {
    let folder = paths::target().join("packages");
    fs::create_dir_all(&folder)?;
    println!("Wrote {}", tarball(&folder)?.display());
    match find_program("dpkg-deb") {
        Some(_) => println!("Wrote {}", debian_package(&folder, "gzip")?.display()),
        None => println!("There is no dpkg-deb, so no .deb was made."),
    }
    Ok(())
}

/// A program that has the old files mapped keeps running.
fn copy(from: impl IntoIterator<Item = PathBuf>, into: &Path) -> Result<()> {
    fs::create_dir_all(into).with_context(|| format!("cannot create {into:?}"))?;
    Command::new("cp").args(["-RP", "--remove-destination"]).args(from).arg(into).check()
}

fn copy_dist(into: &Path) -> Result<()> {
    copy(["bin", "lib"].map(|folder| paths::dist().join(folder)), into)
}

/// Zsh looks in one folder for a distribution's completions and in another for everyone else's.
fn write_share(prefix: &Path, zsh_folder: &str) -> Result<()> {
    let share = prefix.join("share");
    for (shell, folder, file) in [
        ("bash", share.join("bash-completion/completions"), "anyhip"),
        ("fish", share.join("fish/vendor_completions.d"), "anyhip.fish"),
        ("zsh", share.join("zsh").join(zsh_folder), "_anyhip"),
    ] {
        let script = Command::new(paths::command()).args(["completions", shell]).text()?;
        let written = fs::create_dir_all(&folder).and_then(|()| fs::write(folder.join(file), script));
        written.with_context(|| format!("cannot write to {folder:?}"))?;
    }
    copy(DOCUMENTS.map(|name| paths::root().join(name)), &share.join("doc/anyhip"))
}

fn lay_out(prefix: &Path, zsh_folder: &str) -> Result<()> {
    copy_dist(&prefix.join(HOME))?;
    write_share(prefix, zsh_folder)?;
    let command = prefix.join("bin/anyhip");
    fs::create_dir_all(prefix.join("bin"))?;
    fs::remove_file(&command).ok();
    symlink(format!("../{HOME}/bin/anyhip"), &command).with_context(|| format!("cannot make {command:?}"))
}

/// Whatever the builder's umask, every user can run what is packaged.
fn open_to_all(stage: &Path) -> Result<()> {
    Command::new("chmod").args(["-R", "u+w,go=rX,a-s"]).arg(stage).check()
}

fn tarball(folder: &Path) -> Result<PathBuf> {
    let (stage, name) = (TempDir::new_in(folder)?, format!("anyhip-{VERSION}"));
    let top = stage.path().join(&name);
    copy_dist(&top).and_then(|()| write_share(&top, "site-functions")).and_then(|()| open_to_all(&top))?;
    let archive = folder.join(format!("{name}-{ARCH}-linux.tar.gz"));
    let mut tar = Command::new("tar");
    tar.args(["--create", "--gzip", "--sort=name", "--owner=0", "--group=0", "--file"]).arg(&archive);
    tar.arg("--directory").arg(stage.path()).arg(name).check().map(|()| archive)
}

fn debian_package(folder: &Path, compression: &str) -> Result<PathBuf> {
    let stage = TempDir::new_in(folder)?;
    lay_out(&stage.path().join("usr"), "vendor-completions")?;
    let word = |command: &mut Command, index| -> Result<String> {
        Ok(command.text()?.split_whitespace().nth(index).with_context(|| format!("{command:?} said nothing"))?.into())
    };
    let architecture = word(Command::new("dpkg").arg("--print-architecture"), 0)?;
    let glibc = word(Command::new("getconf").arg("GNU_LIBC_VERSION"), 1)?;
    let kib = word(Command::new("du").arg("-sk").arg(stage.path()), 0)?;
    let control = format!(
        "Package: anyhip\nVersion: {VERSION}\nArchitecture: {architecture}\nMaintainer: The anyhip developers\n\
         Section: devel\nPriority: optional\nInstalled-Size: {kib}\n\
         Depends: libc6 (>= {glibc}), libgcc-s1, libstdc++6, libzstd1, zlib1g\n\
         Description: run programs built for AMD GPUs on any CPU and on NVIDIA GPUs\n \
         A HIP runtime that translates the AMD machine code in an unmodified program.\n"
    );
    fs::create_dir(stage.path().join("DEBIAN"))
        .and_then(|()| fs::write(stage.path().join("DEBIAN/control"), control))?;
    open_to_all(stage.path())?;
    let package = folder.join(format!("anyhip_{VERSION}_{architecture}.deb"));
    let mut build = Command::new("dpkg-deb");
    build.args(["--root-owner-group", &format!("-Z{compression}"), "-z6", "--build"]).arg(stage.path()).arg(&package);
    build.text().map(|_| package)
}

#[cfg(test)]
mod tests {
    use anyhip_toolchain::{Build, Engine, Run};

    use super::*;

    #[test]
    fn what_is_installed_runs_a_program_from_anywhere() -> Result<()> {
        let folder = TempDir::new()?;
        let prefix = folder.path().join("a folder/usr");
        fs::create_dir_all(&prefix)?;
        if find_program("dpkg-deb").is_some() {
            let package = debian_package(folder.path(), "none")?;
            Command::new("dpkg-deb").arg("--extract").arg(package).arg(prefix.join("..")).check()?;
        }
        // This is an upgrade, where there was a package.
        lay_out(&prefix, "site-functions")?;
        let run = Run::new(prefix.join("bin/anyhip"), Engine::Tiered).env("LD_LIBRARY_PATH", "").args(["run", "--"]);
        run.args([Build::file("examples/vector_add.hip").program()?]).launches()?;
        assert!(fs::read_to_string(prefix.join("share/bash-completion/completions/anyhip"))?.contains("inspect"));
        Ok(())
    }
}
