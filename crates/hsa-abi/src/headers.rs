//! Holds every declaration against AMD's headers, by having a C++ compiler assert it.

use std::{fmt::Write, fs, path::PathBuf, process::Command};

use anyhip_toolchain::{paths, process::CommandExt};

use crate::{attribute, constants, declare::Fact, function, packet, structures};

/// `shape` gives the sizes of a function's parameters and result as hexadecimal digits.
const PRELUDE: &str = "
#include <cstddef>
#include <type_traits>
#include <hsa/amd_hsa_queue.h>
#include <hsa/amd_hsa_signal.h>
#include <hsa/hsa_ext_amd.h>
#include <hsa/hsa_ven_amd_loader.h>
template <class Result, class... Parameters> constexpr uint64_t shape(Result (*)(Parameters...)) {
    uint64_t digits = 1;
    ((digits = digits * 16 + sizeof(Parameters)), ...);
    if constexpr (std::is_void_v<Result>) return digits; else return digits * 16 + sizeof(Result);
}
";

fn assertions(facts: impl IntoIterator<Item = Fact>) -> String {
    facts.into_iter().fold(String::new(), |mut text, (expression, value)| {
        writeln!(text, "static_assert(uint64_t({expression}) == {value}u);").expect("a string takes any text");
        text
    })
}

/// `HSA_HEADERS` names the `include` folder of another release.
#[test]
fn declarations_agree_with_amds_headers() {
    let always = [
        constants::enumeration_facts(),
        structures::structure_facts(),
        packet::enumeration_facts(),
        packet::structure_facts(),
        attribute::facts(),
        function::facts(),
    ];
    let (always, newer) = (assertions(always.concat()), assertions(function::facts_since_rocm_7()));
    let folder = tempfile::tempdir().unwrap();
    let source = folder.path().join("facts.cpp");
    fs::write(&source, format!("{PRELUDE}{always}#if HSA_AMD_INTERFACE_VERSION_MINOR >= 15\n{newer}#endif\n")).unwrap();
    let chosen = std::env::var_os("HSA_HEADERS").map(PathBuf::from);
    let mut compiler = Command::new("g++");
    for headers in chosen.into_iter().chain([paths::sdk().join("usr/include"), "/opt/rocm/include".into()]) {
        compiler.arg("-I").arg(headers);
    }
    compiler.args(["-std=c++17", "-fsyntax-only"]).arg(source).text().unwrap();
}
