//! Indices that step evenly from lane to lane until they wrap or are clamped, which is what the CPU's JIT guesses at.

use super::{Generator, INPUT_BYTES};

/// `$b` is a base that lies near zero or near a power of two, so that some wave meets the edge.
const STEPS: &[&str] = &[
    "v_add_nc_u32 v4, $b, v4",
    "v_add_nc_u32 v4, $b, v4",
    "v_sub_nc_u32 v4, $b, v4",
    "v_add_nc_u32 v4, v4, v0",
    "v_lshlrev_b32 v4, $k, v4",
    "v_lshlrev_b32 v4, 2, v4",
    "v_lshrrev_b32 v4, $k, v4",
    "v_ashrrev_i32 v4, 2, v4",
    "v_mul_lo_u32 v4, $k, v4",
    "v_mul_lo_u32 v4, -4, v4",
    "v_and_b32 v4, $b, v4",
    "v_or_b32 v4, $b, v4",
    "v_not_b32 v4, v4",
    "v_bfe_i32 v4, v4, 0, $k",
    "v_min_u32 v4, $b, v4",
    "v_max_u32 v4, $b, v4",
    "v_min_i32 v4, $b, v4",
    "v_max_i32 v4, $b, v4",
    "v_cmp_$c $t, $b, v4\nv_cndmask_b32 v4, $k, v4, $t",
    "v_cmp_$c $t, v4, v1\nv_cndmask_b32 v4, v4, $k, $t",
];

const USES: &[&str] = &[
    "v_mov_b32 $v, v4",
    "v_cmp_$c $m, $b, v4",
    "v_min_u32 v4, LAST, v4\nglobal_load_b32 $v, v4, s[6:7]",
    "v_max_i32 v4, 0, v4\nv_min_i32 v4, LAST, v4\nglobal_load_u8 $v, v4, s[6:7]",
    "v_cmp_gt_u32 $t, LAST, v4\nv_cndmask_b32 v4, 0, v4, $t\nglobal_load_b64 $w, v4, s[6:7]",
    "s_mov_BW $t, EXEC\nv_cmpx_gt_u32 LAST, v4\nglobal_load_b32 $v, v4, s[6:7]\ns_mov_BW EXEC, $t",
    "s_mov_BW $t, EXEC\nv_add_nc_u32 v6, 100, v4\nv_cmpx_gt_u32 400, v6\nv_ashrrev_i32 v5, 31, v4\n\
     v_lshlrev_b64 v[4:5], 2, v[4:5]\nv_add_co_u32 v4, s14, s6, v4\nv_add_co_ci_u32 v5, null, s7, v5, s14\n\
     global_load_b32 $v, v[4:5], off offset:400\ns_mov_BW EXEC, $t",
];

impl Generator {
    pub fn index(&mut self) -> String {
        let steps: Vec<_> = (0..self.random.usize(1..4)).filter_map(|_| self.random.choice(STEPS).copied()).collect();
        let mut text = format!("v_mov_b32 v4, v0\n{}\n{}", steps.join("\n"), USES[self.random.usize(..USES.len())]);
        text = text.replace("LAST", &(INPUT_BYTES - 8).to_string()).replace("s14", &self.pair(14));
        let edge: i64 = self.random.choice([0, 0, 0, 128, 256, 1 << 31]).unwrap();
        // One base is known only when the kernel runs.
        let start = format!("s_bfe_i32 s11, $s, 0x70000\ns_add_i32 s11, s11, {}", edge as i32);
        while text.contains("$b") {
            let constant = ((edge + self.random.i64(-70..70)) as i32).to_string();
            text = text.replacen("$b", if self.random.bool() { "s11" } else { &constant }, 1);
        }
        self.fill(&format!("{start}\n{text}"))
    }
}
