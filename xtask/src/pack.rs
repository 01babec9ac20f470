//! One archive that tests and measures anyhip on a machine with a GPU but no Rust or clang.
//!
//! It is a copy of the parts of the repository that programs are built from, with `dist/`, the compiled programs, and
//! the test executables and this one in a folder by which they know that they are packed.

use std::{
    env, fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::{Duration, SystemTime},
};

use anyhip_toolchain::{Compiler, paths, process::CommandExt};
use anyhow::Result;

use crate::{
    Profile, Purpose, bench, cargo, demo, dist, setup,
    suites::{self, Suite},
};

const NAME: &str = "anyhip-pack";

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    profile: Profile,
    /// Pack only this test executable; may be repeated
    #[arg(long = "test", value_name = "NAME")]
    tests: Vec<String>,
    /// Pack every program compiled so far, in place of running the tests to learn which they use
    #[arg(long)]
    cached: bool,
    /// Pack this suite in place of the tests and benchmarks
    #[arg(long, conflicts_with_all = ["tests", "cached"])]
    suite: Option<Suite>,
    /// Of the suite, only the programs whose names contain this; may be repeated
    #[arg(long, value_name = "TEXT", requires = "suite")]
    program: Vec<String>,
    /// The archive to write [default: target/anyhip-pack.tar.xz]
    #[arg(long, short)]
    output: Option<PathBuf>,
}

pub fn run(options: &Options) -> Result<()> {
    setup::run(Purpose::Test)?;
    dist::build(options.profile, &paths::dist())?;
    let stage = paths::target().join(NAME);
    if stage.exists() {
        fs::remove_dir_all(&stage)?;
    }
    copy([paths::dist().join("lib")], &stage.join("dist"))?;
    strip(&stage.join("dist").join(dist::RUNTIME))?;
    let xtask = Path::new(paths::PACKED_EXECUTABLES).join("xtask");
    install_stripped(&env::current_exe()?, &stage.join(&xtask))?;
    symlink(xtask, stage.join("xtask"))?;
    match options.suite {
        Some(suite) => stage_suite(suite, &options.program, &stage.join(suite.folder()))?,
        None => stage_tests(options, &stage)?,
    }

    let archive = options.output.clone().unwrap_or_else(|| stage.with_extension("tar.xz"));
    let mut tar = Command::new("tar");
    tar.args(["--use-compress-program", "xz -T0 --x86 --lzma2=preset=1,dict=16MiB", "--create", "--file"]);
    tar.arg(&archive).arg("--directory").arg(paths::target()).arg(NAME).check()?;
    fs::remove_dir_all(stage)?;
    println!("Wrote {} ({} MiB).", archive.display(), fs::metadata(&archive)?.len().div_ceil(1 << 20));
    let tasks = if options.suite.is_some() { "`suites SUITE`" } else { "`test [FILTER]`, `bench`, `stress` or `demo`" };
    println!("Unpack it with `tar xf`, then run `{NAME}/xtask` with {tasks}.");
    Ok(())
}

fn stage_tests(options: &Options, stage: &Path) -> Result<()> {
    // A file's time is coarser than the clock's.
    let used_since = if options.cached { SystemTime::UNIX_EPOCH } else { SystemTime::now() - Duration::from_secs(2) };
    for (name, executable) in test_executables(&options.tests)? {
        let mut test = Command::new(&executable);
        if !options.cached && test.arg("--quiet").current_dir(paths::root().join("tests")).check().is_err() {
            eprintln!("warning: {name} fails here, so the pack may lack some of its programs");
        }
        install_stripped(&executable, &stage.join(paths::PACKED_EXECUTABLES).join(name))?;
    }
    for build in bench::programs().chain([demo::program(), crate::stress::program()]) {
        build.program()?;
    }
    for entry in fs::read_dir(Compiler::store())? {
        let entry = entry?;
        if entry.path().extension().is_none() && entry.metadata()?.modified()? >= used_since {
            dist::install(&entry.path(), &stage.join("target/programs").join(entry.file_name()))?;
        }
    }
    install_stripped(&paths::command(), &stage.join("dist/bin/anyhip"))?;
    copy(["tests", "examples", "benches"].map(|folder| paths::root().join(folder)), stage)
}

fn stage_suite(suite: Suite, chosen: &[String], folder: &Path) -> Result<()> {
    let root = suite.install()?;
    copy(["usr/lib", "usr/libexec"].map(|part| root.join(part)), &folder.join("usr"))?;
    let data = root.join("usr/share").join(suite.packages()[0]);
    if data.exists() {
        copy([data], &folder.join("usr/share"))?;
    }
    // The C library's character set converters are large, and no suite uses them.
    fs::remove_dir_all(folder.join("usr/lib/x86_64-linux-gnu/gconv")).ok();
    for program in suite.programs(folder)?.iter().filter(|program| !suites::is_chosen(program, chosen)) {
        fs::remove_file(program)?;
    }
    Ok(())
}

fn copy(folders: impl IntoIterator<Item = PathBuf>, into: &Path) -> Result<()> {
    fs::create_dir_all(into)?;
    Command::new("cp").arg("-R").args(folders).arg(into).check()
}

fn install_stripped(from: &Path, to: &Path) -> Result<()> {
    dist::install(from, to).and_then(|()| strip(to))
}

fn strip(file: &Path) -> Result<()> {
    Command::new("strip").arg(file).check()
}

/// Builds the tests of the `anyhip-tests` package, and gives each executable's name and path.
fn test_executables(names: &[String]) -> Result<Vec<(String, PathBuf)>> {
    let mut command = cargo();
    command.args(["test", "--package", "anyhip-tests", "--no-run", "--message-format=json-render-diagnostics"]);
    command.args(names.iter().flat_map(|name| ["--test", name])).stderr(Stdio::inherit());
    let mut executables = Vec::new();
    for line in command.text()?.lines() {
        let message: serde_json::Value = serde_json::from_str(line)?;
        if let (Some(name), Some(path)) = (message["target"]["name"].as_str(), message["executable"].as_str())
            && message["profile"]["test"] == true
        {
            executables.push((name.into(), path.into()));
        }
    }
    Ok(executables)
}
