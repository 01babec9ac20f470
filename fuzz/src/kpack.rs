//! Kpack archives, and the markers that lead to them.

mod writer;

use std::io::Cursor;

use anyhip_code_object::kpack::{Archive, Marker};
use anyhow::Result;

const NAME: &str = "lib/libsample.so#1";

pub fn seeds() -> Result<Vec<Vec<u8>>> {
    let items = [("lib/libsample.so#0", "gfx1100", &b"first"[..]), (NAME, "gfx90a:xnack-", b"second")];
    Ok(vec![writer::marker(NAME, &["a", "b"]), writer::archive(&items, false), writer::archive(&items, true)])
}

pub fn use_marker_or_archive(bytes: &[u8]) -> bool {
    let file = &mut Cursor::new(bytes);
    let use_archive = |archive: Archive| {
        let mut targets = archive.targets(NAME).take(4).peekable();
        targets.peek().is_some() && targets.all(|target| archive.extract(file, NAME, target).is_ok())
    };
    Marker::parse(bytes).is_ok() || Archive::parse(&mut Cursor::new(bytes)).is_ok_and(use_archive)
}
