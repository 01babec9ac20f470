//! Copies that are calls and not packets.
//!
//! A GPU has two DMA engines, and each does its copies in order, even while the first waits for a signal. ROCr limits
//! their directions only on gfx90a. There engine 0 only uploads and engine 1 only downloads, so that a client that mixes
//! them up is caught.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU32, Ordering::SeqCst},
        mpsc::{self, Sender},
    },
    thread,
    time::Duration,
};

use anyhip_code_object::Processor;
use anyhip_device::{Address, Command, Extent, Priority, Queue, Region, Transfer};
use anyhip_hsa_abi::{Agent, Dimensions, Interval, Pitched, Signal, Status, function::Out};
use parking_lot::Mutex;
use serde_json::json;

use crate::{
    agent::{Gpu, HOST},
    export::{Result, given, items, mistake, put},
    probe::PROBE,
    signal::{self, SimSignal},
    system::System,
};

pub const DMA_ENGINES: usize = 2;
const UPLOADS: usize = 0;
const DOWNLOADS: usize = 1;
/// Where ROCr copies with a kernel of its own.
const BY_KERNEL: usize = DMA_ENGINES;

static PROFILED: AtomicBool = AtomicBool::new(false);

#[derive(Default)]
pub struct Engines([Engine; DMA_ENGINES + 1]);

#[derive(Default)]
struct Engine {
    jobs: Mutex<Option<Sender<Job>>>,
    pending: AtomicU32,
}

struct Job {
    transfer: Transfer,
    awaited: Vec<&'static SimSignal>,
    completion: Signal,
}

/// The GPU that does a copy, and a bit for each of its engines that can.
struct Route {
    gpu: &'static Gpu,
    engines: u32,
    usual_engine: usize,
}

impl Route {
    fn new(system: &'static System, to: Agent, from: Agent) -> Result<Self> {
        let gpu = system.node(from)?.or(system.node(to)?).or(system.gpus.first()).ok_or(Status::INVALID_AGENT)?;
        let is_with_host = (to == HOST) != (from == HOST);
        let usual_engine = match from {
            _ if to == from => BY_KERNEL,
            HOST => UPLOADS,
            _ => DOWNLOADS,
        };
        let is_limited = is_with_host && system.target.processor == Processor::Gfx90a;
        let engines = if is_limited { 1 << usual_engine } else { (1 << DMA_ENGINES) - 1 };
        Ok(Self { gpu, engines, usual_engine })
    }

    /// # Safety
    /// There are `count` signals to await.
    unsafe fn start(
        &self,
        engine: usize,
        transfer: Transfer,
        count: u32,
        awaited: *const Signal,
        completion: Signal,
    ) -> Result {
        let (system, gpu) = (System::get()?, self.gpu);
        require!((count == 0) == awaited.is_null(), INVALID_ARGUMENT, "the list of signals does not suit their number");
        // SAFETY: by the caller's word.
        let awaited =
            unsafe { items(awaited, count as usize) }?.iter().map(|&it| SimSignal::of(it)).collect::<Result<_>>()?;
        SimSignal::of(completion)?;
        if transfer.extent.is_empty() {
            return Ok(());
        }
        check_granted(system, gpu, &transfer).map_err(|(_, cause)| mistake(Status::INVALID_ARGUMENT, cause))?;
        PROBE.note(|| {
            let side = |region: Region| system.memory.owner(region.address).and_then(|it| Some(system.gpu(it).ok()?.node - 1));
            let Extent { width, height, depth } = transfer.extent;
            let (to, from, bytes) = (side(transfer.to), side(transfer.from), width * height * depth);
            json!({ "is": "copy", "gpu": gpu.node - 1, "engine": engine, "to_gpu": to, "from_gpu": from, "bytes": bytes })
        });
        let engine = &gpu.engines.0[engine];
        let mut jobs = engine.jobs.lock();
        let jobs = match &mut *jobs {
            Some(jobs) => jobs,
            none => {
                let ((sender, receiver), queue) = (mpsc::channel(), gpu.device.create_queue(Priority::Normal)?);
                let serve = move || receiver.into_iter().for_each(|job| engine.run(system, gpu, &queue, job));
                thread::Builder::new().name("hsa-sim copies".into()).spawn(serve)?;
                none.insert(sender)
            }
        };
        engine.pending.fetch_add(1, SeqCst);
        jobs.send(Job { transfer, awaited, completion }).map_err(|_| Status::ERROR.into())
    }
}

/// Gives the first address that the GPU may not touch, and what to say of it.
fn check_granted(system: &System, gpu: &Gpu, transfer: &Transfer) -> std::result::Result<(), (Address, String)> {
    let Extent { width, height, depth } = transfer.extent;
    let denied =
        [transfer.to, transfer.from].into_iter().find_map(|Region { address, row_pitch, slice_pitch, .. }| {
            system.memory.first_denied(
                gpu.agent(),
                address,
                (depth - 1) * slice_pitch + (height - 1) * row_pitch + width,
            )
        });
    denied.map_or(Ok(()), |at| Err((at, format!("a copy touches {at}, which is not granted to GPU {}", gpu.node - 1))))
}

impl Engine {
    fn run(&self, system: &System, gpu: &Gpu, queue: &Arc<dyn Queue>, job: Job) {
        job.awaited.iter().for_each(|&signal| signal::wait(&[signal], Duration::MAX, || signal.load() == 0));
        // The memory may have been freed since the call.
        if let Err((address, cause)) = check_granted(system, gpu, &job.transfer) {
            PROBE.report(cause);
            return system.fault(gpu, address);
        }
        let start = system.now();
        let copied = queue.run(&Command::Copy(job.transfer));
        self.pending.fetch_sub(1, SeqCst);
        match copied.map_err(Into::into).and_then(|()| SimSignal::of(job.completion)) {
            Ok(signal) => signal.complete(PROFILED.load(SeqCst).then(|| Interval { start, end: system.now() })),
            Err(refusal) => PROBE.report(refusal.cause.unwrap_or_default()),
        }
    }
}

impl System {
    /// The host does it, so any memory will do.
    pub fn copy_now(&self, transfer: Transfer) -> Result {
        if transfer.extent.is_empty() {
            return Ok(());
        }
        Ok(self.host.create_queue(Priority::Normal)?.run(&Command::Copy(transfer))?)
    }
}

fn linear(to: Address, from: Address, bytes: u64) -> Result<Transfer> {
    require!(!to.is_null() && !from.is_null(), INVALID_ARGUMENT, "a pointer is null");
    Ok(Transfer {
        to: Region::linear(to, bytes, None),
        from: Region::linear(from, bytes, None),
        extent: Extent::linear(bytes),
    })
}

fn region(memory: Option<&Pitched>, origin: Option<&Dimensions>) -> Result<Region> {
    let (&Pitched { base, row_pitch, slice_pitch }, [x, y, z]) = (given(memory)?, given(origin)?.sizes.map(u64::from));
    require!(
        (base.0 | row_pitch | slice_pitch).is_multiple_of(4),
        INVALID_ARGUMENT,
        "a base or a pitch is not aligned to 4"
    );
    Ok(Region { address: base + z * slice_pitch + y * row_pitch + x, row_pitch, slice_pitch, kind: None })
}

exports! {
    fn hsa_memory_copy(system, to: Address, from: Address, bytes: u64) {
        system.copy_now(linear(to, from, bytes)?)
    }

    fn hsa_amd_memory_copy_engine_status(system, to: Agent, from: Agent, free_engines: Out<u32>) {
        let Route { gpu, engines, .. } = Route::new(system, to, from)?;
        let idle = (0..DMA_ENGINES).filter(|&engine| gpu.engines.0[engine].pending.load(SeqCst) == 0);
        let free = engines & idle.map(|engine| 1 << engine).sum::<u32>();
        put(free_engines, free)?;
        if free == 0 { Err(Status::OUT_OF_RESOURCES.into()) } else { Ok(()) }
    }

    fn hsa_amd_memory_get_preferred_copy_engine(system, to: Agent, from: Agent, engines: Out<u32>) {
        put(engines, Route::new(system, to, from)?.engines)
    }

    fn hsa_amd_memory_async_copy(
        system, to: Address, to_agent: Agent, from: Address, from_agent: Agent, bytes: u64, count: u32,
        awaited: *const Signal, completion: Signal,
    ) {
        let route = Route::new(system, to_agent, from_agent)?;
        // SAFETY: the caller gives that many.
        unsafe { route.start(route.usual_engine, linear(to, from, bytes)?, count, awaited, completion) }
    }

    fn hsa_amd_memory_async_copy_on_engine(
        system, to: Address, to_agent: Agent, from: Address, from_agent: Agent, bytes: u64, count: u32,
        awaited: *const Signal, completion: Signal, engine: u32, never_by_kernel: bool,
    ) {
        let route = Route::new(system, to_agent, from_agent)?;
        let (suits, engines) = (engine.is_power_of_two() && engine & route.engines != 0, route.engines);
        require!(suits, INVALID_ARGUMENT, "{engine:#x} is not one of the engines {engines:#x} that copy in this direction");
        let engine = if route.usual_engine == BY_KERNEL && !never_by_kernel { BY_KERNEL } else { engine.ilog2() as usize };
        // SAFETY: the caller gives that many.
        unsafe { route.start(engine, linear(to, from, bytes)?, count, awaited, completion) }
    }

    fn hsa_amd_memory_async_copy_rect(
        system, to: Option<&Pitched>, to_origin: Option<&Dimensions>, from: Option<&Pitched>,
        from_origin: Option<&Dimensions>, size: Option<&Dimensions>, agent: Agent, direction: u32, count: u32,
        awaited: *const Signal, completion: Signal,
    ) {
        const HOST_TO_DEVICE: u32 = 1;

        let [width, height, depth] = given(size)?.sizes.map(u64::from);
        let transfer = Transfer { to: region(to, to_origin)?, from: region(from, from_origin)?, extent: Extent { width, height, depth } };
        let route = Route::new(system, system.gpu(agent)?.agent(), agent)?;
        let engine = if direction == HOST_TO_DEVICE { UPLOADS } else { DOWNLOADS };
        // SAFETY: the caller gives that many.
        unsafe { route.start(engine, transfer, count, awaited, completion) }
    }

    fn hsa_amd_profiling_async_copy_enable(_, enabled: bool) {
        PROFILED.store(enabled, SeqCst);
        Ok(())
    }
}
