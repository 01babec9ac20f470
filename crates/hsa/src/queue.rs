//! A stream's queue: a timeline that borrows a hardware ring for as long as it has work.

use std::sync::{
    Arc, OnceLock,
    atomic::{
        AtomicU64,
        Ordering::{Acquire, Relaxed, Release},
    },
};

use anyhip_device::{Command, Error, Launch, Point, Priority, Queue, Result, Tick, Timestamp};
use anyhip_hsa_abi::Interval;
use parking_lot::{Mutex, MutexGuard};

use crate::{
    device::{Gpu, downcast},
    recording::HsaRecording,
    ring::{Reach, Ring, Room},
    rings::{Locked, Shared},
    signal::Signal,
};

pub struct HsaQueue {
    pub gpu: &'static Gpu,
    id: u64,
    priority: Priority,
    /// Taken before the ring's lock. Neither is held while waiting.
    binding: Mutex<Option<Binding>>,
    submitted: AtomicU64,
    reached: AtomicU64,
}

/// Every tick that is not reached is a position in this ring, plus the offset.
#[derive(Clone, Copy)]
struct Binding {
    ring: Shared,
    offset: u64,
}

impl Binding {
    fn position(self, tick: u64) -> u64 {
        tick.wrapping_sub(self.offset)
    }
}

impl HsaQueue {
    pub fn new(gpu: &'static Gpu, priority: Priority) -> Self {
        static LAST_ID: AtomicU64 = AtomicU64::new(0);
        let id = LAST_ID.fetch_add(1, Relaxed) + 1;
        Self { gpu, id, priority, binding: Mutex::default(), submitted: AtomicU64::new(0), reached: AtomicU64::new(0) }
    }

    /// Keeps its ring, unless it has nothing in it and another queue has.
    fn bind(&self, binding: &mut Option<Binding>) -> Result<(Locked, Binding)> {
        let last = self.submitted.load(Relaxed);
        if let Some(bound) = *binding {
            let mut ring = bound.ring.lock();
            if ring.user == self.id {
                return Ok((ring, bound));
            }
            ring.poll();
            if ring.is_idle() || ring.passed < bound.position(last) && last > self.reached.load(Relaxed) {
                return Ok((ring, bound));
            }
        }
        let ring = self.gpu.choose_ring(self.priority)?;
        self.reached.store(last, Release);
        // A wait for something in this ring writes no packet. It still needs a tick of its own, or the queue would seem
        // done and could move to a ring where nothing holds it back.
        let bound = Binding { ring: MutexGuard::mutex(&ring), offset: (last + 1).wrapping_sub(ring.written) };
        Ok((ring, *binding.insert(bound)))
    }

    /// Runs `write` on the queue's ring, once that has the room.
    pub fn write(&self, room: Room, write: impl FnOnce(&mut Ring) -> Result<()>) -> Result<Tick> {
        loop {
            let mut binding = self.binding.lock();
            let (mut ring, bound) = self.bind(&mut binding)?;
            ring.user = self.id;
            if let Some(signal) = ring.make_room(room)? {
                drop((ring, binding));
                signal.wait();
                continue;
            }
            write(&mut ring)?;
            let tick = ring.written.wrapping_add(bound.offset);
            self.submitted.store(tick, Release);
            return Ok(Tick(tick));
        }
    }

    fn room_for(&self, launch: &Launch) -> Room {
        Room { packets: 1, argument_bytes: self.gpu.topology.arguments.room_for(launch) }
    }

    pub fn launch(&self, launch: &Launch, reach: Reach) -> Result<Tick> {
        self.write(self.room_for(launch), |ring| {
            ring.launch(launch, reach);
            Ok(())
        })
    }

    fn launch_cooperative(&self, launch: &Launch) -> Result<Tick> {
        let others = launch.geometry.workgroups().iter().product::<u32>() - 1;
        let (others, blits) = (others.to_le_bytes(), self.gpu.blits()?);
        let launches = Vec::from_iter(blits.prepare_grid_barrier(&others).into_iter().chain([launch.clone()]));
        let room = Room {
            packets: launches.len(),
            argument_bytes: launches.iter().map(|it| self.room_for(it).argument_bytes).sum(),
        };
        let (shared, _order) = (self.gpu.cooperative_ring()?, self.gpu.rings.cooperative_order.lock());
        // Only the holder of the order writes to that ring, so the room stays.
        while let Some(signal) = { shared.lock().make_room(room)? } {
            signal.wait();
        }
        self.write(Room::default(), |ring| {
            ring.detour(|_, before, done| {
                let mut cooperative = shared.lock();
                self.gpu.check_fault()?;
                before.inspect(|&before| cooperative.wait_for(before.clone()));
                launches.iter().for_each(|launch| cooperative.launch(launch, Reach::OwnMemory));
                cooperative.checkpoint(done.clone());
                Ok(())
            })
        })
    }

    /// The signal that says when the tick is reached, and its ring, unless it is known to be.
    fn signal_for(&self, Tick(tick): Tick) -> Option<(Shared, Arc<Signal>)> {
        if tick <= self.reached.load(Acquire) {
            return None;
        }
        let binding = self.binding.lock();
        let bound = binding.filter(|_| tick > self.reached.load(Relaxed))?;
        let mut ring = bound.ring.lock();
        ring.poll();
        // After a fault, a new checkpoint would never be passed.
        let signal = self.gpu.check_fault().ok().and_then(|()| ring.signal_for(bound.position(tick)));
        if signal.is_none() {
            self.reached.store(tick, Release);
        }
        Some((bound.ring, signal?))
    }

    fn follow(&self, point: &Point) -> Result<Tick> {
        let awaited = downcast::<Self>(&*point.queue).signal_for(point.tick);
        self.write(Room::default(), |ring| {
            // What is earlier in the same ring comes first anyway.
            if let Some((_, signal)) = awaited.filter(|(other, _)| !std::ptr::eq(other.data_ptr(), ring)) {
                ring.wait_for(signal);
            }
            Ok(())
        })
    }

    pub fn mark(&self, timestamp: Option<&HsaTimestamp>) -> Result<Tick> {
        self.write(Room::default(), |ring| {
            match timestamp {
                Some(timestamp) => {
                    let signal = ring.take_signal();
                    ring.checkpoint(timestamp.signal.get_or_init(|| signal).clone());
                }
                None => ring.cover(ring.written),
            }
            Ok(())
        })
    }
}

impl Queue for HsaQueue {
    fn submit(&self, command: &Command<'_>) -> Result<Tick> {
        match command {
            Command::Launch(launch) if launch.cooperative => self.launch_cooperative(launch),
            Command::Launch(launch) => self.launch(launch, Reach::OwnMemory),
            Command::Copy(transfer) => self.copy(transfer),
            Command::Fill(fill) => self.fill(fill),
            Command::Wait(point) => self.follow(point),
            Command::Mark(timestamp) => self.mark(timestamp.as_ref().map(|it| downcast(&**it))),
            Command::HostCall(call) => self.write(Room::default(), |ring| {
                ring.detour(|ring, before, done| ring.caller.call(self.gpu, call, before, done))
            }),
            Command::Replay(recording) => downcast::<HsaRecording>(&**recording).replay(self),
        }
    }

    fn submitted(&self) -> Tick {
        Tick(self.submitted.load(Acquire))
    }

    fn reached(&self, tick: Tick) -> Result<bool> {
        let is_reached = self.signal_for(tick).is_none();
        self.gpu.check_fault().map(|()| is_reached)
    }

    fn wait(&self, tick: Tick) -> Result<()> {
        while let Some((_, signal)) = self.signal_for(tick) {
            signal.wait();
        }
        self.gpu.rings.poll_cooperative();
        self.gpu.check_fault()
    }
}

/// The hardware writes the time into the signal of the mark's packet.
pub struct HsaTimestamp {
    gpu: &'static Gpu,
    signal: OnceLock<Arc<Signal>>,
}

impl HsaTimestamp {
    pub fn new(gpu: &'static Gpu) -> Self {
        Self { gpu, signal: OnceLock::new() }
    }

    fn ticks(&self) -> Result<u64> {
        let signal =
            self.signal.get().ok_or_else(|| Error::System("a timestamp was read before it was submitted".into()))?;
        // SAFETY: the signal's packet ran on this agent, in a queue that is profiled.
        let time: Interval = unsafe {
            fetch!(self.gpu.rocr, hsa_amd_profiling_get_dispatch_time(self.gpu.topology.agent, signal.handle()))
        }?;
        Ok(time.end)
    }
}

impl Timestamp for HsaTimestamp {
    fn milliseconds_since(&self, start: &dyn Timestamp) -> Result<f32> {
        let ticks = self.ticks()?.wrapping_sub(downcast::<Self>(start).ticks()?) as i64;
        Ok((ticks as f64 * 1e3 / self.gpu.machine.ticks_per_second as f64) as f32)
    }
}
