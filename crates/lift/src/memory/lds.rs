//! The local data share: the memory of one workgroup.

use anyhip_ir::{Build, Space, Type, Value};

use super::{
    atomic,
    transfer::{self, Layout, Part, Route},
};
use crate::{
    error::Result,
    kind::Kind,
    step::Step,
    syntax::{Modifier, Register},
    table::Table,
    wave::Words,
};

pub fn define(table: &mut Table) {
    for ([.., ending], layout) in transfer::loads() {
        table.define(&format!("ds_{{read,load}}_{ending}"), move |step| {
            step.write_loaded(layout, route(step, 1, step.offset(), layout)?.load(step, false))
        });
    }
    for ([.., ending], layout) in transfer::stores() {
        table.define(&format!("ds_{{write,store}}_{ending}"), move |step| {
            route(step, 0, step.offset(), layout)?.store(step, false, &step.stored_words(1, layout)?);
            Ok(())
        });
    }
    pairs(table);
    by_lane_number(table);
    for bits in [4, 8, 16] {
        table.define(&format!("ds_read_b64_tr_b{bits}"), move |step| transposed(step, bits));
    }

    for operation in atomic::OPERATIONS {
        table.define(&atomic::prefixed("ds_", &operation.lds_names.replace('*', "{,_rtn}")), |step| {
            let (returns, layout) = (step.name().contains("_rtn_"), atomic::layout(step));
            let address = usize::from(returns);
            let mut operands: Vec<_> = (1..=operation.operands()).map(|index| address + index).collect();
            // Before gfx11 the expected value comes first.
            if step.name().starts_with("ds_cmpst_") {
                operands.reverse();
            }
            let data: Result<Vec<_>> =
                operands.into_iter().map(|index| step.read_words(index, layout.words())).collect();
            let old = operation.apply(step, &route(step, address, step.offset(), layout)?, &data?.concat());
            if returns { step.write_loaded(layout, old) } else { Ok(()) }
        });
    }
}

fn route(step: &Step, address: usize, offset: i64, layout: Layout) -> Result<Route> {
    Ok(at(step, step.plus(step.read(address, Kind::U32)?, offset), layout))
}

fn at(step: &Step, address: Value, layout: Layout) -> Route {
    Part::new(Space::Lds, step.exec(), address, layout.bytes).into()
}

/// Two accesses from one address. Their offsets count elements, or runs of 64 elements.
fn pairs(table: &mut Table) {
    fn routes(step: &Step, address: usize) -> Result<(Layout, [Route; 2])> {
        let layout = atomic::layout(step);
        let unit = i64::from(layout.bytes) * if step.name().contains("64_b") { 64 } else { 1 };
        let route = |offset| route(step, address, i64::from(step.value_of(offset)) * unit, layout);
        Ok((layout, [route(Modifier::Offset0)?, route(Modifier::Offset1)?]))
    }
    table.define("ds_{read2,read2st64,load_2addr,load_2addr_stride64}_b{32,64}", |step| {
        let words: Words = routes(step, 1)?.1.iter().flat_map(|route| route.load(step, false)).collect();
        step.write_vectors(0, step.exec(), &words)
    });
    table.define("ds_{write2,write2st64,store_2addr,store_2addr_stride64}_b{32,64}", |step| {
        let (layout, routes) = routes(step, 0)?;
        for (route, data) in routes.iter().zip(1..) {
            route.store(step, false, &step.stored_words(data, layout)?);
        }
        Ok(())
    });
}

fn by_lane_number(table: &mut Table) {
    let own_word = |step: &Step| {
        let base = step.plus(step.field(step.get(Register::M0), 0, 16), step.offset());
        at(step, step.add(base, step.shl_by(step.lane(), 2)), Layout::whole(4))
    };
    table.define("ds_{read,load}_addtid_b32", move |step| {
        step.write_vectors(0, step.exec(), &own_word(step).load(step, false))
    });
    table.define("ds_{write,store}_addtid_b32", move |step| {
        own_word(step).store(step, false, &step.read_words(0, 1)?);
        Ok(())
    });
}

/// What each 16 lanes load is a matrix of 16 columns, row after row, and each lane gets one column of it.
fn transposed(step: &Step, bits: u32) -> Result<()> {
    let loaded = step.join(&route(step, 1, step.offset(), Layout::whole(8))?.load(step, false));
    let (per_lane, column) = (64 / bits, step.and_with(step.lane(), 15));
    let offset = step.zero_extend(Type::B64, step.shl_by(column, bits.ilog2()));
    let rows = (0..per_lane).map(|row| {
        let from = step.within_group(16, step.shr_by(step.plus(column, 16 * i64::from(row)), per_lane.ilog2()));
        let source = step.shuffle_wide(loaded, from);
        step.shl_by(step.field(step.shr_u(source, offset), 0, bits), row * bits)
    });
    step.write_vectors(0, step.exec(), &step.split(rows.fold(step.u64(0), |all, row| step.or(all, row))))
}
