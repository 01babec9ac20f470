//! Runs other people's test suites, as Debian built them for AMD GPUs.

mod driver;
mod findings;
mod ggml;
mod gtest;
mod jobs;
mod record;
mod rocblas;
mod sample;
mod suite;

use std::{
    fs,
    hash::{DefaultHasher, Hash, Hasher},
    num::NonZero,
    path::Path,
    sync::Mutex,
    time::Duration,
};

use anyhip_toolchain::paths;
use anyhow::{Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};

pub use self::suite::Suite;
use self::{
    record::{Record, Verdict},
    sample::Sample,
};
use crate::{EngineOption, Profile, Purpose, dist, setup};

/// So that the jobs end at about the same time.
const BATCHES_PER_JOB: usize = 4;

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
    /// Only the cases that this GoogleTest filter selects; for ggml, these operations, with commas between
    #[arg(long, allow_hyphen_values = true)]
    filter: Option<String>,
    #[command(flatten)]
    sample: Sample,
    /// Seconds allowed for one case
    #[arg(long, value_name = "SECONDS", default_value_t = 120)]
    time_limit: u64,
    /// Programs to run at once, each on its own share of the cores
    #[arg(long, short, default_value = "1")]
    jobs: NonZero<usize>,
    /// Run again what did not pass, and keep the passes even of earlier builds
    #[arg(long)]
    retry: bool,
    /// Run under the memory and race checker, and list its findings
    #[arg(long)]
    check: bool,
    #[command(flatten)]
    profile: Profile,
    /// Given to each program
    #[arg(last = true)]
    arguments: Vec<String>,
}

fn name(program: &Path) -> String {
    program.file_name().unwrap_or_default().to_string_lossy().into()
}

pub fn is_chosen(program: &Path, parts: &[String]) -> bool {
    parts.is_empty() || parts.iter().any(|part| name(program).contains(part))
}

pub fn run(options: &Options) -> Result<()> {
    setup::run(Purpose::Build)?;
    dist::build(options.profile, &paths::dist())?;
    let (root, engine) = (options.suite.install()?, options.engine.get());
    let (harness, filter) = (options.suite.harness(), options.filter.as_deref().or(options.suite.usual_filter()));
    let mut run_name = format!("{}-{}-{}", options.suite.packages()[0], engine.name(), options.arch);

    let (mut data, sampled_data) = (options.suite.data(&root), tempfile::NamedTempFile::new()?);
    if let Some(data) = data.as_mut().filter(|_| !options.sample.is_whole()) {
        rocblas::write_sample(data, options.sample, sampled_data.path())?;
        *data = sampled_data.path().into();
        // Cases that would share a name are numbered, so a name means one case only within a sample.
        run_name += &format!("-{}", options.sample.label());
    }
    run_name += if options.check { "-checked" } else { "" };
    let journal = paths::target().join("suites").join(format!("{run_name}-findings.jsonl"));
    let command = |program: &Path| {
        let mut command = options.suite.command(&root, program, engine);
        command.args(data.iter().flat_map(|data| [Path::new("--data"), data]));
        if options.check {
            command.env("ANYHIP_CHECK", "1").env("ANYHIP_CHECK_JOURNAL", &journal);
        }
        command.env("ANYHIP_ARCH", &options.arch).args(&options.arguments);
        command
    };

    if options.check {
        findings::start(&journal)?;
    }
    let mut chosen = Vec::new();
    for program in options.suite.programs(&root)?.into_iter().filter(|it| is_chosen(it, &options.program)) {
        let mut cases = harness.list(command(&program), filter)?;
        cases.retain(|case| data.is_some() || options.sample.holds((name(&program), case)));
        chosen.push((program, cases));
    }
    let total = chosen.iter().map(|(_, cases)| cases.len()).sum::<usize>();
    ensure!(total > 0, "no case is selected");

    let record = Record::open(&paths::target().join("suites").join(run_name + ".jsonl"), build()?, options.retry)?;
    let bar = ProgressBar::new(total as u64);
    bar.set_style(ProgressStyle::with_template("{bar:30} {pos}/{len} {elapsed} {wide_msg}")?);
    let mut batches = Vec::new();
    for (program, cases) in &chosen {
        let left: Vec<_> = cases.iter().filter(|case| record.verdict(&name(program), case).is_none()).collect();
        bar.inc((cases.len() - left.len()) as u64);
        let share = total.div_ceil(BATCHES_PER_JOB * options.jobs.get()).min(harness.cases_per_process());
        for alike in <[Vec<_>; 2]>::from(left.into_iter().partition(|case| harness.needs_slow_set_up(case))) {
            batches.extend(alike.chunks(share).map(|batch| (program, batch.to_vec())));
        }
    }
    let (shared, limit) = (Mutex::new(record), Duration::from_secs(options.time_limit));
    let record = || shared.lock().expect("no job panics");
    jobs::run(options.jobs, batches, |(program, cases)| {
        let program_name = name(program);
        bar.set_message(program_name.clone());
        let launches = driver::run(harness, &|| command(program), &cases, limit, &mut |result| {
            bar.inc(1);
            if !matches!(result.verdict, Verdict::Pass | Verdict::Skipped) {
                let cause = result.output.lines().find(|line| line.starts_with("anyhip: ")).unwrap_or_default();
                bar.suspend(|| println!("{}: {program_name} {} {cause}", result.verdict.name(), result.case));
            }
            record().add(&program_name, &result)
        })?;
        record().add_launches(&program_name, launches)
    })?;
    bar.finish_and_clear();
    if options.check {
        findings::list(&journal)?;
    }
    record().report(&chosen.into_iter().map(|(program, cases)| (name(&program), cases)).collect::<Vec<_>>())
}

/// Tells one build of anyhip from another.
fn build() -> Result<String> {
    let mut hasher = DefaultHasher::new();
    fs::read(paths::dist().join(dist::RUNTIME))?.hash(&mut hasher);
    Ok(format!("{:016x}", hasher.finish()))
}
