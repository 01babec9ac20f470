//! A queue's packet processor. It runs one packet at a time, which is what the barrier bit asks for and what its
//! absence allows.

use std::{mem::transmute, sync::Arc, time::Duration};

use anyhip_device::{Address, Priority};
use anyhip_hsa_abi::{
    BarrierPacket, BarrierValuePacket, DispatchPacket, Event, EventType, FaultReason, Header, Interval, PacketType,
    Scope, Signal, Status, VendorFormat,
};
use serde_json::{Value, json};

use crate::{
    agent::Gpu,
    export::{Refusal, Result, mistake},
    probe::PROBE,
    queue::{SimQueue, UNWRITTEN, Words, header_of},
    signal::{self, SimSignal},
    system::System,
};

pub struct Processor {
    pub system: &'static System,
    pub queue: Arc<SimQueue>,
    pub engine: Arc<dyn anyhip_device::Queue>,
}

/// Why a queue goes no further.
pub enum Halt {
    /// It was stopped from outside.
    Stopped,
    Error(Refusal),
    MemoryFault(Address),
}

impl From<Refusal> for Halt {
    fn from(refusal: Refusal) -> Self {
        Self::Error(refusal)
    }
}

impl System {
    /// A memory fault stops all of a GPU's queues, and is the system's to report.
    pub fn fault(&self, gpu: &Gpu, address: Address) {
        self.queues.stop_all_of(gpu);
        let reason = FaultReason::PAGE_NOT_PRESENT;
        self.raise(&Event { kind: EventType::MEMORY_FAULT_EVENT, agent: gpu.agent(), address, reason });
    }
}

impl Processor {
    pub fn new(system: &'static System, queue: Arc<SimQueue>) -> Result<Self> {
        Ok(Self { system, engine: queue.gpu.device.create_queue(Priority::Normal)?, queue })
    }

    pub fn run(self) {
        let queue = &self.queue;
        match (0..).try_for_each(|index| self.process(index)) {
            Ok(()) | Err(Halt::Stopped) => {}
            Err(Halt::MemoryFault(address)) => self.system.fault(queue.gpu, address),
            Err(Halt::Error(Refusal { status, cause })) => {
                cause.inspect(|cause| PROBE.report(format_args!("queue {}: {cause}", queue.id)));
                queue.stop();
                let Some(handler) = queue.error_handler else {
                    eprintln!("Queue {} is aborting with {status}.", queue.id);
                    std::process::abort();
                };
                // SAFETY: the handler is given the data that it was registered with.
                unsafe { handler(status, queue.handle(), queue.data.as_ptr()) };
            }
        }
    }

    fn wait(&self, signals: &[&'static SimSignal], done: impl Fn() -> bool) -> std::result::Result<(), Halt> {
        signal::wait(signals, Duration::MAX, || self.queue.is_stopped() || done());
        if self.queue.is_stopped() { Err(Halt::Stopped) } else { Ok(()) }
    }

    fn process(&self, index: u64) -> std::result::Result<(), Halt> {
        let (queue, doorbell) = (&self.queue, self.queue.doorbell);
        // Hardware may fetch a packet as soon as its header is valid, whether or not the doorbell has rung.
        let early = queue.fetch(index);
        self.wait(&[doorbell], || doorbell.load() >= index as i64 && queue.fetch(index).is_some())?;
        let words = queue.fetch(index).unwrap_or_default();
        let header = header_of(words[0]);
        check_whole(index, &words, early)?;
        let start = self.system.now();
        // SAFETY: each packet is 64 bytes of integers.
        let completion = unsafe {
            match header.kind() {
                PacketType::KERNEL_DISPATCH => self.dispatch(&transmute::<Words, DispatchPacket>(words))?,
                PacketType::BARRIER_AND | PacketType::BARRIER_OR => {
                    self.barrier(&transmute::<Words, BarrierPacket>(words))?
                }
                PacketType::VENDOR_SPECIFIC => self.barrier_value(&transmute::<Words, BarrierValuePacket>(words))?,
                other => return Err(malformed(format_args!("packet {index} has type {}", other.0))),
            }
        };
        // Kernels read their packet while they run.
        check_whole(index, &queue.fetch(index).unwrap_or_default(), Some(words))?;
        queue.consume(index);
        if queue.is_stopped() {
            return Err(Halt::Stopped);
        }
        let time = queue.is_profiled().then(|| Interval { start, end: self.system.now() });
        SimSignal::optional(completion)?.inspect(|signal| signal.complete(time));
        Ok(())
    }

    /// The start of a packet's line in the record.
    pub fn entry(&self, kind: &str, header: Header, completion: Signal) -> Value {
        let scope = |scope: Scope| ["none", "agent", "system"].get(usize::from(scope.0));
        json!({
            "is": kind,
            "gpu": self.queue.gpu.node - 1,
            "queue": self.queue.id,
            "cooperative": self.queue.cooperative,
            "barrier": header.barrier(),
            "acquire": scope(header.acquire()),
            "release": scope(header.release()),
            "signals": completion.0 != 0,
        })
    }

    fn barrier(&self, packet: &BarrierPacket) -> std::result::Result<Signal, Halt> {
        let awaited = packet.awaited.iter().filter_map(|&signal| SimSignal::optional(signal).transpose());
        let awaited = awaited.collect::<Result<Vec<_>>>()?;
        PROBE.note(|| {
            let mut entry = self.entry("barrier", packet.header, packet.completion);
            entry["awaits"] = awaited.len().into();
            entry
        });
        if packet.header.kind() == PacketType::BARRIER_OR {
            self.wait(&awaited, || awaited.iter().any(|signal| signal.load() == 0))?;
        } else {
            awaited.iter().try_for_each(|&signal| self.wait(&[signal], || signal.load() == 0))?;
        }
        Ok(packet.completion)
    }

    fn barrier_value(&self, packet: &BarrierValuePacket) -> std::result::Result<Signal, Halt> {
        let &BarrierValuePacket { format, value, mask, condition, .. } = packet;
        if format != VendorFormat::BARRIER_VALUE || condition.name().is_none() {
            return Err(malformed(format_args!(
                "a vendor packet has format {} and condition {}",
                format.0, condition.0
            )));
        } else if !self.system.target.processor.family().has_unified_accumulators() {
            return Err(malformed("only gfx90a and later data-centre GPUs have the barrier-value packet"));
        }
        let awaited = SimSignal::optional(packet.signal)?;
        PROBE.note(|| {
            let mut entry = self.entry("barrier", packet.header, packet.completion);
            entry["awaits"] = usize::from(awaited.is_some()).into();
            entry
        });
        if let Some(signal) = awaited {
            self.wait(&[signal], || condition.holds(signal.load() & mask, value) == Some(true))?;
        }
        Ok(packet.completion)
    }
}

fn malformed(cause: impl std::fmt::Display) -> Halt {
    mistake(Status::INVALID_PACKET_FORMAT, cause).into()
}

/// A packet is whole when its header becomes valid, and stays as it is until it has run.
fn check_whole(index: u64, words: &Words, earlier: Option<Words>) -> Result {
    let is_whole = words[0] >> 32 != UNWRITTEN >> 32 && !words.contains(&UNWRITTEN);
    require!(is_whole, INVALID_PACKET_FORMAT, "packet {index} is half written");
    require!(
        earlier.is_none_or(|it| it == *words),
        INVALID_PACKET_FORMAT,
        "packet {index} changed after its header became valid"
    );
    let header = header_of(words[0]);
    require!(
        header.acquire().name().and(header.release().name()).is_some(),
        INVALID_PACKET_FORMAT,
        "packet {index} has a fence of no scope"
    );
    Ok(())
}
