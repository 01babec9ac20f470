//! What can be wrong with GPU code.

use crate::Target;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("the data is neither an AMD GPU code object nor an offload bundle")]
    NotGpuCode,
    #[error("damaged {what}: {cause}")]
    Damaged { what: &'static str, cause: String },
    #[error("{0} is not supported")]
    Unsupported(String),
    #[error("{what} is {value}, above the limit of {limit}")]
    TooLarge { what: &'static str, value: u64, limit: u64 },
    #[error("there is not enough memory for the code object")]
    OutOfMemory,
    #[error("there is no code for {device}, only for: {}", available.join(", "))]
    NoCodeFor { device: Target, available: Vec<String> },
    #[error("there is no kernel named {0:?}")]
    NoKernel(String),
    #[error("the code object uses the symbol {0:?} and does not define it")]
    UndefinedSymbol(String),
    #[error("{0:?} is not a known AMD GPU; names look like gfx1100 or gfx90a:xnack-")]
    UnknownTarget(String),
}

impl Error {
    pub(crate) fn damaged(what: &'static str, cause: impl ToString) -> Self {
        Self::Damaged { what, cause: cause.to_string() }
    }

    /// Names what is damaged, where one reader serves several formats.
    pub(crate) fn within(self, what: &'static str) -> Self {
        if let Self::Damaged { cause, .. } = self { Self::Damaged { what, cause } } else { self }
    }
}

impl From<object::Error> for Error {
    fn from(error: object::Error) -> Self {
        Self::damaged("ELF file", error)
    }
}
