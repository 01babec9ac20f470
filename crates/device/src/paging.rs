//! Memory by the page: addresses apart from what lies behind them, and pages that two processes share.

use std::os::fd::{OwnedFd, RawFd};

use crate::{Address, Result, SharedFile};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    #[default]
    None,
    Read,
    ReadWrite,
}

/// A range of addresses that is reserved, mapped or shared until this is dropped. No queued command uses it by then.
pub struct Claim {
    address: Address,
    release: Option<Box<dyn FnOnce() + Send + Sync>>,
}

impl Claim {
    pub fn new(address: Address, release: impl FnOnce() + Send + Sync + 'static) -> Self {
        Self { address, release: Some(Box::new(release)) }
    }

    pub fn address(&self) -> Address {
        self.address
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if let Some(release) = self.release.take() {
            release();
        }
    }
}

/// A device's page tables. Every address and size here is a multiple of [`Paging::page_bytes`].
pub trait Paging {
    /// A power of two, from 4 KiB to 2 MiB. The runtime allocates device memory in whole pages.
    fn page_bytes(&self) -> u64;

    /// Takes addresses that neither the host nor any device uses, at `hint` if it can.
    fn reserve(&self, bytes: u64, alignment: u64, hint: Address) -> Result<Claim>;

    fn create_pages(&self, bytes: u64, exportable: bool) -> Result<Box<dyn Pages>>;

    /// Takes what [`Pages::export`] gave in any process. The descriptor stays the program's.
    fn import_pages(&self, descriptor: RawFd) -> Result<Box<dyn Pages>>;

    /// Says what this device may do with one whole mapping, of its own pages or of a peer's. Devices that share the
    /// host's memory have one page table, and are given the most that any of them may do.
    fn set_access(&self, address: Address, bytes: u64, access: Access) -> Result<()>;

    /// Puts in `file` what another process needs to [attach](Self::attach) allocated device memory, which kernels may
    /// be using. With pages of 2 MiB the range is a whole allocation, and is freed right after the claim. A part of an
    /// allocation is this process's alone again after the claim, with its contents lost.
    fn share(&self, address: Address, bytes: u64, file: &SharedFile) -> Result<Claim>;

    /// Maps what another process has shared, for this device and its peers.
    fn attach(&self, file: &SharedFile, bytes: u64) -> Result<Claim>;
}

/// Device memory with no address. It outlives its mappings.
pub trait Pages: Send + Sync {
    /// Puts its start at reserved addresses that are not mapped, with no access for any device.
    fn map(&self, address: Address, bytes: u64) -> Result<Claim>;

    /// A new descriptor, of pages that are exportable or imported.
    fn export(&self) -> Result<OwnedFd>;
}
