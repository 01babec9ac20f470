//! Finds what a machine lacks, says so, and installs it.

use std::{
    env, fs,
    os::unix::fs::MetadataExt,
    path::Path,
    process::{self, Command},
};

use anyhip_toolchain::{
    Compiler, paths,
    process::{CommandExt, find_program},
};
use anyhow::{Context, Result, ensure};

use crate::{cargo, debian::Apt};

/// The other major versions of HIP, and the releases of Debian that have them.
const OTHER_HEADERS: [(u8, &str); 2] = [(5, "trixie"), (7, "experimental")];

/// Each needs all that the ones before it do.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Purpose {
    /// Building anyhip.
    Build,
    /// Compiling HIP programs.
    Compile,
    Test,
}

pub fn run(purpose: Purpose) -> Result<()> {
    if paths::is_packed() {
        return Ok(());
    }
    install_packages(&missing_packages(purpose))?;
    if purpose >= Purpose::Compile && matches!(Compiler::find(), Compiler::Clang) && !paths::sdk().exists() {
        download(&paths::sdk(), "HIP's headers and device libraries (from Debian testing)", fetch_sdk).context(
            "cannot get HIP's headers: put ROCm 6's hipcc on the PATH, or use Debian, whose mirrors have them",
        )?;
    }
    if purpose >= Purpose::Test {
        for component in ["rustfmt", "clippy"] {
            if !works(cargo().args([component.trim_start_matches("rust"), "--version"])) {
                eprintln!("Installing Rust's {component}");
                Command::new("rustup").args(["component", "add", component]).check()?;
            }
        }
        for (abi, release) in OTHER_HEADERS.into_iter().filter(|&(abi, _)| paths::headers(abi).is_none()) {
            let what = format!("HIP {abi}'s headers (from Debian {release})");
            let fetch = |scratch: &Path| fetch_hip(Apt::of(scratch, &[release])?, &[], abi, scratch);
            if let Err(error) = download(&paths::headers_package(abi), &what, fetch) {
                eprintln!("warning: the tests that need {what} will be skipped: {error:#}");
            }
        }
        if paths::ptxas().is_none()
            && let Err(error) = download(&paths::nvcc_package(), "NVIDIA's ptxas (from PyPI)", fetch_ptxas)
        {
            eprintln!("warning: the tests that need ptxas will be skipped: {error:#}");
        }
    }
    Ok(())
}

pub fn is_root() -> bool {
    fs::metadata("/proc/self").is_ok_and(|process| process.uid() == 0)
}

fn works(command: &mut Command) -> bool {
    command.text().is_ok()
}

/// Looks for what each package provides and not for the package, so that other ways of installing it count.
fn missing_packages(purpose: Purpose) -> Vec<&'static str> {
    let has = |program| find_program(program).is_some();
    let has_library = |name| works(Command::new("pkg-config").args(["--exists", name]));
    let llvm_config = env::var_os("LLVM_CONFIG").unwrap_or("llvm-config-22".into());
    let llvm = Command::new(&llvm_config).arg("--libdir").text().ok();
    let llvm_has = |file| llvm.as_ref().is_some_and(|folder| Path::new(folder.trim()).join(file).exists());
    let llvm_libraries = Command::new(&llvm_config).args(["--link-static", "--libs", "passes"]).text();
    let needs_polly = llvm_libraries.map_or(true, |libraries| libraries.contains("Polly"));

    let mut packages = vec![
        ("g++", has("g++")),
        ("pkg-config", has("pkg-config")),
        ("llvm-22-dev", llvm_has("libLLVMCore.a")),
        ("libpolly-22-dev", !needs_polly || llvm_has("libPolly.a")),
        ("libzstd-dev", has_library("libzstd")),
        ("zlib1g-dev", has_library("zlib")),
        // They compile the HSA back end's own kernels.
        ("clang-22", has(Compiler::CLANG)),
        ("lld-22", has("ld.lld-22")),
    ];
    // The tests assemble with clang whichever compiler builds HIP source.
    if purpose == Purpose::Test || (purpose == Purpose::Compile && matches!(Compiler::find(), Compiler::Clang)) {
        packages.push(("clang-tools-22", has("clang-offload-bundler-22")));
    }
    if purpose == Purpose::Test {
        packages.push(("xz-utils", has("xz")));
        packages.push(("python3-pip", paths::ptxas().is_some() || works(pip().arg("--version"))));
    }
    packages.into_iter().filter(|(_, present)| !present).map(|(package, _)| package).collect()
}

fn install_packages(packages: &[&str]) -> Result<()> {
    if packages.is_empty() {
        return Ok(());
    }
    let list = packages.join(" ");
    let advice = || format!("install these Debian packages, or your system's equivalents, and try again: {list}");
    let is_root = is_root();
    ensure!(find_program("apt-get").is_some() && (is_root || find_program("sudo").is_some()), advice());
    let apt = || {
        let mut command = Command::new(if is_root { "env" } else { "sudo" });
        command.args((!is_root).then_some("env")).args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]);
        command
    };
    eprintln!("Installing with {}apt-get: {list}", if is_root { "" } else { "sudo " });
    // One unreachable source fails the update, and the packages may well be in another.
    if let Err(error) = apt().arg("update").check() {
        eprintln!("warning: {error}");
    }
    apt().args(["install", "--yes", "--no-install-recommends"]).args(packages).check().with_context(advice)
}

/// Has `fetch` make the folder `done` inside a scratch folder, then moves that into place. An interrupted download
/// never passes for a whole one.
pub fn download(destination: &Path, what: &str, fetch: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    eprintln!("Installing {what} in {}", destination.display());
    let scratch = destination.with_extension(process::id().to_string());
    fs::create_dir_all(&scratch).with_context(|| format!("cannot create {}", scratch.display()))?;
    let result = fetch(&scratch).and_then(|()| match fs::rename(scratch.join("done"), destination) {
        Err(error) if !destination.exists() => Err(error.into()),
        _ => Ok(()),
    });
    fs::remove_dir_all(scratch)?;
    result
}

fn fetch_sdk(scratch: &Path) -> Result<()> {
    fetch_hip(Apt::new(scratch, &[])?, &["rocm-device-libs-21", "libhsa-runtime-dev"], 6, scratch)
}

fn fetch_hip(apt: Apt<'_>, others: &[&str], abi: u8, scratch: &Path) -> Result<()> {
    apt.download(&[&["libamdhip64-dev"], others].concat())?;
    apt.unpack_into(&scratch.join("done"))?;
    let version = fs::read_to_string(scratch.join("done/usr/include/hip/hip_version.h"))?;
    ensure!(version.contains(&format!("HIP_VERSION_MAJOR {abi}")), "that release of Debian no longer has HIP {abi}");
    Ok(())
}

fn pip() -> Command {
    let mut command = Command::new("python3");
    command.args(["-m", "pip"]);
    command
}

fn fetch_ptxas(scratch: &Path) -> Result<()> {
    pip()
        .args(["install", "--no-deps", "nvidia-cuda-nvcc==13.*", "--target"])
        .arg(scratch.join("done"))
        .text()
        .map(drop)
}
