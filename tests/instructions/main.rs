//! Every instruction, on every engine, against values worked out here from AMD's manuals.
//!
//! `tables` holds the cases: assembly text, and a model that shares no code with anyhip. They are written for all
//! families at once, and LLVM's assembler picks out those that a processor has.

mod alu;
mod harness;
mod tables;

use std::{collections::BTreeSet, process::ExitCode, sync::LazyLock};

use anyhip_tests::{Engine, Result, ensure, module::Target, on, once};

use crate::{harness::Case, tables::TABLES};

/// An instruction is compiled for the first of these that has it, and for the first of each wave size if its meaning
/// depends on that. The interpreter runs it on all.
const TARGETS: &[Target] = &[
    Target::new("gfx1100", 32),
    Target::new("gfx1100", 64),
    Target { flushes: true, ..Target::new("gfx1100", 32) },
    Target::new("gfx90a", 64),
    Target::new("gfx1030", 32),
    Target::new("gfx1201", 32),
    Target::new("gfx942", 64),
    Target::new("gfx950", 64),
    Target::new("gfx1012", 32),
    Target::new("gfx900", 64),
];

static IMPLEMENTED: LazyLock<BTreeSet<String>> =
    LazyLock::new(|| anyhip_lift::mnemonics().into_iter().map(Into::into).collect());

fn main() -> ExitCode {
    let mut trials = vec![once("every_instruction_has_a_case", every_instruction_has_a_case)];
    for (place, target) in TARGETS.iter().enumerate() {
        for &(name, table) in TABLES {
            trials.extend(on(Engine::TRANSLATORS, &format!("{target}::{name}"), move |engine| {
                harness::check(*target, &cases(table, place, engine == Engine::Jit)?, engine)
            }));
        }
    }
    anyhip_tests::main(trials)
}

fn cases(table: harness::Table, place: usize, _compiled: bool) -> Result<Vec<Case>> {
    harness::accepted(TARGETS[place], table, &IMPLEMENTED)
}

fn every_instruction_has_a_case() -> Result<()> {
    let mut missing = IMPLEMENTED.clone();
    for (place, &(_, table)) in (0..TARGETS.len()).flat_map(|place| TABLES.iter().map(move |table| (place, table))) {
        for case in cases(table, place, true)? {
            case.subjects().for_each(|name| _ = missing.remove(name));
        }
    }
    ensure!(missing.is_empty(), "no case tests {missing:?}");
    Ok(())
}
