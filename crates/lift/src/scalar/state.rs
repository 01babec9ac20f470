//! Hardware registers, modes, messages and clocks.

use anyhip_ir::{
    Build, Op, Type, Value,
    launch::{LDS_APERTURE, SCRATCH_APERTURE},
};

use crate::{
    error::{Problem, Result},
    kind::Kind,
    limits,
    mode::Mode,
    step::Step,
    syntax::{Instruction, Register},
    table::Table,
    wave::Wave,
};

pub fn define(table: &mut Table) {
    table.define("s_getreg_b32", |step| {
        let Field { register, offset, size } = Field::decode(step.immediate(1)?);
        step.write_scalar(0, step.field(hardware_register(step, register)?, offset, size))
    });
    table.define("s_setreg_{,imm32_}b32", |step| {
        let Field { register, offset, size } = Field::decode(step.immediate(0)?);
        let value = step.read(1, Kind::U32)?;
        match (register, step.family.generation()) {
            (MODE, _) => match step.constant_of(value) {
                Some(known) => set_mode(step, offset, size, known as u32),
                None => set_computed_mode(step, offset, size, value),
            },
            // The base of scratch is implied by the IR's address space.
            (20 | 21, 10..) => Ok(()),
            // SCHED_MODE leaves more of the waiting for results to the program.
            (26, 12..) => Ok(()),
            _ => Err(Problem::Feature("writing this hardware register")),
        }
    });
    table.define("s_round_mode", |step| set_mode(step, Mode::ROUNDING, 4, step.immediate(0)?));
    table.define("s_denorm_mode", |step| set_mode(step, Mode::DENORMALS, 4, step.immediate(0)?));

    table.define("s_set_gpr_idx_on", |step| {
        index_registers(step, Some(step.read(0, Kind::U32)?), Some(step.immediate(1)?))
    });
    table.define("s_set_gpr_idx_idx", |step| index_registers(step, Some(step.read(0, Kind::U32)?), None));
    table.define("s_set_gpr_idx_mode", |step| index_registers(step, None, Some(step.immediate(0)?)));
    table.define("s_set_gpr_idx_off", |step| {
        step.mode.set(step.mode.get().with_indexed(None));
        Ok(())
    });

    table.define("s_memtime s_memrealtime", |step| step.write_scalar(0, clock(step)));
    table.define("s_sendmsg_rtn_b{32,64}", |step| match step.immediate(1)? {
        GET_REAL_TIME => step.write_scalar(0, step.resize(step.kind().ty(), clock(step))),
        _ => Err(Problem::Feature("this message")),
    });
    table.define("s_sendmsg", |step| match (step.immediate(0)?, step.family.generation()) {
        // The host polls for what an interrupt announces.
        (INTERRUPT, _) | (DEALLOCATE_VECTOR_REGISTERS, 11..) => Ok(()),
        _ => Err(Problem::Feature("this message")),
    });
}

const INTERRUPT: u32 = 1;
const DEALLOCATE_VECTOR_REGISTERS: u32 = 3;
const GET_REAL_TIME: u32 = 131;

const MODE: u32 = 1;
/// Has the top 16 bits of each aperture.
const MEMORY_BASES: u32 = 15;

pub fn reads_apertures(instruction: &Instruction) -> bool {
    instruction.name() == "s_getreg_b32"
        && instruction.number(1).is_some_and(|bits| Field::decode(bits).register == MEMORY_BASES)
}

/// The bits of a hardware register that `hwreg(..)` names.
struct Field {
    register: u32,
    offset: u32,
    size: u32,
}

impl Field {
    fn decode(bits: u32) -> Self {
        Self { register: bits & 63, offset: bits >> 6 & 31, size: (bits >> 11 & 31) + 1 }
    }
}

fn clock(wave: &Wave) -> Value {
    wave.push(Op::Clock, Type::B64, &[])
}

fn hardware_register(wave: &Wave, register: u32) -> Result<Value> {
    Ok(match (register, wave.family.generation()) {
        (MODE, _) => wave.u32(wave.mode.get().bits),
        // HW_ID, XCC_ID, HW_ID1 and HW_ID2: every wave seems to run on the first compute unit.
        (4, ..=10) | (20, 9) | (23 | 24, 10..) => wave.u32(0),
        // FLAT_SCR_LO and FLAT_SCR_HI.
        (20 | 21, 10..) => wave.u32(0),
        (MEMORY_BASES, ..=11) => wave.u32(LDS_APERTURE | SCRATCH_APERTURE >> 16),
        // SHADER_CYCLES has 20 bits, and from gfx12 on 64 in two registers.
        (29, 10 | 11) => wave.field(wave.low(clock(wave)), 0, 20),
        (29, 12..) => wave.low(clock(wave)),
        (30, 12..) => wave.high(clock(wave)),
        _ => return Err(Problem::Feature("reading this hardware register")),
    })
}

fn set_mode(wave: &Wave, offset: u32, size: u32, value: u32) -> Result<()> {
    let mode = wave.mode.get().with_field(offset, size, value);
    wave.mode.set(mode);
    if mode.skips_vector_instructions() { Err(Problem::Feature("skipping vector instructions")) } else { Ok(()) }
}

fn set_computed_mode(wave: &Wave, offset: u32, size: u32, value: Value) -> Result<()> {
    if size > limits::COMPUTED_MODE_BITS {
        return Err(Problem::Feature("computing this many bits of the float mode"));
    }
    let field = wave.field(value, 0, size);
    for other in 1..1 << size {
        set_mode(wave, offset, size, other)?;
        wave.other_modes.borrow_mut().push((wave.eq(field, wave.u32(other)), wave.mode.get()));
    }
    set_mode(wave, offset, size, 0)
}

/// M0 holds the index and the operands that it applies to.
fn index_registers(step: &Step, index: Option<Value>, operands: Option<u32>) -> Result<()> {
    let mut m0 = step.get(Register::M0);
    if let Some(index) = index {
        m0 = step.with_field(m0, 0, 8, index);
    }
    if let Some(operands) = operands {
        m0 = step.with_field(m0, 12, 4, step.u32(operands));
        let mode = step.mode.get();
        if index.is_some() || mode.indexed.is_some() {
            step.mode.set(mode.with_indexed(Some(operands as u8 & 15)));
        }
    }
    step.set(Register::M0, m0);
    Ok(())
}
