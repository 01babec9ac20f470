//! Events.

use anyhip_runtime::Event;
use anyhip_runtime::work::Work;

use super::prelude::*;

const BLOCKING_SYNC: u32 = 0x1;
const NO_TIMING: u32 = 0x2;
const INTERPROCESS: u32 = 0x4;
/// The three ways to choose how far a record flushes caches.
const FENCES: u32 = 0xe000_0000;
/// During a capture, the record or the wait becomes a node and not an edge.
const EXTERNAL: u32 = 0x1;

exports!(
    #[export(hipEventCreate, 4.2)]
    fn create(call: Call, event: Out<Handle<Event>>) -> Result<()> {
        create_with_flags(call, event, 0)
    }

    #[export(hipEventCreateWithFlags, 4.2)]
    fn create_with_flags(call: Call, event: Out<Handle<Event>>, flags: u32) -> Result<()> {
        check_flags(flags, (BLOCKING_SYNC | NO_TIMING | INTERPROCESS | FENCES).into())?;
        require!((flags & FENCES).count_ones() <= 1, InvalidValue, "the flags name two kinds of fence");
        let timed = flags & NO_TIMING == 0;
        require!(
            !timed || flags & INTERPROCESS == 0,
            InvalidValue,
            "an interprocess event needs hipEventDisableTiming"
        );
        let device = call.current_device()?;
        let create = || {
            if flags & INTERPROCESS == 0 { Event::create(device, timed) } else { Event::create_interprocess(device) }
        };
        event.set_with(|| Ok(create()))
    }

    #[export(hipEventDestroy, 4.2)]
    fn destroy(_: Call, event: Handle<Event>) -> Result<()> {
        Event::destroy(event)
    }

    #[export(hipEventRecord, 4.2)]
    #[export(hipEventRecord_spt, 5.2, per_thread)]
    fn record(call: Call, event: Handle<Event>, stream: Handle<Stream>) -> Result<()> {
        event.get()?.record(&call.stream(stream)?)
    }

    #[export(hipEventRecordWithFlags, 6.4)]
    fn record_with_flags(call: Call, event: Handle<Event>, stream: Handle<Stream>, flags: u32) -> Result<()> {
        check_flags(flags, EXTERNAL.into())?;
        if flags == EXTERNAL && call.stream(stream)?.is_capturing() {
            return call.enqueue(Work::Record(event, event.get()?), stream);
        }
        record(call, event, stream)
    }

    #[export(hipStreamWaitEvent, 4.2)]
    #[export(hipStreamWaitEvent_spt, 5.2, per_thread)]
    fn wait(call: Call, stream: Handle<Stream>, event: Handle<Event>, flags: u32) -> Result<()> {
        check_flags(flags, EXTERNAL.into())?;
        let waiter = call.stream(stream).map_err(|error| error.with_status(Status::InvalidHandle))?;
        let awaited = event.get()?;
        if flags == EXTERNAL && waiter.is_capturing() {
            return call.enqueue(Work::Wait(event, awaited), stream);
        }
        check_flags(flags, 0)?;
        awaited.hold(&waiter)
    }

    #[export(hipEventQuery, 4.2)]
    fn query(_: Call, event: Handle<Event>) -> Result<()> {
        event.get()?.query()
    }

    #[export(hipEventSynchronize, 4.2)]
    fn synchronise(_: Call, event: Handle<Event>) -> Result<()> {
        event.get()?.synchronise()
    }

    #[export(hipEventElapsedTime, 4.2)]
    fn elapsed(_: Call, milliseconds: Out<f32>, start: Handle<Event>, stop: Handle<Event>) -> Result<()> {
        milliseconds.set_with(|| stop.get()?.milliseconds_since(&*start.get()?))
    }
);
