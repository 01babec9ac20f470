//! Running a program on anyhip, and checking that its kernels ran where they were meant to.

use std::{
    env,
    ffi::{OsStr, OsString},
    fmt,
    path::{Path, PathBuf},
    process::{Command, ExitStatus, Stdio},
    str::FromStr,
    time::Duration,
};

use anyhow::{Context, Result, ensure};

use crate::{AmdRuntime, paths};

/// Something that runs kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Engine {
    /// The CPU, as users have it: interpreted first, then compiled.
    Tiered,
    /// The interpreter, with no passes.
    Literal,
    Interpret,
    Jit,
    /// The JIT kept to AVX2, on a CPU that has AVX-512.
    Avx2,
    Cuda,
    /// An AMD GPU.
    Hsa,
    /// The back end for AMD GPUs, on the simulator.
    Sim,
    /// AMD's own runtime in place of anyhip's, on the simulator.
    Amd(AmdRuntime),
}

impl Engine {
    pub const ALL: [Self; 10] = [
        Self::Tiered,
        Self::Literal,
        Self::Interpret,
        Self::Jit,
        Self::Avx2,
        Self::Cuda,
        Self::Hsa,
        Self::Sim,
        Self::AMD[0],
        Self::AMD[1],
    ];
    pub const AMD: [Self; 2] = [Self::Amd(AmdRuntime::ALL[0]), Self::Amd(AmdRuntime::ALL[1])];
    /// Each way of running an instruction.
    pub const TRANSLATORS: [Self; 4] = [Self::Literal, Self::Interpret, Self::Jit, Self::Cuda];
    /// Each kind of device, with its defaults.
    pub const BACKENDS: [Self; 2] = [Self::Tiered, Self::Cuda];

    pub fn name(self) -> &'static str {
        match self {
            Self::Tiered => "cpu",
            Self::Literal => "literal",
            Self::Interpret => "interpret",
            Self::Jit => "jit",
            Self::Avx2 => "avx2",
            Self::Cuda => "cuda",
            Self::Hsa => "hsa",
            Self::Sim => "sim",
            Self::Amd(AmdRuntime(6)) => "amd-6",
            Self::Amd(_) => "amd-7",
        }
    }

    pub fn backend(self) -> &'static str {
        match self {
            Self::Cuda => "cuda",
            Self::Hsa | Self::Sim => "hsa",
            Self::Amd(_) => "hsa-sim",
            _ => "cpu",
        }
    }

    /// The variables that select it.
    pub fn variables(self) -> Vec<(&'static str, &'static str)> {
        let engine = match self {
            Self::Literal | Self::Interpret | Self::Jit => self.name(),
            Self::Avx2 => "jit",
            _ => "auto",
        };
        let devices = if let Self::Amd(_) = self { "cpu" } else { self.backend() };
        let narrow = (self == Self::Avx2).then_some(("ANYHIP_AVX512", "0"));
        [("ANYHIP_DEVICES", devices), ("ANYHIP_ENGINE", engine)].into_iter().chain(narrow).collect()
    }

    /// Whether this machine has the hardware. It does not ask anyhip, so a broken back end fails and is not skipped.
    pub fn is_present(self) -> bool {
        match self {
            Self::Cuda => ["/dev/nvidiactl", "/usr/lib/wsl/lib/libcuda.so.1"].iter().any(|it| Path::new(it).exists()),
            Self::Avx2 => std::fs::read_to_string("/proc/cpuinfo").is_ok_and(|text| text.contains(" avx512bw")),
            Self::Hsa => Path::new("/dev/kfd").exists(),
            Self::Amd(runtime) => runtime.root().exists(),
            _ => true,
        }
    }
}

impl FromStr for Engine {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> Result<Self> {
        Self::ALL.into_iter().find(|engine| engine.name() == name).with_context(|| format!("{name:?} is not an engine"))
    }
}

/// Reads a line of `ANYHIP_STATS`: a back end, and the kernels launched on one of its devices.
pub fn kernels_launched(line: &str) -> Option<(&str, u64)> {
    let (backend, rest) = line.strip_prefix("anyhip: ")?.split_once(": ")?;
    Some((backend, rest.split_once(" kernels launched")?.0.parse().ok()?))
}

/// One run of a program on `dist/`, under a time limit, with none of the user's own settings.
pub struct Run {
    program: Command,
    engine: Engine,
    limit: Duration,
}

impl Run {
    pub fn new(program: impl AsRef<OsStr>, engine: Engine) -> Self {
        let mut program = match engine {
            Engine::Amd(runtime) if !Path::new(&program).ends_with(AmdRuntime::LOADER) => {
                let mut loader = Command::new(runtime.root().join(AmdRuntime::LIBRARIES).join(AmdRuntime::LOADER));
                loader.arg(program);
                loader
            }
            _ => Command::new(program),
        };
        for (name, _) in env::vars_os() {
            let ours = ["ANYHIP_", "AMD_", "HIP_", "HSA_", "ROCR_"].map(|it| name.to_string_lossy().starts_with(it));
            if ours.contains(&true) {
                program.env_remove(name);
            }
        }
        program.env("LD_LIBRARY_PATH", library_path(engine, &[])).envs(engine.variables()).env("ANYHIP_STATS", "1");
        program.env("ANYHIP_CACHE_DIR", paths::target().join("kernel-cache"));
        Self { program, engine, limit: Duration::from_secs(120) }
    }

    /// Has the loader look in these too, after anyhip's.
    pub fn library_folders(self, folders: &[PathBuf]) -> Self {
        let path = library_path(self.engine, folders);
        self.env("LD_LIBRARY_PATH", path)
    }

    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.program.args(arguments);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.program.env(name, value);
        self
    }

    pub fn time_limit(mut self, limit: Duration) -> Self {
        self.limit = limit;
        self
    }

    /// The command with its environment and no time limit, for a caller that starts it itself.
    pub fn into_command(self) -> Command {
        self.program
    }

    /// Runs it, however it ends.
    pub fn outcome(self) -> Result<Outcome> {
        ensure!(paths::library().exists(), "anyhip is not built: run `cargo xtask dist`");
        // The program's libraries are not for `timeout`, so only `env` after it sets the loader's path.
        let mut command = Command::new("timeout");
        command.args(["--foreground", "--kill-after=5", &self.limit.as_secs_f64().to_string()]);
        command.arg("env").stdin(Stdio::null());
        for (name, value) in self.program.get_envs() {
            match value {
                Some(value) if name == "LD_LIBRARY_PATH" => command.arg([name, value].join(OsStr::new("="))),
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command.arg(self.program.get_program()).args(self.program.get_args());
        let output = command.output().context("cannot start `timeout`")?;
        let [stdout, stderr] =
            [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes).into_owned());
        Ok(Outcome {
            status: output.status,
            stdout,
            stderr,
            engine: self.engine,
            command: format!("{:?}", self.program),
        })
    }

    /// Runs it, and fails unless it exits with 0.
    pub fn succeeds(self) -> Result<Outcome> {
        let outcome = self.outcome()?;
        ensure!(outcome.status.success(), "{outcome}");
        Ok(outcome)
    }

    /// Runs it, and fails unless it exits with 0 having launched a kernel on the engine's back end.
    pub fn launches(self) -> Result<Outcome> {
        let outcome = self.succeeds()?;
        ensure!(outcome.kernels_launched() > 0, "no kernel was launched on {}: {outcome}", outcome.engine.backend());
        Ok(outcome)
    }
}

/// The user's own folders come last. NVIDIA's driver may be in one of them.
fn library_path(engine: Engine, also: &[PathBuf]) -> OsString {
    let inherited = env::var_os("LD_LIBRARY_PATH").filter(|folders| !folders.is_empty());
    let (ours, simulator) = (paths::dist().join("lib"), paths::dist().join("lib/hsa-sim"));
    let (first, last) = match engine {
        Engine::Sim => (vec![ours, simulator], None),
        Engine::Amd(amd) => {
            (vec![amd.root().join(AmdRuntime::HIP), simulator], Some(amd.root().join(AmdRuntime::LIBRARIES)))
        }
        _ => (vec![ours], None),
    };
    let folders = first.iter().chain(also).chain(&last).map(OsString::from);
    folders.chain(inherited).collect::<Vec<_>>().join(OsStr::new(":"))
}

/// How a run ended. It displays as the command line, the status and all the output.
pub struct Outcome {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
    engine: Engine,
    command: String,
}

impl Outcome {
    pub fn timed_out(&self) -> bool {
        self.status.code() == Some(124)
    }

    /// What `ANYHIP_STATS` counted on the engine's back end.
    pub fn kernels_launched(&self) -> u64 {
        let counts = self.stderr.lines().filter_map(kernels_launched);
        counts.filter(|(backend, _)| *backend == self.engine.backend()).map(|(_, count)| count).sum()
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ending = if self.timed_out() { "timed out".into() } else { self.status.to_string() };
        write!(f, "{}\n{ending}\n{}{}", self.command, self.stdout, self.stderr)
    }
}
