//! An `LD_AUDIT` library that answers every request for AMD's HIP runtime with the one in its own folder.
//!
//! `LD_LIBRARY_PATH` loses to an RPATH and to `dlopen` of a full path, and `LD_PRELOAD` would have to guess which ABI a
//! program and its children want. The loader's audit interface sees each name before any search (`rtld-audit(7)`).
//!
//! Every process under `anyhip run` loads this, so it knows nothing else of anyhip.

use std::{
    ffi::{CStr, CString, c_char, c_uint, c_void},
    mem::MaybeUninit,
    sync::OnceLock,
};

const NAMES: [&str; 4] = ["libamdhip64.so", "libamdhip64.so.5", "libamdhip64.so.6", "libamdhip64.so.7"];
/// The flag for a name as it was asked for, before the loader tries folders.
const LA_SER_ORIG: c_uint = 1;

/// Which of [`NAMES`] stands in for this file. ROCm's own files have longer versions, as in `.so.6.4.60403`.
fn replacement(path: &[u8]) -> Option<usize> {
    let file = path.rsplit(|&byte| byte == b'/').next()?;
    NAMES.iter().enumerate().position(|(index, name)| match file.strip_prefix(name.as_bytes()) {
        Some([]) => true,
        Some([b'.', ..]) => index > 0,
        _ => false,
    })
}

/// The paths of [`NAMES`] beside this library.
fn replacements() -> Option<Vec<CString>> {
    let mut info = MaybeUninit::<libc::Dl_info>::uninit();
    // SAFETY: a successful call fills `info`, with a name that lasts as long as this library.
    let this = unsafe {
        let found = libc::dladdr(la_version as *const c_void, info.as_mut_ptr()) != 0;
        found.then(|| CStr::from_ptr(info.assume_init().dli_fname))?.to_bytes()
    };
    let folder = &this[..=this.iter().rposition(|&byte| byte == b'/')?];
    NAMES.iter().map(|name| CString::new([folder, name.as_bytes()].concat()).ok()).collect()
}

#[unsafe(no_mangle)]
pub extern "C" fn la_version(offered: c_uint) -> c_uint {
    offered
}

/// # Safety
/// `name` is a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn la_objsearch(name: *const c_char, _requester: *mut usize, flag: c_uint) -> *const c_char {
    static PATHS: OnceLock<Option<Vec<CString>>> = OnceLock::new();
    // SAFETY: by the caller's word.
    let index = replacement(unsafe { CStr::from_ptr(name) }.to_bytes()).filter(|_| flag == LA_SER_ORIG);
    index.and_then(|index| Some(PATHS.get_or_init(replacements).as_ref()?[index].as_ptr())).unwrap_or(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_hip_runtime_is_replaced_and_by_its_own_abi() {
        for (asked, given) in [
            ("libamdhip64.so.6", Some("libamdhip64.so.6")),
            ("/opt/rocm/lib/libamdhip64.so", Some("libamdhip64.so")),
            ("/opt/rocm/lib/libamdhip64.so.7.2.70204", Some("libamdhip64.so.7")),
            ("libamdhip64.so.60", None),
            ("libamdhip64.so.8", None),
            ("/libamdhip64.so/libc.so.6", None),
        ] {
            assert_eq!(replacement(asked.as_bytes()).map(|index| NAMES[index]), given);
        }
    }
}
