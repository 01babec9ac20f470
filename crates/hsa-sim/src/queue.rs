//! User-mode queues: a ring of packets that the client writes, and a doorbell.

use std::{
    cell::UnsafeCell,
    ffi::c_int,
    ops::RangeInclusive,
    sync::{
        Arc,
        atomic::{
            AtomicBool, AtomicU32, AtomicU64,
            Ordering::{Acquire, Relaxed, Release, SeqCst},
        },
    },
    thread,
};

use anyhip_device::{Address, Apertures, HostPages};
use anyhip_hsa_abi::{
    Agent, Header, PacketType, Queue, QueueDescriptor, QueuePriority, QueueProperties, QueueType, SignalKind, Status,
    function::{Data, Out, QueueErrorHandler},
};
use parking_lot::Mutex;
use serde_json::json;

use crate::{
    agent::Gpu,
    export::{Result, given, items, mistake},
    probe::PROBE,
    processor::Processor,
    signal::SimSignal,
    system::System,
};

pub const SIZES: RangeInclusive<u32> = 64..=1 << 17;
/// Of one GPU.
pub const MOST_QUEUES: usize = 128;
const COOPERATIVE_SIZE: u32 = 1 << 14;
const PACKET_WORDS: usize = 8;
/// What the processor leaves in a slot, so that a word that the client has not written shows.
pub const UNWRITTEN: u64 = 0xdead_5107_dead_0000 | Header::INVALID.0 as u64;

pub type Words = [u64; PACKET_WORDS];

pub fn header_of(first_word: u64) -> Header {
    Header(first_word as u16)
}

#[repr(C)]
pub struct SimQueue {
    descriptor: UnsafeCell<QueueDescriptor>,
    ring: HostPages,
    size: u64,
    pub id: u64,
    pub gpu: &'static Gpu,
    pub doorbell: &'static SimSignal,
    pub cooperative: bool,
    /// ROCr has one cooperative queue for each GPU, whoever asks.
    users: AtomicU32,
    stopped: AtomicBool,
    pub error_handler: QueueErrorHandler,
    pub data: Address,
}

// SAFETY: the fields of the descriptor that change are used only through atomics.
unsafe impl Sync for SimQueue {}

impl SimQueue {
    /// # Safety
    /// The handle is of a queue that has not been destroyed.
    unsafe fn of<'a>(handle: Queue) -> &'a Self {
        // SAFETY: the descriptor is the first field.
        unsafe { &*Address(handle.0).as_ptr() }
    }

    pub fn handle(&self) -> Queue {
        Queue(Address::of(self).0)
    }

    atomic_fields!(write_index: AtomicU64, read_index: AtomicU64, properties: AtomicU32);

    pub fn is_profiled(&self) -> bool {
        self.properties().load(Relaxed) & QueueProperties::ENABLE_PROFILING.0 != 0
    }

    fn slot(&self, index: u64) -> &[AtomicU64] {
        &self.ring[(index & (self.size - 1)) as usize * PACKET_WORDS..][..PACKET_WORDS]
    }

    /// The packet at an index, if its header is valid.
    pub fn fetch(&self, index: u64) -> Option<Words> {
        let slot = self.slot(index);
        let is_valid = header_of(slot[0].load(Acquire)).kind() != PacketType::INVALID;
        is_valid.then(|| std::array::from_fn(|word| slot[word].load(Relaxed)))
    }

    /// Gives the slot back to the client.
    pub fn consume(&self, index: u64) {
        self.slot(index).iter().for_each(|word| word.store(UNWRITTEN, Relaxed));
        self.read_index().store(index + 1, Release);
    }

    pub fn is_stopped(&self) -> bool {
        self.stopped.load(SeqCst)
    }

    pub fn stop(&self) {
        self.stopped.store(true, SeqCst);
        self.doorbell.wake();
    }
}

/// A doorbell takes the index of a packet that is whole.
pub fn check_doorbell(doorbell: &SimSignal, index: u64) {
    // SAFETY: a doorbell is destroyed with its queue.
    let queue = unsafe { SimQueue::of(Queue(doorbell.queue.load(Relaxed))) };
    // The processor takes no packet beyond the last that was rung, so this one is still in its slot.
    let is_invalid = || header_of(queue.slot(index)[0].load(Acquire)).kind() == PacketType::INVALID;
    if index >= queue.write_index().load(Relaxed) || is_invalid() && index as i64 > doorbell.load() {
        PROBE.report(format_args!("queue {}: the doorbell rings for packet {index}, which is not written", queue.id));
    }
}

#[derive(Default)]
pub struct Queues {
    all: Mutex<Vec<Arc<SimQueue>>>,
    last_id: AtomicU64,
}

impl Queues {
    pub fn live(&self) -> usize {
        self.all.lock().len()
    }

    pub fn find(&self, handle: Queue) -> Result<Arc<SimQueue>> {
        let found = self.all.lock().iter().find(|queue| queue.handle() == handle).cloned();
        found.ok_or_else(|| mistake(Status::INVALID_QUEUE, format_args!("{:#x} is no queue", handle.0)))
    }

    pub fn stop_all_of(&self, gpu: &Gpu) {
        self.all.lock().iter().filter(|queue| queue.gpu.node == gpu.node).for_each(|queue| queue.stop());
    }
}

impl System {
    fn new_queue(
        &self,
        gpu: &'static Gpu,
        size: u32,
        kind: QueueType,
        error_handler: QueueErrorHandler,
        data: Address,
    ) -> SimQueue {
        let ring = HostPages::zeroed(size as usize * size_of::<Words>(), 1);
        ring.iter().for_each(|word| word.store(UNWRITTEN, Relaxed));
        let (id, doorbell) =
            (self.queues.last_id.fetch_add(1, Relaxed) + 1, self.signals.create(SignalKind::DOORBELL, -1, false));
        let Apertures { shared, private, .. } = Apertures::translated(Address::NULL);
        let descriptor = QueueDescriptor {
            kind,
            features: 1,
            packets: ring.address(),
            doorbell: doorbell.handle(),
            size,
            id,
            shared_aperture: shared,
            private_aperture: private,
            properties: QueueProperties::IS_PTR64,
            ..QueueDescriptor::default()
        };
        SimQueue {
            descriptor: descriptor.into(),
            ring,
            size: size.into(),
            id,
            gpu,
            doorbell,
            cooperative: kind == QueueType::COOPERATIVE,
            users: AtomicU32::new(1),
            stopped: AtomicBool::new(false),
            error_handler,
            data,
        }
    }
}

plain_exports! {
    fn hsa_queue_load_read_index_relaxed(queue: Queue) -> u64 {
        // SAFETY: the client gives a live queue, here and in the calls below.
        unsafe { SimQueue::of(queue) }.read_index().load(Relaxed)
    }

    fn hsa_queue_load_read_index_scacquire(queue: Queue) -> u64 {
        // SAFETY: as above.
        unsafe { SimQueue::of(queue) }.read_index().load(Acquire)
    }

    fn hsa_queue_load_write_index_relaxed(queue: Queue) -> u64 {
        // SAFETY: as above.
        unsafe { SimQueue::of(queue) }.write_index().load(Relaxed)
    }

    fn hsa_queue_add_write_index_relaxed(queue: Queue, count: u64) -> u64 {
        // SAFETY: as above.
        unsafe { SimQueue::of(queue) }.write_index().fetch_add(count, Relaxed)
    }

    fn hsa_queue_add_write_index_screlease(queue: Queue, count: u64) -> u64 {
        // SAFETY: as above.
        unsafe { SimQueue::of(queue) }.write_index().fetch_add(count, Release)
    }
}

exports! {
    fn hsa_queue_create(
        system, agent: Agent, size: u32, kind: QueueType, handler: QueueErrorHandler, data: Data, _scratch_bytes: u32,
        _lds_bytes: u32, queue: Out<Queue>,
    ) {
        let (gpu, out) = (system.gpu(agent)?, given(queue)?);
        require!(size.is_power_of_two() && SIZES.contains(&size), INVALID_ARGUMENT, "a queue cannot have {size} packets");
        require!(kind.name().is_some(), INVALID_ARGUMENT, "{} is no type of queue", kind.0);
        let mut all = system.queues.all.lock();
        let of_gpu = all.iter().filter(|queue| queue.gpu.node == gpu.node);
        if let Some(shared) = of_gpu.clone().find(|queue| queue.cooperative && kind == QueueType::COOPERATIVE) {
            shared.users.fetch_add(1, Relaxed);
            *out = shared.handle();
            return Ok(());
        } else if of_gpu.count() == MOST_QUEUES {
            return Err(Status::OUT_OF_RESOURCES.into());
        }
        // The cooperative queue is ROCr's own, with its own size, and its errors reach no client.
        let (size, handler) = if kind == QueueType::COOPERATIVE { (COOPERATIVE_SIZE, None) } else { (size, handler) };
        let queue = Arc::new(system.new_queue(gpu, size, kind, handler, Address::of(data)));
        queue.doorbell.queue.store(queue.handle().0, SeqCst);
        let processor = Processor::new(system, queue.clone());
        let started = processor.and_then(|it| Ok(thread::Builder::new().name("hsa-sim queue".into()).spawn(|| it.run())?));
        started.inspect_err(|_| system.signals.destroy(queue.doorbell))?;
        *out = all.push_mut(queue).handle();
        Ok(())
    }

    fn hsa_queue_destroy(system, queue: Queue) {
        let queue = system.queues.find(queue)?;
        if queue.users.fetch_sub(1, Relaxed) == 1 {
            queue.stop();
            system.queues.all.lock().retain(|other| !Arc::ptr_eq(other, &queue));
            system.signals.destroy(queue.doorbell);
        }
        Ok(())
    }

    fn hsa_queue_inactivate(system, queue: Queue) {
        system.queues.find(queue).map(|queue| queue.stop())
    }

    // The next two are checked and recorded. The CPU device's threads serve all queues alike.
    fn hsa_amd_queue_set_priority(system, queue: Queue, priority: QueuePriority) {
        let id = system.queues.find(queue)?.id;
        require!(priority.name().is_some(), INVALID_ARGUMENT, "{} is no priority", priority.0);
        PROBE.note(|| json!({ "is": "priority", "queue": id, "priority": priority.0 }));
        Ok(())
    }

    fn hsa_amd_queue_cu_set_mask(system, queue: Queue, bits: u32, mask: *const u32) {
        let id = system.queues.find(queue)?.id;
        require!(bits.is_multiple_of(u32::BITS), INVALID_ARGUMENT, "the mask is not whole words");
        // SAFETY: the caller gives that many bits.
        let mask = unsafe { items(mask, (bits / u32::BITS) as usize) }?;
        PROBE.note(|| json!({ "is": "mask", "queue": id, "mask": mask }));
        Ok(())
    }

    fn hsa_amd_profiling_set_profiler_enabled(system, queue: Queue, enabled: c_int) {
        let bit = if enabled == 0 { 0 } else { QueueProperties::ENABLE_PROFILING.0 };
        system.queues.find(queue).map(|queue| queue.properties().store(QueueProperties::IS_PTR64.0 | bit, Relaxed))
    }
}
