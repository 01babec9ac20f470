//! Why a kernel cannot be translated.

use crate::limits;

#[derive(Clone, Debug, thiserror::Error)]
#[error("kernel {kernel:?} {cause}")]
pub struct Error {
    /// The mangled name.
    pub kernel: String,
    pub cause: Cause,
}

impl Error {
    /// Of the instruction that is to blame, if one is.
    pub fn mnemonic(&self) -> Option<&str> {
        let Cause::Instruction { text, .. } = &self.cause else { return None };
        text.split(' ').next()
    }
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum Cause {
    #[error("uses `{text}` at {address:#x}, which anyhip cannot translate: {problem}")]
    Instruction { address: u32, text: String, problem: Problem },
    #[error("runs to {0:#x}, where its code object has no code")]
    OutsideCode(u32),
    #[error(
        "is too large to translate: the limits are {} instructions and {} operations in the IR",
        limits::INSTRUCTIONS,
        limits::OPERATIONS
    )]
    TooLarge,
    #[error("is in a code object of more than 4 GiB, which anyhip cannot translate")]
    ImageTooLarge,
    #[error("is built for {0}, which this build of LLVM cannot decode")]
    NoDisassembler(&'static str),
    #[error("cannot be read: {0}")]
    CodeObject(#[from] anyhip_code_object::Error),
}

/// What is wrong with one instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Problem {
    #[error("it is not a valid instruction")]
    Invalid,
    #[error("the instruction is not supported")]
    Unknown,
    #[error("an operand or modifier is invalid or unknown")]
    Syntax,
    #[error("operand {} is not supported in this form", .0 + 1)]
    Operand(usize),
    #[error("the modifier `{0}` is not supported in this form")]
    Modifier(&'static str),
    #[error("directed rounding of this operation is not supported")]
    Rounding,
    #[error("{0} is not supported")]
    Feature(&'static str),
}

pub(crate) type Result<T, E = Problem> = std::result::Result<T, E>;
