//! Runs a kernel the way the NVIDIA back end lays it out, with no GPU.
//!
//! Each lane is a thread that takes its own branches where [`Independence`] allows, and runs as far ahead of the
//! others as it can. So a wrong proof that lanes are independent, or a missing meeting, changes the result.

use anyhip_code_object::CodeObject;
use anyhip_ir::{
    Block, Function, Input, Op, Space, Terminator, Value, WaveSize,
    analysis::Independence,
    eval,
    passes::{self, Facts},
};
use anyhip_tests::{
    Context, Result, bail, ensure,
    module::{Kernel, Module},
};

const BUFFER: u64 = 0x7f00_ffff_f000;
/// What a thread gets where any value will do.
const JUNK: u64 = 0xbad0_bad0_bad0_bad0;
/// A thread that takes more jumps than this without meeting another is stuck.
const MOST_JUMPS: usize = 100_000;

pub fn run(module: &Module) -> Result<Vec<Result<Vec<u8>>>> {
    let code = CodeObject::parse(std::fs::read(&module.code_object)?)?;
    Ok(module.kernels.iter().map(|kernel| run_kernel(&code, kernel)).collect())
}

fn run_kernel(code: &CodeObject, kernel: &Kernel) -> Result<Vec<u8>> {
    let facts = Facts {
        any_size: false,
        group_size: [kernel.threads as u32, 1, 1],
        least_lds_bytes: kernel.lds_bytes as u32,
        scratch_bytes: kernel.scratch_bytes as u32,
        arguments: Vec::new(),
    };
    let mut function = passes::optimise(anyhip_lift::lift(code, &code.kernel(&kernel.name)?)?);
    if facts.work_items().is_multiple_of(function.wave.lanes()) {
        function = passes::assume_whole_waves(&function);
    }
    if facts.work_items().is_multiple_of(64) && function.wave == WaveSize::W32 {
        function = passes::pair_waves(&function).unwrap_or(function);
    }
    let function = passes::favour_usual_case(passes::specialise(&function, &facts), None);
    let function = passes::lower_for_threads(&function, |_, _| false, |_| false);
    let (independence, lds) = (Independence::new(&function), vec![0; kernel.lds_bytes]);
    let mut machine = Machine { function: &function, independence, global: kernel.memory.clone(), lds, group: 0 };
    for group in 0..kernel.groups {
        machine.group = group;
        machine.run_group(kernel)?;
    }
    Ok(machine.global)
}

struct Machine<'a> {
    function: &'a Function,
    independence: Independence,
    global: Vec<u8>,
    lds: Vec<u8>,
    group: usize,
}

struct Thread {
    number: usize,
    /// The next instruction, or `None` once it has ended.
    place: Option<(Block, usize)>,
    /// Whether the wave has just met here.
    released: bool,
    values: Vec<u128>,
    scratch: Vec<u8>,
}

impl Thread {
    fn get(&self, value: Value) -> u64 {
        self.values[value.as_u32() as usize] as u64
    }
}

impl Machine<'_> {
    fn lanes(&self) -> usize {
        self.function.wave.lanes() as usize
    }

    fn run_group(&mut self, kernel: &Kernel) -> Result<()> {
        let thread = |number| Thread {
            number,
            place: Some((Function::ENTRY, 0)),
            released: false,
            values: vec![0; self.function.insts.len()],
            scratch: vec![0; kernel.scratch_bytes],
        };
        let mut threads: Vec<_> = (0..kernel.threads.next_multiple_of(self.lanes())).map(thread).collect();
        while threads.iter().any(|thread| thread.place.is_some()) {
            threads.chunks_mut(self.lanes()).try_for_each(|wave| self.run_to_barrier(wave))?;
        }
        Ok(())
    }

    fn run_to_barrier(&mut self, wave: &mut [Thread]) -> Result<()> {
        loop {
            // The order of the threads differs from one workgroup to the next.
            for step in 0..wave.len() {
                self.run_alone(&mut wave[(step * (2 * self.group + 1) % self.lanes()) ^ (self.group % 2 * 31)])?;
            }
            let Some((block, position)) = wave.iter().find_map(|thread| thread.place) else { return Ok(()) };
            let together = wave.iter().filter_map(|thread| thread.place).all(|place| place == (block, position));
            ensure!(together, "the lanes wait at different places, one of them in {block}");
            wave.iter_mut().for_each(|thread| thread.released = true);
            match self.function[block].body.get(position) {
                Some(&value) if self.function[value].op == Op::Barrier => return Ok(()),
                Some(&value) if self.function[value].op.crosses_lanes() => self.exchange(wave, value),
                _ => {}
            }
        }
    }

    /// Lanes that have ended do not vote, and hold nothing.
    fn exchange(&self, wave: &mut [Thread], value: Value) {
        let inst = &self.function[value];
        let voters = wave.iter().zip(0..).filter(|(thread, _)| thread.place.is_some() && thread.get(inst.args[0]) == 1);
        let votes: u64 = voters.map(|(_, lane)| 1 << lane).sum();
        let read = |lane: u64, arg| {
            Some(&wave[lane as usize % wave.len()]).filter(|it| it.place.is_some()).map_or(JUNK, |it| it.get(arg))
        };
        let result = |thread: &Thread| match inst.op {
            Op::Ballot => votes,
            Op::Any => (votes != 0).into(),
            Op::ReadFirst => read(votes.trailing_zeros().into(), inst.args[1]),
            _ => read(thread.get(inst.args[1]), inst.args[0]),
        };
        let results: Vec<_> = wave.iter().map(|thread| result(thread) & inst.ty.ones()).collect();
        wave.iter_mut().zip(results).for_each(|(thread, bits)| thread.values[value.as_u32() as usize] = bits.into());
    }

    fn run_alone(&mut self, thread: &mut Thread) -> Result<()> {
        let (function, mut jumps) = (self.function, 0);
        while let Some((block, position)) = thread.place {
            let value = function[block].body.get(position).copied();
            let waits = value.map_or(self.independence.meets_at_end(block), |value| match function[value].op {
                Op::Any => self.independence.needs_vote(value),
                op => {
                    op.crosses_lanes()
                        || op.suspends()
                        || (op.space().is_some() && self.independence.meets_before(value))
                }
            });
            if waits && !std::mem::take(&mut thread.released) {
                return Ok(());
            }
            if let Some(value) = value {
                if let Some(bits) = self.evaluate(thread, value)? {
                    thread.values[value.as_u32() as usize] = bits;
                }
                thread.place = Some((block, position + 1));
            } else {
                jumps += 1;
                ensure!(jumps < MOST_JUMPS, "work-item {} never leaves the loop round {block}", thread.number);
                thread.place = self.leave(thread, block).map(|next| (next, 0));
            }
        }
        Ok(())
    }

    fn leave(&self, thread: &mut Thread, block: Block) -> Option<Block> {
        let function = self.function;
        let next = match function[block].terminator {
            Terminator::Jump(next) => next,
            Terminator::Branch { condition, then, otherwise } => {
                let own = self.independence.branches_per_lane(block).then(|| function[condition].args[0]);
                if thread.get(own.unwrap_or(condition)) == 1 { then } else { otherwise }
            }
            Terminator::Return | Terminator::Trap(_) => return None,
        };
        let (phis, edge) = (&function[next].phis, function[next].edge_from(block));
        let incoming: Vec<_> = phis.iter().map(|&phi| thread.get(function[phi].args[edge])).collect();
        phis.iter().zip(incoming).for_each(|(phi, bits)| thread.values[phi.as_u32() as usize] = bits.into());
        Some(next)
    }

    /// `None` for an operation whose result is already there, or that has none.
    fn evaluate(&mut self, thread: &mut Thread, value: Value) -> Result<Option<u128>> {
        let inst = &self.function[value];
        let mut args = [0; 6];
        args.iter_mut().zip(&inst.args).for_each(|(slot, &arg)| *slot = thread.get(arg));
        let (args, lane) = (&args[..inst.args.len()], thread.number % self.lanes());
        let bits = match inst.op {
            Op::Const(bits) => bits,
            Op::Undefined => JUNK,
            Op::Argument(offset) => BUFFER.checked_shr(8 * offset).unwrap_or(0),
            Op::Input(Input::Lane) => lane as u64,
            Op::Input(Input::Wave) => (thread.number / self.lanes()) as u64,
            Op::Input(Input::GroupId(_)) => self.group as u64,
            Op::LaneBit => args[0] >> lane,
            Op::Extract(word) => (thread.values[inst.args[0].as_u32() as usize] >> (32 * word)) as u64,
            op if op.space().is_some() => return self.access(thread, value, args).map(Some),
            op if op.crosses_lanes() || op.has_effect() => return Ok(None),
            op => {
                let result = inst.args.first().and_then(|&arg| eval::lane(op, inst.ty, self.function[arg].ty, args));
                result.with_context(|| format!("generated kernels have no use for {op}"))?
            }
        };
        Ok(Some((bits & inst.ty.ones()).into()))
    }

    fn access(&mut self, thread: &mut Thread, value: Value, args: &[u64]) -> Result<u128> {
        let inst = &self.function[value];
        let (memory, address) = match inst.op.space() {
            _ if args[0] == 0 => return Ok((JUNK & inst.ty.ones()).into()),
            Some(Space::Global) => (&mut self.global, args[1].wrapping_sub(BUFFER)),
            Some(Space::Lds) => (&mut self.lds, args[1]),
            _ => (&mut thread.scratch, args[1]),
        };
        let size = match inst.op {
            Op::Load(access) | Op::Store(access) => access.bytes.into(),
            _ => inst.ty.bits() as usize / 8,
        };
        let Some(bytes) = memory.get_mut(address as usize..).and_then(|rest| rest.get_mut(..size)) else {
            bail!("work-item {} makes a stray {} at {address:#x}", thread.number, inst.op);
        };
        let old = bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u128::from(byte));
        let new = match inst.op {
            Op::Store(_) => args[2..].iter().rev().fold(0, |bits, &word| bits << 32 | u128::from(word)),
            Op::Atomic(_, op) => eval::atomic(op, inst.ty, old as u64, args[2], args[args.len() - 1]).into(),
            _ => old,
        };
        bytes.copy_from_slice(&new.to_le_bytes()[..size]);
        Ok(old)
    }
}
