//! HIP's rules, checked by an ordinary HIP program that runs one case at a time (see `api.hip`). Two more
//! programs have their cases in themselves: `stress.hip`, and `abi7.hip`, which is built against HIP 7.
//!
//! Comments just above a `CASE` say how to run it and what it must print:
//!
//! - `// env: NAME=value`
//! - `// devices: 2` for two simulated GPUs, or an NVIDIA GPU and a simulated one; `// devices: cpu:3` for just that
//! - `// file: NAME` for device code that is built apart (see [`file`])
//! - `// stdout: text` and `// stderr: text` for text that it must print, and `// quiet` for no complaint on stderr

mod hsa;
mod kpack;
mod mpi;

use std::{fs, path::PathBuf, process::ExitCode, time::Duration};

use anyhip_tests::{Build, Engine, Result, Run, assemble, ensure, needing, on, paths};

const FOLDER: &str = "tests/api";

#[derive(Clone)]
struct Case {
    program: Build,
    name: String,
    notes: Vec<String>,
}

impl Case {
    fn noted<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a str> {
        self.notes.iter().filter_map(move |note| Some(note.strip_prefix(key)?.trim()))
    }

    fn engines(&self) -> Vec<Engine> {
        let any_backend = self.noted("devices:").all(|devices| devices == "2");
        match *hsa::ENGINE {
            Some(Engine::Hsa) if !any_backend => Vec::new(),
            Some(engine) => vec![engine],
            None if any_backend => [&Engine::BACKENDS[..], &[Engine::Sim]].concat(),
            None => vec![Engine::Tiered],
        }
    }

    fn run(&self, engine: Engine) -> Result<()> {
        let mut run = Run::new(self.program.program()?, engine).args([&self.name]).time_limit(Duration::from_secs(60));
        for name in self.noted("file:") {
            run = run.env(name, file(name)?);
        }
        let is_simulated = matches!(engine, Engine::Sim | Engine::Amd(_));
        if is_simulated {
            run = self
                .noted("devices:")
                .fold(run.env("ANYHIP_ARCH", hsa::OTHER_PROCESSOR.as_deref().unwrap_or_default()), hsa::simulate);
        }
        for devices in self.noted("devices:").filter(|_| !is_simulated) {
            let pair = &if engine == Engine::Tiered { "cpu:2".into() } else { format!("{},cpu", engine.backend()) };
            run = run.env("ANYHIP_DEVICES", if devices == "2" { pair } else { devices });
            run = run.env("HIP_VISIBLE_DEVICES", if devices == "2" { "0,1" } else { "0,1,2" });
        }
        for (name, value) in self.noted("env:").filter_map(|setting| setting.split_once('=')) {
            run = run.env(name, value);
        }
        let outcome = run.succeeds()?;
        // What anyhip says on stderr is its own wording.
        let is_ours = !matches!(engine, Engine::Amd(_));
        ensure!(!is_ours || !outcome.stderr.contains("hsa-sim refuses"), "{outcome}");
        for (key, printed) in
            [("stdout:", &outcome.stdout)].into_iter().chain(is_ours.then_some(("stderr:", &outcome.stderr)))
        {
            for text in self.noted(key) {
                ensure!(printed.contains(text), "{key} lacks {text:?}: {outcome}");
            }
        }
        let complains = outcome.stderr.lines().any(|line| !line.contains("kernels launched"));
        ensure!(!complains || self.noted("quiet").next().is_none(), "it should be quiet: {outcome}");
        Ok(())
    }
}

/// Builds what a `// file: NAME` note asks for. The case finds its path in the variable of that name.
fn file(name: &str) -> Result<PathBuf> {
    let module = hsa::for_processor(Build::file(format!("{FOLDER}/module.hip")));
    let assembly = || fs::read_to_string(paths::root().join(FOLDER).join("bare.s"));
    match name {
        "BUNDLE" => module.bundle(),
        "COMPRESSED" => module.flags(&["--offload-compress", "-mcode-object-version=4"]).bundle(),
        "SERVICES" => module.flags(&["-DSERVICES", "-fgpu-allow-device-init", "-mprintf-kind=buffered"]).bundle(),
        "CALLBACKS" => module.flags(&["-DCALLBACKS"]).bundle(),
        "MANAGED" => module.flags(&["-DMANAGED"]).bundle(),
        "LIBRARY" => module.flags(&["-shared", "-fPIC"]).program(),
        "BARE" => assemble("gfx1100", &assembly()?, &[]),
        _ => anyhip_tests::bail!("there is no test file called {name}"),
    }
}

fn cases(program: &Build, source: &str) -> Vec<Case> {
    let (mut cases, mut notes) = (Vec::new(), Vec::new());
    for line in source.lines() {
        if let Some(note) = line.strip_prefix("// ") {
            notes.push(note.to_owned());
            continue;
        }
        let notes = std::mem::take(&mut notes);
        let name = line.strip_prefix("CASE(").and_then(|rest| rest.split_once(')'));
        cases.extend(name.map(|(name, _)| Case { program: program.clone(), name: name.into(), notes }));
    }
    cases
}

fn main() -> Result<ExitCode> {
    let folder = paths::root().join(FOLDER);
    let build = |name| hsa::for_processor(Build::file(folder.join(name))).flags(&["-O1"]);
    let mut sources = vec![(build("stress.hip"), folder.join("stress.hip"))];
    for entry in fs::read_dir(folder.join("cases"))? {
        sources.push((build("api.hip"), entry?.path()));
    }
    let mut trials = if hsa::ENGINE.is_none() { vec![kpack::trial(), mpi::trial()] } else { Vec::new() };
    match paths::headers(7) {
        Some(_) => sources.push((build("abi7.hip").abi(7), folder.join("abi7.hip"))),
        None => trials.push(needing("abi7", "no headers of HIP 7", None, Ok)),
    }
    for (program, path) in sources {
        let subject = path.file_stem().unwrap_or_default().to_string_lossy();
        for case in cases(&program, &fs::read_to_string(&path)?) {
            let name = format!("{subject}::{}", case.name);
            for engine in case.engines() {
                let case = case.clone();
                match hsa::excuse(&name, engine) {
                    Some(why) => trials.push(needing(&format!("{name}::{}", engine.name()), why, None, Ok)),
                    None => trials.extend(on([engine], &name, move |engine| case.run(engine))),
                }
            }
        }
    }
    trials.sort_by(|a, b| a.name().cmp(b.name()));
    Ok(anyhip_tests::main(trials))
}
