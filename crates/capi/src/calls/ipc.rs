//! Memory, events and pools that processes share.

use std::os::fd::{IntoRawFd, RawFd};

use anyhip_runtime::Event;
use anyhip_runtime::ipc::{self, Ticket};
use anyhip_runtime::memory::Pool;

use super::mapped::check_descriptor_type;
use super::prelude::*;

const LAZY_PEER_ACCESS: u32 = 1;

exports!(
    #[export(hipIpcGetMemHandle, 4.2)]
    #[export(hipMemPoolExportPointer, 5.1)]
    fn export_memory(_: Call, handle: Out<Ticket>, pointer: Address) -> Result<()> {
        handle.set_with(|| ipc::export_memory(pointer))
    }

    #[export(hipIpcOpenMemHandle, 4.2)]
    fn open_memory(call: Call, pointer: Out<Address>, handle: Ticket, flags: u32) -> Result<()> {
        require!(flags == LAZY_PEER_ACCESS, InvalidValue, "the flags must be hipIpcMemLazyEnablePeerAccess");
        pointer.set_with(|| ipc::open_memory(&handle, call.current_device()?))
    }

    #[export(hipIpcCloseMemHandle, 4.2)]
    fn close_memory(_: Call, pointer: Address) -> Result<()> {
        ipc::close_memory(pointer)
    }

    #[export(hipIpcGetEventHandle, 4.2)]
    fn export_event(_: Call, handle: Out<Ticket>, event: Handle<Event>) -> Result<()> {
        handle.set_with(|| event.get().map_err(|error| error.with_status(Status::InvalidValue))?.export())
    }

    #[export(hipIpcOpenEventHandle, 4.2)]
    fn open_event(call: Call, event: Out<Handle<Event>>, handle: Ticket) -> Result<()> {
        event.set_with(|| Event::open(call.current_device()?, &handle))
    }

    #[export(hipMemPoolExportToShareableHandle, 5.1)]
    fn export_pool(_: Call, shared: Out<RawFd>, pool: Handle<Pool>, handle_type: u32, flags: u32) -> Result<()> {
        check_flags(flags, 0).and(check_descriptor_type(handle_type))?;
        shared.set_with(|| Ok(ipc::export_pool(&*pool.get()?)?.into_raw_fd()))
    }

    /// The pointer's lower half is the descriptor. Programs leave the upper half unset.
    #[export(hipMemPoolImportFromShareableHandle, 5.1)]
    fn import_pool(call: Call, pool: Out<Handle<Pool>>, shared: Address, handle_type: u32, flags: u32) -> Result<()> {
        check_flags(flags, 0).and(check_descriptor_type(handle_type))?;
        pool.set_with(|| ipc::import_pool(shared.0 as RawFd, call.current_device()?))
    }

    #[export(hipMemPoolImportPointer, 5.1)]
    fn import_pointer(_: Call, pointer: Out<Address>, pool: Handle<Pool>, handle: In<Ticket>) -> Result<()> {
        pointer.set_with(|| ipc::import_into_pool(&handle.get()?, pool.get()?.device()))
    }
);
