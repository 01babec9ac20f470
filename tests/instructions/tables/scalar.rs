//! The scalar ALU's integer instructions.

use super::integer::{count_ones, field, first_bit, reverse};
use crate::{
    alu::{In, rows},
    harness::{Cases, ones, signed},
};

pub fn table(cases: &mut Cases) {
    rows! { cases, |v|
        "s_mov_b{32,64}" "T T" => v.a;
        "s_movk_i32" "T #i16" => v.a;
        "s_cmov_b{32,64}" "T T" => if v.flag { v.a } else { v.d };
        "s_cmovk_i32" "T #i16" => if v.flag { v.a } else { v.d };
        "s_cselect_b{32,64}" "T T T" => if v.flag { v.a } else { v.b };

        "s_add_{,co_}{u,i}32" "T T T carry" => v.a + v.b;
        "s_sub_{,co_}{u,i}32" "T T T carry" => v.a - v.b;
        "s_addc_u32 s_add_co_ci_u32" "T T T carry" => v.a + v.b + i128::from(v.flag);
        "s_subb_u32 s_sub_co_ci_u32" "T T T carry" => v.a - v.b - i128::from(v.flag);
        "s_addk_{,co_}i32" "T #i16 carry" => v.d + v.a;
        "s_add_nc_u64" "T T T" => v.a + v.b;
        "s_sub_nc_u64" "T T T" => v.a - v.b;
        "s_lshl1_add_u32" "T T T carry" => 2 * v.a + v.b;
        "s_lshl2_add_u32" "T T T carry" => 4 * v.a + v.b;
        "s_lshl3_add_u32" "T T T carry" => 8 * v.a + v.b;
        "s_lshl4_add_u32" "T T T carry" => 16 * v.a + v.b;
        "s_mul_{i32,u64}" "T T T" => v.a.wrapping_mul(v.b);
        "s_mulk_i32" "T #i16" => v.d * v.a;
        "s_mul_hi_{u,i}32" "T T T" => (v.a * v.b) >> 32;
        "s_abs_i32" "T T nonzero" => v.a.abs();
        "s_absdiff_i32" "T T T nonzero" => signed(v.a - v.b, 32).abs();
        "s_min_{u,i}32" "T T T carry" => (v.a.min(v.b), v.a < v.b);
        // The older manuals disagree on SCC for a tie.
        "s_max_{u,i}32" "T T T carry" => (v.generation >= 11 || v.a != v.b).then(|| (v.a.max(v.b), v.a >= v.b));

        "s_not_b{32,64}" "T T nonzero" => !v.a;
        "s_and_b{32,64}" "T T T nonzero" => v.a & v.b;
        "s_or_b{32,64}" "T T T nonzero" => v.a | v.b;
        "s_xor_b{32,64}" "T T T nonzero" => v.a ^ v.b;
        "s_nand_b{32,64}" "T T T nonzero" => !(v.a & v.b);
        "s_nor_b{32,64}" "T T T nonzero" => !(v.a | v.b);
        "s_xnor_b{32,64}" "T T T nonzero" => !(v.a ^ v.b);
        "s_and{_not1,n2}_b{32,64}" "T T T nonzero" => v.a & !v.b;
        "s_or{_not1,n2}_b{32,64}" "T T T nonzero" => v.a | !v.b;
        "s_lshl_b{32,64}" "T T u32 nonzero" => v.a << place(v, v.b);
        "s_lshr_b{32,64} s_ashr_i{32,64}" "T T u32 nonzero" => v.a >> place(v, v.b);
        "s_bfe_{u,i}{32,64}" "T T u32 nonzero" => field(v, place(v, v.b), (v.b >> 16 & 127) as u32);
        "s_bfm_b32" "T u32 u32" => ((1 << (v.a & 31)) - 1i128) << (v.b & 31);
        "s_bfm_b64" "T u32 u32" => ((1 << (v.a & 63)) - 1i128) << (v.b & 63);
        "s_bitset0_b32" "T u32" => v.d & !(1 << (v.a & 31));
        "s_bitset0_b64" "T u32" => v.d & !(1 << (v.a & 63));
        "s_bitset1_b32" "T u32" => v.d | 1 << (v.a & 31);
        "s_bitset1_b64" "T u32" => v.d | 1 << (v.a & 63);
        "s_bitcmp0_b{32,64}" "truth T u32" => v.a >> place(v, v.b) & 1 == 0;
        "s_bitcmp1_b{32,64}" "truth T u32" => v.a >> place(v, v.b) & 1 == 1;
        "s_brev_b{32,64}" "T T" => reverse(v);
        "s_bcnt0_i32_b{32,64}" "i32 T nonzero" => i128::from(v.bits) - count_ones(v.a);
        "s_bcnt1_i32_b{32,64}" "i32 T nonzero" => count_ones(v.a);
        "s_ff0_i32_b{32,64}" "i32 T" => first_bit(!v.a, 0..v.bits);
        "s_{ctz,ff1}_i32_b{32,64}" "i32 T" => first_bit(v.a, 0..v.bits);
        "s_clz_i32_u{32,64} s_flbit_i32_b{32,64}" "i32 T" => first_bit(v.a, (0..v.bits).rev());
        "s_{cls,flbit}_i32{,_i64}" "i32 T" => first_bit(v.a ^ v.a >> 127, (0..v.bits).rev());
        "s_sext_i32_i8" "i32 u32" => signed(v.a, 8);
        "s_sext_i32_i16" "i32 u32" => signed(v.a, 16);
        "s_bitreplicate_b64_b32" "u64 u32" => gather(64, |bit| v.a >> (bit / 2) & 1 == 1);
        "s_quadmask_b{32,64}" "T T nonzero" => gather(v.bits / 4, |bit| v.a >> (bit * 4) & 15 != 0);
        "s_wqm_b{32,64}" "T T nonzero" => gather(v.bits, |bit| v.a >> (bit & !3) & 15 != 0);
        "s_pack_ll_b32_b16" "u32 u32 u32" => v.a & 0xffff | v.b << 16;
        "s_pack_lh_b32_b16" "u32 u32 u32" => v.a & 0xffff | v.b & !0xffff;
        "s_pack_hl_b32_b16" "u32 u32 u32" => v.a >> 16 | v.b << 16;
        "s_pack_hh_b32_b16" "u32 u32 u32" => v.a >> 16 | v.b & !0xffff;
    }
    exec_writers(cases);
}

fn place(v: &In, number: i128) -> u32 {
    number as u32 % v.bits
}

fn gather(bits: u32, is_set: impl Fn(u32) -> bool) -> i128 {
    (0..bits).map(|bit| i128::from(is_set(bit)) << bit).sum()
}

type Combine = fn(source: u128, exec: u128) -> u128;

fn exec_writers(cases: &mut Cases) {
    let operations: [(&str, Combine); 10] = [
        ("and", |s, exec| s & exec),
        ("or", |s, exec| s | exec),
        ("xor", |s, exec| s ^ exec),
        ("nand", |s, exec| !(s & exec)),
        ("nor", |s, exec| !(s | exec)),
        ("xnor", |s, exec| !(s ^ exec)),
        ("and{_not0,n1}", |s, exec| !s & exec),
        ("or{_not0,n1}", |s, exec| !s | exec),
        ("and{_not1,n2}", |s, exec| s & !exec),
        ("or{_not1,n2}", |s, exec| s | !exec),
    ];
    let lanes = cases.target.lanes;
    for (operation, combine) in operations {
        for name in cases.names(&format!("s_{operation}_{{save,wr}}exec_b{lanes}")) {
            let saves = name.contains("save");
            let text = format!("{name} {{=mask}}, {{mask}} ; {{=exec}} {{=scc}}\nv_mov_b32 {{=v:b32}}, 7");
            cases.add(&name, &text, move |wave| {
                let (old, new) = (wave.exec, combine(wave.get(1, 0), wave.exec) & ones(lanes as u32));
                wave.set(0, 0, if saves { old } else { new });
                wave.set(2, 0, new);
                wave.set(3, 0, u128::from(new != 0));
                wave.exec = new;
                wave.update(4, |_, _| 7);
            });
        }
    }
}
