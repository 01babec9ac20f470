//! Registers and instructions that need a whole grid to mean anything.

use anyhip_tests::{Build, Engine, Result, Run, ensure};

/// What `grid.hip` tests, and no table does.
pub const MNEMONICS: [&str; 2] = ["ds_gws_barrier", "ds_gws_init"];

pub fn check(engine: Engine) -> Result<()> {
    let processors = ["gfx90a", "gfx1030", "gfx1201"];
    let program = Build::file("tests/instructions/grid.hip").targets(&processors).program()?;
    for processor in processors {
        let outcome = Run::new(program.clone(), engine).env("ANYHIP_ARCH", processor).launches()?;
        ensure!(outcome.stdout == "3 3 0 3 6 0 ", "{processor}: {outcome}");
    }
    Ok(())
}
