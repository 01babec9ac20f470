//! Virtual memory, and memory that is shared with other processes. The CPU device does the mapping.

use std::{collections::BTreeMap, ffi::c_int, os::fd::IntoRawFd, sync::Arc};

use anyhip_device::{Access, Address, Claim, FileName, Pages, Paging, SharedFile};
use anyhip_hsa_abi::{AccessRule, Agent, IpcMemory, MemoryType, Permission, Physical, Pool, Status, function::Out};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::{
    agent::{Agents, HOST},
    export::{Result, given, items, mistake, put},
    memory::{Origin, Piece, no_allocation},
    pool::{GRANULE, SimPool},
    system::System,
};

const IPC_PURPOSE: &str = "hsa-sim";

#[derive(Default)]
pub struct Paged(Mutex<State>);

#[derive(Default)]
struct State {
    reservations: BTreeMap<Address, (u64, Claim)>,
    mappings: BTreeMap<Address, Mapping>,
    /// Each with the number of times that it must be released.
    handles: FxHashMap<Physical, (Arc<Backing>, u32)>,
}

struct Backing {
    pages: Box<dyn Pages>,
    pool: SimPool,
}

struct Mapping {
    _claim: Claim,
    bytes: u64,
    backing: Arc<Backing>,
    permissions: FxHashMap<Agent, Permission>,
}

impl Paged {
    pub fn live(&self) -> usize {
        let state = self.0.lock();
        state.reservations.len() + state.handles.len()
    }

    pub fn is_reserved(&self, address: Address) -> bool {
        self.0.lock().reserves(address, 1)
    }
}

impl State {
    fn reserves(&self, address: Address, bytes: u64) -> bool {
        let before = self.reservations.range(..=address).next_back();
        before.is_some_and(|(&start, (size, _))| (address - start).saturating_add(bytes) <= *size)
    }

    fn is_unmapped(&self, address: Address, bytes: u64) -> bool {
        self.mappings.range(..address + bytes).next_back().is_none_or(|(&start, it)| start + it.bytes <= address)
    }

    fn mapping_at(&self, address: Address) -> Result<&Mapping> {
        let before = self.mappings.range(..=address).next_back().filter(|&(&start, it)| address - start < it.bytes);
        Ok(before.ok_or(Status::INVALID_ALLOCATION)?.1)
    }

    /// The mappings that the range consists of. As in ROCr, it may end within the last.
    fn mappings_of(&self, mut address: Address, bytes: u64) -> Result<Vec<Address>> {
        let (end, mut starts) = (address + bytes, Vec::new());
        while let Some(mapping) = self.mappings.get(&address).filter(|_| address < end) {
            starts.push(address);
            address = address + mapping.bytes;
        }
        require!(
            address >= end && bytes != 0,
            INVALID_ALLOCATION,
            "the range is not mapped, or starts within a mapping"
        );
        Ok(starts)
    }

    fn retain(&mut self, backing: Arc<Backing>) -> Physical {
        let handle = Physical(Address::of(Arc::as_ptr(&backing)).0);
        self.handles.entry(handle).or_insert((backing, 0)).1 += 1;
        handle
    }

    fn backing(&self, handle: Physical) -> Result<Arc<Backing>> {
        let unknown = || mistake(Status::INVALID_ALLOCATION, format_args!("{:#x} is no memory handle", handle.0));
        self.handles.get(&handle).map(|(backing, _)| backing.clone()).ok_or_else(unknown)
    }
}

impl System {
    fn paging(&self, owner: Agent) -> Result<&dyn Paging> {
        Ok(self.node(owner)?.map_or(&self.host, |gpu| &gpu.device).paging().ok_or(Status::ERROR)?)
    }

    fn reserve(&self, address: Out<Address>, bytes: u64, wanted: Address, alignment: u64) -> Result {
        require!(bytes != 0 && bytes.is_multiple_of(GRANULE), INVALID_ARGUMENT, "{bytes} bytes are not whole pages");
        let alignment = alignment.max(GRANULE).checked_next_power_of_two().ok_or(Status::INVALID_ARGUMENT)?;
        let claim = self.paging(HOST)?.reserve(bytes, alignment, wanted)?;
        put(address, claim.address())?;
        self.paged.0.lock().reservations.insert(claim.address(), (bytes, claim));
        Ok(())
    }
}

exports! {
    fn hsa_amd_vmem_address_reserve(system, address: Out<Address>, bytes: u64, wanted: Address, _flags: u64) {
        system.reserve(address, bytes, wanted, GRANULE)
    }

    fn hsa_amd_vmem_address_reserve_align(system, address: Out<Address>, bytes: u64, wanted: Address, alignment: u64, _flags: u64) {
        system.reserve(address, bytes, wanted, alignment)
    }

    fn hsa_amd_vmem_address_free(system, address: Address, bytes: u64) {
        let mut state = system.paged.0.lock();
        let (size, _) = state.reservations.get(&address).ok_or_else(|| no_allocation(address))?;
        require!(*size == bytes, INVALID_ARGUMENT, "the reservation has {size} bytes, and not {bytes}");
        require!(state.is_unmapped(address, bytes), RESOURCE_FREE, "a part of the reservation is still mapped");
        state.reservations.remove(&address);
        Ok(())
    }

    fn hsa_amd_vmem_handle_create(system, pool: Pool, bytes: u64, _kind: MemoryType, _flags: u64, memory: Out<Physical>) {
        let (pool, memory) = (system.pool(pool)?, given(memory)?);
        require!(bytes != 0 && bytes.is_multiple_of(GRANULE), INVALID_ARGUMENT, "{bytes} bytes are not whole pages");
        let pages = system.paging(pool.owner)?.create_pages(bytes, true)?;
        *memory = system.paged.0.lock().retain(Arc::new(Backing { pages, pool }));
        Ok(())
    }

    fn hsa_amd_vmem_retain_alloc_handle(system, memory: Out<Physical>, address: Address) {
        let (mut state, memory) = (system.paged.0.lock(), given(memory)?);
        let backing = state.mapping_at(address)?.backing.clone();
        *memory = state.retain(backing);
        Ok(())
    }

    fn hsa_amd_vmem_handle_release(system, memory: Physical) {
        let mut state = system.paged.0.lock();
        state.backing(memory)?;
        state.handles.retain(|&handle, (_, count)| {
            *count -= u32::from(handle == memory);
            *count > 0
        });
        Ok(())
    }

    fn hsa_amd_vmem_map(system, address: Address, bytes: u64, offset: u64, memory: Physical, _flags: u64) {
        let mut state = system.paged.0.lock();
        require!(bytes != 0 && (address.0 | bytes).is_multiple_of(GRANULE), INVALID_ARGUMENT, "the range is not whole pages");
        require!(offset == 0, INVALID_ARGUMENT, "memory can be mapped only from its start");
        let is_free = state.reserves(address, bytes) && state.is_unmapped(address, bytes);
        require!(is_free, INVALID_ARGUMENT, "the range is not reserved, or is mapped already");
        let backing = state.backing(memory)?;
        // Nothing tells a client how large imported memory is.
        let _claim = backing.pages.map(address, bytes).map_err(|_| Status::OUT_OF_RESOURCES)?;
        let piece = Piece { granted: Agents::default(), ..Piece::new(bytes, backing.pool, Origin::Mapped) };
        system.memory.0.lock().pieces.insert(address, piece);
        state.mappings.insert(address, Mapping { _claim, bytes, backing, permissions: FxHashMap::default() });
        Ok(())
    }

    fn hsa_amd_vmem_unmap(system, address: Address, bytes: u64) {
        let mut state = system.paged.0.lock();
        for start in state.mappings_of(address, bytes)? {
            system.memory.0.lock().pieces.remove(&start);
            state.mappings.remove(&start);
        }
        Ok(())
    }

    fn hsa_amd_vmem_set_access(system, address: Address, bytes: u64, rules: *const AccessRule, count: usize) {
        // SAFETY: the caller gives that many.
        let rules = unsafe { items(rules, count) }?;
        let mut state = system.paged.0.lock();
        let starts = state.mappings_of(address, bytes)?;
        for (&start, mapping) in state.mappings.iter_mut().filter(|(start, _)| starts.contains(start)) {
            system.grantable(&Vec::from_iter(rules.iter().map(|rule| rule.agent)), mapping.backing.pool)?;
            mapping.permissions.extend(rules.iter().map(|rule| (rule.agent, rule.permission)));
            mapping.permissions.retain(|_, permission| *permission != Permission::NONE);
            // The agents share one page table, which allows the most that any of them may do.
            let access = |&permission| if permission == Permission::RO { Access::Read } else { Access::ReadWrite };
            let most = mapping.permissions.values().map(access).max().unwrap_or_default();
            system.paging(HOST)?.set_access(start, mapping.bytes, most)?;
            let granted = system.set_of(&Vec::from_iter(mapping.permissions.keys().copied()))?;
            system.memory.0.lock().pieces.entry(start).and_modify(|piece| piece.granted = granted);
        }
        Ok(())
    }

    fn hsa_amd_vmem_get_access(system, address: Address, permission: Out<Permission>, agent: Agent) {
        system.node(agent)?;
        put(permission, system.paged.0.lock().mapping_at(address)?.permissions.get(&agent).copied().unwrap_or_default())
    }

    fn hsa_amd_vmem_export_shareable_handle(system, file: Out<c_int>, memory: Physical, _flags: u64) {
        let file = given(file)?;
        *file = system.paged.0.lock().backing(memory)?.pages.export()?.into_raw_fd();
        Ok(())
    }

    fn hsa_amd_vmem_import_shareable_handle(system, file: c_int, memory: Out<Physical>) {
        let (owner, memory) = (system.gpus.first().ok_or(Status::INVALID_AGENT)?.agent(), given(memory)?);
        let pages = system.paging(owner)?.import_pages(file).map_err(|_| Status::INVALID_ARGUMENT)?;
        *memory = system.paged.0.lock().retain(Arc::new(Backing { pages, pool: SimPool::main(owner) }));
        Ok(())
    }

    fn hsa_amd_ipc_memory_create(system, address: Address, bytes: u64, handle: Out<IpcMemory>) {
        let mut table = system.memory.0.lock();
        let Some(Piece { bytes: size, pool, origin: Origin::Allocated(shared), .. }) = table.pieces.get_mut(&address) else {
            return Err(no_allocation(address));
        };
        require!(bytes.div_ceil(GRANULE) == *size / GRANULE, INVALID_ARGUMENT, "only a whole allocation can be shared");
        let node = system.gpu(pool.owner)?.node;
        let (_, file) = match shared {
            Some(shared) => shared,
            None => {
                let file = SharedFile::create(IPC_PURPOSE)?;
                shared.insert((system.paging(pool.owner)?.share(address, *size, &file)?, file))
            }
        };
        let FileName { process, descriptor, key } = file.name();
        put(handle, IpcMemory { words: [process, descriptor as u32, key as u32, (key >> 32) as u32, node, 0, 0, 0] })
    }

    fn hsa_amd_ipc_memory_attach(system, handle: Option<&IpcMemory>, bytes: u64, count: u32, agents: *const Agent, address: Out<Address>) {
        let [process, descriptor, low, high, node, ..] = given(handle)?.words;
        let name = FileName { process, descriptor: descriptor as c_int, key: u64::from(high) << 32 | u64::from(low) };
        let file = SharedFile::open(name, IPC_PURPOSE).map_err(|_| Status::INVALID_ARGUMENT)?;
        let owner = system.gpus.iter().find(|gpu| gpu.node == node).ok_or(Status::INVALID_ARGUMENT)?.agent();
        let pool = SimPool::main(owner);
        // SAFETY: the caller gives that many.
        let granted = system.grantable(unsafe { items(agents, count as usize) }?, pool)?.with(owner);
        let claim = system.paging(owner)?.attach(&file, bytes)?;
        let start = claim.address();
        put(address, start)?;
        let piece = Piece { bytes: file.metadata()?.len(), pool, granted, origin: Origin::Attached(claim) };
        system.memory.0.lock().pieces.insert(start, piece);
        Ok(())
    }

    fn hsa_amd_ipc_memory_detach(system, address: Address) {
        let pieces = &mut system.memory.0.lock().pieces;
        let attached = pieces.extract_if(address..=address, |_, it| matches!(it.origin, Origin::Attached(_))).next();
        attached.map(drop).ok_or_else(|| no_allocation(address))
    }
}
