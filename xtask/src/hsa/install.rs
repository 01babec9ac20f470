//! Unpacks AMD's HIP runtimes from Debian, with all that they need but ROCr.

use std::{fs, os::unix::fs::symlink, path::Path};

use anyhip_toolchain::AmdRuntime;
use anyhow::Result;

use crate::{
    debian::{Apt, RELEASE},
    setup,
};

/// The simulator is the first. The others serve scripts and headers that are not used.
const NOT_NEEDED: [&str; 5] = ["libhsa-runtime64-1", "python3", "pciutils", "kmod", "libc6-dev"];

pub fn run(runtime: AmdRuntime) -> Result<()> {
    let (root, AmdRuntime(abi)) = (runtime.root(), runtime);
    if root.exists() {
        return Ok(());
    }
    setup::download(&root, &format!("AMD's HIP {abi} (from Debian)"), |scratch| {
        // Unless these are named last, apt takes them too from the release of a package that needs them.
        let basics = ["libc6", "libstdc++6", "libgcc-s1"].map(|package| format!("{package}/{RELEASE}"));
        let (releases, packages): (&[_], _) = match abi {
            6 => (&[], ["libamdhip64-6", "rocminfo"]),
            _ => (&["experimental"], ["libamdhip64-7", "libamd-comgr3/experimental"]),
        };
        let (apt, done) = (Apt::new(scratch, releases)?, scratch.join("done"));
        apt.download_with_dependencies(
            &Vec::from_iter(packages.into_iter().chain(basics.iter().map(String::as_str))),
            &NOT_NEEDED,
        )?;
        apt.unpack_into(&done)?;
        // Both releases have every function that a program built for HIP 6 imports, at the same versions.
        let library = Path::new("..").join(AmdRuntime::LIBRARIES).join(format!("libamdhip64.so.{abi}"));
        fs::create_dir(done.join(AmdRuntime::HIP))?;
        for name in (6..=abi).map(|abi| format!("libamdhip64.so.{abi}")) {
            symlink(&library, done.join(AmdRuntime::HIP).join(name))?;
        }
        Ok(())
    })
}
