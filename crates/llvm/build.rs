//! Links the LLVM components we use statically, so that their symbols stay hidden from any other LLVM in the process.

use std::{env, process::Command};

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rerun-if-env-changed=LLVM_CONFIG");
    let program = env::var("LLVM_CONFIG").unwrap_or_else(|_| "llvm-config-22".into());
    let ask = |arguments: &[&str]| match Command::new(&program).args(arguments).output() {
        Ok(output) if output.status.success() => String::from_utf8_lossy(&output.stdout).trim().to_owned(),
        _ => panic!("`{program}` does not run: install LLVM 22 (Debian's llvm-22-dev), or name it in LLVM_CONFIG"),
    };
    let version = ask(&["--version"]);
    assert!(version.starts_with("22."), "anyhip needs LLVM 22, and `{program}` is {version}");

    let mut query = vec!["--link-static", "--libs", "passes", "nvptx", "amdgpudisassembler", "mcdisassembler"];
    if env::var("CARGO_CFG_TARGET_ARCH").is_ok_and(|arch| arch == "x86_64") {
        query.push("x86codegen");
    }
    println!("cargo::rustc-link-search=native={}", ask(&["--libdir"]));
    for flag in ask(&query).split_whitespace() {
        println!("cargo::rustc-link-lib=static:-bundle={}", flag.trim_start_matches("-l"));
    }
    for library in ["stdc++", "z", "zstd"] {
        println!("cargo::rustc-link-lib=dylib={library}");
    }
}
