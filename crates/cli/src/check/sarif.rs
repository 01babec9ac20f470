//! Findings in SARIF 2.1.0.

use std::{env, os::unix::ffi::OsStrExt, path::Path};

use anyhip_check::Kind;
use serde_json::{Value, json};

pub fn log<'a>(findings: impl Iterator<Item = &'a Value>) -> Value {
    let rules =
        Kind::ALL.iter().map(|kind| json!({ "id": kind.name(), "shortDescription": { "text": kind.meaning() } }));
    let driver = json!({ "name": "anyhip", "version": env!("CARGO_PKG_VERSION"), "rules": Vec::from_iter(rules) });
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{ "tool": { "driver": driver }, "results": Vec::from_iter(findings.map(result)) }],
    })
}

fn result(finding: &Value) -> Value {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let kernel = finding["kernel"].as_str().map(|kernel| format!(", in kernel {kernel}")).unwrap_or_default();
    let allocation = &finding["allocation"];
    let others = [
        (&finding["sides"][1], "the other side:"),
        (&allocation["allocated"], "allocated by"),
        (&allocation["freed"], "freed by"),
    ];
    let related = others.into_iter().filter(|(side, _)| side.is_object()).map(|(side, role)| {
        let mut related = location(&side["location"]);
        related["message"] = json!({ "text": format!("{role} {}", text(&side["action"])) });
        related
    });
    json!({
        "ruleId": finding["kind"],
        "level": "error",
        "message": { "text": text(&finding["message"]) + &kernel },
        "occurrenceCount": finding["count"],
        "locations": [location(&finding["sides"][0]["location"])],
        "relatedLocations": Vec::from_iter(related),
    })
}

fn location(frame: &Value) -> Value {
    let mut location = json!({});
    if let Some(function) = frame["function"].as_str() {
        location["logicalLocations"] = json!([{ "fullyQualifiedName": function, "kind": "function" }]);
    }
    if let (Some(file), Some(line @ 1..)) = (frame["file"].as_str(), frame["line"].as_u64()) {
        location["physicalLocation"] =
            json!({ "artifactLocation": { "uri": uri(file.as_ref()) }, "region": { "startLine": line } });
    }
    location
}

/// A file below the current folder is named from there, which is how code scanning finds it in a repository.
fn uri(file: &Path) -> String {
    let path = env::current_dir().ok().and_then(|here| file.strip_prefix(here).ok()).unwrap_or(file);
    let escaped = path.as_os_str().as_bytes().iter().map(|&byte| match byte {
        b'/' | b'.' | b'-' | b'_' | b'~' => char::from(byte).into(),
        _ if byte.is_ascii_alphanumeric() => char::from(byte).into(),
        _ => format!("%{byte:02X}"),
    });
    [if path.is_absolute() { "file://" } else { "" }.to_owned()].into_iter().chain(escaped).collect()
}
