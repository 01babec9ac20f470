//! Cuts a block into stretches, and chooses for how many parts at a time each is computed.
//!
//! More parts give the CPU more independent work. Once it has enough, they only push values out of its registers.

use anyhip_ir::{Op, Type, Value};
use rustc_hash::FxHashMap;

use super::{Vectors, values::Emitter};

/// The operations that a core can have under way: its vector units times their latency.
const IN_FLIGHT: usize = 8;

impl Emitter<'_> {
    /// Gives the whole body, in order, each piece with its number of parts.
    pub fn stretches<'b>(&self, body: &'b [Value]) -> Vec<(&'b [Value], usize)> {
        let stretches = body.chunk_by(|&x, &y| self.is_private(x) && self.is_private(y));
        let parts = |stretch: &[Value]| {
            let fitting = 1 << (self.vectors.registers() / self.most_live(stretch).max(1)).max(1).ilog2();
            if self.is_private(stretch[0]) {
                self.part_count().min(fitting.max(self.parts_to_fill(stretch)))
            } else {
                self.part_count()
            }
        };
        stretches.map(|stretch| (stretch, parts(stretch))).collect()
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
        (IN_FLIGHT * depths.values().max().unwrap_or(&0)).div_ceil(depths.len().max(1)).next_power_of_two()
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
