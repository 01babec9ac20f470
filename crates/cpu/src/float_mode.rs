//! The processor's float mode. A program may have changed it, as `-ffast-math` does, and new threads inherit that.

use std::arch::asm;

/// While this lives, the thread rounds to nearest, keeps denormals and traps on nothing.
pub struct DefaultFloatMode(Mode);

impl DefaultFloatMode {
    pub fn enter() -> Self {
        Self(replace(DEFAULT))
    }
}

impl Drop for DefaultFloatMode {
    fn drop(&mut self) {
        replace(self.0);
    }
}

#[cfg(target_arch = "x86_64")]
type Mode = u32;
#[cfg(target_arch = "x86_64")]
const DEFAULT: Mode = 0x1f80;

#[cfg(target_arch = "x86_64")]
fn replace(new: Mode) -> Mode {
    let mut old = 0;
    // SAFETY: the mode is the one that Rust assumes, or the one that the thread came with.
    unsafe { asm!("stmxcsr [{}]", "ldmxcsr [{}]", in(reg) &raw mut old, in(reg) &raw const new, options(nostack)) };
    old
}

#[cfg(target_arch = "aarch64")]
type Mode = u64;
#[cfg(target_arch = "aarch64")]
const DEFAULT: Mode = 0;

#[cfg(target_arch = "aarch64")]
fn replace(new: Mode) -> Mode {
    let old;
    // SAFETY: the mode is the one that Rust assumes, or the one that the thread came with.
    unsafe { asm!("mrs {}, fpcr", "msr fpcr, {}", out(reg) old, in(reg) new, options(nostack)) };
    old
}
