//! Instructions that compute in each active lane, with their scalar and packed forms.

mod bitwise;
mod compare;
mod convert;
mod cross_lane;
mod dot;
mod dpp;
mod element;
mod float;
mod integer;
mod lanes;
mod matrix;
mod minifloat;
mod relative;

pub use integer::with_carry;
pub use lanes::Lanes;

use crate::table::Table;

pub fn define(table: &mut Table) {
    bitwise::define(table);
    compare::define(table);
    convert::define(table);
    cross_lane::define(table);
    dot::define(table);
    float::define(table);
    integer::define(table);
    matrix::define(table);
    minifloat::define(table);
    relative::define(table);

    let dual = "fmac_f32 fmaak_f32 fmamk_f32 mul_f32 add_f32 sub_f32 subrev_f32 mul_dx9_zero_f32 mov_b32 cndmask_b32
        max_f32 min_f32 max_num_f32 min_num_f32 add_nc_u32 lshlrev_b32 and_b32";
    dual.split_whitespace().for_each(|name| table.alias(&format!("v_dual_{name}"), &format!("v_{name}")));
}
