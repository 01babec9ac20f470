//! Optimises and compiles a module given as LLVM assembly.
//!
//! Text is the whole interface: LLVM's parser and verifier turn our mistakes into errors, where its builder
//! functions would crash, and parsing is a small part of compiling.

use std::{
    ffi::{CStr, CString, c_char},
    ptr::null_mut,
    sync::Once,
};

use llvm_sys::{
    analysis::{LLVMVerifierFailureAction, LLVMVerifyModule},
    core::*,
    error::{LLVMDisposeErrorMessage, LLVMGetErrorMessage},
    ir_reader::LLVMParseIRInContext2,
    prelude::{LLVMContextRef, LLVMMemoryBufferRef, LLVMModuleRef},
    support::LLVMParseCommandLineOptions,
    target::*,
    target_machine::*,
    transforms::pass_builder::*,
};

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct CompileError(String);

/// What to compile for, in LLVM's names.
pub struct Machine<'a> {
    pub triple: &'a str,
    pub processor: &'a str,
    pub features: &'a str,
}

/// Pipelines as `opt -passes` takes them, run in this order.
#[derive(Clone, Copy)]
pub struct Passes {
    /// Runs with no knowledge of the target.
    pub generic: &'static CStr,
    pub tuned: &'static CStr,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Output {
    /// LLVM assembly, after the passes.
    Ir,
    Assembly,
    /// A position-independent relocatable object.
    Object,
}

/// A pointer that LLVM gave us, with the function that frees it.
struct Owned<T: Copy>(T, unsafe extern "C" fn(T));

impl<T: Copy> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: each `Owned` is made from a fresh pointer and its own disposer.
        unsafe { self.1(self.0) }
    }
}

/// # Safety
/// `message` is a string that `dispose` frees.
unsafe fn take_text(message: *mut c_char, dispose: unsafe extern "C" fn(*mut c_char)) -> String {
    let message = Owned(message, dispose);
    // SAFETY: LLVM's messages are terminated.
    unsafe { CStr::from_ptr(message.0) }.to_string_lossy().into_owned()
}

/// Runs an LLVM call that returns true on failure and may leave a message either way.
fn attempt(call: impl FnOnce(*mut *mut c_char) -> i32) -> Result<(), CompileError> {
    let mut message = null_mut();
    let failed = call(&raw mut message) != 0;
    // SAFETY: these calls leave null, or a message of LLVM's.
    let text = (!message.is_null()).then(|| unsafe { take_text(message, LLVMDisposeMessage) });
    if failed { Err(CompileError(text.unwrap_or_default())) } else { Ok(()) }
}

fn c_string(text: &str) -> Result<CString, CompileError> {
    CString::new(text).map_err(|error| CompileError(error.to_string()))
}

/// This CPU's name and its list of features.
pub fn host_processor() -> (String, String) {
    // SAFETY: both return a message for us to free.
    unsafe {
        (take_text(LLVMGetHostCPUName(), LLVMDisposeMessage), take_text(LLVMGetHostCPUFeatures(), LLVMDisposeMessage))
    }
}

fn register_targets() {
    static ONCE: Once = Once::new();
    // SAFETY: these have no preconditions but that they run once, before any compilation. The options are those of
    // our private copy of LLVM.
    ONCE.call_once(|| unsafe {
        #[cfg(target_arch = "x86_64")]
        {
            LLVMInitializeX86TargetInfo();
            LLVMInitializeX86Target();
            LLVMInitializeX86TargetMC();
            LLVMInitializeX86AsmPrinter();
        }
        LLVMInitializeNVPTXTargetInfo();
        LLVMInitializeNVPTXTarget();
        LLVMInitializeNVPTXTargetMC();
        LLVMInitializeNVPTXAsmPrinter();
        // We order the instructions ourselves. The scheduler would put one vector's chain after another's, and
        // both schedulers take time in proportion to the square of a block's length.
        let options =
            [c"anyhip", c"-nvptx-short-ptr", c"-enable-misched=false", c"-post-RA-scheduler=false"].map(CStr::as_ptr);
        LLVMParseCommandLineOptions(options.len() as i32, options.as_ptr(), c"".as_ptr());
    });
}

impl Machine<'_> {
    fn create(&self) -> Result<Owned<LLVMTargetMachineRef>, CompileError> {
        register_targets();
        let (triple, processor, features) =
            (c_string(self.triple)?, c_string(self.processor)?, c_string(self.features)?);
        let mut target = null_mut();
        // SAFETY: the strings outlive the calls, and the target is used only if it was found.
        unsafe {
            attempt(|message| LLVMGetTargetFromTriple(triple.as_ptr(), &raw mut target, message))?;
            let machine = LLVMCreateTargetMachine(
                target,
                triple.as_ptr(),
                processor.as_ptr(),
                features.as_ptr(),
                LLVMCodeGenOptLevel::LLVMCodeGenLevelDefault,
                LLVMRelocMode::LLVMRelocPIC,
                LLVMCodeModel::LLVMCodeModelDefault,
            );
            Ok(Owned(machine, LLVMDisposeTargetMachine))
        }
    }

    pub fn compile(&self, source: &str, passes: Passes, output: Output) -> Result<Vec<u8>, CompileError> {
        let (machine, triple) = (self.create()?, c_string(self.triple)?);
        // SAFETY: every pointer is checked before use, and the module, declared later, is freed before its context.
        unsafe {
            let context: Owned<LLVMContextRef> = Owned(LLVMContextCreate(), LLVMContextDispose);
            let text =
                LLVMCreateMemoryBufferWithMemoryRangeCopy(source.as_ptr().cast(), source.len(), c"kernel".as_ptr());
            let text: Owned<LLVMMemoryBufferRef> = Owned(text, LLVMDisposeMemoryBuffer);
            let mut module: LLVMModuleRef = null_mut();
            attempt(|message| LLVMParseIRInContext2(context.0, text.0, &raw mut module, message))?;
            let module = Owned(module, LLVMDisposeModule);
            LLVMSetTarget(module.0, triple.as_ptr());
            LLVMSetModuleDataLayout(module.0, Owned(LLVMCreateTargetDataLayout(machine.0), LLVMDisposeTargetData).0);
            attempt(|message| LLVMVerifyModule(module.0, LLVMVerifierFailureAction::LLVMReturnStatusAction, message))?;

            let options = Owned(LLVMCreatePassBuilderOptions(), LLVMDisposePassBuilderOptions);
            for (pipeline, target) in [(passes.generic, null_mut()), (passes.tuned, machine.0)] {
                let error = LLVMRunPasses(module.0, pipeline.as_ptr(), target, options.0);
                if !error.is_null() {
                    return Err(CompileError(take_text(LLVMGetErrorMessage(error), LLVMDisposeErrorMessage)));
                }
            }
            let kind = match output {
                Output::Ir => return Ok(take_text(LLVMPrintModuleToString(module.0), LLVMDisposeMessage).into_bytes()),
                Output::Assembly => LLVMCodeGenFileType::LLVMAssemblyFile,
                Output::Object => LLVMCodeGenFileType::LLVMObjectFile,
            };
            let mut code = null_mut();
            attempt(|message| LLVMTargetMachineEmitToMemoryBuffer(machine.0, module.0, kind, message, &raw mut code))?;
            let code = Owned(code, LLVMDisposeMemoryBuffer);
            Ok(std::slice::from_raw_parts(LLVMGetBufferStart(code.0).cast(), LLVMGetBufferSize(code.0)).to_vec())
        }
    }
}
