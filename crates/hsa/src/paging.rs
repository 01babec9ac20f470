//! Virtual memory, and memory that is shared with other processes.

use std::os::{
    fd::{FromRawFd, OwnedFd, RawFd},
    unix::fs::FileExt,
};

use anyhip_device::{Access, Address, Claim, Pages, Paging, Result, SharedFile};
use anyhip_hsa_abi::{AccessRule, IpcMemory, MemoryType, Permission, Physical};

use crate::{
    device::{Gpu, HsaDevice},
    memory::Slab,
};

/// ROCr shares only whole allocations, and one that is smaller than this lies in a block with others.
const PAGE_BYTES: u64 = 2 << 20;

struct HsaPages {
    gpu: &'static Gpu,
    handle: Physical,
}

impl Gpu {
    /// Lists memory that is mapped, until the claim is dropped and `unmap` has run.
    fn claim(&'static self, address: Address, slab: Slab, unmap: impl FnOnce() + Send + Sync + 'static) -> Claim {
        self.machine.slabs.lock().insert(address, slab);
        Claim::new(address, move || {
            self.machine.slabs.lock().remove(address);
            unmap();
        })
    }
}

impl Pages for HsaPages {
    fn map(&self, address: Address, bytes: u64) -> Result<Claim> {
        let gpu = self.gpu;
        // SAFETY: the runtime has reserved the addresses for this mapping.
        unsafe { call!(gpu.rocr, hsa_amd_vmem_map(address, bytes, 0, self.handle, 0)) }?;
        let slab = Slab { owner: gpu, users: Vec::new(), is_allocated: false };
        // SAFETY: no queued command uses a claim that is dropped.
        Ok(gpu.claim(address, slab, move || unsafe { release!(gpu.rocr, hsa_amd_vmem_unmap(address, bytes)) }))
    }

    fn export(&self) -> Result<OwnedFd> {
        let mut descriptor = -1;
        // SAFETY: ROCr gives a new descriptor, which is then ours.
        unsafe {
            call!(self.gpu.rocr, hsa_amd_vmem_export_shareable_handle(Some(&mut descriptor), self.handle, 0))?;
            Ok(OwnedFd::from_raw_fd(descriptor))
        }
    }
}

impl Drop for HsaPages {
    fn drop(&mut self) {
        // SAFETY: the handle is ours.
        unsafe { release!(self.gpu.rocr, hsa_amd_vmem_handle_release(self.handle)) }
    }
}

impl Paging for HsaDevice {
    fn page_bytes(&self) -> u64 {
        PAGE_BYTES
    }

    /// Only newer releases of ROCr take an alignment, so this asks for enough to find one.
    fn reserve(&self, bytes: u64, alignment: u64, hint: Address) -> Result<Claim> {
        let rocr = self.0.rocr;
        let reserve = |size: u64, hint| {
            let mut start = Address::NULL;
            // SAFETY: ROCr takes only addresses that are unused, and the claim gives back the same range.
            unsafe {
                call!(rocr, hsa_amd_vmem_address_reserve(Some(&mut start), size, hint, 0))
                    .map_err(|it| it.allocating(size))?;
                let aligned = Address(start.0.next_multiple_of(alignment));
                let claim = Claim::new(aligned, move || release!(rocr, hsa_amd_vmem_address_free(start, size)));
                Ok((aligned - start + bytes <= size).then_some(claim))
            }
        };
        let exact: Result<_> = if hint.is_null() { Ok(None) } else { reserve(bytes, hint) };
        match exact? {
            Some(claim) => Ok(claim),
            None => Ok(reserve(bytes + alignment, Address::NULL)?.expect("the padding holds any offset")),
        }
    }

    fn create_pages(&self, bytes: u64, _exportable: bool) -> Result<Box<dyn Pages>> {
        let (gpu, pool) = (self.0, self.0.topology.device_pool);
        // SAFETY: it takes no memory of ours.
        let handle = unsafe { fetch!(gpu.rocr, hsa_amd_vmem_handle_create(pool, bytes, MemoryType::PINNED, 0)) };
        Ok(Box::new(HsaPages { gpu, handle: handle.map_err(|failure| failure.allocating(bytes))? }))
    }

    fn import_pages(&self, descriptor: RawFd) -> Result<Box<dyn Pages>> {
        // SAFETY: ROCr checks the descriptor, and leaves it open.
        let handle = unsafe { fetch!(self.0.rocr, hsa_amd_vmem_import_shareable_handle(descriptor)) }?;
        Ok(Box::new(HsaPages { gpu: self.0, handle }))
    }

    fn set_access(&self, address: Address, bytes: u64, access: Access) -> Result<()> {
        let permission = match access {
            Access::None => Permission::NONE,
            Access::Read => Permission::RO,
            Access::ReadWrite => Permission::RW,
        };
        let agent = self.0.topology.agent;
        // SAFETY: there is one rule.
        unsafe { call!(self.0.rocr, hsa_amd_vmem_set_access(address, bytes, &AccessRule { permission, agent }, 1)) }?;
        if let Some((_, slab)) = self.0.machine.slabs.lock().around(address) {
            slab.users.retain(|&user| user != agent);
            slab.users.extend((access != Access::None).then_some(agent));
        }
        Ok(())
    }

    /// The handle lasts until the memory is freed, so there is nothing to release.
    fn share(&self, address: Address, bytes: u64, file: &SharedFile) -> Result<Claim> {
        // SAFETY: the range is a whole allocation.
        let handle: IpcMemory = unsafe { fetch!(self.0.rocr, hsa_amd_ipc_memory_create(address, bytes)) }?;
        file.write_all_at(handle.words.map(u32::to_le_bytes).as_flattened(), 0)?;
        Ok(Claim::new(address, || ()))
    }

    fn attach(&self, file: &SharedFile, bytes: u64) -> Result<Claim> {
        let (gpu, mut words) = (self.0, [[0; 4]; 8]);
        file.read_exact_at(words.as_flattened_mut(), 0)?;
        let (handle, users) = (IpcMemory { words: words.map(u32::from_le_bytes) }, gpu.topology.reached_by.clone());
        // SAFETY: there are that many agents, and the claim detaches the mapping by its base.
        unsafe {
            let address =
                fetch!(gpu.rocr, hsa_amd_ipc_memory_attach(Some(&handle), bytes, users.len() as u32, users.as_ptr()))?;
            let slab = Slab { owner: gpu, users, is_allocated: false };
            Ok(gpu.claim(address, slab, move || release!(gpu.rocr, hsa_amd_ipc_memory_detach(address))))
        }
    }
}
