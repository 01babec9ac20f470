//! A hardware queue, and what the packets in it hold on to.
//!
//! A position is a count of packets. Kernels have no completion signal, which would cost the GPU a trip to the host
//! each. Progress is known only at checkpoints: barrier packets with a signal, which also flush the GPU's caches.

use std::{
    any::Any,
    collections::VecDeque,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Release},
    },
};

use anyhip_device::{Address, Apertures, DISPATCH_PACKET_BYTES, Launch, Result};
use anyhip_hsa_abi::{
    self as abi, BarrierPacket, Header, PacketType, QueueDescriptor, QueuePriority, QueueType, Scope,
};

use crate::{
    arguments::{Block, prefetch},
    copy::Engine,
    device::Gpu,
    fault,
    host_call::Caller,
    module::HsaKernel,
    signal::Signal,
};

const PACKETS: u32 = 16 << 10;
const ARGUMENT_BYTES: u64 = 255 << 10;
/// What a command may use, beside what it asks for: two signals and the packets that go with them, and then one
/// checkpoint for whoever waits. So only making room can fail.
const RESERVE: usize = 4;

#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub struct Packet([u8; DISPATCH_PACKET_BYTES]);

impl From<[u8; DISPATCH_PACKET_BYTES]> for Packet {
    fn from(bytes: [u8; DISPATCH_PACKET_BYTES]) -> Self {
        Self(bytes)
    }
}

impl From<BarrierPacket> for Packet {
    fn from(packet: BarrierPacket) -> Self {
        // SAFETY: it is 64 bytes of integers.
        Self(unsafe { std::mem::transmute::<BarrierPacket, [u8; DISPATCH_PACKET_BYTES]>(packet) })
    }
}

impl Packet {
    pub fn with(mut self, header: Header) -> Self {
        self.0[..2].copy_from_slice(&header.0.to_le_bytes());
        self
    }

    fn header(&self) -> Header {
        Header(u16::from_le_bytes([self.0[0], self.0[1]]))
    }
}

/// Whose memory a kernel is known to write or read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    /// As far as we can tell. Memory that a program shares with its kernels is not cached.
    OwnMemory,
    Beyond,
}

impl Gpu {
    pub fn dispatch_header(&self, barrier: bool, reach: Reach) -> Header {
        let scope = if reach == Reach::Beyond { Scope::SYSTEM } else { Scope::AGENT };
        // AMD's runtime acquires at the wider scope on gfx12, whatever came before.
        let is_gfx12 = self.description.target.is_some_and(|target| target.processor.family().generation() == 12);
        Header::new(PacketType::KERNEL_DISPATCH, barrier, if is_gfx12 { Scope::SYSTEM } else { scope }, scope)
    }
}

/// What a command needs.
#[derive(Clone, Copy, Default)]
pub struct Room {
    pub packets: usize,
    pub argument_bytes: u64,
}

pub struct Ring {
    gpu: &'static Gpu,
    queue: abi::Queue,
    slots: Address,
    size: u64,
    doorbell: abi::Signal,
    pub apertures: Apertures,
    /// The hardware's, as last seen. It differs from a position if others write to the cooperative queue.
    read_index: u64,

    pub written: u64,
    pub passed: u64,
    last_checkpoint: u64,
    /// The position of the last packet that waits for something outside this ring.
    last_wait: u64,
    checkpoints: VecDeque<(u64, Arc<Signal>)>,
    spare_signals: Vec<Arc<Signal>>,
    /// Each is dropped when its position is passed.
    held: VecDeque<(u64, Arc<dyn Any + Send + Sync>)>,
    arguments: Option<Block>,
    /// The GPU's caches may be older than memory that others have written.
    is_stale: bool,

    /// The queue that wrote last.
    pub user: u64,
    pub engine: Option<Engine>,
    pub caller: Caller,
}

impl Ring {
    pub fn new(gpu: &'static Gpu, kind: QueueType, priority: QueuePriority) -> Result<Self> {
        let (rocr, size, data) = (gpu.rocr, PACKETS.min(gpu.topology.most_packets), Address::of(gpu).as_ptr());
        // ROCr finds scratch for each kernel when its packet asks for some.
        let (any_scratch, any_lds) = (u32::MAX, u32::MAX);
        // SAFETY: the handler expects a GPU, which lasts for ever. The fields that are read never change.
        unsafe {
            let handler = Some(fault::on_queue_error as _);
            let queue =
                fetch!(rocr, hsa_queue_create(gpu.topology.agent, size, kind, handler, data, any_scratch, any_lds))?;
            let abi::Queue(address) = queue;
            let descriptor = Address(address).as_ptr::<QueueDescriptor>();
            let (shared, private) = ((*descriptor).shared_aperture, (*descriptor).private_aperture);
            let ring = Self {
                gpu,
                queue,
                slots: (*descriptor).packets,
                size: (*descriptor).size.into(),
                doorbell: (*descriptor).doorbell,
                apertures: Apertures { shared, private, queue: Address(address) },
                read_index: 0,
                written: 0,
                passed: 0,
                last_checkpoint: 0,
                last_wait: 0,
                checkpoints: VecDeque::new(),
                spare_signals: Vec::new(),
                held: VecDeque::new(),
                arguments: None,
                is_stale: true,
                user: 0,
                engine: None,
                caller: Caller::default(),
            };
            if priority != QueuePriority::NORMAL {
                call!(rocr, hsa_amd_queue_set_priority(queue, priority))?;
            }
            call!(rocr, hsa_amd_profiling_set_profiler_enabled(queue, 1))?;
            Ok(ring)
        }
    }

    /// The most packets that one command may ask room for.
    pub fn most_at_once(&self) -> usize {
        self.size as usize / 4
    }

    /// Notes the checkpoints that have been passed, and lets go of what lay before them.
    pub fn poll(&mut self) {
        while let Some((position, signal)) = self.checkpoints.pop_front_if(|(_, signal)| signal.is_set()) {
            self.passed = position;
            while self.held.pop_front_if(|(until, _)| *until <= position).is_some() {}
            self.spare_signals.extend(Some(signal).filter(|signal| Arc::strong_count(signal) == 1));
        }
    }

    pub fn is_idle(&self) -> bool {
        self.passed == self.written
    }

    /// Whether a packet may be waiting for as long as a program likes.
    pub fn may_be_held_up(&self) -> bool {
        self.last_wait > self.passed
    }

    /// Gives a signal to wait for, with the ring unlocked, if there is no room yet. Nothing else here can fail.
    pub fn make_room(&mut self, Room { packets, argument_bytes }: Room) -> Result<Option<Arc<Signal>>> {
        self.gpu.check_fault()?;
        let lacks_arguments = self.arguments.as_ref().is_none_or(|block| block.room() < argument_bytes);
        let lacks_slots = |ring: &Self| ring.written - ring.passed + (packets + RESERVE) as u64 >= ring.size;
        if self.written - self.last_checkpoint >= self.most_at_once() as u64
            || lacks_arguments && self.arguments.is_some()
        {
            self.signal_for(self.written);
        }
        if lacks_arguments || lacks_slots(self) || self.spare_signals.len() < RESERVE {
            self.poll();
            if lacks_slots(self) {
                return Ok(self.signal_for(self.passed + 1));
            }
            while self.spare_signals.len() < RESERVE {
                self.spare_signals.push(Signal::new(self.gpu.machine)?);
            }
            if lacks_arguments {
                let fresh = Block::with_room(self.gpu, argument_bytes.max(ARGUMENT_BYTES))?;
                if let Some(full) = self.arguments.replace(fresh) {
                    self.hold(Arc::new(full));
                }
            }
        }
        Ok(None)
    }

    /// Keeps something until the ring has passed all that is written.
    pub fn hold(&mut self, thing: Arc<dyn Any + Send + Sync>) {
        self.held.push_back((self.written, thing));
    }

    pub fn take_signal(&mut self) -> Arc<Signal> {
        let signal = self.spare_signals.pop().expect("room has been made");
        signal.arm();
        signal
    }

    /// A packet's first word hands it over, so that goes last. The very first goes after all the others too, so that
    /// the hardware finds them together.
    fn write(&mut self, first_header: Header, packets: &[Packet]) {
        let (rocr, count) = (self.gpu.rocr, packets.len() as u64);
        // SAFETY: the queue is alive, and a slot is ours from when the hardware has read it until its header is valid.
        unsafe {
            let start = (rocr.hsa_queue_add_write_index_relaxed)(self.queue, count);
            while start + count - self.read_index >= self.size {
                self.read_index = (rocr.hsa_queue_load_read_index_scacquire)(self.queue);
            }
            for (offset, packet) in packets.iter().enumerate().rev() {
                let slot = self
                    .slots
                    .as_ptr::<Packet>()
                    .add(((start + offset as u64) & (self.size - 1)) as usize)
                    .cast::<u32>();
                let words = packet.0.as_ptr().cast::<u32>();
                slot.add(1).copy_from_nonoverlapping(words.add(1), size_of::<Packet>() / size_of::<u32>() - 1);
                let header = if offset == 0 { first_header } else { packet.header() };
                AtomicU32::from_ptr(slot).store(words.read() & !0xffff | u32::from(header.0), Release);
            }
            (rocr.hsa_signal_store_screlease)(self.doorbell, (start + count - 1) as i64);
            prefetch(self.slots + ((start + count + 1) & (self.size - 1)) * size_of::<Packet>() as u64, 1);
        }
        self.written += count;
    }

    /// Writes kernels' packets, the first of which follows all before it.
    pub fn dispatch(&mut self, packets: &[Packet]) {
        let header = packets[0].header();
        let acquire = if std::mem::take(&mut self.is_stale) { Scope::SYSTEM } else { header.acquire() };
        self.write(Header::new(header.kind(), true, acquire, header.release()), packets);
    }

    pub fn launch(&mut self, launch: &Launch, reach: Reach) {
        let block = self.arguments.as_mut().expect("room has been made");
        let packet = block.add(launch, &self.apertures);
        block.flush();
        self.dispatch(&[packet.with(self.gpu.dispatch_header(true, reach))]);
        match self.held.back_mut() {
            Some((until, last)) if std::ptr::addr_eq(Arc::as_ptr(last), Arc::as_ptr(&launch.kernel)) => {
                *until = self.written
            }
            _ => self.hold(launch.kernel.clone()),
        }
    }

    fn barrier(&mut self, scope: Scope, packet: BarrierPacket) {
        self.write(Header::new(PacketType::BARRIER_AND, true, scope, scope), &[packet.into()]);
        self.is_stale = true;
    }

    /// Holds the ring until a signal is set.
    pub fn wait_for(&mut self, signal: Arc<Signal>) {
        let mut packet = BarrierPacket::default();
        packet.awaited[0] = signal.handle();
        self.barrier(Scope::NONE, packet);
        self.last_wait = self.written;
        self.hold(signal);
    }

    /// Has the signal set when all that is written has run, and its results have left the GPU's caches.
    pub fn checkpoint(&mut self, signal: Arc<Signal>) {
        self.barrier(Scope::SYSTEM, BarrierPacket { completion: signal.handle(), ..BarrierPacket::default() });
        self.last_checkpoint = self.written;
        self.checkpoints.push_back((self.written, signal));
    }

    /// Makes sure that a checkpoint is at or after the position.
    pub fn cover(&mut self, position: u64) {
        if self.last_checkpoint < position {
            let signal = self.take_signal();
            self.checkpoint(signal);
        }
    }

    /// The signal that says when the position is passed, unless it is known to be.
    pub fn signal_for(&mut self, position: u64) -> Option<Arc<Signal>> {
        if position <= self.passed {
            return None;
        }
        self.cover(position);
        Some(self.checkpoints[self.checkpoints.partition_point(|&(at, _)| at < position)].1.clone())
    }

    /// Has something else do a step in this ring's order. It is given the signal to wait for, if any, and the one to set.
    pub fn detour(
        &mut self,
        start: impl FnOnce(&mut Self, Option<&Arc<Signal>>, &Arc<Signal>) -> Result<()>,
    ) -> Result<()> {
        self.poll();
        let (before, done) = (self.signal_for(self.written), self.take_signal());
        start(self, before.as_ref(), &done)?;
        self.wait_for(done);
        if let Some(before) = before {
            self.hold(before);
        }
        Ok(())
    }

    /// The kernel that is most likely running.
    pub fn current_kernel(&self) -> Option<String> {
        // SAFETY: the queue is alive.
        let read = unsafe { (self.gpu.rocr.hsa_queue_load_read_index_scacquire)(self.queue) };
        let mut kernels =
            self.held.iter().filter_map(|(until, thing)| Some((*until, thing.downcast_ref::<HsaKernel>()?)));
        let (_, kernel) = kernels.clone().find(|&(until, _)| until > read).or_else(|| kernels.next_back())?;
        Some(kernel.name.clone())
    }

    /// Stops the hardware for good, and wakes all that wait for it.
    pub fn abandon(&mut self) {
        // SAFETY: the queue is alive.
        unsafe { release!(self.gpu.rocr, hsa_queue_inactivate(self.queue)) }
        self.checkpoints.iter().for_each(|(_, signal)| signal.set());
    }

    pub fn handle(&self) -> abi::Queue {
        self.queue
    }
}

/// Only a ring that could not be set up is dropped.
impl Drop for Ring {
    fn drop(&mut self) {
        // SAFETY: the queue is ours, and has no packets.
        unsafe { release!(self.gpu.rocr, hsa_queue_destroy(self.queue)) }
    }
}
