//! Around every call: logging, starting the runtime, the capture rule, the last error and the panic barrier.

use std::cell::Cell;
use std::ffi::{CStr, c_char};
use std::fmt::{self, Debug};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use anyhip_device::Address;
use anyhip_runtime::log::{self, Level, Topic};
use anyhip_runtime::module::{Function, registry};
use anyhip_runtime::stream::{Completion, Stream, refuse_during_capture};
use anyhip_runtime::work::Work;
use anyhip_runtime::{Device, Handle, Result, Runtime, Status, trace};

use crate::export::{Abi, Rules};
use crate::process::Process;

thread_local! {
    /// What ABI 5 and 6 call the last error.
    pub static LAST_STATUS: Cell<Status> = const { Cell::new(Status::Success) };
    /// What ABI 7 does.
    pub static LAST_FAILURE: Cell<Status> = const { Cell::new(Status::Success) };
}

/// How a function's result becomes what C gets.
pub trait Reply: Sized {
    type C;

    fn to_c(result: Result<Self, Status>) -> Self::C;
}

impl Reply for () {
    type C = Status;

    fn to_c(result: Result<(), Status>) -> Status {
        result.err().unwrap_or(Status::Success)
    }
}

impl Reply for Status {
    type C = Self;

    fn to_c(result: Result<Self, Status>) -> Self {
        result.unwrap_or_else(|status| status)
    }
}

impl Reply for &'static CStr {
    type C = *const c_char;

    fn to_c(result: Result<Self, Status>) -> Self::C {
        result.map_or(std::ptr::null(), CStr::as_ptr)
    }
}

/// A value that C gets as it is. A failure gives the default.
pub struct Plain<T>(pub T);

impl<T: Default> Reply for Plain<T> {
    type C = T;

    fn to_c(result: Result<Self, Status>) -> T {
        result.map(|Plain(value)| value).unwrap_or_default()
    }
}

type Arguments<'a> = &'a [(&'a str, &'a dyn Debug)];

/// One call in progress: which export it is, and through which library it came.
#[derive(Clone, Copy)]
pub struct Call {
    pub abi: Abi,
    pub rules: &'static Rules,
}

impl Call {
    pub fn cross<T: Reply>(self, arguments: Arguments<'_>, mut body: impl FnMut() -> Result<T>) -> T::C {
        let mut reply = None;
        let status = self.guard(arguments, &mut || body().map(|value| reply = Some(value)));
        T::to_c(reply.ok_or(status))
    }

    fn guard(self, arguments: Arguments<'_>, body: &mut dyn FnMut() -> Result<()>) -> Status {
        let run = AssertUnwindSafe(|| self.run(arguments, body));
        // The panic's own message is on stderr already.
        let run = || catch_unwind(run).unwrap_or(Status::Unknown);
        // The calls that the compiler adds would only crowd a trace.
        let traced = trace::is_on() && !self.rules.name.starts_with("__");
        let status = if traced { trace::call(self.rules.name, run) } else { run() };
        if self.rules.sets_last_error {
            LAST_STATUS.set(status);
            if status != Status::Success && status != Status::NotReady {
                LAST_FAILURE.set(status);
            }
        }
        status
    }

    fn run(self, arguments: Arguments<'_>, body: &mut dyn FnMut() -> Result<()>) -> Status {
        let name = self.rules.name;
        let arguments = fmt::from_fn(|f| {
            let separators = std::iter::once("").chain(std::iter::repeat(", "));
            separators.zip(arguments).try_for_each(|(before, (name, value))| write!(f, "{before}{name}={value:?}"))
        });
        let traced = log::enabled(Level::Info, Topic::Calls);
        if traced {
            log::write(Level::Info, Topic::Calls, format_args!("{name} ( {arguments} )"));
        }
        let Err(error) = self.admit().and_then(|()| body()) else {
            if traced {
                log::write(Level::Info, Topic::Calls, format_args!("{name}: Returned {}", Status::Success));
            }
            return Status::Success;
        };
        let level = if error.status == Status::NotReady { Level::Info } else { Level::Error };
        log::write(level, Topic::Calls, format_args!("{name}: Returned {}", error.status));
        if error.cause.is_some() {
            log::report(format_args!("{name}: {error}"));
        }
        error.status
    }

    fn admit(self) -> Result<()> {
        if self.rules.needs_device {
            self.runtime()?;
        }
        anyhip_check::checker().inspect(|_| anyhip_check::set_current_call(self.rules.name));
        self.rules.during_capture.map_or(Ok(()), refuse_during_capture)
    }

    pub fn runtime(self) -> Result<&'static Runtime> {
        Runtime::start(&Process)
    }

    pub fn current_device(self) -> Result<&'static Device> {
        Ok(self.runtime()?.current_device())
    }

    pub fn device(self, ordinal: i32) -> Result<&'static Device> {
        self.runtime()?.device(ordinal)
    }

    pub fn stream(self, handle: Handle<Stream>) -> Result<Arc<Stream>> {
        let per_thread = self.rules.per_thread && handle.is_null_stream();
        if per_thread { Handle::PER_THREAD } else { handle }.resolve(self.current_device()?)
    }

    /// A kernel, named by its host stub or by a module's handle.
    pub fn kernel(self, name: Address, device: &'static Device) -> Result<Arc<Function>> {
        Handle::from_bits(name.0).find().map_or_else(|| registry::function(name, device), Ok)
    }

    /// The `Async` form of a call.
    pub fn enqueue<'a>(self, work: impl Into<Work<'a>>, stream: Handle<Stream>) -> Result<()> {
        self.stream(stream)?.enqueue(&work.into(), Completion::Async)
    }

    /// The form of a call that takes no stream.
    pub fn perform<'a>(self, work: impl Into<Work<'a>>) -> Result<()> {
        self.stream(Handle::NULL)?.enqueue(&work.into(), Completion::Sync)
    }
}
