//! Decodes the instruction at an address, once.

use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use anyhip_code_object::{Kernel, Processor};
use anyhip_llvm::Disassembler;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::{Cause, Problem, images::Images, syntax::Instruction};

/// A processor and a wave size, and an instruction's bytes.
type Encoding = ((Processor, u32), SmallVec<[u8; 16]>);

/// LLVM is slow, and most of a kernel's instructions are in the kernels before it. This starts afresh when it is full.
fn remembered() -> MutexGuard<'static, FxHashMap<Encoding, Arc<Instruction>>> {
    static REMEMBERED: LazyLock<Mutex<FxHashMap<Encoding, Arc<Instruction>>>> = LazyLock::new(Mutex::default);
    REMEMBERED.lock().unwrap_or_else(PoisonError::into_inner)
}

const MOST_REMEMBERED: usize = 50_000;
const USUAL_SIZES: [usize; 3] = [4, 8, 12];

#[derive(Clone)]
pub struct Decoded {
    pub instruction: Arc<Instruction>,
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
    pub images: &'a Images<'a>,
    machine: (Processor, u32),
    disassembler: Disassembler,
    decoded: FxHashMap<u32, Decoded>,
    by_encoding: FxHashMap<&'a [u8], Arc<Instruction>>,
}

impl<'a> Decoder<'a> {
    pub fn new(images: &'a Images<'a>, kernel: &Kernel) -> Result<Self, Cause> {
        let processor = images.all()[0].code.target().processor;
        let disassembler =
            Disassembler::new(processor.name(), processor.family().generation(), kernel.descriptor.wave_size)
                .ok_or(Cause::NoDisassembler(processor.name()))?;
        let machine = (processor, kernel.descriptor.wave_size);
        Ok(Self { images, machine, disassembler, decoded: FxHashMap::default(), by_encoding: FxHashMap::default() })
    }

    /// The code from `address` on, and its first word.
    fn bytes(&self, address: u32) -> Option<(&'a [u8], u32)> {
        let (image, within) = self.images.find(address);
        let bytes = image.code.code_at(within).filter(|_| address.is_multiple_of(4))?;
        Some((bytes, u32::from_le_bytes(*bytes.first_chunk()?)))
    }

    pub fn is_code(&self, address: u32) -> bool {
        self.bytes(address).is_some()
    }

    pub fn decode(&mut self, address: u32) -> Result<Decoded, Cause> {
        if let Some(decoded) = self.decoded.get(&address) {
            return Ok(decoded.clone());
        }
        let (bytes, word) = self.bytes(address).ok_or(Cause::OutsideCode(address))?;
        let (instruction, size) = self.parse(bytes, word).map_err(|problem| self.blame(address, problem))?;
        let decoded = Decoded { instruction, address, next: address + size as u32 };
        self.decoded.insert(address, decoded.clone());
        Ok(decoded)
    }

    fn parse(&mut self, bytes: &'a [u8], word: u32) -> Result<(Arc<Instruction>, usize), Problem> {
        let seen = USUAL_SIZES.into_iter().find_map(|size| Some((self.by_encoding.get(bytes.get(..size)?)?, size)));
        if let Some((instruction, size)) = seen {
            return Ok((instruction.clone(), size));
        }
        let machine = self.machine;
        let encoding = |size| Some((machine, SmallVec::from_slice(bytes.get(..size)?)));
        let known = USUAL_SIZES.into_iter().find_map(|size| Some((remembered().get(&encoding(size)?)?.clone(), size)));
        let (instruction, size) = match known {
            Some(known) => known,
            None => {
                let (text, size) = self.disassembler.decode(bytes).ok_or(Problem::Invalid)?;
                let (instruction, mut remembered) = (Arc::new(Instruction::parse(text, word)?), remembered());
                if remembered.len() >= MOST_REMEMBERED {
                    remembered.clear();
                }
                remembered.extend(encoding(size).map(|encoding| (encoding, instruction.clone())));
                (instruction, size)
            }
        };
        self.by_encoding.insert(&bytes[..size], instruction.clone());
        Ok((instruction, size))
    }

    /// Each different instruction that has been decoded.
    pub fn instructions(&self) -> impl Iterator<Item = &Instruction> {
        self.by_encoding.values().map(|instruction| &**instruction)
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
