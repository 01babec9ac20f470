//! What cannot be translated is an error that says where it is.

use anyhip_code_object::CodeObject;
use anyhip_lift::{Cause, Problem, limits};

use crate::{assemble, lift};

fn problem(processor: &str, instruction: &str) -> Problem {
    match lift(processor, &format!("{instruction}; s_endpgm")).unwrap_err().cause {
        Cause::Instruction { problem, .. } => problem,
        cause => panic!("{instruction}: {cause}"),
    }
}

#[test]
fn an_unknown_instruction_is_named_with_its_kernel_and_address() {
    let code = CodeObject::parse(assemble("gfx1100", "", "s_nop 0; s_rfe_b64 s[0:1]; s_endpgm")).unwrap();
    let kernel = code.kernel("subject").unwrap();
    let error = anyhip_lift::lift(&code, &kernel).unwrap_err();
    let expected = format!(
        "kernel \"subject\" uses `s_rfe_b64 s[0:1]` at {:#x}, which anyhip cannot translate: the \
         instruction is not supported",
        kernel.entry + 4
    );
    assert_eq!(error.to_string(), expected);
    assert_eq!(error.mnemonic(), Some("s_rfe_b64"));
    assert!(anyhip_lift::assembly(&code, &kernel).unwrap().contains("s_rfe_b64 s[0:1]"));
}

#[test]
fn nothing_on_an_instruction_is_ignored() {
    assert_eq!(problem("gfx1100", "ds_load_b32 v0, v1 gds"), Problem::Modifier("gds"));
    assert_eq!(problem("gfx1100", "buffer_load_b32 v[0:1], off, s[0:3], 0 tfe"), Problem::Syntax);
    assert_eq!(problem("gfx1030", "v_mov_b32 v0, src_lds_direct"), Problem::Syntax);
    assert_eq!(problem("gfx1100", ".long 0xffffffff"), Problem::Invalid);
    assert!(matches!(problem("gfx1100", "s_setreg_b32 hwreg(HW_REG_MODE), s0"), Problem::Feature(_)));
}

#[test]
fn code_that_cannot_run_is_not_an_error() {
    let stuck = ".long 0xffffffff";
    lift("gfx1100", &format!("s_branch end; {stuck}; end: s_endpgm; {stuck}")).unwrap();
    lift("gfx1100", &format!("s_call_b64 s[30:31], abort; {stuck}; abort: s_trap 2; {stuck}")).unwrap();
}

#[test]
fn a_jump_out_of_the_code_is_an_error() {
    assert!(matches!(lift("gfx1100", "s_branch 30000").unwrap_err().cause, Cause::OutsideCode(_)));
}

#[test]
fn the_limit_on_instructions_holds() {
    let nops = |count| lift("gfx1100", &format!(".fill {count}, 4, 0xbf800000; s_endpgm"));
    nops(limits::INSTRUCTIONS - 1).unwrap();
    assert!(matches!(nops(limits::INSTRUCTIONS).unwrap_err().cause, Cause::TooLarge));
}

#[test]
fn processors_that_llvm_has_dropped_are_decoded_as_their_successor() {
    for machine in [0x40, 0x4b] {
        let mut file = assemble("gfx942", "", "v_mov_b64 v[0:1], 1; s_endpgm");
        file[48] = machine;
        crate::lift_file(file).unwrap();
    }
}
