//! `anyhip inspect`: lists the kernels in a file, or prints one.

mod report;
mod stage;

use std::{
    collections::BTreeMap,
    io::{BufWriter, Write},
    process::ExitCode,
};

use anyhip_code_object::Bundle;
use anyhip_device::Settings;
use anyhow::{Result, bail};
use indicatif::BinaryBytes;

use self::stage::{Shape, Stage};
use crate::kernels::{Selection, translate_all};

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    selection: Selection,
    /// Print one kernel in this form, and nothing else
    #[arg(long, value_name = "FORM", ignore_case = true)]
    show: Option<Stage>,
    /// Check that each kernel translates as far as this form
    #[arg(long, value_name = "FORM", ignore_case = true, default_value = "lifted", conflicts_with = "show")]
    through: Stage,
    /// List the kernels without translating them
    #[arg(long, conflicts_with_all = ["show", "through"])]
    list: bool,
    /// Leave out the line for each kernel
    #[arg(long, conflicts_with = "show")]
    summary: bool,
    #[command(flatten)]
    shape: Shape,
}

/// Exits with 1 if a kernel does not translate.
pub fn run(options: &Options, out: &mut impl Write) -> Result<ExitCode> {
    let settings = Settings::from_environment()?;
    let (bundles, device) = options.selection.open(&settings)?;
    if options.show.is_none() {
        list_targets(&bundles, out)?;
    }
    let mut kernels = options.selection.kernels(&bundles, device)?;
    if options.selection.kernel.is_some() {
        // Each translation unit that uses a template has its own copy.
        kernels.sort_by(|a, b| a.kernel.name.cmp(&b.kernel.name));
        kernels.dedup_by(|a, b| a.kernel.name == b.kernel.name);
    }

    if let Some(stage) = options.show {
        let [found] = &kernels[..] else {
            let some: Vec<_> = kernels.iter().take(5).map(|found| &found.kernel.name).collect();
            bail!("--show needs one kernel, and there are {}: choose with --kernel among {some:?}", kernels.len());
        };
        return match stage.translate(found, &options.shape) {
            Ok(text) => Ok(write!(out, "{text}").map(|()| ExitCode::SUCCESS)?),
            Err(failure) => {
                eprintln!("anyhip: {}", failure.message);
                Ok(ExitCode::FAILURE)
            }
        };
    }

    let translate = |found: &_| options.through.translate(found, &options.shape).map(drop);
    let failures = (!options.list).then(|| translate_all(&kernels, settings.worker_threads(), translate));
    let out = &mut BufWriter::new(out);
    if !options.summary {
        report::table(&kernels, failures.as_deref(), out)?;
    }
    report::summary(&kernels, failures.as_deref(), device, out)?;
    out.flush()?;
    Ok(if failures.iter().flatten().any(Option::is_some) { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn list_targets(bundles: &[Bundle], out: &mut impl Write) -> Result<()> {
    let mut targets = BTreeMap::<_, (usize, u64)>::new();
    for entry in bundles.iter().flat_map(Bundle::entries) {
        let (count, bytes) = targets.entry((entry.target, &entry.name)).or_default();
        (*count, *bytes) = (*count + 1, *bytes + entry.size);
    }
    writeln!(out, "{:24} {:>12} {:>11}", "target", "code objects", "size")?;
    for ((target, name), (count, bytes)) in targets {
        let (name, size) = (name.escape_debug().to_string(), BinaryBytes(bytes).to_string());
        writeln!(out, "{name:24} {count:12} {size:>11}{}", if target.is_some() { "" } else { "  not supported" })?;
    }
    Ok(writeln!(out)?)
}
