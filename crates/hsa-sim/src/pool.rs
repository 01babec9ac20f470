//! The memory pools of each agent, and who can reach which.

use std::ffi::c_void;

use anyhip_hsa_abi::{
    Agent, Link, LinkType, Pool, PoolAccess, PoolFlags, Segment, Status, attribute,
    function::{Data, Visitor},
};

use crate::{
    agent::HOST,
    export::{Result, give_all, mistake, visit},
    system::System,
};

pub const GRANULE: u64 = 4 << 10;
/// ROCr divides blocks of this size among smaller allocations of device memory.
pub const BLOCK_BYTES: u64 = 2 << 20;
/// A handle is its agent's, followed by this many bits of flags. The pool of LDS has none set.
const FLAG_BITS: u32 = 8;

const ARGUMENTS: PoolFlags = PoolFlags(PoolFlags::FINE_GRAINED.0 | PoolFlags::KERNARG_INIT.0);
const LDS: PoolFlags = PoolFlags(0);

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct SimPool {
    pub owner: Agent,
    pub flags: PoolFlags,
}

impl SimPool {
    fn all_of(owner: Agent) -> [Self; 4] {
        let last = if owner == HOST { ARGUMENTS } else { LDS };
        [PoolFlags::COARSE_GRAINED, PoolFlags::FINE_GRAINED, PoolFlags::EXTENDED_SCOPE_FINE_GRAINED, last]
            .map(|flags| Self { owner, flags })
    }

    /// An agent's ordinary memory.
    pub fn main(owner: Agent) -> Self {
        Self { owner, flags: PoolFlags::COARSE_GRAINED }
    }

    fn handle(self) -> Pool {
        Pool(self.owner.0 << FLAG_BITS | u64::from(self.flags.0))
    }

    pub fn is_global(self) -> bool {
        self.flags != LDS
    }
}

impl System {
    pub fn pool(&self, handle: Pool) -> Result<SimPool> {
        let found = self.agents().flat_map(SimPool::all_of).find(|pool| pool.handle() == handle);
        found.ok_or_else(|| mistake(Status::INVALID_MEMORY_POOL, format_args!("{:#x} is no pool", handle.0)))
    }

    pub fn access(&self, agent: Agent, pool: SimPool) -> PoolAccess {
        // Data-centre cards show the host all their memory, and many desktop cards do not.
        let has_large_bar = self.target.processor.family().generation() == 9;
        let linked = match [agent, pool.owner].map(|agent| self.node(agent).ok().flatten()) {
            [_, None] => true,
            [None, Some(_)] => has_large_bar,
            [Some(user), Some(owner)] => user.device.can_reach(&*owner.device),
        };
        match () {
            _ if agent == pool.owner => PoolAccess::ALLOWED_BY_DEFAULT,
            _ if linked && pool.is_global() => PoolAccess::DISALLOWED_BY_DEFAULT,
            _ => PoolAccess::NEVER_ALLOWED,
        }
    }
}

exports! {
    fn hsa_amd_agent_iterate_memory_pools(system, agent: Agent, visitor: Visitor<Pool>, data: Data) {
        system.node(agent)?;
        // SAFETY: the caller gives both.
        unsafe { visit(SimPool::all_of(agent).map(SimPool::handle), visitor, data) }
    }

    fn hsa_amd_memory_pool_get_info(system, pool: Pool, attribute: u32, value: *mut c_void) {
        let (pool, device) = (system.pool(pool)?, system.host.description());
        let global = |bytes: u64| if pool.is_global() { bytes } else { 0 };
        answer!(attribute, value, pool {
            SEGMENT => if pool.is_global() { Segment::GLOBAL } else { Segment::GROUP },
            GLOBAL_FLAGS => pool.flags,
            SIZE => if pool.is_global() { device.memory_bytes } else { device.max_lds_bytes.into() },
            ALLOC_MAX_SIZE => global(device.memory_bytes),
            RUNTIME_ALLOC_ALLOWED => pool.is_global().into(),
            RUNTIME_ALLOC_GRANULE | RUNTIME_ALLOC_ALIGNMENT => global(GRANULE),
            RUNTIME_ALLOC_REC_GRANULE => global(if pool.owner == HOST { GRANULE } else { BLOCK_BYTES }),
            ACCESSIBLE_BY_ALL => (pool.owner == HOST).into(),
        })
    }

    fn hsa_amd_agent_memory_pool_get_info(system, agent: Agent, pool: Pool, attribute: u32, value: *mut c_void) {
        const ONE_PCIE_HOP: u32 = 20;

        let access = system.node(agent).and(system.pool(pool)).map(|pool| system.access(agent, pool))?;
        let hops = usize::from(access == PoolAccess::DISALLOWED_BY_DEFAULT);
        if attribute == attribute::route::LINK_INFO.number {
            let link = Link { atomics_32: 1, atomics_64: 1, kind: LinkType::PCIE, numa_distance: ONE_PCIE_HOP, ..Link::default() };
            // SAFETY: the caller has asked for the number of hops.
            return unsafe { give_all(value, &[link][..hops]) };
        }
        answer!(attribute, value, route { ACCESS => access, NUM_LINK_HOPS => hops as u32 })
    }
}
