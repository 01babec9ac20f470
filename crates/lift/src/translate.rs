//! Builds the IR's blocks by following a program's control flow.

use anyhip_code_object::Kernel;
use anyhip_ir::{Block, Build, Function, Terminator, Trap, Value};
use rustc_hash::FxHashMap;

use crate::{
    Cause, Problem,
    decode::Decoder,
    entry,
    flow::{Copies, Flow, Program, Target},
    limits,
    memory::Apertures,
    mode::Mode,
    step,
    wave::Wave,
};

/// One copy of a routine.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Instance {
    routine: usize,
    /// If it is inlined, the index of the instance and the address that it returns to.
    caller: Option<(usize, u32)>,
}

/// What a block starts with. Code that runs in two modes is translated twice, so the mode is always known.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Start {
    instance: usize,
    address: u32,
    mode: Mode,
}

struct Translation<'a, 'code> {
    decoder: &'a mut Decoder<'code>,
    program: &'a Program,
    copies: &'a [Copies],
    wave: Wave,
    instances: Vec<Instance>,
    instance_indices: FxHashMap<Instance, usize>,
    blocks: FxHashMap<Start, Block>,
    work: Vec<(Start, Block)>,
    instructions: usize,
    /// Then some blocks are for modes that the kernel may never be in.
    computes_mode: bool,
}

pub fn translate(decoder: &mut Decoder, program: &Program, kernel: &Kernel) -> Result<Function, Cause> {
    let wave = Wave::new(decoder.images, kernel, Apertures::known_to(kernel, decoder.instructions()));
    let address = program.routines[0].entry;
    wave.builder.set_origin(address);
    entry::set_up_registers(&wave, kernel);
    let mut translation = Translation {
        decoder,
        program,
        copies: &program.plan_copies(),
        wave,
        instances: Vec::new(),
        instance_indices: FxHashMap::default(),
        blocks: FxHashMap::default(),
        work: Vec::new(),
        instructions: 0,
        computes_mode: false,
    };
    let body = translation.instance(0, None);
    let first = translation.block(body, address);
    translation.wave.builder.terminate(Terminator::Jump(first));
    while let Some((start, block)) = translation.work.pop() {
        translation.wave.start_block(block, start.mode);
        let terminator = translation.fill(start)?;
        translation.wave.builder.terminate(terminator);
    }
    Ok(translation.wave.finish())
}

impl Translation<'_, '_> {
    fn instance(&mut self, routine: usize, caller: Option<(usize, u32)>) -> usize {
        let instance = Instance { routine, caller: caller.filter(|_| self.copies[routine] == Copies::PerCall) };
        *self.instance_indices.entry(instance).or_insert_with(|| {
            self.instances.push(instance);
            self.instances.len() - 1
        })
    }

    /// The block that carries on there, in the current mode.
    fn block(&mut self, instance: usize, address: u32) -> Block {
        let start = Start { instance, address, mode: self.wave.mode.get() };
        *self.blocks.entry(start).or_insert_with(|| {
            let block = self.wave.builder.new_block();
            self.work.push((start, block));
            block
        })
    }

    fn count(&mut self, instructions: usize) -> Result<(), Cause> {
        self.instructions += instructions;
        let fits = self.instructions <= limits::INSTRUCTIONS && self.wave.function().insts.len() <= limits::OPERATIONS;
        if fits { Ok(()) } else { Err(Cause::TooLarge) }
    }

    /// Translates instructions up to the end of the block.
    fn fill(&mut self, Start { instance, mut address, .. }: Start) -> Result<Terminator, Cause> {
        let routine = &self.program.routines[self.instances[instance].routine];
        loop {
            self.count(1)?;
            let decoded = self.decoder.decode(address)?;
            let steering = match step::run(&self.wave, &decoded) {
                Err(Problem::Rounding) if self.computes_mode => return Ok(Terminator::Trap(Trap::IllegalInstruction)),
                outcome => outcome.map_err(|problem| self.decoder.blame(address, problem))?,
            };
            if !self.wave.other_modes.borrow().is_empty() {
                return Ok(self.part_by_mode(instance, decoded.next));
            }
            let mut steering = || steering.ok_or_else(|| self.decoder.blame(address, Problem::Invalid));
            return Ok(match routine.flows.get(&address).unwrap_or(&Flow::Trap(Trap::BadJump)) {
                Flow::Next if !routine.labels.contains(&decoded.next) => {
                    address = decoded.next;
                    continue;
                }
                Flow::Next => Terminator::Jump(self.block(instance, decoded.next)),
                Flow::Jump(target) => Terminator::Jump(self.block(instance, *target)),
                Flow::Branch(target) => Terminator::Branch {
                    condition: steering()?,
                    then: self.block(instance, *target),
                    otherwise: self.block(instance, decoded.next),
                },
                Flow::Dispatch { targets, certain } => {
                    let pointer = steering()?;
                    let places: Vec<_> =
                        targets.iter().flat_map(|&it| self.places(it, instance, decoded.next)).collect();
                    self.count(places.len())?;
                    self.dispatch(pointer, &places, *certain)
                }
                Flow::End => Terminator::Return,
                Flow::Trap(trap) => Terminator::Trap(*trap),
            });
        }
    }

    /// The instances and addresses that `target` stands for, at an instruction of `instance` that `next` follows.
    fn places(&mut self, target: Target, instance: usize, next: u32) -> Vec<(usize, u32)> {
        let Instance { routine, caller } = self.instances[instance];
        match (target, &self.copies[routine]) {
            (Target::Address(address), _) => vec![(instance, address)],
            (Target::Routine(callee), _) => {
                vec![(self.instance(callee, Some((instance, next))), self.program.routines[callee].entry)]
            }
            (Target::Caller, Copies::PerCall) => caller.into_iter().collect(),
            (Target::Caller, Copies::One(sites)) => {
                sites.iter().map(|site| (self.instance(site.routine, None), site.address)).collect()
            }
        }
    }

    fn part_by_mode(&mut self, instance: usize, address: u32) -> Terminator {
        self.computes_mode = true;
        let usual = self.block(instance, address);
        for (condition, mode) in self.wave.other_modes.take() {
            self.wave.mode.set(mode);
            let then = self.block(instance, address);
            self.leave_if(condition, then);
        }
        Terminator::Jump(usual)
    }

    fn leave_if(&self, condition: Value, then: Block) {
        let otherwise = self.wave.builder.new_block();
        self.wave.builder.terminate(Terminator::Branch { condition, then, otherwise });
        self.wave.builder.switch_to(otherwise);
    }

    fn dispatch(&mut self, pointer: Value, places: &[(usize, u32)], certain: bool) -> Terminator {
        for (index, &(instance, address)) in places.iter().enumerate() {
            let then = self.block(instance, address);
            if certain && index == places.len() - 1 {
                return Terminator::Jump(then);
            }
            self.leave_if(self.wave.eq(pointer, self.wave.image_address(address)), then);
        }
        Terminator::Trap(Trap::BadJump)
    }
}
