//! Decodes the instruction at an address, once.

use std::rc::Rc;

use anyhip_code_object::{CodeObject, Kernel};
use anyhip_llvm::Disassembler;
use rustc_hash::FxHashMap;

use crate::{Cause, Problem, syntax::Instruction};

pub struct Decoded {
    pub instruction: Instruction,
    pub address: u32,
    /// The address of the instruction that follows.
    pub next: u32,
}

impl Decoded {
    /// Where a relative branch or call leads. Its last operand is the distance in words.
    pub fn target(&self) -> u32 {
        let distance = self.instruction.number(self.instruction.operands.len().saturating_sub(1)).unwrap_or(0);
        self.next.wrapping_add_signed(i32::from(distance as i16) * 4)
    }
}

pub struct Decoder<'a> {
    pub code: &'a CodeObject,
    disassembler: Disassembler,
    decoded: FxHashMap<u32, Rc<Decoded>>,
}

impl<'a> Decoder<'a> {
    pub fn new(code: &'a CodeObject, kernel: &Kernel) -> Result<Self, Cause> {
        if u32::try_from(code.image_bytes()).is_err() {
            return Err(Cause::ImageTooLarge);
        }
        let processor = code.target().processor;
        let disassembler =
            Disassembler::new(processor.name(), processor.family().generation(), kernel.descriptor.wave_size)
                .ok_or(Cause::NoDisassembler(processor.name()))?;
        Ok(Self { code, disassembler, decoded: FxHashMap::default() })
    }

    /// The code from `address` on, and its first word.
    fn bytes(&self, address: u32) -> Option<(&'a [u8], u32)> {
        let bytes = self.code.code_at(address.into()).filter(|_| address.is_multiple_of(4))?;
        Some((bytes, u32::from_le_bytes(*bytes.first_chunk()?)))
    }

    pub fn is_code(&self, address: u32) -> bool {
        self.bytes(address).is_some()
    }

    pub fn decode(&mut self, address: u32) -> Result<Rc<Decoded>, Cause> {
        if let Some(decoded) = self.decoded.get(&address) {
            return Ok(decoded.clone());
        }
        let (bytes, word) = self.bytes(address).ok_or(Cause::OutsideCode(address))?;
        let parsed = self.disassembler.decode(bytes).ok_or(Problem::Invalid).and_then(|(text, size)| {
            Ok(Decoded { instruction: Instruction::parse(text, word)?, address, next: address + size as u32 })
        });
        let decoded = Rc::new(parsed.map_err(|problem| self.blame(address, problem))?);
        self.decoded.insert(address, decoded.clone());
        Ok(decoded)
    }

    /// The assembly text, or a directive for a word that is no instruction.
    pub fn text(&mut self, address: u32) -> String {
        let Some((bytes, word)) = self.bytes(address) else { return "; no code".into() };
        self.disassembler.decode(bytes).map_or_else(|| format!(".long {word:#010x}"), |(text, _)| text.into())
    }

    pub fn blame(&mut self, address: u32, problem: Problem) -> Cause {
        Cause::Instruction { address, text: self.text(address), problem }
    }
}
