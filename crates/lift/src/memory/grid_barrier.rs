//! The hardware barrier between workgroups, which cooperative launches use before gfx11 and gfx942.
//!
//! It is kept in the word of the launch's record that later GPUs use for the same purpose in software: the low half
//! counts the waves that have arrived, and the high half the rounds.

use anyhip_ir::{Access, AtomicOp, Binary, Build, Op, Scope, Space, Type};

use crate::{
    error::{Problem, Result},
    kind::Kind,
    step::Step,
    syntax::Modifier,
    table::Table,
};

const STATE_OFFSET: i64 = 32;

pub fn define(table: &mut Table) {
    table.define("ds_gws_barrier", barrier);
    // The record starts at zero for each launch, and each barrier is told how many meet there.
    table.define("ds_gws_init", |step| {
        step.modifier(Modifier::Gds);
        step.read(0, Kind::U32).map(drop)
    });
}

/// The operand is the number of other waves that meet there.
fn barrier(step: &Step) -> Result<()> {
    step.modifier(Modifier::Gds);
    let offset = step.grid_sync_offset.filter(|offset| offset % 4 == 0);
    let offset = offset.ok_or(Problem::Feature("a grid barrier in a kernel without hidden arguments"))?;
    let [low, high] = [offset, offset + 4].map(|offset| step.push(Op::Argument(offset), Type::B32, &[]));
    let state = step.plus(step.pack(low, high), STATE_OFFSET);
    let others = step.read_first(step.exec(), step.read(0, Kind::U32)?);
    let add = |mask, amount| step.atomic(Space::Global, AtomicOp::Binary(Binary::Add), mask, state, &[amount]);

    step.fence(Scope::Device);
    let leader = step.is_zero(step.lane());
    let before = step.read_lane(add(leader, step.u32(1)), step.u32(0));
    let is_last = step.eq(step.field(before, 0, 16), others);
    add(step.and(leader, is_last), step.sub(step.u32(0xffff), others));
    step.repeat([], |[]| {
        step.effect(Op::Yield);
        let now = step.load(Access { coherent: true, ..Access::new(Space::Global, 4) }, leader, state)[0];
        ([], step.eq(step.high(step.read_lane(now, step.u32(0))), step.high(before)))
    });
    step.fence(Scope::Device);
    Ok(())
}
