//! How `libanyhip.so` is linked. Rust's own version script hides all but its exports, LLVM included.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libanyhip.so");
    // The kernel cache knows the library by this.
    println!("cargo::rustc-cdylib-link-arg=-Wl,--build-id");
    // Its threads and exit handlers outlive a `dlclose`.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    // See `destructors.rs`.
    println!("cargo::rustc-cdylib-link-arg=-Wl,--wrap=__cxa_atexit,--wrap=__cxa_thread_atexit_impl");
}
