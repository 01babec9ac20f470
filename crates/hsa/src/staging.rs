//! Copies to and from pageable memory, which the GPU cannot touch. They go through two pinned buffers in turn, so that
//! the host works on one while the GPU works on the other.

use anyhip_device::{Extent, MemoryKind, Queue, Region, Result, Tick, Transfer};
use parking_lot::Mutex;

use crate::{memory::Pinned, queue::HsaQueue};

const BUFFER_BYTES: u64 = 1 << 20;

/// Pairs of buffers that no copy is using.
#[derive(Default)]
pub struct Staging(Mutex<Vec<Pinned>>);

/// Cuts a copy into parts that fit a buffer: some rows of a slice, or a stretch of one row.
fn parts(Transfer { to, from, extent }: Transfer) -> impl Iterator<Item = Transfer> {
    let (across, down) = (extent.width.min(BUFFER_BYTES), (BUFFER_BYTES / extent.width).max(1));
    let starts = |size: u64, step: u64| (0..size).step_by(step as usize);
    let places = (0..extent.depth).flat_map(move |z| {
        starts(extent.height, down).flat_map(move |y| starts(extent.width, across).map(move |x| (x, y, z)))
    });
    places.map(move |(x, y, z)| {
        let part = |whole: Region| Region {
            address: whole.address + z * whole.slice_pitch + y * whole.row_pitch + x,
            ..whole
        };
        let extent = Extent { width: across.min(extent.width - x), height: down.min(extent.height - y), depth: 1 };
        Transfer { to: part(to), from: part(from), extent }
    })
}

fn copy_on_host(Transfer { to, from, extent }: Transfer) {
    for (to, from) in to.rows(extent).zip(from.rows(extent)) {
        // SAFETY: the addresses in a command are valid for it, and these are the host's.
        unsafe { to.as_ptr::<u8>().copy_from(from.as_ptr(), extent.width as usize) };
    }
}

impl HsaQueue {
    /// It is complete when this returns.
    pub fn copy_pageable(&self, transfer: &Transfer) -> Result<Tick> {
        self.wait(self.submitted())?;
        // Registered memory has another address for the GPU, so only the GPU copies to or from it.
        if transfer.to.kind.is_none() && transfer.from.kind.is_none() {
            copy_on_host(*transfer);
            return Ok(self.submitted());
        }
        let idle = self.gpu.staging.0.lock().pop();
        let buffers = idle.map_or_else(|| Pinned::new(self.gpu, 2 * BUFFER_BYTES), Ok)?;
        let staged = self.stage(transfer, &buffers);
        // Even after a failure, the buffers must be out of use before another copy has them.
        let drained = self.wait(self.submitted());
        self.gpu.staging.0.lock().push(buffers);
        staged.and(drained).map(|()| self.submitted())
    }

    fn stage(&self, transfer: &Transfer, buffers: &Pinned) -> Result<()> {
        let is_upload = transfer.from.kind.is_none();
        // For each buffer, when the GPU is done with it, and what the host must then take out of it.
        let mut pending = [None; 2];
        let finish = |pending: Option<(Tick, Option<Transfer>)>| {
            pending.map_or(Ok(()), |(tick, rest)| self.wait(tick).map(|()| rest.into_iter().for_each(copy_on_host)))
        };
        for (part, which) in parts(*transfer).zip([0, 1].into_iter().cycle()) {
            finish(pending[which].take())?;
            let (address, Extent { width, height, .. }) = (buffers.address + which as u64 * BUFFER_BYTES, part.extent);
            let buffer =
                Region { address, row_pitch: width, slice_pitch: width * height, kind: Some(MemoryKind::Pinned) };
            let (into, out_of) = (Transfer { to: buffer, ..part }, Transfer { from: buffer, ..part });
            if is_upload {
                copy_on_host(into);
            }
            self.copy(if is_upload { &out_of } else { &into })?;
            pending[which] = Some((self.mark(None)?, (!is_upload).then_some(out_of)));
        }
        pending.into_iter().try_for_each(finish)
    }
}
