//! `anyhip compile`.

use std::{io::Write, process::ExitCode, time::Instant};

use anyhip_codegen::cache;
use anyhip_device::{Device, Settings, settings::Engine};
use anyhip_runtime::discovery;
use anyhow::{Context, Result, anyhow, ensure};

use crate::{
    kernels::{Failure, Found, Selection, parse_block, translate_all},
    run::library_folder,
};

/// The failures that are spelt out. `anyhip inspect` sums up the rest.
const MOST_MESSAGES: usize = 5;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    selection: Selection,
    /// Also make the fastest code for blocks of this size, such as 256 or 32x8; may be repeated
    #[arg(long, value_name = "SIZE", value_parser = parse_block)]
    block: Vec<[u16; 3]>,
}

/// Exits with 1 if a kernel does not compile.
pub fn run(options: &Options, out: &mut impl Write) -> Result<ExitCode> {
    let settings = Settings { engine: Engine::Auto, ..Settings::from_environment()? };
    crate::cache::open(&settings)?;
    let library = library_folder()?.join("libanyhip.so");
    cache::write_for_library(&library).with_context(|| format!("cannot read {library:?}"))?;
    let (bundles, target) = options.selection.open(&settings)?;
    let kernels = options.selection.kernels(&bundles, target)?;
    let mut devices = discovery::discover(&settings).map_err(|why| anyhow!("{why}"))?;
    // Simulated GPUs all run the same code.
    devices.dedup_by_key(|device| (device.description().backend, device.description().name.clone()));

    let mut status = ExitCode::SUCCESS;
    for device in devices {
        let start = Instant::now();
        let failures = translate_all(&kernels, settings.worker_threads(), |found| {
            let failure =
                |error: anyhip_device::Error| Failure { cause: "compiling".into(), message: error.to_string() };
            if cache::first_failure().is_some() { Ok(()) } else { compile(&*device, found, options).map_err(failure) }
        });
        if let Some(why) = cache::first_failure() {
            // The cache itself tells a user who named its folder.
            ensure!(settings.cache_dir.is_some(), "{why}");
            return Ok(ExitCode::from(2));
        }
        let failures: Vec<_> = failures.into_iter().flatten().collect();
        for failure in failures.iter().take(MOST_MESSAGES) {
            eprintln!("anyhip: {}", failure.message);
            status = ExitCode::FAILURE;
        }
        let (all, name, seconds) = (kernels.len(), &device.description().name, start.elapsed().as_secs_f64());
        writeln!(
            out,
            "{} of {all} kernels for {target} are ready for {name}, after {seconds:.1} s",
            all - failures.len()
        )?;
    }
    Ok(status)
}

fn compile(device: &dyn Device, Found { code, kernel }: &Found, options: &Options) -> anyhip_device::Result<()> {
    let loaded = device.load(code.clone())?.prepare(kernel)?;
    let fits = |block: &[u16; 3]| block.map(u32::from).iter().product::<u32>() <= kernel.max_group_size;
    let blocks = options.block.iter().copied().filter(fits).map(Some);
    [None].into_iter().chain(blocks).try_for_each(|block| loaded.fill_cache(block))
}
