use std::{io::Write, process::Command};

use anyhip_code_object::{Bundle, Error, bundles_in_file, container_length};
use anyhip_toolchain::{paths, process::CommandExt};

use crate::{read, sample, target};

const TARGETS: &[&str] = &["gfx11-generic", "gfx1101", "gfx90a:xnack+", "gfx90a:xnack-", "gfx803"];

pub fn plain() -> Vec<u8> {
    read(sample(TARGETS, &[]).bundle())
}

/// Clang's own compressed bundle, and one made here in each of the older versions with each method.
pub fn compressed() -> Vec<Vec<u8>> {
    let plain = plain();
    let mut zlib = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
    zlib.write_all(&plain).unwrap();
    let mut bundles = vec![read(sample(TARGETS, &["--offload-compress"]).bundle())];
    for (method, stream) in [(0, zlib.finish().unwrap()), (1, zstd::encode_all(&plain[..], 1).unwrap())] {
        let (size, total) = ((plain.len() as u32).to_le_bytes(), (stream.len() as u32 + 24).to_le_bytes());
        bundles.push([b"CCOB", &[1, 0, method, 0][..], &size, &[0; 8], &stream].concat());
        bundles.push([b"CCOB", &[2, 0, method, 0][..], &total, &size, &[0; 8], &stream].concat());
    }
    bundles
}

#[test]
fn the_best_entry_is_opened_however_the_bundle_is_stored() {
    for bytes in compressed().into_iter().chain([plain()]) {
        assert_eq!(bytes.starts_with(b"CCOB"), Bundle::parse(bytes.clone()).unwrap().is_compressed());
        let bundle = Bundle::parse(bytes).unwrap();
        assert_eq!((bundle.entries().len(), bundle.targets().count()), (5, 4));
        for (device, best) in
            [("gfx1101", "gfx1101"), ("gfx1100", "gfx11-generic"), ("gfx90a:sramecc+:xnack-", "gfx90a:xnack-")]
        {
            let code = bundle.open_for(target(device)).unwrap();
            assert_eq!((code.target(), code.kernels().unwrap().len()), (target(best), 2));
        }
        let message = bundle.open_for(target("gfx1030")).unwrap_err().to_string();
        assert!(message.contains("no code for gfx1030") && message.contains("gfx803"), "{message}");
    }
}

#[test]
fn a_length_is_found_without_looking_past_the_end() {
    for bytes in compressed().into_iter().chain([plain(), read(sample(&["gfx1100"], &[]).code_object())]) {
        assert_eq!(container_length(|count| &bytes[..count]), Ok(bytes.len()));
    }
}

#[test]
fn a_library_has_a_bundle_for_each_translation_unit() {
    let library = paths::target().join(format!("two-units-{}.so", std::process::id()));
    let units = [sample(&["gfx1100"], &["-fPIC"]), sample(&["gfx90a"], &["-fPIC", "--offload-compress"])];
    let mut link = Command::new("cc");
    link.args(["-shared", "-Wl,--allow-multiple-definition", "-o"]).arg(&library);
    link.args(units.map(|unit| unit.object().unwrap())).text().unwrap();
    let bundles = bundles_in_file(std::fs::read(&library).unwrap()).unwrap();
    std::fs::remove_file(library).unwrap();
    assert_eq!(bundles.iter().flat_map(Bundle::targets).collect::<Vec<_>>(), [target("gfx1100"), target("gfx90a")]);

    assert!(bundles_in_file(read(std::env::current_exe())).unwrap().is_empty());
    assert_eq!(bundles_in_file(&b"#!/bin/sh\n"[..]).err(), Some(Error::NotGpuCode));
}
