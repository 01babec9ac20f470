//! Allocating, and granting one GPU's memory to another.

use std::{collections::BTreeMap, ptr};

use anyhip_device::{Address, Result};
use anyhip_hsa_abi::{Agent, Pool};

use crate::{device::Gpu, gpus};

/// Every piece of device memory that a command may name.
#[derive(Default)]
pub struct Slabs {
    by_address: BTreeMap<Address, Slab>,
    /// Pairs of an owner, and a peer that is given all that it allocates.
    peers: Vec<(usize, Agent)>,
}

pub struct Slab {
    pub owner: &'static Gpu,
    pub users: Vec<Agent>,
    /// Code, virtual memory and other processes' memory get their users in other ways.
    pub is_allocated: bool,
}

impl Slab {
    /// Each list replaces the one before it, so it names the earlier users again.
    fn grant(&mut self, address: Address, user: Agent) -> Result<()> {
        if !self.users.contains(&user) {
            let users = [&self.users[..], &[user]].concat();
            self.owner.allow(address, &users)?;
            self.users = users;
        }
        Ok(())
    }
}

impl Slabs {
    pub fn insert(&mut self, address: Address, slab: Slab) {
        self.by_address.insert(address, slab);
    }

    pub fn remove(&mut self, address: Address) {
        self.by_address.remove(&address);
    }

    /// With its start.
    pub fn around(&mut self, address: Address) -> Option<(Address, &mut Slab)> {
        self.by_address.range_mut(..=address).next_back().map(|(&start, slab)| (start, slab))
    }
}

/// Pinned memory that is freed when it is dropped.
pub struct Pinned {
    gpu: &'static Gpu,
    pub address: Address,
}

impl Pinned {
    pub fn new(gpu: &'static Gpu, bytes: u64) -> Result<Self> {
        Ok(Self { gpu, address: gpu.allocate_pinned(bytes)? })
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        self.gpu.free(self.address);
    }
}

impl Gpu {
    fn allow(&self, address: Address, users: &[Agent]) -> Result<()> {
        // SAFETY: there are that many agents.
        Ok(unsafe {
            call!(self.rocr, hsa_amd_agents_allow_access(users.len() as u32, users.as_ptr(), ptr::null(), address))
        }?)
    }

    /// Only a pool's owner can use what comes from it, unless others are named.
    pub fn allocate_from(&self, pool: Pool, bytes: u64, users: &[Agent]) -> Result<Address> {
        // SAFETY: it takes no memory of ours.
        let address = unsafe { fetch!(self.rocr, hsa_amd_memory_pool_allocate(pool, bytes, 0)) };
        let address = address.map_err(|failure| failure.allocating(bytes))?;
        if !users.is_empty() {
            self.allow(address, users).inspect_err(|_| self.free(address))?;
        }
        Ok(address)
    }

    pub fn allocate_pinned(&self, bytes: u64) -> Result<Address> {
        let all = Vec::from_iter(gpus().iter().map(|gpu| gpu.topology.agent));
        self.allocate_from(self.topology.pinned_pool, bytes, &all)
    }

    pub fn allocate_device(&'static self, bytes: u64) -> Result<Address> {
        let address = self.allocate_from(self.topology.device_pool, bytes, &[])?;
        let mut slab = Slab { owner: self, users: vec![self.topology.agent], is_allocated: true };
        let mut slabs = self.machine.slabs.lock();
        let mut peers = slabs.peers.iter().filter(|(owner, _)| *owner == self.index);
        let granted = peers.try_for_each(|&(_, peer)| slab.grant(address, peer));
        slabs.insert(address, slab);
        drop(slabs);
        granted.map(|()| address).inspect_err(|_| self.free(address))
    }

    pub fn free(&self, address: Address) {
        self.machine.slabs.lock().remove(address);
        // SAFETY: no queued command uses it.
        unsafe { release!(self.rocr, hsa_amd_memory_pool_free(address)) }
    }

    pub fn can_reach(&self, owner: &Self) -> bool {
        owner.topology.reached_by.contains(&self.topology.agent)
    }

    pub fn enable_peer(&self, owner: &Self) -> Result<()> {
        let (mut slabs, pair) = (self.machine.slabs.lock(), (owner.index, self.topology.agent));
        let mut owned =
            slabs.by_address.iter_mut().filter(|(_, slab)| slab.is_allocated && slab.owner.index == owner.index);
        owned.try_for_each(|(&address, slab)| slab.grant(address, self.topology.agent))?;
        if !slabs.peers.contains(&pair) {
            slabs.peers.push(pair);
        }
        Ok(())
    }

    /// Gives the owner of device memory, and whether this GPU may touch it, which it asks for if it must.
    pub fn borrow(&'static self, address: Address) -> Result<(&'static Self, bool)> {
        if gpus().len() == 1 {
            return Ok((self, true));
        }
        let mut slabs = self.machine.slabs.lock();
        let Some((start, slab)) = slabs.around(address) else { return Ok((self, true)) };
        if slab.is_allocated && self.can_reach(slab.owner) {
            slab.grant(start, self.topology.agent)?;
        }
        Ok((slab.owner, slab.users.contains(&self.topology.agent)))
    }
}
