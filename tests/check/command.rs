//! The command's options, and what a finding says.

use std::{fs, path::PathBuf};

use anyhip_tests::{Build, Result, Trial, ensure, once};
use serde_json::{Value, json};
use tempfile::{NamedTempFile, TempDir};

use crate::{TARGETS, anyhip_check, check, planted};

/// Two kernels with a bug each, and no debugging information.
const TWO_BUGS: &str = r#"
    #include <hip/hip_runtime.h>
    template <class T> __global__ void overrun(T* out) { out[blockIdx.y * 40 + threadIdx.y * 8 + threadIdx.x] = 1; }
    __global__ void stale(int* in, int* out) { *out = in[threadIdx.x] + 1; }
    __global__ void services(int* in) {
        int* own = (int*)malloc(8);
        own[0] = in[threadIdx.x % 2];
        if (threadIdx.x == 70) printf("%s %d\n", "read", own[0]);
        free(own);
    }
    int main() {
        int *first, *second;
        if (hipMalloc(&first, 77 * 4) || hipMalloc(&second, 4)) return 2;
        for (int i = 0; i < 2; i++) overrun<<<dim3(1, 2), dim3(8, 5)>>>(first);
        stale<<<1, 1>>>(second, first + 2);
        services<<<3, 128>>>(first);
        return hipFree(first) || hipFree(second) ? 2 : 7;
    }"#;

fn two_bugs() -> Result<PathBuf> {
    Build::text(TWO_BUGS).program()
}

fn kinds(report: &Value) -> Vec<&str> {
    report["findings"].as_array().into_iter().flatten().filter_map(|finding| finding["kind"].as_str()).collect()
}

fn a_finding_says_who_and_where_and_how_often() -> Result<()> {
    let (outcome, report) = check(&[], two_bugs()?, &[])?;
    ensure!(
        kinds(&report) == ["out-of-bounds", "uninitialised"] && outcome.stdout == "read 1\n".repeat(3),
        "{outcome}"
    );
    let (finding, side) = (&report["findings"][0], &report["findings"][0]["sides"][0]);
    let found =
        json!([finding["kernel"], finding["count"], side["workgroup"], side["thread"], side["wave"], side["lane"]]);
    ensure!(found == json!(["void overrun<int>(int*)", 6, [0, 1, 0], [5, 4, 0], 1, 5]), "{found}");
    for text in [
        "`global_store_b32 ",
        "at offset 308 in 308 bytes",
        "allocated by hipMalloc",
        " in main",
        "2 findings, 4 launches",
    ] {
        ensure!(outcome.stderr.contains(text), "expected {text:?}: {outcome}");
    }
    Ok(())
}

fn a_filter_and_suppressions_leave_findings_out() -> Result<()> {
    let (outcome, report) = check(&["--kernel", "stale", "-k", "serv*s"], two_bugs()?, &[])?;
    ensure!(kinds(&report) == ["uninitialised"] && report["launches"] == 2, "{outcome}");

    let file = NamedTempFile::new()?;
    let options = ["--suppressions", &file.path().to_string_lossy()];
    fs::write(file.path(), "# Known.\r\n Out_Of_Bounds : overrun<*>\r\n\r\nrace:stale\r\n")?;
    ensure!(kinds(&check(&options, two_bugs()?, &[])?.1) == ["uninitialised"]);
    fs::write(file.path(), "*:*")?;
    let (outcome, report) = check(&options, two_bugs()?, &[])?;
    ensure!(outcome.status.code() == Some(7) && report["suppressed"] == 7, "{outcome}");
    Ok(())
}

fn bad_options_are_refused_before_the_program_runs() -> Result<()> {
    let file = NamedTempFile::new()?;
    fs::write(file.path(), "leak:a\nleeks:b\n")?;
    for (options, cause) in [
        (["--suppressions", &file.path().to_string_lossy()], "line 2: \"leeks\" is no kind"),
        (["--suppressions", "/dev/zero"], "longer than 1 MiB"),
        (["--devices", "cuda"], "only the CPU can check"),
        (["--sarif", "/no/such/folder/out"], "cannot write"),
    ] {
        let outcome = anyhip_check().args(options).args(["echo", "ran"]).outcome()?;
        ensure!(
            outcome.status.code() == Some(2) && outcome.stderr.contains(cause) && outcome.stdout.is_empty(),
            "{outcome}"
        );
    }
    Ok(())
}

fn sarif_folds_the_findings_of_several_processes() -> Result<()> {
    let (folder, program) = (TempDir::new()?, planted(TARGETS[0])?);
    let (file, script) = (folder.path().join("out.sarif"), r#"for round in 1 2; do "$0" double_free bug; done"#);
    let outcome = anyhip_check()
        .args(["--sarif".as_ref(), file.as_path()])
        .args(["sh", "-c", script])
        .args([program])
        .outcome()?;
    let log: Value = serde_json::from_slice(&fs::read(file)?)?;
    let results = &log["runs"][0]["results"];
    let place = &results[0]["locations"][0]["physicalLocation"];
    ensure!(outcome.status.code() == Some(1) && results[1].is_null(), "{outcome}");
    ensure!(results[0]["ruleId"] == "double-free" && results[0]["occurrenceCount"] == 2, "{log:#}");
    ensure!(
        place["artifactLocation"]["uri"].as_str().is_some_and(|uri| uri.ends_with("planted/lifetimes.h")),
        "{log:#}"
    );
    ensure!(place["region"]["startLine"].is_u64() && results[0]["relatedLocations"][1].is_object(), "{log:#}");
    Ok(())
}

pub fn trials() -> Vec<Trial> {
    vec![
        once("command::a_finding_says_who_and_where_and_how_often", a_finding_says_who_and_where_and_how_often),
        once("command::a_filter_and_suppressions_leave_findings_out", a_filter_and_suppressions_leave_findings_out),
        once(
            "command::bad_options_are_refused_before_the_program_runs",
            bad_options_are_refused_before_the_program_runs,
        ),
        once("command::sarif_folds_the_findings_of_several_processes", sarif_folds_the_findings_of_several_processes),
    ]
}
