//! C++ functions compiled for the GPU and for the host must agree, on every engine.

use std::{fs, path::PathBuf, process::ExitCode};

use anyhip_tests::{Build, Engine, Result, Run, on, paths, ptx::assembling};

/// A processor, an optimisation level, and the kernels to compile if not all: the interpreter runs them all anyway.
const BUILDS: [(&str, &str, &[&str]); 5] = [
    ("gfx1100", "O3", &[]),
    ("gfx1100", "O0", &["early_exits", "votes", "flat_pointers"]),
    ("gfx90a", "O3", &["early_exits", "nested_loops", "reduction", "votes", "shuffles", "atomics", "recursion"]),
    ("gfx1030", "O2", &["switches", "scratch_arrays", "indirect_calls"]),
    ("gfx1201", "O3", &["odd_shape", "waiting_for_a_workgroup", "barrier_after_a_wave_ends", "unaligned"]),
];

const WITH_TEXTURES: [&str; 3] = ["gfx90a", "gfx1030", "gfx1201"];

fn main() -> ExitCode {
    let trials = BUILDS.into_iter().flat_map(|(processor, level, compiled)| {
        let name = format!("{processor}_{level}");
        let mut trials = on(Engine::TRANSLATORS, &name, move |engine| {
            let chosen = if engine == Engine::Jit || (engine, level) == (Engine::Cuda, "O0") { compiled } else { &[] };
            Run::new(program(processor, level)?, engine).args(chosen).launches().map(drop)
        });
        trials.push(assembling(&name, move |ptxas| {
            let program = program(processor, level)?;
            let mut chosen = kernels()?.into_iter().filter(|name| compiled.is_empty() || compiled.contains(&&**name));
            chosen.try_for_each(|name| ptxas.check(&program, &name, 96))
        }));
        trials
    });
    let large = ["gfx1100", "gfx942"].into_iter().flat_map(|processor| {
        on([Engine::Interpret, Engine::Cuda], &format!("{processor}_large"), move |engine| {
            Run::new(Build::file("tests/kernels/large.hip").targets(&[processor]).program()?, engine)
                .launches()
                .map(drop)
        })
    });
    anyhip_tests::main(trials.chain(large).chain(WITH_TEXTURES.into_iter().flat_map(|processor| {
        on([Engine::Interpret, Engine::Cuda], &format!("{processor}_textures"), move |engine| {
            let build = Build::file("tests/kernels/textures.hip").targets(&WITH_TEXTURES).flags(&["-O1"]);
            let program = build.program()?;
            let run = || Run::new(&program, engine).env("ANYHIP_ARCH", processor);
            run().succeeds()?.stdout.lines().try_for_each(|case| run().args([case]).launches().map(drop))
        })
    })))
}

fn program(processor: &str, level: &str) -> Result<PathBuf> {
    let build = Build::file("tests/kernels/kernels.hip").targets(&[processor]);
    build.flags(&[&format!("-{level}"), "-ffp-contract=off"]).program()
}

fn kernels() -> Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(paths::root().join("tests/kernels"))? {
        let text = fs::read_to_string(entry?.path())?;
        names.extend(text.lines().filter_map(|line| Some(line.strip_prefix("KERNEL(")?.split_once(',')?.0.into())));
    }
    Ok(names)
}
