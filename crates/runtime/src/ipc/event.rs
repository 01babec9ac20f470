//! An event in several processes, any of which may record it and wait for it.
//!
//! Records are numbered. Each has a slot in a shared ring, where its stream writes the number on reaching it.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use anyhip_device::SharedFile;
use rustix::io::Errno;
use rustix::thread::futex::{self, Timespec};

use super::{Ticket, system};
use crate::host::SharedWords;
use crate::{Result, Runtime, Status, require};

const PURPOSE: &str = "event";
/// A record counts as reached when the one this many after it is.
const SLOTS: usize = 4096;
/// The last number given out and the last one published; then each slot's last number reached, and its process.
const WORDS: usize = 2 + 2 * SLOTS;
/// How often a waiter looks whether the recording process is still there.
const PATIENCE: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };

pub struct SharedEvent {
    file: SharedFile,
    words: SharedWords,
}

/// One record of a shared event.
#[derive(Clone)]
pub struct Record {
    event: Arc<SharedEvent>,
    number: u32,
}

/// Numbers wrap around.
fn is_before(number: u32, other: u32) -> bool {
    (number.wrapping_sub(other) as i32) < 0
}

fn raise(word: &AtomicU32, number: u32) {
    let _ = word.try_update(SeqCst, SeqCst, |old| is_before(old, number).then_some(number));
}

/// A process that its parent has not waited for yet is still listed, as a zombie with no other threads.
fn has_ended(process: u32) -> bool {
    match fs::read_to_string(format!("/proc/{process}/status")) {
        Ok(status) => status.contains("\nState:\tZ") && status.contains("\nThreads:\t1\n"),
        Err(error) => error.kind() == std::io::ErrorKind::NotFound,
    }
}

impl SharedEvent {
    pub fn create() -> Result<Arc<Self>> {
        let file = SharedFile::create(PURPOSE).map_err(system)?;
        file.set_len(size_of::<[u32; WORDS]>() as u64).map_err(system)?;
        Self::map(file)
    }

    pub fn open(ticket: &Ticket) -> Result<Arc<Self>> {
        ticket.refuse_own()?;
        Self::map(ticket.open(PURPOSE, Status::InvalidValue)?)
    }

    fn map(file: SharedFile) -> Result<Arc<Self>> {
        let words = Runtime::get().host.map(&file).map_err(system)?;
        require!(words.len() == WORDS, InvalidValue, "the event is of another version of anyhip");
        Ok(Arc::new(Self { file, words }))
    }

    pub fn ticket(&self) -> Ticket {
        Ticket::new(&self.file, [0; _])
    }

    /// Starts a record by this process. `queue` has it [reached](Record::reach) in due course, or fails.
    pub fn record(self: &Arc<Self>, queue: impl FnOnce(Record) -> Result<()>) -> Result<()> {
        let record = Record { event: self.clone(), number: self.words[0].fetch_add(1, SeqCst).wrapping_add(1) };
        record.process().store(std::process::id(), SeqCst);
        queue(record.clone()).map(|()| raise(&self.words[1], record.number))
    }

    /// The last record, if another process made it.
    pub fn foreign_record(self: &Arc<Self>) -> Option<Record> {
        let record = Record { event: self.clone(), number: self.words[1].load(SeqCst) };
        Some(record).filter(|record| ![0, std::process::id()].contains(&record.process().load(SeqCst)))
    }
}

impl Record {
    fn reached(&self) -> &AtomicU32 {
        &self.event.words[2 + 2 * (self.number as usize % SLOTS)]
    }

    fn process(&self) -> &AtomicU32 {
        &self.event.words[3 + 2 * (self.number as usize % SLOTS)]
    }

    pub fn reach(&self) {
        raise(self.reached(), self.number);
        let _ = futex::wake(self.reached(), futex::Flags::empty(), i32::MAX as u32);
    }

    /// Fails if it never will be.
    pub fn is_reached(&self) -> Result<bool> {
        let (process, is_reached) =
            (self.process().load(SeqCst), || !is_before(self.reached().load(SeqCst), self.number));
        let lost = !is_reached() && has_ended(process) && !is_reached();
        require!(!lost, LaunchFailure, "process {process} ended before it reached its record of a shared event");
        Ok(is_reached())
    }

    pub fn wait(&self) -> Result<()> {
        loop {
            let seen = self.reached().load(SeqCst);
            if !is_before(seen, self.number) {
                return Ok(());
            }
            if futex::wait(self.reached(), futex::Flags::empty(), seen, Some(&PATIENCE)) == Err(Errno::TIMEDOUT) {
                self.is_reached()?;
            }
        }
    }
}
