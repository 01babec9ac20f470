//! The suites: their packages, their programs, and what those need to run outside a Debian system of their own.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhip_toolchain::{Engine, Run, paths};
use anyhow::Result;
use clap::ValueEnum;

use super::{driver::Harness, ggml::BackendOps, gtest::GoogleTest, name};
use crate::{debian::Apt, setup};

#[derive(Clone, Copy, ValueEnum)]
pub enum Suite {
    Rocrand,
    Rocprim,
    Rocblas,
    Rocfft,
    Ggml,
}

impl Suite {
    /// The first names the suite's folder.
    pub fn packages(self) -> &'static [&'static str] {
        match self {
            Self::Rocrand => &["librocrand1-tests"],
            Self::Rocprim => &["librocprim-tests"],
            Self::Rocblas => &["librocblas4-tests"],
            // rocFFT compiles its kernels as it runs, with parts that AMD's runtime would have brought along.
            Self::Rocfft => &["librocfft0-tests", "libhiprtc6", "libhiprtc-builtins6", "libamd-comgr3"],
            Self::Ggml => &["libggml0-backend-hip"],
        }
    }

    pub fn harness(self) -> &'static dyn Harness {
        if matches!(self, Self::Ggml) { &BackendOps } else { &GoogleTest }
    }

    /// The cases to run when the user names none.
    pub fn usual_filter(self) -> Option<&'static str> {
        match self {
            Self::Rocblas => Some("*quick*-*known_bug*"),
            // These compare with an earlier run's database, and skip themselves without one.
            Self::Rocfft => Some("-*bitwise_repro_test*"),
            _ => None,
        }
    }

    /// The file that its cases are read from, if they are not in its programs.
    pub fn data(self, root: &Path) -> Option<PathBuf> {
        matches!(self, Self::Rocblas).then(|| root.join("usr/share/librocblas4-tests/data/rocblas_gtest.data"))
    }

    /// Where the packages and their libraries are unpacked, below the downloads or a pack's root.
    pub fn folder(self) -> PathBuf {
        Path::new("suites").join(self.packages()[0])
    }

    pub fn install(self) -> Result<PathBuf> {
        let root = if paths::is_packed() { paths::root().into() } else { paths::downloads() }.join(self.folder());
        if !root.exists() {
            setup::download(&root, &format!("Debian's {}", self.packages()[0]), |scratch| {
                let apt = Apt::new(scratch, &["sid"])?;
                apt.download_with_dependencies(self.packages(), &["libamdhip64-6"])?;
                apt.unpack_into(&scratch.join("done"))
            })?;
        }
        Ok(root)
    }

    pub fn programs(self, root: &Path) -> Result<Vec<PathBuf>> {
        let (folder, start) = match self {
            Self::Ggml => ("x86_64-linux-gnu/ggml".into(), "test-backend-ops"),
            Self::Rocblas | Self::Rocfft => (Path::new("rocm").join(self.packages()[0]), "roc"),
            Self::Rocrand | Self::Rocprim => (Path::new("rocm").join(self.packages()[0]), "test_"),
        };
        let mut programs = Vec::new();
        for entry in fs::read_dir(root.join("usr/libexec").join(folder))? {
            let path = entry?.path();
            programs.extend(name(&path).starts_with(start).then_some(path));
        }
        programs.sort();
        Ok(programs)
    }

    /// The programs need a newer C library than the system's, so they start under their own loader.
    pub fn command(self, root: &Path, program: &Path, engine: Engine) -> Command {
        let libraries = root.join("usr/lib/x86_64-linux-gnu");
        let run = Run::new(libraries.join("ld-linux-x86-64.so.2"), engine);
        let mut command = run.library_folders(&[libraries.join("blas"), libraries.clone()]).into_command();
        command.arg(program);
        match self {
            Self::Rocrand | Self::Rocprim => &mut command,
            Self::Rocblas => command.env("GTEST_LISTENER", "PASS_LINE_IN_LOG"),
            Self::Rocfft => command
                // The seed decides which cases exist.
                .args(["--seed", "1"])
                // It would count a failed call as a skipped case. It does skip those that need over 4 GiB.
                .args(["--skip_runtime_fails", "0", "--R", "4", "--V", "4"])
                // Its helper process would start under the system's loader.
                .env("ROCFFT_RTC_PROCESS", "0")
                .env("ROCFFT_RTC_CACHE_PATH", paths::target().join("suites/rocfft-kernels.db")),
            // It looks for its back ends in the current folder.
            Self::Ggml => command.current_dir(libraries.join("ggml/backends0")),
        };
        command
    }
}
