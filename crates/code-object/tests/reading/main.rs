//! Reads what clang writes, then damaged copies of it.

mod bundles;
mod damage;
mod kernels;
mod targets;

use std::{fmt::Debug, fs, path::PathBuf};

use anyhip_code_object::{CodeObject, Target};
use anyhip_toolchain::Build;

fn sample(targets: &[&str], flags: &[&str]) -> Build {
    Build::file("crates/code-object/tests/reading/sample.hip").targets(targets).flags(&["-nogpuinc"]).flags(flags)
}

fn read(built: Result<PathBuf, impl Debug>) -> Vec<u8> {
    fs::read(built.unwrap()).unwrap()
}

fn code_object(target: &str, flags: &[&str]) -> CodeObject {
    CodeObject::parse(read(sample(&[target], flags).code_object())).unwrap()
}

fn target(name: &str) -> Target {
    name.parse().unwrap()
}
