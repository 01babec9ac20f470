//! AMD's environment variables.

use anyhip_code_object::Processor;

use crate::{Result, Status, log};

#[derive(Debug, Default)]
pub struct Variables {
    pub kernels: Serialise,
    pub copies: Serialise,
    pub processor: Option<Processor>,
    pub xnack: bool,
    /// Whether threads move to the NUMA node of their device.
    pub affinity: bool,
    pub hidden_free_bytes: u64,
}

/// Whether the host waits for the stream around each command.
#[derive(Clone, Copy, Debug, Default)]
pub struct Serialise {
    pub before: bool,
    pub after: bool,
}

impl Variables {
    pub fn read() -> Result<Self> {
        let serialise = |name, blocking: bool| {
            let bits = number(name).unwrap_or(0);
            Serialise { before: bits & 1 != 0, after: bits & 2 != 0 || blocking }
        };
        let version = text("HSA_OVERRIDE_GFX_VERSION").filter(|version| !version.trim().is_empty());
        Ok(Self {
            kernels: serialise("AMD_SERIALIZE_KERNEL", switch("HIP_LAUNCH_BLOCKING")),
            copies: serialise("AMD_SERIALIZE_COPY", false),
            processor: version.as_deref().map(processor_of_version).transpose()?,
            xnack: switch("HSA_XNACK"),
            affinity: switch("AMD_CPU_AFFINITY"),
            hidden_free_bytes: number("HIP_HIDDEN_FREE_MEM").unwrap_or(0).saturating_mul(1 << 20),
        })
    }
}

fn text(name: &str) -> Option<String> {
    std::env::var_os(name).map(|value| value.to_string_lossy().into_owned())
}

pub fn switch(name: &str) -> bool {
    number(name).is_some_and(|value| value != 0)
}

/// AMD reads decimal only, though it documents its masks in hexadecimal. Both work here.
pub fn number(name: &str) -> Option<u64> {
    let value = text(name)?.trim().to_ascii_lowercase();
    let parsed = match value.as_str() {
        "" => return None,
        "true" | "on" | "yes" => Ok(1),
        "false" | "off" | "no" => Ok(0),
        "-1" => Ok(u64::MAX),
        _ => value.strip_prefix("0x").map_or_else(|| value.parse(), |digits| u64::from_str_radix(digits, 16)),
    };
    parsed.inspect_err(|_| log::report(format_args!("{name}={value:?} is not a number, and is ignored"))).ok()
}

fn processor_of_version(version: &str) -> Result<Processor> {
    let parts: Vec<_> = version.split('.').map(|part| part.trim().parse().ok()).collect();
    let matches = |processor: &Processor| parts == <[u32; 3]>::from(processor.version()).map(Some);
    Processor::ALL.iter().copied().find(matches).ok_or_else(|| {
        Status::NoDevice.because(format_args!("HSA_OVERRIDE_GFX_VERSION={version:?} names no GPU; gfx1100 is 11.0.0"))
    })
}

/// Keeps the devices that the `*_VISIBLE_DEVICES` variables list, in their order.
pub fn keep_visible<T>(mut devices: Vec<T>, uuid: impl Fn(&T) -> String, driver_has_filtered: bool) -> Vec<T> {
    let read = |name: &'static str, repeat| text(name).map(|list| (name, list, repeat));
    let cuda = || read("CUDA_VISIBLE_DEVICES", Repeat::Skipped).filter(|_| !driver_has_filtered);
    let hip = read("HIP_VISIBLE_DEVICES", Repeat::Skipped).or_else(cuda);
    for (name, list, repeat) in read("ROCR_VISIBLE_DEVICES", Repeat::EndsList).into_iter().chain(hip) {
        let (chosen, end) = choose(&list, &devices.iter().map(&uuid).collect::<Vec<_>>(), repeat);
        // Hiding everything on purpose, and listing more devices than there are, are both usual.
        let is_usual = |token: &&str| match token.parse::<u32>() {
            Ok(index) => index.to_string() == *token && !chosen.is_empty(),
            Err(_) => ["", "-1"].contains(token),
        };
        if let Some(token) = end.filter(|token| !is_usual(token)) {
            let count = devices.len();
            log::report(format_args!("{name}={list:?} ends at {token:?}, which is not one of the {count} devices"));
        }
        let mut offered: Vec<_> = devices.into_iter().map(Some).collect();
        devices = chosen.into_iter().filter_map(|index| offered[index].take()).collect();
    }
    devices
}

#[derive(Clone, Copy, PartialEq)]
enum Repeat {
    Skipped,
    EndsList,
}

/// Gives the indices that a list selects, and the entry that ended it early. Job schedulers write these lists for AMD's
/// strict reading, in which the first bad entry does that.
fn choose<'a>(list: &'a str, uuids: &[String], repeat: Repeat) -> (Vec<usize>, Option<&'a str>) {
    let mut chosen = Vec::new();
    for token in list.split(',') {
        let found = (0..uuids.len()).find(|&index| match token.strip_prefix("GPU-") {
            Some(prefix) => !prefix.is_empty() && uuids[index].starts_with(prefix),
            None => index.to_string() == token,
        });
        match found {
            Some(index) if !chosen.contains(&index) => chosen.push(index),
            Some(_) if repeat == Repeat::Skipped => {}
            _ => return (chosen, Some(token)),
        }
    }
    (chosen, None)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn b60_b61_a_list_selects_and_reorders_until_its_first_bad_entry() {
        let uuids = ["aa00", "ab11", "bb22"].map(String::from);
        for (list, expected) in [
            ("2,0", &[2, 0][..]),
            ("1,1,2", &[1, 2]),
            ("1,9,2", &[1]),
            ("0,-1,1", &[0]),
            ("01", &[]),
            ("0, 1", &[0]),
            ("", &[]),
            ("GPU-bb22,GPU-a,1", &[2, 0, 1]),
            ("GPU-c", &[]),
        ] {
            assert_eq!(choose(list, &uuids, Repeat::Skipped).0, expected, "{list}");
        }
        assert_eq!(choose("1,1,2", &uuids, Repeat::EndsList).0, [1]);
    }

    #[test]
    fn a_version_names_a_processor_in_decimal() {
        assert_eq!(processor_of_version("9.0.10"), Ok(Processor::Gfx90a));
        assert_eq!(processor_of_version(" 11.0.0 "), Ok(Processor::Gfx1100));
        assert!(processor_of_version("11").is_err());
    }
}
