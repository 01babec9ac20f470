//! How much faster compute-bound kernels get with more threads.

use std::{iter, thread};

use anyhip_toolchain::Engine;
use anyhow::Result;

use super::{
    Contender,
    kernels::{self, Options, Race},
    peers,
    table::{Table, geometric_mean},
};

const COMPUTE_BOUND: [&str; 6] = ["matmul", "mandelbrot", "nbody", "gemm_blocked", "photons", "philox"];

pub fn run(options: &Options, engine: Engine, rounds: u8) -> Result<()> {
    let engine = if engine == Engine::Cuda { Engine::Tiered } else { engine };
    let cores = thread::available_parallelism()?.get();
    let counts = iter::successors(Some(1), |&count| (count < cores).then(|| cores.min(2 * count)));
    let mut results = Vec::new();
    for threads in counts {
        let mut contenders = vec![kernels::ours(&options.arch[0], engine)?];
        if !options.no_peers {
            let peers = peers::opencl(kernels::SOURCE, options.peers.as_deref())?;
            contenders.extend(peers.into_iter().filter(|it| it.name == peers::INTEL));
        }
        for Contender { command, .. } in &mut contenders {
            command.envs(["ANYHIP_THREADS", "CL_CONFIG_CPU_TBB_NUM_WORKERS"].map(|name| (name, threads.to_string())));
            command.env_remove("ANYHIP_STATS");
        }
        let mut race = Race::new(contenders, options, engine, rounds);
        let mut table = Table::new(&format!("Threads: {threads}, ms"), race.contenders());
        let mut times = Vec::new();
        for kernel in race.kernels(options, |kernel| COMPUTE_BOUND.contains(&kernel.name.as_str()))? {
            times.push(race.run(&kernel));
            table.add(&kernel.name, times[times.len() - 1].clone());
        }
        results.push((threads, race.contenders().map(|it| it.name.clone()).collect::<Vec<_>>(), times));
        race.finish()?;
    }

    println!("\nSpeed over one thread's, as a geometric mean");
    let (_, names, alone) = &results[0];
    for (column, name) in names.iter().enumerate() {
        print!("{name:10}");
        for (threads, _, times) in &results {
            let gains = alone.iter().zip(times).filter_map(|(alone, times)| Some(alone[column]? / times[column]?));
            print!(" {threads:6}: {:5.2}x", geometric_mean(gains).unwrap_or(f64::NAN));
        }
        println!();
    }
    Ok(())
}
