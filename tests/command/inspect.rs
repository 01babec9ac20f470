use std::{fs, path::Path};

use anyhip_tests::{Build, Result, Run, Trial, ensure, once, paths};
use tempfile::TempDir;

use crate::{anyhip, expect, vector_add};

pub fn trials() -> Vec<Trial> {
    vec![
        once("inspect::lists_targets_and_kernels", lists_targets_and_kernels),
        once("inspect::shows_each_form", shows_each_form),
        once("inspect::sums_up_failures_by_instruction", sums_up_failures_by_instruction),
        once("inspect::says_what_is_wrong_with_a_file", says_what_is_wrong_with_a_file),
    ]
}

fn inspect(file: &Path, flags: &[&str]) -> Run {
    anyhip(["inspect"]).args([file]).args(flags)
}

fn lists_targets_and_kernels() -> Result<()> {
    let program = vector_add().program()?;
    let name = "add(float*, float const*, float const*, int)";
    expect(inspect(&program, &[]), 0, &["gfx1100", name, "1 of 1 kernels for gfx1100 translate"])?;
    expect(inspect(&program, &["--arch", "gfx90a"]), 2, &["no code for gfx90a, only for: gfx1100"])?;
    expect(inspect(&program, &["--kernel", "sub"]), 2, &["no kernel's name contains \"sub\""]).map(drop)
}

fn shows_each_form() -> Result<()> {
    let program = vector_add().program()?;
    let show = |form| inspect(&program, &["--kernel", "add", "--show", form, "--block", "32 X 4"]);
    expect(show("assembly"), 0, &["v_add_f32", "s_endpgm"])?;
    let [lifted, optimised] = ["lifted", "ir"].map(|form| expect(show(form), 0, &["store"]));
    ensure!(optimised?.stdout.len() < lifted?.stdout.len());
    expect(show("llvm"), 0, &["fadd"])?;
    expect(show("PTX"), 0, &[".target sm_90", ".entry"])?;
    expect(inspect(&program, &["--block", "64x64"]), 2, &["1024"]).map(drop)
}

fn sums_up_failures_by_instruction() -> Result<()> {
    // Only a trap handler returns from an exception.
    let source = r#"
        #define KERNEL extern "C" __attribute__((global)) void
        KERNEL first() { asm volatile("s_rfe_b64 s[0:1]"); }
        KERNEL second() { asm volatile("s_rfe_b64 s[2:3]"); }
        KERNEL fine() {}"#;
    let file = Build::text(source).flags(&["-nogpuinc"]).code_object()?;
    expect(inspect(&file, &[]), 1, &["1 of 3 kernels", "2 stop at s_rfe_b64", "kernel \"second\" uses"])?;
    expect(inspect(&file, &["--list"]), 0, &["3 kernels for gfx1100"])?;
    expect(inspect(&file, &["--show", "ir"]), 2, &["--kernel", "\"second\""])?;
    expect(inspect(&file, &["--show", "ir", "--kernel", "first"]), 1, &["s_rfe_b64"]).map(drop)
}

fn says_what_is_wrong_with_a_file() -> Result<()> {
    let folder = TempDir::new()?;
    let [missing, text, cut] = ["missing", "text", "cut"].map(|name| folder.path().join(name));
    fs::write(&text, "words")?;
    fs::write(&cut, &fs::read(vector_add().program()?)?[..5000])?;
    for (file, cause) in [
        (&*missing, "No such file"),
        (folder.path(), "not a file"),
        (&text, "neither an AMD GPU code object nor"),
        (&cut, "damaged ELF file"),
        (&paths::library(), "no GPU code of its own"),
    ] {
        expect(inspect(file, &[]), 2, &[cause, &file.to_string_lossy()])?;
    }
    Ok(())
}
