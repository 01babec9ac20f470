//! `anyhip info`.

use std::{io::Write, process::ExitCode};

use anyhip_device::{Backend, Settings, settings::DeviceRequest};
use anyhip_runtime::discovery;
use anyhow::Result;
use indicatif::BinaryBytes;

use crate::cache;

/// Exits with 1 if the settings leave a program no device.
pub fn show(out: &mut impl Write) -> Result<ExitCode> {
    let settings = Settings::from_environment()?;
    writeln!(out, "anyhip {}\n\nBack ends", env!("CARGO_PKG_VERSION"))?;
    for backend in Backend::ALL {
        match discovery::probe(DeviceRequest::all_of(backend), &settings) {
            Ok(devices) => devices.iter().map(|device| device.description()).try_for_each(|it| {
                let memory = BinaryBytes(it.memory_bytes);
                writeln!(out, "  {:5} {}: {} compute units, {memory}", backend.name(), it.name, it.compute_units)
            })?,
            Err(why) => writeln!(out, "  {:5} not usable: {why}", backend.name())?,
        }
        if backend == Backend::Hsa {
            writeln!(
                out,
                "        This back end has not been run on AMD hardware. `cargo xtask hsa hardware` tests it."
            )?;
        }
    }

    writeln!(out, "\nSelected devices, as HIP_VISIBLE_DEVICES numbers them")?;
    let devices = discovery::discover(&settings);
    match &devices {
        Ok(devices) => (devices.iter().map(|device| device.description()).enumerate())
            .try_for_each(|(index, it)| writeln!(out, "  {index:<5} {} ({})", it.name, it.backend))?,
        Err(why) => writeln!(out, "  none: {why}")?,
    }

    writeln!(out, "\nCache")?;
    writeln!(out, "  {}", cache::open(&settings).map_or_else(|why| format!("none: {why}"), |it| cache::describe(&it)))?;
    Ok(if devices.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
