//! A kernel's `printf`: a control word, the format, then a word for each argument, with strings inline.

use std::ffi::{CStr, CString};

pub use super::buffered::messages as buffered_messages;
use crate::{Conversion, Host, Output, limits};

/// Prints a whole message, and gives the number of bytes printed.
pub fn print(host: &dyn Host, message: &[u8]) -> u64 {
    let mut reader = Reader(message);
    let output = if reader.word().is_some_and(|control| control & 1 != 0) { Output::Stderr } else { Output::Stdout };
    let mut text = Vec::new();
    // As with AMD's runtime, output stops at a conversion that is unknown or has no argument.
    format(host, reader, &mut text);
    host.print(output, &text);
    text.len() as u64
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn word(&mut self) -> Option<u64> {
        let (word, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(u64::from_le_bytes(*word))
    }

    fn text(&mut self) -> Option<&'a CStr> {
        let text = CStr::from_bytes_until_nul(self.0).ok()?;
        self.0 = self.0.get((text.count_bytes() + 1).next_multiple_of(8)..)?;
        Some(text)
    }
}

fn format(host: &dyn Host, mut reader: Reader<'_>, text: &mut Vec<u8>) -> Option<()> {
    let mut rest = reader.text()?.to_bytes().iter().copied();
    while let Some(byte) = rest.next() {
        if byte != b'%' {
            text.push(byte);
            continue;
        }
        let (mut specification, mut length) = (vec![b'%'], Vec::new());
        let conversion = loop {
            match rest.next()? {
                b'*' => {
                    let number = reader.word()? as i32;
                    // A negative precision counts as none.
                    if number >= 0 || specification.pop_if(|last| *last == b'.').is_none() {
                        specification.extend(number.to_string().bytes());
                    }
                }
                byte @ (b'-' | b'+' | b' ' | b'#' | b'.' | b'0'..=b'9') => specification.push(byte),
                byte @ (b'h' | b'l' | b'j' | b'z' | b't' | b'L') => length.push(byte),
                byte => break byte,
            }
        };
        let value = match conversion {
            b'%' => {
                text.push(b'%');
                continue;
            }
            b'n' => {
                reader.word()?;
                continue;
            }
            b'd' | b'i' | b'o' | b'u' | b'x' | b'X' => {
                specification.extend(length);
                Conversion::Integer(reader.word()?)
            }
            b'c' | b'p' => Conversion::Integer(reader.word()?),
            b'f' | b'F' | b'e' | b'E' | b'g' | b'G' | b'a' | b'A' => Conversion::Float(f64::from_bits(reader.word()?)),
            b's' => Conversion::Text(reader.text()?),
            _ => return None,
        };
        // C takes time and memory in proportion to a width or a precision, even when it has no room to print.
        let is_too_large = |digits: &[u8]| {
            digits
                .iter()
                .fold(0, |number: usize, digit| number.saturating_mul(10).saturating_add((digit - b'0').into()))
                > limits::PRINTF_BYTES
        };
        if specification.split(|byte| !byte.is_ascii_digit()).any(is_too_large) {
            return None;
        }
        specification.push(conversion);
        host.format(&CString::new(specification).ok()?, value, text);
        if text.len() > limits::PRINTF_BYTES {
            return None;
        }
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use anyhip_device::Address;

    use super::*;

    /// Shows what it is asked to format.
    struct Echo;

    impl Host for Echo {
        fn flush(&self) {}

        fn map(&self, _: &std::fs::File) -> std::io::Result<crate::SharedWords> {
            Err(std::io::ErrorKind::Unsupported.into())
        }

        fn started(&self) {}

        fn format(&self, specification: &CStr, value: Conversion<'_>, text: &mut Vec<u8>) {
            text.extend(format!("<{} {value:?}>", specification.to_string_lossy()).bytes());
        }

        fn print(&self, _: Output, _: &[u8]) {}

        fn call(&self, _: Address, _: &[u64]) -> [u64; 2] {
            [0; 2]
        }
    }

    fn echo(message: &[u8]) -> String {
        let mut text = Vec::new();
        format(&Echo, Reader(message), &mut text);
        String::from_utf8_lossy(&text).into()
    }

    fn message(format: &str, words: &[i64]) -> Vec<u8> {
        let mut bytes = format.as_bytes().to_vec();
        bytes.resize((bytes.len() + 1).next_multiple_of(8), 0);
        bytes.extend(words.iter().flat_map(|word| word.to_le_bytes()));
        bytes
    }

    #[test]
    fn conversions_reach_c_with_no_stars_and_no_way_to_write() {
        for (format, words, expected) in [
            ("%-*.*lld%%", &[5, 3, 7][..], "<%-5.3lld Integer(7)>%"),
            ("%*.*Lf", &[-4, -1, 0], "<%-4f Float(0.0)>"),
            ("a%nb%ls", &[1, 0x6968], "ab<%s Text(\"hi\")>"),
            ("%d %1$s", &[1, 2], "<%d Integer(1)> "),
            ("a%.*f", &[2_000_000_000, 0], "a"),
            ("%d and %d!", &[1], "<%d Integer(1)> and "),
        ] {
            assert_eq!(echo(&message(format, words)), expected);
        }
    }
}
