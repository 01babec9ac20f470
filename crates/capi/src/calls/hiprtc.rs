//! Run-time compilation. ABI 5 and 6 export it from this library too; AMD's `libhiprtc` needs no GPU and does the work.

use std::ffi::{CStr, CString, c_void};
use std::sync::OnceLock;

use anyhip_runtime::log;

use super::prelude::*;

const INTERNAL_ERROR: i32 = 11;
const FORWARDED: &str = "needs AMD's libhiprtc";

/// The function of this call's name in `libhiprtc`, as the type `F`.
///
/// # Safety
/// `F` is a function pointer that can call it.
unsafe fn forwarded<F>(call: Call) -> Option<F> {
    static LIBRARIES: [OnceLock<Address>; 2] = [const { OnceLock::new() }; 2];
    let library = *LIBRARIES[usize::from(call.abi == Abi::V5)].get_or_init(|| {
        let names = [if call.abi == Abi::V5 { c"libhiprtc.so.5" } else { c"libhiprtc.so.6" }, c"libhiprtc.so"];
        // SAFETY: the name is terminated, and loading AMD's library is what the program asks for.
        let open = |name: &CStr| Address::of(unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_LAZY) });
        names.into_iter().map(open).find(|library| !library.is_null()).unwrap_or_else(|| {
            log::report(format_args!("compiling at run time needs AMD's {:?}, which cannot be loaded", names[0]));
            Address::NULL
        })
    });
    let name = CString::new(call.rules.name).ok().filter(|_| !library.is_null())?;
    // SAFETY: the library stays open, and the caller vouches for the type.
    unsafe {
        let function: *mut c_void = libc::dlsym(library.as_ptr(), name.as_ptr());
        (!function.is_null()).then(|| std::mem::transmute_copy(&function))
    }
}

type Word = Address;

exports!(
    /// Each takes at most six integers or pointers, which all travel in registers, so one signature serves them all.
    #[export(hiprtcAddNameExpression, 4.2, [5, 6], no_status, limited(FORWARDED))]
    #[export(hiprtcCompileProgram, 4.2, [5, 6], no_status, limited(FORWARDED))]
    #[export(hiprtcCreateProgram, 4.2, [5, 6], no_status, limited(FORWARDED))]
    #[export(hiprtcDestroyProgram, 4.2, [5, 6], no_status, limited(FORWARDED))]
    #[export(hiprtcGetBitcode, 5.3, [5, 6], no_status, limited(FORWARDED))]
    #[export(hiprtcGetBitcodeSize, 5.3, [5, 6], no_status, limited(FORWARDED))]
    #[export(hiprtcGetCode, 4.2, [5, 6], no_status, limited(FORWARDED))]
    #[export(hiprtcGetCodeSize, 4.2, [5, 6], no_status, limited(FORWARDED))]
    #[export(hiprtcGetLoweredName, 4.2, [5, 6], no_status, limited(FORWARDED))]
    #[export(hiprtcGetProgramLog, 4.2, [5, 6], no_status, limited(FORWARDED))]
    #[export(hiprtcGetProgramLogSize, 4.2, [5, 6], no_status, limited(FORWARDED))]
    #[export(hiprtcLinkAddFile, 4.2, [5, 6], no_status, limited(FORWARDED))]
    #[export(hiprtcLinkComplete, 4.2, [5, 6], no_status, limited(FORWARDED))]
    #[export(hiprtcLinkCreate, 4.2, [5, 6], no_status, limited(FORWARDED))]
    #[export(hiprtcLinkDestroy, 4.2, [5, 6], no_status, limited(FORWARDED))]
    #[export(hiprtcVersion, 4.2, [5, 6], no_status, limited(FORWARDED))]
    fn forward(call: Call, a: Word, b: Word, c: Word, d: Word, e: Word, f: Word) -> Result<Plain<i32>> {
        // SAFETY: see above.
        let function = unsafe { forwarded::<extern "C" fn(Word, Word, Word, Word, Word, Word) -> i32>(call) };
        Ok(Plain(function.map_or(INTERNAL_ERROR, |function| function(a, b, c, d, e, f))))
    }

    #[export(hiprtcLinkAddData, 4.2, [5, 6], no_status, limited(FORWARDED))]
    fn forward_eight(
        call: Call,
        a: Word,
        b: Word,
        c: Word,
        d: Word,
        e: Word,
        f: Word,
        g: Word,
        h: Word,
    ) -> Result<Plain<i32>> {
        // SAFETY: it takes eight integers or pointers.
        let function =
            unsafe { forwarded::<extern "C" fn(Word, Word, Word, Word, Word, Word, Word, Word) -> i32>(call) };
        Ok(Plain(function.map_or(INTERNAL_ERROR, |function| function(a, b, c, d, e, f, g, h))))
    }

    #[export(hiprtcGetErrorString, 4.2, [5, 6], no_status, limited(FORWARDED))]
    fn error_string(call: Call, code: i32) -> Result<Plain<Address>> {
        // SAFETY: that is its type.
        let function = unsafe { forwarded::<extern "C" fn(i32) -> Address>(call) };
        Ok(Plain(function.map_or(Address::of(c"libhiprtc cannot be loaded".as_ptr()), |function| function(code))))
    }
);
