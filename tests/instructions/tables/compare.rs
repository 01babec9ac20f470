//! Comparisons, scalar and vector.

use crate::{
    alu::{Formula, In, row, rows},
    harness::Cases,
};

/// For integers and for floats, where a NaN makes all of these false.
macro_rules! orders {
    ($($name:literal $test:expr),*) => {
        [$(($name, [
            |v| $test(v.a.partial_cmp(&v.b)).into(),
            |v| $test(v.x.partial_cmp(&v.y)).into(),
            |v| (!$test(v.x.partial_cmp(&v.y))).into(),
        ])),*]
    };
}

pub fn table(cases: &mut Cases) {
    use std::cmp::Ordering::*;
    let orders: [(&str, [Formula; 3]); 6] = orders! {
        "lt" |order| order == Some(Less),
        "eq" |order| order == Some(Equal),
        "gt" |order| order == Some(Greater),
        "le" |order| matches!(order, Some(Less | Equal)),
        "ge" |order| matches!(order, Some(Greater | Equal)),
        "lg" |order| matches!(order, Some(Less | Greater))
    };
    for (name, [integer, float, negated]) in orders {
        let other = if name == "lg" { "ne" } else { name };
        row(
            cases,
            &format!("v_cmp{{,x}}_{other}_{{u,i}}{{16,32,64}} s_cmp_{name}_{{u32,i32,u64}}"),
            "truth T T",
            integer,
        );
        row(cases, &format!("s_cmpk_{name}_u32"), "truth T #u16", integer);
        row(cases, &format!("s_cmpk_{name}_i32"), "truth T #i16", integer);
        row(cases, &format!("{{v_cmp,v_cmpx,s_cmp}}_{name}_f{{16,32,64}}"), "truth T T", float);
        row(cases, &format!("{{v_cmp,v_cmpx,s_cmp}}_n{name}_f{{16,32,64}}"), "truth T T", negated);
    }
    rows! { cases, |v|
        "{v_cmp,v_cmpx,s_cmp}_o_f{16,32,64}" "truth T T" => !v.x.is_nan() && !v.y.is_nan();
        "{v_cmp,v_cmpx,s_cmp}_u_f{16,32,64}" "truth T T" => v.x.is_nan() || v.y.is_nan();
        "v_cmp{,x}_class_f16" "truth T? u16" => v.b >> class(v) & 1 == 1;
        "v_cmp{,x}_class_f{32,64}" "truth T? u32" => v.b >> class(v) & 1 == 1;
    }
    row(cases, "v_cmp{,x}_f_{u,i,f}{16,32,64}", "truth T T", |_| false.into());
    row(cases, "v_cmp{,x}_{t,tru}_{u,i,f}{16,32,64}", "truth T T", |_| true.into());
}

fn class(v: &In) -> u32 {
    let size = match v.x.abs() {
        _ if v.x.is_nan() => return (v.a as u128 & v.ty(0).quiet_bit() != 0).into(),
        0.0 => 0,
        f64::INFINITY => 3,
        size if size < v.ty(0).least_normal() => 1,
        _ => 2,
    };
    if v.x.is_sign_negative() { 5 - size } else { 6 + size }
}
