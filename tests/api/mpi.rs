//! The halo exchange example under Open MPI, with a device for each rank.

use std::process::Command;

use anyhip_tests::{Build, CommandExt, Engine, Run, Trial, ensure, needing, paths};
use anyhip_toolchain::kernels_launched;

pub fn trial() -> Trial {
    let flags = |step| Command::new("mpicxx").arg(format!("--showme:{step}")).text().ok();
    let flags = flags("compile").zip(flags("link")).filter(|_| !paths::is_packed());
    needing("devices::ranks_exchange_halos_under_mpirun", "no Open MPI", flags, |(compile, link)| {
        let flags: Vec<_> = [&compile, &link].into_iter().flat_map(|flags| flags.split_whitespace()).collect();
        let program =
            Build::file("examples/halo_exchange.hip").flags(&["-DOMPI_SKIP_MPICXX"]).flags(&flags).program()?;
        let local =
            ["--allow-run-as-root", "--oversubscribe", "--mca", "pml", "ob1", "--mca", "btl", "self,vader", "-n", "3"];
        let run = Run::new("mpirun", Engine::Tiered).env("ANYHIP_DEVICES", "cpu:3").args(local).args([program]);
        let outcome = run.succeeds()?;
        let counts = Vec::from_iter(outcome.stderr.lines().filter_map(kernels_launched).map(|(_, count)| count));
        let one_device_each = counts.iter().filter(|&&count| count != 0).eq(&[201; 3]);
        ensure!(outcome.stdout.contains("3 ranks, 100 steps: the same") && one_device_each, "{outcome}");
        Ok(())
    })
}
