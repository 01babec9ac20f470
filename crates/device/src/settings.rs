//! The `ANYHIP_*` variables. Each value's type implements `FromStr`, so the command's flags parse the same way.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::str::FromStr;

use anyhip_code_object::Target;

use crate::Backend;

pub const MAX_SIMULATED_DEVICES: u32 = 64;
pub const MAX_THREADS: usize = 4096;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Settings {
    pub devices: Devices,
    /// The GPU that the devices claim to be, if the user has chosen one.
    pub arch: Option<Arch>,
    pub engine: Engine,
    pub threads: Option<Threads>,
    /// `None` leaves the choice to the cache.
    pub cache_dir: Option<PathBuf>,
    pub stats: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{variable}={value:?}: {cause}")]
pub struct InvalidSetting {
    pub variable: &'static str,
    pub value: String,
    pub cause: String,
}

impl Settings {
    pub fn from_environment() -> Result<Self, InvalidSetting> {
        Self::from_variables(|name| std::env::var_os(name))
    }

    /// A variable that is empty or blank counts as unset.
    pub fn from_variables(lookup: impl Fn(&str) -> Option<OsString>) -> Result<Self, InvalidSetting> {
        let lookup = |name: &str| lookup(name).filter(|value| !value.to_string_lossy().trim().is_empty());
        Ok(Self {
            devices: parse(lookup, "ANYHIP_DEVICES")?.unwrap_or_default(),
            arch: parse(lookup, "ANYHIP_ARCH")?,
            engine: parse(lookup, "ANYHIP_ENGINE")?.unwrap_or_default(),
            threads: parse(lookup, "ANYHIP_THREADS")?,
            cache_dir: lookup("ANYHIP_CACHE_DIR").map(PathBuf::from),
            stats: parse(lookup, "ANYHIP_STATS")?.is_some_and(|Switch(on)| on),
        })
    }

    /// The number of worker threads: the user's choice, or the cores that the process may use.
    pub fn worker_threads(&self) -> NonZeroUsize {
        self.threads
            .map_or_else(|| std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN), |chosen| chosen.0)
    }
}

fn parse<T: FromStr<Err = String>>(
    lookup: impl Fn(&str) -> Option<OsString>,
    variable: &'static str,
) -> Result<Option<T>, InvalidSetting> {
    let Some(value) = lookup(variable) else { return Ok(None) };
    let value = value.to_string_lossy().into_owned();
    value.parse().map(Some).map_err(|cause| InvalidSetting { variable, value, cause })
}

fn tidy(text: &str) -> String {
    text.trim().to_ascii_lowercase()
}

/// `ANYHIP_DEVICES`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Devices {
    /// The first back end that has a device.
    #[default]
    Auto,
    /// Back ends that must all start, in the order of their devices' ordinals.
    Named(Vec<DeviceRequest>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeviceRequest {
    Hsa,
    Cuda,
    Cpu(Groups),
}

/// Simulated devices, in groups: `2+1` is three devices, of which only the first two can reach each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Groups {
    /// A bit for the last device of each group.
    ends: u64,
}

impl Groups {
    pub const ONE_DEVICE: Self = Self { ends: 1 };

    /// Each device's group, in the order of their ordinals.
    pub fn of_devices(self) -> impl Iterator<Item = u32> {
        (0..=self.ends.ilog2()).map(move |ordinal| (self.ends & !(u64::MAX << ordinal)).count_ones())
    }
}

impl FromStr for Groups {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let add = |(ends, count): (u64, u32), size: &str| {
            let count = count.checked_add(size.parse().ok().filter(|&size| size != 0)?)?;
            (count <= MAX_SIMULATED_DEVICES).then(|| (ends | 1 << (count - 1), count))
        };
        let groups = text.split('+').try_fold((0, 0), add).map(|(ends, _)| Self { ends });
        groups
            .ok_or_else(|| format!("after cpu: comes a count from 1 to {MAX_SIMULATED_DEVICES}, or a sum such as 2+2"))
    }
}

impl DeviceRequest {
    /// What `auto` asks of a back end.
    pub fn all_of(backend: Backend) -> Self {
        match backend {
            Backend::Hsa => Self::Hsa,
            Backend::Cuda => Self::Cuda,
            Backend::Cpu => Self::Cpu(Groups::ONE_DEVICE),
        }
    }

    pub fn backend(self) -> Backend {
        match self {
            Self::Hsa => Backend::Hsa,
            Self::Cuda => Backend::Cuda,
            Self::Cpu(_) => Backend::Cpu,
        }
    }
}

impl FromStr for DeviceRequest {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, count) = text.split_once(':').map_or((text, None), |(name, count)| (name, Some(count)));
        let Some(backend) = Backend::ALL.into_iter().find(|backend| backend.name() == name) else {
            return Err(format!(
                "{name:?} is not a back end; use auto alone, or a list of hsa, cuda, cpu and cpu:COUNT"
            ));
        };
        match (backend, count) {
            (_, None) => Ok(Self::all_of(backend)),
            (Backend::Cpu, Some(groups)) => groups.parse().map(Self::Cpu),
            _ => Err(format!("only cpu takes a count; choose among {backend} devices with HIP_VISIBLE_DEVICES")),
        }
    }
}

impl FromStr for Devices {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let close_up = |text: String, sign| text.split(sign).map(str::trim).collect::<Vec<_>>().join(sign);
        let text = [":", "+"].into_iter().fold(tidy(text), close_up);
        if text == "auto" {
            return Ok(Self::Auto);
        }
        let mut requests = Vec::<DeviceRequest>::new();
        for word in text.split(|c: char| c == ',' || c == ';' || c.is_whitespace()).filter(|word| !word.is_empty()) {
            let request = word.parse::<DeviceRequest>()?;
            if requests.iter().any(|earlier| earlier.backend() == request.backend()) {
                return Err(format!(
                    "{} is named twice; for several simulated devices use cpu:COUNT",
                    request.backend()
                ));
            }
            requests.push(request);
        }
        if requests.is_empty() { Err("no back end is named".into()) } else { Ok(Self::Named(requests)) }
    }
}

/// `ANYHIP_ARCH`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Arch(pub Target);

impl FromStr for Arch {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let target = tidy(text).replace(' ', "").parse::<Target>().map_err(|error| error.to_string())?;
        if target.processor.is_generic() {
            return Err("a device is one GPU, such as gfx1100, and not a generic target".into());
        }
        Ok(Self(target))
    }
}

/// `ANYHIP_ENGINE`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Engine {
    /// Start in the interpreter, and compile a kernel once that pays.
    #[default]
    Auto,
    Interpret,
    Jit,
    /// Interpret with no passes. It is slow, and tells a fault in the passes from one in the lifter.
    Literal,
}

impl FromStr for Engine {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match tidy(text).as_str() {
            "auto" => Ok(Self::Auto),
            "interpret" | "interpreter" => Ok(Self::Interpret),
            "jit" => Ok(Self::Jit),
            "literal" => Ok(Self::Literal),
            _ => Err("the engine is auto, interpret, jit or literal".into()),
        }
    }
}

/// `ANYHIP_THREADS`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Threads(pub NonZeroUsize);

impl FromStr for Threads {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().parse::<NonZeroUsize>() {
            Ok(count) if count.get() <= MAX_THREADS => Ok(Self(count)),
            _ => Err(format!("the number of threads is a whole number from 1 to {MAX_THREADS}")),
        }
    }
}

/// A variable that is on or off.
pub struct Switch(pub bool);

impl FromStr for Switch {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match tidy(text).as_str() {
            "1" | "on" | "yes" | "true" => Ok(Self(true)),
            "0" | "off" | "no" | "false" => Ok(Self(false)),
            _ => Err("use 1 for on and 0 for off".into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(variable: &str, value: &str) -> Result<Settings, InvalidSetting> {
        Settings::from_variables(|name| (name == variable).then(|| value.into()))
    }

    #[test]
    fn untidy_values_work_like_clean_ones() {
        for (variable, clean, untidy) in [
            ("ANYHIP_DEVICES", "cuda,cpu:4", &[" CUDA, Cpu : 4 ", "cuda cpu:4", "cuda;cpu:4,"][..]),
            ("ANYHIP_ARCH", "gfx90a:xnack-", &["GFX90A:XNACK-", " gfx90a : xnack-\n"]),
            ("ANYHIP_ENGINE", "interpret", &["Interpreter "]),
            ("ANYHIP_THREADS", "3", &[" 3 ", "03"]),
            ("ANYHIP_STATS", "1", &["TRUE", " on", "yes"]),
        ] {
            let expected = with(variable, clean).unwrap();
            assert_ne!(expected, Settings::default());
            for value in untidy {
                assert_eq!(with(variable, value).as_ref(), Ok(&expected), "{variable}={value:?}");
            }
            assert_eq!(with(variable, " "), Ok(Settings::default()));
        }
    }

    #[test]
    fn devices_keep_their_order() {
        let groups: Groups = "2+1+2".parse().unwrap();
        assert_eq!(Vec::from_iter(groups.of_devices()), [0, 0, 1, 2, 2]);
        let expected = vec![DeviceRequest::Cpu(groups), DeviceRequest::Cuda];
        assert_eq!("cpu:2 + 1+2,cuda".parse(), Ok(Devices::Named(expected)));
    }

    #[test]
    fn a_bad_value_names_the_variable_and_the_cause() {
        for (variable, value, cause) in [
            ("ANYHIP_DEVICES", "gpu", "\"gpu\" is not a back end"),
            ("ANYHIP_DEVICES", "auto,cpu", "auto alone"),
            ("ANYHIP_DEVICES", "cpu:0", "from 1 to 64"),
            ("ANYHIP_DEVICES", "cpu:99999999999", "from 1 to 64"),
            ("ANYHIP_DEVICES", "cpu:60+5", "from 1 to 64"),
            ("ANYHIP_DEVICES", "cpu:2+", "such as 2+2"),
            ("ANYHIP_DEVICES", "cuda:1", "HIP_VISIBLE_DEVICES"),
            ("ANYHIP_DEVICES", "cpu,cpu", "named twice"),
            ("ANYHIP_DEVICES", ",", "no back end"),
            ("ANYHIP_ARCH", "gfx11-generic", "generic"),
            ("ANYHIP_ARCH", "sm_90", "sm_90"),
            ("ANYHIP_ENGINE", "fast", "auto, interpret, jit or literal"),
            ("ANYHIP_THREADS", "0", "from 1 to 4096"),
            ("ANYHIP_STATS", "maybe", "1 for on"),
        ] {
            let message = with(variable, value).unwrap_err().to_string();
            assert!(message.starts_with(variable) && message.contains(cause), "{message}");
        }
    }
}
