//! Where the host was. Only addresses are kept until a finding needs their lines.

use std::{
    cell::Cell,
    ffi::{CStr, OsStr, c_void},
    os::unix::ffi::OsStrExt,
    path::PathBuf,
    sync::Arc,
};

use super::Side;
use crate::Checker;

/// Anyhip's own are among them.
const CAPTURED_FRAMES: usize = 40;
const SHOWN_FRAMES: usize = 8;

thread_local! {
    static CALL: Cell<&'static str> = const { Cell::new("the runtime") };
}

/// Names the HIP call that this thread is in.
pub fn set_current_call(name: &'static str) {
    CALL.set(name);
}

#[derive(Clone, Default)]
pub struct Stack {
    /// `None` for a fault.
    call: Option<&'static str>,
    returns: Arc<[usize]>,
}

impl Stack {
    pub fn capture() -> Self {
        let mut returns = [std::ptr::null_mut(); CAPTURED_FRAMES];
        // SAFETY: the buffer is this long.
        let count = unsafe { libc::backtrace(returns.as_mut_ptr(), CAPTURED_FRAMES as i32) } as usize;
        Self { call: Some(CALL.get()), returns: returns[..count].iter().map(|address| address.addr()).collect() }
    }

    /// From a signal handler.
    pub fn capture_fault() -> Self {
        Self { call: None, ..Self::capture() }
    }
}

/// The file that is loaded at an address, and what is added to the addresses in it.
fn module_at(address: usize) -> Option<(PathBuf, usize)> {
    const RTLD_DL_LINKMAP: i32 = 2;
    #[repr(C)]
    struct LinkMap {
        bias: usize,
        name: *const libc::c_char,
    }
    // SAFETY: zeros are a valid `Dl_info`, and the loader's entry starts with those two fields.
    unsafe {
        let (mut info, mut entry) = (std::mem::zeroed(), std::ptr::null_mut::<c_void>());
        let found = libc::dladdr1(std::ptr::without_provenance(address), &mut info, &mut entry, RTLD_DL_LINKMAP);
        let LinkMap { bias, name } = entry.cast::<LinkMap>().as_ref().filter(|_| found != 0)?;
        // The program's own entry has no name, and a loader that was given it as an argument is the executable.
        let path = |name| PathBuf::from(OsStr::from_bytes(CStr::from_ptr(name).to_bytes()));
        let is_loader = |path: &PathBuf| path.file_name().is_some_and(|name| name.as_bytes().starts_with(b"ld-"));
        let executable =
            || std::env::current_exe().ok().filter(|it| !is_loader(it)).unwrap_or_else(|| path(info.dli_fname));
        Some((if **name == 0 { executable() } else { path(*name) }, *bias))
    }
}

impl Side {
    pub fn of_host(checker: &Checker, stack: &Stack) -> Self {
        let modules: Vec<_> = stack.returns.iter().map(|&address| (address, module_at(address))).collect();
        let own = modules.iter().take_while(|(_, module)| *module == modules[0].1).count();
        // After a signal, the system's own frame comes next, and then the very address that faulted.
        let is_fault = stack.call.is_none();
        let (mut frames, mut sources) = (Vec::new(), checker.sources.lock());
        for (depth, (address, module)) in
            modules.into_iter().skip(own + usize::from(is_fault)).take(SHOWN_FRAMES).enumerate()
        {
            let (Some((path, bias)), within_call) = (module, usize::from(depth > 0 || !is_fault)) else { continue };
            frames.extend(sources.in_file(&path, (address - bias - within_call) as u64));
            if frames.last().is_some_and(|frame| frame.function.as_deref() == Some("main")) {
                break;
            }
        }
        Self { action: stack.call.unwrap_or("an access by the host").into(), by: None, frames }
    }
}
