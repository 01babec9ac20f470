//! The timeline, in the JSON format for trace events that Perfetto and Chrome read.

use std::io::{self, Write};

use anyhip_device::trace::{Kind, Span, Track};
use serde_json::{Value, json};

use super::Name;

/// Streams are shown as threads, with numbers above those that Linux gives.
const FIRST_STREAM: u32 = 1 << 23;

pub struct Timeline<W> {
    out: W,
    origin: u64,
    processes: u32,
    streams: u32,
    separator: &'static str,
}

fn category(kind: Kind) -> &'static str {
    match kind {
        Kind::Process | Kind::Call => "call",
        Kind::Translation => "translation",
        Kind::Kernel => "kernel",
        Kind::Copy => "copy",
        Kind::Fill => "fill",
        Kind::HostFunction => "host_function",
    }
}

/// Exact microseconds: with floats, a span could seem to outlast the one that it is in.
fn microseconds(nanoseconds: u64) -> impl std::fmt::Display {
    std::fmt::from_fn(move |f| write!(f, "{}.{:03}", nanoseconds / 1000, nanoseconds % 1000))
}

impl<W: Write> Timeline<W> {
    pub fn new(mut out: W, origin: u64) -> io::Result<Self> {
        write!(out, r#"{{"displayTimeUnit":"ns","traceEvents":["#)?;
        Ok(Self { out, origin, processes: 0, streams: 0, separator: "\n" })
    }

    fn next(&mut self) -> io::Result<&mut W> {
        self.out.write_all(std::mem::replace(&mut self.separator, ",\n").as_bytes())?;
        Ok(&mut self.out)
    }

    fn label(&mut self, what: &str, process: u64, thread: u32, name: &str) -> io::Result<()> {
        let event = json!({ "ph": "M", "name": what, "pid": process, "tid": thread, "args": { "name": name } });
        write!(self.next()?, "{event}")
    }

    /// The spans are in order of their tracks, after the one that names the process.
    pub fn add_process(&mut self, spans: &[Span<Name>]) -> io::Result<()> {
        let [Span { kind: Kind::Process, name, details: [process, ..], .. }, spans @ ..] = spans else { return Ok(()) };
        self.label("process_name", *process, 0, name)?;
        self.processes += 1;
        for track in spans.chunk_by(|a, b| a.track == b.track) {
            let thread = match track[0].track {
                Track::Thread(id) => id,
                Track::Stream { device, id } => {
                    self.streams += 1;
                    let thread = FIRST_STREAM + self.streams;
                    self.label("thread_name", *process, thread, &format!("device {device}, stream {id}"))?;
                    thread
                }
            };
            track.iter().try_for_each(|span| self.add(*process, thread, span))?;
        }
        Ok(())
    }

    fn add(&mut self, process: u64, thread: u32, span: &Span<Name>) -> io::Result<()> {
        let &Span { kind, start, end, correlation, details: [first, y, z, block @ ..], .. } = span;
        let (time, duration) =
            (microseconds(start.saturating_sub(self.origin)), microseconds(end.saturating_sub(start)));
        let (category, name, ordinal) = (category(kind), Value::from(&*span.name), self.processes);
        let out = self.next()?;
        write!(out, r#"{{"ph":"X","cat":"{category}","name":{name},"pid":{process},"tid":{thread},"#)?;
        write!(out, r#""ts":{time},"dur":{duration},"#)?;
        if correlation != 0 {
            // An arrow leads from a call to its work, and on through the nodes of a graph.
            let (flow, arrives) = (u64::from(ordinal) << 40 | correlation, kind != Kind::Call);
            write!(out, r#""bind_id":"{flow:#x}","flow_in":{arrives},"flow_out":true,"#)?;
        }
        write!(out, r#""args":{{"correlation":{correlation}"#)?;
        match kind {
            Kind::Call => write!(out, r#","status":{first}"#)?,
            Kind::Kernel => write!(out, r#","grid":"{:?}","block":"{block:?}""#, [first, y, z])?,
            Kind::Copy | Kind::Fill => write!(out, r#","bytes":{first}"#)?,
            _ => {}
        }
        write!(out, "}}}}")
    }

    pub fn finish(mut self) -> io::Result<()> {
        writeln!(self.out, "\n]}}")?;
        self.out.flush()
    }
}
