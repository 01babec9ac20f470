//! Compiles `src/kernels.cl` for every GPU, so that nothing is compiled at run time.

use std::{env, fmt::Write, fs, num::NonZero, path::Path, process::Command, thread};

/// All of `Processor::ALL` but the generic targets, which ROCr loads only from 6.4 on, and two that were never sold.
const PROCESSORS: &str = "900 902 904 906 908 909 90a 90c 942 950 1010 1011 1012 1013 1030 1031 1032 1033 1034 1035 \
                          1036 1100 1101 1102 1103 1150 1151 1152 1153 1200 1201";

fn compile(clang: &str, processor: &str, output: &Path) {
    let mut command = Command::new(clang);
    command.args(["--target=amdgcn-amd-amdhsa", "-nogpulib", "-cl-no-stdinc", "-O2", "-mcode-object-version=5", "-s"]);
    command.arg(format!("-mcpu={processor}")).arg("src/kernels.cl").arg("-o").arg(output);
    let advice = "install clang 22 and its lld (Debian's clang-22 and lld-22), or name it in ANYHIP_CLANG";
    assert!(command.status().is_ok_and(|status| status.success()), "{command:?} failed: {advice}");
}

fn main() {
    println!("cargo::rerun-if-changed=src/kernels.cl");
    println!("cargo::rerun-if-env-changed=ANYHIP_CLANG");
    let clang = env::var("ANYHIP_CLANG").unwrap_or_else(|_| "clang-22".into());
    let folder = env::var_os("OUT_DIR").expect("Cargo sets it");
    let processors = Vec::from_iter(PROCESSORS.split_whitespace().map(|number| format!("gfx{number}")));
    let share = processors.len().div_ceil(thread::available_parallelism().map_or(1, NonZero::get));
    thread::scope(|scope| {
        for some in processors.chunks(share) {
            scope.spawn(|| some.iter().for_each(|name| compile(&clang, name, &Path::new(&folder).join(name))));
        }
    });
    let table = processors.iter().fold(String::new(), |mut table, name| {
        write!(table, "({name:?}, include_bytes!({name:?})),").expect("a string takes any text");
        table
    });
    fs::write(Path::new(&folder).join("kernels.rs"), format!("&[{table}]")).expect("Cargo's folder can be written");
}
