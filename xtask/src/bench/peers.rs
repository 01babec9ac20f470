//! Builds the benchmarks for the runtimes that anyhip is compared with.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhip_toolchain::{
    paths,
    process::{CommandExt, find_program},
};
use anyhow::{Result, ensure};

use super::Contender;

const CONDA_PACKAGES: [&str; 4] = ["pocl-cpu", "intel-opencl-rt", "ocl-icd", "opencl-headers"];

fn compile(compiler: &mut Command, source: &str, suffix: &str) -> Result<PathBuf> {
    let program = paths::target().join("peers").join(source).with_extension(suffix);
    fs::create_dir_all(paths::target().join("peers"))?;
    compiler.current_dir(paths::root().join("benches")).args(["-std=c++17", "-O3", "-Istarter", source]);
    compiler.arg("-o").arg(&program).text()?;
    Ok(program)
}

pub(super) fn nvcc(source: &str) -> Result<Vec<Contender>> {
    let Some(nvcc) = find_program("nvcc").or_else(|| find_program("/usr/local/cuda/bin/nvcc")) else {
        eprintln!("warning: nvcc is not on the PATH, so there is nothing to compare with");
        return Ok(Vec::new());
    };
    let program = compile(Command::new(nvcc).args(["-arch=native", "-x", "cu"]), source, "cuda")?;
    Ok(vec![Contender { name: "nvcc", command: Command::new(program) }])
}

pub(super) fn opencl(chosen: Option<&Path>) -> Result<Vec<Contender>> {
    let prefix = chosen.map_or_else(|| Ok(paths::downloads().join("peers")), std::path::absolute)?;
    let vendors = prefix.join("etc/OpenCL/vendors");
    if chosen.is_none() && !vendors.exists() {
        let packages = CONDA_PACKAGES.join(" ");
        let Some(conda) = ["micromamba", "mamba", "conda"].into_iter().find_map(find_program) else {
            eprintln!("warning: nothing to compare with; install micromamba, which fetches conda-forge's {packages}");
            return Ok(Vec::new());
        };
        eprintln!("Installing conda-forge's {packages} in {}", prefix.display());
        let mut create = Command::new(conda);
        create.args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"]);
        create.arg(&prefix).args(CONDA_PACKAGES).check()?;
    }
    ensure!(vendors.exists(), "{} has no OpenCL runtimes", prefix.display());

    let mut compiler = Command::new("g++");
    compiler.arg("-I").arg(prefix.join("include")).arg("-Wl,--no-as-needed").arg(prefix.join("lib/libOpenCL.so"));
    let program = compile(&mut compiler, "harness.cpp", "opencl")?;
    let libraries = env::join_paths([prefix.join("lib"), prefix.join("lib/intel-ocl-cpu")])?;
    let path = env::var_os("PATH").unwrap_or_default();
    let path = env::join_paths([prefix.join("bin")].into_iter().chain(env::split_paths(&path)))?;
    let peers = [("PoCL", vendors.join("pocl.icd")), ("Intel OpenCL", vendors.join("intel-ocl-cpu.icd"))];
    let contender = |(name, vendor)| {
        let mut command = Command::new(&program);
        command.env("OCL_ICD_VENDORS", vendor).env("LD_LIBRARY_PATH", &libraries).env("PATH", &path);
        Contender { name, command }
    };
    Ok(peers.into_iter().filter(|(_, vendor)| vendor.exists()).map(contender).collect())
}
