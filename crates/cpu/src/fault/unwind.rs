//! A call that a signal handler can end early, as `sigsetjmp` would allow if Rust could use it.

use std::arch::asm;

/// The machine's state just after the call.
#[derive(Default)]
#[repr(C)]
pub struct Landing {
    stack: usize,
    address: usize,
}

extern "C" fn enter(body: *mut &mut dyn FnMut()) {
    // SAFETY: `Landing::call` passes its own argument.
    unsafe { (*body)() }
}

impl Landing {
    /// Calls `body`. No register is trusted afterwards: those that the compiler reserves are saved on the stack, and
    /// the rest are declared to be lost.
    ///
    /// # Safety
    /// `landing` is valid to write.
    pub unsafe fn call(landing: *mut Self, mut body: &mut dyn FnMut()) {
        // SAFETY: it follows the C calling convention, and leaves the stack as it was.
        #[cfg(target_arch = "x86_64")]
        unsafe {
            asm!(
                "push rbx",
                "push rbp",
                "lea rax, [rip + 2f]",
                "mov [rsi], rsp",
                "mov [rsi + 8], rax",
                "call {enter}",
                "2:",
                "pop rbp",
                "pop rbx",
                enter = sym enter,
                in("rdi") &raw mut body,
                in("rsi") landing,
                out("r12") _, out("r13") _, out("r14") _, out("r15") _,
                clobber_abi("C"),
            );
        }
        // SAFETY: it follows the C calling convention, and leaves the stack as it was.
        #[cfg(target_arch = "aarch64")]
        unsafe {
            asm!(
                "stp x19, x29, [sp, #-16]!",
                "mov x2, sp",
                "adr x3, 2f",
                "stp x2, x3, [x1]",
                "bl {enter}",
                "2:",
                "ldp x19, x29, [sp], #16",
                enter = sym enter,
                in("x0") &raw mut body,
                in("x1") landing,
                out("x20") _, out("x21") _, out("x22") _, out("x23") _, out("x24") _,
                out("x25") _, out("x26") _, out("x27") _, out("x28") _,
                clobber_abi("C"),
            );
        }
    }

    /// Makes the interrupted thread go on as if the call had returned.
    pub fn resume_at(&self, context: &mut libc::ucontext_t) {
        let machine = &mut context.uc_mcontext;
        #[cfg(target_arch = "x86_64")]
        {
            machine.gregs[libc::REG_RSP as usize] = self.stack as i64;
            machine.gregs[libc::REG_RIP as usize] = self.address as i64;
        }
        #[cfg(target_arch = "aarch64")]
        {
            (machine.sp, machine.pc) = (self.stack as u64, self.address as u64);
        }
    }
}
