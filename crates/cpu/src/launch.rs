//! Runs a launch: hands out its workgroups in order, in chunks, and keeps them moving when some wait for others.

use std::{
    any::Any,
    cell::RefCell,
    ops::Range,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use anyhip_codegen::Variant;
use anyhip_device::{
    Address, Apertures, DISPATCH_PACKET_BYTES, Error, Fault, FaultKind, Launch, LoadedKernel, Module, QUEUE_DESCRIPTOR,
    Result,
};
use anyhip_ir::{
    Trap,
    launch::{Dispatch, Engine, Scheduler},
};
use parking_lot::Mutex;
use smallvec::SmallVec;

use crate::{
    fault,
    float_mode::DefaultFloatMode,
    kernel::{CpuKernel, Form},
    mapping::{HUGE_PAGE, Mapping},
    pool::{Blocked, Job, Pool},
};

/// For each of the pool's threads, how many workgroups of one launch may be under way at once. Each has a thread.
pub const MAX_RESIDENT_PER_THREAD: usize = 16;
/// Long enough that taking a chunk costs nothing, and short enough that other queues are not kept waiting.
const CHUNK_TIME: Duration = Duration::from_micros(250);
/// No chunk is more than this part of a thread's share of what is left, since workgroups may differ in cost.
const CHUNKS_PER_SHARE: u64 = 4;
/// Bounds on how long a launch may go without finishing a workgroup before those that yield count as waiting.
const PATIENCE: Range<Duration> = Duration::from_millis(1)..Duration::from_millis(100);

/// The most threads that a launch has: its helpers, and the one that drives its queue.
fn most_threads(pool: &Pool, launch: &Launch, groups: u64) -> Result<usize> {
    let most = if launch.cooperative {
        groups as usize
    } else if launch.services.hostcall.is_null() {
        pool.size() * MAX_RESIDENT_PER_THREAD + 1
    } else {
        // There are hostcall packets only for the waves that the device says it can hold.
        pool.size() * launch.kernel.resident_workgroups(launch.geometry.work_items_per_workgroup(), 0)? as usize
    };
    Ok(groups.min(most as u64) as usize)
}

/// Memory for the dispatch packet and then the arguments.
#[derive(Default)]
pub struct ArgumentBlock(Vec<Line>);

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Line([u8; DISPATCH_PACKET_BYTES]);

impl ArgumentBlock {
    /// Gives the addresses that all of the launch's dispatches share.
    fn write(&mut self, kernel: &CpuKernel, launch: &Launch, dispatch_id: u64) -> Dispatch {
        static QUEUE: [u32; 64] = QUEUE_DESCRIPTOR;
        // Compilers widen loads of the arguments, so a spare line follows them.
        self.0.resize(kernel.arguments().bytes().div_ceil(size_of::<Line>()) + 2, Line([0; _]));
        let (packet, lines) = self.0.split_first_mut().expect("it has two lines or more");
        // SAFETY: a line is nothing but bytes.
        let arguments = unsafe { std::slice::from_raw_parts_mut(lines.as_mut_ptr().cast(), size_of_val(lines)) };
        let (queue, base) = (Address::of(&QUEUE), kernel.module.base());
        kernel.arguments().write(arguments, launch, &Apertures::translated(queue));
        packet.0 = launch.dispatch_packet(base + kernel.kernel.descriptor_address, Address::of(arguments));
        Dispatch {
            argument_address: Address::of(arguments).0,
            packet_address: Address::of(packet).0,
            queue_address: queue.0,
            image_base: base.0,
            dispatch_id,
            ..Dispatch::default()
        }
    }
}

/// The workgroups of one shape.
struct Part {
    dispatch: Dispatch,
    form: Arc<Form>,
    /// Workgroups are numbered through the whole launch.
    numbers: Range<u64>,
}

/// Partial workgroups along three axes make eight shapes.
type Parts = SmallVec<[Part; 8]>;

fn kernel_of(launch: &Launch) -> Arc<CpuKernel> {
    (launch.kernel.clone() as Arc<dyn Any + Send + Sync>).downcast().expect("a queue gets its own back end's kernels")
}

fn variant(launch: &Launch, dispatch: &Dispatch) -> Variant {
    Variant::new(dispatch, launch.geometry.workgroup, launch.geometry.remainder())
}

/// Translates what the launch needs, so that it is the program's call that fails if anything does.
pub fn prepare(launch: &Launch) -> Result<()> {
    let kernel = kernel_of(launch);
    launch.dispatches([u32::MAX; 3]).try_for_each(|dispatch| kernel.form(variant(launch, &dispatch)).map(drop))
}

/// Runs a launch to its end, on a worker.
pub fn run(pool: &Pool, launch: &Launch, block: &mut ArgumentBlock, dispatch_id: u64) -> Result<()> {
    let kernel = kernel_of(launch);
    fault::install_handlers();
    let addresses = block.write(&kernel, launch, dispatch_id);
    let (mut parts, mut groups) = (Parts::new(), 0u64);
    for shape in launch.dispatches([u32::MAX; 3]) {
        let Dispatch { first_group, group_count, group_size, lds_bytes, scratch_bytes, .. } = shape;
        let dispatch = Dispatch { first_group, group_count, group_size, lds_bytes, scratch_bytes, ..addresses };
        let end = group_count.iter().fold(1u64, |all, &count| all.saturating_mul(count.into())).saturating_add(groups);
        parts.push(Part { dispatch, form: kernel.form(variant(launch, &dispatch))?, numbers: groups..end });
        groups = end;
    }
    let most_threads = most_threads(pool, launch, groups)?;
    let _room = (!launch.services.hostcall.is_null()).then(|| {
        let waves = launch.geometry.work_items_per_workgroup().div_ceil(kernel.kernel.descriptor.wave_size);
        kernel.module.residency.reserve(pool, waves * most_threads as u32)
    });
    let running = Running {
        pool,
        kernel: &kernel,
        checked: kernel.checked()?.map(|kernel| anyhip_check::Launch::new(kernel, launch, &addresses)),
        parts: &parts,
        groups,
        most_threads,
        cooperative: launch.cooperative,
        start: Instant::now(),
        next: AtomicU64::new(0),
        given_back: Mutex::default(),
        given_back_groups: AtomicU64::new(0),
        progress_nanoseconds: AtomicU64::new(0),
        failure: OnceLock::new(),
    };
    if groups == 1 {
        running.work(&|| false)
    } else {
        pool.share(&running)
    }
    running.failure.into_inner().map_or(Ok(()), Err)
}

struct Running<'a> {
    pool: &'a Pool,
    kernel: &'a Arc<CpuKernel>,
    checked: Option<Arc<anyhip_check::Launch>>,
    parts: &'a [Part],
    groups: u64,
    most_threads: usize,
    cooperative: bool,
    start: Instant,
    /// The first workgroup that no thread has taken.
    next: AtomicU64,
    /// Workgroups that a stalled thread had taken and not started.
    given_back: Mutex<Vec<Range<u64>>>,
    given_back_groups: AtomicU64,
    /// When a workgroup last finished, counted from the start.
    progress_nanoseconds: AtomicU64,
    failure: OnceLock<Error>,
}

thread_local! {
    static WORKSPACE: RefCell<Option<Mapping>> = const { RefCell::new(None) };
}

/// This thread's memory for LDS, scratch and waves. An overrun faults.
fn workspace(bytes: usize) -> std::io::Result<*mut u8> {
    WORKSPACE.with_borrow_mut(|mapping| {
        let bytes = (bytes as u64).max(1).next_multiple_of(HUGE_PAGE);
        mapping.take_if(|old| old.addresses().end - old.addresses().start < bytes + HUGE_PAGE);
        let start = match mapping {
            Some(old) => old.addresses().start,
            None => {
                let new = Mapping::reserve(bytes + HUGE_PAGE)?;
                new.open(new.addresses().start..new.addresses().start + bytes)?;
                mapping.insert(new).addresses().start
            }
        };
        Ok(Address(start).as_ptr())
    })
}

impl Running<'_> {
    fn part(&self, group: u64) -> &Part {
        &self.parts[self.parts.partition_point(|part| part.numbers.end <= group)]
    }

    fn unstarted(&self) -> u64 {
        self.groups - self.next.load(Relaxed) + self.given_back_groups.load(Relaxed)
    }

    /// The end of a chunk that starts at this workgroup.
    fn chunk_end(&self, first: u64) -> u64 {
        let Part { form, numbers, .. } = self.part(first);
        // Where each workgroup waits for the one before, long chunks would run one after another.
        if self.cooperative || form.waits.load(Relaxed) {
            return first + 1;
        }
        let by_time = (CHUNK_TIME.as_nanos() as u64).checked_div(form.group_nanoseconds.load(Relaxed)).unwrap_or(1);
        let by_share = (numbers.end - first) / (self.pool.size() as u64 * CHUNKS_PER_SHARE);
        first + by_time.min(by_share).max(1)
    }

    /// Takes the lowest workgroups that no thread has.
    fn take_chunk(&self) -> Option<Range<u64>> {
        if self.given_back_groups.load(Relaxed) > 0 {
            let mut ranges = self.given_back.lock();
            if let Some(group) = ranges.iter_mut().min_by_key(|range| range.start).and_then(Range::next) {
                ranges.retain(|range| !range.is_empty());
                self.given_back_groups.fetch_sub(1, Relaxed);
                return Some(group..group + 1);
            }
        }
        let mut end = 0;
        let first = self.next.fetch_update(Relaxed, Relaxed, |first| {
            end = (first < self.groups).then(|| self.chunk_end(first))?;
            Some(end)
        });
        Some(first.ok()?..end)
    }

    fn give_back(&self, groups: Range<u64>) {
        let mut ranges = self.given_back.lock();
        self.given_back_groups.fetch_add(groups.end - groups.start, Relaxed);
        ranges.push(groups);
        drop(ranges);
        self.pool.ask_for_help();
    }

    /// Long loops yield too, so a launch that has been making progress is given as long again.
    fn is_stuck(&self) -> bool {
        let progress = Duration::from_nanos(self.progress_nanoseconds.load(Relaxed));
        self.cooperative || self.start.elapsed() > progress + progress.clamp(PATIENCE.start, PATIENCE.end)
    }

    fn fault(&self, kind: FaultKind) -> Error {
        Fault { kernel: self.kernel.kernel.name.clone(), kind }.into()
    }

    fn run_chunk(&self, chunk: Range<u64>) -> Result<()> {
        let part = self.part(chunk.start);
        let Part { dispatch, form, numbers } = part;
        let watcher = self.checked.as_ref().map(anyhip_check::Launch::watcher);
        let engine: &dyn Engine = if let Some(watcher) = &watcher { watcher } else { self.kernel.engine(form) };
        let bytes = engine.workspace_bytes(dispatch);
        let workspace = workspace(bytes).map_err(|_| Error::OutOfMemory { bytes: bytes as u64 })?;
        let mut turn = Turn { running: self, part, groups: chunk.end - chunk.start, blocked: None };
        let groups = chunk.start - numbers.start..chunk.end - numbers.start;

        let (started, mut outcome) = (self.start.elapsed(), Ok(()));
        // SAFETY: the runtime has checked the launch, the workspace is this thread's, and engines own nothing.
        unsafe { fault::catch(&mut || outcome = engine.run(dispatch, groups.clone(), workspace, &mut turn)) }
            .map_err(|address| self.fault(FaultKind::IllegalAddress(address)))?;
        outcome.map_err(|trap| match trap {
            Trap::Abort => self.fault(FaultKind::Trap),
            Trap::BadJump | Trap::IllegalInstruction => self.fault(FaultKind::IllegalInstruction),
        })?;
        let ended = self.start.elapsed();

        self.progress_nanoseconds.store(ended.as_nanos() as u64, Relaxed);
        let per_group = ((ended - started).as_nanos() as u64 / turn.groups).max(1);
        // One measurement may be of cold caches, page faults or a thread that lost its core.
        let ahead = form.group_nanoseconds.swap(per_group, Relaxed).min(per_group).saturating_mul(self.unstarted());
        self.kernel.credit(form, ended - started, Duration::from_nanos(ahead));
        Ok(())
    }
}

impl Job for Running<'_> {
    fn wanted(&self, helpers: usize) -> usize {
        let room = self.most_threads.saturating_sub(1 + helpers);
        if self.failure.get().is_some() { 0 } else { self.unstarted().min(room as u64) as usize }
    }

    fn work(&self, leave: &dyn Fn() -> bool) {
        let _mode = DefaultFloatMode::enter();
        while self.failure.get().is_none()
            && let Some(chunk) = self.take_chunk()
        {
            let panicked = |_| Err(Error::System(format!("anyhip failed while running {:?}", self.kernel.kernel.name)));
            match catch_unwind(AssertUnwindSafe(|| self.run_chunk(chunk))).unwrap_or_else(panicked) {
                Err(error) => _ = self.failure.set(error),
                Ok(()) if leave() => return,
                Ok(()) => {}
            }
        }
    }
}

/// One thread's run of one chunk.
struct Turn<'a> {
    running: &'a Running<'a>,
    part: &'a Part,
    /// Those that it has not given back.
    groups: u64,
    blocked: Option<Blocked<'a>>,
}

impl Scheduler for Turn<'_> {
    fn stalled(&mut self, unstarted: &mut Range<u64>) -> bool {
        let running = self.running;
        if !unstarted.is_empty() {
            let first = self.part.numbers.start;
            self.part.form.waits.store(true, Relaxed);
            self.groups -= unstarted.end - unstarted.start;
            running.give_back(first + unstarted.start..first + unstarted.end);
            unstarted.end = unstarted.start;
        }
        if self.blocked.is_none() && running.is_stuck() {
            self.blocked = Some(running.pool.block());
        }
        if running.pool.is_oversubscribed() {
            std::thread::yield_now();
        }
        running.failure.get().is_none()
    }
}
