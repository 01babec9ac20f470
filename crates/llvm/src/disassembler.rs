//! LLVM's AMDGPU disassembler.

use std::{
    ffi::{CStr, CString},
    ptr::{self, NonNull},
    sync::Once,
};

use llvm_sys::disassembler::{
    LLVMCreateDisasmCPUFeatures, LLVMDisasmDispose, LLVMDisasmInstruction, LLVMOpaqueDisasmContext,
};

unsafe extern "C" {
    safe fn LLVMInitializeAMDGPUTargetInfo();
    safe fn LLVMInitializeAMDGPUTargetMC();
    safe fn LLVMInitializeAMDGPUDisassembler();
}

/// Turns one GPU's machine code into assembly text, an instruction at a time.
pub struct Disassembler {
    context: NonNull<LLVMOpaqueDisasmContext>,
    generation: u32,
    text: [u8; 512],
}

impl Disassembler {
    /// `processor` is a name that LLVM knows, such as `gfx1100`, and `generation` its major version.
    pub fn new(processor: &str, generation: u32, wave_size: u32) -> Option<Self> {
        static REGISTER: Once = Once::new();
        REGISTER.call_once(|| {
            LLVMInitializeAMDGPUTargetInfo();
            LLVMInitializeAMDGPUTargetMC();
            LLVMInitializeAMDGPUDisassembler();
        });
        // LLVM has dropped these two, and ends the process if it is asked for them. Their instructions are gfx942's.
        let processor =
            CString::new(if ["gfx940", "gfx941"].contains(&processor) { "gfx942" } else { processor }).ok()?;
        // Without real-true16, the upper half of a register decodes as a register 128 further on.
        let features = match (generation >= 11, wave_size) {
            (true, 32) => c"+real-true16,+wavefrontsize32",
            (true, _) => c"+real-true16,+wavefrontsize64",
            (false, 32) => c"+wavefrontsize32",
            (false, _) => c"+wavefrontsize64",
        };
        let triple = c"amdgcn-amd-amdhsa";
        // SAFETY: the strings are terminated and LLVM copies them. No callbacks are given.
        let context = unsafe {
            LLVMCreateDisasmCPUFeatures(
                triple.as_ptr(),
                processor.as_ptr(),
                features.as_ptr(),
                ptr::null_mut(),
                0,
                None,
                None,
            )
        };
        Some(Self { context: NonNull::new(context)?, generation, text: [0; 512] })
    }

    /// The text and the size in bytes of the instruction that `code` starts with, if it starts with one.
    pub fn decode(&mut self, code: &[u8]) -> Option<(&str, usize)> {
        // LLVM 22 crashes if it runs out of bytes for a literal.
        let mut padded = [0; 32];
        let available = code.len().min(padded.len());
        padded[..available].copy_from_slice(&code[..available]);
        let words = [0, 1].map(|index| u32::from_le_bytes(padded.as_chunks().0[index]));
        if self.crashes_llvm(words) {
            return None;
        }
        let size = self.likely_size(words).and_then(|size| self.print(&padded[..size])).or_else(|| self.print(&padded));
        let text = CStr::from_bytes_until_nul(&self.text).ok()?.to_str().ok()?;
        Some((text.trim_ascii(), size.filter(|&size| size <= available)?))
    }

    /// Most of LLVM's time goes to searching its tables of longer encodings, which it skips if it has too few bytes
    /// for them. This size leaves room for any literal.
    fn likely_size(&self, [first, second]: [u32; 2]) -> Option<usize> {
        let names_literal = |sources: &[u32]| sources.iter().any(|source| source & 0xfe == 0xfe);
        let names_dpp_or_sdwa = matches!(first & 0xff, 0xe9 | 0xea | 0xf9 | 0xfa);
        match (first >> 30 == 3, self.generation >= 11) {
            (false, _) if !names_dpp_or_sdwa && !names_literal(&[first, first >> 8, first >> 17]) => Some(4),
            (false, true) => Some(8),
            (true, true) if !names_literal(&[first, second, second >> 9, second >> 18, second >> 24]) => Some(8),
            _ => None,
        }
    }

    fn print(&mut self, code: &[u8]) -> Option<usize> {
        // SAFETY: the context is live, LLVM only reads `code`, and it writes no more text than it is told fits.
        let size = unsafe {
            LLVMDisasmInstruction(
                self.context.as_ptr(),
                code.as_ptr().cast_mut(),
                code.len() as u64,
                0,
                self.text.as_mut_ptr().cast(),
                self.text.len(),
            )
        };
        (size > 0).then_some(size)
    }

    /// LLVM 22 decodes some invalid encodings and then crashes while printing them.
    fn crashes_llvm(&self, [first, second]: [u32; 2]) -> bool {
        let any_field =
            |offsets: &[u32], mask: u32, value| offsets.iter().any(|offset| second >> offset & mask == value);
        match (first >> 25, self.generation) {
            // SDWA with a reserved selector. A comparison has none for its destination.
            (0x3e, ..=10) if first & 0x1ff == 0xf9 => any_field(&[16, 24], 7, 7),
            (..0x40, ..=10) if first & 0x1ff == 0xf9 => any_field(&[8, 16, 24], 7, 7),
            // A literal after 8 bytes, where gfx9 ends every instruction: in a VOP3, then in a buffer instruction.
            (0x68 | 0x69, 9) => {
                let has_scalar_result = matches!(first >> 16 & 0x3ff, ..0x100 | 0x142 | 0x289);
                any_field(&[0, 9, 18], 0x1ff, 0xff) || (has_scalar_result && first & 0xff == 0xff)
            }
            (0x70 | 0x71 | 0x74 | 0x75, 9) => any_field(&[24], 0xff, 0xff),
            _ => false,
        }
    }
}

impl Drop for Disassembler {
    fn drop(&mut self) {
        // SAFETY: the context is ours alone, and is not used again.
        unsafe { LLVMDisasmDispose(self.context.as_ptr()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Text with a comment is that of an invalid operand, which is an error however it reads.
    fn valid(decoded: Option<(&str, usize)>) -> Option<(String, usize)> {
        decoded.filter(|(text, _)| !text.contains(['/', ';'])).map(|(text, size)| (text.into(), size))
    }

    #[test]
    fn offering_few_bytes_first_changes_no_instruction() {
        let mut random = fastrand::Rng::with_seed(1);
        for (processor, generation) in [
            ("gfx900", 9),
            ("gfx90a", 9),
            ("gfx950", 9),
            ("gfx1010", 10),
            ("gfx1030", 10),
            ("gfx1100", 11),
            ("gfx1201", 12),
        ] {
            let mut disassembler = Disassembler::new(processor, generation, 64).unwrap();
            let mut decoded = 0;
            for _ in 0..20_000 {
                let mut words = [(); 8].map(|()| random.u32(..) & (random.u32(..) | 0xff80_0000));
                // Sources that announce a literal, SDWA or DPP.
                if let Some(source) = [0xff, 0xf9, 0xfa, 0xe9, 0xea].get(random.usize(..15)) {
                    let (index, shift) =
                        [(0, 0), (0, 0), (0, 8), (0, 17), (1, 0), (1, 9), (1, 18), (1, 23)][random.usize(..8)];
                    words[index] = words[index] & !(0x1ff << shift) | source << shift;
                }
                let code = words.map(u32::to_le_bytes).concat();
                let quick = valid(disassembler.decode(&code));
                let size =
                    if disassembler.crashes_llvm([words[0], words[1]]) { None } else { disassembler.print(&code) };
                let text = CStr::from_bytes_until_nul(&disassembler.text).unwrap().to_str().unwrap().trim();
                assert_eq!(quick, valid(size.map(|size| (text, size))), "{processor} {words:08x?}");
                decoded += usize::from(quick.is_some());
            }
            assert!(decoded > 1000, "{processor}: {decoded}");
        }
    }
}
