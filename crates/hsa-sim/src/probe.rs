//! What tests ask of the simulator: a record of what it is sent, and calls that fail.

use std::{
    env,
    fmt::Display,
    fs::File,
    io::Write,
    num::NonZeroU64,
    sync::{
        LazyLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use anyhip_hsa_abi::Status;
use serde_json::{Value, json};

use crate::export::{Result, mistake};

pub static PROBE: LazyLock<Probe> = LazyLock::new(|| {
    Probe::from_environment().unwrap_or_else(|invalid| Probe { invalid: Some(invalid), ..Probe::default() })
});

#[derive(Default)]
pub struct Probe {
    record: Option<File>,
    failure: Option<Failure>,
    /// Why the variables make no sense, which every call then says.
    invalid: Option<String>,
}

/// `FUNCTION` or `FUNCTION:N`: the Nth call of that function fails, and does nothing.
struct Failure {
    function: String,
    call: NonZeroU64,
    calls: AtomicU64,
}

impl Failure {
    fn parse(text: &str) -> Option<Self> {
        let (function, call) = text.split_once(':').unwrap_or((text, "1"));
        let function = Some(function.trim().to_ascii_lowercase()).filter(|name| name.starts_with("hsa_"))?;
        Some(Self { function, call: call.trim().parse().ok()?, calls: AtomicU64::new(0) })
    }
}

impl Probe {
    fn from_environment() -> std::result::Result<Self, String> {
        let variable = |name| env::var_os(name).filter(|value| !value.to_string_lossy().trim().is_empty());
        let record = variable("ANYHIP_SIM_RECORD").map(|path| {
            let opened = File::options().create(true).append(true).open(&path);
            opened.map_err(|error| format!("ANYHIP_SIM_RECORD={path:?}: {error}"))
        });
        let failure = variable("ANYHIP_SIM_FAIL").map(|text| {
            let form = || format!("ANYHIP_SIM_FAIL={text:?}: name a function and its call, as in hsa_queue_create:2");
            Failure::parse(&text.to_string_lossy()).ok_or_else(form)
        });
        Ok(Self { record: record.transpose()?, failure: failure.transpose()?, invalid: None })
    }

    /// Notes a call, and says whether it may go ahead.
    pub fn admit(&self, function: &str) -> Result {
        if let Some(invalid) = &self.invalid {
            return Err(mistake(Status::ERROR, invalid));
        }
        let chosen = self.failure.as_ref().filter(|failure| failure.function == function);
        let fails = chosen.is_some_and(|failure| failure.calls.fetch_add(1, Relaxed) + 1 == failure.call.get());
        self.note(|| json!({ "is": "call", "function": function, "made_to_fail": fails }));
        if fails { Err(Status::ERROR.into()) } else { Ok(()) }
    }

    /// Adds a line to the record, in one write so that threads and processes can share the file.
    pub fn note(&self, entry: impl FnOnce() -> Value) {
        if let Some(mut file) = self.record.as_ref() {
            _ = file.write_all(format!("{}\n", entry()).as_bytes());
        }
    }

    /// Says what a client has done wrong.
    #[cold]
    pub fn report(&self, what: impl Display) {
        _ = std::io::stderr().write_all(format!("anyhip: hsa-sim refuses: {what}\n").as_bytes());
        self.note(|| json!({ "is": "refusal", "cause": what.to_string() }));
    }
}
