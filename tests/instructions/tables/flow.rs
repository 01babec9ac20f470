//! Branches, calls, the wave's own state, and instructions that change no value.

use crate::harness::{Cases, Wave};

pub fn table(cases: &mut Cases) {
    if cases.target.flushes {
        return;
    }
    branches(cases);
    calls(cases);
    modes(cases);
    clocks(cases);
    hints(cases);
}

type Condition = fn(&Wave) -> bool;

fn branches(cases: &mut Cases) {
    let conditions: [(&str, Condition); 8] = [
        ("s_branch", |_| true),
        ("s_cbranch_scc0", |wave| wave.get(1, 0) == 0),
        ("s_cbranch_scc1", |wave| wave.get(1, 0) == 1),
        ("s_cbranch_vccz", |wave| wave.get(2, 0) == 0),
        ("s_cbranch_vccnz", |wave| wave.get(2, 0) != 0),
        ("s_cbranch_execz", |wave| wave.exec == 0),
        ("s_cbranch_execnz", |wave| wave.exec != 0),
        ("s_cbranch_cdbg{sys,user,sys_or_user,sys_and_user}", |_| false),
    ];
    for (names, taken) in conditions {
        for name in cases.names(names) {
            let text = format!("{name} 1f\ns_mov_b32 {{=s:b32}}, 7 ; {{scc}} {{vcc}} {{exec}}\n1:");
            cases.add(&name, &text, move |wave| wave.set(0, 0, if taken(wave) { wave.get(0, 0) } else { 7 }));
        }
    }
}

fn calls(cases: &mut Cases) {
    let address = "s_getpc_b64 s[10:11]\n3:\ns_add_u32 s10, s10, 1f-3b\ns_addc_u32 s11, s11, 0\n";
    let callee = "s_mul_i32 {=s:b32}, {0}, 3\ns_branch 2f\n1:\ns_add_u32 {0}, {0}, 5\ns_setpc_b64 s[12:13]\n2:";
    let called = |wave: &mut Wave| wave.set(0, 0, (wave.get(0, 0) + 5) * 3);
    cases.add("s_call_b64 s_setpc_b64", &format!("s_call_b64 s[12:13], 1f\n{callee}"), called);
    cases.add("s_getpc_b64 s_swappc_b64", &format!("{address}s_swappc_b64 s[12:13], s[10:11]\n{callee}"), called);
    cases.each("s_setpc_b64", &format!("{address}@ s[10:11]\ns_mov_b32 {{=s:b32}}, 7\n1:"), |_| ());
}

fn modes(cases: &mut Cases) {
    const DENORMALS: &str = "hwreg(HW_REG_MODE, 4, 2)";
    cases.each("s_getreg_b32", &format!("@ {{=s:b32}}, {DENORMALS}"), |wave| wave.set(0, 0, 3));
    // The least normal number is halved with denormals off, and again with them on.
    for (name, [off, on]) in [
        ("s_denorm_mode", [12, 15].map(|mode| format!("@ {mode}"))),
        ("s_setreg_imm32_b32", [0, 3].map(|mode| format!("@ {DENORMALS}, {mode}"))),
        ("s_setreg_b32", [0, 3].map(|mode| format!("s_mov_b32 s10, {mode}\n@ {DENORMALS}, s10"))),
    ] {
        let halve = "v_mul_f32 {=v:b32}, 0.5, v4";
        cases.each(name, &format!("v_mov_b32 v4, 0x800000\n{off}\n{halve}\n{on}\n{halve}"), |wave| {
            wave.update(0, |_, _| 0);
            wave.update(1, |_, _| 0x40_0000);
        });
    }
    // 1 + 2^-30 is above 1 only if it is rounded up.
    let rounding = "hwreg(HW_REG_MODE, 0, 2)";
    let add = "v_add_f32 {=v:b32}, 1.0, v4";
    let text = format!("v_mov_b32 v4, 0x30800000\n@ {rounding}, {{s:b32}}\n{add}\ns_setreg_imm32_b32 {rounding}, 0");
    cases.each("s_setreg_b32", &text, |wave| {
        let sum = 0x3f80_0000 + u128::from(wave.get(0, 0) & 3 == 1);
        wave.update(1, |_, _| sum);
    });
}

/// The second reading is a little after the first.
fn clocks(cases: &mut Cases) {
    for (names, [first, second]) in [
        ("s_memtime s_memrealtime", ["@ s[10:11]", "@ s[12:13]"].map(String::from)),
        ("s_sendmsg_rtn_b64", ["s[10:11]", "s[12:13]"].map(|to| format!("@ {to}, sendmsg(MSG_RTN_GET_REALTIME)"))),
        ("s_sendmsg_rtn_b32", ["s10", "s12"].map(|to| format!("@ {to}, sendmsg(MSG_RTN_GET_REALTIME)"))),
    ] {
        let compare = "s_waitcnt 0\ns_sub_u32 s12, s12, s10\ns_cmp_eq_u32 s12, 0\ns_cbranch_scc1 1b";
        let text = format!("{first}\n1:\n{second}\n{compare}\ns_lshr_b32 {{=s:b32}}, s12, 31");
        cases.each(names, &text, |wave| wave.set(0, 0, 0));
    }
}

/// Each leaves the registers as they are.
fn hints(cases: &mut Cases) {
    const KEPT: &str = "; {=s:b32} {=v:b32} {=scc} {=vcc} {=exec} {global:b32}";
    for (names, operands) in [
        ("s_{nop,sleep,setprio,clause,delay_alu,version,ttracedata_imm,incperflevel,decperflevel}", "1"),
        ("s_{waitcnt,waitcnt_depctr,wait_alu,wait_event,inst_prefetch,set_inst_prefetch_distance}", "1"),
        ("s_wait_{load,store,sample,bvh,exp,ds,km,loadcnt_ds,storecnt_ds}cnt", "0"),
        ("s_waitcnt_{vs,vm,exp,lgkm}cnt", "null, 0"),
        (
            "s_{barrier,wakeup,wait_idle,icache_inv,dcache_inv,dcache_inv_vol,dcache_wb,dcache_wb_vol,gl1_inv,ttracedata}",
            "",
        ),
        ("s_barrier_{signal,wait}", "-1"),
        ("s_sleep_var", "s6"),
        ("s_prefetch_{data,inst}", "s[6:7], 0, null, 1"),
        ("s_prefetch_{data,inst}_pc_rel", "0, null, 1"),
        ("s_buffer_prefetch_data", "s[4:7], 0, null, 1"),
        ("v_{nop,pipeflush,clrexcp}", ""),
        ("buffer_{gl0_inv,gl1_inv,wbinvl1,wbinvl1_vol,wbl2,invl2,inv} global_{inv,wb,wbinv} ds_nop", ""),
    ] {
        cases.each(names, &format!("@ {operands} {KEPT}"), |_| ());
    }
}
