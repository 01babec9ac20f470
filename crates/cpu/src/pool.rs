//! The worker threads.
//!
//! The pool keeps [`Pool::size`] threads busy while there is work for them. A thread that waits for something says so,
//! and then does not count, so another is woken or started in its place. That is all that forward progress needs.

use std::{
    collections::VecDeque,
    io,
    sync::{
        Arc, Weak,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use anyhip_device::{Error, Priority, Result};
use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::fault;

/// About what it costs to sleep and be woken.
const SPIN: Duration = Duration::from_micros(40);
/// A thread beyond the pool's size ends after sleeping this long.
const SPARE_THREAD_LIFE: Duration = Duration::from_secs(1);
/// Host calls run on workers, and expect the stack of an ordinary thread.
const STACK_BYTES: usize = 8 << 20;
/// Waking takes a system call, so each thread wakes a few more and they wake the rest.
const WAKE_FAN_OUT: usize = 2;

/// Work for one thread.
pub trait Task: Send + Sync {
    fn run(self: Arc<Self>);
}

/// Work in pieces, which any number of threads may share.
pub trait Job: Sync {
    /// How many more threads it could use, beside its owner and this many helpers.
    fn wanted(&self, helpers: usize) -> usize;

    /// Does pieces until none is left or, between two of them, `leave` holds. It does not panic.
    fn work(&self, leave: &dyn Fn() -> bool);
}

struct Posting<'a> {
    job: &'a dyn Job,
    helpers: AtomicUsize,
}

impl Posting<'_> {
    fn wanted(&self) -> usize {
        self.job.wanted(self.helpers.load(Relaxed))
    }
}

/// Its counters change only under the lock. They are atomic so that a spinning thread can watch them.
pub struct Pool {
    this: Weak<Pool>,
    size: usize,
    cores: usize,
    state: Mutex<State>,
    busy: AtomicUsize,
    blocked: AtomicUsize,
    waiting_tasks: AtomicUsize,
    /// Changes when there may be new work.
    news: AtomicUsize,
    woken: Condvar,
    helper_left: Condvar,
}

#[derive(Default)]
struct State {
    tasks: VecDeque<Arc<dyn Task>>,
    /// Each lives until its owner takes it from here, which it does only when it has no helpers.
    jobs: Vec<&'static Posting<'static>>,
    threads: usize,
    /// Threads that are looking for work, or have been told to.
    searching: usize,
    sleeping: usize,
    /// Sleepers that have been told to search and have not yet heard.
    wakeups: usize,
}

type Locked<'a> = MutexGuard<'a, State>;

/// Starts a thread that receives none of the program's signals.
pub fn spawn_thread(name: &str, stack_bytes: usize, body: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let builder = std::thread::Builder::new().name(name.into()).stack_size(stack_bytes);
    fault::with_only_faults(|| builder.spawn(body)).map(drop)
}

impl Pool {
    pub fn new(size: usize, cores: usize) -> Arc<Self> {
        Arc::new_cyclic(|this| Self {
            this: this.clone(),
            size,
            cores,
            state: Mutex::default(),
            busy: AtomicUsize::new(0),
            blocked: AtomicUsize::new(0),
            waiting_tasks: AtomicUsize::new(0),
            news: AtomicUsize::new(0),
            woken: Condvar::new(),
            helper_left: Condvar::new(),
        })
    }

    pub fn size(&self) -> usize {
        self.size
    }

    /// Makes sure of one thread. The rest start when there is work for them, and the pool does without if they cannot.
    pub fn start(&self) -> Result<()> {
        let mut state = self.state.lock();
        if state.threads == 0 {
            self.spawn(&mut state).map_err(|error| Error::System(format!("cannot start a worker thread: {error}")))?;
        }
        Ok(())
    }

    /// Whether `done` comes to hold in about the time that sleeping would cost.
    pub fn spin_until(&self, done: impl Fn() -> bool) -> bool {
        let start = Instant::now();
        while !done() {
            if self.cores == 1 || start.elapsed() > SPIN {
                return false;
            }
            std::hint::spin_loop();
        }
        true
    }

    pub fn has_waiting_tasks(&self) -> bool {
        self.waiting_tasks.load(Relaxed) > 0
    }

    /// Whether some of its threads may be waiting for a core.
    pub fn is_oversubscribed(&self) -> bool {
        self.busy.load(Relaxed) + self.blocked.load(Relaxed) > self.cores || self.cores == 1
    }

    pub fn post(&self, task: Arc<dyn Task>, priority: Priority) {
        let mut state = self.state.lock();
        if priority == Priority::High {
            state.tasks.push_front(task)
        } else {
            state.tasks.push_back(task)
        }
        self.waiting_tasks.store(state.tasks.len(), Relaxed);
        self.recruit(&mut state);
    }

    /// A job that wanted no more threads now does.
    pub fn ask_for_help(&self) {
        self.recruit(&mut self.state.lock());
    }

    /// Does a job to its end, with the help of any free threads. The caller is one of the busy threads.
    pub fn share(&self, job: &dyn Job) {
        let posting = Posting { job, helpers: AtomicUsize::new(0) };
        let mut state = self.state.lock();
        // SAFETY: it is taken off the list below, under the lock and with no helper left, and jobs do not panic.
        state.jobs.push(unsafe { std::mem::transmute::<&Posting<'_>, &'static Posting<'static>>(&posting) });
        self.recruit(&mut state);
        let alone = || posting.helpers.load(Relaxed) == 0;
        loop {
            MutexGuard::unlocked(&mut state, || {
                job.work(&|| false);
                self.spin_until(alone);
            });
            if !alone() {
                self.busy.fetch_sub(1, Relaxed);
                self.recruit(&mut state);
                self.helper_left.wait_while(&mut state, |_| !alone());
                self.busy.fetch_add(1, Relaxed);
            }
            // A helper may have given pieces back before it left.
            if posting.wanted() == 0 {
                return state.jobs.retain(|&other| !std::ptr::addr_eq(other, &posting));
            }
        }
    }

    /// As [`Self::share`], from a thread that is not the pool's.
    pub fn share_as_guest(&self, job: &dyn Job) {
        self.busy.fetch_add(1, Relaxed);
        self.share(job);
        self.busy.fetch_sub(1, Relaxed);
        self.ask_for_help();
    }

    /// The calling thread, a busy one, is waiting for as long as the result lives.
    pub fn block(&self) -> Blocked<'_> {
        let mut state = self.state.lock();
        self.busy.fetch_sub(1, Relaxed);
        self.blocked.fetch_add(1, Relaxed);
        self.recruit(&mut state);
        Blocked(self)
    }

    /// Finds threads for the work that has none.
    fn recruit(&self, state: &mut Locked) {
        let demand = state.tasks.len() + state.jobs.iter().map(|posting| posting.wanted()).sum::<usize>();
        let wanted = demand.min(self.size.saturating_sub(self.busy.load(Relaxed)));
        if wanted > 0 {
            self.news.fetch_add(1, Relaxed);
        }
        for _ in 0..wanted.saturating_sub(state.searching).min(WAKE_FAN_OUT) {
            if state.sleeping == 0 {
                _ = self.spawn(state);
                continue;
            }
            state.sleeping -= 1;
            state.wakeups += 1;
            state.searching += 1;
            self.woken.notify_one();
        }
    }

    fn spawn(&self, state: &mut Locked) -> io::Result<()> {
        let pool = self.this.upgrade().expect("a pool in use is alive");
        spawn_thread("anyhip worker", STACK_BYTES, move || pool.serve())?;
        state.threads += 1;
        state.searching += 1;
        Ok(())
    }

    fn serve(&self) {
        let mut state = self.state.lock();
        let mut may_spin = true;
        loop {
            if self.busy.load(Relaxed) < self.size && self.do_some_work(&mut state) {
                may_spin = true;
            } else if may_spin && self.busy.load(Relaxed) + state.searching <= self.size.min(self.cores) {
                let news = self.news.load(Relaxed);
                may_spin = MutexGuard::unlocked(&mut state, || self.spin_until(|| self.news.load(Relaxed) != news));
            } else if self.sleep(&mut state) {
                may_spin = true;
            } else {
                return;
            }
        }
    }

    /// Tasks come first, and then the job with the fewest helpers, since the others may be waiting for it.
    fn do_some_work(&self, state: &mut Locked) -> bool {
        if let Some(task) = state.tasks.pop_front() {
            self.waiting_tasks.store(state.tasks.len(), Relaxed);
            self.while_busy(state, || task.run());
            return true;
        }
        let open = state.jobs.iter().filter(|posting| posting.wanted() > 0);
        let Some(&posting) = open.min_by_key(|posting| posting.helpers.load(Relaxed)) else { return false };
        posting.helpers.fetch_add(1, Relaxed);
        self.while_busy(state, || {
            posting.job.work(&|| self.busy.load(Relaxed) > self.size || self.has_waiting_tasks())
        });
        if posting.helpers.fetch_sub(1, Relaxed) == 1 {
            self.helper_left.notify_all();
        }
        true
    }

    fn while_busy(&self, state: &mut Locked, work: impl FnOnce()) {
        state.searching -= 1;
        self.busy.fetch_add(1, Relaxed);
        self.recruit(state);
        MutexGuard::unlocked(state, work);
        self.busy.fetch_sub(1, Relaxed);
        state.searching += 1;
    }

    /// Gives `false` if the thread is to end.
    fn sleep(&self, state: &mut Locked) -> bool {
        state.searching -= 1;
        state.sleeping += 1;
        while state.wakeups == 0 {
            if state.threads <= self.size {
                self.woken.wait(state);
            } else if self.woken.wait_for(state, SPARE_THREAD_LIFE).timed_out()
                && state.wakeups == 0
                && state.threads > self.size
            {
                state.sleeping -= 1;
                state.threads -= 1;
                return false;
            }
        }
        state.wakeups -= 1;
        true
    }
}

pub struct Blocked<'a>(&'a Pool);

impl Drop for Blocked<'_> {
    fn drop(&mut self) {
        let _state = self.0.state.lock();
        self.0.blocked.fetch_sub(1, Relaxed);
        self.0.busy.fetch_add(1, Relaxed);
    }
}
