//! Turns a kernel's stray access into an error. Every other signal goes where it would have gone without anyhip.

mod moving;
mod unwind;

use std::{
    ffi::{c_int, c_void},
    mem, ptr,
    sync::{LazyLock, OnceLock},
};

use anyhip_device::Address;
use libc::{SA_ONSTACK, SA_RESETHAND, SA_SIGINFO, SIG_DFL, SIG_IGN, SIGBUS, SIGSEGV, sigaction, siginfo_t};
use parking_lot::Mutex;

pub use self::moving::holding_writers;
use self::unwind::Landing;

const SIGNALS: [c_int; 2] = [SIGSEGV, SIGBUS];

type Handler = extern "C" fn(c_int, *mut siginfo_t, *mut c_void);

/// A program may put its own handler over ours, and pass on to ours what it does not want. So each handler that we
/// displace gets an entry point of its own, and a chain that passes through us twice still comes to an end.
const HANDLERS: [Handler; 8] =
    [handle::<0>, handle::<1>, handle::<2>, handle::<3>, handle::<4>, handle::<5>, handle::<6>, handle::<7>];
static DISPLACED: [[OnceLock<sigaction>; HANDLERS.len()]; SIGNALS.len()] =
    [const { [const { OnceLock::new() }; HANDLERS.len()] }; SIGNALS.len()];

/// Finds the [`Guard`] of a thread that is in a kernel. Rust's thread-locals may allocate, which a handler must not.
static GUARD: LazyLock<libc::pthread_key_t> = LazyLock::new(|| {
    let mut key = 0;
    // SAFETY: the pointer is valid.
    assert_eq!(unsafe { libc::pthread_key_create(&mut key, None) }, 0, "the process has used all its thread keys");
    key
});

struct Guard {
    landing: Landing,
    outcome: Result<(), Option<Address>>,
}

fn current_action(signal: c_int) -> sigaction {
    // SAFETY: zero bytes are a valid action, and this only reads the current one.
    unsafe {
        let mut action = mem::zeroed();
        sigaction(signal, ptr::null(), &mut action);
        action
    }
}

/// Puts our handlers in front. Test frameworks set and reset their own around each test, so each launch checks,
/// at the cost of one system call.
pub fn install_handlers() {
    static INSTALLING: Mutex<()> = Mutex::new(());
    LazyLock::force(&GUARD);
    let is_ours = |action: &sigaction| HANDLERS.iter().any(|&handler| handler as usize == action.sa_sigaction);
    if is_ours(&current_action(SIGSEGV)) {
        return;
    }
    let _installing = INSTALLING.lock();
    // `SIGSEGV` comes last, so a launch that finds it ours finds both.
    for (signal, displaced) in SIGNALS.into_iter().zip(&DISPLACED).rev() {
        let theirs = current_action(signal);
        if is_ours(&theirs) {
            continue;
        }
        let holds_theirs =
            |entry: &OnceLock<sigaction>| entry.get_or_init(|| theirs).sa_sigaction == theirs.sa_sigaction;
        if let Some(generation) = displaced.iter().position(holds_theirs) {
            let sa_flags = theirs.sa_flags & !SA_RESETHAND | SA_SIGINFO | SA_ONSTACK;
            let ours = sigaction { sa_sigaction: HANDLERS[generation] as usize, sa_flags, ..theirs };
            // SAFETY: the handler has the signature that `SA_SIGINFO` asks for.
            unsafe { sigaction(signal, &ours, ptr::null_mut()) };
        }
    }
}

/// Runs a kernel, and if it faults gives the address, where the processor reports one.
///
/// # Safety
/// Wherever `kernel` can fault, its frames own nothing and hold no lock.
pub unsafe fn catch(kernel: &mut dyn FnMut()) -> Result<(), Option<Address>> {
    let mut guard = Guard { landing: Landing::default(), outcome: Ok(()) };
    let guard = &raw mut guard;
    // SAFETY: the guard outlives its entry, and the caller lets the frames be discarded.
    unsafe {
        libc::pthread_setspecific(*GUARD, guard.cast());
        Landing::call(&raw mut (*guard).landing, kernel);
        libc::pthread_setspecific(*GUARD, ptr::null());
        (*guard).outcome
    }
}

extern "C" fn handle<const GENERATION: usize>(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: the system passes valid pointers, and a thread has a guard only while `catch` is below it on the stack.
    unsafe {
        // A process that sends a signal gives it a code of zero or less.
        let is_fault = !info.is_null() && (*info).si_code > 0;
        if is_fault && signal == SIGSEGV && moving::may_retry(Address::of((*info).si_addr()).0) {
            return;
        }
        if let Some(guard) = libc::pthread_getspecific(*GUARD).cast::<Guard>().as_mut().filter(|_| is_fault) {
            guard.outcome = Err(((*info).si_code != libc::SI_KERNEL).then(|| Address::of((*info).si_addr())));
            return guard.landing.resume_at(&mut *context.cast());
        }
        if is_fault && anyhip_check::checker().is_some_and(|it| it.host_faulted(Address::of((*info).si_addr()))) {
            return;
        }
        let Some(theirs) = DISPLACED[usize::from(signal == SIGBUS)][GENERATION].get() else { return };
        let is_fatal = theirs.sa_sigaction == SIG_DFL || theirs.sa_sigaction == SIG_IGN && is_fault;
        if is_fatal || theirs.sa_flags & SA_RESETHAND != 0 {
            libc::signal(signal, SIG_DFL);
        }
        match theirs.sa_sigaction {
            // A fault happens again on return, and then shows a debugger or a core dump where it was.
            SIG_DFL if !is_fault => _ = libc::raise(signal),
            SIG_DFL | SIG_IGN => {}
            // A handler without `SA_SIGINFO` ignores the last two arguments.
            handler => mem::transmute::<usize, Handler>(handler)(signal, info, context),
        }
    }
}

/// Runs `start` with the program's asynchronous signals blocked, so that a thread it makes never receives one.
pub fn with_only_faults<T>(start: impl FnOnce() -> T) -> T {
    // SAFETY: the sets are initialised before they are read.
    let before = unsafe {
        let (mut blocked, mut before) = (mem::zeroed(), mem::zeroed());
        libc::sigfillset(&mut blocked);
        for synchronous in [SIGSEGV, SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP, libc::SIGSYS, libc::SIGPROF] {
            libc::sigdelset(&mut blocked, synchronous);
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, &blocked, &mut before);
        before
    };
    let result = start();
    // SAFETY: it is the mask that the thread had.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut()) };
    result
}
