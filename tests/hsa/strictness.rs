//! The simulator refuses each mistake in `careless.h`, and says what it is.

use anyhip_tests::{Engine, Trial, ensure, once};

use crate::{REFUSAL, case};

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
            let outcome = case(name, Engine::Sim, "gfx1100")?.env("ANYHIP_DEVICES", "cpu:2").succeeds()?;
            ensure!(outcome.stderr.lines().any(|line| line.contains(REFUSAL) && line.contains(cause)), "{outcome}");
            Ok(())
        })
    };
    mistakes.map(trial).into()
}
