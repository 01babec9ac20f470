//! The compressed bundle: a header, then one zlib or zstd stream that holds a plain bundle.

use std::io::{self, BufRead, Read};

use crate::{
    Error, Result,
    bundle::{damaged, field},
    limits,
};

pub(crate) const MAGIC: &[u8; 4] = b"CCOB";

#[derive(Clone, Copy)]
pub(crate) struct Header {
    /// Bytes in this header.
    pub length: usize,
    /// Bytes in the header and the stream. Version 1 does not record it.
    pub total_bytes: Option<u64>,
    pub plain_bytes: u64,
    method: Method,
}

#[derive(Clone, Copy)]
enum Method {
    Zlib,
    Zstd,
}

impl Header {
    pub fn read(reader: &mut impl Read) -> Result<Self> {
        let _magic = field::<4>(reader)?;
        let version = u16::from_le_bytes(field(reader)?);
        let method = match u16::from_le_bytes(field(reader)?) {
            0 => Method::Zlib,
            1 => Method::Zstd,
            other => return Err(Error::Unsupported(format!("bundle compression method {other}"))),
        };
        let mut size = || match version {
            3 => field(reader).map(u64::from_le_bytes),
            _ => field(reader).map(u32::from_le_bytes).map(u64::from),
        };
        let (length, total_bytes) = match version {
            1 => (20, None),
            2 => (24, Some(size()?)),
            3 => (32, Some(size()?)),
            _ => return Err(Error::Unsupported(format!("compressed bundle version {version}"))),
        };
        let plain_bytes = size()?;
        let _hash = field::<8>(reader)?;
        limits::check("the size of a decompressed bundle", plain_bytes, limits::CONTAINER_BYTES)?;
        if total_bytes.is_some_and(|total| total < length as u64) {
            return Err(Error::damaged("bundle", "its size is less than its header's"));
        }
        Ok(Self { length, total_bytes, plain_bytes, method })
    }

    /// Reads the plain bundle out of `stream`.
    pub fn decoder<'a>(&self, stream: impl BufRead + 'a) -> Result<io::Take<Box<dyn Read + 'a>>> {
        let decoder: Box<dyn Read> = match self.method {
            Method::Zlib => Box::new(flate2::bufread::ZlibDecoder::new(stream)),
            Method::Zstd => Box::new(zstd::Decoder::with_buffer(stream).map_err(damaged)?.single_frame()),
        };
        Ok(decoder.take(self.plain_bytes))
    }

    /// Moves `stream` to its end.
    pub fn skip_stream(&self, stream: impl BufRead) -> Result<()> {
        let mut decoder = self.decoder(stream)?;
        // Asking for more than there is makes the decoder read its trailer.
        decoder.set_limit(self.plain_bytes + 1);
        io::copy(&mut decoder, &mut io::sink()).map(drop).map_err(damaged)
    }

    /// Decompresses as far as `offset + size` and keeps the last `size` bytes. The buffer grows with what the stream
    /// gives, not with what a header claims.
    pub fn extract(&self, stream: &[u8], offset: u64, size: u64) -> Result<Vec<u8>> {
        let mut decoder = self.decoder(stream)?;
        io::copy(&mut decoder.by_ref().take(offset), &mut io::sink()).map_err(damaged)?;
        let mut bytes = Vec::new();
        decoder.take(size).read_to_end(&mut bytes).map_err(damaged)?;
        if bytes.len() as u64 != size {
            return Err(damaged(io::ErrorKind::UnexpectedEof.into()));
        }
        bytes.shrink_to_fit();
        Ok(bytes)
    }
}
