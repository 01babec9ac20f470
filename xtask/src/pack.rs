//! One archive that tests and measures anyhip on a machine with a GPU but no Rust or clang.
//!
//! It is a copy of the parts of the repository that programs are built from, with `dist/`, the compiled programs, and
//! the test executables and this one in a folder by which they know that they are packed.

use std::{
    env, fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::SystemTime,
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
    /// Pack this suite too
    #[arg(long)]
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
    let tests = test_executables(&options.tests)?;
    let used_since = if options.cached { SystemTime::UNIX_EPOCH } else { SystemTime::now() };
    for (name, executable) in tests.iter().filter(|_| !options.cached) {
        if Command::new(executable).arg("--quiet").current_dir(paths::root().join("tests")).check().is_err() {
            eprintln!("warning: {name} fails here, so the pack may lack some of its programs");
        }
    }
    for build in bench::programs().into_iter().chain([demo::program()]) {
        build.program()?;
    }

    let stage = paths::target().join(NAME);
    if stage.exists() {
        fs::remove_dir_all(&stage)?;
    }
    fs::create_dir_all(&stage)?;
    let sources = ["tests", "examples", "benches"].map(|folder| paths::root().join(folder));
    Command::new("cp").arg("-R").args(sources.iter().filter(|folder| folder.exists())).arg(&stage).check()?;
    Command::new("cp").arg("-R").arg(paths::dist()).arg(stage.join("dist")).check()?;
    strip(&stage.join("dist").join(dist::RUNTIME))?;
    strip(&stage.join("dist/bin/anyhip"))?;
    if let Some(suite) = options.suite {
        stage_suite(suite, &options.program, &stage.join(suite.folder()))?;
    }
    for (name, executable) in tests.into_iter().chain([("xtask".into(), env::current_exe()?)]) {
        let packed = stage.join(paths::PACKED_EXECUTABLES).join(name);
        dist::install(&executable, &packed)?;
        strip(&packed)?;
    }
    symlink(Path::new(paths::PACKED_EXECUTABLES).join("xtask"), stage.join("xtask"))?;
    for entry in fs::read_dir(Compiler::store()).into_iter().flatten() {
        let entry = entry?;
        if entry.path().extension().is_none() && entry.metadata()?.modified()? >= used_since {
            dist::install(&entry.path(), &stage.join("target/programs").join(entry.file_name()))?;
        }
    }

    let archive = options.output.clone().unwrap_or_else(|| stage.with_extension("tar.xz"));
    let mut tar = Command::new("tar");
    tar.args(["--use-compress-program", "xz -T0 --x86 --lzma2=preset=1", "--create", "--file"]).arg(&archive);
    tar.arg("--directory").arg(paths::target()).arg(NAME).check()?;
    fs::remove_dir_all(stage)?;
    println!("Wrote {} ({} MiB).", archive.display(), fs::metadata(&archive)?.len().div_ceil(1 << 20));
    println!("Unpack it with `tar xf`, then run `{NAME}/xtask` with `test [FILTER]`, `bench`, `suites` or `demo`.");
    Ok(())
}

fn stage_suite(suite: Suite, chosen: &[String], folder: &Path) -> Result<()> {
    fs::create_dir_all(folder.join("usr"))?;
    let root = suite.install()?;
    let parts = ["usr/lib", "usr/libexec"].map(|part| root.join(part));
    Command::new("cp").arg("-R").args(parts).arg(folder.join("usr")).check()?;
    for program in suite.programs(folder)?.iter().filter(|program| !suites::is_chosen(program, chosen)) {
        fs::remove_file(program)?;
    }
    Ok(())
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
