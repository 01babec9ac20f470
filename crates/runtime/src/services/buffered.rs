//! `-mprintf-kind=buffered`: a kernel appends records to a buffer, and the host prints them afterwards.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use anyhip_code_object::CodeObject;
use anyhip_device::{Address, HostCall, HostPages};

use super::printf;
use crate::{Device, Result, Runtime, limits};

/// The first word has the bytes used in its low half, and the capacity in its high half.
const EMPTY: u64 = (limits::PRINTF_BUFFER_BYTES as u64) << 32;
const TO_STDERR: u32 = 1;
const HASHED_FORMAT: u32 = 2;
const LENGTH_SHIFT: u32 = 2;

/// A stream has one, since its kernels take turns with the host calls that empty it.
pub struct PrintfBuffer {
    device: &'static Device,
    pages: HostPages,
    mapped: Address,
}

impl PrintfBuffer {
    pub fn new(device: &'static Device) -> Result<Arc<Self>> {
        let pages = HostPages::zeroed(size_of_val(&EMPTY) + limits::PRINTF_BUFFER_BYTES, 1);
        pages[0].store(EMPTY, SeqCst);
        let mapped = device.backend.register_host(pages.address(), size_of_val(&*pages) as u64)?;
        Ok(Arc::new(Self { device, pages, mapped }))
    }

    pub fn address(&self) -> Address {
        self.mapped
    }

    /// Prints and forgets what a kernel of `code` has written.
    pub fn flush(self: Arc<Self>, code: Arc<CodeObject>) -> HostCall {
        Arc::new(move || {
            let used = self.pages[0].swap(EMPTY, SeqCst) as u32 as usize;
            let records: Vec<_> =
                self.pages[1..].iter().flat_map(|word| word.load(SeqCst).to_le_bytes()).take(used).collect();
            for message in messages(&records, code.printf_formats().unwrap_or_default()) {
                printf::print(Runtime::get().host, &message);
            }
            Runtime::get().host.flush();
        })
    }
}

impl Drop for PrintfBuffer {
    fn drop(&mut self) {
        self.device.backend.unregister_host(self.pages.address());
    }
}

/// Each record as the message that hostcall would have sent, up to the first that is damaged.
pub fn messages<'a>(mut records: &'a [u8], formats: &'a [String]) -> impl Iterator<Item = Vec<u8>> + 'a {
    std::iter::from_fn(move || {
        let control = u32::from_le_bytes(*records.first_chunk()?);
        let record;
        (record, records) = records.split_at_checked((control >> LENGTH_SHIFT) as usize)?;
        let mut rest = record.get(size_of_val(&control)..)?;
        let mut message = u64::from(control & TO_STDERR).to_le_bytes().to_vec();
        if control & HASHED_FORMAT != 0 {
            let hash;
            (hash, rest) = rest.split_first_chunk()?;
            // The metadata has `0:0:HASH,FORMAT` for each.
            let prefix = format!("0:0:{:x},", u64::from_le_bytes(*hash));
            message.extend(formats.iter().find_map(|format| format.strip_prefix(&prefix))?.bytes());
            message.resize((message.len() + 1).next_multiple_of(8), 0);
        }
        message.extend(rest);
        Some(message)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_become_messages_and_damage_only_cuts_them_short() {
        let formats = ["0:0:1f,%d".to_owned()];
        let hashed = [&(20u32 << 2 | 3).to_le_bytes()[..], &0x1fu64.to_le_bytes(), &7u64.to_le_bytes()].concat();
        let inline = [&(12u32 << 2).to_le_bytes()[..], b"hi\0\0\0\0\0\0"].concat();
        let records = [hashed, inline].concat();
        let whole: Vec<_> = messages(&records, &formats).collect();
        assert_eq!(
            whole,
            [&b"\x01\0\0\0\0\0\0\0%d\0\0\0\0\0\0\x07\0\0\0\0\0\0\0"[..], b"\0\0\0\0\0\0\0\0hi\0\0\0\0\0\0"]
        );
        for (position, byte) in (0..records.len()).flat_map(|position| (0..=255).map(move |byte| (position, byte))) {
            let mut damaged = records.clone();
            damaged[position] = byte;
            assert!(messages(&damaged, &formats).count() <= records.len() / 4);
            assert!(whole.starts_with(&messages(&records[..position], &formats).collect::<Vec<_>>()));
        }
    }
}
