//! Makes `libamdhip64.so.5`, `.6` and `.7`, and the simulator's `libhsa-runtime64.so.1`. Each is only a table of jumps
//! into `libanyhip.so`, whose symbols are named `anyhip<ABI or hsa>.<version node>.<function>`.

use std::{collections::BTreeMap, fmt::Write, fs, path::Path, process::Command};

use anyhip_toolchain::process::CommandExt;
use anyhow::{Context, Result};

/// What the name with no version leads to. `libhiprtc` and Triton open that name.
const DEFAULT: &str = "libamdhip64.so.6";

/// For each version node, its functions and the symbols that they jump to.
type Nodes<'a> = BTreeMap<&'a str, Vec<(&'a str, &'a str)>>;

pub fn link(runtime: &Path) -> Result<()> {
    let symbols = Command::new("nm").args(["--dynamic", "--defined-only", "--portability"]).arg(runtime).text()?;
    let mut abis = BTreeMap::<_, Nodes<'_>>::new();
    for symbol in symbols.lines().filter_map(|line| line.split(' ').next()) {
        let parts = || Some((symbol.strip_prefix("anyhip")?.split_once('.')?, symbol.rsplit_once('.')?.1));
        if let Some(((abi, rest), function)) = parts() {
            let node = rest.rsplit_once('.').context("an entry point has no version node")?.0;
            abis.entry(abi).or_default().entry(node).or_default().push((function, symbol));
        }
    }
    abis.iter().try_for_each(|(&abi, nodes)| match abi {
        "hsa" => link_one(runtime, "hsa-sim", "libhsa-runtime64.so.1", nodes),
        _ => link_one(runtime, "", &format!("libamdhip64.so.{abi}"), nodes),
    })?;

    let unversioned = runtime.with_file_name("libamdhip64.so");
    if !unversioned.is_symlink() {
        std::os::unix::fs::symlink(DEFAULT, &unversioned).with_context(|| format!("cannot make {unversioned:?}"))?;
    }
    Ok(())
}

/// `folder` is below the runtime's, or empty.
fn link_one(runtime: &Path, folder: &str, soname: &str, nodes: &Nodes<'_>) -> Result<()> {
    let (mut assembly, mut script) = (String::from(".text\n"), String::new());
    for (node, functions) in nodes {
        writeln!(script, "{node} {{ global:")?;
        for (function, entry) in functions {
            let jump = if cfg!(target_arch = "x86_64") {
                format!("jmp *{entry}@GOTPCREL(%rip)")
            } else {
                format!("b {entry}")
            };
            writeln!(assembly, ".globl {function}\n.type {function}, %function\n.p2align 3\n{function}: {jump}")?;
            writeln!(assembly, ".size {function}, . - {function}")?;
            writeln!(script, "  {function};")?;
        }
        writeln!(script, "}};")?;
    }

    let (library, origin) =
        (runtime.with_file_name(folder).join(soname), if folder.is_empty() { "$ORIGIN" } else { "$ORIGIN/.." });
    fs::create_dir_all(runtime.with_file_name(folder))?;
    let [source, versions, unfinished] = ["s", "map", "new"].map(|extension| library.with_added_extension(extension));
    fs::write(&source, assembly).and_then(|()| fs::write(&versions, script))?;
    let mut cc = Command::new("cc");
    cc.args(["-shared", "-nostdlib", "-o"]).args([&unfinished, &source, runtime]);
    cc.args(["-Xlinker", "--version-script", "-Xlinker"]).arg(&versions);
    cc.arg(format!("-Wl,-soname,{soname},-rpath,{origin},--enable-new-dtags,-z,nodelete,-z,noexecstack")).check()?;
    [source, versions].iter().try_for_each(fs::remove_file)?;
    fs::rename(&unfinished, &library).with_context(|| format!("cannot write {library:?}"))
}
