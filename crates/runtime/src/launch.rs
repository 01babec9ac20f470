//! Checking a kernel launch.

use std::borrow::Cow;
use std::sync::Arc;

use anyhip_device::{Address, Geometry, Launch, MemoryKind};

use crate::memory::{self, Block};
use crate::module::Function;
use crate::stream::{Completion, Ordering, Stream};
use crate::work::Work;
use crate::{Handle, Limit, Result, Status, limits, require, thread};

/// The sizes of a launch, as the program gives them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    pub grid: Grid,
    pub block: [u32; 3],
    pub dynamic_lds_bytes: u64,
    /// The status for an empty grid or block, or a block that is too large, which differs between calls and versions.
    pub impossible: Status,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grid {
    Blocks([u32; 3]),
    WorkItems([u32; 3]),
}

impl Shape {
    pub(crate) const SINGLE: Self =
        Self { grid: Grid::Blocks([1; 3]), block: [1; 3], dynamic_lds_bytes: 0, impossible: Status::InvalidValue };

    fn geometry(&self, function: &Function) -> Result<Geometry> {
        let (block, Grid::Blocks(size) | Grid::WorkItems(size)) = (self.block, self.grid);
        let refuse = |status: Status, why: std::fmt::Arguments<'_>| {
            Err(status
                .because(format_args!("kernel {:?} with grid {size:?} and block {block:?}: {why}", function.name())))
        };
        let work_items = block.into_iter().fold(1, u32::saturating_mul);
        let bound = function.kernel.max_group_size;
        if size.contains(&0) || work_items == 0 {
            return refuse(self.impossible, format_args!("a size is zero"));
        }
        function.lds_bytes(self.dynamic_lds_bytes)?;
        if work_items > limits::WORKGROUP_SIZE {
            return refuse(self.impossible, format_args!("a block has at most {} threads", limits::WORKGROUP_SIZE));
        } else if work_items > bound {
            return refuse(Status::LaunchFailure, format_args!("its launch bound is {bound} threads"));
        }
        let grid = match self.grid {
            Grid::WorkItems(grid) => grid,
            Grid::Blocks(blocks) => match [0, 1, 2].map(|axis| blocks[axis].checked_mul(block[axis])) {
                [Some(x), Some(y), Some(z)] => [x, y, z],
                _ => return refuse(Status::InvalidConfiguration, format_args!("a dimension has 2^32 threads or more")),
            },
        };
        let geometry = Geometry { grid, workgroup: [0, 1, 2].map(|axis| block[axis].min(grid[axis]) as u16) };
        if matches!(self.grid, Grid::WorkItems(_))
            && function.kernel.uniform_group_size
            && geometry.remainder() != [0; 3]
        {
            return refuse(Status::InvalidValue, format_args!("it was compiled for whole blocks only"));
        }
        Ok(geometry)
    }
}

/// A launch that is known to be possible.
#[derive(Clone)]
pub struct KernelCall<'a> {
    pub function: Arc<Function>,
    /// How the program named the kernel: by its host stub, or by a handle.
    pub given: Address,
    pub geometry: Geometry,
    pub dynamic_lds_bytes: u32,
    /// Laid out as [`Function::parameters`] says.
    pub arguments: Cow<'a, [u8]>,
    /// Present in a cooperative launch.
    pub(crate) grid: Option<GridRecord>,
}

impl<'a> KernelCall<'a> {
    pub fn new(function: Arc<Function>, given: Address, shape: Shape, arguments: &'a [u8]) -> Result<Self> {
        let geometry = shape.geometry(&function)?;
        function.prepare()?;
        let dynamic_lds_bytes = shape.dynamic_lds_bytes as u32;
        Ok(Self { function, given, geometry, dynamic_lds_bytes, arguments: arguments.into(), grid: None })
    }

    pub fn into_owned(self) -> KernelCall<'static> {
        KernelCall { arguments: Cow::Owned(self.arguments.into_owned()), ..self }
    }

    pub fn is_cooperative(&self) -> bool {
        self.grid.is_some()
    }

    pub fn set_cooperative(&mut self, cooperative: bool) -> Result<()> {
        if cooperative {
            let work_items = self.geometry.work_items_per_workgroup();
            let resident = self.function.resident_on_device(work_items, self.dynamic_lds_bytes.into())?;
            let (most, count) =
                (u64::from(resident).min(limits::COOPERATIVE_WORKGROUPS), volume(self.geometry.workgroups()));
            let name = self.function.name();
            require!(
                count <= most,
                CooperativeLaunchTooLarge,
                "kernel {name:?} has {count} blocks; {most} can run together"
            );
        }
        let total = volume(self.geometry.grid);
        self.grid = cooperative.then_some(GridRecord { shared: Address::NULL, rank: 0, grids: 1, earlier: 0, total });
        Ok(())
    }

    /// Runs the kernel in a stream of its own device.
    pub fn enqueue(self, stream: &Arc<Stream>) -> Result<()> {
        let (own, other) = (self.function.device().ordinal(), stream.device().ordinal());
        require!(
            own == other,
            InvalidDevice,
            "the kernel is loaded on device {own} and the stream is device {other}'s"
        );
        stream.enqueue(&Work::Kernel(self), Completion::Async)
    }

    pub(crate) fn command(&self) -> Result<Launch<'_>> {
        let (function, device) = (&self.function, self.function.device());
        let descriptor = &function.kernel.descriptor;
        let stack_bytes = if descriptor.dynamic_stack { device.limit(Limit::StackBytes) as u32 } else { 0 };
        Ok(Launch {
            kernel: function.loaded()?,
            geometry: self.geometry,
            arguments: Cow::Borrowed(&self.arguments),
            lds_bytes: descriptor.lds_bytes + self.dynamic_lds_bytes,
            dynamic_lds_bytes: self.dynamic_lds_bytes,
            scratch_bytes: descriptor.scratch_bytes.max(stack_bytes),
            cooperative: self.is_cooperative(),
            services: device.services.provide(device, function.needs)?,
        })
    }
}

fn volume(sizes: [u32; 3]) -> u64 {
    sizes.into_iter().map(u64::from).fold(1, u64::saturating_mul)
}

/// What the device library reads to synchronise a grid, or the grids of several devices.
#[derive(Clone, Copy, Debug)]
pub struct GridRecord {
    /// The barrier between grids.
    shared: Address,
    rank: u32,
    grids: u32,
    /// Work-items in the grids of lower rank.
    earlier: u64,
    total: u64,
}

impl GridRecord {
    pub(crate) fn words(&self, geometry: &Geometry) -> [u32; 12] {
        let halves = |value: u64| [value as u32, (value >> 32) as u32];
        let (barrier, workgroups) = ([0, 0], halves(volume(geometry.workgroups())));
        let pairs = [
            halves(self.shared.0),
            [self.rank, self.grids],
            halves(self.earlier),
            halves(self.total),
            barrier,
            workgroups,
        ];
        std::array::from_fn(|word| pairs[word / 2][word % 2])
    }
}

/// How a launch on several devices is made.
#[derive(Clone, Copy, Debug)]
pub struct Together {
    /// The grids can synchronise with each other.
    pub cooperative: bool,
    pub wait_before: bool,
    pub wait_after: bool,
}

/// Starts a grid on each of several devices.
pub fn launch_together(mut launches: Vec<(Arc<Stream>, KernelCall<'_>)>, how: Together) -> Result<()> {
    for (rank, (stream, _)) in launches.iter().enumerate() {
        require!(stream.ordering() != Ordering::Null, InvalidHandle, "launch {rank} is on the null stream");
        require!(!stream.is_capturing(), StreamCaptureUnsupported, "a launch on several devices cannot be captured");
        let alone = launches[..rank].iter().all(|(other, _)| other.device() != stream.device());
        require!(alone, InvalidDevice, "device {} has two of the launches", stream.device().ordinal());
    }
    let streams: Vec<_> = launches.iter().map(|(stream, _)| stream.clone()).collect();
    let wait_if = |wanted: bool| streams.iter().filter(|_| wanted).try_for_each(|stream| stream.end().wait());
    let barrier = if how.cooperative { Some(share_barrier(&mut launches)?) } else { None };
    wait_if(how.wait_before)?;
    let started = launches.into_iter().try_for_each(|(stream, call)| call.enqueue(&stream));
    if let Some(barrier) = barrier {
        streams[0].device().services.keep_until(barrier, streams.iter().map(Stream::end).collect());
    }
    started.and_then(|()| wait_if(how.wait_after))
}

/// Gives each grid its rank, and all of them one word to meet at.
fn share_barrier(launches: &mut [(Arc<Stream>, KernelCall<'_>)]) -> Result<Block> {
    let atomic = launches.len() == 1 || launches.iter().all(|(stream, _)| stream.device().description().host_atomics);
    require!(atomic, NotSupported, "a barrier between devices needs atomic operations on host memory");
    launches.iter_mut().try_for_each(|(_, call)| call.set_cooperative(true))?;
    let device = launches[0].0.device();
    let barrier = memory::block(device, MemoryKind::Pinned, size_of::<u64>() as u64)?;
    crate::services::clear(device, &barrier, MemoryKind::Pinned)?;
    let (grids, total) = (launches.len() as u32, launches.iter().map(|(_, call)| volume(call.geometry.grid)).sum());
    let mut earlier = 0;
    for (rank, (_, call)) in (0..).zip(launches) {
        call.grid = Some(GridRecord { shared: barrier.address(), rank, grids, earlier, total });
        earlier += volume(call.geometry.grid);
    }
    Ok(barrier)
}

/// What `<<<...>>>` gives, kept until the kernel's stub asks for it. Evaluating an argument may launch another kernel,
/// so each thread has a stack of these.
#[derive(Clone, Debug)]
pub struct Configuration {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub dynamic_lds_bytes: u64,
    pub stream: Handle<Stream>,
    /// Filled only by the oldest way to launch, an argument at a time.
    pub arguments: Vec<u8>,
}

impl Configuration {
    pub fn push(self) {
        thread::with(|thread| thread.configurations.push(self));
    }

    pub fn pop() -> Result<Self> {
        let top = thread::with(|thread| thread.configurations.pop());
        top.ok_or_else(|| Status::MissingConfiguration.because("no launch has been configured"))
    }
}
