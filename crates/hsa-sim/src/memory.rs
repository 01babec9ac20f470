//! Allocated and locked memory, and which agents have been granted each piece.

use std::{collections::BTreeMap, ffi::c_int};

use anyhip_device::{Address, Claim, Device, MemoryKind, SharedFile};
use anyhip_hsa_abi::{
    Agent, PointerInfo, PointerType, Pool, PoolAccess, Status,
    function::{Allocator, Out},
};
use parking_lot::Mutex;

use crate::{
    agent::{Agents, HOST},
    export::{Refusal, Result, give_all, given, items, mistake, put},
    pool::{BLOCK_BYTES, GRANULE, SimPool},
    system::System,
};

/// Like ROCr, the simulator keeps some small blocks that were freed, so that allocating seldom needs the system.
const IDLE_BLOCKS: usize = 32;

pub struct Piece {
    pub bytes: u64,
    pub pool: SimPool,
    pub granted: Agents,
    pub origin: Origin,
}

pub enum Origin {
    /// With its file, once it has been shared with other processes.
    Allocated(Option<(Claim, SharedFile)>),
    Attached(#[expect(dead_code, reason = "dropping it unmaps the memory")] Claim),
    /// Virtual memory.
    Mapped,
    Code,
}

impl Piece {
    /// Only its owner can use it yet.
    pub fn new(bytes: u64, pool: SimPool, origin: Origin) -> Self {
        Self { bytes, pool, granted: Agents::default().with(pool.owner), origin }
    }
}

#[derive(Default)]
pub struct Memory(pub Mutex<Table>);

#[derive(Default)]
pub struct Table {
    pub pieces: BTreeMap<Address, Piece>,
    /// These may overlap each other.
    locked: Vec<(Address, Piece)>,
    idle: Vec<(Agent, u64, Address)>,
}

impl Table {
    /// The pieces that hold an address, each with its start.
    pub fn around(&self, address: Address) -> impl Iterator<Item = (Address, &Piece)> {
        let before = self.pieces.range(..=address).next_back().map(|(&start, piece)| (start, piece));
        let all = before.into_iter().chain(self.locked.iter().rev().map(|(start, piece)| (*start, piece)));
        all.filter(move |&(start, piece)| (start..start + piece.bytes).contains(&address))
    }
}

impl Memory {
    pub fn live(&self) -> usize {
        let table = self.0.lock();
        table.pieces.len() + table.locked.len()
    }

    pub fn idle_bytes(&self, agent: Agent) -> u64 {
        self.0.lock().idle.iter().filter(|(owner, ..)| *owner == agent).map(|(_, bytes, _)| bytes).sum()
    }

    /// Whose memory an address is, if HSA knows it.
    pub fn owner(&self, address: Address) -> Option<Agent> {
        self.0.lock().around(address).next().map(|(_, piece)| piece.pool.owner)
    }

    /// Gives the first address of the range that a GPU may not touch.
    pub fn first_denied(&self, gpu: Agent, mut start: Address, bytes: u64) -> Option<Address> {
        let (table, end) = (self.0.lock(), start + bytes);
        while start < end {
            let granted = table.around(start).filter(|(_, piece)| piece.granted.has(gpu));
            match granted.map(|(start, piece)| start + piece.bytes).max() {
                Some(further) => start = further,
                None => return Some(start),
            }
        }
        None
    }
}

impl System {
    fn provider(&self, owner: Agent) -> (&dyn Device, MemoryKind) {
        self.node(owner)
            .ok()
            .flatten()
            .map_or((&*self.host, MemoryKind::Pinned), |gpu| (&*gpu.device, MemoryKind::Device))
    }

    pub fn allocate(&self, pool: SimPool, bytes: u64) -> Result<Address> {
        let bytes = bytes.checked_next_multiple_of(GRANULE).ok_or(Status::INVALID_ALLOCATION)?;
        let mut table = self.memory.0.lock();
        let (device, kind) = self.provider(pool.owner);
        let address = match table.idle.iter().rposition(|&(owner, size, _)| (owner, size) == (pool.owner, bytes)) {
            Some(index) => table.idle.remove(index).2,
            None => device.allocate(kind, bytes)?,
        };
        table.pieces.insert(address, Piece::new(bytes, pool, Origin::Allocated(None)));
        Ok(address)
    }

    pub fn free(&self, address: Address) -> Result {
        let mut table = self.memory.0.lock();
        let allocated =
            table.pieces.extract_if(address..=address, |_, it| matches!(it.origin, Origin::Allocated(_))).next();
        let Piece { bytes, pool, .. } = allocated.ok_or_else(|| no_allocation(address))?.1;
        table.idle.push((pool.owner, bytes, address));
        let surplus = if bytes > BLOCK_BYTES {
            table.idle.pop()
        } else {
            (table.idle.len() > IDLE_BLOCKS).then(|| table.idle.remove(0))
        };
        if let Some((owner, bytes, address)) = surplus {
            let (device, kind) = self.provider(owner);
            device.free(kind, address, bytes);
        }
        Ok(())
    }

    pub fn grantable(&self, agents: &[Agent], pool: SimPool) -> Result<Agents> {
        let set = self.set_of(agents)?;
        let linked = agents.iter().all(|&agent| self.access(agent, pool) != PoolAccess::NEVER_ALLOWED);
        require!(linked, OUT_OF_RESOURCES, "an agent has no link to the memory's pool");
        Ok(set)
    }
}

pub fn no_allocation(address: Address) -> Refusal {
    mistake(Status::INVALID_ALLOCATION, format_args!("{address} is not the start of an allocation"))
}

exports! {
    fn hsa_amd_memory_pool_allocate(system, pool: Pool, bytes: u64, _flags: u32, address: Out<Address>) {
        let (pool, address) = (system.pool(pool)?, given(address)?);
        require!(bytes != 0, INVALID_ARGUMENT, "the size is zero");
        require!(pool.is_global(), INVALID_ALLOCATION, "LDS cannot be allocated");
        *address = system.allocate(pool, bytes)?;
        Ok(())
    }

    fn hsa_amd_memory_pool_free(system, address: Address) {
        if address.is_null() { Ok(()) } else { system.free(address) }
    }

    fn hsa_amd_agents_allow_access(system, count: u32, agents: *const Agent, flags: *const u32, address: Address) {
        require!(count != 0 && flags.is_null(), INVALID_ARGUMENT, "it takes at least one agent, and no flags");
        let mut table = system.memory.0.lock();
        let piece = table.pieces.get_mut(&address).ok_or_else(|| no_allocation(address))?;
        // SAFETY: the caller gives that many.
        let listed = system.grantable(unsafe { items(agents, count as usize) }?, piece.pool)?.with(piece.pool.owner);
        // The list replaces the one before it, but ROCr cannot take back a grant of a block that others share.
        let is_whole = matches!(piece.origin, Origin::Allocated(_)) && (piece.pool.owner == HOST || piece.bytes >= BLOCK_BYTES);
        piece.granted = if is_whole { listed } else { piece.granted.and(listed) };
        Ok(())
    }

    fn hsa_amd_memory_lock_to_pool(
        system, host: Address, bytes: u64, agents: *const Agent, count: c_int, pool: Pool, _flags: u32, mapped: Out<Address>,
    ) {
        let pool = system.pool(pool)?;
        require!(!host.is_null() && bytes != 0, INVALID_ARGUMENT, "the range is empty");
        require!(pool.owner == HOST, INVALID_MEMORY_POOL, "the pool is a GPU's");
        // SAFETY: the caller gives that many.
        let agents = unsafe { items(agents, usize::try_from(count).unwrap_or(0)) }?;
        let granted = if agents.is_empty() { system.set_of(&Vec::from_iter(system.agents())) } else { system.set_of(agents) }?;
        put(mapped, host)?;
        system.memory.0.lock().locked.push((host, Piece { bytes, pool, granted, origin: Origin::Mapped }));
        Ok(())
    }

    fn hsa_amd_memory_unlock(system, host: Address) {
        let locked = &mut system.memory.0.lock().locked;
        let index = locked.iter().position(|(start, _)| *start == host);
        locked.remove(index.ok_or_else(|| mistake(Status::ERROR, format_args!("{host} is not locked")))?);
        Ok(())
    }

    // ROCr takes these two as hints, and does nothing.
    fn hsa_memory_register(_, host: Address, bytes: u64) {
        require!(bytes != 0 || host.is_null(), INVALID_ARGUMENT, "the range is empty");
        Ok(())
    }

    fn hsa_memory_deregister(_, _host: Address, _bytes: u64) {
        Ok(())
    }

    fn hsa_amd_pointer_info(
        system, address: Address, info: *mut PointerInfo, allocator: Allocator, count: Out<u32>, agents: Out<*mut Agent>,
    ) {
        require!(!info.is_null(), INVALID_ARGUMENT, "a pointer is null");
        // SAFETY: the structure starts with its size.
        let size = unsafe { info.cast::<u32>().read() }.min(size_of::<PointerInfo>() as u32);
        let reserved = system.paged.is_reserved(address);
        let table = system.memory.0.lock();
        let found = table.around(address).next();
        let described = found.map(|(start, piece)| PointerInfo {
            kind: match piece.origin {
                _ if !table.pieces.contains_key(&start) => PointerType::LOCKED,
                Origin::Attached(_) => PointerType::IPC,
                _ => PointerType::HSA,
            },
            agent_base: start,
            host_base: if piece.granted.has(HOST) { start } else { Address::NULL },
            bytes: piece.bytes,
            owner: piece.pool.owner,
            flags: piece.pool.flags,
            ..PointerInfo::default()
        });
        let kind = if reserved { PointerType::RESERVED_ADDR } else { PointerType::UNKNOWN };
        let described = PointerInfo { size, ..described.unwrap_or(PointerInfo { kind, ..PointerInfo::default() }) };
        let granted = Vec::from_iter(system.agents().filter(|&agent| found.is_some_and(|(_, it)| it.granted.has(agent))));
        // SAFETY: the caller's structure has that size, and its allocator gives room for what it is asked.
        unsafe {
            info.cast::<u8>().copy_from((&raw const described).cast(), size as usize);
            if let (Some(allocator), Some(count), Some(agents)) = (allocator, count, agents) {
                (*count, *agents) = (granted.len() as u32, allocator(size_of_val(&*granted).max(1)).cast());
                give_all((*agents).cast(), &granted)?;
            }
        }
        Ok(())
    }
}
