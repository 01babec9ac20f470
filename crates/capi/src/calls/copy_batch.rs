//! ABI 7's copies: batches, and boxes between devices.

use anyhip_runtime::memory::{Copy, Direction};
use anyhip_runtime::stream::Completion;

use super::copy::kind;
use super::prelude::*;

const POINTER: u32 = 1;
const ARRAY: u32 = 2;
const SWAP_OR_INDIRECT: u32 = 0xe00;
const NO_FAILURE: u64 = u64::MAX;

/// `hipMemcpySrcAccessOrder`: a source may be read in stream order, only during the call, or at any time.
fn completion(order: u32, flags: u32) -> Result<Completion> {
    require!(flags & SWAP_OR_INDIRECT == 0, NotSupported, "no device swaps memory or copies through a table");
    match order {
        1 | 3 => Ok(Completion::Async),
        2 => Ok(Completion::Sync),
        _ => unknown("order of access to a source", order),
    }
}

/// In a batch, each attribute holds from its first element up to the next attribute's.
pub fn in_force<T: std::marker::Copy>(attributes: &[T], firsts: &[u64], element: usize) -> Option<T> {
    firsts.partition_point(|&first| first <= element as u64).checked_sub(1).map(|own| attributes[own])
}

/// Checks every copy before it starts any.
fn enqueue_all(
    call: Call,
    copies: impl ExactSizeIterator<Item = Result<(Copy, Completion)>>,
    failed: Out<u64>,
    stream: Handle<Stream>,
) -> Result<()> {
    failed.set_if_wanted(NO_FAILURE);
    require!(copies.len() != 0, InvalidValue, "the batch is empty");
    let checked = (0..).zip(copies).map(|(index, copy)| copy.inspect_err(|_| failed.set_if_wanted(index)));
    let (stream, checked) = (call.stream(stream)?, checked.collect::<Result<Vec<_>>>()?);
    checked.into_iter().try_for_each(|(copy, completion)| stream.enqueue(&copy.into(), completion))
}

fn between(from: PeerEnd, to: PeerEnd, extent: hipExtent) -> hipMemcpy3DParms {
    hipMemcpy3DParms {
        srcArray: from.array,
        srcPos: from.position,
        srcPtr: from.memory,
        dstArray: to.array,
        dstPos: to.position,
        dstPtr: to.memory,
        extent,
        kind: kind(Direction::Inferred),
    }
}

fn between_peers(call: Call, copy: In<hipMemcpy3DPeerParms>) -> Result<Copy> {
    let hipMemcpy3DPeerParms { from, to, extent } = copy.get()?;
    call.device(from.device).and(call.device(to.device))?;
    between(from, to, extent).to_copy()
}

impl hipMemcpy3DBatchOp {
    fn to_copy(self) -> Result<Copy> {
        let end = |hipMemcpy3DOperand { r#type, memory, numbers: [x, y, z] }, unit: u64| {
            let none = PeerEnd { array: Handle::NULL, position: <_>::default(), memory: <_>::default(), device: 0 };
            // Zero stands for the size of the copy itself.
            let (width, rows) =
                (if x == 0 { self.extent.width } else { x }, if y == 0 { self.extent.height } else { y });
            let pitched = hipPitchedPtr { ptr: memory, pitch: width.saturating_mul(unit), xsize: width, ysize: rows };
            match r#type {
                POINTER => Ok(PeerEnd { memory: pitched, ..none }),
                ARRAY => Ok(PeerEnd { array: Handle::from_bits(memory.0), position: hipPos { x, y, z }, ..none }),
                other => unknown("type of operand", other),
            }
        };
        let counting = |unit| -> Result<_> { Ok(between(end(self.src, unit)?, end(self.dst, unit)?, self.extent)) };
        counting(counting(1)?.unit()?)?.to_copy()
    }
}

exports!(
    #[export(hipMemcpy3DPeer, 7.1, synchronous)]
    fn peer_copy(call: Call, copy: In<hipMemcpy3DPeerParms>) -> Result<()> {
        call.perform(between_peers(call, copy)?)
    }

    #[export(hipMemcpy3DPeerAsync, 7.1)]
    fn peer_copy_async(call: Call, copy: In<hipMemcpy3DPeerParms>, stream: Handle<Stream>) -> Result<()> {
        call.enqueue(between_peers(call, copy)?, stream)
    }

    #[export(hipMemcpyBatchAsync, 7.1)]
    fn linear_batch(
        call: Call,
        to: In<Address>,
        from: In<Address>,
        bytes: In<u64>,
        count: u64,
        attributes: In<hipMemcpyAttributes>,
        firsts: In<u64>,
        attribute_count: u64,
        failed: Out<u64>,
        stream: Handle<Stream>,
    ) -> Result<()> {
        let (to, from, bytes) = (to.slice(count)?, from.slice(count)?, bytes.slice(count)?);
        let (attributes, firsts) = (attributes.slice(attribute_count)?, firsts.slice(attribute_count)?);
        let copies = (0..to.len()).map(|index| {
            let own = in_force(attributes, firsts, index);
            let completion = own.map_or(Ok(Completion::Async), |own| completion(own.srcAccessOrder, own.flags))?;
            Ok((Copy::linear(to[index], from[index], bytes[index], Direction::Inferred)?, completion))
        });
        enqueue_all(call, copies, failed, stream)
    }

    #[export(hipMemcpy3DBatchAsync, 7.1)]
    fn box_batch(
        call: Call,
        count: u64,
        copies: In<hipMemcpy3DBatchOp>,
        failed: Out<u64>,
        flags: u64,
        stream: Handle<Stream>,
    ) -> Result<()> {
        check_flags(flags, 0)?;
        let copies =
            copies.slice(count)?.iter().map(|copy| Ok((copy.to_copy()?, completion(copy.srcAccessOrder, copy.flags)?)));
        enqueue_all(call, copies, failed, stream)
    }
);
