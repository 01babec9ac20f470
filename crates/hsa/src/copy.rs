//! The way that a copy takes: a kernel, a DMA engine, or the engines of the GPUs that own its two ends.

use std::{ptr, sync::Arc};

use anyhip_device::{Address, Error, Fill, MemoryKind, Region, Result, Tick, Transfer};
use anyhip_hsa_abi::{self as abi, Agent, Status};
use parking_lot::Mutex;

use crate::{
    blit::Arguments,
    device::Gpu,
    memory::Pinned,
    queue::HsaQueue,
    ring::{Reach, Ring, Room},
    signal::Signal,
};

/// Up to these sizes a kernel is done before an engine has started.
const MOST_BY_KERNEL: u64 = 16 << 10;
const MOST_BY_KERNEL_BETWEEN_GPUS: u64 = 1 << 20;
const BOUNCE_BYTES: u64 = 4 << 20;

pub enum Route {
    Kernel(Reach),
    /// One of this GPU's engines.
    Engine(Direction),
    /// This GPU cannot touch one of the ends.
    Owners([Option<&'static Gpu>; 2]),
    Pageable,
}

/// ROCr has the source drive a copy if that is a GPU, and else the destination.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Direction {
    to: Agent,
    from: Agent,
}

/// The engine that a ring used last.
#[derive(Clone, Copy)]
pub struct Engine {
    direction: Direction,
    bit: u32,
    /// The ring has the engine to itself until it passes this position.
    until: u64,
}

/// For each ring, the signal of its last DMA copy.
#[derive(Default)]
pub struct LastCopies(Mutex<Vec<(abi::Queue, Arc<Signal>)>>);

impl LastCopies {
    fn note(&self, ring: &Ring, done: &Arc<Signal>) {
        let mut all = self.0.lock();
        all.retain(|(other, done)| *other != ring.handle() && !done.is_set());
        all.push((ring.handle(), done.clone()));
    }

    fn are_done_but_for(&self, ring: &Ring) -> bool {
        self.0.lock().iter().all(|(other, done)| *other == ring.handle() || done.is_set())
    }
}

/// A stretch of bytes.
#[derive(Clone, Copy)]
struct Span {
    to: Address,
    from: Address,
    bytes: u64,
}

impl Gpu {
    /// Gives the GPU that owns a region, if any does, and whether this one may touch it.
    fn end(&'static self, region: Region) -> Result<(Option<&'static Self>, bool)> {
        match region.kind {
            Some(MemoryKind::Device) => self.borrow(region.address).map(|(owner, usable)| (Some(owner), usable)),
            _ => Ok((None, true)),
        }
    }

    fn is(&self, other: Option<&Self>) -> bool {
        other.is_some_and(|other| ptr::eq(self, other))
    }

    pub fn route(&'static self, transfer: &Transfer) -> Result<Route> {
        if transfer.to.kind.is_none() || transfer.from.kind.is_none() {
            return Ok(Route::Pageable);
        }
        let ((to, can_write), (from, can_read)) = (self.end(transfer.to)?, self.end(transfer.from)?);
        let (own, host) = (self.topology.agent, self.topology.host);
        let (most_by_kernel, direction) = match (to, from) {
            _ if !can_write || !can_read => return Ok(Route::Owners([to, from])),
            _ if self.is(to) && self.is(from) => return Ok(Route::Kernel(Reach::OwnMemory)),
            (Some(to), Some(from)) if !to.is(Some(from)) => {
                let other = if self.is(Some(to)) { from } else { to };
                (MOST_BY_KERNEL_BETWEEN_GPUS, Direction { to: other.topology.agent, from: own })
            }
            (Some(_), None) => (MOST_BY_KERNEL, Direction { to: own, from: host }),
            (None, Some(_)) => (MOST_BY_KERNEL, Direction { to: host, from: own }),
            _ => return Ok(Route::Kernel(Reach::Beyond)),
        };
        let is_for_engine = transfer.extent.is_linear() && transfer.extent.width > most_by_kernel;
        Ok(if is_for_engine { Route::Engine(direction) } else { Route::Kernel(Reach::Beyond) })
    }

    /// `None` if this GPU cannot touch the region.
    pub fn reach_of(&'static self, fill: &Fill) -> Result<Option<Reach>> {
        let (owner, usable) = self.end(fill.to)?;
        Ok(usable.then_some(if self.is(owner) { Reach::OwnMemory } else { Reach::Beyond }))
    }

    /// The engine that the ring is using for this direction, or else one that is free.
    fn engine_for(&self, ring: &mut Ring, direction: Direction) -> Result<Option<u32>> {
        ring.poll();
        let with_host = [direction.to, direction.from].contains(&self.topology.host);
        if let Some(last) =
            ring.engine.filter(|last| with_host && last.direction == direction && last.until > ring.passed)
        {
            return Ok(Some(last.bit));
        }
        // SAFETY: it takes no memory of ours.
        match unsafe { fetch!(self.rocr, hsa_amd_memory_copy_engine_status(direction.to, direction.from)) } {
            Ok(0u32) => Ok(None),
            Ok(free) => Ok(Some(1 << free.trailing_zeros())),
            Err(failure) if failure.status == Status::OUT_OF_RESOURCES => Ok(None),
            Err(failure) => Err(failure.into()),
        }
    }

    /// With no engine named, ROCr chooses.
    fn start_dma(&self, ring: &mut Ring, span: Span, direction: Direction, engine: Option<u32>) -> Result<()> {
        let (Span { to, from, bytes }, Direction { to: to_agent, from: from_agent }) = (span, direction);
        ring.detour(|ring, before, signal| {
            let (before, done) = (before.map(|signal| signal.handle()), signal.handle());
            let (count, awaited) = before.as_ref().map_or((0, ptr::null()), |signal| (1, ptr::from_ref(signal)));
            // SAFETY: the addresses in a command are valid for it, and the ring holds both signals.
            unsafe {
                match engine {
                    Some(bit) => call!(
                        self.rocr,
                        hsa_amd_memory_async_copy_on_engine(
                            to, to_agent, from, from_agent, bytes, count, awaited, done, bit, false
                        )
                    ),
                    None => call!(
                        self.rocr,
                        hsa_amd_memory_async_copy(to, to_agent, from, from_agent, bytes, count, awaited, done)
                    ),
                }
            }?;
            self.machine.last_copies.note(ring, signal);
            Ok(())
        })
    }
}

impl HsaQueue {
    pub fn fill(&self, fill: &Fill) -> Result<Tick> {
        let unreachable = || Error::Unsupported("the memory to fill is on a GPU that the stream's cannot reach".into());
        let reach = self.gpu.reach_of(fill)?.ok_or_else(unreachable)?;
        self.launch(&self.gpu.blits()?.fill(fill, &mut Arguments::default()), reach)
    }

    pub fn copy(&self, transfer: &Transfer) -> Result<Tick> {
        let by_kernel = |reach| self.launch(&self.gpu.blits()?.copy(transfer, &mut Arguments::default()), reach);
        match self.gpu.route(transfer)? {
            Route::Kernel(reach) => by_kernel(reach),
            Route::Engine(direction) => {
                self.copy_by_engine(transfer, direction)?.map_or_else(|| by_kernel(Reach::Beyond), Ok)
            }
            Route::Owners(owners) => self.copy_by_owners(transfer, owners),
            Route::Pageable => self.copy_pageable(transfer),
        }
    }

    /// Does nothing if other streams may have all the engines. An engine does its copies in order, even while the first
    /// waits, so one stream's must not queue behind another's.
    fn copy_by_engine(&self, &Transfer { to, from, extent }: &Transfer, direction: Direction) -> Result<Option<Tick>> {
        let mut starts = false;
        let tick = self.write(Room::default(), |ring| {
            let engine = self.gpu.engine_for(ring, direction)?;
            starts = engine.is_some() || self.gpu.machine.last_copies.are_done_but_for(ring);
            if starts {
                self.gpu.start_dma(
                    ring,
                    Span { to: to.address, from: from.address, bytes: extent.width },
                    direction,
                    engine,
                )?;
                ring.engine = engine.map(|bit| Engine { direction, bit, until: ring.written });
            }
            Ok(())
        })?;
        Ok(starts.then_some(tick))
    }

    fn copy_by_owners(
        &self,
        &Transfer { to, from, extent }: &Transfer,
        owners: [Option<&'static Gpu>; 2],
    ) -> Result<Tick> {
        let host = self.gpu.topology.host;
        let [to_agent, from_agent] = owners.map(|owner| owner.map_or(host, |gpu| gpu.topology.agent));
        let is_direct = to_agent == from_agent || [to_agent, from_agent].contains(&host);
        let bounce =
            (!is_direct).then(|| Pinned::new(self.gpu, extent.width.min(BOUNCE_BYTES))).transpose()?.map(Arc::new);
        let step = |span, to, from| {
            self.write(Room::default(), |ring| {
                self.gpu.start_dma(ring, span, Direction { to, from }, None)?;
                bounce.iter().for_each(|bounce| ring.hold(bounce.clone()));
                Ok(())
            })
        };
        let mut tick = Tick::default();
        for (to, from) in to.rows(extent).zip(from.rows(extent)) {
            let Some(bounce) = &bounce else {
                tick = step(Span { to, from, bytes: extent.width }, to_agent, from_agent)?;
                continue;
            };
            for offset in (0..extent.width).step_by(BOUNCE_BYTES as usize) {
                let bytes = BOUNCE_BYTES.min(extent.width - offset);
                step(Span { to: bounce.address, from: from + offset, bytes }, host, from_agent)?;
                tick = step(Span { to: to + offset, from: bounce.address, bytes }, to_agent, host)?;
            }
        }
        Ok(tick)
    }
}
