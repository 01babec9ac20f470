//! The simulator refuses each mistake in `careless.h`, and says what it is.

use std::path::PathBuf;

use anyhip_tests::{Build, Engine, Result, Trial, ensure, once};

use crate::{REFUSAL, case};

/// One kernel, as a bare code object for gfx90a.
fn code() -> Result<PathBuf> {
    let size = "__builtin_amdgcn_workgroup_size_x()";
    let source = format!("extern \"C\" __attribute__((global)) void size(int* out) {{ *out = {size}; }}");
    Build::text(source).targets(&["gfx90a"]).flags(&["-nogpuinc"]).code_object()
}

pub fn trials() -> Vec<Trial> {
    let mistakes = [
        ("half_written_packet", "packet 0 is half written"),
        ("early_doorbell", "rings for packet 0, which is not written"),
        ("misaligned_arguments", "not aligned to 16"),
        ("arguments_not_granted", "not granted to GPU 0"),
        ("pointer_not_granted", "not granted to GPU 0"),
        ("wrong_hidden_arguments", "BlockCount(0) = 0x0"),
        ("copy_not_granted", "not granted to GPU 0"),
        ("wrong_engine", "0x2 is not one of the engines 0x1"),
        ("destroyed_signal", "after it was destroyed"),
    ];
    let trial = |(name, cause): (&'static str, &'static str)| {
        once(&format!("strictness::{name}"), move || {
            let outcome =
                case(name, Engine::Sim, "gfx90a")?.env("ANYHIP_DEVICES", "cpu:2").env("CODE", code()?).succeeds()?;
            ensure!(outcome.stderr.lines().any(|line| line.contains(REFUSAL) && line.contains(cause)), "{outcome}");
            Ok(())
        })
    };
    mistakes.map(trial).into()
}
