//! C++ functions compiled for the GPU and for the host must agree, on every engine.

use std::process::ExitCode;

use anyhip_tests::{Build, Engine, Run, on};

const BUILDS: &[(&str, &str)] = &[("gfx1100", "O3"), ("gfx1100", "O0")];

fn main() -> ExitCode {
    anyhip_tests::main(BUILDS.iter().flat_map(|&(processor, level)| {
        on(Engine::TRANSLATORS, &format!("{processor}_{level}"), move |engine| {
            let build = Build::file("tests/kernels/kernels.hip").targets(&[processor]);
            let program = build.flags(&[&format!("-{level}"), "-ffp-contract=off"]).program()?;
            Run::new(program, engine).launches().map(drop)
        })
    }))
}
