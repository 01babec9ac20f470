//! Reading a launch's description, which both targets are given as a [`Dispatch`].

use std::mem::offset_of;

use anyhip_ir::{Function, Input, Op, Value, eval, launch::Dispatch};

use crate::writer::{Operand, Ty, Writer};

/// The field that holds an input. For a workgroup's id it is that of the first workgroup.
pub fn dispatch_field(w: &Writer, dispatch: Operand, input: Input) -> Operand {
    let offset = match input {
        Input::GroupId(axis) => offset_of!(Dispatch, first_group) + 4 * axis as usize,
        Input::GroupSize(axis) => offset_of!(Dispatch, group_size) + 4 * axis as usize,
        Input::ArgumentAddress => offset_of!(Dispatch, argument_address),
        Input::PacketAddress => offset_of!(Dispatch, packet_address),
        Input::QueueAddress => offset_of!(Dispatch, queue_address),
        Input::ImageBase => offset_of!(Dispatch, image_base),
        Input::DispatchId => offset_of!(Dispatch, dispatch_id),
        Input::LdsBytes => offset_of!(Dispatch, lds_bytes),
        Input::ScratchBytes => offset_of!(Dispatch, scratch_bytes),
        _ => unreachable!("{input:?} is the target's, or was specialised away"),
    };
    w.field(Ty::of(input.ty()), dispatch, offset)
}

/// Each lane's entry, if the value is a short expression in the lane's number alone.
pub fn lane_constants(function: &Function, value: Value) -> Option<Vec<u64>> {
    fn evaluate(function: &Function, value: Value, budget: &mut u32) -> Option<Vec<u64>> {
        *budget = budget.checked_sub(1)?;
        let (inst, lanes) = (&function[value], 0..u64::from(function.wave.lanes()));
        match inst.op {
            Op::Const(bits) => Some(lanes.map(|_| bits).collect()),
            Op::Input(Input::Lane) => Some(lanes.collect()),
            op if op.is_pure() && !inst.args.is_empty() => {
                let args: Vec<_> =
                    inst.args.iter().map(|&arg| evaluate(function, arg, budget)).collect::<Option<_>>()?;
                let entries = |lane: u64| args.iter().map(|arg| arg[lane as usize]).collect::<Vec<_>>();
                lanes.map(|lane| eval::lane(op, inst.ty, function[inst.args[0]].ty, &entries(lane))).collect()
            }
            _ => None,
        }
    }
    evaluate(function, value, &mut 64)
}
