//! A cursor over MessagePack that can step over a value without building it, and say which bytes it covered.

use rmp::{Marker, decode};

use crate::{Error, Result};

pub(crate) struct Cursor<'a>(pub &'a [u8]);

fn expected(what: &str) -> Error {
    Error::damaged("kernel metadata", format_args!("{what} is missing"))
}

impl<'a> Cursor<'a> {
    pub fn number(&mut self) -> Result<u32> {
        decode::read_int(&mut self.0).map_err(|_| expected("a 32-bit number"))
    }

    pub fn large_number(&mut self) -> Result<u64> {
        decode::read_int(&mut self.0).map_err(|_| expected("a number"))
    }

    /// Compilers write some flags as booleans and some as numbers.
    pub fn flag(&mut self) -> Result<bool> {
        match self.0.first().map(|&byte| Marker::from_u8(byte)) {
            Some(marker @ (Marker::True | Marker::False)) => self.take(1).map(|_| marker == Marker::True),
            _ => self.number().map(|number| number != 0),
        }
    }

    pub fn text(&mut self) -> Result<&'a str> {
        let length = decode::read_str_len(&mut self.0).map_err(|_| expected("a string"))?;
        str::from_utf8(self.take(length.into())?).map_err(|error| Error::damaged("kernel metadata", error))
    }

    /// Calls `element`, which reads one value, for each element of an array.
    pub fn array(&mut self, mut element: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        (0..decode::read_array_len(&mut self.0).map_err(|_| expected("an array"))?).try_for_each(|_| element(self))
    }

    /// Calls `value`, which reads or skips one value, for each key of a map.
    pub fn map(&mut self, mut value: impl FnMut(&'a str, &mut Self) -> Result<()>) -> Result<()> {
        (0..decode::read_map_len(&mut self.0).map_err(|_| expected("a map"))?)
            .try_for_each(|_| value(self.text()?, self))
    }

    /// Steps over one value. It counts the values still to come, so nesting uses no stack.
    pub fn skip(&mut self) -> Result<()> {
        use Marker::*;
        let mut pending = 1u64;
        while pending > 0 {
            let (bytes, values) = match Marker::from_u8(self.take(1)?[0]) {
                FixPos(_) | FixNeg(_) | Null | True | False => (0, 0),
                U8 | I8 => (1, 0),
                U16 | I16 => (2, 0),
                U32 | I32 | F32 => (4, 0),
                U64 | I64 | F64 => (8, 0),
                FixStr(length) => (length.into(), 0),
                Str8 | Bin8 => (self.length(1)?, 0),
                Str16 | Bin16 => (self.length(2)?, 0),
                Str32 | Bin32 => (self.length(4)?, 0),
                FixArray(count) => (0, count.into()),
                Array16 => (0, self.length(2)?),
                Array32 => (0, self.length(4)?),
                FixMap(count) => (0, 2 * u64::from(count)),
                Map16 => (0, 2 * self.length(2)?),
                Map32 => (0, 2 * self.length(4)?),
                _ => return Err(expected("a value")),
            };
            self.take(bytes)?;
            pending = (pending - 1).saturating_add(values);
        }
        Ok(())
    }

    fn length(&mut self, width: u64) -> Result<u64> {
        Ok(self.take(width)?.iter().fold(0, |length, &byte| length << 8 | u64::from(byte)))
    }

    fn take(&mut self, count: u64) -> Result<&'a [u8]> {
        self.0.split_off(..count as usize).ok_or_else(|| expected("its end"))
    }
}
