//! What can go wrong below the runtime.

use crate::Address;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Each message is one line that a user can act on.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The back end cannot start here: no driver, or no such hardware.
    #[error("{0}")]
    Unavailable(String),
    #[error("out of memory for {bytes} bytes")]
    OutOfMemory { bytes: u64 },
    #[error("{0}")]
    InvalidCode(String),
    /// The message names the kernel, the instruction and its address.
    #[error("{0}")]
    Untranslatable(String),
    /// The launch is valid in HIP, but needs more of something than this device has.
    #[error("{0}")]
    OutOfResources(String),
    #[error("{0}")]
    Unsupported(String),
    #[error(transparent)]
    Fault(#[from] Fault),
    /// The driver or the operating system failed in some other way.
    #[error("{0}")]
    System(String),
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::System(error.to_string())
    }
}

/// A kernel stopped abnormally.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("kernel {kernel:?} {kind}")]
pub struct Fault {
    /// Where the hardware does not say which kernel, the one most likely.
    pub kernel: String,
    pub kind: FaultKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FaultKind {
    #[error("touched {}", .0.map_or("an illegal address".into(), |at| format!("the illegal address {at}")))]
    IllegalAddress(Option<Address>),
    #[error("trapped, by a failed assertion or abort()")]
    Trap,
    #[error("reached code that cannot run")]
    IllegalInstruction,
}
