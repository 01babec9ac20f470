//! How AMD's variables name GPUs. The runtime reads them, and so does the simulator in ROCr's place.

use anyhip_code_object::Processor;

/// As `HSA_OVERRIDE_GFX_VERSION` gives it.
pub fn processor_of_version(version: &str) -> Option<Processor> {
    let parts: Vec<_> = version.split('.').map(|part| part.trim().parse().ok()).collect();
    Processor::ALL.iter().copied().find(|processor| parts == <[u32; 3]>::from(processor.version()).map(Some))
}

#[derive(Clone, Copy, PartialEq)]
pub enum Repeat {
    Skipped,
    EndsList,
}

/// Gives the indices that a list selects, and the entry that ended it early. Job schedulers write these lists for AMD's
/// strict reading, in which the first bad entry does that.
pub fn choose<'a>(list: &'a str, uuids: &[String], repeat: Repeat) -> (Vec<usize>, Option<&'a str>) {
    let mut chosen = Vec::new();
    for token in list.split(',') {
        let found = (0..uuids.len()).find(|&index| match token.strip_prefix("GPU-") {
            Some(prefix) => !prefix.is_empty() && uuids[index].starts_with(prefix),
            None => index.to_string() == token,
        });
        match found {
            Some(index) if !chosen.contains(&index) => chosen.push(index),
            Some(_) if repeat == Repeat::Skipped => {}
            _ => return (chosen, Some(token)),
        }
    }
    (chosen, None)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn b60_b61_a_list_selects_and_reorders_until_its_first_bad_entry() {
        let uuids = ["aa00", "ab11", "bb22"].map(String::from);
        for (list, expected) in [
            ("2,0", &[2, 0][..]),
            ("1,1,2", &[1, 2]),
            ("1,9,2", &[1]),
            ("0,-1,1", &[0]),
            ("01", &[]),
            ("0, 1", &[0]),
            ("", &[]),
            ("GPU-bb22,GPU-a,1", &[2, 0, 1]),
            ("GPU-c", &[]),
        ] {
            assert_eq!(choose(list, &uuids, Repeat::Skipped).0, expected, "{list}");
        }
        assert_eq!(choose("1,1,2", &uuids, Repeat::EndsList).0, [1]);
    }

    #[test]
    fn a_version_names_a_processor_in_decimal() {
        assert_eq!(processor_of_version("9.0.10"), Some(Processor::Gfx90a));
        assert_eq!(processor_of_version(" 11.0.0 "), Some(Processor::Gfx1100));
        assert!(processor_of_version("11").is_none());
    }
}
