//! Dot products of the elements of two registers, added to a third.

use anyhip_ir::{Build, Compound, Type, Value};

use super::{Lanes, element::Element};
use crate::{
    error::{Problem, Result},
    kind::Kind::{self, *},
    step::Step,
    syntax::Modifier,
    table::Table,
};

pub fn define(table: &mut Table) {
    let names = "v_dot2{,c}_f32_{f16,bf16} v_dot2acc_f32_f16 v_dual_dot2acc_f32_{f16,bf16} v_dot2_{f16_f16,bf16_bf16}
        v_dot4_f32_{fp8,bf8}_{fp8,bf8} v_dot2{,c}_i32_i16 v_dot2_u32_u16 v_dot4{,c}_i32_i8 v_dot4_{i32_iu8,u32_u8}
        v_dot8{,c}_i32_i4 v_dot8_{i32_iu4,u32_u4}";
    table.define(names, dot);
}

fn dot(step: &Step) -> Result<()> {
    let lanes = Lanes::new(step, 1);
    let mut types = step.name().split('_').skip_while(|word| !word.starts_with("dot")).skip(1);
    let result = Kind::of_mnemonic(types.next().unwrap_or_default());
    let first = types.next().unwrap_or_default();
    let (element, xs) = factors(&lanes, 0, first)?;
    let (other, ys) = factors(&lanes, 1, types.next().unwrap_or(first))?;

    let saturates = element.is_integer() && step.flag(Modifier::Clamp);
    if let Element::Integer { bits: 8, signed } = element
        && other == element
        && !saturates
    {
        let op = if signed { Compound::DotSigned } else { Compound::DotUnsigned };
        let words = [lanes.plain(0, U32)?, lanes.plain(1, U32)?, lanes.source(2, result)?];
        return lanes.write(result, step.compound(op, &words));
    }
    let widen = |x| if saturates { step.extend(Type::B64, x, result.is_signed()) } else { x };
    let mut addend = lanes.source(2, result)?;
    if !element.is_integer() && step.list(Modifier::NegLo).is_set(2) {
        addend = step.fneg(addend);
    }
    let start = match result {
        F16 => step.resize_float(Type::B32, addend),
        BF16 => step.widen_bfloat(step.zero_extend(Type::B32, addend), false),
        _ => widen(addend),
    };
    let sum = xs.into_iter().zip(ys).fold(start, |sum, (x, y)| element.accumulate(step, sum, widen(x), widen(y)));
    lanes.write(
        result,
        match result {
            F16 => step.resize_float(Type::B16, sum),
            BF16 => step.narrow_to_bfloat(sum, None),
            _ if saturates => step.low(step.saturate(sum, result.range())),
            _ => sum,
        },
    )
}

fn factors(lanes: &Lanes, source: usize, name: &str) -> Result<(Element, Vec<Value>)> {
    let signed = name.starts_with("iu") && lanes.list(Modifier::NegLo).is_set(source);
    let element = Element::named(name, lanes.family, signed).ok_or(Problem::Unknown)?;
    if element.bits() == 16 {
        let half = |high| {
            let half = lanes.packed_source(source, lanes.kind(), high)?;
            Ok(element.read(lanes, &lanes.split(half), 0))
        };
        return Ok((element, vec![half(false)?, half(true)?]));
    }
    let word = lanes.plain(source, U32)?;
    Ok((element, (0..32 / element.bits() as usize).map(|index| element.read(lanes, &[word], index)).collect()))
}
