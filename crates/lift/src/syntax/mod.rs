//! Parses the text that LLVM prints for an instruction.

mod format;
mod modifier;
mod operand;

use smallvec::SmallVec;

pub use format::NamedFormat;
pub use modifier::{List, Modifier, Modifiers};
pub use operand::{Operand, Place, Register, Special};

use crate::{
    error::{Problem, Result},
    table::{self, Control, Definition},
};

const MAX_OPERANDS: usize = 16;

#[derive(Clone)]
pub struct Instruction {
    pub definition: &'static Definition,
    /// Whether the mnemonic names an encoding, as those of vector instructions that have a 32-bit form do.
    pub has_short_form: bool,
    pub operands: SmallVec<[Operand; 4]>,
    pub modifiers: Modifiers,
    /// The second operation of a dual-issue instruction.
    pub partner: Option<Box<Instruction>>,
}

impl Instruction {
    /// `word` is the first of the encoding. It has the number behind a symbolic operand such as `hwreg(..)`.
    pub fn parse(text: &str, word: u32) -> Result<Self> {
        if !text.starts_with("v_dual_") {
            return Self::parse_one(text, word);
        }
        let (first, second) = text.split_once(" :: ").ok_or(Problem::Syntax)?;
        Ok(Self { partner: Some(Box::new(Self::parse_one(second, word)?)), ..Self::parse_one(first, word)? })
    }

    fn parse_one(text: &str, word: u32) -> Result<Self> {
        let mut tokens = Tokens(text);
        let mnemonic = tokens.next().ok_or(Problem::Syntax)?;
        let bare =
            ["_dpp", "_sdwa", "_e32", "_e64"].iter().fold(mnemonic, |it, end| it.strip_suffix(end).unwrap_or(it));
        let mut instruction = Self {
            definition: table::find(bare).ok_or(Problem::Unknown)?,
            has_short_form: bare.len() != mnemonic.len(),
            operands: SmallVec::new(),
            modifiers: Modifiers::default(),
            partner: None,
        };
        if instruction.definition.control == Control::Hint {
            return Ok(instruction);
        }
        // Each item of an image instruction's list of address registers is an operand.
        let items = |token| Tokens(str::strip_prefix(token, '[').and_then(|it| it.strip_suffix(']')).unwrap_or(token));
        for token in tokens.flat_map(items) {
            match Operand::parse(token, word) {
                Some(operand) if instruction.operands.len() < MAX_OPERANDS => instruction.operands.push(operand),
                _ => instruction.modifiers.parse(token, word).ok_or(Problem::Syntax)?,
            }
        }
        Ok(instruction)
    }

    /// Itself, and its partner if it has one.
    pub fn operations(&self) -> impl Iterator<Item = &Self> {
        [self].into_iter().chain(self.partner.as_deref())
    }

    pub fn name(&self) -> &'static str {
        self.definition.name
    }

    /// The operand, if it is a whole number.
    pub fn number(&self, index: usize) -> Option<u32> {
        match self.operands.get(index)?.place {
            Place::Integer(value) => Some(value as u32),
            Place::Literal(value) => Some(value),
            _ => None,
        }
    }
}

/// The pieces of text between the spaces and commas that are outside brackets.
struct Tokens<'a>(&'a str);

impl<'a> Iterator for Tokens<'a> {
    type Item = &'a str;

    fn next(&mut self) -> Option<&'a str> {
        let separates = |byte| matches!(byte, b' ' | b',');
        let rest = &self.0[self.0.bytes().position(|byte| !separates(byte))?..];
        let mut depth = 0;
        let end = rest.bytes().position(|byte| {
            depth += i32::from(matches!(byte, b'(' | b'[')) - i32::from(matches!(byte, b')' | b']'));
            depth == 0 && separates(byte)
        });
        let (token, rest) = rest.split_at(end.unwrap_or(rest.len()));
        self.0 = rest;
        Some(token)
    }
}

/// A decimal or hexadecimal number that fits 32 bits, signed or not.
fn number(text: &str) -> Option<u32> {
    let digits = text.strip_prefix('-').unwrap_or(text);
    let magnitude = match digits.strip_prefix("0x") {
        Some(digits) => u32::from_str_radix(digits, 16).ok()?,
        None => digits.parse().ok()?,
    };
    Some(if digits.len() == text.len() { magnitude } else { magnitude.wrapping_neg() })
}

/// The `x` of `name(x)`.
fn argument_of<'a>(name: &str, text: &'a str) -> Option<&'a str> {
    text.strip_prefix(name)?.strip_prefix('(')?.strip_suffix(')')
}

#[cfg(test)]
mod tests;
