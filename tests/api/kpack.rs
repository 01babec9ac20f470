//! A program whose device code has been moved out into archives, as ROCm's packaging does it.

use std::fs;

use anyhip_tests::{Build, Context, Engine, Result, Run, Trial, ensure, once};

#[path = "../../fuzz/src/kpack/writer.rs"]
mod writer;

/// Moves the code of a program with one translation unit into archives in the folder `.kpack`, beside `bin`.
fn repackage(mut program: Vec<u8>, folder: &std::path::Path) -> Result<()> {
    let find = |program: &[u8], text: &[u8]| program.windows(text.len()).position(|it| it == text).context("no code");
    let code = anyhip_code_object::bundles_in_file(program.clone())?.remove(0);
    fs::create_dir(folder.join(".kpack"))?;
    for (entry, compressed) in code.entries().iter().zip([true, false]) {
        let items = [
            ("bin/other#0", "gfx1100", &b"unused"[..]),
            ("bin/add#0", &entry.name, &code.open(entry)?.bytes().clone()),
        ];
        fs::write(folder.join(format!(".kpack/all_{}.kpack", entry.name)), writer::archive(&items, compressed))?;
    }
    let marker = writer::marker("bin/add", &["missing.kpack", "../.kpack/all_@GFXARCH@.kpack"]);
    let (bundle, wrapper) = (find(&program, b"__CLANG_OFFLOAD_BUNDLE__")?, find(&program, b"FPIH\x01\0\0\0")?);
    program[bundle..][..marker.len()].copy_from_slice(&marker);
    program[wrapper..][..4].copy_from_slice(b"HIPK");
    Ok(fs::write(folder.join("bin/add"), program)?)
}

pub fn trial() -> Trial {
    once("modules::device_code_is_found_in_kpack_archives", || {
        let original = Build::file("examples/vector_add.hip").targets(&["gfx1030", "gfx90a:xnack-"]).program()?;
        let folder = tempfile::Builder::new().prefix("with space").tempdir()?;
        let (program, archives) = (folder.path().join("bin/add"), folder.path().join(".kpack"));
        fs::create_dir(folder.path().join("bin"))?;
        repackage(fs::read(&original)?, folder.path())?;
        fs::set_permissions(&program, fs::metadata(original)?.permissions())?;

        // Another test's child may hold the new file open for writing, which stops `exec` but not the loader.
        let run = || Run::new("/lib64/ld-linux-x86-64.so.2", Engine::Tiered).args([&program]);
        let fails = |run: Run, cause: &str| {
            let outcome = run.outcome()?;
            ensure!(!outcome.status.success() && outcome.stderr.contains(cause), "{cause:?} is not said: {outcome}");
            Ok(())
        };
        for run in [run(), run().env("ANYHIP_ARCH", "gfx90a")] {
            ensure!(run.succeeds()?.kernels_launched() > 0);
        }
        fails(run().env("ANYHIP_ARCH", "gfx1100"), "no code for gfx1100, only for: gfx90a:xnack-, gfx1030")?;
        fails(run().env("ROCM_KPACK_DISABLE", "1"), "ROCM_KPACK_DISABLE is set")?;
        let moved = folder.path().join("moved");
        fs::rename(archives.join("all_gfx1030.kpack"), &moved)?;
        fs::remove_dir_all(archives)?;
        fails(run(), "all_@GFXARCH@.kpack")?;
        ["ROCM_KPACK_PATH", "ROCM_KPACK_PATH_PREFIX"]
            .iter()
            .try_for_each(|name| run().env(name, &moved).succeeds().map(drop))
    })
}
