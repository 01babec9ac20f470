//! Float modes are followed while translating.

use anyhip_ir::{Binary, Op, Terminator};

use crate::{assemble, count, lift_file};

const KEEP: &str = ".amdhsa_float_denorm_mode_32 3";
const FLUSH: &str = ".amdhsa_float_denorm_mode_32 0";

/// The multiplications, and the comparisons that find denormals.
fn shape(mode: &str, before: &str) -> (usize, usize) {
    let body = format!("{before}; v_mul_f32 v0, v1, v2; global_store_b32 v[4:5], v0, off; s_endpgm");
    let function = lift_file(assemble("gfx1100", mode, &body)).unwrap();
    (count(&function, |op| op == Op::Binary(Binary::FMul)), count(&function, |op| matches!(op, Op::FCompare(_))))
}

#[test]
fn only_flushing_costs_anything() {
    assert_eq!(shape(KEEP, ""), (1, 0));
    assert_eq!(shape(FLUSH, ""), (1, 3));
    assert_eq!(shape(FLUSH, "s_denorm_mode 15"), (1, 0));
}

#[test]
fn a_saved_mode_can_be_restored() {
    let field = "hwreg(HW_REG_MODE, 4, 2)";
    let round_trip = format!("s_getreg_b32 s4, {field}; s_setreg_imm32_b32 {field}, 0; s_setreg_b32 {field}, s4");
    assert_eq!(shape(KEEP, &round_trip), (1, 0));
}

#[test]
fn code_that_runs_in_two_modes_is_translated_for_each() {
    assert_eq!(shape(KEEP, "s_cbranch_scc1 join; s_denorm_mode 12; join:"), (2, 3));
}

#[test]
fn code_after_a_computed_mode_is_translated_for_each_value() {
    assert_eq!(shape(KEEP, "s_setreg_b32 hwreg(HW_REG_MODE, 4, 2), s0"), (4, 6));
}

#[test]
fn an_operation_that_a_computed_mode_may_rule_out_traps_only_in_that_mode() {
    let body = "s_setreg_b32 hwreg(HW_REG_MODE, 2, 2), s0; v_mul_f64 v[0:1], v[0:1], v[2:3]
        global_store_b64 v[4:5], v[0:1], off; s_endpgm";
    let function = lift_file(assemble("gfx1100", KEEP, body)).unwrap();
    let traps = function.blocks.values().filter(|block| matches!(block.terminator, Terminator::Trap(_)));
    assert_eq!((count(&function, |op| op == Op::Binary(Binary::FMul)), traps.count()), (1, 3));
}
