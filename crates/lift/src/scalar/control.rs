//! Branches, calls, barriers and waits.

use anyhip_ir::{Build, Op, Trap, Value};

use crate::{
    error::{Problem, Result},
    kind::Kind,
    memory::Event,
    step::Step,
    syntax::Modifier,
    table::{Control, Table},
    wave::Wave,
};

pub fn define(table: &mut Table) {
    let hints = "s_nop v_nop ds_nop s_clause s_delay_alu s_setprio s_wakeup s_version s_icache_inv s_ttracedata{,_imm}
        s_inst_prefetch s_set_inst_prefetch_distance s_{inc,dec}perflevel s_prefetch_{inst,data}{,_pc_rel}
        s_buffer_prefetch_data s_waitcnt_{depctr,vmcnt,expcnt,lgkmcnt} s_wait_{alu,loadcnt_dscnt}
        s_wait_{load,sample,bvh,exp,ds,km}cnt";
    table.define_control(hints, Control::Hint, |_| Ok(()));
    branches(table);
    calls(table);
    waits(table);

    table.define_control("s_endpgm", Control::End, ignore_operand);
    table.define_control("s_code_end v_illegal", Control::Trap(Trap::IllegalInstruction), |_| Ok(()));
    // Trap 3 is a breakpoint, which does nothing without a debugger.
    table.define_control("s_trap", Control::AbortUnless(3), ignore_operand);
    table.define_control("s_sethalt", Control::AbortUnless(0), ignore_operand);
}

fn ignore_operand(step: &Step) -> Result<()> {
    (0..step.operand_count()).try_for_each(|index| step.operand(index).map(drop))
}

fn branches(table: &mut Table) {
    table.define_control("s_branch", Control::Jump, |step| step.immediate(0).map(drop));
    let mut branch = |set: &str, clear: &str, condition: fn(&Wave) -> Value| {
        for (name, wanted) in [(set, true), (clear, false)] {
            table.define_control(name, Control::Branch, move |step| {
                step.steer_by(if wanted { condition(step) } else { step.not(condition(step)) });
                step.immediate(0).map(drop)
            });
        }
    };
    branch("s_cbranch_scc1", "s_cbranch_scc0", Wave::scc);
    branch("s_cbranch_vccnz", "s_cbranch_vccz", |b| b.any(b.vcc()));
    branch("s_cbranch_execnz", "s_cbranch_execz", |b| b.any(b.exec()));
}

fn calls(table: &mut Table) {
    let link = |step: &Step| step.write_scalar(0, step.image_address(step.decoded.next));
    let leave = |step: &Step, pointer| {
        step.note(Event::Call);
        step.steer_by(pointer);
    };
    table.define("s_getpc_b64", link);
    table.define_control("s_setpc_b64", Control::ComputedJump, move |step| {
        leave(step, step.read(0, Kind::U64)?);
        Ok(())
    });
    table.define_control("s_swappc_b64", Control::ComputedCall, move |step| {
        leave(step, step.read(1, Kind::U64)?);
        link(step)
    });
    table.define_control("s_call_b64", Control::Call, move |step| {
        step.immediate(1)?;
        leave(step, step.image_address(step.decoded.target()));
        link(step)
    });
}

/// Every access is complete when its IR operation is, so a wait matters only where it is part of a release.
fn waits(table: &mut Table) {
    table.define("s_waitcnt", |step| {
        let [vector_memory, ..] = [Modifier::Vmcnt, Modifier::Expcnt, Modifier::Lgkmcnt].map(|it| step.modifier(it));
        if let (9, Some(latest)) = (step.family.generation(), vector_memory) {
            step.note(Event::WaitForAllBut(latest));
        }
        Ok(())
    });
    let mut wait_for_stores = |names: &str, count: fn(&Step) -> Result<u32>| {
        table.define(names, move |step| {
            if count(step)? == 0 {
                step.note(Event::WaitForStores);
            }
            Ok(())
        });
    };
    wait_for_stores("s_waitcnt_vscnt", |step| step.operand(0).and(step.immediate(1)));
    wait_for_stores("s_wait_storecnt", |step| step.immediate(0));
    wait_for_stores("s_wait_storecnt_dscnt", |step| Ok(step.immediate(0)? >> 8 & 63));
    wait_for_stores("s_wait_idle", |_| Ok(0));

    table.define("s_sleep{,_var}", |step| {
        step.effect(Op::Yield);
        ignore_operand(step)
    });
    table.define("s_barrier", |step| {
        step.barrier();
        Ok(())
    });
    // gfx12 splits a barrier in two. Arriving only at the second half waits for no less.
    let workgroup_barrier = |step: &Step| match step.immediate(0)? as i16 {
        -1 => Ok(()),
        _ => Err(Problem::Feature("a named barrier")),
    };
    table.define("s_barrier_signal", workgroup_barrier);
    table.define("s_barrier_wait", move |step| workgroup_barrier(step).map(|()| step.barrier()));
}
