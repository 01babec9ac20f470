use anyhip_code_object::{CodeObject, Processor};
use anyhip_toolchain::assemble;

use crate::{read, target};

#[test]
fn every_processor_is_read_back_from_what_llvm_writes_for_it() {
    // LLVM has dropped these two.
    for &processor in Processor::ALL.iter().filter(|it| !matches!(it, Processor::Gfx940 | Processor::Gfx941)) {
        let bytes = read(assemble(processor.name(), "s_endpgm", &[]));
        let flags = u32::from_le_bytes(bytes[48..52].try_into().unwrap());
        assert_eq!((processor.has_xnack(), processor.has_sramecc()), (flags >> 8 & 3 != 0, flags >> 10 & 3 != 0));
        assert_eq!(CodeObject::parse(bytes).unwrap().target(), processor.into());
    }
}

#[test]
fn code_runs_on_its_processor_when_the_modes_agree() {
    for (code, device, runs) in [
        ("gfx1100", "gfx1100", true),
        ("gfx1100", "gfx1101", false),
        ("gfx11-generic", "gfx1151", true),
        ("gfx9-generic", "gfx90a", false),
        ("gfx9-4-generic:xnack-", "gfx950:sramecc+:xnack-", true),
        ("gfx90a", "gfx90a:xnack+", true),
        ("gfx90a:xnack-", "gfx90a:xnack+", false),
        ("gfx90a:sramecc-", "gfx90a:sramecc+:xnack-", false),
    ] {
        assert_eq!(target(code).runs_on(target(device)), runs, "{code} on {device}");
    }
}

#[test]
fn names_and_versions() {
    assert_eq!(target(" GFX90A : xnack- :SRAMECC+").to_string(), "gfx90a:sramecc+:xnack-");
    assert_eq!(Processor::Gfx90a.version(), (9, 0, 10));
    assert_eq!(Processor::Gfx10_3Generic.version(), (10, 3, 0));
    assert_eq!(Processor::Gfx9_4Generic.concrete(), Processor::Gfx942);
    for bad in ["", "gfx803", "gfx90a:xnack", "sm_90"] {
        assert!(bad.parse::<anyhip_code_object::Target>().unwrap_err().to_string().contains(&format!("{bad:?}")));
    }
}
