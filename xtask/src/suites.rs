//! Runs other people's GoogleTest suites, as Debian built them for AMD GPUs.

mod gtest;
mod record;

use std::{
    fs,
    hash::{DefaultHasher, Hash, Hasher},
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use anyhip_toolchain::{Engine, Run, paths};
use anyhow::{Result, ensure};
use clap::ValueEnum;
use indicatif::{ProgressBar, ProgressStyle};

use self::record::{Record, Verdict};
use crate::{EngineOption, Profile, Purpose, debian::Apt, dist, setup};

#[derive(clap::Args)]
pub struct Options {
    suite: Suite,
    #[command(flatten)]
    engine: EngineOption,
    /// The GPU that the device claims to be
    #[arg(long, default_value = "gfx1100")]
    arch: String,
    /// Only the programs whose names contain this; may be repeated
    #[arg(long, value_name = "TEXT")]
    program: Vec<String>,
    /// Only the cases that this GoogleTest filter selects
    #[arg(long)]
    filter: Option<String>,
    /// Run about this percentage of each program's cases
    #[arg(long, value_name = "PERCENT", default_value_t = 100.0)]
    sample: f64,
    /// Chooses the sample
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Seconds allowed for one case
    #[arg(long, value_name = "SECONDS", default_value_t = 120)]
    time_limit: u64,
    /// Run again what did not pass, and keep the passes even of earlier builds
    #[arg(long)]
    retry: bool,
    #[command(flatten)]
    profile: Profile,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Suite {
    Rocrand,
    Rocprim,
}

impl Suite {
    pub fn package(self) -> &'static str {
        match self {
            Self::Rocrand => "librocrand1-tests",
            Self::Rocprim => "librocprim-tests",
        }
    }

    /// Where the package and its libraries are unpacked, below the downloads or a pack's root.
    pub fn folder(self) -> PathBuf {
        Path::new("suites").join(self.package())
    }

    pub fn install(self) -> Result<PathBuf> {
        let root = if paths::is_packed() { paths::root().into() } else { paths::downloads() }.join(self.folder());
        if !root.exists() {
            setup::download(&root, &format!("Debian's {}", self.package()), |scratch| {
                let apt = Apt::new(scratch, &["sid"])?;
                apt.download_with_dependencies(self.package())?;
                apt.unpack_into(&scratch.join("done"))
            })?;
        }
        Ok(root)
    }

    pub fn programs(self, root: &Path) -> Result<Vec<PathBuf>> {
        let mut programs = Vec::new();
        for entry in fs::read_dir(root.join("usr/libexec/rocm").join(self.package()))? {
            let path = entry?.path();
            programs.extend(name(&path).starts_with("test_").then_some(path));
        }
        programs.sort();
        Ok(programs)
    }
}

fn name(program: &Path) -> String {
    program.file_name().unwrap_or_default().to_string_lossy().into()
}

pub fn is_chosen(program: &Path, parts: &[String]) -> bool {
    parts.is_empty() || parts.iter().any(|part| name(program).contains(part))
}

impl Options {
    /// The programs need a newer C library than the system's, so they start under their own loader.
    fn command(&self, root: &Path, program: &Path, engine: Engine) -> Command {
        let libraries = root.join("usr/lib/x86_64-linux-gnu");
        let run = Run::new(libraries.join("ld-linux-x86-64.so.2"), engine).library_folder(&libraries);
        run.env("ANYHIP_ARCH", &self.arch).args([program]).into_command()
    }

    /// A case's fate depends only on its name and the seed, so a larger sample holds a smaller one.
    fn samples(&self, program: &str, case: &str) -> bool {
        let mut hasher = DefaultHasher::new();
        (self.seed, program, case).hash(&mut hasher);
        (hasher.finish() % 1_000_000) < (self.sample * 10_000.0) as u64
    }
}

pub fn run(options: &Options) -> Result<()> {
    setup::run(Purpose::Build)?;
    dist::build(options.profile, &paths::dist())?;
    let (root, engine) = (options.suite.install()?, options.engine.get());

    let mut chosen = Vec::new();
    for program in options.suite.programs(&root)?.into_iter().filter(|it| is_chosen(it, &options.program)) {
        let mut cases = gtest::list(options.command(&root, &program, engine), options.filter.as_deref())?;
        cases.retain(|case| options.samples(&name(&program), case));
        chosen.push((program, cases));
    }
    let total = chosen.iter().map(|(_, cases)| cases.len()).sum::<usize>();
    ensure!(total > 0, "no case is selected");

    let run_name = format!("{}-{}-{}.jsonl", options.suite.package(), engine.name(), options.arch);
    let mut record = Record::open(&paths::target().join("suites").join(run_name), build()?, options.retry)?;
    let bar = ProgressBar::new(total as u64);
    bar.set_style(ProgressStyle::with_template("{bar:30} {pos}/{len} {elapsed} {wide_msg}")?);
    for (program, cases) in &chosen {
        let program_name = name(program);
        bar.set_message(program_name.clone());
        let left: Vec<_> = cases.iter().filter(|case| record.verdict(&program_name, case).is_none()).collect();
        bar.inc((cases.len() - left.len()) as u64);
        let limit = Duration::from_secs(options.time_limit);
        let launches = gtest::run(&|| options.command(&root, program, engine), &left, limit, &mut |result| {
            bar.inc(1);
            if !matches!(result.verdict, Verdict::Pass | Verdict::Skipped) {
                let cause = result.output.lines().find(|line| line.starts_with("anyhip: ")).unwrap_or_default();
                bar.suspend(|| println!("{}: {program_name} {} {cause}", result.verdict.name(), result.case));
            }
            record.add(&program_name, &result)
        })?;
        record.add_launches(&program_name, launches)?;
    }
    bar.finish_and_clear();
    record.report(&chosen.into_iter().map(|(program, cases)| (name(&program), cases)).collect::<Vec<_>>())
}

/// Tells one build of anyhip from another.
fn build() -> Result<String> {
    let mut hasher = DefaultHasher::new();
    fs::read(paths::dist().join(dist::RUNTIME))?.hash(&mut hasher);
    Ok(format!("{:016x}", hasher.finish()))
}
