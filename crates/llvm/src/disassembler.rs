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
        let processor = CString::new(processor).ok()?;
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
        if self.crashes_llvm(code) {
            return None;
        }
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
        if size == 0 {
            return None;
        }
        Some((CStr::from_bytes_until_nul(&self.text).ok()?.to_str().ok()?.trim_ascii(), size))
    }

    /// LLVM 22 decodes some invalid encodings and then crashes while printing them.
    fn crashes_llvm(&self, code: &[u8]) -> bool {
        let &[first, second, ..] = code.as_chunks().0 else { return false };
        let (first, second) = (u32::from_le_bytes(first), u32::from_le_bytes(second));
        let sdwa = self.generation <= 10 && first & 0x8000_01ff == 0xf9;
        let reserved_selector = |bit: u32| second >> bit & 7 == 7;
        let compares = first >> 25 == 0x3e;
        sdwa && (reserved_selector(16) || reserved_selector(24) || (reserved_selector(8) && !compares))
    }
}

impl Drop for Disassembler {
    fn drop(&mut self) {
        // SAFETY: the context is ours alone, and is not used again.
        unsafe { LLVMDisasmDispose(self.context.as_ptr()) }
    }
}
