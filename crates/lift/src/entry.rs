//! The state in which the hardware starts a wave.

use anyhip_code_object::{Kernel, Preload};
use anyhip_ir::{Build, Dimension, Input, Op, Type, Value};

use crate::{memory, syntax::Register, wave::Wave};

pub fn address(kernel: &Kernel) -> u32 {
    let prologue = if kernel.descriptor.registers.preload.is_some() { Preload::PROLOGUE_BYTES } else { 0 };
    (kernel.entry + prologue) as u32
}

pub fn set_up_registers(wave: &Wave, kernel: &Kernel) {
    let registers = &kernel.descriptor.registers;
    let give = |first: Option<u8>, words: &[Value]| {
        for (index, &word) in words.iter().enumerate() {
            first.inspect(|&first| wave.set(Register(first.into()).plus(index), word));
        }
    };
    let give_input = |first, input| give(first, &wave.split(wave.input(input)));
    let zero = wave.u32(0);

    // The IR's scratch addresses are the lane's own, so every base and offset of scratch is zero.
    give(registers.scratch_buffer, &memory::SCRATCH_DESCRIPTOR.map(|word| wave.u32(word)));
    give(registers.flat_scratch, &[zero, zero]);
    give(registers.scratch_wave_offset, &[zero]);
    give_input(registers.scratch_size, Input::ScratchBytes);
    give_input(registers.dispatch_packet, Input::PacketAddress);
    give_input(registers.queue, Input::QueueAddress);
    give_input(registers.arguments, Input::ArgumentAddress);
    give_input(registers.dispatch_id, Input::DispatchId);
    if let Some(Preload { register, dwords, first_dword }) = registers.preload {
        let argument = |index| wave.push(Op::Argument(4 * (u32::from(first_dword) + index)), Type::B32, &[]);
        give(Some(register), &(0..dwords.into()).map(argument).collect::<Vec<_>>());
    }

    let group = Dimension::ALL.map(|dimension| wave.input(Input::GroupId(dimension)));
    registers.group_id.iter().zip(group).for_each(|(&register, id)| give(register, &[id]));
    let number = wave.input(Input::Wave);
    if registers.group_id_in_ttmp {
        let y_and_z = wave.or(wave.field(group[1], 0, 16), wave.shl_by(group[2], 16));
        wave.set(Register::TTMP0.plus(7), if registers.group_z_in_ttmp { y_and_z } else { group[1] });
        wave.set(Register::TTMP0.plus(8), wave.shl_by(number, 25));
        wave.set(Register::TTMP0.plus(9), group[0]);
    }
    if registers.group_info.is_some() {
        let [x, y, z] = Dimension::ALL.map(|dimension| wave.input(Input::GroupSize(dimension)));
        let rounded_up = wave.add(wave.mul(wave.mul(x, y), z), wave.u32(wave.lanes() - 1));
        let count = wave.shr_by(rounded_up, wave.lanes().ilog2());
        let is_first = wave.select(wave.is_zero(number), wave.u32(1 << 31), zero);
        let place = wave.mul(number, wave.u32(if wave.family.generation() >= 10 { 1 << 20 | 1 << 6 } else { 1 << 6 }));
        give(registers.group_info, &[wave.or(wave.or(is_first, place), count)]);
    }

    let ids = Dimension::ALL.map(|dimension| wave.input(Input::LocalId(dimension)));
    let ids = &ids[..registers.item_id_dimensions.into()];
    if registers.packed_item_ids {
        let packed =
            (1..ids.len()).fold(ids[0], |packed, axis| wave.or(packed, wave.shl_by(ids[axis], 10 * axis as u32)));
        wave.set(Register::V0, packed);
    } else {
        ids.iter().enumerate().for_each(|(axis, &id)| wave.set(Register::V0.plus(axis), id));
    }

    wave.set(Register::EXEC.plus(1), zero);
    wave.set_exec(wave.ballot(wave.input(Input::Live)));
    wave.commit();
}
