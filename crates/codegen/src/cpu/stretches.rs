//! Cuts a block into stretches, orders each, and chooses for how many parts at a time it is computed.
//!
//! More parts give the CPU more independent work. Once it has enough, they only push values out of its registers.

use std::cmp::Reverse;

use anyhip_ir::{Op, Space, Type, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Vectors, values::Emitter};

/// The operations that a core can have under way: its vector units times their latency.
const IN_FLIGHT: usize = 8;
/// With more than this many times the parts that fit, spilling costs more than waiting does.
const MOST_OVERFLOW: usize = 4;

impl Emitter<'_> {
    /// Gives the whole body, each stretch with its number of parts.
    pub fn stretches(&self, body: &[Value]) -> Vec<(Vec<Value>, usize)> {
        let arranged = |stretch: &[Value]| {
            if !self.is_private(stretch[0]) {
                return (stretch.to_vec(), self.part_count());
            }
            let orders = [self.with_late_loads(stretch), self.with_late_loads(&self.by_height(stretch))];
            let (live, order) =
                orders.map(|it| (self.most_live(&it), it)).into_iter().min_by_key(|it| it.0).expect("two");
            let fitting: usize = 1 << (self.vectors.registers() / live.max(1)).max(1).ilog2();
            (order, self.parts_to_fill(stretch).clamp(fitting, MOST_OVERFLOW * fitting).min(self.part_count()))
        };
        body.chunk_by(|&x, &y| self.is_private(x) && self.is_private(y)).map(arranged).collect()
    }

    /// Each value as late as the longest chain after it allows. Unrolled sums then advance together, a term at a time.
    fn by_height(&self, stretch: &[Value]) -> Vec<Value> {
        let mut heights: FxHashMap<Value, usize> = FxHashMap::default();
        for &value in stretch.iter().rev() {
            let above = *heights.entry(value).or_default() + 1;
            for &arg in &self.function[value].args {
                heights.entry(arg).and_modify(|height| *height = above.max(*height)).or_insert(above);
            }
        }
        let mut order = stretch.to_vec();
        order.sort_by_key(|value| Reverse(heights[value]));
        order
    }

    /// Moves each load of LDS down to its first use. The GPU's compiler starts them early, having registers to spare.
    fn with_late_loads(&self, stretch: &[Value]) -> Vec<Value> {
        let (function, mut order, mut waiting) = (self.function, Vec::new(), FxHashSet::default());
        let load_of =
            |value: Value| if let Op::Extract(_) = function[value].op { function[value].args[0] } else { value };
        let place = |order: &mut Vec<Value>, waiting: &mut FxHashSet<Value>, value: Value| {
            order.extend([load_of(value), value].into_iter().filter(|value| waiting.remove(value)));
        };
        for &value in stretch {
            if load_of(value) == value {
                function[value].args.iter().for_each(|&arg| place(&mut order, &mut waiting, arg));
            }
            match function[load_of(value)].op.space() {
                Some(Space::Lds) => _ = waiting.insert(value),
                _ => order.push(value),
            }
        }
        stretch.iter().for_each(|&value| place(&mut order, &mut waiting, value));
        order
    }

    /// Whether the parts may do this in any order.
    fn is_private(&self, value: Value) -> bool {
        let inst = &self.function[value];
        match inst.op {
            Op::Load(access) => {
                !access.coherent && (self.shapes.is_varying(value) || self.shapes.is_uniform(inst.args[0]))
            }
            op => op.is_pure() && !op.crosses_lanes(),
        }
    }

    /// How many parts keep the vector units busy, going by the longest chain of operations.
    fn parts_to_fill(&self, stretch: &[Value]) -> usize {
        let mut depths: FxHashMap<Value, usize> = FxHashMap::default();
        for &value in stretch.iter().filter(|&&value| self.shapes.is_varying(value)) {
            let longest = self.function[value].args.iter().filter_map(|arg| depths.get(arg)).max();
            depths.insert(value, longest.map_or(1, |depth| depth + 1));
        }
        let operations: usize =
            depths.keys().map(|&value| registers(self.function[value].ty, self.vectors).max(1)).sum();
        (IN_FLIGHT * depths.values().max().unwrap_or(&0)).div_ceil(operations.max(1)).next_power_of_two()
    }

    /// The most vectors of one part that wait between two uses in the stretch.
    fn most_live(&self, stretch: &[Value]) -> usize {
        let mut spans: FxHashMap<Value, (usize, usize)> = FxHashMap::default();
        for (place, &value) in stretch.iter().enumerate() {
            let mentioned = self.function[value].args.iter().chain([&value]);
            for &value in mentioned.filter(|&&value| self.shapes.is_varying(value)) {
                spans.entry(value).or_insert((place, place)).1 = place;
            }
        }
        let mut changes = vec![0; stretch.len()];
        for (value, (first, last)) in spans {
            let registers = registers(self.function[value].ty, self.vectors) as isize;
            changes[first] += registers;
            changes[last] -= registers;
        }
        changes.iter().scan(0, |live, change| Some(*live + change).inspect(|&now| *live = now)).max().unwrap_or(0)
            as usize
    }
}

/// The vector registers that a part of a value takes.
pub fn registers(ty: Type, vectors: Vectors) -> usize {
    match ty {
        Type::Bool => usize::from(vectors == Vectors::Avx2),
        ty => ty.bits().div_ceil(32) as usize,
    }
}
