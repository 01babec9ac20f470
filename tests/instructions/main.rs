//! Every instruction, on every engine, against values worked out here from AMD's manuals.
//!
//! `tables` holds the cases: assembly text, and a model that shares no code with anyhip. They are written for all
//! families at once, and LLVM's assembler picks out those that a processor has.
//!
//! Each mnemonic runs on every engine for the first target that has it. Of its other forms and targets a fixed sample
//! runs, or all if `ALL_CASES` is set. The exceptions are CDNA's small-float instructions, sparse products and the
//! formatted buffer accesses, which take LLVM long: the JIT and `ptxas` get a sample of those too.

mod alu;
mod endings;
mod grid;
mod harness;
mod tables;

use std::{
    collections::BTreeSet,
    env,
    process::ExitCode,
    sync::{LazyLock, OnceLock},
};

use anyhip_tests::{Engine, Result, ensure, module::Target, on, once, ptx::assembling};

use crate::{
    harness::{Case, seeded},
    tables::TABLES,
};

const TARGETS: [Target; 11] = [
    Target::new("gfx1100", 32),
    Target::new("gfx1100", 64),
    Target { flushes: true, ..Target::new("gfx1100", 32) },
    Target::new("gfx1030", 32),
    Target::new("gfx90a", 64),
    Target::new("gfx1201", 32),
    Target::new("gfx942", 64),
    Target::new("gfx950", 64),
    Target::new("gfx1151", 32),
    Target::new("gfx1012", 32),
    Target::new("gfx900", 64),
];

static IMPLEMENTED: LazyLock<BTreeSet<&str>> = LazyLock::new(|| anyhip_lift::mnemonics().into_iter().collect());

fn main() -> ExitCode {
    let mut trials = vec![once("every_instruction_has_a_case", every_instruction_has_a_case)];
    trials.extend(on(Engine::TRANSLATORS, "endings", endings::check));
    trials.extend(on(Engine::TRANSLATORS, "grid", grid::check));
    for (place, target) in TARGETS.into_iter().enumerate() {
        for (table, (title, _)) in TABLES.iter().enumerate() {
            let name = format!("{target}::{title}");
            trials.extend(on(Engine::TRANSLATORS, &name, move |engine| {
                harness::check(target, &chosen(place, table, engine == Engine::Jit)?, engine)
            }));
            trials
                .push(assembling(&name, move |ptxas| harness::check_ptx(target, &chosen(place, table, true)?, ptxas)));
        }
    }
    anyhip_tests::main(trials)
}

fn accepted(place: usize, table: usize) -> Result<Vec<Case>> {
    harness::accepted(TARGETS[place], TABLES[table].1, &IMPLEMENTED)
}

/// The mnemonics that have a case in the table on one of the targets before `place`.
fn tested_before(place: usize, table: usize) -> Result<BTreeSet<&'static str>> {
    static TESTED: [[OnceLock<Vec<String>>; TABLES.len()]; TARGETS.len()] =
        [const { [const { OnceLock::new() }; TABLES.len()] }; TARGETS.len()];
    for (place, tested) in TESTED[..place].iter().enumerate().filter(|(_, tested)| tested[table].get().is_none()) {
        let cases = accepted(place, table)?;
        let plain = cases.iter().filter(|case| !case.is_variant);
        tested[table].get_or_init(|| plain.flat_map(Case::subjects).map(Into::into).collect());
    }
    Ok(TESTED[..place].iter().filter_map(|tested| tested[table].get()).flatten().map(String::as_str).collect())
}

fn chosen(place: usize, table: usize, compiled: bool) -> Result<Vec<Case>> {
    let (known, mut cases) = (tested_before(place, table)?, accepted(place, table)?);
    // Where a table is small, the wave's size and the family matter to most of it.
    let large_code = TABLES[table].0 == "small_float" && place != 0;
    let (small, textures) = (cases.len() < 100, TABLES[table].0 == "texture");
    cases.retain(|case| {
        let new = case.subjects().any(|name| !known.contains(name));
        let one_in = match (compiled, new) {
            (true, _) if large_code && case.operands.iter().any(|operand| operand.ty.words() > 4) => u32::MAX,
            (true, _) if large_code => 12,
            (true, _) if ["v_smfmac", "v_swmmac"].iter().any(|sparse| case.text.contains(sparse)) => 8,
            (true, false) if textures => 64,
            (true, true) if textures && (case.is_variant || case.text.contains("format")) => 8,
            (_, true) if !case.is_variant => 1,
            (false, _) if new || small => 1,
            (false, _) => 6,
            (true, _) if small => {
                if place < 2 {
                    2
                } else {
                    8
                }
            }
            (true, _) => {
                if new {
                    12
                } else {
                    48
                }
            }
        };
        env::var_os("ALL_CASES").is_some() || seeded(&format!("{place}{}", case.text)).u32(..one_in) == 0
    });
    Ok(cases)
}

fn every_instruction_has_a_case() -> Result<()> {
    let mut missing = IMPLEMENTED.clone();
    for table in 0..TABLES.len() {
        missing = &missing - &tested_before(TARGETS.len(), table)?;
    }
    missing.retain(|name| !endings::ENDINGS.iter().any(|(text, _)| text.split(' ').next() == Some(name)));
    missing.retain(|name| !grid::MNEMONICS.contains(&&**name));
    ensure!(missing.is_empty(), "no case tests {missing:?}");
    Ok(())
}
