//! Packs cases into kernels, runs them, and compares their results with their models'.

mod case;
mod kernel;
mod number;
mod wave;

use std::collections::BTreeSet;

use anyhip_tests::{
    Engine, Result, ensure,
    module::{Kernel, Module, Target},
    ptx::Assembler,
};
pub use case::{Case, LDS_BYTES, Operand, Place};
use fastrand::Rng;
pub use number::{Kind, Type, ones, scale, signed};
pub use wave::Wave;

const CASES_PER_KERNEL: usize = 16;
const SCRATCH_BYTES: usize = 64;

pub type Table = fn(&mut Cases);

/// What a table adds its cases to. It need not know which of them the target has.
pub struct Cases<'a> {
    pub target: Target,
    implemented: &'a BTreeSet<&'a str>,
    list: Vec<Case>,
}

impl Cases<'_> {
    /// The mnemonics that match a pattern and that anyhip has. Braces hold alternatives, as in a shell.
    pub fn names(&self, pattern: &str) -> Vec<String> {
        pattern
            .split_whitespace()
            .flat_map(alternatives)
            .filter(|name| self.implemented.contains(name.as_str()))
            .collect()
    }

    pub fn starting_with(&self, prefix: &str) -> Vec<String> {
        self.implemented.iter().filter(|name| name.starts_with(prefix)).map(|&name| name.into()).collect()
    }

    pub fn add(&mut self, subjects: &str, template: &str, model: impl Fn(&mut Wave) + 'static) -> &mut Case {
        self.list.push_mut(Case::new(self.target, subjects, template, model))
    }

    /// Adds a case for each name, which takes the place of `@` in the template.
    pub fn each(&mut self, pattern: &str, template: &str, model: fn(&mut Wave)) -> &mut [Case] {
        let first = self.list.len();
        for name in self.names(pattern) {
            self.add(&name, &template.replace('@', &name), model);
        }
        &mut self.list[first..]
    }
}

fn alternatives(pattern: &str) -> Vec<String> {
    let Some((before, rest)) = pattern.split_once('{') else { return vec![pattern.into()] };
    let (choices, after) = rest.split_once('}').expect("a brace closes");
    choices.split(',').flat_map(|choice| alternatives(&format!("{before}{choice}{after}"))).collect()
}

/// The same for the same text, so that a case does not change when others are added.
pub fn seeded(text: &str) -> Rng {
    Rng::with_seed(xxhash_rust::xxh3::xxh3_64(text.as_bytes()))
}

/// The table's cases that the target has, under the names that they are written with.
pub fn accepted(target: Target, table: Table, implemented: &BTreeSet<&str>) -> Result<Vec<Case>> {
    let mut cases = Cases { target, implemented, list: Vec::new() };
    table(&mut cases);
    let mut cases = cases.list;
    cases.retain(|case| case.subjects().all(|name| implemented.contains(name)));
    let source = cases.iter().enumerate().map(|(number, case)| format!("case_{number}:\n{}\n", case.text));
    let printed = target.accepted(&source.collect::<String>())?;
    let mut printed = printed.split("\ncase_").skip(1);
    let instructions = |text: &str| text.lines().filter(|line| line.trim().starts_with(char::is_alphabetic)).count();
    cases.retain(|case| {
        let text = printed.next().unwrap_or_default();
        let words: Vec<_> = text.split_whitespace().map(without_encoding).collect();
        instructions(text) == instructions(&case.text) && case.subjects().all(|name| words.contains(&name))
    });
    // Scalar cases need more waves for as many samples, so they share kernels.
    cases.sort_by_key(Case::is_scalar);
    Ok(cases)
}

fn without_encoding(mnemonic: &str) -> &str {
    ["_dpp", "_sdwa", "_e32", "_e64"].iter().fold(mnemonic, |name, suffix| name.trim_end_matches(suffix))
}

/// A workgroup is one wave, with operands of its own.
struct Batch<'a> {
    cases: Vec<&'a Case>,
    /// By workgroup, then by case.
    waves: Vec<Wave<'a>>,
}

impl<'a> Batch<'a> {
    fn new(cases: &'a [Case], lanes: usize) -> Self {
        let large = |case: &Case| case.operands.iter().any(|operand| operand.ty.words() >= 8);
        let groups = match () {
            () if cases.iter().any(Case::is_scalar) => 96,
            () if cases.iter().all(large) => 2,
            () => 384 / lanes,
        };
        let mut randoms: Vec<Rng> = cases.iter().map(|case| seeded(&case.text)).collect();
        let mut waves = Vec::new();
        for _ in 0..groups {
            waves.extend(cases.iter().zip(&mut randoms).map(|(case, random)| Wave::generate(case, lanes, random)));
        }
        Self { cases: cases.iter().collect(), waves }
    }

    fn kernel(&self, number: usize, lanes: usize) -> Kernel {
        let uses = |place| self.cases.iter().flat_map(|case| &case.operands).any(|operand| operand.place == place);
        Kernel {
            name: format!("cases_{number:03}"),
            body: kernel::body(&self.cases, lanes),
            lds_bytes: if uses(Place::Lds) { LDS_BYTES } else { 0 },
            scratch_bytes: if uses(Place::Scratch) { SCRATCH_BYTES } else { 0 },
            groups: self.waves.len() / self.cases.len(),
            threads: lanes,
            memory: self.waves.iter().map(|wave| &wave.memory[..]).collect::<Vec<_>>().concat(),
        }
    }

    /// The first difference of each case.
    fn differences(&self, mut memory: &[u8], engine: Engine) -> Vec<String> {
        let mut differences = vec![None; self.cases.len()];
        for (before, (slot, case)) in self.waves.iter().zip(self.cases.iter().enumerate().cycle()) {
            let got = memory.split_off(..case.bytes()).expect("the buffer holds every wave");
            let mut want = before.clone();
            (case.model)(&mut want);
            // NVIDIA's own approximations are twice as coarse as AMD's.
            let replaced =
                |name: &str| name.ends_with("f32") && ["_rcp", "_rsq", "_exp"].iter().any(|it| name.contains(it));
            let coarse = engine == Engine::Cuda && case.subjects().any(replaced);
            let tolerance = case.tolerance.map(|ulps| if coarse { 2 * ulps } else { ulps });
            let difference = || Some(format!("{}\n    {}", case.text, want.difference(before, got, tolerance)?));
            differences[slot] = differences[slot].take().or_else(difference);
        }
        differences.into_iter().flatten().collect()
    }
}

fn assemble(target: Target, cases: &[Case]) -> Result<(Vec<Batch<'_>>, Module)> {
    let batches: Vec<_> = cases.chunks(CASES_PER_KERNEL).map(|cases| Batch::new(cases, target.lanes)).collect();
    let kernels = batches.iter().enumerate().map(|(number, batch)| batch.kernel(number, target.lanes)).collect();
    Ok((batches, Module::assemble(target, kernels)?))
}

pub fn check(target: Target, cases: &[Case], engine: Engine) -> Result<()> {
    const SHOWN: usize = 24;
    if cases.is_empty() {
        return Ok(());
    }
    let (batches, module) = assemble(target, cases)?;
    let mut faults = Vec::new();
    for ((batch, kernel), memory) in batches.iter().zip(&module.kernels).zip(module.run(engine)?) {
        match memory {
            Ok(memory) => {
                faults.extend(batch.differences(&memory, engine).iter().map(|it| format!("{}: {it}", kernel.name)))
            }
            Err(error) => faults.push(error.to_string()),
        }
    }
    let (count, file) = (cases.len(), module.code_object.display());
    ensure!(
        faults.is_empty(),
        "{} faults in {count} cases of {file}\n{}",
        faults.len(),
        faults[..faults.len().min(SHOWN)].join("\n")
    );
    Ok(())
}

pub fn check_ptx(target: Target, cases: &[Case], ptxas: Assembler) -> Result<()> {
    if cases.is_empty() {
        return Ok(());
    }
    ptxas.check_module(&assemble(target, cases)?.1)
}
