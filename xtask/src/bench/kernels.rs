//! The kernels in `benches/kernels`. Every contender stays running, and they take turns at each kernel.

use std::{fs, path::PathBuf, thread, time::Duration};

use anyhip_toolchain::{Build, Engine};
use anyhow::{Context, Result, ensure};

use super::{
    Contender, chart,
    harness::{Harness, Kernel, Memory},
    peers,
    table::Table,
};

pub const ARCHITECTURES: [&str; 2] = ["gfx1100", "gfx942"];
pub const SOURCE: &str = "kernels/harness.cpp";
/// The kind of the kernels that nobody tunes on.
const ASIDE: &str = "aside";
const TURN: Duration = Duration::from_millis(30);
/// What keeps anyhip's, Intel's and PoCL's compilers from AVX-512.
const AVX2_ONLY: [(&str, &str); 4] = [
    ("ANYHIP_AVX512", "0"),
    ("CL_CONFIG_CPU_TARGET_ARCH", "core-avx2"),
    ("POCL_LLVM_CPU_NAME", "haswell"),
    ("POCL_KERNELLIB_NAME", "avx2"),
];

#[derive(clap::Args)]
#[group(id = "kernel_options")]
#[command(next_help_heading = "Kernels and scaling")]
pub struct Options {
    /// Only these kernels, or those of these files in benches/kernels, such as `starter,sobel`
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    kernel: Vec<String>,
    /// Also run the kernels that are set aside from tuning, and report them apart
    #[arg(long)]
    aside: bool,
    /// The GPUs that anyhip's kernels are built for
    #[arg(long, value_delimiter = ',', default_values = ARCHITECTURES, value_parser = ARCHITECTURES)]
    pub arch: Vec<String>,
    /// [default: small on the CPU, large on NVIDIA]
    #[arg(long, value_parser = ["small", "large"])]
    size: Option<String>,
    /// Keep every contender to AVX2 on a CPU that has AVX-512
    #[arg(long)]
    avx2: bool,
    /// Give a kernel up when a step of it takes this long
    #[arg(long, value_name = "SECONDS", default_value_t = 60)]
    limit: u64,
    /// Draw each kernel's speed in this SVG file
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
    /// A conda environment with pocl-cpu and intel-opencl-rt, or a folder of two with those names
    /// [default: installed with micromamba, mamba or conda]
    #[arg(long, value_name = "FOLDER")]
    pub peers: Option<PathBuf>,
    /// Time anyhip alone
    #[arg(long, conflicts_with_all = ["peers", "chart"])]
    pub no_peers: bool,
}

pub fn program(architecture: &str) -> Build {
    Build::file(format!("benches/{SOURCE}")).targets(&[architecture])
}

/// Like its peers, anyhip compiles a kernel before it is timed.
pub fn ours(architecture: &str, engine: Engine) -> Result<Contender> {
    Contender::ours(architecture, &program(architecture), if engine == Engine::Tiered { Engine::Jit } else { engine })
}

pub fn run(options: &Options, engine: Engine, rounds: u8) -> Result<()> {
    let mut contenders = options.arch.iter().map(|arch| ours(arch, engine)).collect::<Result<Vec<_>>>()?;
    match engine {
        _ if options.no_peers => {}
        Engine::Cuda => contenders.extend(peers::nvcc(SOURCE)?),
        _ => contenders.extend(peers::opencl(SOURCE, options.peers.as_deref())?),
    }
    let mut race = Race::new(contenders, options, engine, rounds);
    let (aside, tuned): (Vec<_>, Vec<_>) =
        race.kernels(options, |_| true)?.into_iter().partition(|it| it.kind == ASIDE);
    let mut tables = Vec::new();
    for (title, kernels) in [("Tuned on", tuned), ("Set aside", aside)].into_iter().filter(|it| !it.1.is_empty()) {
        let mut table = Table::new(&format!("{title}, {}, {}: ms", engine.name(), race.size), race.contenders());
        kernels.iter().for_each(|kernel| table.add(&kernel.name, race.run(kernel)));
        table.summarise();
        tables.push((title, table));
    }
    if let Some(path) = &options.chart {
        let peers: Vec<_> = race.contenders().filter(|it| it.is_peer).map(|it| it.name.as_str()).collect();
        let faster = if peers.len() > 1 { "the faster of " } else { "" };
        let title = format!("Speed of {} binaries on anyhip, over {faster}{}", options.arch[0], peers.join(" and "));
        let groups: Vec<_> = tables.iter().map(|(title, table)| (*title, table.speeds(0))).collect();
        fs::write(path, chart::draw(&title, &groups)).with_context(|| format!("cannot write {}", path.display()))?;
    }
    race.finish()
}

pub struct Race {
    harnesses: Vec<Harness>,
    on_gpu: bool,
    size: String,
    rounds: u8,
    failures: Vec<String>,
    unchecked: Vec<String>,
}

impl Race {
    pub fn new(mut contenders: Vec<Contender>, options: &Options, engine: Engine, rounds: u8) -> Self {
        if options.avx2 {
            contenders.iter_mut().for_each(|it| _ = it.command.envs(AVX2_ONLY));
        }
        let harnesses = contenders.into_iter().map(|it| Harness::new(it, Duration::from_secs(options.limit))).collect();
        let on_gpu = engine == Engine::Cuda;
        let size = options.size.clone().unwrap_or_else(|| if on_gpu { "large" } else { "small" }.into());
        Self { harnesses, on_gpu, size, rounds, failures: Vec::new(), unchecked: Vec::new() }
    }

    pub fn contenders(&self) -> impl Iterator<Item = &Contender> {
        self.harnesses.iter().map(|it| &it.contender)
    }

    /// The kernels that the options name, or else those that `usual` accepts.
    pub fn kernels(&mut self, options: &Options, usual: fn(&Kernel) -> bool) -> Result<Vec<Kernel>> {
        let mut kernels = self.harnesses[0].list()?;
        kernels.retain(|kernel| options.aside || kernel.kind != ASIDE);
        let is_called = |kernel: &Kernel, name: &String| {
            [&kernel.name, &kernel.kind].iter().any(|it| it.eq_ignore_ascii_case(name.trim()))
        };
        for name in &options.kernel {
            let all = || kernels.iter().map(|it| it.name.as_str()).collect::<Vec<_>>().join(", ");
            ensure!(kernels.iter().any(|it| is_called(it, name)), "there is no kernel {name:?}, only {}", all());
        }
        kernels.retain(|kernel| match &options.kernel[..] {
            [] => usual(kernel),
            names => names.iter().any(|name| is_called(kernel, name)),
        });
        Ok(kernels)
    }

    /// Each contender's best time, if it ran the kernel and got the right result.
    pub fn run(&mut self, kernel: &Kernel) -> Vec<Option<f64>> {
        let runs = |it: &Contender| kernel.is_portable || self.on_gpu || !it.is_peer;
        let mut times: Vec<_> = self.contenders().map(|it| runs(it).then_some(f64::INFINITY)).collect();
        let size = self.size.clone();
        self.together(kernel, &mut times, |harness| harness.prepare(kernel, &size));
        for _ in 0..self.rounds {
            for (index, entry) in times.iter_mut().enumerate() {
                if let Some(best) = *entry {
                    let time = self.harnesses[index].time(TURN);
                    *entry = self.note(kernel, index, time).map(|time| time.min(best));
                }
            }
        }
        // The results come last, from the code that was timed.
        let digests = self.together(kernel, &mut times, Harness::digest);
        if let Some(((reference, right), others)) = digests.split_last() {
            let reference = &self.harnesses[*reference].contender;
            if !reference.is_peer {
                self.unchecked.push(kernel.name.clone());
            }
            let reference = reference.name.clone();
            for (index, digest) in others {
                if let Some((sum, right)) = digest.difference(right) {
                    let wrong = anyhow::anyhow!("a sum of the result is {sum}, and {reference}'s is {right}");
                    times[*index] = self.note(kernel, *index, Err(wrong));
                }
            }
        }
        times
    }

    pub fn memory(&mut self) -> Result<Vec<Memory>> {
        self.harnesses.iter_mut().map(Harness::memory).collect()
    }

    /// Takes an untimed step on all that are still in the race, at once. Those that fail it are out.
    fn together<T: Send>(
        &mut self,
        kernel: &Kernel,
        times: &mut [Option<f64>],
        step: impl Fn(&mut Harness) -> Result<T> + Sync,
    ) -> Vec<(usize, T)> {
        let results: Vec<_> = thread::scope(|scope| {
            let (racing, step) = (self.harnesses.iter_mut().enumerate().filter(|it| times[it.0].is_some()), &step);
            let threads: Vec<_> = racing.map(|(index, harness)| scope.spawn(move || (index, step(harness)))).collect();
            threads.into_iter().map(|thread| thread.join().expect("a step does not panic")).collect()
        });
        let mut passed = Vec::new();
        for (index, result) in results {
            match self.note(kernel, index, result) {
                Some(value) => passed.push((index, value)),
                None => times[index] = None,
            }
        }
        passed
    }

    fn note<T>(&mut self, kernel: &Kernel, index: usize, result: Result<T>) -> Option<T> {
        let name = &self.harnesses[index].contender.name;
        result.map_err(|error| self.failures.push(format!("{} on {name}: {error:#}", kernel.name))).ok()
    }

    pub fn finish(self) -> Result<()> {
        if !self.unchecked.is_empty() {
            println!("No peer checked {}.", self.unchecked.join(", "));
        }
        self.failures()
    }

    pub fn failures(&self) -> Result<()> {
        ensure!(self.failures.is_empty(), "these are missing from the figures:\n{}", self.failures.join("\n"));
        Ok(())
    }
}
