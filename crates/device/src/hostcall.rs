//! The host's half of hostcall. The other half is compiled into programs, which fixes the layout.
//!
//! A wave pops a packet from the free stack, fills it, pushes it on the ready stack and spins on its control word.
//! AMD's host swaps the ready stack for an empty one, but not every GPU has atomics that the host takes part in. So
//! this one only reads it: a stack entry carries a tag that changes at each use, which makes the entry seen last time
//! a sure mark of where the new packets end.

use std::collections::HashMap;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::{Address, HostPages};

const LANES: usize = 64;
const LANE_WORDS: usize = 8;
const LEAST_PACKETS: u32 = 256;

// Places in the buffer, in words.
const HEADERS_POINTER: usize = 0;
const PAYLOADS_POINTER: usize = 1;
const DOORBELL_POINTER: usize = 2;
const FREE_STACK: usize = 3;
const READY_STACK: usize = 4;
const INDEX_MASK: usize = 5;
/// An `amd_signal_t` with no mailbox, so that waves add to its value and send no interrupt.
const DOORBELL: usize = 16;
const HEADERS: usize = 32;

// Places in a header.
const NEXT: usize = 0;
const ACTIVE_LANES: usize = 1;
const SERVICE_AND_CONTROL: usize = 2;
const HEADER_WORDS: usize = 3;
const WAITING: u64 = 1 << 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Service {
    FunctionCall,
    Printf,
    Memory,
}

/// What one lane asks. The answer is two words.
pub struct Request<'a> {
    /// Or its number, if it is unknown.
    pub service: Result<Service, u32>,
    pub words: &'a [u64; LANE_WORDS],
}

pub struct Buffer {
    pages: HostPages,
    packets: usize,
    last_seen: u64,
}

impl Buffer {
    pub fn new(waves: u32) -> Self {
        let packets = waves.max(LEAST_PACKETS) as usize;
        let words = Self::payloads(packets) + packets * LANES * LANE_WORDS;
        Self { pages: HostPages::zeroed(words * size_of::<u64>(), 1), packets, last_seen: 0 }
    }

    fn payloads(packets: usize) -> usize {
        (HEADERS + packets * HEADER_WORDS).next_multiple_of(LANE_WORDS)
    }

    pub fn address(&self) -> Address {
        self.pages.address()
    }

    pub fn bytes(&self) -> u64 {
        size_of_val(&*self.pages) as u64
    }

    fn index_mask(&self) -> u64 {
        self.packets.next_power_of_two() as u64 - 1
    }

    /// Makes every packet free. Kernels find the buffer at `mapped`, and none is running.
    pub fn prepare(&mut self, mapped: Address) {
        let set = |word: usize, value: u64| self.pages[word].store(value, Relaxed);
        let pointer = |word: usize| (mapped + (word * size_of::<u64>()) as u64).0;
        // An entry of zero means "none", so every entry starts with a tag.
        let entry = |packet: usize| if packet < self.packets { self.index_mask() + 1 + packet as u64 } else { 0 };
        set(HEADERS_POINTER, pointer(HEADERS));
        set(PAYLOADS_POINTER, pointer(Self::payloads(self.packets)));
        set(DOORBELL_POINTER, pointer(DOORBELL));
        set(FREE_STACK, entry(0));
        set(READY_STACK, 0);
        set(INDEX_MASK, self.index_mask());
        (0..self.packets).for_each(|packet| set(HEADERS + packet * HEADER_WORDS + NEXT, entry(packet + 1)));
        self.last_seen = 0;
    }

    /// Answers the requests made since the last call, oldest first, and gives whether there were any. Their waves go
    /// on only after `settle`.
    pub fn serve(&mut self, mut answer: impl FnMut(Request<'_>) -> [u64; 2], settle: impl FnOnce()) -> bool {
        let top = self.pages[READY_STACK].load(Acquire);
        let mut ready = Vec::new();
        let mut entry = top;
        // The bounds hold even if a kernel has written over the buffer.
        while entry != self.last_seen && ready.len() < self.packets {
            let packet = (entry & self.index_mask()) as usize % self.packets;
            ready.push(packet);
            entry = self.pages[HEADERS + packet * HEADER_WORDS + NEXT].load(Relaxed);
        }
        self.last_seen = top;
        if ready.is_empty() {
            return false;
        }
        ready.iter().rev().for_each(|&packet| self.serve_packet(packet, &mut answer));
        settle();
        for packet in ready.into_iter().rev() {
            let control = &self.pages[HEADERS + packet * HEADER_WORDS + SERVICE_AND_CONTROL];
            control.store(control.load(Relaxed) & !WAITING, Release);
        }
        true
    }

    fn serve_packet(&self, packet: usize, answer: &mut impl FnMut(Request<'_>) -> [u64; 2]) {
        let header = &self.pages[HEADERS + packet * HEADER_WORDS..][..HEADER_WORDS];
        let payload = &self.pages[Self::payloads(self.packets) + packet * LANES * LANE_WORDS..][..LANES * LANE_WORDS];
        let (active, control) = (header[ACTIVE_LANES].load(Relaxed), header[SERVICE_AND_CONTROL].load(Relaxed));
        let service = match control as u32 {
            1 => Ok(Service::FunctionCall),
            2 => Ok(Service::Printf),
            3 => Ok(Service::Memory),
            number => Err(number),
        };
        for (_, slots) in payload.chunks(LANE_WORDS).enumerate().filter(|(lane, _)| active >> lane & 1 != 0) {
            let words = &std::array::from_fn(|word| slots[word].load(Relaxed));
            slots.iter().zip(answer(Request { service, words })).for_each(|(slot, word)| slot.store(word, Relaxed));
        }
    }
}

/// Puts together messages that lanes send seven words at a time.
pub struct Messages {
    open: HashMap<u64, Vec<u8>>,
    next_id: u64,
    most_bytes: usize,
}

impl Messages {
    const BEGIN: u64 = 1;
    const END: u64 = 2;
    const COUNT_SHIFT: u32 = 5;
    const ID_SHIFT: u32 = 8;

    /// What a message has beyond `most_bytes` is dropped.
    pub fn new(most_bytes: usize) -> Self {
        Self { open: HashMap::new(), next_id: 0, most_bytes }
    }

    /// Takes one part and gives the answer to it. The answer to the last part is what `finish` makes of the whole.
    pub fn receive(&mut self, words: &[u64; LANE_WORDS], finish: impl FnOnce(&[u8]) -> u64) -> [u64; 2] {
        let mut descriptor = words[0];
        if descriptor & Self::BEGIN != 0 {
            self.next_id += 1;
            descriptor = descriptor & ((1 << Self::ID_SHIFT) - 1) & !Self::BEGIN | self.next_id << Self::ID_SHIFT;
        }
        let (id, count) = (descriptor >> Self::ID_SHIFT, (descriptor >> Self::COUNT_SHIFT & 7) as usize);
        let message = self.open.entry(id).or_default();
        if message.len() < self.most_bytes {
            message.extend(words[1..=count].iter().flat_map(|word| word.to_le_bytes()));
        }
        if descriptor & Self::END == 0 {
            return [descriptor, 0];
        }
        [finish(&self.open.remove(&id).unwrap_or_default()), 0]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Does what a wave does up to the point where it waits, and gives its stack entry.
    fn send(buffer: &Buffer, value: u64) -> u64 {
        let entry = buffer.pages[FREE_STACK].load(Relaxed);
        let packet = (entry & buffer.index_mask()) as usize;
        let header = &buffer.pages[HEADERS + packet * HEADER_WORDS..];
        buffer.pages[FREE_STACK].store(header[NEXT].load(Relaxed), Relaxed);
        header[ACTIVE_LANES].store(1 << 63, Relaxed);
        header[SERVICE_AND_CONTROL].store(WAITING | 3, Relaxed);
        buffer.pages[Buffer::payloads(buffer.packets) + (packet * LANES + 63) * LANE_WORDS].store(value, Relaxed);
        header[NEXT].store(buffer.pages[READY_STACK].swap(entry, Relaxed), Relaxed);
        entry
    }

    fn give_back(buffer: &Buffer, entry: u64) {
        let header = &buffer.pages[HEADERS + (entry & buffer.index_mask()) as usize * HEADER_WORDS..];
        assert_eq!(header[SERVICE_AND_CONTROL].load(Relaxed), 3);
        header[NEXT].store(buffer.pages[FREE_STACK].swap(entry + buffer.index_mask() + 1, Relaxed), Relaxed);
    }

    #[test]
    fn each_request_is_served_once_and_in_order_though_packets_are_reused() {
        let mut buffer = Buffer::new(300);
        buffer.prepare(buffer.address());
        for count in [1, 1, 300, 0, 2, 300] {
            let entries: Vec<_> = (0..count).map(|value| send(&buffer, value)).collect();
            let mut served = Vec::new();
            buffer.serve(
                |request| {
                    served.push(request.words[0]);
                    [0; 2]
                },
                || {},
            );
            assert_eq!(served, Vec::from_iter(0..count));
            entries.into_iter().for_each(|entry| give_back(&buffer, entry));
        }
    }
}
