//! How this library's own static and thread-local objects end. The linker sends its calls of two functions of the C
//! library here (see `build.rs`); the program's calls are not affected.

use std::ffi::{c_int, c_void};
use std::sync::LazyLock;

type Destructor = unsafe extern "C" fn(*mut c_void);

/// Static objects, which are LLVM's, are never destroyed. A compile thread may be using them at exit, and the program's
/// exit handlers may still launch kernels.
#[unsafe(export_name = "__wrap___cxa_atexit")]
extern "C" fn at_exit(_: Destructor, _object: *mut c_void, _library: *mut c_void) -> c_int {
    0
}

/// One of a thread's objects, in a list with the newest first.
struct Pending {
    destructor: Destructor,
    object: *mut c_void,
    next: *mut Pending,
}

/// `None` if the process has used up its keys, in which case threads' objects are left as they are.
static LIST: LazyLock<Option<libc::pthread_key_t>> = LazyLock::new(|| {
    let mut key = 0;
    // SAFETY: the library is never unloaded, so the key's destructor stays valid.
    (unsafe { libc::pthread_key_create(&mut key, Some(destroy_all)) } == 0).then_some(key)
});

/// The C library's version takes the loader's lock, to keep the caller loaded. But a library's constructors and
/// destructors hold that lock while they wait for kernels, and a worker that needs it to start would never run them.
#[unsafe(export_name = "__wrap___cxa_thread_atexit_impl")]
extern "C" fn at_thread_exit(destructor: Destructor, object: *mut c_void, _library: *mut c_void) -> c_int {
    let Some(key) = *LIST else { return 0 };
    // SAFETY: the key is valid, and its value is only ever such a list.
    unsafe {
        let head = Box::new(Pending { destructor, object, next: libc::pthread_getspecific(key).cast() });
        libc::pthread_setspecific(key, Box::into_raw(head).cast())
    }
}

/// Objects that the destructors themselves create start a new list, and the C library calls this again.
unsafe extern "C" fn destroy_all(head: *mut c_void) {
    let mut next = head.cast::<Pending>();
    while !next.is_null() {
        // SAFETY: each node came from a box, and its object lasts until its thread has ended.
        unsafe {
            let pending = Box::from_raw(next);
            (pending.destructor)(pending.object);
            next = pending.next;
        }
    }
}
