//! What the lifter makes of assembly text. The values that instructions compute are tested with the engines, in the
//! workspace's `tests`.

mod apertures;
mod calls;
mod errors;
mod modes;
mod mutation;
mod ordering;

use anyhip_code_object::CodeObject;
use anyhip_ir::{Function, Op};
use anyhip_lift::Error;

/// A code object with one kernel, named `subject`. In `body`, `;` separates instructions.
fn assemble(processor: &str, directives: &str, body: &str) -> Vec<u8> {
    let accumulators = if ["gfx90a", "gfx942", "gfx950"].contains(&processor) { ".amdhsa_accum_offset 16" } else { "" };
    let wave_size = if processor.starts_with("gfx9") { 64 } else { 32 };
    let (body, directives) = (body.replace(';', "\n"), directives.replace(';', "\n"));
    let source = format!(
        ".text\n.globl subject\n.p2align 8\n.type subject,@function\nsubject:\n{body}
        .rodata\n.p2align 6\n.amdhsa_kernel subject
        .amdhsa_next_free_vgpr 32\n.amdhsa_next_free_sgpr 64\n.amdhsa_private_segment_fixed_size 64
        {accumulators}\n{directives}\n.end_amdhsa_kernel
        .amdgpu_metadata\n{{ amdhsa.version: [1, 2], amdhsa.kernels: [{{ .name: subject, .symbol: subject.kd,
            .kernarg_segment_size: 0, .kernarg_segment_align: 8, .group_segment_fixed_size: 0, .sgpr_count: 64,
            .private_segment_fixed_size: 64, .wavefront_size: {wave_size}, .vgpr_count: 32,
            .max_flat_workgroup_size: 1024 }}] }}\n.end_amdgpu_metadata\n"
    );
    std::fs::read(anyhip_toolchain::assemble(processor, &source, &[]).unwrap()).unwrap()
}

fn lift_file(file: Vec<u8>) -> Result<Function, Error> {
    let code = CodeObject::parse(file).unwrap();
    let kernel = code.kernel("subject").unwrap();
    let function = anyhip_lift::lift(&code, &kernel)?;
    if let Err(error) = function.verify() {
        panic!("{error}\n{}", anyhip_lift::assembly(&code, &kernel).unwrap());
    }
    Ok(function)
}

fn lift(processor: &str, body: &str) -> Result<Function, Error> {
    lift_file(assemble(processor, "", body))
}

fn count(function: &Function, test: impl Fn(Op) -> bool) -> usize {
    function.values().filter(|&value| test(function[value].op)).count()
}
