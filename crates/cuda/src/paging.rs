//! Virtual memory management, and sharing with other processes.

use std::{
    os::{
        fd::{FromRawFd, OwnedFd, RawFd},
        unix::fs::FileExt,
    },
    sync::Arc,
};

use anyhip_device::{Access, Address, Claim, Pages, Paging, Result, SharedFile};

use crate::{
    context::Context,
    device::Gpu,
    driver::{
        AccessGrant, CuPages, Driver, HANDLE_TYPE_DESCRIPTOR, IPC_LAZY_PEER_ACCESS, IpcHandle, Location, Outcome,
        PageProperties, output,
    },
};

/// A failure of `release` shows in every later call.
fn claim(
    context: &Arc<Context>,
    address: Address,
    release: impl FnOnce(&Driver) -> Outcome + Send + Sync + 'static,
) -> Claim {
    let context = context.clone();
    Claim::new(address, move || _ = context.enter(release))
}

struct GpuPages {
    context: Arc<Context>,
    handle: CuPages,
}

impl Pages for GpuPages {
    fn map(&self, address: Address, bytes: u64) -> Result<Claim> {
        // SAFETY: the driver checks the range, and the handle is alive.
        self.context.enter(|driver| unsafe { driver.cuMemMap(address, bytes, 0, self.handle, 0) })?;
        // SAFETY: it is the whole of that mapping.
        Ok(claim(&self.context, address, move |driver| unsafe { driver.cuMemUnmap(address, bytes) }))
    }

    fn export(&self) -> Result<OwnedFd> {
        // SAFETY: the driver writes one descriptor, which is new and the caller's.
        self.context.enter(|driver| unsafe {
            output(|it| driver.cuMemExportToShareableHandle(it, self.handle, HANDLE_TYPE_DESCRIPTOR, 0))
                .map(|descriptor| OwnedFd::from_raw_fd(descriptor))
        })
    }
}

impl Drop for GpuPages {
    fn drop(&mut self) {
        // SAFETY: nothing else has the handle.
        let _ = self.context.enter(|driver| unsafe { driver.cuMemRelease(self.handle) });
    }
}

impl Paging for Gpu {
    fn page_bytes(&self) -> u64 {
        self.page_bytes.expect("only a GPU with a page size has paging")
    }

    fn reserve(&self, bytes: u64, alignment: u64, hint: Address) -> Result<Claim> {
        // SAFETY: the driver writes one address.
        let address =
            self.obtain(bytes, |driver, it| unsafe { driver.cuMemAddressReserve(it, bytes, alignment, hint, 0) })?;
        // SAFETY: it is the whole of that reservation.
        Ok(claim(self.context()?, address, move |driver| unsafe { driver.cuMemAddressFree(address, bytes) }))
    }

    fn create_pages(&self, bytes: u64, exportable: bool) -> Result<Box<dyn Pages>> {
        let properties = PageProperties::new(self.handle, exportable);
        // SAFETY: the driver writes one handle.
        let handle = self.obtain(bytes, |driver, it| unsafe { driver.cuMemCreate(it, bytes, &properties, 0) })?;
        Ok(Box::new(GpuPages { context: self.context()?.clone(), handle }))
    }

    fn import_pages(&self, descriptor: RawFd) -> Result<Box<dyn Pages>> {
        // SAFETY: the driver checks the descriptor, and writes one handle.
        let handle = self.enter(|driver| unsafe {
            output(|it| driver.cuMemImportFromShareableHandle(it, descriptor as usize, HANDLE_TYPE_DESCRIPTOR))
        })?;
        Ok(Box::new(GpuPages { context: self.context()?.clone(), handle }))
    }

    fn set_access(&self, address: Address, bytes: u64, access: Access) -> Result<()> {
        let flags = match access {
            Access::None => 0,
            Access::Read => 1,
            Access::ReadWrite => 3,
        };
        let grant = AccessGrant { location: Location::of(self.handle), flags };
        // SAFETY: the driver checks the range, and there is the one grant that the count says.
        self.enter(|driver| unsafe { driver.cuMemSetAccess(address, bytes, &grant, 1) })
    }

    fn share(&self, address: Address, _: u64, file: &SharedFile) -> Result<Claim> {
        let mut handle = IpcHandle([0; _]);
        // SAFETY: the driver checks the address, and writes one handle.
        self.enter(|driver| unsafe { driver.cuIpcGetMemHandle(&mut handle, address) })?;
        file.write_all_at(&handle.0, 0)?;
        // Freeing the allocation is what ends the sharing.
        Ok(Claim::new(address, || {}))
    }

    fn attach(&self, file: &SharedFile, _: u64) -> Result<Claim> {
        let mut handle = IpcHandle([0; _]);
        file.read_exact_at(&mut handle.0, 0)?;
        // SAFETY: the driver checks the handle, and writes one address.
        let address = self
            .enter(|driver| output(|it| unsafe { driver.cuIpcOpenMemHandle_v2(it, handle, IPC_LAZY_PEER_ACCESS) }))?;
        // SAFETY: it was opened just above.
        Ok(claim(self.context()?, address, move |driver| unsafe { driver.cuIpcCloseMemHandle(address) }))
    }
}
