//! Virtual memory management: the program reserves addresses, creates memory, and maps one to the other.

use std::collections::BTreeMap;
use std::os::fd::{OwnedFd, RawFd};
use std::sync::Arc;

use anyhip_device::{Access, Address, Claim, MemoryKind, Pages};
use parking_lot::{Mutex, RwLock};

use super::{Allocation, Backing, Listed, Origin};
use crate::handle::object;
use crate::{Device, Handle, Result, Status, ensure, limits, require};

/// Memory with no address. Its handle is valid while the program holds it or has it mapped.
pub struct Physical {
    device: &'static Device,
    pages: Box<dyn Pages>,
    exportable: bool,
    /// The program's allocation type and flags, which are only kept.
    pub given: [u32; 2],
    users: Mutex<Users>,
}

object!(Physical, "allocation handle", InvalidValue);

struct Users {
    holders: u64,
    mappings: u64,
}

/// The fields are dropped in order: the addresses are forgotten, then unmapped, and then the memory may go.
struct Mapping {
    listed: Listed,
    _claim: Claim,
    memory: Use,
    access: Vec<(&'static Device, Access)>,
}

/// A mapping's hold on its memory.
struct Use(Handle<Physical>, Arc<Physical>);

struct Reserved {
    bytes: u64,
    mappings: BTreeMap<Address, Mapping>,
    _claim: Claim,
}

/// Nothing waits for a stream under this lock.
static RESERVED: RwLock<BTreeMap<Address, Reserved>> = RwLock::new(BTreeMap::new());

fn invalid(error: anyhip_device::Error) -> crate::Error {
    Status::InvalidValue.because(error)
}

fn check_pages(device: &Device, address: Address, bytes: u64) -> Result<()> {
    let page = device.paging()?.page_bytes();
    require!(bytes != 0 && bytes.is_multiple_of(page), InvalidValue, "the size {bytes} is no multiple of {page}");
    require!(address.0.is_multiple_of(page), InvalidValue, "the address {address} is no multiple of {page}");
    Ok(())
}

impl Physical {
    pub fn create(device: &'static Device, bytes: u64, exportable: bool, given: [u32; 2]) -> Result<Handle<Self>> {
        check_pages(device, Address::NULL, bytes)?;
        ensure(bytes <= device.description().memory_bytes, Status::OutOfMemory)?;
        let pages = super::reclaiming(|| Ok(device.paging()?.create_pages(bytes, exportable)?))?;
        Ok(Self::list(device, pages, exportable, given))
    }

    pub fn import(device: &'static Device, descriptor: RawFd, given: [u32; 2]) -> Result<Handle<Self>> {
        let pages = device.paging()?.import_pages(descriptor).map_err(|error| {
            Status::InvalidValue.because(format_args!("descriptor {descriptor} is not exported memory: {error}"))
        })?;
        Ok(Self::list(device, pages, true, given))
    }

    fn list(device: &'static Device, pages: Box<dyn Pages>, exportable: bool, given: [u32; 2]) -> Handle<Self> {
        device.activate();
        let users = Mutex::new(Users { holders: 1, mappings: 0 });
        Handle::new(Arc::new(Self { device, pages, exportable, given, users }))
    }

    pub fn device(&self) -> &'static Device {
        self.device
    }

    pub fn is_exportable(&self) -> bool {
        self.exportable
    }

    pub fn export(&self) -> Result<OwnedFd> {
        require!(self.exportable, InvalidValue, "the memory was not created for export");
        self.pages.export().map_err(invalid)
    }

    /// The memory that is mapped at an address, to be released once more.
    pub fn retain(address: Address) -> Result<Handle<Self>> {
        with_mapping(address, |Mapping { memory: Use(handle, memory), .. }| {
            memory.users.lock().holders += 1;
            *handle
        })
    }

    pub fn release(handle: Handle<Self>) -> Result<()> {
        let memory = handle.get()?;
        let mut users = memory.users.lock();
        require!(users.holders > 0, InvalidValue, "the allocation handle {handle:?} is released already");
        users.holders -= 1;
        users.end_if_none(handle);
        Ok(())
    }
}

impl Users {
    /// The caller holds the memory, so it is not freed under the lock.
    fn end_if_none(&self, handle: Handle<Physical>) {
        if self.holders + self.mappings == 0 {
            let _ = handle.remove();
        }
    }
}

impl Use {
    fn new(handle: Handle<Physical>) -> Result<Self> {
        let memory = handle.get()?;
        memory.users.lock().mappings += 1;
        Ok(Self(handle, memory))
    }
}

impl Drop for Use {
    fn drop(&mut self) {
        let mut users = self.1.users.lock();
        users.mappings -= 1;
        users.end_if_none(self.0);
    }
}

impl Mapping {
    fn range(&self) -> (Address, u64) {
        (self.listed.allocation().base, self.listed.allocation().bytes)
    }

    fn end(&self) -> Address {
        self.range().0 + self.range().1
    }

    fn owner(&self) -> &'static Device {
        self.memory.1.device
    }

    fn most_access(&self) -> Access {
        self.access.iter().map(|&(_, access)| access).max().unwrap_or_default()
    }

    fn access_of(&self, device: &Device) -> Access {
        self.access.iter().find(|(user, _)| *user == device).map_or(Access::None, |&(_, access)| access)
    }

    fn grant(&mut self, device: &'static Device, access: Access) -> Result<()> {
        let (owner, (address, bytes)) = (self.owner(), self.range());
        if access == self.access_of(device) {
            return Ok(());
        }
        let (user, lender) = (device.ordinal(), owner.ordinal());
        require!(
            device == owner || device.can_reach(owner),
            InvalidValue,
            "device {user} cannot reach device {lender}"
        );
        let others = self.access.iter().filter(|(user, _)| *user != device).copied();
        let granted: Vec<_> = others.chain([(device, access)]).collect();
        let sharing_its_table = granted.iter().filter(|_| device.description().shares_host_memory);
        let in_table = sharing_its_table.map(|&(_, access)| access).fold(access, Access::max);
        device.paging()?.set_access(address, bytes, in_table).map_err(invalid)?;
        self.access = granted;
        Ok(())
    }
}

impl Reserved {
    fn overlapping(&self, address: Address, bytes: u64) -> impl Iterator<Item = &Mapping> {
        let downwards = self.mappings.range(..address + bytes).rev().map(|(_, mapping)| mapping);
        downwards.take_while(move |mapping| mapping.end() > address)
    }

    /// The mappings that hold every byte of a range, the highest first.
    fn covering(&self, address: Address, bytes: u64) -> Result<Vec<&Mapping>> {
        let found: Vec<_> = self.overlapping(address, bytes).collect();
        let down_to = |end, mapping: &&Mapping| (mapping.end() >= end).then_some(mapping.range().0);
        let covered = found.iter().try_fold(address + bytes, down_to).is_some_and(|start| start <= address);
        require!(covered, InvalidValue, "not all of the {bytes} bytes at {address} are mapped");
        Ok(found)
    }

    /// The mappings that make up a range exactly.
    fn making_up(&self, address: Address, bytes: u64) -> Result<Vec<&Mapping>> {
        let found = self.covering(address, bytes)?;
        let whole = bytes != 0 && found.iter().map(|mapping| mapping.range().1).sum::<u64>() == bytes;
        require!(whole, InvalidValue, "the {bytes} bytes at {address} are not whole mappings");
        Ok(found)
    }
}

/// The start of the reservation that holds a range.
fn reservation(all: &BTreeMap<Address, Reserved>, address: Address, bytes: u64) -> Result<Address> {
    let holds = |&(&base, found): &(&Address, &Reserved)| (address - base).saturating_add(bytes.max(1)) <= found.bytes;
    let found = all.range(..=address).next_back().filter(holds).map(|(&base, _)| base);
    found.ok_or_else(|| Status::InvalidValue.because(format_args!("no reservation holds {bytes} bytes at {address}")))
}

fn inspect<T>(address: Address, bytes: u64, look: impl FnOnce(&Reserved) -> Result<T>) -> Result<T> {
    let all = RESERVED.read();
    look(&all[&reservation(&all, address, bytes)?])
}

fn change<T>(address: Address, bytes: u64, action: impl FnOnce(&mut Reserved) -> Result<T>) -> Result<T> {
    let mut all = RESERVED.write();
    let base = reservation(&all, address, bytes)?;
    action(all.get_mut(&base).expect("it was found under this lock"))
}

fn with_mapping<T>(address: Address, look: impl FnOnce(&Mapping) -> T) -> Result<T> {
    inspect(address, 1, |reserved| Ok(look(reserved.covering(address, 1)?[0])))
}

/// Any device's memory can be mapped to the addresses. An alignment of zero asks for none.
pub fn reserve(device: &'static Device, bytes: u64, alignment: u64, hint: Address) -> Result<Address> {
    check_pages(device, Address::NULL, bytes)?;
    require!(alignment.count_ones() <= 1, InvalidValue, "the alignment {alignment} is no power of two");
    ensure(bytes.max(alignment) < limits::ALLOCATION_BYTES, Status::OutOfMemory)?;
    // A GPU's driver maps only what it has reserved itself, and the host maps anywhere.
    let paging = device.host_memory_provider().paging().or_else(|_| device.paging())?;
    let page = paging.page_bytes();
    let claim = paging.reserve(bytes.next_multiple_of(page), alignment.max(page), Address(hint.0 / page * page))?;
    let address = claim.address();
    RESERVED.write().insert(address, Reserved { bytes, mappings: BTreeMap::new(), _claim: claim });
    Ok(address)
}

pub fn free_reserved(address: Address) -> Result<()> {
    let mut all = RESERVED.write();
    let reserved = all.get(&address);
    require!(reserved.is_some(), InvalidValue, "{address} is not the start of a reservation");
    require!(reserved.is_some_and(|it| it.mappings.is_empty()), InvalidValue, "memory is still mapped in {address}");
    all.remove(&address);
    Ok(())
}

/// No device may use the memory until it is given access.
pub fn map(address: Address, bytes: u64, handle: Handle<Physical>) -> Result<()> {
    let memory = Use::new(handle)?;
    let device = memory.1.device;
    check_pages(device, address, bytes)?;
    change(address, bytes, |reserved| {
        let free = reserved.overlapping(address, bytes).next().is_none();
        require!(free, InvalidValue, "some of the {bytes} bytes at {address} are mapped already");
        let claim = memory.1.pages.map(address, bytes).map_err(invalid)?;
        let allocation = Allocation::new(address, bytes, MemoryKind::Device, device, Origin::Mapped);
        let listed = Listed::new(allocation, Backing::Borrowed);
        reserved.mappings.insert(address, Mapping { listed, _claim: claim, memory, access: Vec::new() });
        Ok(())
    })
}

/// Waits for the devices that may be using the mappings of a range that `matter`, and gives how that went.
fn wait_for_users(address: Address, bytes: u64, matters: impl Fn(&Mapping) -> bool) -> Result<Result<()>> {
    let mut users: Vec<_> = inspect(address, bytes, |reserved| {
        let mappings = reserved.making_up(address, bytes)?.into_iter().filter(|mapping| matters(mapping));
        Ok(mappings.flat_map(|it| it.access.iter().map(|&(user, _)| user).chain([it.owner()])).collect())
    })?;
    users.dedup();
    Ok(users.into_iter().map(Device::wait_for_streams).fold(Ok(()), Result::and))
}

/// Unmaps one or more whole mappings, even if a device has faulted.
pub fn unmap(address: Address, bytes: u64) -> Result<()> {
    let finished = wait_for_users(address, bytes, |mapping| mapping.most_access() != Access::None)?;
    change(address, bytes, |reserved| {
        reserved.making_up(address, bytes)?;
        reserved.mappings.extract_if(address..address + bytes, |_, _| true).for_each(drop);
        Ok(())
    })?;
    finished
}

/// Work that is queued finishes before it loses a right.
pub fn set_access(address: Address, bytes: u64, device: &'static Device, access: Access) -> Result<()> {
    wait_for_users(address, bytes, |mapping| mapping.access_of(device) > access)??;
    change(address, bytes, |reserved| {
        reserved.making_up(address, bytes)?;
        reserved.mappings.range_mut(address..address + bytes).try_for_each(|(_, mapping)| mapping.grant(device, access))
    })
}

pub fn access(address: Address, device: &Device) -> Result<Access> {
    with_mapping(address, |mapping| mapping.access_of(device))
}

pub(super) fn is_reserved(address: Address) -> bool {
    let all = RESERVED.read();
    all.range(..=address).next_back().is_some_and(|(&base, reserved)| address - base < reserved.bytes)
}

/// A copy or a fill may run across mappings that touch, if they are of one back end and allow it.
pub(super) fn check_use(address: Address, bytes: u64, needed: Access) -> Result<()> {
    inspect(address, bytes, |reserved| {
        let mappings = reserved.covering(address, bytes)?;
        let allowed = mappings.iter().all(|mapping| mapping.most_access() >= needed);
        require!(allowed, InvalidValue, "hipMemSetAccess has not allowed this use of the {bytes} bytes at {address}");
        let alike = mappings.iter().all(|mapping| mapping.owner().shares_backend_with(mappings[0].owner()));
        require!(alike, InvalidValue, "the {bytes} bytes at {address} are memory of two back ends");
        Ok(())
    })
}
