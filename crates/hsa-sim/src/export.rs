//! The C boundary: how a function is exported, and how it says no.

use std::{
    ffi::c_void,
    fmt,
    panic::{AssertUnwindSafe, catch_unwind},
};

use anyhip_hsa_abi::{
    Attribute, Status,
    function::{Data, Out, Visitor},
};

use crate::probe::PROBE;

pub type Result<T = ()> = std::result::Result<T, Refusal>;

/// A bare status is an answer that a correct client may get. A mistake has a cause, which is reported.
pub struct Refusal {
    pub status: Status,
    pub cause: Option<String>,
}

impl From<Status> for Refusal {
    fn from(status: Status) -> Self {
        Self { status, cause: None }
    }
}

impl From<anyhip_device::Error> for Refusal {
    fn from(error: anyhip_device::Error) -> Self {
        match error {
            anyhip_device::Error::OutOfMemory { .. } => Status::OUT_OF_RESOURCES.into(),
            other => mistake(Status::ERROR, other),
        }
    }
}

impl From<std::io::Error> for Refusal {
    fn from(error: std::io::Error) -> Self {
        mistake(Status::OUT_OF_RESOURCES, error)
    }
}

#[cold]
pub fn mistake(status: Status, cause: impl fmt::Display) -> Refusal {
    Refusal { status, cause: Some(cause.to_string()) }
}

/// Returns `Status::$status`, with a formatted cause, unless the condition holds.
macro_rules! require {
    ($condition:expr, $status:ident, $($cause:tt)+) => {
        if !$condition {
            return Err($crate::export::mistake(anyhip_hsa_abi::Status::$status, format_args!($($cause)+)));
        }
    };
}

/// Exports functions as they are, each checked against its declaration.
macro_rules! plain_exports {
    ($(fn $name:ident($($parameter:ident: $type:ty),* $(,)?) $(-> $result:ty)? $body:block)*) => {$(
        #[unsafe(export_name = concat!("anyhiphsa.ROCR_1.", stringify!($name)))]
        pub unsafe extern "C" fn $name($($parameter: $type),*) $(-> $result)? $body

        const _: anyhip_hsa_abi::function::$name = $name;
    )*};
}

/// Exports functions that give a status, and that need `hsa_init`. The first parameter receives the system.
macro_rules! exports {
    ($(fn $name:ident($system:pat $(, $parameter:ident: $type:ty)* $(,)?) $body:block)*) => {
        plain_exports! {$(
            fn $name($($parameter: $type),*) -> anyhip_hsa_abi::Status {
                $crate::export::boundary(stringify!($name), || {
                    let $system = $crate::system::System::get()?;
                    $body
                })
            }
        )*}
    };
}

/// Answers a `get_info` call from a table of attributes and their values.
macro_rules! answer {
    ($number:expr, $value:expr, $module:ident { $($($name:ident)|+ => $answer:expr),* $(,)? }) => {
        match $number {
            $($(number if number == anyhip_hsa_abi::attribute::$module::$name.number => {
                let answer = $answer;
                // SAFETY: the caller has room for this attribute's type.
                unsafe { $crate::export::give(&anyhip_hsa_abi::attribute::$module::$name, $value, answer) }
            })+)*
            // Clients ask about attributes that only some releases have.
            _ => Err(anyhip_hsa_abi::Status::INVALID_ARGUMENT.into()),
        }
    };
}

/// Methods that show fields of `self.descriptor`, which clients and kernels use too, as atomics.
macro_rules! atomic_fields {
    ($($name:ident: $atomic:ident),*) => {$(
        fn $name(&self) -> &$atomic {
            // SAFETY: the field is an aligned integer of that size, which lasts as long as `self`.
            unsafe { $atomic::from_ptr((&raw mut (*self.descriptor.get()).$name).cast()) }
        }
    )*};
}

pub fn boundary(function: &'static str, body: impl FnOnce() -> Result) -> Status {
    let call = AssertUnwindSafe(|| PROBE.admit(function).and_then(|()| body()));
    match catch_unwind(call).unwrap_or_else(|_| Err(Status::ERROR.into())) {
        Ok(()) => Status::SUCCESS,
        Err(Refusal { status, cause }) => {
            cause.inspect(|cause| PROBE.report(format_args!("{function}: {cause}")));
            status
        }
    }
}

fn null() -> Refusal {
    mistake(Status::INVALID_ARGUMENT, "a pointer is null")
}

pub fn given<T>(pointer: Option<T>) -> Result<T> {
    pointer.ok_or_else(null)
}

pub fn put<T>(out: Out<T>, value: T) -> Result {
    given(out).map(|out| *out = value)
}

/// # Safety
/// `place` is null or has room for a `T`.
pub unsafe fn give<Of, T>(_: &Attribute<Of, T>, place: *mut c_void, value: T) -> Result {
    // SAFETY: by the caller's word.
    unsafe { give_all(place, &[value]) }
}

/// # Safety
/// `place` is null or has room for the values.
pub unsafe fn give_all<T>(place: *mut c_void, values: &[T]) -> Result {
    if place.is_null() {
        return Err(null());
    }
    // SAFETY: by the caller's word. Bytes need no alignment.
    unsafe { place.cast::<u8>().copy_from(values.as_ptr().cast(), size_of_val(values)) };
    Ok(())
}

/// # Safety
/// `first` is null or leads to that many items, which last as long as the result.
pub unsafe fn items<'a, T>(first: *const T, count: usize) -> Result<&'a [T]> {
    match count {
        0 => Ok(&[]),
        _ if first.is_null() => Err(null()),
        // SAFETY: by the caller's word.
        _ => Ok(unsafe { std::slice::from_raw_parts(first, count) }),
    }
}

pub fn until_refused(statuses: impl IntoIterator<Item = Status>) -> Result {
    statuses.into_iter().find(|&status| status != Status::SUCCESS).map_or(Ok(()), |status| Err(status.into()))
}

/// # Safety
/// `data` suits the visitor.
pub unsafe fn visit<T>(items: impl IntoIterator<Item = T>, visitor: Visitor<T>, data: Data) -> Result {
    let visitor = given(visitor)?;
    // SAFETY: by the caller's word.
    until_refused(items.into_iter().map(|item| unsafe { visitor(item, data) }))
}
