//! `AMD_LOG_LEVEL` and its companions, and the lines that anyhip always prints.

use std::fmt;
use std::fs::File;
use std::io::Write;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::variables::number;

#[derive(Clone, Copy, Debug)]
pub enum Level {
    Error = 1,
    Info = 3,
}

/// A bit of `AMD_LOG_MASK`.
#[derive(Clone, Copy, Debug)]
pub enum Topic {
    Calls = 0x1,
    Kernels = 0x80,
    StartUp = 0x800,
    Times = 0x80000,
}

struct Log {
    level: AtomicU64,
    mask: AtomicU64,
    file: Option<File>,
    start: Instant,
}

static LOG: LazyLock<Log> = LazyLock::new(|| {
    let level = number("AMD_LOG_LEVEL").unwrap_or(0);
    let file =
        std::env::var_os("AMD_LOG_LEVEL_FILE").filter(|path| level > 0 && !path.is_empty()).and_then(|mut path| {
            path.push(format!("_{}", std::process::id()));
            File::create(&path).inspect_err(|error| report(format_args!("cannot log to {path:?}: {error}"))).ok()
        });
    Log { level: level.into(), mask: number("AMD_LOG_MASK").unwrap_or(u64::MAX).into(), file, start: Instant::now() }
});

pub fn enabled(level: Level, topic: Topic) -> bool {
    level as u64 <= LOG.level.load(Relaxed) && topic as u64 & LOG.mask.load(Relaxed) != 0
}

/// Replaces what the variables chose.
pub fn choose(level: u64, mask: u64) {
    LOG.level.store(level, Relaxed);
    LOG.mask.store(mask, Relaxed);
}

/// The clock of the log's lines.
pub(crate) fn elapsed() -> Duration {
    LOG.start.elapsed()
}

pub fn write(level: Level, topic: Topic, message: fmt::Arguments<'_>) {
    if enabled(level, topic) {
        let (time, thread) = (elapsed().as_micros(), crate::thread::id());
        let line = format_args!(":{}:{time:>10} us: [pid:{} tid:{thread}] {message}", level as u8, std::process::id());
        match &LOG.file {
            Some(file) => write_line(file, line),
            None => write_line(std::io::stderr(), line),
        }
    }
}

/// Prints a line on stderr, whatever the level.
pub fn report(message: fmt::Arguments<'_>) {
    write_line(std::io::stderr(), format_args!("anyhip: {message}"));
}

/// One write keeps the lines of different threads apart. A closed stderr must not fail the program's call.
fn write_line(mut to: impl Write, line: fmt::Arguments<'_>) {
    let _ = to.write_all(format!("{}\n", line.to_string().replace('\n', " ")).as_bytes());
}
