//! What the operating system says of the machine.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader},
    num::NonZeroUsize,
};

pub struct Machine {
    pub processor: String,
    pub clock_khz: u32,
    /// Those that the process may use.
    pub cores: usize,
    /// The least of the installed memory and the container's limit.
    pub memory_bytes: u64,
}

impl Machine {
    pub fn probe() -> Self {
        const USUAL_CLOCK_MHZ: f64 = 2000.0;

        let lines = File::open("/proc/cpuinfo").into_iter().flat_map(|file| BufReader::new(file).lines());
        let first_core: Vec<String> = lines.map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let field = |name| first_core.iter().find_map(|line| Some(line.strip_prefix(name)?.split_once(':')?.1.trim()));

        let system = rustix::system::sysinfo();
        let limits = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"];
        let limits = limits.into_iter().filter_map(|path| fs::read_to_string(path).ok()?.trim().parse().ok());
        Self {
            processor: field("model name").unwrap_or(std::env::consts::ARCH).into(),
            clock_khz: (field("cpu MHz").and_then(|mhz| mhz.parse().ok()).unwrap_or(USUAL_CLOCK_MHZ) * 1e3) as u32,
            cores: std::thread::available_parallelism().map_or(1, NonZeroUsize::get),
            memory_bytes: limits.fold(system.totalram * u64::from(system.mem_unit), u64::min),
        }
    }
}
