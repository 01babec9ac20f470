//! `anyhip check`. The library prints each finding as it is made; this gathers those of all the program's processes.

mod sarif;

use std::{
    env,
    ffi::OsString,
    fs::{self, File},
    io::Write,
    path::{Path, PathBuf},
    process::{Command, ExitCode},
};

use anyhip_check::variables;
use anyhip_device::Settings;
use anyhow::{Context, Result, anyhow};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::{child, run};

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// Check only the kernels whose names contain this; may be repeated
    #[arg(long, short, value_name = "NAME")]
    kernel: Vec<String>,
    /// A file of KIND:PATTERN lines for findings to leave out
    #[arg(long, value_name = "FILE")]
    suppressions: Option<PathBuf>,
    /// Write the findings as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Write the findings as SARIF, for code scanning
    #[arg(long, value_name = "FILE")]
    sarif: Option<PathBuf>,
    #[command(flatten)]
    program: run::Options,
}

#[derive(Default)]
struct Summary {
    /// In the order in which they were first seen, each with its key and its count.
    findings: Vec<(Value, Value, u64)>,
    launches: u64,
    suppressed: u64,
    /// Those that started HIP and came to a proper end.
    processes: u64,
}

impl Summary {
    /// A process that was killed may have left half a line.
    fn read(journal: &str) -> Self {
        let mut summary = Self::default();
        for mut entry in journal.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()) {
            let count = |name| entry[name].as_u64().unwrap_or(0);
            (summary.launches, summary.suppressed) =
                (summary.launches + count("launches"), summary.suppressed + count("suppressed"));
            let seen = entry["repeats"].as_u64().unwrap_or(1);
            match summary.findings.iter_mut().find(|(key, ..)| *key == entry["key"]) {
                Some((.., count)) => *count += seen,
                None if entry["finding"].is_object() => {
                    summary.findings.push((entry["key"].take(), entry["finding"].take(), seen))
                }
                None => summary.processes += 1,
            }
        }
        for (_, finding, count) in &mut summary.findings {
            finding["count"] = (*count).into();
        }
        summary
    }

    fn findings(&self) -> impl Iterator<Item = &Value> {
        self.findings.iter().map(|(_, finding, _)| finding)
    }

    fn print(&self) {
        let counted = |count: u64, one, several| format!("{count} {}", if count == 1 { one } else { several });
        let findings = counted(self.findings.len() as u64, "finding", "findings");
        let suppressed = if self.suppressed == 0 { String::new() } else { format!("; {} suppressed", self.suppressed) };
        let launches = match self.processes {
            0 => "no process used HIP and then exited normally".into(),
            _ => counted(self.launches, "launch", "launches") + " checked",
        };
        eprintln!("anyhip: {findings}, {launches}{suppressed}");
        for (key, _, count) in &self.findings {
            eprintln!("  {count:>8} x {}", key.as_str().unwrap_or_default().replace(char::is_control, " "));
        }
    }
}

/// Refuses what the library would, before the program has started.
fn validate(command: &Command) -> Result<()> {
    let given = |name: &str| command.get_envs().find(|(other, _)| *other == name).and_then(|(_, value)| value);
    let lookup = |name: &str| given(name).map(Into::into).or_else(|| env::var_os(name));
    let devices = anyhip_check::devices(&Settings::from_variables(lookup)?.devices);
    devices.and(anyhip_check::Options::from_variables(lookup)).map(drop).map_err(|cause| anyhow!(cause))
}

/// It is made before the program runs, so that a bad path does not cost a whole run.
fn create(path: Option<&Path>) -> Result<Option<File>> {
    path.map(|path| File::create(path).with_context(|| format!("cannot write {path:?}"))).transpose()
}

/// Gives 1 if there are findings, and else the program's own status.
pub fn run(options: Options) -> Result<ExitCode> {
    let journal = NamedTempFile::with_prefix("anyhip-check-").context("cannot make a temporary file")?;
    // The program may change its folder before it starts HIP.
    let suppressions = options.suppressions.map(std::path::absolute).transpose()?;
    let settings: [(_, Option<OsString>); _] = [
        (variables::CHECK, Some("1".into())),
        (variables::JOURNAL, Some(journal.path().into())),
        (variables::KERNELS, (!options.kernel.is_empty()).then(|| options.kernel.join(";").into())),
        (variables::SUPPRESSIONS, suppressions.map(Into::into)),
    ];
    let mut command = options.program.into_command()?;
    command.envs(settings.into_iter().filter_map(|(name, value)| Some((name, value?))));
    validate(&command)?;
    let outputs = [create(options.json.as_deref())?, create(options.sarif.as_deref())?];

    let status = match child::run(&mut command) {
        Ok(status) => status,
        Err(error) => return Ok(run::not_started(&command, &error)),
    };
    let summary = Summary::read(&String::from_utf8_lossy(&fs::read(journal.path())?));
    summary.print();
    let plain = json!({ "findings": Vec::from_iter(summary.findings()), "launches": summary.launches, "suppressed": summary.suppressed });
    for (file, document) in outputs.into_iter().zip([plain, sarif::log(summary.findings())]) {
        file.map(|mut file| file.write_all(format!("{document:#}\n").as_bytes()))
            .transpose()
            .context("cannot write the findings")?;
    }
    Ok(if summary.findings.is_empty() { child::end_as(status) } else { ExitCode::FAILURE })
}
