//! A flat access reaches only the spaces whose aperture the kernel can learn.

use anyhip_ir::Space::{self, *};

use crate::{assemble, lift_file};

fn spaces(directives: &str, before: &str) -> Vec<Space> {
    let body = format!("{before}; flat_store_dword v[0:1], v2; s_endpgm");
    let function = lift_file(assemble("gfx1030", directives, &body)).unwrap();
    function.values().filter_map(|value| function[value].op.space()).collect()
}

#[test]
fn each_source_of_an_aperture_opens_its_space() {
    assert_eq!(spaces("", ""), [Global]);
    assert_eq!(spaces("", "s_mov_b64 s[0:1], src_shared_base"), [Global, Lds]);
    assert_eq!(spaces("", "s_mov_b64 s[0:1], src_private_limit"), [Global, Scratch]);
    assert_eq!(spaces("", "s_getreg_b32 s0, hwreg(15, 16, 16)"), [Global, Lds, Scratch]);
    assert_eq!(spaces(".amdhsa_user_sgpr_queue_ptr 1", ""), [Global, Lds, Scratch]);
}
