//! What `anyhip check` costs in time and memory, beside the plain interpreter.

use anyhip_toolchain::Engine;
use anyhow::Result;

use super::{
    kernels::{self, Options, Race},
    table::geometric_mean,
};

const MIB: f64 = (1 << 20) as f64;

fn race(options: &Options, rounds: u8) -> Result<Race> {
    let mut contenders = Vec::new();
    for (name, checks) in [("checked", "1"), ("plain", "0")] {
        let mut contender = kernels::ours(&options.arch[0], Engine::Interpret)?;
        contender.command.env("ANYHIP_CHECK", checks).env_remove("ANYHIP_STATS");
        // The plain one's results are the reference.
        (contender.name, contender.is_peer) = (name.into(), false);
        contenders.push(contender);
    }
    Ok(Race::new(contenders, options, Engine::Interpret, rounds))
}

pub fn run(options: &Options, rounds: u8) -> Result<()> {
    let titles = ["plain ms", "checked ms", "times", "device MiB", "added MiB", "times"].map(|it| format!("{it:>11}"));
    println!("\n{:24}{}", "Checking", titles.concat());
    let mut ratios = Vec::new();
    for kernel in race(options, rounds)?.kernels(options, |_| true)? {
        // Fresh processes, so that the memory is this kernel's alone.
        let mut race = race(options, rounds)?;
        if let [Some(checked), Some(plain)] = race.run(&kernel)[..] {
            let memory = race.memory()?;
            let (device, added) = (memory[1].device as f64, memory[0].process as f64 - memory[1].process as f64);
            let figures = [plain, checked, checked / plain, device / MIB, added / MIB, added / device];
            println!("{:24}{}", kernel.name, figures.map(|it| format!("{it:11.2}")).concat());
            ratios.push((checked / plain, device, added));
        }
        race.failures()?;
    }
    let time = geometric_mean(ratios.iter().map(|it| it.0)).unwrap_or(f64::NAN);
    let (device, added) = ratios.iter().fold((0.0, 0.0), |sums, it| (sums.0 + it.1, sums.1 + it.2));
    println!(
        "Checking takes {time:.2}x the time (geometric mean), and adds {:.2}x the device memory in all",
        added / device
    );
    Ok(())
}
