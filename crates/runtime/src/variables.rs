//! AMD's environment variables.

use anyhip_code_object::Processor;
use anyhip_device::Backend;
use anyhip_device::selection::{Repeat, choose, processor_of_version};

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
            processor: version.as_deref().map(overriding_processor).transpose()?,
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

fn overriding_processor(version: &str) -> Result<Processor> {
    processor_of_version(version).ok_or_else(|| {
        Status::NoDevice.because(format_args!("HSA_OVERRIDE_GFX_VERSION={version:?} names no GPU; gfx1100 is 11.0.0"))
    })
}

/// Keeps the devices that the `*_VISIBLE_DEVICES` variables list, in their order. Each driver applies its own.
pub fn keep_visible<T>(mut devices: Vec<T>, uuid: impl Fn(&T) -> String, backends: &[Backend]) -> Vec<T> {
    let read = |name: &'static str, repeat| text(name).map(|list| (name, list, repeat));
    let cuda = || read("CUDA_VISIBLE_DEVICES", Repeat::Skipped).filter(|_| !backends.contains(&Backend::Cuda));
    let hip = read("HIP_VISIBLE_DEVICES", Repeat::Skipped).or_else(cuda);
    let rocr = read("ROCR_VISIBLE_DEVICES", Repeat::EndsList).filter(|_| !backends.contains(&Backend::Hsa));
    for (name, list, repeat) in rocr.into_iter().chain(hip) {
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
