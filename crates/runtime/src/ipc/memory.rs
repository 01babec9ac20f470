//! Device memory in two processes.
//!
//! Memory is shared by the page, so only a block that has its pages to itself is exported. What lies past its end is
//! cleared first, and its pages never serve another allocation.

use std::sync::Arc;

use anyhip_device::{Address, Backend, Claim, MemoryKind, SharedFile};
use parking_lot::Mutex;

use super::{Ticket, system};
use crate::memory::{self, Allocation, Backing, Origin, table};
use crate::{Device, Result, Runtime, Status, require};

const PURPOSE: &str = "memory";

/// Keeps two threads from exporting or opening the same memory twice.
static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

/// What a block has once it is shared.
pub struct Export {
    file: SharedFile,
    _claim: Claim,
}

/// The handle for an allocation, and for a place in it.
pub fn export_memory(address: Address) -> Result<Ticket> {
    let _alone = ONE_AT_A_TIME.lock();
    let allocation =
        table::hold(address, |found| found.origin == Origin::Allocated && found.kind == MemoryKind::Device);
    let allocation = allocation.ok_or_else(|| {
        Status::InvalidValue.because(format_args!("{address} is not device memory that this process has allocated"))
    })?;
    let export = share(&allocation);
    memory::let_go(&allocation)?;
    let (Allocation { base, bytes, .. }, owner) = (allocation, allocation.device.description());
    Ok(Ticket::new(&export?.file, [bytes, address - base, owner.backend as u64, owner.unique_id, base.0]))
}

fn share(allocation: &Allocation) -> Result<Arc<Export>> {
    let &Allocation { base, bytes, device, .. } = allocation;
    let paging = device.paging()?;
    let (own_pages, export) = table::with_block(allocation, |block| (block.own_pages(), block.export.clone()))?;
    if let Some(export) = export {
        return Ok(export);
    }
    let Some(page_bytes) = own_pages else {
        return Err(Status::InvalidValue.because(format_args!(
            "the {bytes} bytes at {base} share a page with other allocations; allocate a multiple of {} bytes",
            paging.page_bytes()
        )));
    };
    anyhip_check::checker().inspect(|checker| checker.exporting(base));
    memory::clear(device, MemoryKind::Device, base + bytes, page_bytes - bytes)?;
    let file = SharedFile::create(PURPOSE).map_err(system)?;
    let export = Arc::new(Export { _claim: paging.share(base, page_bytes, &file)?, file });
    table::with_block(allocation, |block| block.export.insert(export).clone())
}

/// Opening the same memory again gives the same address, and needs a close of its own.
pub fn open_memory(ticket: &Ticket, device: &'static Device) -> Result<Address> {
    ticket.refuse_own()?;
    let [bytes, offset, backend, unique_id, _] = ticket.details;
    require!(offset < bytes, InvalidValue, "the handle is damaged");
    let _alone = ONE_AT_A_TIME.lock();
    if let Some(open) = table::hold_import(ticket.key) {
        return Ok(open.base + offset);
    }
    let (file, device) = (ticket.open(PURPOSE, Status::InvalidDevicePointer)?, user(device, backend, unique_id)?);
    let claim = device.paging()?.attach(&file, bytes).map_err(|error| Status::InvalidDevicePointer.because(error))?;
    let allocation = Allocation::new(claim.address(), bytes, MemoryKind::Device, device, Origin::Imported);
    table::insert(allocation, Backing::Import { key: ticket.key, _claim: claim });
    Ok(allocation.base + offset)
}

/// The device that asks, unless the memory is of another back end.
fn user(asking: &'static Device, backend: u64, unique_id: u64) -> Result<&'static Device> {
    let owner = Runtime::get().devices().iter().filter(|device| device.description().unique_id == unique_id);
    let suits = |device: &&Device| device.description().backend as u64 == backend;
    [asking].into_iter().chain(owner).chain(Runtime::get().devices()).find(suits).ok_or_else(|| {
        let name = Backend::ALL.into_iter().find(|&known| known as u64 == backend).map_or("unknown", Backend::name);
        Status::InvalidDevicePointer
            .because(format_args!("the memory is on a {name} device, and this process has none"))
    })
}

/// A pool may also import what its own process has exported. That is the same memory, to be freed once more.
pub fn import_into_pool(ticket: &Ticket, device: &'static Device) -> Result<Address> {
    if !ticket.is_own()? {
        return open_memory(ticket, device);
    }
    let [bytes, offset, _, _, base] = ticket.details;
    ticket.open(PURPOSE, Status::InvalidValue)?;
    let held = table::hold(Address(base), |found| (found.base.0, found.bytes) == (base, bytes));
    held.map(|it| it.base + offset).ok_or_else(|| Status::InvalidValue.because("the exported memory has been freed"))
}

/// Any address within the memory will do.
pub fn close_memory(address: Address) -> Result<()> {
    let opened = memory::find(address).is_some_and(|found| found.origin == Origin::Imported);
    require!(opened, InvalidValue, "{address} is not memory that hipIpcOpenMemHandle has opened");
    memory::free(address)
}
