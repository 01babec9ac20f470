//! Signals that are 1 until something has happened, and then 0.
//!
//! Barrier packets and DMA engines can only wait for zero, so a signal stands for one point in a queue. It is not used
//! again while anything holds it, since a waiter that has not yet looked would miss the zero.

use std::{ptr, sync::Arc};

use anyhip_device::Result;
use anyhip_hsa_abi::{self as abi, Condition, WaitState};
use parking_lot::Mutex;

use crate::machine::Machine;

const MOST_IDLE: usize = 1024;

#[derive(Default)]
pub struct IdleSignals(Mutex<Vec<abi::Signal>>);

pub struct Signal {
    machine: &'static Machine,
    handle: abi::Signal,
}

impl Signal {
    pub fn new(machine: &'static Machine) -> Result<Arc<Self>> {
        let idle = machine.signals.0.lock().pop();
        // SAFETY: with no consumers named, any agent may wait for it.
        let handle = idle.map_or_else(|| unsafe { fetch!(machine.rocr, hsa_signal_create(0, 0, ptr::null())) }, Ok)?;
        Ok(Arc::new(Self { machine, handle }))
    }

    pub fn handle(&self) -> abi::Signal {
        self.handle
    }

    /// Nothing else holds it.
    pub fn arm(&self) {
        // SAFETY: here and below, the handle is valid for as long as `self` is.
        unsafe { (self.machine.rocr.hsa_signal_silent_store_relaxed)(self.handle, 1) }
    }

    pub fn set(&self) {
        // SAFETY: as above.
        unsafe { (self.machine.rocr.hsa_signal_store_screlease)(self.handle, 0) }
    }

    pub fn is_set(&self) -> bool {
        // SAFETY: as above.
        unsafe { (self.machine.rocr.hsa_signal_load_scacquire)(self.handle) < 1 }
    }

    /// ROCr spins briefly and then sleeps. It may return early.
    pub fn wait(&self) {
        let wait = self.machine.rocr.hsa_signal_wait_scacquire;
        // SAFETY: as above.
        while unsafe { wait(self.handle, Condition::LT, 1, u64::MAX, WaitState::BLOCKED) } >= 1 {}
    }
}

impl Drop for Signal {
    fn drop(&mut self) {
        let mut idle = self.machine.signals.0.lock();
        if idle.len() < MOST_IDLE {
            return idle.push(self.handle);
        }
        drop(idle);
        // SAFETY: nothing waits for it.
        unsafe { release!(self.machine.rocr, hsa_signal_destroy(self.handle)) }
    }
}
