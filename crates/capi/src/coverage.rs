//! Makes `docs/api-coverage.md` from the table of exports, and checks the table.

use std::collections::HashSet;
use std::fmt::Write;

use anyhip_toolchain::paths;

use crate::calls::{self, SECTIONS};
use crate::export::{Abi, Export, Support};

const ABIS: [Abi; 3] = [Abi::V5, Abi::V6, Abi::V7];
const REWRITE: &str = "ANYHIP_UPDATE_DOCS";

fn exports_of(abi: Abi) -> impl Iterator<Item = &'static Export> {
    calls::all().filter(move |export| export.entries.iter().any(|(other, _)| *other == abi))
}

fn page() -> Result<String, std::fmt::Error> {
    let mut page = format!(
        "# API coverage\n\n\
         Every export of `libamdhip64.so.5`, `.so.6` and `.so.7`, and what anyhip does with it.\n\
         A call that is not built gives `hipErrorNotSupported` and says so on stderr.\n\
         [Compatibility](compatibility.md) has the differences in behaviour.\n\n\
         This page is made from the table of exports: `{REWRITE}=1 cargo test -p anyhip-capi` rewrites it.\n\n\
         | ABI | exports | working | working, with a limit | not supported by AMD either | not built |\n\
         |---|---|---|---|---|---|\n"
    );
    for abi in ABIS {
        let count = |wanted: fn(Support) -> bool| exports_of(abi).filter(|export| wanted(export.rules.support)).count();
        let counts = [
            count(|_| true),
            count(|support| support == Support::Working),
            count(|support| matches!(support, Support::Limited(_))),
            count(|support| support == Support::NotInAmd),
            count(|support| support == Support::NotBuilt),
        ];
        writeln!(page, "| {} | {} |", abi as u8, counts.map(|count| count.to_string()).join(" | "))?;
    }
    for (heading, tables) in SECTIONS {
        writeln!(page, "\n## {heading}\n\n| export | version node | ABIs | state |\n|---|---|---|---|")?;
        let mut exports: Vec<_> = tables.iter().copied().flatten().collect();
        exports.sort_by_key(|export| export.rules.name);
        for Export { rules, node, entries, .. } in exports {
            let abis: Vec<_> = entries.iter().map(|&(abi, _)| (abi as u8).to_string()).collect();
            let state = match rules.support {
                Support::Working => "working",
                Support::Limited(how) => &format!("working; {how}"),
                Support::NotInAmd => "not supported by AMD either",
                Support::NotBuilt => "not built",
            };
            writeln!(page, "| `{}` | hip_{node} | {} | {state} |", rules.name, abis.join(", "))?;
        }
    }
    Ok(page)
}

#[test]
fn the_coverage_page_is_current() {
    let (path, page) = (paths::root().join("docs/api-coverage.md"), page().unwrap());
    if std::env::var_os(REWRITE).is_some() {
        std::fs::write(&path, &page).unwrap();
    }
    assert!(std::fs::read_to_string(&path).unwrap() == page, "{path:?} is stale: run this test with {REWRITE}=1");
}

#[test]
fn each_abi_has_as_many_exports_as_amds_library() {
    let names = |abi| exports_of(abi).map(|export| export.rules.name).collect::<HashSet<_>>().len();
    // HIP 5.7, 6.4 and 7.18.
    assert_eq!(ABIS.map(names), [459, 502, 577]);
}
