//! Where things are, in a checkout or in an unpacked `cargo xtask pack` archive.

use std::{
    env,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use crate::process::find_program;

/// The folder of a pack that holds its executables and marks its root.
pub const PACKED_EXECUTABLES: &str = "packed";

static PACK: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
    let executable = env::current_exe().ok()?;
    Some(executable.parent().filter(|folder| folder.ends_with(PACKED_EXECUTABLES))?.parent()?.into())
});

/// Whether this runs from a pack, with no Cargo and no compiler for AMD GPUs.
pub fn is_packed() -> bool {
    PACK.is_some()
}

/// The repository's root. Use it in place of `CARGO_MANIFEST_DIR`, which means nothing in a pack.
pub fn root() -> &'static Path {
    let checkout = || Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("the crate is two folders down");
    PACK.as_deref().unwrap_or_else(checkout)
}

/// Cargo's build folder.
pub fn target() -> PathBuf {
    root().join(env::var_os("CARGO_TARGET_DIR").filter(|_| !is_packed()).unwrap_or("target".into()))
}

/// The build of anyhip that programs run on: `ANYHIP_DIST`, or `dist/`.
pub fn dist() -> PathBuf {
    root().join(env::var_os("ANYHIP_DIST").unwrap_or("dist".into()))
}

pub fn library() -> PathBuf {
    dist().join("lib/libamdhip64.so.6")
}

/// The `anyhip` command.
pub fn command() -> PathBuf {
    dist().join("bin/anyhip")
}

/// What set-up downloads. It outlives `cargo clean`.
pub fn downloads() -> PathBuf {
    let xdg = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
    xdg.or_else(|| Some(env::home_dir()?.join(".cache"))).unwrap_or_else(target).join("anyhip-dev")
}

/// HIP's headers and device libraries, for use without hipcc.
pub fn sdk() -> PathBuf {
    downloads().join("sdk")
}

/// The headers of HIP 5 or 7, if set-up could get them. A pack holds what was built with them.
pub fn headers(abi: u8) -> Option<PathBuf> {
    Some(headers_package(abi).join("usr/include")).filter(|folder| is_packed() || folder.exists())
}

pub fn headers_package(abi: u8) -> PathBuf {
    downloads().join(format!("hip-{abi}"))
}

/// NVIDIA's compiler, as pip installs it.
pub fn nvcc_package() -> PathBuf {
    downloads().join("nvcc")
}

/// NVIDIA's assembler, which checks PTX with no GPU.
pub fn ptxas() -> Option<PathBuf> {
    Some(nvcc_package().join("nvidia/cu13/bin/ptxas")).filter(|path| path.exists()).or_else(|| find_program("ptxas"))
}
