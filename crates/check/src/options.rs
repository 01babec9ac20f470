//! What to check and what to keep quiet about. The command passes these to the library in the environment.

use std::{
    ffi::OsString,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use anyhip_device::{
    Backend,
    settings::{DeviceRequest, Devices, Switch},
};

use crate::report::{Finding, Kind};

pub mod variables {
    pub const CHECK: &str = "ANYHIP_CHECK";
    /// Parts of names, with semicolons between them.
    pub const KERNELS: &str = "ANYHIP_CHECK_KERNELS";
    pub const SUPPRESSIONS: &str = "ANYHIP_CHECK_SUPPRESSIONS";
    /// The file that all the processes of one run add their findings to.
    pub const JOURNAL: &str = "ANYHIP_CHECK_JOURNAL";
}

const MOST_SUPPRESSION_BYTES: u64 = 1 << 20;

pub struct Options {
    /// With none, all are checked.
    kernels: Vec<String>,
    suppressions: Vec<Suppression>,
    pub(crate) journal: Option<PathBuf>,
}

struct Suppression {
    /// `None` for all.
    kind: Option<Kind>,
    pattern: String,
}

impl Options {
    /// `None` if checking is off.
    pub fn from_variables(lookup: impl Fn(&str) -> Option<OsString>) -> Result<Option<Self>, String> {
        let lookup = |name| lookup(name).filter(|value| !value.to_string_lossy().trim().is_empty());
        let text = |name| lookup(name).map(|value| value.to_string_lossy().into_owned());
        let switch = text(variables::CHECK).unwrap_or("0".into());
        let Switch(is_on) = switch.parse().map_err(|cause| format!("{}={switch:?}: {cause}", variables::CHECK))?;
        if !is_on {
            return Ok(None);
        }
        let (kernels, file) = (text(variables::KERNELS).unwrap_or_default(), lookup(variables::SUPPRESSIONS));
        Ok(Some(Self {
            kernels: kernels.split(';').map(str::trim).filter(|part| !part.is_empty()).map(Into::into).collect(),
            suppressions: file.map(|file| read_suppressions(file.as_ref())).transpose()?.unwrap_or_default(),
            journal: lookup(variables::JOURNAL).map(Into::into),
        }))
    }

    pub(crate) fn chooses(&self, mangled: &str, plain: &str) -> bool {
        self.kernels.is_empty() || self.kernels.iter().any(|part| occurs(part, mangled) || occurs(part, plain))
    }

    pub(crate) fn suppresses(&self, finding: &Finding) -> bool {
        let mut relevant = self.suppressions.iter().filter(|it| it.kind.is_none_or(|kind| kind == finding.kind));
        relevant.any(|it| finding.names().any(|name| occurs(&it.pattern, &name)))
    }
}

/// The devices to use in place of those that the settings ask for.
pub fn devices(asked: &Devices) -> Result<Devices, String> {
    match asked {
        Devices::Auto => Ok(Devices::Named(vec![DeviceRequest::all_of(Backend::Cpu)])),
        Devices::Named(requests) => match requests.iter().map(|it| it.backend()).find(|&it| it != Backend::Cpu) {
            Some(backend) => Err(format!("only the CPU can check kernels, and ANYHIP_DEVICES names {backend}")),
            None => Ok(asked.clone()),
        },
    }
}

/// Whether the pattern is part of the text. A `*` stands for anything, and a number at its end only for itself.
fn occurs(pattern: &str, mut text: &str) -> bool {
    let (start, last) = pattern.rsplit_once('*').unwrap_or(("", pattern));
    for part in start.split('*') {
        let Some(place) = text.find(part) else { return false };
        text = &text[place + part.len()..];
    }
    let is_digit = |c: char| c.is_ascii_digit();
    text.match_indices(last)
        .any(|(place, _)| !(last.ends_with(is_digit) && text[place + last.len()..].starts_with(is_digit)))
}

fn read_suppressions(path: &Path) -> Result<Vec<Suppression>, String> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MOST_SUPPRESSION_BYTES + 1).read_to_end(&mut bytes));
    if read.map_err(|error| format!("cannot read the suppressions in {path:?}: {error}"))? as u64
        > MOST_SUPPRESSION_BYTES
    {
        return Err(format!("the suppressions in {path:?} are longer than 1 MiB"));
    }
    let text = String::from_utf8_lossy(&bytes);
    let lines = (1..).zip(text.trim_start_matches('\u{feff}').lines().map(str::trim));
    let rules = lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
    rules.map(|(number, line)| parse(line).map_err(|cause| format!("{path:?}, line {number}: {cause}"))).collect()
}

fn parse(line: &str) -> Result<Suppression, String> {
    let parts = line.split_once(':').map(|(kind, pattern)| (kind.trim(), pattern.trim()));
    let (kind, pattern) =
        parts.filter(|(_, it)| !it.is_empty()).ok_or("a suppression is KIND:PATTERN, such as race:my_kernel")?;
    Ok(Suppression { kind: (kind != "*").then(|| kind.parse()).transpose()?, pattern: pattern.into() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_is_a_part_with_gaps_and_its_line_is_exact() {
        for (pattern, expected) in
            [("scan", true), ("*", true), ("s*.h:12", true), ("scan.h:1", false), ("h:1*", true), ("h*scan", false)]
        {
            assert_eq!(occurs(pattern, "src/scan.h:12"), expected, "{pattern}");
        }
    }

    #[test]
    fn a_kind_may_be_typed_in_any_usual_way() {
        for line in ["lds-race:x", " LDS_Race : x", "lds race:x"] {
            assert_eq!(parse(line).map(|it| (it.kind, it.pattern)), Ok((Some(Kind::LdsRace), "x".into())));
        }
        assert_eq!(parse("uninitialized:a::b").map(|it| it.kind), Ok(Some(Kind::Uninitialised)));
        assert!(parse("races:x").is_err_and(|cause| cause.contains("out-of-bounds, ")));
        assert!(parse("race").is_err_and(|cause| cause.contains("KIND:PATTERN")));
    }
}
