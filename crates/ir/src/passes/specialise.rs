//! Folds in what is known at launch.

use crate::{Access, Build, Builder, Dimension, Function, Input, Op, Value, rewrite};

/// What holds for every launch of one compiled form of a kernel.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Facts {
    pub group_size: [u32; 3],
    /// `group_size` is one row of whole waves, and a real workgroup has any shape of no more work-items.
    pub any_size: bool,
    /// No launch has less LDS.
    pub least_lds_bytes: u32,
    /// Each lane's scratch, where the back end must reserve it when compiling.
    pub scratch_bytes: u32,
    pub arguments: Vec<KnownArgument>,
}

/// Bits of one word of the argument block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct KnownArgument {
    pub offset: u32,
    pub mask: u32,
    pub bits: u32,
}

impl Facts {
    pub fn work_items(&self) -> u32 {
        self.group_size.iter().product()
    }

    /// That the other words of the arguments are round numbers, as sizes and pitches often are.
    pub fn hopes(&self, function: &Function) -> Vec<KnownArgument> {
        let hope = |value: Value| match function[value].op {
            Op::Argument(offset) if self.arguments.iter().all(|known| known.offset != offset) => {
                Some(KnownArgument { offset, mask: Access::WIDEST_PIECE - 1, bits: 0 })
            }
            _ => None,
        };
        function.values().filter_map(hope).collect()
    }
}

pub fn apply_facts(function: &Function, facts: &Facts) -> Function {
    let lanes = function.wave.lanes();
    let waves = facts.work_items().div_ceil(lanes);
    rewrite(function, |b, _, inst| match inst.op {
        Op::Input(Input::GroupSize(axis)) if !facts.any_size => Some(b.u32(facts.group_size[axis as usize])),
        Op::Input(Input::Wave) => Some(wave(b, waves)),
        Op::Input(Input::Live) if facts.work_items().is_multiple_of(lanes) => Some(b.bool(true)),
        Op::Input(Input::Live) => Some(b.lt_u(work_item(b, waves, lanes), b.u32(facts.work_items()))),
        Op::Input(Input::LocalId(axis)) => Some(local_id(b, facts.group_size, axis, waves, lanes)),
        Op::Argument(offset) => facts
            .arguments
            .iter()
            .find(|known| (known.offset, known.mask) == (offset, u32::MAX))
            .map(|known| b.u32(known.bits)),
        _ => None,
    })
}

/// The mask changes nothing, but shows later passes the range.
fn wave(b: &Builder, waves: u32) -> Value {
    b.and(b.input(Input::Wave), b.u32(waves.next_power_of_two() - 1))
}

fn work_item(b: &Builder, waves: u32, lanes: u32) -> Value {
    b.or(b.shl(wave(b, waves), b.u32(lanes.ilog2())), b.input(Input::Lane))
}

fn local_id(b: &Builder, size: [u32; 3], axis: Dimension, waves: u32, lanes: u32) -> Value {
    let axis = axis as usize;
    if size[axis] == 1 {
        return b.u32(0);
    }
    // Exact for dividends and divisors up to 1024.
    let divide = |x, by: u32| match by.is_power_of_two() {
        true => b.shr_u(x, b.u32(by.ilog2())),
        false => b.shr_u(b.mul(x, b.u32((1u32 << 20).div_ceil(by))), b.u32(20)),
    };
    let remainder = |x, by: u32| match by.is_power_of_two() {
        true => b.and(x, b.u32(by - 1)),
        false => b.sub(x, b.mul(divide(x, by), b.u32(by))),
    };
    let below: u32 = size[..axis].iter().product();
    let outermost = size[axis + 1..].iter().all(|&extent| extent == 1);
    let wrap = |x, by| if outermost { x } else { remainder(x, by) };
    // Where rows are made of whole waves, the work is done once for the wave.
    if axis == 0 && size[0].is_multiple_of(lanes) {
        b.or(b.shl(wrap(wave(b, waves), size[0] / lanes), b.u32(lanes.ilog2())), b.input(Input::Lane))
    } else if below.is_multiple_of(lanes) {
        wrap(divide(wave(b, waves), below / lanes), size[axis])
    } else {
        wrap(divide(work_item(b, waves, lanes), below), size[axis])
    }
}
