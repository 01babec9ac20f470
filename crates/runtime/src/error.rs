//! A status for the program, and a cause for the person running it.

use std::fmt;

use anyhip_device::FaultKind;

use crate::Status;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failed call. A bare status is an answer that correct programs ask for, such as "not ready"; a mistake has a
/// cause, which is printed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub status: Status,
    pub cause: Option<Box<str>>,
}

impl Status {
    #[cold]
    pub fn because(self, cause: impl fmt::Display) -> Error {
        Error { status: self, cause: Some(cause.to_string().into()) }
    }
}

impl Error {
    pub fn with_status(self, status: Status) -> Self {
        Self { status, ..self }
    }
}

/// Returns `Status::$status`, with a formatted cause, unless the condition holds.
#[macro_export]
macro_rules! require {
    ($condition:expr, $status:ident, $($cause:tt)+) => {
        if !$condition {
            return Err($crate::Status::$status.because(format_args!($($cause)+)));
        }
    };
}

/// Fails with a bare status unless the condition holds.
pub fn ensure(condition: bool, status: Status) -> Result<()> {
    if condition { Ok(()) } else { Err(status.into()) }
}

impl From<Status> for Error {
    fn from(status: Status) -> Self {
        Self { status, cause: None }
    }
}

impl From<anyhip_device::Error> for Error {
    fn from(error: anyhip_device::Error) -> Self {
        use anyhip_device::Error::*;
        let status = match &error {
            // Caching allocators run out on purpose, free something and ask again.
            OutOfMemory { .. } => return Status::OutOfMemory.into(),
            Unavailable(_) => Status::NoDevice,
            InvalidCode(_) => Status::InvalidImage,
            Untranslatable(_) => Status::InvalidDeviceFunction,
            OutOfResources(_) => Status::LaunchOutOfResources,
            Unsupported(_) => Status::NotSupported,
            Fault(fault) if matches!(fault.kind, FaultKind::IllegalAddress(_)) => Status::IllegalAddress,
            Fault(_) => Status::LaunchFailure,
            System(_) => Status::Unknown,
        };
        status.because(error)
    }
}

impl From<anyhip_code_object::Error> for Error {
    fn from(error: anyhip_code_object::Error) -> Self {
        use anyhip_code_object::Error::*;
        match &error {
            NoCodeFor { .. } => Status::NoBinaryForGpu.because(format_args!("{error}; set ANYHIP_ARCH to one of them")),
            OutOfMemory => Status::OutOfMemory.because(error),
            NoKernel(_) => Status::NotFound.because(error),
            UndefinedSymbol(_) => Status::SharedObjectSymbolNotFound.because(error),
            _ => Status::InvalidImage.because(error),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.cause {
            Some(cause) => write!(f, "{}: {cause}", self.status),
            None => self.status.fmt(f),
        }
    }
}
