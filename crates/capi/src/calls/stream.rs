//! Streams, and host functions in them.

use anyhip_device::Priority;
use anyhip_runtime::stream::Ordering;
use anyhip_runtime::work::{HostFunction, Work};

use super::prelude::*;
use crate::types::launch_attribute::{PRIORITY, WAITING_POLICY};

const NON_BLOCKING: u32 = 1;
const HIGHEST_PRIORITY: i32 = -1;
const LOWEST_PRIORITY: i32 = 1;
const WAITING_POLICIES: std::ops::RangeInclusive<u32> = 1..=4;

type Callback = unsafe extern "C" fn(Handle<Stream>, Status, Address);

pub fn host_function(function: Option<HostFn>, argument: Address) -> Result<HostFunction> {
    let function = function.ok_or_else(|| Status::InvalidValue.because("the host function is null"))?;
    // SAFETY: the program gives this function, to be called with this argument.
    Ok(HostFunction::new((Address::of(function as *const ()), argument), move || unsafe { function(argument) }))
}

/// Whether a new stream is blocking, and its priority.
pub fn settings(flags: u32, priority: i32) -> Result<(bool, Priority)> {
    check_flags(flags, NON_BLOCKING.into())?;
    let priority = match priority {
        ..=HIGHEST_PRIORITY => Priority::High,
        0 => Priority::Normal,
        LOWEST_PRIORITY.. => Priority::Low,
    };
    Ok((flags != NON_BLOCKING, priority))
}

/// The queries of a stream's settings refuse the null stream.
fn created(call: Call, stream: Handle<Stream>) -> Result<std::sync::Arc<Stream>> {
    require!(!stream.is_null() || call.rules.per_thread, InvalidValue, "the stream is null");
    call.stream(stream)
}

exports!(
    #[export(hipStreamCreate, 4.2)]
    fn create(call: Call, stream: Out<Handle<Stream>>) -> Result<()> {
        create_with_priority(call, stream, 0, 0)
    }

    #[export(hipStreamCreateWithFlags, 4.2)]
    fn create_with_flags(call: Call, stream: Out<Handle<Stream>>, flags: u32) -> Result<()> {
        create_with_priority(call, stream, flags, 0)
    }

    #[export(hipStreamCreateWithPriority, 4.2)]
    fn create_with_priority(call: Call, stream: Out<Handle<Stream>>, flags: u32, priority: i32) -> Result<()> {
        let (blocking, priority) = settings(flags, priority)?;
        stream.set_with(|| Stream::create(call.current_device()?, blocking, priority))
    }

    #[export(hipExtStreamCreateWithCUMask, 4.2, limited("the mask is kept but not applied"))]
    fn create_with_mask(call: Call, stream: Out<Handle<Stream>>, words: u32, mask: In<u32>) -> Result<()> {
        require!(!stream.is_null(), InvalidHandle, "the pointer for the stream is null");
        require!(words != 0, InvalidValue, "the mask is empty");
        let mask = mask.slice(words.into())?;
        create(call, stream)?;
        stream.get()?.get()?.compute_unit_mask.get_or_init(|| mask.into());
        Ok(())
    }

    #[export(hipExtStreamGetCUMask, 4.2)]
    fn mask(call: Call, stream: Handle<Stream>, words: u32, mask: Out<u32>) -> Result<()> {
        let units = call.stream(stream)?.compute_units();
        require!(words as usize >= units.len(), InvalidValue, "the mask needs {} words", units.len());
        mask.set_all(units)
    }

    #[export(hipStreamDestroy, 4.2)]
    fn destroy(_: Call, stream: Handle<Stream>) -> Result<()> {
        Stream::destroy(stream)
    }

    #[export(hipStreamQuery, 4.2)]
    #[export(hipStreamQuery_spt, 5.2, per_thread)]
    fn query(call: Call, stream: Handle<Stream>) -> Result<()> {
        call.stream(stream)?.query()
    }

    #[export(hipStreamSynchronize, 4.2)]
    #[export(hipStreamSynchronize_spt, 5.2, per_thread)]
    fn synchronise(call: Call, stream: Handle<Stream>) -> Result<()> {
        call.stream(stream)?.synchronise()
    }

    #[export(hipStreamGetFlags, 4.2)]
    #[export(hipStreamGetFlags_spt, 5.2, per_thread)]
    fn flags(call: Call, stream: Handle<Stream>, flags: Out<u32>) -> Result<()> {
        flags.set_with(|| Ok((created(call, stream)?.ordering() == Ordering::NonBlocking).into()))
    }

    #[export(hipStreamGetPriority, 4.2)]
    #[export(hipStreamGetPriority_spt, 5.2, per_thread)]
    fn priority(call: Call, stream: Handle<Stream>, priority: Out<i32>) -> Result<()> {
        priority.set(match call.stream(stream)?.priority() {
            Priority::High => HIGHEST_PRIORITY,
            Priority::Normal => 0,
            Priority::Low => LOWEST_PRIORITY,
        })
    }

    #[export(hipDeviceGetStreamPriorityRange, 4.2)]
    fn priority_range(_: Call, lowest: Out<i32>, highest: Out<i32>) -> Result<()> {
        lowest.set_if_wanted(LOWEST_PRIORITY);
        highest.set_if_wanted(HIGHEST_PRIORITY);
        Ok(())
    }

    #[export(hipStreamGetDevice, 4.2)]
    fn device(call: Call, stream: Handle<Stream>, device: Out<i32>) -> Result<()> {
        device.set_with(|| Ok(call.stream(stream)?.device().ordinal()))
    }

    #[export(hipGetStreamDeviceId, 4.2, no_status)]
    fn device_or_none(call: Call, stream: Handle<Stream>) -> Result<Plain<i32>> {
        Ok(Plain(call.stream(stream).map_or(-1, |stream| stream.device().ordinal())))
    }

    #[export(hipStreamGetId, 7.1)]
    fn id(call: Call, stream: Handle<Stream>, id: Out<u64>) -> Result<()> {
        id.set_with(|| Ok(call.stream(stream)?.id()))
    }

    #[export(hipLaunchHostFunc, 5.3)]
    #[export(hipLaunchHostFunc_spt, 5.3, per_thread)]
    fn launch_host_function(
        call: Call,
        stream: Handle<Stream>,
        function: Option<HostFn>,
        argument: Address,
    ) -> Result<()> {
        call.enqueue(Work::Host(host_function(function, argument)?), stream)
    }

    #[export(hipStreamAddCallback, 4.2)]
    #[export(hipStreamAddCallback_spt, 5.3, per_thread)]
    fn add_callback(
        call: Call,
        stream: Handle<Stream>,
        callback: Option<Callback>,
        argument: Address,
        flags: u32,
    ) -> Result<()> {
        check_flags(flags, 0)?;
        let callback = callback.ok_or_else(|| Status::InvalidValue.because("the callback is null"))?;
        require!(!call.stream(stream)?.is_capturing(), StreamCaptureUnsupported, "use hipLaunchHostFunc in a capture");
        // SAFETY: the program gives this function, to be called with these arguments.
        let run = move || unsafe { callback(stream, Status::Success, argument) };
        call.enqueue(Work::Host(HostFunction::new((Address::NULL, argument), run)), stream)
    }

    #[export(hipStreamGetAttribute, 7.1)]
    fn attribute(call: Call, stream: Handle<Stream>, attribute: u32, value: Out<u32>) -> Result<()> {
        match attribute {
            WAITING_POLICY => {
                value.set(call.stream(stream)?.waiting_policy.lock().unwrap_or(*WAITING_POLICIES.start()))
            }
            PRIORITY => priority(call, stream, value.cast()),
            _ => unknown("attribute of a stream", attribute),
        }
    }

    #[export(hipStreamSetAttribute, 7.1, limited("the policy is kept but not applied"))]
    fn set_attribute(call: Call, stream: Handle<Stream>, attribute: u32, value: In<u32>) -> Result<()> {
        let (stream, policy) = (call.stream(stream)?, value.get()?);
        let known = attribute == WAITING_POLICY && WAITING_POLICIES.contains(&policy);
        require!(known, InvalidValue, "only the policy for synchronisation can be set, to one of its four values");
        *stream.waiting_policy.lock() = Some(policy);
        Ok(())
    }

    #[export(hipStreamCopyAttributes, 7.2)]
    fn copy_attributes(call: Call, to: Handle<Stream>, from: Handle<Stream>) -> Result<()> {
        let policy = *call.stream(from)?.waiting_policy.lock();
        *call.stream(to)?.waiting_policy.lock() = policy;
        Ok(())
    }
);
