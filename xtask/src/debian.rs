//! Unpacks packages of a newer Debian into a folder. It has an apt state of its own, so it needs no root and leaves
//! the system alone.

use std::{fs, path::Path, process::Command};

use anyhip_toolchain::process::CommandExt;
use anyhow::{Context, Result};

/// The release that has HIP 6.
pub const RELEASE: &str = "forky";

pub struct Apt<'a> {
    scratch: &'a Path,
}

impl<'a> Apt<'a> {
    /// Reads the package lists of [`RELEASE`], and of `fallbacks` for what that lacks, from this machine's mirror.
    pub fn new(scratch: &'a Path, fallbacks: &[&str]) -> Result<Self> {
        Self::of(scratch, &[&[RELEASE], fallbacks].concat())
    }

    pub fn of(scratch: &'a Path, releases: &[&str]) -> Result<Self> {
        let (keyring, mirror) = ("/usr/share/keyrings/debian-archive-keyring.gpg", mirror()?);
        let source = |release| format!("deb [signed-by={keyring}] {mirror} {release} main\n");
        fs::write(scratch.join("sources.list"), releases.iter().map(source).collect::<String>())?;
        fs::write(scratch.join("status"), "")?;
        fs::create_dir_all(scratch.join("lists/partial"))?;
        fs::create_dir_all(scratch.join("archives/partial"))?;
        let apt = Self { scratch };
        apt.command().arg("update").text()?;
        Ok(apt)
    }

    fn command(&self) -> Command {
        let mut command = Command::new("apt-get");
        command.current_dir(self.scratch.join("archives")).args(["-qq", "-oDir::Etc::sourceparts=/dev/null"]);
        for (setting, name) in [
            ("Etc::sourcelist", "sources.list"),
            ("State", ""),
            ("State::Lists", "lists"),
            ("State::status", "status"),
            ("Cache", ""),
        ] {
            command.arg(format!("-oDir::{setting}={}", self.scratch.join(name).display()));
        }
        command
    }

    /// Downloads these packages alone.
    pub fn download(&self, packages: &[&str]) -> Result<()> {
        self.command().arg("download").args(packages).text().map(drop)
    }

    /// Downloads packages and all that they need, except some.
    pub fn download_with_dependencies(&self, packages: &[&str], except: &[&str]) -> Result<()> {
        let installed =
            |name| format!("Package: {name}\nStatus: install ok installed\nArchitecture: all\nVersion: 99\n\n");
        fs::write(self.scratch.join("status"), except.iter().map(installed).collect::<String>())?;
        let mut command = self.command();
        command.args(["install", "--download-only", "--no-install-recommends", "-oDebug::NoLocking=1"]);
        command.args(["--target-release", RELEASE]).args(packages).text().map(drop)
    }

    pub fn unpack_into(&self, folder: &Path) -> Result<()> {
        for entry in fs::read_dir(self.scratch.join("archives"))? {
            let path = entry?.path();
            if path.extension().is_some_and(|extension| extension == "deb") {
                Command::new("dpkg").arg("--extract").arg(path).arg(folder).check()?;
            }
        }
        Ok(())
    }
}

fn mirror() -> Result<String> {
    let mut query = Command::new("apt-get");
    let sources =
        query.args(["indextargets", "--no-release-info", "--format", "$(REPO_URI)", "Component: main"]).text()?;
    let is_main_archive = |uri: &&str| ["/debian/", "/debian.list/"].iter().any(|end| uri.ends_with(end));
    Ok(sources.lines().find(is_main_archive).context("apt knows no Debian mirror")?.into())
}
