//! AMD's own HIP runtimes, as `cargo xtask hsa` unpacks them from Debian.

use std::path::PathBuf;

use crate::paths;

/// One release, by its major version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct AmdRuntime(pub u8);

impl AmdRuntime {
    pub const ALL: [Self; 2] = [Self(6), Self(7)];
    /// The folder that has the HIP runtime, under the names of ABI 6 and 7, and nothing else.
    pub const HIP: &str = "hip";
    pub const LIBRARIES: &str = "usr/lib/x86_64-linux-gnu";
    /// They need a newer C library than the system's, so programs start under their loader.
    pub const LOADER: &str = "ld-linux-x86-64.so.2";

    pub fn root(self) -> PathBuf {
        paths::downloads().join(format!("amd-{}", self.0))
    }
}
