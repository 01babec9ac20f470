//! Runs the target that `FUZZ_TARGET` names under libFuzzer. Its seeds are in `seeds/NAME`, and are made if missing.

#![no_main]

use std::{env, fs, path::Path, sync::LazyLock};

use anyhip_fuzz::{TARGETS, Target};
use anyhow::{Context, Result};

/// The target, and its first seed.
static CHOSEN: LazyLock<(&Target, Vec<u8>)> = LazyLock::new(|| choose().expect("the fuzzer cannot start"));

fn choose() -> Result<(&'static Target, Vec<u8>)> {
    let name = env::var("FUZZ_TARGET").context("FUZZ_TARGET")?;
    let target = TARGETS.iter().find(|it| it.name == name).context("there is no such target")?;
    let folder = Path::new("seeds").join(name);
    if !folder.join("0").exists() {
        fs::create_dir_all(&folder)?;
        (target.seeds)()?
            .iter()
            .zip(0..)
            .try_for_each(|(seed, index)| fs::write(folder.join(format!("{index}")), seed))?;
    }
    Ok((target, fs::read(folder.join("0"))?))
}

libfuzzer_sys::fuzz_target!(init: LazyLock::force(&CHOSEN), |input: &[u8]| {
    (CHOSEN.0.run)(input, &CHOSEN.1);
});
