//! Waiting on and writing words of memory in stream order. A host call does it, through copies on another stream, so it
//! works for any memory and any back end.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use anyhip_device::{Address, HostCall};
use parking_lot::Mutex;

use super::Completion;
use crate::memory::{self, Copy, Direction};
use crate::{Result, Status, require};

const FIRST_PAUSE: Duration = Duration::from_micros(2);
const LONGEST_PAUSE: Duration = Duration::from_micros(500);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    AtLeast,
    Equal,
    /// The word and the value have a bit in common.
    AnyOf,
    /// Some bit is in neither the word nor the value.
    Neither,
}

#[derive(Clone, Copy, Debug)]
pub struct ValueOperation {
    pub address: Address,
    /// 4 or 8.
    pub bytes: u64,
    pub value: u64,
    pub action: Action,
}

#[derive(Clone, Copy, Debug)]
pub enum Action {
    Write,
    Add,
    /// For a condition on the bits of a mask.
    Wait(Condition, u64),
}

/// Operations that are done one after another.
#[derive(Clone)]
pub struct ValueBatch {
    /// The context and the operations as the program gave them, for it to read back.
    pub given: (Address, Arc<[[u64; 6]]>),
    pub(crate) call: HostCall,
}

impl ValueBatch {
    pub fn new(operations: Vec<ValueOperation>) -> Result<Self> {
        for &ValueOperation { address, bytes, .. } in &operations {
            let known = memory::find(address).is_some_and(|memory| memory.holds(address, bytes));
            require!(
                known && address.0.is_multiple_of(bytes),
                InvalidValue,
                "{address} is no aligned word of HIP's memory"
            );
        }
        // Only a fault or memory that has been freed can fail an operation, and then waiting on would be for ever.
        let call = Arc::new(move || drop(operations.iter().try_for_each(ValueOperation::perform)));
        Ok(Self { given: (Address::NULL, Arc::new([])), call })
    }
}

impl ValueOperation {
    fn perform(&self) -> Result<()> {
        let word = AtomicU64::new(self.value);
        let copy = |to, from| {
            let stream = memory::find(self.address).ok_or(Status::InvalidValue)?.provider().setup_stream()?;
            stream.execute(&Copy::linear(to, from, self.bytes, Direction::Inferred)?.into(), Completion::Sync)
        };
        let local = Address::of(word.as_ptr());
        let (condition, mask) = match self.action {
            Action::Write => return copy(self.address, local),
            Action::Add => {
                static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
                let _alone = ONE_AT_A_TIME.lock();
                copy(local, self.address)?;
                word.fetch_add(self.value, SeqCst);
                return copy(self.address, local);
            }
            Action::Wait(condition, mask) => (condition, mask),
        };
        let mask = mask & u64::MAX >> (64 - 8 * self.bytes);
        let mut pause = FIRST_PAUSE;
        loop {
            copy(local, self.address)?;
            let found = word.load(SeqCst) & mask;
            if match condition {
                Condition::AtLeast => found >= self.value,
                Condition::Equal => found == self.value,
                Condition::AnyOf => found & self.value != 0,
                Condition::Neither => !(found | self.value) & mask != 0,
            } {
                return Ok(());
            }
            std::thread::sleep(pause);
            pause = LONGEST_PAUSE.min(2 * pause);
        }
    }
}
