//! The functions that steps point to, and how one step passes on to the next.
//!
//! Each function here gives the [`Handler`] for an operation, and lists its operands in brackets, results last. A
//! closure given to [`vector_step`] is always inlined, so that it is compiled once for each vector extension.

/// Runs the body with a constant that equals the value, so that the body is compiled for each choice.
macro_rules! for_constant {
    ($name:ident: $ty:ty = $value:expr, [$($choice:expr),+ $(,)?] => $body:expr) => {
        match $value {
            $(value if value == $choice => {
                const $name: $ty = $choice;
                $body
            })+
            other => unreachable!("the IR has no such operation with {other:?}"),
        }
    };
}

pub mod atomic;
pub mod control;
pub mod cross_lane;
pub mod lanewise;
pub mod memory;
pub mod probe;
pub mod scratch;

use std::ptr::NonNull;

use crate::frame::{Header, Slot};

/// Runs a step and those that follow it up to a branch, and gives the place to go on from.
type Run = unsafe fn(Cursor, *mut Header) -> Cursor;

#[derive(Clone, Copy)]
pub struct Handler {
    run: Run,
    operands: usize,
}

impl Handler {
    const WORDS: usize = size_of::<Run>() / size_of::<u32>();

    /// Appends a step to the code.
    pub fn encode(self, operands: impl ExactSizeIterator<Item = u32>, code: &mut Vec<u32>) {
        assert_eq!(operands.len(), self.operands);
        let address = (self.run as usize).to_ne_bytes();
        code.extend(address.as_chunks().0.iter().map(|&word| u32::from_ne_bytes(word)));
        code.extend(operands);
    }
}

/// A place in the code.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct Cursor(*const u32);

impl Cursor {
    const STOPPED: Self = Self(std::ptr::null());

    pub fn new(code: &[u32]) -> Self {
        Self(code.as_ptr())
    }

    /// Runs a wave until it stops.
    ///
    /// # Safety
    /// This is the start of a step, the frame was laid out for the same code, and the kernel may be run.
    pub unsafe fn run(mut self, frame: *mut Header) {
        while self != Self::STOPPED {
            // SAFETY: each step gives the start of another.
            self = unsafe { self.enter(frame) };
        }
    }

    #[inline(always)]
    unsafe fn enter(self, frame: *mut Header) -> Cursor {
        // SAFETY: a step starts with its handler, which takes the place of the operands.
        unsafe { self.0.cast::<Run>().read_unaligned()(self.after(Handler::WORDS), frame) }
    }

    #[inline(always)]
    fn after(self, words: usize) -> Self {
        Self(self.0.wrapping_add(words))
    }
}

/// What a step does. It captures nothing, so a handler can make one from its type alone.
trait Body<const N: usize>: Fn([Slot; N], &Header) + Copy {}

impl<const N: usize, F: Fn([Slot; N], &Header) + Copy> Body<N> for F {}

/// The optimiser makes the last call a jump, so that each handler has a branch of its own to predict. Nothing depends
/// on that: [`control::STEPS_PER_RETURN`] bounds the depth of calls.
#[inline(always)]
unsafe fn run<const N: usize, F: Body<N>>(operands: Cursor, frame: *mut Header) -> Cursor {
    const { assert!(size_of::<F>() == 0) };
    // SAFETY: `F` has no bytes, and a value of it was given to make this handler. `N` slots follow the handler, then
    // another step. No step that comes here writes the header.
    unsafe {
        let mut slots = [Slot::new(frame, 0); N];
        for (number, slot) in slots.iter_mut().enumerate() {
            *slot = Slot::new(frame, operands.0.add(number).read());
        }
        NonNull::<F>::dangling().read()(slots, &*frame);
        operands.after(N).enter(frame)
    }
}

/// A step that gains nothing from wider vectors.
fn step<const N: usize, F: Fn([Slot; N], &Header) + Copy>(_: F) -> Handler {
    Handler { run: run::<N, F>, operands: N }
}

#[cfg(not(target_arch = "x86_64"))]
use step as vector_step;
#[cfg(target_arch = "x86_64")]
use x86::vector_step;

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::{arch::is_x86_feature_detected as has, sync::LazyLock};

    use super::{Body, Cursor, Handler, Header, Run, Slot, run};

    enum Extension {
        Baseline,
        Avx2,
        Avx512,
    }

    static EXTENSION: LazyLock<Extension> = LazyLock::new(|| {
        if !(has!("avx2")
            && has!("fma")
            && has!("f16c")
            && has!("bmi1")
            && has!("bmi2")
            && has!("lzcnt")
            && has!("popcnt"))
        {
            Extension::Baseline
        } else if has!("avx512f") && has!("avx512vl") && has!("avx512bw") && has!("avx512dq") && has!("avx512cd") {
            Extension::Avx512
        } else {
            Extension::Avx2
        }
    });

    #[target_feature(enable = "avx2,fma,f16c,bmi1,bmi2,lzcnt,popcnt")]
    unsafe fn avx2<const N: usize, F: Body<N>>(operands: Cursor, frame: *mut Header) -> Cursor {
        // SAFETY: it has the same contract.
        unsafe { run::<N, F>(operands, frame) }
    }

    #[target_feature(enable = "avx512f,avx512vl,avx512bw,avx512dq,avx512cd,bmi1,bmi2,lzcnt,popcnt")]
    unsafe fn avx512<const N: usize, F: Body<N>>(operands: Cursor, frame: *mut Header) -> Cursor {
        // SAFETY: it has the same contract.
        unsafe { run::<N, F>(operands, frame) }
    }

    /// A step in the widest vectors that this processor has.
    pub fn vector_step<const N: usize, F: Fn([Slot; N], &Header) + Copy>(_: F) -> Handler {
        let run: Run = match *EXTENSION {
            Extension::Baseline => run::<N, F>,
            Extension::Avx2 => avx2::<N, F>,
            Extension::Avx512 => avx512::<N, F>,
        };
        Handler { run, operands: N }
    }
}
