//! Branches, calls, the wave's own state, and instructions that change no value.

use crate::harness::{Cases, Wave};

pub fn table(cases: &mut Cases) {
    if cases.target.flushes {
        return;
    }
    branches(cases);
    calls(cases);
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
        ("v_{nop,pipeflush,clrexcp}", ""),
        ("buffer_{gl0_inv,gl1_inv,wbinvl1,wbinvl1_vol,wbl2,invl2,inv} global_{inv,wb,wbinv} ds_nop", ""),
    ] {
        cases.each(names, &format!("@ {operands} {KEPT}"), |_| ());
    }
}
