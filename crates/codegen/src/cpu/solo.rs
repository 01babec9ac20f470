//! A region as scalar code, run for one lane after another. Values go in and out through stack arrays.

use anyhip_ir::{Block, Op, Terminator, Type, Value};
use rustc_hash::FxHashMap;

use super::{
    memory::{Site, ZEROS},
    plan::Solo,
    values::Emitter,
};
use crate::{
    arithmetic::word_type,
    writer::{I1, I32, Label, Odds, Operand, Operands, Ty, Variable},
};

struct Lane<'a> {
    e: &'a Emitter<'a>,
    number: Operand,
    values: FxHashMap<Value, Operands>,
    phis: FxHashMap<Value, Variable>,
    labels: FxHashMap<Block, Label>,
}

/// Booleans take a word.
fn entry_type(ty: Type) -> Ty {
    if ty == Type::Bool { I32 } else { Ty::of(ty) }
}

impl Emitter<'_> {
    fn spilled(&self, value: Value) -> Operand {
        let (buffer, ty) = (self.new_buffer(), entry_type(self.function[value].ty).vector(self.lanes()));
        self.fill(
            buffer,
            &self.parts(value).into_iter().map(|part| self.w.cast("sext", part, ty)).collect::<Operands>(),
        );
        buffer
    }

    /// Runs the region from the end of the current block. Gives the operands of the join's phis.
    pub fn run_solo(&self, solo: &Solo) -> Vec<Operands> {
        let (w, function) = (self.w, self.function);
        let (join, inner) = (&function[solo.join], || solo.blocks.iter().flat_map(|&block| function[block].values()));
        let skipping = join.edge_from(self.block);
        let results: Vec<Operand> = join.phis.iter().map(|&phi| self.spilled(function[phi].args[skipping])).collect();
        let leaving = join.predecessors.iter().enumerate().filter(|(_, from)| solo.blocks.contains(from));
        let outgoing = leaving.flat_map(|(edge, _)| join.phis.iter().map(move |&phi| function[phi].args[edge]));
        let mut inputs: Vec<Value> =
            inner().flat_map(|value| function[value].args.iter().copied()).chain(outgoing).collect();
        inputs.extend(solo.blocks.iter().filter_map(|&block| function[block].terminator.condition()));
        inputs.retain(|&value| value != solo.mask && !solo.blocks.contains(&self.homes[value]));
        inputs.sort_unstable();
        inputs.dedup();
        let source =
            |&value: &Value| if self.shapes.is_uniform(value) { self.scalar(value) } else { self.spilled(value) };
        let sources: Vec<Operand> = inputs.iter().map(source).collect();

        w.for_each_bit(self.ballot(solo.mask), |number| {
            let input = |(&value, &source): (&Value, &Operand)| {
                let (ty, stored) = (function[value].ty, entry_type(function[value].ty));
                let load = || w.resize(w.load(stored, self.entry(source, stored, number), 1), ty.bits());
                (value, Operands::from_elem(if self.shapes.is_uniform(value) { source } else { load() }, 1))
            };
            let blocks = || solo.blocks.iter().copied().chain([solo.join]);
            let phis = blocks().flat_map(|block| &function[block].phis);
            let mut lane = Lane {
                e: self,
                number,
                values: inputs.iter().zip(&sources).map(input).collect(),
                phis: phis.map(|&phi| (phi, w.variable(Ty::of(function[phi].ty)))).collect(),
                labels: blocks().map(|block| (block, w.label())).collect(),
            };
            lane.values.insert(solo.mask, Operands::from_elem(I1.constant(1), 1));
            lane.set_phis(self.block, solo.blocks[0], None);
            w.jump(lane.labels[&solo.blocks[0]]);
            solo.blocks.iter().for_each(|&block| lane.block(block));
            w.start(lane.labels[&solo.join]);
            for (phi, &buffer) in join.phis.iter().zip(&results) {
                let stored = entry_type(function[*phi].ty);
                w.store(w.cast("sext", w.get(lane.phis[phi]), stored), self.entry(buffer, stored, number), 1);
            }
        });
        let read = |(&phi, buffer): (&Value, Operand)| {
            let parts = self.read_back(buffer, entry_type(function[phi].ty)).into_iter();
            parts.map(|part| if function[phi].ty == Type::Bool { self.mask(self.flags(part)) } else { part }).collect()
        };
        join.phis.iter().zip(results).map(read).collect()
    }
}

impl Lane<'_> {
    fn get(&self, value: Value) -> Operand {
        self.values[&value][0]
    }

    /// `holding` is true on this edge.
    fn set_phis(&self, from: Block, to: Block, holding: Option<Value>) {
        let function = self.e.function;
        for phi in &function[to].phis {
            let arg = function[*phi].args[function[to].edge_from(from)];
            self.e.w.set(self.phis[phi], if Some(arg) == holding { I1.constant(1) } else { self.get(arg) });
        }
    }

    fn block(&mut self, block: Block) {
        let (w, function) = (self.e.w, self.e.function);
        w.start(self.labels[&block]);
        for value in function[block].values() {
            let result = self.instruction(value);
            self.values.insert(value, result);
        }
        match function[block].terminator {
            Terminator::Jump(target) => {
                self.set_phis(block, target, None);
                w.jump(self.labels[&target]);
            }
            Terminator::Branch { condition, then, otherwise } => {
                let vote = &function[condition];
                self.set_phis(block, then, (vote.op == Op::Any).then(|| vote.args[0]));
                self.set_phis(block, otherwise, None);
                w.branch(self.get(condition), Odds::Even, self.labels[&then], self.labels[&otherwise]);
            }
            Terminator::Return | Terminator::Trap(_) => unreachable!("every path of the region comes to its join"),
        }
    }

    fn instruction(&self, value: Value) -> Operands {
        let (e, w, inst) = (self.e, self.e.w, &self.e.function[value]);
        let args = || inst.args.iter().map(|&arg| self.get(arg)).collect::<Operands>();
        let result = match inst.op {
            Op::Phi => w.get(self.phis[&value]),
            Op::Load(access) => {
                let pointer = w.select(args()[0], e.pointer(access.space, args()[1]), ZEROS);
                let words = e.load_one(Site::new(access, &inst.args, word_type(access.bytes)), pointer);
                return words.into_iter().map(|word| w.resize(word, 32)).collect();
            }
            Op::Extract(word) => self.values[&inst.args[0]][usize::from(word)],
            Op::Any => args()[0],
            Op::LaneBit => w.resize(w.binary("lshr", args()[0], w.resize(self.number, args()[0].ty.bits())), 1),
            Op::Compound(op) => e.compound(op, &[args()])[0],
            Op::Input(anyhip_ir::Input::Lane) => w.resize(self.number, 32),
            _ if inst.args.is_empty() => e.scalar(value),
            op => e.arithmetic().apply(op, inst.ty, &args()),
        };
        Operands::from_elem(result, 1)
    }
}
