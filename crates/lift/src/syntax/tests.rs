use super::*;

const SAMPLES: [&str; 9] = [
    "v_fma_f16 v17.l, -|v16.h|, neg(1.0), lit(0x3c00) op_sel:[1,1,0,0] clamp mul:2",
    "v_dual_fmaak_f32 v10, 0x30c90fdb, v10, 0x30c90fdb :: v_dual_add_nc_u32 v11, -1, v15",
    "v_addc_co_u32_sdwa v37, vcc, v0, sext(v0), vcc dst_sel:BYTE_0 dst_unused:UNUSED_PAD src0_sel:WORD_1",
    "v_add_f32_e64_dpp v65, v64, v211 dpp8:[4,0,4,0,1,0,2,5] fi:1",
    "buffer_load_b32 v16, off, ttmp[8:11], src_scc offset:-544 th:TH_LOAD_NT scope:SCOPE_DEV",
    "s_getreg_b32 exec_hi, hwreg(HW_REG_MODE, 4, 2)",
    "s_set_gpr_idx_on m0, gpr_idx(SRC0,DST)",
    "ds_swizzle_b32 v1, v2 offset:swizzle(BITMASK_PERM,\"01pi0\")",
    "v_mfma_f32_32x32x2f32 a[0:15], v0, v1, -4.0 cbsz:1",
];

#[test]
fn operands_and_modifiers() {
    let instruction = Instruction::parse(SAMPLES[0], 0).unwrap();
    let register = |number| Operand::from(Place::Registers(Register::V0.plus(number), 1));
    let expected = [
        register(17),
        Operand { high: true, negate: true, absolute: true, ..register(16) },
        Operand { negate: true, ..Place::Float(1.0).into() },
        Place::Literal(0x3c00).into(),
    ];
    assert_eq!(instruction.operands[..], expected);
    assert_eq!(instruction.modifiers.get(Modifier::Mul), Some(2));
    let selected = List(instruction.modifiers.get(Modifier::OpSel).unwrap());
    assert_eq!((selected.is_set(1), selected.is_set(2), selected.last_is_set()), (true, false, false));
}

#[test]
fn mutated_text_parses_or_is_refused() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut refused = 0;
    for sample in SAMPLES {
        assert!(Instruction::parse(sample, 0).is_ok(), "{sample}");
        for _ in 0..20_000 {
            let mut text: Vec<char> = sample.chars().collect();
            for _ in 0..random.u32(1..4) {
                let (at, donor) = (random.usize(..=text.len()), SAMPLES[random.usize(..SAMPLES.len())]);
                let inserted = match random.u32(..8) {
                    0 => "99999999999999999999",
                    1 => "é",
                    _ => &donor[random.usize(..donor.len() - 4)..][..random.usize(..4)],
                };
                text.splice(at..text.len().min(at + random.usize(..3)), inserted.chars());
            }
            match Instruction::parse(&String::from_iter(text), random.u32(..)) {
                Ok(instruction) => assert!(instruction.operands.iter().all(|operand| match operand.place {
                    Place::Registers(first, count) => count > 0 && first.plus(count.into()) <= Register::END,
                    _ => true,
                })),
                Err(_) => refused += 1,
            }
        }
    }
    assert!(refused > 50_000, "{refused}");
}
