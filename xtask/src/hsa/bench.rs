//! The host's time for calls: anyhip and AMD's two runtimes, in turn, on the same simulator.

use anyhip_toolchain::{Build, Engine, Run};
use anyhow::{Context, Result};

const ROUNDS: usize = 5;
const IDLE_STREAMS: u32 = 64;
/// It has a target of its own, so it is not in the mean.
const REPLAY: &str = "replay_graph";
const CONTENDERS: [Engine; 3] = [Engine::Sim, Engine::AMD[0], Engine::AMD[1]];

type Times = Vec<(String, f64)>;

fn measure(engine: Engine, idle_streams: u32) -> Result<Times> {
    let program = Build::file("benches/host_time.hip").program()?;
    let outcome = Run::new(program, engine).args([idle_streams.to_string()]).launches()?;
    let parse = |line: &str| line.split_once(' ').and_then(|(name, time)| Some((name.into(), time.parse().ok()?)));
    outcome
        .stdout
        .lines()
        .map(parse)
        .collect::<Option<_>>()
        .with_context(|| format!("cannot read the times: {outcome}"))
}

fn median(rounds: &[Times], case: usize) -> f64 {
    let mut times = Vec::from_iter(rounds.iter().map(|round| round[case].1));
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

pub fn run() -> Result<()> {
    let mut rounds: [[Vec<Times>; 3]; 2] = Default::default();
    for _ in 0..ROUNDS {
        for (idle_streams, rounds) in [0, IDLE_STREAMS].into_iter().zip(&mut rounds) {
            for (engine, rounds) in CONTENDERS.into_iter().zip(rounds) {
                rounds.push(measure(engine, idle_streams)?);
            }
        }
    }
    for (idle_streams, rounds) in [0, IDLE_STREAMS].into_iter().zip(&rounds) {
        println!(
            "\n| ns, with {idle_streams} idle streams | anyhip | AMD 6 | AMD 7 | AMD 6 / anyhip | AMD 7 / anyhip |"
        );
        println!("|---|--:|--:|--:|--:|--:|");
        let mut ratios = Vec::new();
        for (case, (name, _)) in rounds[0][0].iter().enumerate() {
            let [ours, six, seven] = rounds.each_ref().map(|rounds| median(rounds, case));
            println!("| {name} | {ours:.0} | {six:.0} | {seven:.0} | {:.1} | {:.1} |", six / ours, seven / ours);
            ratios.extend((name != REPLAY).then_some([six / ours, seven / ours]));
        }
        let [six, seven] =
            [0, 1].map(|amd| (ratios.iter().map(|it| it[amd].ln()).sum::<f64>() / ratios.len() as f64).exp());
        println!("| geometric mean, without replay | | | | {six:.1} | {seven:.1} |");
    }
    Ok(())
}
