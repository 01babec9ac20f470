//! Samples the file from which rocBLAS's test program reads its cases.
//!
//! With the whole file, each process spends over a minute and 2 GB on setting up 1.6 million cases before it runs one.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, BufWriter, Read, Write},
    path::Path,
};

use anyhow::{Context, Result};

use super::sample::Sample;

/// The file starts with a record between these two. The records of the cases follow.
const MARKS: [&[u8]; 2] = [b"rocBLAS\0", b"ROCblas\0"];

pub fn write_sample(whole: &Path, sample: Sample, to: &Path) -> Result<()> {
    let mut out = BufWriter::new(File::create(to)?);
    copy_sample(File::open(whole)?, sample, &mut out).with_context(|| format!("cannot sample {}", whole.display()))?;
    Ok(out.flush()?)
}

fn copy_sample(whole: impl Read, sample: Sample, out: &mut impl Write) -> Result<()> {
    let mut whole = BufReader::with_capacity(1 << 20, whole);
    let start = whole.fill_buf()?.strip_prefix(MARKS[0]).unwrap_or_default();
    let size = start.windows(MARKS[1].len()).position(|bytes| bytes == MARKS[1]).filter(|&size| size > 0);
    let mut record = vec![0; size.context("it does not start as rocBLAS's test data does")?];
    io::copy(&mut whole.by_ref().take((MARKS.concat().len() + record.len()) as u64), out)?;
    let mut number = 0u64;
    while !whole.fill_buf()?.is_empty() {
        whole.read_exact(&mut record)?;
        if sample.holds(number) {
            out.write_all(&record)?;
        }
        number += 1;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sample_keeps_the_header_and_whole_records_of_any_larger_one() {
        let header = [MARKS[0], b"four", MARKS[1]].concat();
        let whole: Vec<u8> = header.iter().copied().chain((0..1000u32).flat_map(u32::to_le_bytes)).collect();
        let [few, more, all] = ["10", "50%", "100"].map(|percent| {
            let mut out = Vec::new();
            copy_sample(&whole[..], Sample::new(percent, 1), &mut out).unwrap();
            out.strip_prefix(&header[..])
                .unwrap()
                .as_chunks()
                .0
                .iter()
                .map(|&it| u32::from_le_bytes(it))
                .collect::<Vec<_>>()
        });
        assert_eq!(all, Vec::from_iter(0..1000));
        assert!((70..130).contains(&few.len()) && few.iter().all(|record| more.contains(record)));
        assert!(copy_sample(&whole[..whole.len() - 1], Sample::new("1", 1), &mut Vec::new()).is_err());
        assert!(copy_sample(&whole[1..], Sample::new("1", 1), &mut Vec::new()).is_err());
    }
}
