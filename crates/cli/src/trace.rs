//! `anyhip trace`.

mod summary;
mod timeline;

use std::{
    collections::HashMap,
    fs::{self, File},
    io::{self, BufReader, BufWriter},
    path::{Path, PathBuf},
    process::ExitCode,
    rc::Rc,
};

use anyhip_device::trace::{self, Kind, Span, Track};
use anyhow::{Context, Result};

use self::{summary::Summary, timeline::Timeline};
use crate::{child, kernels::plain_name, run};

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// Where to write the timeline, which https://ui.perfetto.dev opens
    #[arg(short, long, value_name = "FILE", default_value = "anyhip-trace.json")]
    output: PathBuf,
    /// How many kernels, copies and calls the table lists, of each
    #[arg(long, value_name = "COUNT", default_value_t = 10)]
    top: usize,
    #[command(flatten)]
    run: run::Options,
}

/// Ends as the program does, once the trace is written.
pub fn run(options: Options) -> Result<ExitCode> {
    let Options { output, top, run } = options;
    let mut command = run.into_command()?;
    let cannot_write = || format!("cannot write {output:?}");
    let file = File::create(&output).with_context(cannot_write)?;
    let folder =
        tempfile::Builder::new().prefix("anyhip-trace-").tempdir().context("cannot make a temporary folder")?;

    let start = trace::now();
    let status = match child::run(command.env(trace::FOLDER, std::path::absolute(folder.path())?)) {
        Ok(status) => status,
        Err(error) => return Ok(run::not_started(&command, &error)),
    };
    let mut summary = Summary::new(trace::now() - start);
    let mut timeline = Timeline::new(BufWriter::new(file), start).with_context(cannot_write)?;
    for path in processes(folder.path())? {
        let mut spans = Vec::new();
        let mut names = Names::default();
        let keep = |span: Span<&str>| {
            spans.push(names.of(span));
            Ok(())
        };
        trace::read(BufReader::new(File::open(&path)?), keep).with_context(|| format!("cannot read {path:?}"))?;
        separate(&mut spans);
        spans.iter().for_each(|span| summary.add(span));
        timeline.add_process(&spans).with_context(cannot_write)?;
    }
    timeline.finish().with_context(cannot_write)?;
    folder.close()?;
    summary.print(top, &output, &mut io::stderr().lock())?;

    Ok(child::end_as(status))
}

/// Their files, in the order in which they first called HIP.
fn processes(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

type Name = Rc<str>;

/// Each name once, as people read it.
#[derive(Default)]
struct Names(HashMap<String, Name>);

impl Names {
    fn of(&mut self, Span { kind, name, track, start, end, correlation, details }: Span<&str>) -> Span<Name> {
        let known = self.0.get(name).cloned();
        let name = known.unwrap_or_else(|| self.0.entry(name.into()).or_insert(plain_name(name).into()).clone());
        Span { kind, name, track, start, end, correlation, details }
    }
}

/// A stream does one thing at a time, but spans from a GPU's clock and from the host's may overlap a little.
fn separate(spans: &mut [Span<Name>]) {
    spans.sort_by_key(|span| (span.kind != Kind::Process, span.track, span.start));
    for index in 1..spans.len() {
        let (track, end) = (spans[index - 1].track, spans[index - 1].end);
        let span = &mut spans[index];
        if span.track == track && matches!(track, Track::Stream { .. }) {
            (span.start, span.end) = (span.start.max(end), span.end.max(end));
        }
    }
}
