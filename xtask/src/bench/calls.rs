//! Programs that time the runtime's calls, and print a line for each case: its name, a time and a checksum.

use anyhip_toolchain::{Build, Engine, process::CommandExt};
use anyhow::{Context, Result, bail, ensure};

use super::{
    Contender, peers,
    table::{Table, median},
};

pub fn program() -> Build {
    Build::file("benches/calls.cpp")
}

pub fn run(engine: Engine, rounds: u8) -> Result<()> {
    let mut contenders = vec![Contender::ours("anyhip", &program(), engine)?];
    if engine == Engine::Cuda {
        contenders.extend(peers::nvcc("calls.cpp")?);
    }
    compare(&format!("Calls on {}: µs each", engine.name()), &mut contenders, rounds)
}

struct Case {
    name: String,
    time: f64,
    checksum: f64,
}

fn cases(output: &str) -> Result<Vec<Case>> {
    let case = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [name, time, checksum] => Ok(Case { name: name.into(), time: time.parse()?, checksum: checksum.parse()? }),
        _ => bail!("a benchmark printed {line:?}"),
    };
    output.lines().map(case).collect()
}

/// Fails unless both ran the same cases with the same results.
fn agree(ours: &[Case], theirs: &[Case]) -> Result<()> {
    ensure!(ours.iter().map(|it| &it.name).eq(theirs.iter().map(|it| &it.name)), "they ran different cases");
    for (ours, theirs) in ours.iter().zip(theirs) {
        let (name, ours, theirs) = (&ours.name, ours.checksum, theirs.checksum);
        ensure!(ours == theirs, "the checksums of {name} are {ours} and {theirs}");
    }
    Ok(())
}

fn compare(title: &str, contenders: &mut [Contender], rounds: u8) -> Result<()> {
    let mut runs: Vec<Vec<Vec<Case>>> = contenders.iter().map(|_| Vec::new()).collect();
    for _ in 0..rounds {
        for (contender, runs) in contenders.iter_mut().zip(&mut runs) {
            runs.push(cases(&contender.command.text()?)?);
        }
    }
    let (first, mut table) = (&runs[0][0], Table::new(title, &*contenders));
    for Case { name, .. } in first {
        let times =
            |runs: &[Vec<Case>]| runs.iter().flatten().filter(|it| it.name == *name).map(|it| it.time).collect();
        table.add(name, runs.iter().map(|runs| median(times(runs))).collect());
    }
    table.summarise();
    for (contender, runs) in contenders.iter().zip(&runs) {
        let differ = || format!("anyhip's first run and a run of {} disagree", contender.name);
        runs.iter().try_for_each(|run| agree(first, run)).with_context(differ)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_case_or_a_different_checksum_is_an_error() {
        let peer = cases("a 1.0 1000\nb 2.0 0\n").unwrap();
        let agrees = |output| agree(&cases(output).unwrap(), &peer).is_ok();
        assert!(agrees("a 9 1000\nb 9 0"));
        assert!(!["a 9 1001\nb 9 0", "a 9 nan\nb 9 0", "a 9 1000", "a 9 1000\nc 9 0"].into_iter().any(agrees));
    }
}
