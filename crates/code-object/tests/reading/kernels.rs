use std::fmt::Write;

use anyhip_code_object::{
    ArgumentKind, CodeObject, Denormals, Error, Hidden, InitialRegisters, KernelKind, Preload, Rounding, SymbolKind,
};
use anyhip_toolchain::assemble;

use crate::{code_object, read};

#[test]
fn metadata_of_each_version() {
    for version in 4..=6 {
        let code = code_object("gfx1100", &[&format!("-mcode-object-version={version}")]);
        assert_eq!(code.version(), version);
        assert_eq!(code.kernel_names().unwrap().collect::<Vec<_>>(), ["shared", "indirect"]);
        let kernel = code.kernel("shared").unwrap();
        let explicit: Vec<_> = kernel.explicit_arguments().map(|it| (it.offset, it.size, it.kind)).collect();
        assert_eq!(
            explicit,
            [(0, 8, ArgumentKind::Pointer), (8, 2, ArgumentKind::Value), (16, 16, ArgumentKind::Value)]
        );
        // Version 4 reads its sizes from the dispatch packet.
        assert_eq!(kernel.hidden_argument(Hidden::GroupSize(1)).map(|it| it.offset), (version > 4).then_some(46));
        assert_eq!(kernel.descriptor.registers.dispatch_packet.is_some(), version == 4);
        assert_eq!((kernel.max_group_size, kernel.descriptor.lds_bytes, kernel.descriptor.wave_size), (128, 400, 32));
        assert_eq!(kernel.entry, code.symbol("shared").unwrap().unwrap().address);
        assert_eq!(code.kernel("absent"), Err(Error::NoKernel("absent".into())));
    }
}

#[test]
fn the_image_holds_initial_values_and_relocated_pointers() {
    let code = code_object("gfx1100", &[]);
    let address = |name| code.symbol(name).unwrap().unwrap().address;
    let base = 0x7f12_3456_0000;
    let mut image = vec![0; code.image_bytes() as usize];
    code.write_image(base, &mut image).unwrap();
    let word = |address: u64| u64::from_le_bytes(*image[address as usize..].first_chunk().unwrap());
    assert_eq!(word(address("table")), 2 << 32 | 1);
    assert_eq!(word(address("third")), base + address("table") + 8);
    assert_eq!(word(address("function")), base + address("twice"));
    assert_eq!(code.pointer_at(address("function")), Ok(Some(address("twice"))));
    assert!(address("zeroes") + (4 << 16) <= code.image_bytes() && code.bytes_at(address("zeroes")).is_none());

    let inside = code.symbol_at(address("twice") + 4).unwrap().unwrap();
    assert_eq!((&*inside.name(), inside.kind), ("twice", SymbolKind::Function));
    assert!(code.code_at(address("twice")).is_some() && code.code_at(address("table")).is_none());
    assert!(code.kernel("indirect").unwrap().descriptor.dynamic_stack);
}

/// Kernels `k0`, `k1`, ... with these descriptor directives and this extra metadata.
fn assembled(processor: &str, count: usize, directives: &str, metadata: &str) -> CodeObject {
    let (mut text, mut records) = (String::new(), String::new());
    let directives: String = directives.split(',').map(|it| format!(".amdhsa_{}\n", it.trim())).collect();
    for k in 0..count {
        writeln!(text, ".text\n.globl k{k}\n.protected k{k}\n.p2align 8\nk{k}: s_endpgm\n.rodata\n.p2align 6").unwrap();
        writeln!(text, ".amdhsa_kernel k{k}\n.amdhsa_next_free_sgpr 32\n{directives}.end_amdhsa_kernel").unwrap();
        writeln!(
            records,
            "  - {{ .name: k{k}, .symbol: k{k}.kd, .kernarg_segment_size: 64, .kernarg_segment_align: 8, .sgpr_count: 32, \
             .group_segment_fixed_size: 0, .private_segment_fixed_size: 0, .wavefront_size: 64, .vgpr_count: 8, \
             .max_flat_workgroup_size: 256{metadata} }}"
        )
        .unwrap();
    }
    text +=
        &format!(".amdgpu_metadata\n---\namdhsa.version: [1, 2]\namdhsa.kernels:\n{records}...\n.end_amdgpu_metadata");
    CodeObject::parse(read(assemble(processor, &text, &[]))).unwrap()
}

#[test]
fn initial_registers_of_each_kind_of_gpu() {
    let registers = |processor, more: &str| {
        let directives =
            format!("next_free_vgpr 8, user_sgpr_kernarg_segment_ptr 1, system_sgpr_workgroup_id_z 1, {more}");
        assembled(processor, 1, &directives, "").kernel("k0").unwrap().descriptor.registers
    };
    let plain =
        InitialRegisters { arguments: Some(0), item_id_dimensions: 1, packed_item_ids: true, ..Default::default() };
    assert_eq!(
        registers(
            "gfx906",
            "user_sgpr_private_segment_buffer 1, user_sgpr_flat_scratch_init 1, system_vgpr_workitem_id 2, \
             system_sgpr_private_segment_wavefront_offset 1"
        ),
        InitialRegisters {
            scratch_buffer: Some(0),
            arguments: Some(4),
            flat_scratch: Some(6),
            group_id: [Some(8), None, Some(9)],
            scratch_wave_offset: Some(10),
            item_id_dimensions: 3,
            ..Default::default()
        }
    );
    assert_eq!(
        registers("gfx942", "accum_offset 4, user_sgpr_kernarg_preload_length 3, user_sgpr_kernarg_preload_offset 1"),
        InitialRegisters {
            preload: Some(Preload { register: 2, dwords: 3, first_dword: 1 }),
            group_id: [Some(5), None, Some(6)],
            ..plain.clone()
        }
    );
    assert_eq!(
        registers("gfx1100", "user_sgpr_count 14, enable_private_segment 1"),
        InitialRegisters { group_id: [Some(14), None, Some(15)], ..plain.clone() }
    );
    assert_eq!(
        registers("gfx1201", "enable_private_segment 1"),
        InitialRegisters { group_id_in_ttmp: true, group_z_in_ttmp: true, ..plain }
    );
}

#[test]
fn modes_and_register_counts() {
    let directives = "next_free_vgpr 41, accum_offset 24, float_round_mode_32 2, float_denorm_mode_32 1, ieee_mode 0";
    let code = assembled("gfx90a", 1, directives, ", .kind: init, .reqd_workgroup_size: [8, 4, 1]");
    let [kernel] = &code.init_and_fini_kernels().unwrap()[..] else { panic!("one kernel runs at load") };
    let (descriptor, mode) = (&kernel.descriptor, kernel.descriptor.float_mode);
    assert_eq!((kernel.kind, kernel.required_group_size), (KernelKind::Init, Some([8, 4, 1])));
    assert_eq!((descriptor.wave_size, descriptor.vgpr_count, descriptor.first_accumulator), (64, 48, Some(24)));
    assert_eq!((mode.rounding_f32, mode.rounding_f16_f64), (Rounding::Down, Rounding::NearestEven));
    assert_eq!((mode.denormals_f32, mode.denormals_f16_f64), (Denormals::FlushResults, Denormals::Keep));
    assert_eq!((mode.ieee, mode.dx10_clamp), (false, true));
}

#[test]
fn each_of_many_kernels_is_found() {
    let code = assembled("gfx1100", 2000, "next_free_vgpr 8", "");
    let kernels = code.kernels().unwrap();
    assert_eq!(kernels.len(), 2000);
    for (number, kernel) in kernels.iter().enumerate() {
        assert_eq!((&kernel.name, kernel.entry), (&format!("k{number}"), kernels[0].entry + 256 * number as u64));
    }
}
