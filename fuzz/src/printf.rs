//! What kernels send for `printf`, by hostcall or through a buffer.

use std::{ffi::CStr, fs::File, io};

use anyhip_device::Address;
use anyhip_runtime::{Conversion, Host, Output, SharedWords, limits, printf};
use anyhow::Result;

const FORMAT: &str = "%-*.*lld %5.2f %s%% %c %p %n %#hhx\n";

pub fn seeds() -> Result<Vec<Vec<u8>>> {
    let words = [8, 3, 7, 1.5f64.to_bits(), 0x6968, 65, 0x1000, 0, 255].map(u64::to_le_bytes);
    let mut format = FORMAT.as_bytes().to_vec();
    format.resize((format.len() + 1).next_multiple_of(8), 0);
    let message = [&[0; 8], &format[..], words.as_flattened()].concat();
    let record = |flags: u32, format: &[u8]| {
        let bytes = 4 + format.len() + size_of_val(&words);
        [&((bytes as u32) << 2 | flags).to_le_bytes(), format, words.as_flattened()].concat()
    };
    Ok(vec![message, [record(0, &format), record(3, &1u64.to_le_bytes())].concat()])
}

/// Checks that C's `printf` could be given each conversion safely.
struct Checker;

impl Host for Checker {
    fn started(&self) {}

    fn format(&self, specification: &CStr, value: Conversion<'_>, text: &mut Vec<u8>) {
        let specification = specification.to_str().expect("it is ASCII");
        let conversions = match value {
            Conversion::Integer(_) => "diouxXcp",
            Conversion::Float(_) => "fFeEgGaA",
            Conversion::Text(_) => "s",
        };
        let middle = specification.strip_prefix('%').and_then(|it| it.strip_suffix(|end| conversions.contains(end)));
        let middle = middle.expect("the conversion suits the value");
        assert!(!middle.contains(['%', '*', '$', 'n', 's']));
        let mut numbers = middle.split(|it: char| !it.is_ascii_digit()).filter(|digits| !digits.is_empty());
        assert!(numbers.all(|digits| digits.parse().is_ok_and(|number: usize| number <= limits::PRINTF_BYTES)));
        text.push(0);
    }

    fn print(&self, _: Output, _: &[u8]) {}

    fn flush(&self) {}

    fn map(&self, _: &File) -> io::Result<SharedWords> {
        unreachable!("printing maps no file")
    }

    fn call(&self, _: Address, _: &[u64]) -> [u64; 2] {
        unreachable!("printing calls no function")
    }
}

pub fn print(bytes: &[u8]) -> bool {
    let formats = [format!("0:0:1,{FORMAT}")];
    let messages = printf::buffered_messages(bytes, &formats).chain([bytes.to_vec()]);
    messages.map(|message| printf::print(&Checker, &message)).sum::<u64>() > 0
}
