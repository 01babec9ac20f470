use std::{fs, os::unix::process::ExitStatusExt, process::Command};

use anyhip_tests::{CommandExt, Engine, Result, Run, Trial, ensure, once, paths};
use tempfile::TempDir;

use crate::{anyhip, expect, vector_add};

pub fn trials() -> Vec<Trial> {
    vec![
        once("run::a_child_gets_anyhip_too", a_child_gets_anyhip_too),
        once("run::beats_an_rpath_and_a_full_path", beats_an_rpath_and_a_full_path),
        once("run::passes_on_arguments_status_and_signals", passes_on_arguments_status_and_signals),
        once("run::flags_become_variables", flags_become_variables),
        once("run::works_from_a_moved_folder", works_from_a_moved_folder),
    ]
}

fn a_child_gets_anyhip_too() -> Result<()> {
    anyhip(["run", "sh", "-c", "LD_LIBRARY_PATH= \"$0\"; exit"]).args([vector_add().program()?]).launches().map(drop)
}

fn beats_an_rpath_and_a_full_path() -> Result<()> {
    let folder = TempDir::new()?;
    let cc = |source: &str, flags: &str| {
        fs::write(folder.path().join("source.c"), source)?;
        Command::new("cc").current_dir(&folder).arg("source.c").args(flags.split(' ')).text()
    };
    cc(
        "int hipGetDeviceCount(int* n) { return *n = 99; }",
        "-shared -fPIC -o libamdhip64.so.6 -Wl,-soname,libamdhip64.so.6",
    )?;
    let program = r#"
        #include <dlfcn.h>
        #include <stdio.h>
        int hipGetDeviceCount(int*);
        int main(int argc, char** argv) {
            int linked = 0, opened = 0;
            hipGetDeviceCount(&linked);
            ((int (*)(int*))dlsym(dlopen(argv[1], RTLD_NOW), "hipGetDeviceCount"))(&opened);
            printf("%d and %d devices", linked, opened);
        }"#;
    cc(program, "-o program libamdhip64.so.6 -ldl -Wl,--disable-new-dtags,-rpath,$ORIGIN")?;
    let [program, library] = ["program", "libamdhip64.so.6"].map(|name| folder.path().join(name));
    expect(Run::new(&program, Engine::Tiered).args([&library]), 0, &["99 and 99 devices"])?;
    expect(anyhip(["run", "--devices", "cpu:2", "--"]).args([program, library]), 0, &["2 and 2 devices"]).map(drop)
}

fn passes_on_arguments_status_and_signals() -> Result<()> {
    let script = r#"printf '<%s>' "$@"; exit 42"#;
    expect(
        anyhip(["run", "sh", "-c", script, "sh", "--stats", "two words", "", "--"]),
        42,
        &["<--stats><two words><><-->"],
    )?;
    for (name, number) in [("TERM", 15), ("PIPE", 13)] {
        let status = anyhip(["run", "--", "sh", "-c", &format!("kill -{name} $$")]).into_command().status()?;
        ensure!(status.signal() == Some(number), "SIG{name} gave {status}");
    }
    expect(anyhip(["run", "--", "no such program"]), 127, &["cannot run \"no such program\""]).map(drop)
}

fn flags_become_variables() -> Result<()> {
    let flags =
        ["run", "--devices=cpu:2", "--arch=GFX1030", "--engine=jit", "--threads=3", "--cache-dir=/c", "--stats", "env"];
    let variables = ["DEVICES=cpu:2", "ARCH=GFX1030", "ENGINE=jit", "THREADS=3", "CACHE_DIR=/c", "STATS=1"];
    expect(anyhip(flags).env("ANYHIP_STATS", "0").env("ANYHIP_THREADS", "none"), 0, &variables)?;
    expect(anyhip(["run", "--engine", "fast", "true"]), 2, &["\"fast\"", "interpret"]).map(drop)
}

fn works_from_a_moved_folder() -> Result<()> {
    let folder = TempDir::new()?;
    let (moved, link) = (folder.path().join("some where"), folder.path().join("anyhip"));
    Command::new("cp").arg("-R").arg(paths::dist()).arg(&moved).check()?;
    std::os::unix::fs::symlink(moved.join("bin/anyhip"), &link)?;
    let run = || Run::new(&link, Engine::Tiered).env("LD_LIBRARY_PATH", "").args(["run"]);
    let program = vector_add().program()?;
    run().args([&program]).launches()?;
    fs::remove_dir_all(moved.join("lib"))?;
    expect(run().args([&program]), 2, &["libraries are not in"]).map(drop)
}
