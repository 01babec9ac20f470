//! The interpreter against a plain model of the IR, and on kernels whose waves wait for each other.

mod generate;
mod model;
mod waves;

use std::ops::Range;

use anyhip_interpret::Interpreter;
use anyhip_ir::{
    Function, Trap,
    launch::{Dispatch, Engine, Scheduler},
};

#[derive(Clone, Copy)]
#[repr(align(64))]
struct Line(#[expect(dead_code)] [u8; 64]);

struct Stalls<F>(F);

impl<F: FnMut(&mut Range<u64>) -> bool> Scheduler for Stalls<F> {
    fn stalled(&mut self, unstarted: &mut Range<u64>) -> bool {
        self.0(unstarted)
    }
}

/// Runs a kernel whose one argument is the address of `memory`.
fn interpret<T>(
    function: &Function,
    dispatch: Dispatch,
    memory: *mut T,
    stalled: impl FnMut(&mut Range<u64>) -> bool,
) -> Result<(), Trap> {
    function.verify().unwrap();
    let arguments = [memory.expose_provenance() as u64; 8];
    let dispatch = Dispatch { argument_address: arguments.as_ptr().expose_provenance() as u64, ..dispatch };
    let interpreter = Interpreter::new(function);
    let mut workspace = vec![Line([0; 64]); interpreter.workspace_bytes(&dispatch).div_ceil(size_of::<Line>())];
    // SAFETY: the tests' kernels stay within the memory that they are given.
    unsafe { interpreter.run(&dispatch, 0..dispatch.groups(), workspace.as_mut_ptr().cast(), &mut Stalls(stalled)) }
}

#[test]
fn random_kernels_match_the_model() {
    for seed in 0..1500 {
        let (function, dispatch) = generate::kernel(seed);
        let mut rng = fastrand::Rng::with_seed(seed);
        let start: Vec<u64> = (0..generate::MEMORY_BYTES / 8).map(|_| rng.u64(..)).collect();
        let mut memory = start.clone();
        let expected = model::run(&function, &dispatch, start.iter().flat_map(|word| word.to_le_bytes()).collect());
        interpret(&function, dispatch, memory.as_mut_ptr(), |_| true).unwrap();
        let wrong = memory.iter().flat_map(|word| word.to_le_bytes()).zip(expected).position(|(x, y)| x != y);
        assert_eq!(wrong, None, "seed {seed}:\n{function}");
    }
}
