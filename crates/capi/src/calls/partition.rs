//! ABI 7's execution contexts, and the resources that they are made from.

use anyhip_runtime::Event;
use anyhip_runtime::partition::{Partition, UnitSet, Units};

use super::prelude::*;

const COMPUTE_UNITS: u32 = 1;
const IGNORE_COSCHEDULING: u32 = 1;
const BACKFILL: u32 = 1;
const SHARED: &str = "the share of compute units is kept but not applied";

type Resources = Out<hipDevResource>;

fn check_type(kind: u32) -> Result<()> {
    require!(kind == COMPUTE_UNITS, InvalidResourceType, "the only resource is hipDevResourceTypeSm");
    Ok(())
}

impl hipDevResource {
    fn of(Units { device, split, first, count }: Units) -> Self {
        let kind = if count == 0 { 0 } else { COMPUTE_UNITS };
        let device = device.ordinal();
        Self { r#type: kind, device, split, first, count, least: 1, alignment: 1, ..Self::default() }
    }

    fn to_units(self, call: Call) -> Result<Units> {
        check_type(self.r#type)?;
        let Self { split, first, count, .. } = self;
        let all = Units::all_of(call.device(self.device)?);
        let inside = count != 0 && first.checked_add(count).is_some_and(|end| end <= all.count);
        require!(inside, InvalidResourceConfiguration, "the resource is no part of the device");
        Ok(Units { split, first, count, ..all })
    }
}

exports!(
    #[export(hipDeviceGetDevResource, 7.14)]
    fn of_device(call: Call, device: i32, resource: Resources, kind: u32) -> Result<()> {
        resource.check().and(check_type(kind))?;
        resource.set(hipDevResource::of(Units::all_of(call.device(device)?)))
    }

    #[export(hipStreamGetDevResource, 7.14)]
    fn of_stream(call: Call, stream: Handle<Stream>, resource: Resources, kind: u32) -> Result<()> {
        resource.check().and(check_type(kind))?;
        let stream = call.stream(stream).map_err(|error| error.with_status(Status::InvalidHandle))?;
        let count = stream.compute_units().into_iter().map(u32::count_ones).sum();
        resource.set(hipDevResource::of(Units { count, ..Units::all_of(stream.device()) }))
    }

    /// As in AMD's runtime, the program has room for all the resources that it made the context from.
    #[export(hipExecutionCtxGetDevResource, 7.14)]
    fn of_partition(_: Call, partition: Handle<Partition>, resources: Resources, kind: u32) -> Result<()> {
        let partition = partition.get()?;
        resources.check().and(check_type(kind))?;
        let last = partition.units().len();
        resources.set_all((1..).zip(partition.units()).map(|(number, &units)| {
            let next = resources.address() + (number * size_of::<hipDevResource>()) as u64;
            hipDevResource { next: if number == last { Address::NULL } else { next }, ..hipDevResource::of(units) }
        }))
    }

    #[export(hipDevSmResourceSplitByCount, 7.14)]
    fn split_evenly(
        call: Call,
        parts: Resources,
        count: Out<u32>,
        whole: In<hipDevResource>,
        rest: Resources,
        flags: u32,
        size: u32,
    ) -> Result<()> {
        let (whole, size) = (count.check().and(whole.get())?.to_units(call)?, size.max(1));
        require!(flags & IGNORE_COSCHEDULING == 0, NotSupported, "AMD's runtime does not take this flag either");
        if parts.is_null() {
            return count.set(whole.count / size);
        }
        let (made, left) = whole.divide((0..count.get()?.min(whole.count / size)).map(|_| size))?;
        rest.set_if_wanted(hipDevResource::of(left));
        count.set(made.len() as u32).and(parts.set_all(made.into_iter().map(hipDevResource::of)))
    }

    /// Sizes that are given as zero are chosen here, and written back.
    #[export(hipDevSmResourceSplit, 7.14)]
    fn split(
        call: Call,
        parts: Resources,
        count: u32,
        whole: In<hipDevResource>,
        rest: Resources,
        flags: u32,
        wishes: Out<hipDevSmResourceGroupParams>,
    ) -> Result<()> {
        let whole = check_flags(flags, 0).and(wishes.check()).and(whole.get())?.to_units(call)?;
        let (mut groups, mut left) = (In::from(wishes.address()).slice(count.into())?.to_vec(), whole.count);
        for hipDevSmResourceGroupParams { count, together, preferred, flags, .. } in &mut groups {
            *together = 1.max(*together);
            *preferred = if *preferred == 0 { *together } else { *preferred };
            let step = if *flags & BACKFILL == 0 { *together } else { 1 };
            *count = if *count == 0 { left / step * step } else { *count };
            let whole_steps = count >= together && count.is_multiple_of(step);
            require!(whole_steps, InvalidResourceConfiguration, "{count} units do not make sets of {together}");
            left = left.saturating_sub(*count);
        }
        let (made, left) = whole.divide(groups.iter().map(|group| group.count))?;
        rest.set_if_wanted(hipDevResource::of(left));
        wishes.set_all(groups.iter().copied())?;
        let describe = |(units, group): (_, hipDevSmResourceGroupParams)| hipDevResource {
            least: group.together,
            alignment: group.together,
            flags: group.flags,
            ..hipDevResource::of(units)
        };
        if parts.is_null() { Ok(()) } else { parts.set_all(made.into_iter().zip(groups).map(describe)) }
    }

    #[export(hipDevResourceGenerateDesc, 7.14)]
    fn gather(call: Call, set: Out<Handle<UnitSet>>, resources: In<hipDevResource>, count: u32) -> Result<()> {
        let units = resources.slice(count.into())?.iter().map(|resource| resource.to_units(call));
        set.set_with(|| UnitSet::create(units.collect::<Result<_>>()?))
    }

    #[export(hipGreenCtxCreate, 7.14, limited(SHARED))]
    fn create(
        call: Call,
        partition: Out<Handle<Partition>>,
        set: Handle<UnitSet>,
        device: i32,
        flags: u32,
    ) -> Result<()> {
        check_flags(flags, 0)?;
        partition.set_with(|| Partition::create(call.device(device)?, set))
    }

    #[export(hipDeviceGetExecutionCtx, 7.14)]
    fn whole(call: Call, partition: Out<Handle<Partition>>, device: i32) -> Result<()> {
        partition.set_with(|| Ok(call.device(device)?.whole_partition()))
    }

    #[export(hipExecutionCtxDestroy, 7.14)]
    fn destroy(_: Call, partition: Handle<Partition>) -> Result<()> {
        Partition::destroy(partition)
    }

    #[export(hipExecutionCtxStreamCreate, 7.14, limited(SHARED))]
    fn create_stream(
        _: Call,
        stream: Out<Handle<Stream>>,
        partition: Handle<Partition>,
        flags: u32,
        priority: i32,
    ) -> Result<()> {
        let (blocking, priority) = super::stream::settings(flags, priority)?;
        stream.set_with(|| partition.get()?.create_stream(blocking, priority))
    }

    #[export(hipExecutionCtxGetDevice, 7.14)]
    fn device(_: Call, device: Out<i32>, partition: Handle<Partition>) -> Result<()> {
        device.set(partition.get()?.device().ordinal())
    }

    #[export(hipExecutionCtxGetId, 7.14)]
    fn id(_: Call, partition: Handle<Partition>, id: Out<u64>) -> Result<()> {
        id.set(partition.get()?.id)
    }

    #[export(hipExecutionCtxSynchronize, 7.14)]
    fn synchronise(_: Call, partition: Handle<Partition>) -> Result<()> {
        partition.get()?.synchronise()
    }

    #[export(hipExecutionCtxRecordEvent, 7.14)]
    fn record(_: Call, partition: Handle<Partition>, event: Handle<Event>) -> Result<()> {
        partition.get()?.record(&*event.get()?)
    }

    #[export(hipExecutionCtxWaitEvent, 7.14)]
    fn wait(_: Call, partition: Handle<Partition>, event: Handle<Event>) -> Result<()> {
        partition.get()?.wait_for(&*event.get()?)
    }
);
