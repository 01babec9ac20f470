//! Lets code that is compiled for the largest workgroup, as one row, run a workgroup of any shape.

use crate::{Build, Builder, Convert, Dimension, Function, Input, Op, Terminator, Type, Value, rewrite};

/// The result works out each work-item's place from the real sizes, and the waves that it has no use for end at once.
pub fn for_any_size(function: &Function) -> Function {
    let b = Builder::new(function.clone());
    let start = b.new_block();
    {
        let mut function = b.function_mut();
        function[start] = std::mem::take(&mut function[Function::ENTRY]);
        for target in function[start].terminator.successors() {
            function[target].replace_predecessor(Function::ENTRY, start);
        }
    }
    let is_needed = b.lt_u(b.mul(b.input(Input::Wave), b.u32(function.wave.lanes())), work_items(&b));
    b.terminate(Terminator::Branch { condition: is_needed, then: start, otherwise: b.new_block() });

    rewrite(&b.finish(), |b, _, inst| {
        let (item, size) = (|| b.input(Input::LocalId(Dimension::X)), |axis| b.input(Input::GroupSize(axis)));
        let row = || divide(b, item(), size(Dimension::X));
        let plane = || divide(b, row(), size(Dimension::Y));
        let remainder = |x, quotient, axis| b.and(b.sub(x, b.mul(quotient, size(axis))), b.u32(1023));
        Some(match inst.op {
            Op::Input(Input::Live) => b.lt_u(item(), work_items(b)),
            Op::Input(Input::LocalId(Dimension::X)) => remainder(item(), row(), Dimension::X),
            Op::Input(Input::LocalId(Dimension::Y)) => remainder(row(), plane(), Dimension::Y),
            Op::Input(Input::LocalId(Dimension::Z)) => b.and(plane(), b.u32(1023)),
            _ => return None,
        })
    })
}

fn work_items(b: &Builder) -> Value {
    let [x, y, z] = Dimension::ALL.map(|axis| b.input(Input::GroupSize(axis)));
    b.mul(b.mul(x, y), z)
}

/// Exact for dividends below 1024 and divisors up to it.
fn divide(b: &Builder, x: Value, by: Value) -> Value {
    let reciprocal = b.fdiv(b.float(Type::B32, f64::from(1 << 20)), b.convert(Convert::UnsignedToFloat, Type::B32, by));
    let factor = b.add(b.convert(Convert::FloatToUnsigned, Type::B32, reciprocal), b.u32(1));
    b.shr_u(b.mul(x, factor), b.u32(20))
}
