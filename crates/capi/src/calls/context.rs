//! The driver-style calls on contexts.

use anyhip_runtime::context::Context;

use super::prelude::*;

exports!(
    #[export(hipCtxCreate, 4.2)]
    fn create(call: Call, context: Out<Handle<Context>>, flags: u32, device: i32) -> Result<()> {
        let device = call.device(device).map_err(|error| error.with_status(Status::InvalidValue))?;
        context.set(device.context())?;
        device.set_flags(flags);
        device.context().get().map(|context| context.push())
    }

    #[export(hipCtxDestroy, 4.2)]
    fn destroy(_: Call, context: Handle<Context>) -> Result<()> {
        require!(!context.is_null(), InvalidValue, "the context is null");
        context.get().map(|context| context.leave())
    }

    #[export(hipCtxPushCurrent, 4.2)]
    fn push(_: Call, context: Handle<Context>) -> Result<()> {
        let context = context.get()?;
        context.push();
        context.device().make_current();
        Ok(())
    }

    #[export(hipCtxPopCurrent, 4.2)]
    fn pop(_: Call, context: Out<Handle<Context>>) -> Result<()> {
        Context::pop().map(|popped| context.set_if_wanted(popped))
    }

    #[export(hipCtxSetCurrent, 4.2)]
    fn replace(call: Call, context: Handle<Context>) -> Result<()> {
        let new = (!context.is_null()).then(|| context.get()).transpose()?;
        let _old = Context::pop();
        new.map_or(Ok(()), |_| push(call, context))
    }

    #[export(hipCtxGetCurrent, 4.2)]
    fn current(call: Call, context: Out<Handle<Context>>) -> Result<()> {
        context.set(call.current_device()?.context())
    }

    #[export(hipDevicePrimaryCtxRetain, 4.2)]
    fn primary(call: Call, context: Out<Handle<Context>>, device: i32) -> Result<()> {
        context.set(call.device(device)?.context())
    }

    #[export(hipDevicePrimaryCtxRelease, 4.2)]
    #[export(hipDevicePrimaryCtxReset, 4.2)]
    fn release_primary(call: Call, device: i32) -> Result<()> {
        call.device(device).map(drop)
    }

    #[export(hipDevicePrimaryCtxGetState, 4.2)]
    fn primary_state(call: Call, device: i32, flags: Out<u32>, active: Out<i32>) -> Result<()> {
        active.set_if_wanted(call.device(device)?.is_active().into());
        flags.set_if_wanted(0);
        Ok(())
    }

    #[export(hipDevicePrimaryCtxSetFlags, 4.2)]
    fn set_primary_flags(call: Call, device: i32) -> Result<()> {
        call.device(device).and(Err(Status::ContextAlreadyInUse.into()))
    }

    /// In AMD's runtime these do nothing.
    #[export(hipCtxEnablePeerAccess, 4.2)]
    #[export(hipCtxDisablePeerAccess, 4.2)]
    fn peer_access(_: Call) -> Result<()> {
        Ok(())
    }
);
