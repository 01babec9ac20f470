//! The many ways to launch a kernel.

use std::sync::Arc;

use anyhip_runtime::launch::{self, Configuration, Grid, KernelCall, Shape, Together};
use anyhip_runtime::module::Function;
use anyhip_runtime::{Device, Event, limits};
use smallvec::SmallVec;

use super::prelude::*;

const NO_WAIT_BEFORE: u32 = 1;
const NO_WAIT_AFTER: u32 = 2;
/// What HIP promises a kernel's arguments may take. Larger ones work too, at the cost of an allocation.
const ARGUMENT_BYTES: usize = 4 << 10;

type Buffer = SmallVec<[u8; ARGUMENT_BYTES]>;
type Pointers = In<In<u8>>;

/// A launch in the terms that every form of the call comes down to.
#[derive(Clone, Copy)]
pub struct Request {
    /// A host stub, or a function's handle.
    pub kernel: Address,
    pub shape: Shape,
    /// A pointer to each argument.
    pub arguments: Pointers,
    /// Or else a list that names one buffer with all of them.
    pub extra: Pointers,
    pub cooperative: bool,
}

impl Request {
    /// With the grid in blocks and the kernel named by its stub.
    pub fn new(call: Call, kernel: Address, grid: dim3, block: dim3, shared_bytes: u64, arguments: Pointers) -> Self {
        let impossible = if call.abi == Abi::V6 { Status::InvalidValue } else { Status::InvalidConfiguration };
        let shape =
            Shape { grid: Grid::Blocks(grid.into()), block: block.into(), dynamic_lds_bytes: shared_bytes, impossible };
        Self { kernel, shape, arguments, extra: In::NULL, cooperative: false }
    }

    fn of_module(
        function: Handle<Function>,
        grid: Grid,
        block: [u32; 3],
        shared_bytes: u64,
        arguments: Pointers,
    ) -> Result<Self> {
        function.get()?;
        let shape = Shape { grid, block, dynamic_lds_bytes: shared_bytes, impossible: Status::InvalidValue };
        Ok(Self { kernel: Address(function.bits()), shape, arguments, extra: In::NULL, cooperative: false })
    }

    fn check<'a>(self, call: Call, device: &'static Device, buffer: &'a mut Buffer) -> Result<KernelCall<'a>> {
        let function = call.kernel(self.kernel, device)?;
        let arguments = self.pack(&function, buffer)?;
        let mut checked = KernelCall::new(function, self.kernel, self.shape, arguments)?;
        checked.set_cooperative(self.cooperative)?;
        Ok(checked)
    }

    pub fn to_owned(self, call: Call, device: &'static Device) -> Result<KernelCall<'static>> {
        self.check(call, device, &mut Buffer::new()).map(KernelCall::into_owned)
    }

    /// The sizes of the arguments come from the kernel: the pointers to them carry none.
    fn pack<'a>(self, function: &Function, buffer: &'a mut Buffer) -> Result<&'a [u8]> {
        const BUFFER_FOLLOWS: Address = Address(1);
        const SIZE_FOLLOWS: Address = Address(2);
        let (name, bytes) = (function.name(), function.parameter_bytes());
        if !self.extra.is_null() {
            require!(self.arguments.is_null(), InvalidValue, "the arguments of kernel {name:?} are given in both ways");
            let marks =
                self.extra.get()?.address() == BUFFER_FOLLOWS && self.extra.element(2)?.address() == SIZE_FOLLOWS;
            require!(marks, InvalidValue, "`extra` must be BUFFER_POINTER, a buffer, BUFFER_SIZE, its size, END");
            return self.extra.element(1)?.slice(bytes as u64);
        }
        buffer.resize(bytes, 0);
        for (index, place) in function.parameters().iter().enumerate() {
            let value = self.arguments.element(index).and_then(|pointer| pointer.slice(place.len() as u64));
            let missing =
                |_| Status::InvalidValue.because(format_args!("argument {index} of kernel {name:?} is missing"));
            buffer[place.clone()].copy_from_slice(value.map_err(missing)?);
        }
        Ok(buffer)
    }

    fn submit(self, call: Call, stream: Handle<Stream>) -> Result<()> {
        self.submit_between(call, stream, [Handle::NULL; 2])
    }

    /// Records the events that are not null before and after the kernel.
    fn submit_between(self, call: Call, stream: Handle<Stream>, [start, stop]: [Handle<Event>; 2]) -> Result<()> {
        let stream = launch_stream(call, stream)?;
        let event = |handle: Handle<Event>| (!handle.is_null()).then(|| handle.get()).transpose();
        let (start, stop) = (event(start)?, event(stop)?);
        let mut buffer = Buffer::new();
        let checked = self.check(call, stream.device(), &mut buffer)?;
        start.map_or(Ok(()), |start| start.record(&stream))?;
        checked.enqueue(&stream)?;
        stop.map_or(Ok(()), |stop| stop.record(&stream))
    }
}

fn launch_stream(call: Call, stream: Handle<Stream>) -> Result<Arc<Stream>> {
    call.stream(stream).map_err(|error| match error.status {
        Status::ContextIsDestroyed => error.with_status(Status::InvalidValue),
        _ => error,
    })
}

fn on_several_devices<T: Copy>(
    call: Call,
    (list, count, flags): (In<T>, u32, u32),
    cooperative: bool,
    read: impl Fn(&T) -> Result<(Request, Handle<Stream>)>,
) -> Result<()> {
    let devices = call.runtime()?.devices().len();
    require!((1..=devices).contains(&(count as usize)), InvalidValue, "{count} launches do not suit {devices} devices");
    check_flags(flags, (NO_WAIT_BEFORE | NO_WAIT_AFTER).into())?;
    let check = |entry: &T| {
        let (request, stream) = read(entry)?;
        let stream = launch_stream(call, stream)?;
        request.to_owned(call, stream.device()).map(|checked| (stream, checked))
    };
    let how =
        Together { cooperative, wait_before: flags & NO_WAIT_BEFORE == 0, wait_after: flags & NO_WAIT_AFTER == 0 };
    launch::launch_together(list.slice(count.into())?.iter().map(check).collect::<Result<_>>()?, how)
}

impl hipLaunchParams {
    fn read(&self, call: Call) -> Result<(Request, Handle<Stream>)> {
        Ok((Request::new(call, self.func, self.gridDim, self.blockDim, self.sharedMem, self.args), self.stream))
    }
}

impl<SharedBytes> LaunchConfiguration<SharedBytes> {
    /// The other attributes are hints.
    fn is_cooperative(&self) -> Result<bool> {
        const ONE_BLOCK: (u64, u32) = (1 << 32 | 1, 1);
        let attributes = self.attributes.slice(self.attribute_count.into())?;
        let mut clusters = attributes.iter().filter(|it| it.id == launch_attribute::CLUSTER);
        let single = clusters.all(|it| (it.value[0], it.value[1] as u32) == ONE_BLOCK);
        require!(single, InvalidClusterSize, "the device has no clusters of blocks");
        Ok(attributes.iter().any(|it| it.id == launch_attribute::COOPERATIVE && it.value[0] as u32 != 0))
    }
}

exports!(
    #[export(__hipPushCallConfiguration, 4.2, no_device)]
    #[export(hipConfigureCall, 4.2, no_device)]
    fn push(_: Call, grid: dim3, block: dim3, shared_bytes: u64, stream: Handle<Stream>) -> Result<()> {
        let (grid, block) = (grid.into(), block.into());
        Configuration { grid, block, dynamic_lds_bytes: shared_bytes, stream, arguments: Vec::new() }.push();
        Ok(())
    }

    #[export(__hipPopCallConfiguration, 4.2, no_device)]
    fn pop(
        _: Call,
        grid: Out<dim3>,
        block: Out<dim3>,
        shared_bytes: Out<u64>,
        stream: Out<Handle<Stream>>,
    ) -> Result<()> {
        let top = Configuration::pop()?;
        grid.set(top.grid.into())?;
        block.set(top.block.into())?;
        shared_bytes.set(top.dynamic_lds_bytes)?;
        stream.set(top.stream)
    }

    #[export(hipSetupArgument, 4.2)]
    fn add_argument(_: Call, value: In<u8>, bytes: u64, offset: u64) -> Result<()> {
        let (end, most) = (offset.saturating_add(bytes), anyhip_code_object::limits::ARGUMENT_BYTES);
        require!(end <= most, InvalidValue, "a kernel's arguments take at most {most} bytes");
        let (value, mut top) = (value.slice(bytes)?, Configuration::pop()?);
        top.arguments.resize(top.arguments.len().max(end as usize), 0);
        top.arguments[offset as usize..end as usize].copy_from_slice(value);
        top.push();
        Ok(())
    }

    #[export(hipLaunchByPtr, 4.2)]
    fn launch_configured(call: Call, kernel: Address) -> Result<()> {
        let top = Configuration::pop()?;
        let shape =
            Request::new(call, kernel, top.grid.into(), top.block.into(), top.dynamic_lds_bytes, In::NULL).shape;
        let stream = launch_stream(call, top.stream)?;
        KernelCall::new(call.kernel(kernel, stream.device())?, kernel, shape, &top.arguments)?.enqueue(&stream)
    }

    #[export(hipLaunchKernel, 4.2)]
    #[export(hipLaunchKernel_spt, 5.2, per_thread)]
    fn launch(
        call: Call,
        kernel: Address,
        grid: dim3,
        block: dim3,
        arguments: Pointers,
        shared_bytes: u64,
        stream: Handle<Stream>,
    ) -> Result<()> {
        Request::new(call, kernel, grid, block, shared_bytes, arguments).submit(call, stream)
    }

    /// Its flag allows the kernel to overtake earlier work, which it never has to.
    #[export(hipExtLaunchKernel, 4.2)]
    fn launch_timed(
        call: Call,
        kernel: Address,
        grid: dim3,
        block: dim3,
        arguments: Pointers,
        shared_bytes: u64,
        stream: Handle<Stream>,
        start: Handle<Event>,
        stop: Handle<Event>,
    ) -> Result<()> {
        Request::new(call, kernel, grid, block, shared_bytes, arguments).submit_between(call, stream, [start, stop])
    }

    #[export(hipLaunchCooperativeKernel, 4.2)]
    #[export(hipLaunchCooperativeKernel_spt, 5.2, per_thread)]
    fn launch_cooperative(
        call: Call,
        kernel: Address,
        grid: dim3,
        block: dim3,
        arguments: Pointers,
        shared_bytes: u32,
        stream: Handle<Stream>,
    ) -> Result<()> {
        let request = Request::new(call, kernel, grid, block, shared_bytes.into(), arguments);
        Request { cooperative: true, ..request }.submit(call, stream)
    }

    #[export(hipModuleLaunchKernel, 4.2)]
    fn launch_function(
        call: Call,
        function: Handle<Function>,
        grid_x: u32,
        grid_y: u32,
        grid_z: u32,
        block_x: u32,
        block_y: u32,
        block_z: u32,
        shared_bytes: u32,
        stream: Handle<Stream>,
        arguments: Pointers,
        extra: Pointers,
    ) -> Result<()> {
        let (blocks, most) = ([grid_x, grid_y, grid_z], limits::GRID_SIZE);
        let fits = (0..3).all(|axis| blocks[axis] <= most[axis]);
        require!(fits, InvalidValue, "the grid {blocks:?} is above the device's {most:?}");
        let (grid, block) = (Grid::Blocks(blocks), [block_x, block_y, block_z]);
        Request { extra, ..Request::of_module(function, grid, block, shared_bytes.into(), arguments)? }
            .submit(call, stream)
    }

    #[export(hipModuleLaunchCooperativeKernel, 5.5)]
    fn launch_function_cooperative(
        call: Call,
        function: Handle<Function>,
        grid_x: u32,
        grid_y: u32,
        grid_z: u32,
        block_x: u32,
        block_y: u32,
        block_z: u32,
        shared_bytes: u32,
        stream: Handle<Stream>,
        arguments: Pointers,
    ) -> Result<()> {
        let (grid, block) = (Grid::Blocks([grid_x, grid_y, grid_z]), [block_x, block_y, block_z]);
        let request = Request::of_module(function, grid, block, shared_bytes.into(), arguments)?;
        Request { cooperative: true, ..request }.submit(call, stream)
    }

    #[export(hipExtModuleLaunchKernel, 4.2, [6, 7])]
    #[export(hipHccModuleLaunchKernel, 4.2, [6, 7])]
    #[export(_Z24hipExtModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_j, 4.2)]
    #[export(_Z24hipHccModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_, 4.2)]
    fn launch_work_items(
        call: Call,
        function: Handle<Function>,
        items_x: u32,
        items_y: u32,
        items_z: u32,
        block_x: u32,
        block_y: u32,
        block_z: u32,
        shared_bytes: u64,
        stream: Handle<Stream>,
        arguments: Pointers,
        extra: Pointers,
        start: Handle<Event>,
        stop: Handle<Event>,
    ) -> Result<()> {
        let (grid, block) = (Grid::WorkItems([items_x, items_y, items_z]), [block_x, block_y, block_z]);
        let request = Request::of_module(function, grid, block, shared_bytes, arguments)?;
        Request { extra, ..request }.submit_between(call, stream, [start, stop])
    }

    #[export(hipLaunchKernelExC, 6.5)]
    fn launch_with_attributes(
        call: Call,
        how: In<hipLaunchConfig_t>,
        kernel: Address,
        arguments: Pointers,
    ) -> Result<()> {
        let how = how.get()?;
        let request = Request::new(call, kernel, how.grid, how.block, how.shared_bytes, arguments);
        Request { cooperative: how.is_cooperative()?, ..request }.submit(call, how.stream)
    }

    #[export(hipDrvLaunchKernelEx, 6.5)]
    fn launch_function_with_attributes(
        call: Call,
        how: In<HIP_LAUNCH_CONFIG>,
        function: Handle<Function>,
        arguments: Pointers,
        extra: Pointers,
    ) -> Result<()> {
        let how = how.get()?;
        let (grid, block) = (Grid::Blocks(how.grid.into()), how.block.into());
        let request = Request::of_module(function, grid, block, how.shared_bytes.into(), arguments)?;
        Request { extra, cooperative: how.is_cooperative()?, ..request }.submit(call, how.stream)
    }

    #[export(hipExtLaunchMultiKernelMultiDevice, 4.2)]
    fn launch_several(call: Call, launches: In<hipLaunchParams>, count: u32, flags: u32) -> Result<()> {
        on_several_devices(call, (launches, count, flags), false, |launch| launch.read(call))
    }

    #[export(hipLaunchCooperativeKernelMultiDevice, 4.2)]
    fn launch_several_cooperative(call: Call, launches: In<hipLaunchParams>, count: u32, flags: u32) -> Result<()> {
        on_several_devices(call, (launches, count, flags), true, |launch| launch.read(call))
    }

    #[export(hipModuleLaunchCooperativeKernelMultiDevice, 5.5)]
    fn launch_several_functions(
        call: Call,
        launches: In<hipFunctionLaunchParams>,
        count: u32,
        flags: u32,
    ) -> Result<()> {
        on_several_devices(call, (launches, count, flags), true, |launch| {
            let grid = Grid::Blocks([launch.gridDimX, launch.gridDimY, launch.gridDimZ]);
            let (block, shared_bytes) = ([launch.blockDimX, launch.blockDimY, launch.blockDimZ], launch.sharedMemBytes);
            Ok((
                Request::of_module(launch.function, grid, block, shared_bytes.into(), launch.kernelParams)?,
                launch.hStream,
            ))
        })
    }
);
