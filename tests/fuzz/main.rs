//! Differential fuzzing. `FUZZ_SEED` chooses the seeds; `cargo xtask fuzz` goes through one round after another.
//!
//! Generated C++ is compared with the host's own build, which tests the whole translation. Generated assembly is
//! compared with the literal interpreter, which tests the passes and back ends on code that no compiler would write.

mod access;
mod assembly;
mod shrink;
mod source;
mod threads;

use std::{env, ops::Range, process::ExitCode};

use anyhip_tests::{
    Build, Engine, Result, Run, bail,
    module::{Module, Target},
    on, once,
    ptx::assembling,
};

use crate::assembly::Program;

const SOURCE_TARGETS: [&str; 4] = ["gfx1100", "gfx90a", "gfx1030", "gfx1201"];
const SOURCE_KERNELS: u64 = 16;
/// With how many kernels each gets in a round. What needs no compiler runs more.
const ASSEMBLY_TARGETS: [(Target, u64); 2] = [(Target::new("gfx1100", 32), 32), (Target::new("gfx1100", 64), 16)];
const QUICK_FACTOR: u64 = 8;

fn main() -> ExitCode {
    let round: u64 = env::var("FUZZ_SEED").map_or(0, |round| round.parse().expect("FUZZ_SEED is a number"));
    let seeds = move |count: u64| round * count..(round + 1) * count;
    let processor = SOURCE_TARGETS[round as usize % SOURCE_TARGETS.len()];
    let like_the_host = move |source: String, engine| {
        let build = Build::text(source).include("tests/kernels").targets(&[processor]);
        Run::new(build.flags(&["-ffp-contract=off", "-w"]).program()?, engine).launches().map(drop)
    };
    let mut trials =
        on(Engine::TRANSLATORS, "source", move |engine| like_the_host(source::program(seeds(SOURCE_KERNELS)), engine));
    trials.extend(on([Engine::Jit, Engine::Avx2, Engine::Cuda], "access", move |engine| {
        like_the_host(access::program(seeds(SOURCE_KERNELS)), engine)
    }));
    for (target, count) in ASSEMBLY_TARGETS {
        let name = format!("assembly::{target}");
        trials.extend(on([Engine::Jit, Engine::Avx2, Engine::Cuda], &name, move |engine| {
            agree(target, seeds(count), &|module| module.run(engine))
        }));
        let many = seeds(count * QUICK_FACTOR);
        trials.extend(on([Engine::Interpret], &name, move |engine| {
            agree(target, many.clone(), &|module| module.run(engine))
        }));
        trials
            .push(once(&format!("{name}::threads"), move || agree(target, seeds(count * QUICK_FACTOR), &threads::run)));
        trials.push(assembling(&name, move |ptxas| {
            ptxas.check_module(&assemble(target, &programs(target, seeds(count)))?)
        }));
    }
    anyhip_tests::main(trials)
}

/// Gives each kernel's memory.
type Runner<'a> = &'a dyn Fn(&Module) -> Result<Vec<Result<Vec<u8>>>>;

fn programs(target: Target, seeds: Range<u64>) -> Vec<Program> {
    seeds.map(|seed| Program::generate(target, seed)).collect()
}

fn assemble(target: Target, programs: &[Program]) -> Result<Module> {
    Module::assemble(target, programs.iter().enumerate().map(|(number, program)| program.kernel(number)).collect())
}

/// The first of the programs on which `run` and the literal interpreter differ, and how.
fn first_difference(target: Target, programs: &[Program], run: Runner) -> Result<Option<(Program, String)>> {
    let module = assemble(target, programs)?;
    for ((program, want), got) in programs.iter().zip(module.run(Engine::Literal)?).zip(run(&module)?) {
        let want = want?;
        if let Some(how) = got.map_or_else(|error| Some(error.to_string()), |got| program.difference(&got, &want)) {
            return Ok(Some((program.clone(), how)));
        }
    }
    Ok(None)
}

fn agree(target: Target, seeds: Range<u64>, run: Runner) -> Result<()> {
    let Some(found) = first_difference(target, &programs(target, seeds), run)? else { return Ok(()) };
    // A smaller program that cannot be assembled here, as in a pack, only ends the search.
    let (program, how) = shrink::smallest(found, |smaller| first_difference(target, smaller, run).ok().flatten());
    let file = assemble(target, std::slice::from_ref(&program)).map(|module| module.code_object).unwrap_or_default();
    bail!("{how}\n{}\n{}", file.display(), target.spell(&program.to_string()))
}
