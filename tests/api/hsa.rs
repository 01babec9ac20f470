//! Running the cases over HSA. `cargo xtask hsa` names the engine in `API_ENGINE` and the GPU in `API_ARCH`.

use std::{env, sync::LazyLock};

use anyhip_tests::{Build, Engine, Run};

/// The only engine to run on, if one is named.
pub static ENGINE: LazyLock<Option<Engine>> = LazyLock::new(|| Some(env::var("API_ENGINE").ok()?.parse().unwrap()));
/// The GPU, unless it is the usual one.
pub static OTHER_PROCESSOR: LazyLock<Option<String>> =
    LazyLock::new(|| env::var("API_ARCH").ok().filter(|it| it != "gfx1100"));

/// Cases that say nothing about anything over HSA, each by a part of its name and with the reason.
const NOT_FOR_HSA: &[(&str, &str)] = &[
    ("a_named_back_end_that_cannot_start", "it needs a machine with no AMD GPU"),
    ("a_reset_clears_it", "an AMD GPU that has faulted fails for good"),
    ("an_unknown_instruction", "nothing is translated"),
    ("larger_than_the_device", "managed memory is pinned, and the simulated GPU is as large as the host"),
];

const FAILS_ON_AMD: &str = include_str!("fails_on_amd.txt");

pub fn for_processor(build: Build) -> Build {
    OTHER_PROCESSOR.iter().fold(build, |build, processor| build.targets(&[processor]))
}

/// Why a case is skipped, if it is.
pub fn excuse(case: &str, engine: Engine) -> Option<&'static str> {
    let everywhere = NOT_FOR_HSA.iter().find(|(part, _)| case.contains(part)).map(|&(_, why)| why);
    let everywhere = everywhere.or(match OTHER_PROCESSOR.as_deref() {
        Some("gfx942" | "gfx950") if case.starts_with("textures::") => Some("this GPU has no texture unit"),
        Some(_) if case.contains("b44_a_module_for") || case.contains("b44_build_1623") => Some("it names gfx1100"),
        _ => None,
    });
    match engine {
        Engine::Hsa | Engine::Sim => everywhere,
        Engine::Amd(amd) => {
            let known =
                FAILS_ON_AMD.lines().filter_map(|line| line.strip_prefix(case)?.strip_prefix(' ')?.split_once(' '));
            let mut here = known.filter(|(releases, _)| releases.contains(&amd.0.to_string()));
            everywhere.or(here.next().map(|(_, what)| what))
        }
        _ => None,
    }
}

/// Gives the simulator the devices that a note asks for. It takes their number from the entry for the CPU, whose own
/// devices are hidden.
pub fn simulate(run: Run, devices: &str) -> Run {
    let groups = devices.trim_start_matches("cpu").trim_start_matches(':');
    let count = groups.split('+').map(|size| size.parse().unwrap_or(1)).sum::<u32>();
    let visible = Vec::from_iter((0..count).map(|ordinal| ordinal.to_string())).join(",");
    let groups = if groups.is_empty() { "1" } else { groups };
    run.env("ANYHIP_DEVICES", format!("hsa,cpu:{groups}")).env("HIP_VISIBLE_DEVICES", visible)
}
