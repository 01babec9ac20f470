//! Runs the targets in `fuzz/` under libFuzzer, side by side. It needs no nightly Rust.

use std::{
    env::consts::ARCH,
    fs::{self, File},
    process::Command,
};

use anyhip_toolchain::{paths, process::CommandExt};
use anyhow::{Result, ensure};

use crate::cargo;

const TARGETS: [&str; 6] = ["bundle", "kpack", "elf", "metadata", "instruction", "printf"];
const COVERAGE: &str = "-Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-level=3 \
    -Cllvm-args=-sanitizer-coverage-inline-8bit-counters -Cllvm-args=-sanitizer-coverage-pc-table \
    -Cllvm-args=-sanitizer-coverage-trace-compares";
/// An input that takes more seconds or megabytes than this is a finding.
const LIMITS: [&str; 2] = ["-timeout=10", "-rss_limit_mb=1024"];

pub fn run(chosen: Option<&str>, minutes: u32) -> Result<()> {
    let is_chosen = |name: &&str| chosen.is_none_or(|chosen| name.eq_ignore_ascii_case(chosen.trim()));
    ensure!(TARGETS.iter().any(is_chosen), "the parsers are {}", TARGETS.join(", "));
    // Naming the platform keeps the flags from build scripts.
    let platform = format!("{ARCH}-unknown-linux-gnu");
    let mut build = cargo();
    build.args(["build", "--package=anyhip-fuzz", "--features=libfuzzer-sys", "--profile=fuzz", "--target", &platform]);
    build.env("RUSTFLAGS", COVERAGE).check()?;

    let (folder, program) = (paths::target().join("parsers"), paths::target().join(platform).join("fuzz/anyhip-fuzz"));
    let mut running = Vec::new();
    for name in TARGETS.into_iter().filter(is_chosen) {
        let [found, seeds] = ["corpus", "seeds"].map(|kind| folder.join(kind).join(name));
        [&found, &seeds].into_iter().try_for_each(fs::create_dir_all)?;
        let log = folder.join(name).with_extension("log");
        let mut fuzzer = Command::new(&program);
        fuzzer.current_dir(&folder).env("FUZZ_TARGET", name).args([found, seeds]).args(LIMITS);
        fuzzer.args([
            format!("-max_total_time={}", minutes.saturating_mul(60).max(1)),
            format!("-artifact_prefix={name}-"),
        ]);
        running.push((name, fuzzer.stderr(File::create(&log)?).spawn()?, log));
    }
    let mut failed = Vec::new();
    for (name, mut fuzzer, log) in running {
        let passed = fuzzer.wait()?.success();
        println!("{name:12} {}", String::from_utf8_lossy(&fs::read(&log)?).lines().last().unwrap_or_default());
        failed.extend((!passed).then_some(log));
    }
    ensure!(failed.is_empty(), "these logs tell what was found, and name the input beside them: {failed:?}");
    Ok(())
}
