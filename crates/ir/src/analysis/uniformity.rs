//! Which values are the same in every lane.

use cranelift_entity::EntitySet;

use crate::{Function, Op, Space, Value, analysis::reverse_postorder};

pub struct Uniformity {
    varying: EntitySet<Value>,
}

impl Uniformity {
    pub fn new(function: &Function) -> Self {
        Self::with_varying(function, [])
    }

    /// Takes these values to differ between lanes, whatever their operands are.
    pub fn with_varying(function: &Function, values: impl IntoIterator<Item = Value>) -> Self {
        let order = reverse_postorder(function);
        let mut varying = EntitySet::with_capacity(function.insts.len());
        varying.extend(values);
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for value in order.iter().flat_map(|&block| function[block].values()) {
                let inst = &function[value];
                if !varying.contains(value) && !Self::follows(inst.op, &inst.args, |arg| !varying.contains(arg)) {
                    changed |= varying.insert(value);
                }
            }
        }
        Self { varying }
    }

    /// Whether an operation's result is uniform, given which operands are. All branches are the whole wave's, so a
    /// phi is like any other operation.
    pub fn follows(op: Op, args: &[Value], is_uniform: impl Fn(Value) -> bool) -> bool {
        match op {
            Op::Input(input) => input.is_uniform(),
            Op::Probe { uniform, .. } => uniform,
            Op::Ballot | Op::Any | Op::ReadLane | Op::ReadFirst => true,
            Op::LaneBit | Op::Atomic(..) | Op::Matrix(..) => false,
            // Lanes outside the mask may get any value, so they get the others'.
            Op::Load(access) => access.space != Space::Scratch && is_uniform(args[1]),
            _ => args.iter().all(|&arg| is_uniform(arg)),
        }
    }

    pub fn is_uniform(&self, value: Value) -> bool {
        !self.varying.contains(value)
    }
}
