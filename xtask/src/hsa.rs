//! The long checks of the back end for AMD GPUs and of the simulator, and those that need AMD's runtime or hardware.

mod bench;
mod install;

use std::{fs, path::Path};

use anyhip_toolchain::{AmdRuntime, Build, Engine, Run, paths, process::CommandExt};
use anyhow::{Context, Result, ensure};

use crate::{Profile, Purpose, cargo, dist, setup, suites::Suite};

const PROCESSORS: [&str; 3] = ["gfx1100", "gfx90a", "gfx942"];
/// Between them they have graphs, look-back scans, cross-lane operations, textures and asynchronous copies.
const ROCPRIM_PROGRAMS: [&str; 5] = [
    "test_hipgraph_algs",
    "test_counting_iterator",
    "test_thread",
    "test_texture_cache_iterator",
    "test_hip_async_copy",
];

#[derive(clap::Args)]
pub struct Options {
    #[command(subcommand)]
    check: Check,
    #[command(flatten)]
    profile: Profile,
}

#[derive(clap::Subcommand)]
enum Check {
    /// Run the API tests on this machine's AMD GPU
    Hardware {
        /// The GPU [default: the first that the kernel's driver lists]
        #[arg(long)]
        arch: Option<String>,
    },
    /// Run the API tests on the simulator as three GPUs, and make each HSA call fail in turn
    Sim,
    /// Run rocminfo, the examples, the API tests and some of rocPRIM's on AMD's runtimes over the simulator
    Amd,
    /// Compare statuses, outputs and packets with AMD's runtimes
    Compare {
        /// How many sequences of random calls
        #[arg(long, default_value_t = 20)]
        seeds: u32,
    },
    /// Measure the host's time for calls beside AMD's runtimes
    Bench,
}

pub fn run(Options { check, profile }: &Options) -> Result<()> {
    setup::run(Purpose::Test)?;
    dist::build(*profile, &paths::dist())?;
    if matches!(check, Check::Amd | Check::Compare { .. } | Check::Bench) {
        AmdRuntime::ALL.into_iter().try_for_each(install::run)?;
    }
    let all = |outcomes: Vec<Result<()>>| outcomes.into_iter().collect();
    match check {
        Check::Hardware { arch } => api(Engine::Hsa, &arch.clone().map_or_else(first_gpu, Ok)?),
        Check::Sim => {
            let suites = PROCESSORS.iter().map(|processor| api(Engine::Sim, processor));
            all(suites.chain([test("hsa", &["--skip", "amd::", "--nocapture"], &[("ALL_CASES", "1")])]).collect())
        }
        Check::Amd => all([rocminfo()]
            .into_iter()
            .chain(Engine::AMD.into_iter().flat_map(|amd| [examples(amd), rocprim(amd), api(amd, PROCESSORS[0])]))
            .collect()),
        Check::Compare { seeds } => test(
            "hsa",
            &["amd::", "--nocapture", "--test-threads=1"],
            &[("BESIDE_AMD", "1"), ("SEEDS", &seeds.to_string())],
        ),
        Check::Bench => bench::run(),
    }
}

fn test(executable: &str, arguments: &[&str], variables: &[(&str, &str)]) -> Result<()> {
    cargo()
        .args(["test", "--package=anyhip-tests", "--test", executable, "--"])
        .args(arguments)
        .envs(variables.iter().copied())
        .check()
}

fn api(engine: Engine, processor: &str) -> Result<()> {
    println!("The API tests on {}, as {processor}", engine.name());
    test("api", &["--quiet"], &[("API_ENGINE", engine.name()), ("API_ARCH", processor)])
}

/// It does not ask anyhip, whose answer is part of what is being tested.
fn first_gpu() -> Result<String> {
    let version = |node: u32| {
        let properties = fs::read_to_string(format!("/sys/class/kfd/kfd/topology/nodes/{node}/properties")).ok()?;
        properties.lines().find_map(|line| line.strip_prefix("gfx_target_version ")?.parse::<u32>().ok())
    };
    let found = (0..).map_while(version).find(|&version| version != 0);
    let found = found.context("the kernel's amdgpu driver lists no GPU; `cargo xtask hsa sim` needs none")?;
    Ok(format!("gfx{}{:x}{:x}", found / 10000, found / 100 % 100, found % 100))
}

fn rocminfo() -> Result<()> {
    let program = AmdRuntime::ALL[0].root().join("usr/bin/rocminfo");
    let run = Run::new(program, Engine::AMD[0]).env("ANYHIP_DEVICES", "cpu:2").env("ANYHIP_ARCH", "gfx90a");
    // Otherwise it looks for the kernel's driver before it asks the runtime.
    let outcome = run.env("HSA_ENABLE_DTIF", "1").succeeds()?;
    let gpus = outcome.stdout.matches("amdgcn-amd-amdhsa--gfx90a:sramecc+:xnack-").count();
    ensure!(gpus == 2 && outcome.stdout.contains("*** Done ***"), "{outcome}");
    println!("rocminfo lists {gpus} simulated GPUs");
    Ok(())
}

/// Each example checks its own results.
fn examples(amd: Engine) -> Result<()> {
    let picture = paths::target().join("simulated.png");
    for (name, arguments) in [("vector_add", &[][..]), ("ray_tracer", &[picture.as_path(), Path::new("320")])] {
        let outcome =
            Run::new(Build::file(format!("examples/{name}.hip")).program()?, amd).args(arguments).launches()?;
        println!("{name} on {}: right, with {} kernels", amd.name(), outcome.kernels_launched());
    }
    Ok(())
}

fn rocprim(amd: Engine) -> Result<()> {
    let (suite, root) = (Suite::Rocprim, Suite::Rocprim.install()?);
    for program in
        suite.programs(&root)?.into_iter().filter(|path| ROCPRIM_PROGRAMS.iter().any(|name| path.ends_with(name)))
    {
        let printed = suite.command(&root, &program, amd).text()?;
        let summary = printed.lines().rfind(|line| line.starts_with("[  PASSED  ]")).context("it gives no summary")?;
        println!("{} on {}: {summary}", program.file_name().unwrap_or_default().display(), amd.name());
    }
    Ok(())
}
