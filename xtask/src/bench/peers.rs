//! Builds the benchmarks for the runtimes that anyhip is compared with.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
    time::SystemTime,
};

use anyhip_toolchain::{
    paths,
    process::{CommandExt, find_program},
};
use anyhow::{Result, ensure};

use super::Contender;

pub const INTEL: &str = "Intel";
/// Each runtime's name, conda-forge package and library. Their newest versions cannot share an environment.
const OPENCL: [[&str; 3]; 2] =
    [["PoCL", "pocl-cpu", "lib/libpocl.so.2"], [INTEL, "intel-opencl-rt", "lib/intel-ocl-cpu/libintelocl.so"]];

/// When a file in the folder last changed.
fn last_change(folder: &Path) -> Result<SystemTime> {
    fs::read_dir(folder)?.try_fold(SystemTime::UNIX_EPOCH, |latest, entry| {
        let path = entry?.path();
        Ok(latest.max(if path.is_dir() { last_change(&path)? } else { path.metadata()?.modified()? }))
    })
}

fn compile(compiler: &mut Command, source: &str, suffix: &str) -> Result<PathBuf> {
    let (sources, programs) = (paths::root().join("benches"), paths::target().join("peers"));
    let (program, changed) = (programs.join(source.replace('/', "-")).with_extension(suffix), last_change(&sources)?);
    if !program.metadata().and_then(|it| it.modified()).is_ok_and(|built| built > changed) {
        fs::create_dir_all(programs)?;
        compiler.current_dir(sources).args(["-std=c++17", "-O2", source]).arg("-o").arg(&program).text()?;
    }
    Ok(program)
}

pub(super) fn nvcc(source: &str) -> Result<Vec<Contender>> {
    let Some(nvcc) = find_program("nvcc").or_else(|| find_program("/usr/local/cuda/bin/nvcc")) else {
        eprintln!("warning: nvcc is not on the PATH, so there is nothing to compare with");
        return Ok(Vec::new());
    };
    let program = compile(Command::new(nvcc).args(["-arch=native", "-x", "cu"]), source, "cuda")?;
    Ok(vec![Contender::peer("nvcc", Command::new(program))])
}

pub(super) fn opencl(source: &str, chosen: Option<&Path>) -> Result<Vec<Contender>> {
    let folder = chosen.map_or_else(|| Ok(paths::downloads().join("opencl")), std::path::absolute)?;
    let mut contenders = Vec::new();
    for [name, package, library] in OPENCL {
        let prefix = Some(folder.join(package)).filter(|it| it.exists() || chosen.is_none()).unwrap_or(folder.clone());
        let library = prefix.join(library);
        if chosen.is_none() && !library.exists() {
            install(package, &prefix)?;
        }
        if !library.exists() {
            continue;
        }
        let mut compiler = Command::new("g++");
        compiler.arg("-I").arg(prefix.join("include")).arg("-Wl,--no-as-needed").arg(prefix.join("lib/libOpenCL.so"));
        let mut command = Command::new(compile(&mut compiler, source, "opencl")?);
        let path = env::var_os("PATH").unwrap_or_default();
        command.env("PATH", env::join_paths([prefix.join("bin")].into_iter().chain(env::split_paths(&path)))?);
        command.env("LD_LIBRARY_PATH", env::join_paths([prefix.join("lib"), prefix.join("lib/intel-ocl-cpu")])?);
        command.env("OCL_ICD_VENDORS", library);
        contenders.push(Contender::peer(name, command));
    }
    ensure!(chosen.is_none() || !contenders.is_empty(), "{} has no OpenCL runtimes", folder.display());
    Ok(contenders)
}

fn install(package: &str, prefix: &Path) -> Result<()> {
    let Some(conda) = ["micromamba", "mamba", "conda"].into_iter().find_map(find_program) else {
        eprintln!("warning: install micromamba, which fetches conda-forge's {package} to compare with");
        return Ok(());
    };
    eprintln!("Installing conda-forge's {package} in {}", prefix.display());
    let mut create = Command::new(conda);
    create.args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"]);
    create.arg(prefix).args([package, "ocl-icd", "opencl-headers"]).check()
}
