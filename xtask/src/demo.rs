//! Compiles an example for an AMD GPU and runs it on whatever this machine has.

use std::process::Command;

use anyhip_toolchain::{Build, paths, process::CommandExt};
use anyhow::Result;

use crate::{Profile, Purpose, dist, setup};

const SOURCE: &str = "examples/ray_tracer.hip";

pub fn program() -> Build {
    Build::file(SOURCE)
}

pub fn run(profile: Profile) -> Result<()> {
    setup::run(Purpose::Compile)?;
    dist::build(profile, &paths::dist())?;
    println!("\nCompiling {SOURCE} for an AMD Radeon RX 7900 (gfx1100)");
    let program = program().program()?;
    println!("Running that AMD program, unchanged, with `anyhip run`\n");
    let picture = paths::target().join("spheres.png");
    Command::new(paths::command()).args(["run", "--stats", "--"]).args([program, picture]).check()
}
