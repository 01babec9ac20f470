//! Waiting on and writing words of memory in stream order.

use anyhip_runtime::stream::{Action, Condition, ValueBatch, ValueOperation};
use anyhip_runtime::work::Work;

use super::prelude::*;

pub const POLLED: &str = "done by a host thread, which polls";
const INCREMENT: u32 = 0x1000;
const DECREMENT: u32 = 0x1001;
const MOST_OPERATIONS: u32 = 256;

/// `hipStreamBatchMemOpParams`: the operation, the address, the value and the flags, each in a word of its own.
pub type Operation = [u64; 6];

fn wait(address: Address, bytes: u64, value: u64, flags: u32, mask: u64) -> Result<ValueOperation> {
    let conditions = [Condition::AtLeast, Condition::Equal, Condition::AnyOf, Condition::Neither];
    let &condition = conditions.get(flags as usize).map_or_else(|| unknown("condition", flags), Ok)?;
    Ok(ValueOperation { address, bytes, value, action: Action::Wait(condition, mask) })
}

/// AMD's runtime ignores the other flags.
fn write(address: Address, bytes: u64, value: u64, flags: u32) -> ValueOperation {
    let (action, value) = match flags {
        INCREMENT => (Action::Add, value),
        DECREMENT => (Action::Add, value.wrapping_neg()),
        _ => (Action::Write, value),
    };
    ValueOperation { address, bytes, value, action }
}

pub fn batch(context: Address, operations: In<Operation>, count: u32, flags: u32) -> Result<Work<'static>> {
    check_flags(flags, 0)?;
    require!((1..=MOST_OPERATIONS).contains(&count), InvalidValue, "a batch has 1 to {MOST_OPERATIONS} operations");
    let given = operations.slice(count.into())?;
    let read = |&[kind, address, value, flags, ..]: &Operation| match kind as u32 {
        1 => Some(wait(Address(address), 4, (value as u32).into(), flags as u32, u64::MAX)),
        2 => Some(Ok(write(Address(address), 4, value, flags as u32))),
        4 => Some(wait(Address(address), 8, value, flags as u32, u64::MAX)),
        5 => Some(Ok(write(Address(address), 8, value, flags as u32))),
        // A flush and a barrier: each operation is complete before the next already.
        3 | 6 => None,
        other => Some(unknown("operation on memory", other)),
    };
    let mut batch = ValueBatch::new(given.iter().filter_map(read).collect::<Result<_>>()?)?;
    batch.given = (context, given.into());
    Ok(Work::Values(batch))
}

fn enqueue(call: Call, operation: ValueOperation, stream: Handle<Stream>) -> Result<()> {
    call.enqueue(Work::Values(ValueBatch::new(vec![operation])?), stream)
}

exports!(
    #[export(hipStreamWaitValue32, 4.4, limited(POLLED))]
    fn wait_32(call: Call, stream: Handle<Stream>, address: Address, value: u32, flags: u32, mask: u32) -> Result<()> {
        enqueue(call, wait(address, 4, value.into(), flags, mask.into())?, stream)
    }

    #[export(hipStreamWaitValue64, 4.4, limited(POLLED))]
    fn wait_64(call: Call, stream: Handle<Stream>, address: Address, value: u64, flags: u32, mask: u64) -> Result<()> {
        enqueue(call, wait(address, 8, value, flags, mask)?, stream)
    }

    #[export(hipStreamWriteValue32, 4.4)]
    fn write_32(call: Call, stream: Handle<Stream>, address: Address, value: u32, flags: u32) -> Result<()> {
        enqueue(call, write(address, 4, value.into(), flags), stream)
    }

    #[export(hipStreamWriteValue64, 4.4)]
    fn write_64(call: Call, stream: Handle<Stream>, address: Address, value: u64, flags: u32) -> Result<()> {
        enqueue(call, write(address, 8, value, flags), stream)
    }

    #[export(hipStreamBatchMemOp, 6.4, limited(POLLED))]
    fn run_batch(call: Call, stream: Handle<Stream>, count: u32, operations: In<Operation>, flags: u32) -> Result<()> {
        call.enqueue(batch(Address::NULL, operations, count, flags)?, stream)
    }
);
