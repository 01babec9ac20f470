//! Damaged input gives an error that names the cause. The workspace's `fuzz` tries damage of every other kind.

use anyhip_code_object::{Bundle, Error, Result, bundles_in_file};

use crate::{bundles, read, sample};

fn use_file(bytes: Vec<u8>) -> Result<()> {
    for bundle in bundles_in_file(bytes)? {
        bundle.targets().try_for_each(|target| bundle.open_for(target)?.kernels().map(drop))?;
    }
    Ok(())
}

#[test]
fn metadata_cannot_be_multiplied_by_listing_it_many_times() {
    const HEADER_BYTES: usize = 56;
    let mut elf = read(sample(&["gfx1100"], &[]).code_object());
    let note = elf[64..].chunks(HEADER_BYTES).find(|header| header[0] == 4).unwrap().repeat(200);
    let end = elf.len() as u64;
    elf[32..40].copy_from_slice(&end.to_le_bytes());
    elf[56] = 200;
    assert!(use_file([elf, note].concat()).unwrap_err().to_string().contains("notes overlap"));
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
        (message(&compressed, 16, &(1u64 << 30).to_le_bytes()), "size that this much compressed data may stand for"),
    ] {
        assert!(message.contains(cause), "{message}");
    }
    assert_eq!(Bundle::parse(Vec::new()).err(), Some(Error::NotGpuCode));
}
