//! The spans behind `anyhip trace`. Each process appends its own to a file in the folder that [`FOLDER`] names, and the
//! command reads them all when the program has ended.

use std::borrow::Borrow;
use std::cell::Cell;
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant, UNIX_EPOCH};

use parking_lot::Mutex;

pub const FOLDER: &str = "ANYHIP_TRACE_DIR";

/// In place of a span's kind, it says that a name follows, which takes the next number.
const NEW_NAME: u8 = u8::MAX;
const LONGEST_NAME: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    /// The first span of a file, with the program's name.
    Process,
    Call,
    Translation,
    Kernel,
    Copy,
    Fill,
    HostFunction,
}

impl Kind {
    const ALL: [Self; 7] =
        [Self::Process, Self::Call, Self::Translation, Self::Kernel, Self::Copy, Self::Fill, Self::HostFunction];
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Track {
    Thread(u32),
    Stream { device: u32, id: u32 },
}

impl Track {
    pub fn this_thread() -> Self {
        Self::Thread(rustix::thread::gettid().as_raw_pid() as u32)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span<Name> {
    pub kind: Kind,
    pub name: Name,
    pub track: Track,
    /// In nanoseconds of [`now`].
    pub start: u64,
    pub end: u64,
    /// The same for a call and for the work that it queues; zero if it queues none.
    pub correlation: u64,
    /// A kernel's grid and block; the bytes of a copy or fill; a call's status; a process's id.
    pub details: [u64; 6],
}

impl<Name> Span<Name> {
    /// From `start` until now, on the calling thread.
    pub fn since(start: u64, kind: Kind, name: Name) -> Self {
        Self { kind, name, track: Track::this_thread(), start, end: now(), correlation: 0, details: [0; _] }
    }
}

/// A clock that all processes share.
pub fn now() -> u64 {
    time_of(Instant::now())
}

/// What [`now`] gave at an instant. Each process reads the date once, so setting it does not disturb one that runs.
pub fn time_of(instant: Instant) -> u64 {
    static ORIGIN: LazyLock<(Instant, Duration)> =
        LazyLock::new(|| (Instant::now(), UNIX_EPOCH.elapsed().unwrap_or_default()));
    let (origin, date) = *ORIGIN;
    (date + (instant - origin)).saturating_sub(origin - instant).as_nanos() as u64
}

struct Encoder<W> {
    out: W,
    names: HashMap<Box<str>, u32>,
}

impl<W: Write> Encoder<W> {
    fn encode(&mut self, span: &Span<&str>) -> io::Result<()> {
        let number = match self.names.get(span.name) {
            Some(&number) => number,
            None => {
                let text = &span.name.as_bytes()[..span.name.len().min(LONGEST_NAME)];
                self.out.write_all(&[&[NEW_NAME][..], &(text.len() as u32).to_le_bytes(), text].concat())?;
                let number = self.names.len() as u32;
                *self.names.entry(span.name.into()).or_insert(number)
            }
        };
        let track = match span.track {
            Track::Thread(id) => id.into(),
            Track::Stream { device, id } => u64::from(device + 1) << 32 | u64::from(id),
        };
        let head = [number.into(), track, span.start, span.end, span.correlation];
        self.out.write_all(&[span.kind as u8])?;
        self.out.write_all(head.map(u64::to_le_bytes).as_flattened())?;
        self.out.write_all(span.details.map(u64::to_le_bytes).as_flattened())
    }
}

/// Reads one process's file, as far as it is whole: a process that was killed may have left half a span.
pub fn read(mut file: impl Read, mut each: impl FnMut(Span<&str>) -> io::Result<()>) -> io::Result<()> {
    fn bytes<const N: usize>(file: &mut impl Read) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        file.read_exact(&mut bytes).map(|()| bytes)
    }
    let mut names = Vec::new();
    let mut next = || {
        let [tag] = bytes(&mut file)?;
        if tag == NEW_NAME {
            let mut text = vec![0; (u32::from_le_bytes(bytes(&mut file)?) as usize).min(LONGEST_NAME)];
            return file.read_exact(&mut text).map(|()| names.push(String::from_utf8_lossy(&text).into_owned()));
        }
        let words: [u8; 88] = bytes(&mut file)?;
        let [name, track, start, end, correlation, details @ ..]: [u64; 11] =
            std::array::from_fn(|index| u64::from_le_bytes(words.as_chunks().0[index]));
        let (&kind, name) =
            Kind::ALL.get(tag as usize).zip(names.get(name as usize)).ok_or(io::ErrorKind::InvalidData)?;
        let (device, id) = ((track >> 32) as u32, track as u32);
        let track = device.checked_sub(1).map_or(Track::Thread(id), |device| Track::Stream { device, id });
        each(Span { kind, name, track, start, end, correlation, details })
    };
    loop {
        match next() {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(()),
            outcome => outcome?,
        }
    }
}

static WANTED_IN: LazyLock<Option<PathBuf>> =
    LazyLock::new(|| std::env::var_os(FOLDER).filter(|folder| !folder.is_empty()).map(PathBuf::from));
static STOPPED: AtomicBool = AtomicBool::new(false);
static BUFFERED: AtomicBool = AtomicBool::new(false);
/// With the id of the process that made it, since a child that was forked before HIP started needs its own.
static FILE: Mutex<Option<(u32, Encoder<BufWriter<File>>)>> = Mutex::new(None);

#[inline]
pub fn is_on() -> bool {
    WANTED_IN.is_some() && !STOPPED.load(Relaxed)
}

/// For the child of a fork, in which another thread may hold the file for ever.
pub fn stop() {
    STOPPED.store(true, Relaxed);
}

/// Spans are written one by one unless something has undertaken to [`flush`] them.
pub fn set_buffered(buffered: bool) {
    // This also gives a forked child its own file, which a buffered write does not check.
    flush();
    BUFFERED.store(buffered, Relaxed);
    flush();
}

pub fn flush() {
    with_file(|file| file.out.flush());
}

pub fn record(span: &Span<impl Borrow<str>>) {
    let &Span { kind, track, start, end, correlation, details, .. } = span;
    with_file(|file| {
        file.encode(&Span { kind, name: span.name.borrow(), track, start, end, correlation, details })?;
        if BUFFERED.load(Relaxed) { Ok(()) } else { file.out.flush() }
    });
}

fn with_file(action: impl FnOnce(&mut Encoder<BufWriter<File>>) -> io::Result<()>) {
    let Some(folder) = WANTED_IN.as_ref().filter(|_| is_on()) else { return };
    let outcome = match &mut *FILE.lock() {
        Some((process, file)) if BUFFERED.load(Relaxed) || *process == std::process::id() => action(file),
        other => create(folder).and_then(|file| action(&mut other.insert((std::process::id(), file)).1)),
    };
    if let Err(error) = outcome {
        stop();
        let _ = writeln!(io::stderr(), "anyhip: the trace ends here, since {folder:?} cannot be written: {error}");
    }
}

fn create(folder: &Path) -> io::Result<Encoder<BufWriter<File>>> {
    let (process, start) = (std::process::id(), now());
    let file = File::create_new(folder.join(format!("{start:020}-{process}")))?;
    let mut encoder = Encoder { out: BufWriter::with_capacity(1 << 16, file), names: HashMap::new() };
    let program = PathBuf::from(std::env::args_os().next().unwrap_or_default());
    let name = program.file_name().unwrap_or_default().to_string_lossy();
    encoder.encode(&Span { details: [process.into(); _], ..Span::since(start, Kind::Process, &*name) })?;
    Ok(encoder)
}

thread_local! {
    /// When this thread last finished translating.
    pub static TRANSLATED: Cell<u64> = const { Cell::new(0) };
}

/// Runs a step of a kernel's translation.
pub(crate) fn translating<T>(kernel: &str, step: impl FnOnce() -> T) -> T {
    let (start, result) = (is_on().then(now), step());
    if let Some(span) = start.map(|start| Span::since(start, Kind::Translation, kernel)) {
        TRANSLATED.set(span.end);
        record(&span);
    }
    result
}

#[test]
fn a_file_that_is_cut_anywhere_gives_the_spans_before_the_cut() {
    let span = |(start, name)| {
        let track = if start % 2 == 0 { Track::Thread(7) } else { Track::Stream { device: 0, id: 7 } };
        Span {
            kind: Kind::ALL[start as usize],
            name,
            track,
            start,
            end: 9,
            correlation: 8,
            details: [1, 2, 3, 4, 5, 6],
        }
    };
    let spans: Vec<_> = (0..).zip(["a", "\"é\n", "a", ""]).map(span).collect();
    let mut encoder = Encoder { out: Vec::new(), names: HashMap::new() };
    let ends: Vec<_> = spans.iter().map(|span| encoder.encode(span).map(|()| encoder.out.len()).unwrap()).collect();
    for cut in 0..=encoder.out.len() {
        let mut expected = spans.iter().zip(&ends).filter(|&(_, &end)| end <= cut).map(|(span, _)| span);
        let check = |span: Span<&str>| {
            assert_eq!(Some(&span), expected.next());
            Ok(())
        };
        read(&encoder.out[..cut], check).unwrap();
        assert_eq!(expected.next(), None);
    }
}
