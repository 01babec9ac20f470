//! Calls, returns and long branches become plain control flow. Each `s_sleep` marks a copy of some code.

use anyhip_ir::{Function, Op, Terminator, Trap};
use anyhip_lift::limits;

use crate::{count, lift};

/// Leaves the address of a label in the two registers from `first`.
fn address(first: u32, label: &str) -> String {
    let second = first + 1;
    format!(
        "s_getpc_b64 s[{first}:{second}]; s_add_u32 s{first}, s{first}, {label}@rel32@lo+4
         s_addc_u32 s{second}, s{second}, {label}@rel32@hi+12"
    )
}

fn call(label: &str) -> String {
    format!("{}; s_swappc_b64 s[30:31], s[4:5]", address(4, label))
}

const RETURN: &str = "s_setpc_b64 s[30:31]";
const SAVE_LINK: &str = "v_writelane_b32 v9, s30, 0; v_writelane_b32 v9, s31, 1";
const RESTORE_LINK: &str = "v_readlane_b32 s30, v9, 0; v_readlane_b32 s31, v9, 1";

/// The marks, and the jumps whose address is checked.
fn shape(function: &Function) -> (usize, usize) {
    let checks = function.blocks.values().filter(|block| block.terminator == Terminator::Trap(Trap::BadJump));
    (count(function, |op| op == Op::Yield), checks.count())
}

#[test]
fn a_small_function_is_copied_for_each_call() {
    for processor in ["gfx90a", "gfx1100"] {
        let function = lift(processor, &format!("{0}; {0}; {0}; s_endpgm; f: s_sleep 1; {RETURN}", call("f"))).unwrap();
        assert_eq!(shape(&function), (3, 0));
        assert!(function.blocks.values().all(|block| block.terminator.condition().is_none()));
    }
}

#[test]
fn past_the_budget_calls_share_one_copy() {
    let padding = format!(".fill {}, 4, 0xbf800000", limits::INLINED_INSTRUCTIONS);
    let function = lift("gfx1100", &format!("{0}; {0}; s_endpgm; f: s_sleep 1; {padding}; {RETURN}", call("f")));
    assert_eq!(shape(&function.unwrap()), (1, 0));
}

#[test]
fn calls_that_double_at_each_level_stay_within_the_budget() {
    let level = |n| format!("f{n}: {SAVE_LINK}; {0}; {0}; {RESTORE_LINK}; {RETURN};", call(&format!("f{}", n + 1)));
    let levels: String = (0..100).map(level).collect();
    let function = lift("gfx1100", &format!("{}; s_endpgm; {levels} f100: s_sleep 1; {RETURN}", call("f0"))).unwrap();
    assert!((2..limits::INLINED_INSTRUCTIONS).contains(&shape(&function).0));
}

#[test]
fn recursion_returns_by_a_checked_address() {
    let f = format!("f: s_sleep 1; s_cbranch_execz out; {SAVE_LINK}; {}; {RESTORE_LINK}; out: {RETURN}", call("f"));
    assert_eq!(shape(&lift("gfx1100", &format!("{}; s_endpgm; {f}", call("f"))).unwrap()), (1, 1));
}

#[test]
fn an_address_that_outlives_a_call_is_checked() {
    let twice = "s_swappc_b64 s[30:31], s[40:41]; s_swappc_b64 s[30:31], s[40:41]";
    let function = lift("gfx1100", &format!("{}; {twice}; s_endpgm; f: s_sleep 1; {RETURN}", address(40, "f")));
    assert_eq!(shape(&function.unwrap()), (2, 1));
}

#[test]
fn a_call_through_memory_may_reach_any_function() {
    let functions = format!(".type f,@function; f: s_sleep 1; {RETURN}; .type g,@function; g: s_sleep 1; {RETURN}");
    let body = format!("s_load_b64 s[4:5], s[0:1], 0; s_swappc_b64 s[30:31], s[4:5]; s_endpgm; {functions}");
    assert_eq!(shape(&lift("gfx1100", &body).unwrap()), (2, 1));
}

#[test]
fn a_jump_may_reach_any_label_whose_address_is_computed() {
    let choose = format!("{}; {}; s_cselect_b64 s[4:5], s[4:5], s[6:7]", address(4, "one"), address(6, "two"));
    let body = format!("{choose}; s_setpc_b64 s[4:5]; one: s_sleep 1; s_endpgm; two: s_sleep 1; s_endpgm");
    assert_eq!(shape(&lift("gfx1100", &body).unwrap()), (2, 1));
}

#[test]
fn long_branches_resolve_in_both_directions() {
    // As rocBLAS's generator writes them.
    let jump = |label: &str| {
        format!(
            "s_getpc_b64 s[4:5]; from_{label}: s_add_i32 s6, {label} - from_{label} - 4, 4; s_cmp_ge_i32 s6, 0
             s_cbranch_scc1 up_{label}; s_abs_i32 s6, s6; s_sub_u32 s4, s4, s6; s_subb_u32 s5, s5, 0; s_setpc_b64 s[4:5]
             up_{label}: s_add_u32 s4, s4, s6; s_addc_u32 s5, s5, 0; s_setpc_b64 s[4:5]"
        )
    };
    let body = format!("{}; back: s_sleep 1; s_endpgm; .long -1; ahead: {}", jump("ahead"), jump("back"));
    assert_eq!(shape(&lift("gfx90a", &body).unwrap()), (1, 0));
}

#[test]
fn functions_that_share_a_tail_both_return() {
    let tail = format!("tail: {SAVE_LINK}; {}; {RESTORE_LINK}; {RETURN}", call("recursive"));
    let recursive = format!("recursive: s_cbranch_execz out; {}; out: {RETURN}", call("recursive"));
    let kernel =
        format!("s_cbranch_scc1 other; {}; s_sleep 1; s_endpgm; other: {}; s_sleep 1; s_endpgm", call("f"), call("g"));
    let function = lift("gfx1100", &format!("{kernel}; f: s_branch tail; g: s_branch tail; {tail}; {recursive}"));
    assert_eq!(shape(&function.unwrap()).0, 2);
}
