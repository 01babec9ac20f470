//! Damaged input gives an error or a consistent answer, and never a panic. `FUZZ_ROUNDS` makes the search longer.

use anyhip_code_object::kpack::{Archive, Marker};
use anyhip_code_object::{Bundle, CodeObject, Error, Result, bundles_in_file, container_length};

use crate::{bundles, kpack_writer, read, sample};

fn use_all_of(code: &CodeObject) -> Result<()> {
    for name in code.kernel_names()? {
        let Ok(kernel) = code.kernel(name) else { continue };
        assert!(code.code_at(kernel.entry).is_some());
        assert!(kernel.arguments.iter().all(|argument| argument.offset + argument.size <= kernel.argument_bytes));
    }
    for symbol in code.symbols()? {
        assert!(symbol.address + symbol.size <= code.image_bytes());
        assert!(code.symbol_at(symbol.address)?.is_some());
        code.pointer_at(symbol.address)?;
    }
    if code.image_bytes() < 1 << 20 {
        code.write_image(u64::MAX - 4095, &mut vec![0; code.image_bytes() as usize])?;
    }
    Ok(())
}

fn use_file(bytes: Vec<u8>) -> Result<()> {
    container_length(|count| bytes.get(..count).unwrap_or(&bytes)).ok();
    for bundle in bundles_in_file(bytes)? {
        bundle.entries().iter().filter(|it| it.target.is_some()).try_for_each(|it| use_all_of(&bundle.open(it)?))?;
    }
    Ok(())
}

fn mutate(bytes: &mut Vec<u8>, random: &mut fastrand::Rng) {
    // Headers and tables are at the two ends.
    let distance = random.usize(..bytes.len()) >> random.u32(..8);
    let at = if random.bool() { distance } else { bytes.len() - 1 - distance };
    let edges = [0, 1, u64::MAX, i64::MAX as u64, u32::MAX.into(), 1 << 31, 1 << 33, bytes.len() as u64];
    match random.u32(..8) {
        0 => bytes.truncate(at + 1),
        1..4 => bytes[at] = random.u8(..),
        4 => bytes[at] ^= 1 << random.u32(..8),
        _ => {
            let value = edges[random.usize(..edges.len())].to_le_bytes();
            bytes[at & !3..].iter_mut().zip(&value[..1 << random.u32(1..4)]).for_each(|(byte, new)| *byte = *new);
        }
    }
}

/// `whole` is accepted, and its mutations are sometimes refused.
fn survives(whole: &[u8], weight: u64, use_it: fn(Vec<u8>) -> Result<()>) {
    let rounds = std::env::var("FUZZ_ROUNDS").map_or(300, |rounds| rounds.trim().parse().unwrap());
    use_it(whole.into()).unwrap();
    let refused = (0..rounds * weight).filter(|&seed| {
        let (mut bytes, mut random) = (whole.to_vec(), fastrand::Rng::with_seed(seed));
        (0..random.u32(1..4)).for_each(|_| mutate(&mut bytes, &mut random));
        let outcome = std::panic::catch_unwind(|| use_it(bytes));
        outcome.unwrap_or_else(|_| panic!("seed {seed} panics")).is_err()
    });
    assert!(refused.count() > 0);
}

#[test]
fn mutated_kpack_archives_and_markers() {
    let extract = |bytes| {
        let mut file = std::io::Cursor::new(bytes);
        let archive = Archive::parse(&mut file)?;
        archive.targets("b#1").try_for_each(|target| archive.extract(&mut file, "b#1", target).map(drop))
    };
    for compressed in [false, true] {
        let items = [("a#0", "gfx1100", &b"first"[..]), ("b#1", "gfx90a:xnack-", b"second")];
        survives(&kpack_writer::archive(&items, compressed), 10, extract);
    }
    survives(&kpack_writer::marker("a", &["b", "c"]), 1, |bytes| Marker::parse(&bytes).map(drop));
}

#[test]
fn mutated_files() {
    let one = sample(&["gfx1100"], &[]);
    let files = [(read(one.code_object()), 40), (read(one.object()), 5), (bundles::plain(), 5)];
    for (whole, weight) in files.into_iter().chain(bundles::compressed().into_iter().map(|bytes| (bytes, 1))) {
        survives(&whole, weight, use_file);
    }
}

#[test]
fn errors_name_the_cause() {
    let message = |whole: &[u8], at: usize, patch: &[u8]| {
        let mut bytes = whole.to_vec();
        bytes[at..][..patch.len()].copy_from_slice(patch);
        use_file(bytes).unwrap_err().to_string()
    };
    let (elf, plain) = (read(sample(&["gfx1100"], &[]).code_object()), bundles::plain());
    let compressed = bundles::compressed().remove(0);
    for (message, cause) in [
        (message(&elf, 8, &[1]), "code object version 3"),
        (message(&elf, 16, &[1]), "not been linked"),
        (message(&elf, 48, &[0x2a]), "machine number 0x2a"),
        (message(&plain, 24, &[0xff; 8]), "number of entries in a bundle"),
        (message(&plain[..5000], 0, &[]), "has 5000"),
        (message(&compressed, 4, &[9]), "compressed bundle version 9"),
        (message(&compressed, 16, &[0xff; 8]), "size of a decompressed bundle"),
    ] {
        assert!(message.contains(cause), "{message}");
    }
    assert_eq!(Bundle::parse(Vec::new()).err(), Some(Error::NotGpuCode));
}
