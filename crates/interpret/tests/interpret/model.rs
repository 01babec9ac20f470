//! The IR's meaning, as plainly as it can be written: every value is a list with an entry for each lane.

use std::collections::HashMap;

use anyhip_ir::{Function, Input, Op, Space, Terminator, Value, eval, launch::Dispatch};

/// Where the model's global memory starts.
const BASE: u64 = 0x1234_5678_f000;

struct Wave<'a> {
    function: &'a Function,
    dispatch: &'a Dispatch,
    number: u32,
    /// By value and word.
    values: HashMap<(Value, usize), Vec<u64>>,
    global: &'a mut [u8],
    lds: &'a mut [u8],
    scratch: Vec<Vec<u8>>,
}

/// Runs one workgroup whose waves never wait, and gives global memory afterwards.
pub fn run(function: &Function, dispatch: &Dispatch, mut memory: Vec<u8>) -> Vec<u8> {
    let (global, lds) = (&mut memory, &mut vec![0; dispatch.lds_bytes as usize]);
    for number in 0..dispatch.waves_per_group(function.wave) {
        let scratch = vec![vec![0; dispatch.scratch_bytes as usize]; function.wave.lanes() as usize];
        Wave { function, dispatch, number, values: HashMap::new(), global, lds, scratch }.run();
    }
    memory
}

impl Wave<'_> {
    fn run(&mut self) {
        let (function, mut block) = (self.function, Function::ENTRY);
        loop {
            function[block].body.iter().for_each(|&value| self.execute(value));
            let next = match function[block].terminator {
                Terminator::Jump(next) => next,
                Terminator::Branch { condition, then, .. } if self.values[&(condition, 0)][0] == 1 => then,
                Terminator::Branch { otherwise, .. } => otherwise,
                Terminator::Return | Terminator::Trap(_) => return,
            };
            let edge = function[next].edge_from(block);
            let phis = function[next].phis.iter();
            let arrivals: Vec<_> =
                phis.map(|&phi| ((phi, 0), self.values[&(function[phi].args[edge], 0)].clone())).collect();
            self.values.extend(arrivals);
            block = next;
        }
    }

    fn input(&self, input: Input, lane: u32) -> u32 {
        let (item, [x, y, z]) = (self.number * self.function.wave.lanes() + lane, self.dispatch.group_size);
        match input {
            Input::Lane => lane,
            Input::Wave => self.number,
            Input::Live => (item < x * y * z).into(),
            Input::LocalId(axis) => [item % x, item / x % y, item / x / y][axis as usize],
            Input::GroupId(axis) => self.dispatch.first_group[axis as usize],
            Input::GroupSize(axis) => self.dispatch.group_size[axis as usize],
            Input::LdsBytes => self.dispatch.lds_bytes,
            _ => unreachable!("no generated kernel reads {input:?}"),
        }
    }

    /// Reads up to a word, and replaces it if there is a new value.
    fn exchange(&mut self, space: Space, lane: usize, address: u64, bytes: usize, new: Option<u64>) -> u64 {
        let place = match space {
            Space::Global => Some(&mut self.global[(address - BASE) as usize..][..bytes]),
            Space::Lds => self.lds.get_mut(address as usize..address as usize + bytes),
            Space::Scratch => Some(&mut self.scratch[lane][address as usize..][..bytes]),
        };
        let Some(place) = place else { return 0 };
        let old = place.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
        new.inspect(|new| place.copy_from_slice(&new.to_le_bytes()[..bytes]));
        old
    }

    fn execute(&mut self, value: Value) {
        let (inst, lanes) = (&self.function[value], self.function.wave.lanes() as usize);
        let word = if let Op::Extract(word) = inst.op { word.into() } else { 0 };
        let args: Vec<Vec<u64>> = inst.args.iter().map(|&arg| self.values[&(arg, word)].clone()).collect();
        let mut words = vec![vec![0; lanes]; (inst.ty.bits() as usize / 32).max(1)];
        for lane in 0..lanes {
            let own: Vec<u64> = args.iter().map(|arg| arg[lane]).collect();
            words[0][lane] = match inst.op {
                Op::Const(bits) => bits,
                Op::Undefined => 0,
                Op::Input(input) => self.input(input, lane as u32).into(),
                Op::Argument(offset) => BASE >> (8 * offset) & 0xffff_ffff,
                Op::Extract(_) => own[0],
                Op::Ballot => args[0].iter().rev().fold(0, |mask, bit| mask << 1 | bit),
                Op::LaneBit => own[0] >> lane & 1,
                Op::Any => args[0].contains(&1).into(),
                Op::ReadLane | Op::Shuffle => args[0][own[1] as usize % lanes],
                Op::ReadFirst => args[1][args[0].iter().position(|&bit| bit == 1).unwrap_or(0)],
                op if op.space().is_some() && own[0] == 0 => 0,
                Op::Load(access) | Op::Store(access) => {
                    for word in 0..access.words() {
                        let (address, bytes) = (own[1] + 4 * word as u64, access.bytes.min(4).into());
                        let old = self.exchange(access.space, lane, address, bytes, own.get(2 + word).copied());
                        words.get_mut(word).into_iter().for_each(|loaded| loaded[lane] = old);
                    }
                    continue;
                }
                Op::Atomic(space, op) => {
                    let bytes = inst.ty.bits() as usize / 8;
                    let old = self.exchange(space, lane, own[1], bytes, None);
                    let new = eval::atomic(op, inst.ty, old, own[2], own[own.len() - 1]);
                    self.exchange(space, lane, own[1], bytes, Some(new))
                }
                op => eval::lane(op, inst.ty, self.function[inst.args[0]].ty, &own).unwrap(),
            };
        }
        self.values.extend(words.into_iter().enumerate().map(|(word, lanes)| ((value, word), lanes)));
    }
}
