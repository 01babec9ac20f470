//! Vector registers that are chosen by an index in M0.

use anyhip_ir::{Build, Value};

use super::Lanes;
use crate::{
    error::{Problem, Result},
    kind::Kind,
    step::Step,
    syntax::Register,
    table::Table,
    wave::Wave,
};

pub fn define(table: &mut Table) {
    let base = |step: &Step, index| -> Result<Register> {
        Some(step.destination(index, 1, false)?).filter(|&first| first < Register::A0).ok_or(Problem::Operand(index))
    };
    table.define("v_movrels_b32", move |step| {
        step.write_vectors(0, step.exec(), &[step.get_relative(base(step, 1)?, step.get(Register::M0))])
    });
    table.define("v_movreld_b32", move |step| {
        let lanes = Lanes::new(step, 1);
        step.set_relative(base(step, 0)?, step.get(Register::M0), lanes.mask(), lanes.source(0, Kind::U32)?);
        Ok(())
    });
    for (name, separate) in [("v_movrelsd_b32", false), ("v_movrelsd_2_b32", true)] {
        table.define(name, move |step| {
            let m0 = step.get(Register::M0);
            let [from, to] = [0, 16].map(|offset| if separate { step.field(m0, offset, 10) } else { m0 });
            step.set_relative(base(step, 0)?, to, step.exec(), step.get_relative(base(step, 1)?, from));
            Ok(())
        });
    }
}

impl Wave {
    fn allocated_from(&self, first: Register) -> impl Iterator<Item = Register> + use<> {
        (first.0..Register::V0.plus(self.vector_registers).0.max(first.0 + 1)).map(Register)
    }

    /// An index past the allocated registers reads one of them.
    pub fn get_relative(&self, first: Register, index: Value) -> Value {
        self.pick(&self.allocated_from(first).map(|register| self.get(register)).collect::<Vec<_>>(), index)
    }

    /// An index past the allocated registers writes nothing.
    pub fn set_relative(&self, first: Register, index: Value, mask: Value, word: Value) {
        for (register, distance) in self.allocated_from(first).zip(0..) {
            let old = self.latest(register);
            self.set_lanes(register, mask, self.select(self.eq(index, self.u32(distance)), word, old));
        }
    }
}
