//! Comparisons, which give a bit for each lane or set SCC.

use anyhip_ir::{Build, Compound, FloatCondition, IntCondition, Type, Value};

use super::Lanes;
use crate::{error::Result, kind::Kind, step::Step, table::Table};

pub fn define(table: &mut Table) {
    // In the hardware's order, each condition's number has a bit for less, equal, greater and unordered.
    let floats = "f lt eq le gt lg ge o u nge nlg ngt nle neq nlt {t,tru}";
    for (name, outcomes) in floats.split(' ').zip(0..) {
        let mut names = format!("v_cmp{{,x}}_{name}_f{{16,32,64}}");
        if (1..15).contains(&outcomes) {
            names += &format!(" s_cmp_{name}_f{{16,32}}");
        }
        comparison(table, &names, move |lanes| {
            let (x, y) = (lanes.source(0, lanes.kind())?, lanes.source(1, lanes.kind())?);
            Ok(lanes.fcompare(FloatCondition(outcomes), x, y))
        });
    }

    for name in ["f", "lt", "eq", "le", "gt", "ne", "ge", "t"] {
        let mut names = format!("v_cmp{{,x}}_{name}_{{i,u}}{{16,32,64}}");
        match name {
            "f" | "t" => {}
            "eq" => names += " s_cmp{,k}_eq_{i,u}32 s_cmp_eq_u64",
            "ne" => names += " s_cmp{,k}_lg_{i,u}32 s_cmp_lg_u64",
            _ => names += &format!(" s_cmp{{,k}}_{name}_{{i,u}}32"),
        }
        comparison(table, &names, move |lanes| integers(lanes, name));
    }

    comparison(table, "v_cmp{,x}_class_f{16,32,64}", |lanes| {
        let mask = lanes.source(1, if lanes.kind() == Kind::F16 { Kind::U16 } else { Kind::U32 })?;
        Ok(lanes
            .compound(Compound::Class, &[lanes.unflushed_source(0, lanes.kind())?, lanes.zero_extend(Type::B32, mask)]))
    });
}

fn integers(lanes: &Lanes, condition: &str) -> Result<Value> {
    let (kind, signed) = (lanes.kind(), lanes.kind().is_signed());
    let (x, mut y) = (lanes.source(0, kind)?, lanes.source(1, kind)?);
    if lanes.name().starts_with("s_cmpk") {
        y = lanes.extended_field(y, 0, 16, signed);
    }
    let (less, at_most) =
        if signed { (IntCondition::LtS, IntCondition::LeS) } else { (IntCondition::LtU, IntCondition::LeU) };
    Ok(match condition {
        "eq" => lanes.eq(x, y),
        "ne" => lanes.ne(x, y),
        "lt" => lanes.compare(less, x, y),
        "le" => lanes.compare(at_most, x, y),
        "gt" => lanes.compare(less, y, x),
        "ge" => lanes.compare(at_most, y, x),
        always => lanes.bool(always == "t"),
    })
}

fn comparison(table: &mut Table, names: &str, holds: impl Fn(&Lanes) -> Result<Value> + Send + Sync + 'static) {
    table.define(names, move |step| deliver(step, &holds));
}

fn deliver(step: &Step, holds: &dyn Fn(&Lanes) -> Result<Value>) -> Result<()> {
    // From gfx10 on, a comparison that writes EXEC has no other destination.
    let destinations = step.operand_count().saturating_sub(2);
    let lanes = Lanes::new(step, destinations);
    let condition = holds(&lanes)?;
    if lanes.is_scalar() {
        step.set_scc(condition);
        return Ok(());
    }
    let bits = lanes.bits_of(condition);
    if step.name().starts_with("v_cmpx") {
        step.set_exec(bits);
    }
    (0..destinations).try_for_each(|index| step.write_scalar(index, bits))
}
