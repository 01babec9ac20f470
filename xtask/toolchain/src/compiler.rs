//! The compiler for HIP source: the user's hipcc if it builds for HIP 6, or else clang with Debian's HIP headers.

use std::{fs, path::PathBuf, process::Command, sync::LazyLock};

use crate::{paths, process::CommandExt};

pub enum Compiler {
    Hipcc { version: String },
    Clang,
}

impl Compiler {
    pub const CLANG: &str = "clang++-22";

    pub fn find() -> &'static Self {
        static FOUND: LazyLock<Compiler> = LazyLock::new(|| match Command::new("hipcc").arg("--version").text() {
            Ok(version) if version.contains("HIP version: 6.") => Compiler::Hipcc { version },
            _ => Compiler::Clang,
        });
        &FOUND
    }

    /// The folder that holds what this compiler has built.
    pub fn store() -> PathBuf {
        static STORE: LazyLock<PathBuf> = LazyLock::new(|| {
            let programs = paths::target().join("programs");
            if paths::is_packed() {
                return programs;
            }
            let clang = Command::new(Compiler::CLANG).arg("--version").text().unwrap_or_default();
            let hip = match Compiler::find() {
                Compiler::Hipcc { version } => version.clone(),
                Compiler::Clang => fs::read_to_string(paths::sdk().join("usr/share/hip/version")).unwrap_or_default(),
            };
            programs.join(format!("{:016x}", xxhash_rust::xxh3::xxh3_64((clang + &hip).as_bytes())))
        });
        STORE.clone()
    }

    /// A command that compiles HIP source for `targets`.
    pub(crate) fn hip(&self, targets: &[String], links: bool, abi: Option<u8>) -> Command {
        let headers = abi.and_then(paths::headers).map(|folder| format!("-I{}", folder.display()));
        let mut command;
        match self {
            Self::Hipcc { .. } => {
                command = Command::new("hipcc");
                // A RUNPATH, unlike an RPATH, lets LD_LIBRARY_PATH put anyhip first.
                command.args(links.then_some("-Wl,--enable-new-dtags"));
            }
            Self::Clang => {
                let sdk = paths::sdk().join("usr");
                // HIP 6's headers read a macro that clang 22 no longer defines.
                let wave = if targets.iter().all(|target| target.starts_with("gfx9")) { 64 } else { 32 };
                command = Command::new(Self::CLANG);
                command.args(["-no-hip-rt", &format!("-D__AMDGCN_WAVEFRONT_SIZE={wave}")]);
                command.arg(format!("--rocm-path={}", sdk.display())).arg("-isystem").arg(sdk.join("include"));
                let bitcode = sdk.join("lib/llvm-21/lib/clang/21/amdgcn/bitcode");
                command.arg(format!("--rocm-device-lib-path={}", bitcode.display()));
                command.args(links.then_some("-fuse-ld=lld"));
            }
        }
        if links && (abi.is_some() || matches!(self, Self::Clang)) {
            command.arg("-L").arg(paths::dist().join("lib")).arg(format!("-l:libamdhip64.so.{}", abi.unwrap_or(6)));
        }
        command.args(headers);
        command.args(targets.iter().map(|target| format!("--offload-arch={target}"))).args(["-x", "hip"]);
        command
    }
}
