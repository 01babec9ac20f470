//! Host calls in a stream.
//!
//! The driver runs every stream's callbacks on one thread, so one that blocked would stop them all. Its callback only
//! hands the call to a thread of ours, and the stream waits on a word of pinned memory that the thread then writes.

use std::{
    collections::VecDeque,
    ffi::c_void,
    panic::{AssertUnwindSafe, catch_unwind},
    slice,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
    thread,
    time::Duration,
};

use anyhip_device::{Address, HostCall};
use parking_lot::{Condvar, Mutex};

use crate::{
    context::Context,
    driver::{CuStream, HOST_MEMORY_FOR_ALL_GPUS, Outcome, STREAM_WAIT_VALUE_GEQ, output},
    pool::Lease,
};

const WORDS_PER_PAGE: usize = 1024;
/// As for a thread that the program makes.
const STACK_BYTES: usize = 8 << 20;
/// How long a thread waits for another call before it ends.
const LINGER: Duration = Duration::from_secs(1);

/// There are never more jobs than idle threads, so no call waits behind another.
struct Helpers {
    idle: usize,
    jobs: VecDeque<Arc<Job>>,
}

static HELPERS: Mutex<Helpers> = Mutex::new(Helpers { idle: 0, jobs: VecDeque::new() });
static POSTED: Condvar = Condvar::new();

/// Counts finished calls. It only rises, also from one stream's use to the next, so a wait that is over stays over.
type Word = Arc<Lease<&'static AtomicU32>>;

/// One stream's word, once it has had a host call, and the count at which the last call is over.
#[derive(Default)]
pub struct Gate(Option<(Word, u32)>);

struct Job {
    call: HostCall,
    word: Word,
    count: u32,
}

impl Gate {
    /// # Safety
    /// The context is current, and the stream is alive and always the same.
    pub unsafe fn enqueue(&mut self, context: &Context, call: HostCall, stream: CuStream) -> Outcome {
        let (word, count) = match &mut self.0 {
            Some(gate) => gate,
            empty => {
                let word = context.gates.lend(|| new_words(context))?;
                let count = word.load(Ordering::Acquire);
                empty.insert((Arc::new(word), count))
            }
        };
        *count = count.wrapping_add(1);
        let job = Arc::into_raw(Arc::new(Job { call, word: word.clone(), count: *count }));
        // SAFETY: `start` takes over the job if the driver accepts it. Pinned memory has one address everywhere.
        unsafe {
            let driver = context.driver;
            driver.cuLaunchHostFunc(stream, start, job.cast_mut().cast()).inspect_err(|_| drop(Arc::from_raw(job)))?;
            driver.cuStreamWaitValue32_v2(stream, Address::of(word.as_ptr()), *count, STREAM_WAIT_VALUE_GEQ)
        }
    }
}

/// Gives one new word, and stocks the rest of its page.
fn new_words(context: &Context) -> Outcome<&'static AtomicU32> {
    // SAFETY: the page is never freed, and is zeroed before it is shared.
    let words = unsafe {
        let bytes = size_of::<[u32; WORDS_PER_PAGE]>() as u64;
        let page = output(|page| context.driver.cuMemHostAlloc(page, bytes, HOST_MEMORY_FOR_ALL_GPUS))?;
        page.as_ptr::<u32>().write_bytes(0, WORDS_PER_PAGE);
        slice::from_raw_parts(page.as_ptr::<AtomicU32>(), WORDS_PER_PAGE)
    };
    context.gates.stock(&words[1..]);
    Ok(&words[0])
}

unsafe extern "C" fn start(job: *mut c_void) {
    // SAFETY: `enqueue` made the pointer, and the driver calls this once.
    let job = unsafe { Arc::from_raw(job.cast::<Job>()) };
    let mut helpers = HELPERS.lock();
    if helpers.jobs.len() < helpers.idle {
        helpers.jobs.push_back(job);
        POSTED.notify_one();
        return;
    }
    drop(helpers);
    let threads_job = job.clone();
    let thread = thread::Builder::new().name("anyhip-callback".into()).stack_size(STACK_BYTES);
    if thread.spawn(move || help(threads_job)).is_err() {
        job.run();
    }
}

fn help(first: Arc<Job>) {
    let next = || {
        let mut helpers = HELPERS.lock();
        helpers.idle += 1;
        POSTED.wait_while_for(&mut helpers, |helpers| helpers.jobs.is_empty(), LINGER);
        helpers.idle -= 1;
        helpers.jobs.pop_front()
    };
    std::iter::once(first).chain(std::iter::from_fn(next)).for_each(|job| job.run());
}

impl Job {
    fn run(&self) {
        // The stream goes on whatever becomes of the call.
        let _ = catch_unwind(AssertUnwindSafe(&*self.call));
        self.word.store(self.count, Ordering::Release);
    }
}
