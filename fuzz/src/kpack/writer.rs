//! Writing ROCm's kpack format, for which Debian has no tool.

use rmp::encode::{ByteBuf, write_array_len, write_map_len, write_str, write_uint};

/// Enough of MessagePack for the format.
enum Value<'a> {
    Number(usize),
    Text(&'a str),
    List(Vec<Self>),
    Map(Vec<(&'a str, Self)>),
}
use Value::*;

impl Value<'_> {
    fn write(&self, to: &mut ByteBuf) {
        match self {
            Number(number) => _ = write_uint(to, *number as u64),
            Text(text) => _ = write_str(to, text),
            List(values) => {
                _ = write_array_len(to, values.len() as u32);
                values.iter().for_each(|value| value.write(to));
            }
            Map(pairs) => {
                _ = write_map_len(to, pairs.len() as u32);
                pairs.iter().for_each(|(key, value)| [&Text(key), value].iter().for_each(|it| it.write(to)));
            }
        }
    }

    fn after(&self, start: Vec<u8>) -> Vec<u8> {
        let mut bytes = ByteBuf::from_vec(start);
        self.write(&mut bytes);
        bytes.into_vec()
    }
}

/// What a library has in place of its bundles.
pub fn marker(name: &str, search_paths: &[&str]) -> Vec<u8> {
    let paths = List(search_paths.iter().copied().map(Text).collect());
    Map(vec![("kernel_name", Text(name)), ("kpack_search_paths", paths)]).after(Vec::new())
}

/// An archive of code objects, each with its bundle's name and its target.
pub fn archive(items: &[(&str, &str, &[u8])], compressed: bool) -> Vec<u8> {
    const HEADER_BYTES: usize = 16;
    let mut file = [&b"KPAK\x01"[..], &[0; HEADER_BYTES - 5], &(items.len() as u32).to_le_bytes()].concat();
    let (mut contents, mut blobs) = (Vec::new(), Vec::new());
    for (ordinal, &(name, target, code)) in items.iter().enumerate() {
        let stored = if compressed { zstd::encode_all(code, 1).expect("memory can be read") } else { code.into() };
        file.extend((stored.len() as u32).to_le_bytes());
        blobs.push(Map(vec![("offset", Number(file.len())), ("size", Number(stored.len()))]));
        file.extend(stored);
        let item = vec![("type", Text("hsaco")), ("ordinal", Number(ordinal)), ("original_size", Number(code.len()))];
        contents.push((name, Map(vec![(target, Map(item))])));
    }
    let (scheme, data) = match compressed {
        true => ("zstd-per-kernel", ("zstd_offset", Number(HEADER_BYTES))),
        false => ("none", ("blobs", List(blobs))),
    };
    let index_at = file.len() as u64;
    file[8..HEADER_BYTES].copy_from_slice(&index_at.to_le_bytes());
    Map(vec![("compression_scheme", Text(scheme)), ("toc", Map(contents)), data]).after(file)
}
