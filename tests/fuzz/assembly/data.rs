//! Straight-line statements, from templates.
//!
//! `$v` is vector data and `$w` a pair of it, `$s` scalar data, `$m` a mask, `$x` any source, `$k` a small constant,
//! `$c` a comparison, `$l` a logic operation, `$t` a temporary mask and `$o` the offset of a spare result. `$V`, `$W`,
//! `$S` and `$M` are like their small letters, but the same throughout the statement.

use super::{Feature, Feature::*, Generator, INPUT_BYTES};

const TEMPLATES: &[(&[Feature], &str)] = &[
    (&[], "v_mov_b32 $v, $x"),
    (&[], "v_add_nc_u32 $v, $x, $v"),
    (&[], "v_add_nc_u32 $V, $k, $V"),
    (&[], "v_sub_nc_u32 $v, $x, $v"),
    (&[], "v_xor_b32 $v, $x, $v"),
    (&[], "v_and_b32 $v, $x, $v"),
    (&[], "v_or_b32 $v, $x, $v"),
    (&[], "v_mul_lo_u32 $v, $x, $v"),
    (&[], "v_mad_u32_u24 $v, $x, $k, $v"),
    (&[], "v_lshl_add_u32 $v, $x, $k, $v"),
    (&[], "v_lshrrev_b32 $v, $k, $v"),
    (&[], "v_ashrrev_i32 $v, $x, $v"),
    (&[], "v_bfe_i32 $v, $v, $k, $k"),
    (&[], "v_alignbit_b32 $v, $v, $v, $x"),
    (&[], "v_min_i32 $v, $x, $v"),
    (&[], "v_cmp_$c $m, $x, $v"),
    (&[], "v_cmp_$c $M, $x, $v\nv_cndmask_b32 $v, $x, $v, $M"),
    (&[], "v_cndmask_b32 $v, $x, $v, $m"),
    (&[], "v_cndmask_b32 $V, 0, 1, $m\nv_cmp_ne_u32 $m, 1, $V"),
    (&[], "global_store_b32 v2, $v, s[6:7] offset:$o"),
    (&[Floats], "v_cvt_f32_i32 v4, $v\nv_cvt_f32_ubyte0 v5, $v\nv_fma_f32 v4, v4, 0.5, -v5\nv_cvt_i32_f32 $v, v4"),
    (&[Floats], "v_cmp_nlt_f32 $m, $x, |$v|"),
    (&[Floats], "v_cvt_f64_u32 v[4:5], $v\nv_mul_f64 $w, v[4:5], v[4:5]"),
    (&[Wide], "v_add_co_u32 v4, $M, $x, $v\nv_add_co_ci_u32 $v, $m, $x, $v, $M\nv_mov_b32 $v, v4"),
    (&[Wide], "v_add_co_u32 v8, VCC, v8, v10\nv_add_co_ci_u32 v9, VCC, v9, v11, VCC"),
    (&[Wide], "v_sub_co_u32 v12, $M, $s, v8\nv_sub_co_ci_u32 v13, $M, 0, v9, $M"),
    (&[Wide], "v_add_co_ci_u32 $v, $m, $k, $v, $m"),
    (&[Wide], "v_mad_u64_u32 $w, null, $v, $x, $w"),
    (&[Wide], "v_mad_i64_i32 $w, null, $v, $k, $w"),
    (&[Wide], "v_lshlrev_b64 $w, $k, $w"),
    (&[Wide], "v_ashrrev_i32 v11, 31, v10\nv_lshlrev_b64 $w, 2, v[10:11]"),
    (&[Wide], "v_lshrrev_b64 $w, $v, $w"),
    (&[Wide], "v_cmp_lt_u64 $m, $w, $w"),
    (&[Wide], "v_cndmask_b32 v8, v10, v12, $M\nv_cndmask_b32 v9, v11, v13, $M"),
    (&[Halves], "v_add_nc_u16 $v.h, $v.l, $v.h"),
    (&[Halves], "v_mov_b16 $v.l, $v.h"),
    (&[Halves], "v_pk_sub_i16 $v, $v, $v"),
    (&[Halves], "v_perm_b32 $v, $v, $v, 0x05040100"),
    (&[Halves], "v_cmp_gt_i16 $m, $v.l, $v.h"),
    (&[Halves, Memory], "global_load_d16_hi_u8 $v, v0, s[6:7] offset:$k"),
    (&[Memory], "global_load_b32 $v, v1, s[6:7] offset:$k"),
    (&[Memory], "global_load_b64 $w, v1, s[6:7] offset:$k"),
    (&[Memory], "v_mul_u32_u24 v4, 12, v0\nglobal_load_b96 v[9:11], v4, s[6:7] offset:$k"),
    (&[Memory], "v_sub_nc_u32 v4, 1000, v1\nglobal_load_i16 $v, v4, s[6:7]"),
    (&[Memory], "v_and_b32 v4, 0x3ff, $v\nglobal_load_b32 $v, v4, s[6:7]"),
    (&[Memory], "v_add_nc_u32 v4, $s, v1\nv_and_b32 v4, 0x3fc, v4\nglobal_load_b32 $v, v4, s[6:7]"),
    (
        &[Memory],
        "v_and_b32 v4, 0x3f0, $v\nv_add_co_u32 v4, $t, s6, v4\nv_add_co_ci_u32 v5, null, s7, 0, $t\nflat_load_b128 v[12:15], v[4:5]",
    ),
    (&[Memory], "v_and_b32 v4, 15, $x\nv_add_nc_u32 v4, v4, v2\nglobal_store_b64 v4, $w, s[6:7] offset:40"),
    (&[Memory], "s_and_b32 s14, $s, 0x3ff\nv_mov_b32 v4, s14\nglobal_load_b32 $v, v4, s[6:7]"),
    (&[Memory], "v_mov_b32 v4, $k\nglobal_load_u8 v4, v4, s[6:7]\nglobal_load_b32 $v, v4, s[6:7]"),
    (&[Memory], "v_mov_b32 v4, $k\nglobal_load_b32 v4, v4, s[6:7]\nv_cmp_$c $m, $s, v4"),
    (&[Memory, CrossLane], "v_mov_b32 v4, $k\nglobal_load_b32 $V, v4, s[6:7]\nv_readfirstlane_b32 $s, $V"),
    (&[Memory], "global_store_b8 v2, $v, s[6:7] offset:$o"),
    (&[Memory], "global_load_b32 $v, v2, s[6:7] offset:$o"),
    (&[Lds], "v_and_or_b32 v4, $v, 12, v3\nds_store_b32 v4, $v"),
    (&[Lds], "v_and_or_b32 v4, $v, 7, v3\nds_load_b64 $w, v4"),
    (&[Lds, CrossLane], "v_and_b32 v4, 0x1fc, $v\nv_xor_b32 v4, v4, v3\nds_load_b32 $v, v4"),
    (&[Lds, CrossLane], "v_xor_b32 v4, 16, v3\nds_store_b32 v4, $v\nds_load_b32 $v, v3"),
    (&[Lds, Atomics], "ds_add_rtn_u32 $v, v3, $v offset:4"),
    (&[Scratch], "scratch_store_b32 off, $v, off offset:8"),
    (&[Scratch], "scratch_load_b32 $v, off, off offset:8"),
    (&[Scratch], "scratch_load_b64 $w, off, off offset:4"),
    (&[Scratch], "scratch_store_b16 off, $v, off offset:6"),
    (&[Scratch, Memory], "v_and_b32 v4, 12, $x\nscratch_store_b32 v4, $v, off"),
    (&[Atomics], "v_and_b32 v4, 28, $x\nglobal_atomic_add_u32 v4, $v, s[6:7] offset:COUNTERS"),
    (&[Atomics], "global_atomic_max_i32 $v, v2, $v, s[6:7] offset:$o glc"),
    (&[Scalars], "s_add_i32 $S, $S, $k"),
    (&[Scalars], "s_mul_i32 $s, $s, $s"),
    (&[Scalars], "s_xor_b32 $s, $s, $s"),
    (&[Scalars], "s_add_u32 s16, s16, $s\ns_addc_u32 s17, s17, $k"),
    (&[Scalars], "s_cmp_lt_i32 $s, $s\ns_cselect_b32 $s, $s, $k"),
    (&[Scalars], "s_and_b32 s14, $s, 0x3fc\ns_load_b32 $s, s[6:7], s14"),
    (&[Scalars, MaskLogic], "s_cmp_gt_u32 $s, $s\ns_cselect_BW $m, -1, 0"),
    (&[Scalars, MaskLogic], "s_bitcmp1_b32 $s, $k\ns_cselect_BW $m, $m, $m"),
    (&[MaskLogic], "s_$l_BW $m, $m, $m"),
    (&[MaskLogic], "s_$l_BW $m, $m, EXEC"),
    (&[MaskLogic], "s_xor_BW $m, $m, -1"),
    (&[MaskLogic], "s_mov_BW $m, $m"),
    (&[MaskLogic], "s_mov_BW $m, 0"),
    (&[MaskLogic], "s_mov_BW $m, -1"),
    (&[MaskLogic], "s_mov_BW $m, EXEC"),
    (&[MaskLogic], "v_cmp_$c $t, $x, $v\ns_and_not1_BW $M, $M, EXEC\ns_and_BW $t, $t, EXEC\ns_or_BW $M, $M, $t"),
    (&[CrossLane], "v_readfirstlane_b32 $S, $v\nv_add_nc_u32 $v, $S, $v"),
    (&[CrossLane], "v_readlane_b32 $s, $v, $k"),
    (&[CrossLane], "v_readlane_b32 $s, $v, $s"),
    (&[CrossLane], "v_writelane_b32 $v, $s, $k"),
    (&[CrossLane], "v_writelane_b32 v15, s32, 3\nv_cmp_$c $m, $x, $v\nv_readlane_b32 s34, v15, 3"),
    (&[CrossLane], "ds_bpermute_b32 $v, $v, $v"),
    (&[CrossLane], "v_xor_b32 v4, 4, v1\nds_bpermute_b32 $v, v4, $v"),
    (&[CrossLane], "v_add_nc_u32 $V, $v, $V row_shr:1"),
    (&[CrossLane], "v_mov_b32 $v, $v quad_perm:[1,0,3,2] bound_ctrl:1 fi:1"),
    (&[CrossLane], "s_bcnt1_i32_BW $s, $m"),
    (&[CrossLane], "s_ctz_i32_BW $s, EXEC"),
    (&[CrossLane], "v_mbcnt_lo_u32_b32 $V, exec_lo, 0\nv_mbcnt_hi_u32_b32 $v, s33, $V"),
    (&[CrossLane], "v_xor_b32 $v, s32, $v"),
    (&[CrossLane], "s_mov_b32 s34, $s"),
    (&[CrossLane], "s_lshl_BW $m, $m, 1"),
    (&[CrossLane], "s_$l_BW $m, $m, $m\ns_cselect_b32 $s, $k, $s"),
    (&[Revival], "s_mov_BW EXEC, $m"),
    (&[Revival], "s_$l_BW EXEC, EXEC, $m"),
    (&[Revival], "s_mov_BW EXEC, -1"),
    (&[Revival], "v_cmpx_$c $x, $v"),
];

impl Generator {
    pub fn data(&mut self) -> Option<String> {
        let (needs, template) = self.random.choice(TEMPLATES)?;
        needs.iter().all(|&feature| self.has(feature)).then(|| self.fill(template))
    }

    pub fn fill(&mut self, template: &str) -> String {
        let fixed = ['v', 'w', 's', 'm'].map(|kind| (kind.to_ascii_uppercase(), self.operand(kind)));
        let template = template.replace("COUNTERS", &INPUT_BYTES.to_string());
        let mut pieces = template.split('$');
        let mut text = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let kind = piece.chars().next().expect("a letter follows `$`");
            text += &fixed.iter().find(|(name, _)| *name == kind).map_or_else(|| self.operand(kind), |it| it.1.clone());
            text += &piece[1..];
        }
        text
    }

    fn operand(&mut self, kind: char) -> String {
        let number = self.random.usize(..840);
        let pick = |choices: &[&str]| choices[number % choices.len()].to_owned();
        match kind {
            'v' => format!("v{}", 8 + number % 8),
            'w' => format!("v[{}:{}]", 8 + number % 7, 9 + number % 7),
            's' => format!("s{}", 16 + number % 4),
            'm' if number.is_multiple_of(4) => "VCC".into(),
            'm' => self.pair(30 + number % 4 * 2),
            't' => self.pair(12),
            'k' => pick(&["0", "1", "2", "3", "4", "7", "8", "16", "24", "31"]),
            'o' => (64 + number % 8 * 4).to_string(),
            'c' => pick(&["lt_i32", "gt_u32", "ge_i32", "le_u32", "eq_u32", "ne_u32", "gt_i32"]),
            'l' => pick(&["and", "or", "xor", "and_not1", "or_not1", "and", "or"]),
            'x' if number.is_multiple_of(8) => "v0".into(),
            'x' => self.operand(['v', 'v', 'v', 's', 'k'][number % 5]),
            _ => panic!("`${kind}` means nothing"),
        }
    }
}
