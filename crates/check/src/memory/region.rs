//! A range of addresses that kernels may use, or once could.

use std::{
    io,
    ops::Range,
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use anyhip_device::MemoryKind;

use super::{pages::Alias, written::Written};
use crate::{race::Shadow, report::Stack};

/// Who made an allocation.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Owner {
    /// By a call such as `hipMalloc`. It has pages of its own, and must be freed.
    Program,
    /// A graph, which frees it in its own time.
    Graph,
    /// Memory that was there before: registered, mapped, or another process's.
    Borrowed,
    /// A module's image or variable, or what a kernel allocated.
    Module,
    /// The runtime, for its own traffic with kernels.
    Runtime,
}

#[derive(Clone, Copy)]
pub struct Allocation {
    pub base: u64,
    pub bytes: u64,
    pub kind: MemoryKind,
    pub owner: Owner,
    pub device: u32,
}

impl Allocation {
    pub(crate) fn addresses(&self) -> Range<u64> {
        self.base..self.base + self.bytes
    }
}

/// What is kept of an allocation after it is freed.
#[derive(Clone)]
pub struct History {
    pub allocation: Allocation,
    pub made: Stack,
    pub freed: Option<Stack>,
}

pub struct Region {
    pub history: History,
    /// Only for memory that the host cannot write by itself.
    pub written: Option<Written>,
    alias: Option<Alias>,
    /// Another process may use it, so it is found only at its public address.
    is_shared: AtomicBool,
    shadow: OnceLock<Option<Shadow>>,
}

impl Region {
    /// # Safety
    /// Device memory of the program or a graph has pages of its own, whose contents may be dropped.
    pub unsafe fn new(allocation: Allocation, made: Stack) -> io::Result<Self> {
        let Allocation { base, bytes, kind, owner, .. } = allocation;
        let is_private = kind == MemoryKind::Device && matches!(owner, Owner::Program | Owner::Graph);
        let written = is_private.then(|| Written::none_of(bytes)).transpose()?;
        // SAFETY: the caller gives the pages up.
        let alias = is_private.then(|| unsafe { Alias::hide(base, bytes as usize) }).transpose()?;
        Ok(Self { written, alias, ..Self::plain(allocation, made) })
    }

    /// Only its bounds and races are checked.
    pub fn plain(allocation: Allocation, made: Stack) -> Self {
        let history = History { allocation, made, freed: None };
        Self { history, written: None, alias: None, is_shared: AtomicBool::new(false), shadow: OnceLock::new() }
    }

    #[inline(always)]
    pub fn allocation(&self) -> &Allocation {
        &self.history.allocation
    }

    #[inline(always)]
    pub fn holds(&self, address: u64, bytes: u64) -> bool {
        let offset = address.wrapping_sub(self.allocation().base);
        offset < self.allocation().bytes && bytes <= self.allocation().bytes - offset
    }

    /// Where the byte at a public address is to be found.
    #[inline(always)]
    pub fn locate(&self, address: u64) -> u64 {
        address.wrapping_add(self.alias.as_ref().filter(|_| !self.is_shared.load(Relaxed)).map_or(0, Alias::distance))
    }

    /// `None` for the runtime's own pinned memory, which the host uses while kernels run.
    #[inline(always)]
    pub fn shadow(&self) -> Option<&Shadow> {
        let allocation = self.allocation();
        let is_the_hosts = allocation.owner == Owner::Runtime && allocation.kind != MemoryKind::Device;
        let create = || (!is_the_hosts).then(|| Shadow::new(&allocation.addresses()).ok())?;
        self.shadow.get_or_init(create).as_ref()
    }

    /// In the runtime's memory only signals matter, such as those of a grid barrier.
    pub fn has_races(&self) -> bool {
        self.allocation().owner != Owner::Runtime
    }

    /// Lets the host use it, after which nothing is known of what is written. Gives whether it was hidden.
    ///
    /// # Safety
    /// It has not been freed.
    pub unsafe fn reveal(&self, to_share: bool) -> bool {
        self.written.as_ref().inspect(|written| written.add_all());
        // SAFETY: the contract is the same.
        let was_hidden =
            !self.is_shared.load(Relaxed) && self.alias.as_ref().is_some_and(|alias| unsafe { alias.reveal() });
        self.is_shared.fetch_or(to_share, Relaxed);
        was_hidden
    }
}
