//! One wave's blocks and their instructions.

use std::mem::offset_of;

use anyhip_ir::{Block, Op, Scope, Terminator, Value, analysis::reverse_postorder};
use cranelift_entity::SecondaryMap;

use super::{
    plan::{Narrow, Plan},
    program::Run,
    values::Emitter,
    waves::{RUN, Schedule},
};
use crate::writer::{I64, Label, Odds, Operands, PTR, Variable};

pub struct Blocks<'a, 'e> {
    e: &'a mut Emitter<'e>,
    schedule: &'a Schedule<'e>,
    plan: &'a Plan,
    labels: SecondaryMap<Block, Label>,
    phis: SecondaryMap<Value, Vec<Variable>>,
}

pub fn write<'e>(e: &mut Emitter<'e>, schedule: &Schedule<'e>, plan: &Plan) {
    let (w, function) = (e.w, e.function);
    let mut phis = SecondaryMap::new();
    for &phi in function.blocks.values().flat_map(|block| &block.phis) {
        phis[phi] = e.layout(phi).into_iter().map(|ty| w.variable(ty)).collect();
    }
    let mut blocks = Blocks { e, schedule, plan, labels: schedule.labels.clone(), phis };
    for block in reverse_postorder(function).into_iter().filter(|&block| !plan.inner.contains(block)) {
        match plan.narrow.get(&block) {
            Some(narrow) => blocks.narrow_loop(narrow),
            None => blocks.block(block),
        }
    }
}

impl Blocks<'_, '_> {
    fn variables(&self, phi: Value) -> impl Iterator<Item = Variable> {
        self.e.in_window(phi, self.phis[phi].len()).map(move |piece| self.phis[phi][piece])
    }

    fn set_phi(&self, phi: Value, held: Operands) {
        self.variables(phi).zip(held).for_each(|(variable, x)| self.e.w.set(variable, x));
    }

    fn get_phi(&self, phi: Value) -> Operands {
        self.variables(phi).map(|variable| self.e.w.get(variable)).collect()
    }

    /// A copy of the loop for each window, end to end.
    fn narrow_loop(&mut self, narrow: &Narrow) {
        let (w, header, whole) = (self.e.w, narrow.blocks[0], self.e.window.clone());
        let [entry, exit] = [header, narrow.exit].map(|block| self.labels[block]);
        w.start(entry);
        let scalars = self.e.function[header].phis.iter().filter(|&&phi| !self.e.shapes.is_varying(phi));
        let starts: Vec<(Value, Operands)> = scalars.map(|&phi| (phi, self.get_phi(phi))).collect();
        for first in whole.clone().step_by(narrow.parts) {
            self.e.window = first..whole.end.min(first + narrow.parts);
            narrow.blocks.iter().chain([&narrow.exit]).for_each(|&block| self.labels[block] = w.label());
            starts.iter().for_each(|(phi, start)| self.set_phi(*phi, start.clone()));
            w.jump(self.labels[header]);
            narrow.blocks.iter().for_each(|&block| self.block(block));
            w.start(self.labels[narrow.exit]);
        }
        w.jump(exit);
        (self.e.window, self.labels[header], self.labels[narrow.exit]) = (whole, entry, exit);
        self.e.sealed.extend(narrow.blocks.iter().copied());
    }

    fn block(&mut self, block: Block) {
        let (w, function) = (self.e.w, self.e.function);
        w.start(self.labels[block]);
        self.e.block = block;
        self.e.find_wave();
        for &phi in &function[block].phis {
            self.e.define(phi, self.get_phi(phi));
        }
        for (stretch, parts) in self.e.stretches(&function[block].body) {
            self.stretch(&stretch, parts);
        }
        if let Some(solo) = self.plan.solo.get(&block) {
            let results = self.e.run_solo(solo);
            function[solo.join].phis.iter().zip(results).for_each(|(&phi, parts)| self.set_phi(phi, parts));
            return w.jump(self.labels[solo.join]);
        }
        for target in function[block].terminator.successors() {
            let edge = function[target].edge_from(block);
            for &phi in &function[target].phis {
                self.set_phi(phi, self.e.shaped_as(function[phi].args[edge], phi));
            }
        }
        match function[block].terminator {
            Terminator::Jump(target) if self.schedule.resumes_at(target) => self.schedule.leave(self.e, Some(target)),
            Terminator::Jump(target) => w.jump(self.labels[target]),
            Terminator::Branch { condition, then, otherwise } => {
                w.branch(self.e.scalar(condition), Odds::Even, self.labels[then], self.labels[otherwise])
            }
            Terminator::Return => self.schedule.leave(self.e, None),
            Terminator::Trap(trap) => w.statement(format_args!("ret i32 {}", trap as u32)),
        }
    }

    fn stretch(&mut self, values: &[Value], parts: usize) {
        let whole = self.e.window.clone();
        for first in whole.clone().step_by(parts) {
            self.e.window = first..first + parts;
            for &value in values {
                if first == whole.start || self.e.shapes.is_varying(value) {
                    let held = self.instruction(value);
                    self.e.define(value, held);
                }
            }
        }
        self.e.window = whole;
    }

    fn instruction(&mut self, value: Value) -> Operands {
        let (w, e) = (self.e.w, &mut *self.e);
        let inst = &e.function[value];
        match inst.op {
            Op::Load(access) => return e.load(value, access),
            Op::Extract(word) => return e.extract(inst.args[0], word.into()),
            Op::Atomic(space, op) => return e.atomic(value, space, op),
            Op::Matrix(product, _) => return e.product(product, &inst.args),
            Op::Clock => {
                let clock = w.field(PTR, RUN, offset_of!(Run, clock));
                return Operands::from_slice(&[w.value(I64, format_args!("call i64 {clock:#}()"))]);
            }
            Op::Store(access) => e.store(value, access),
            // A workgroup runs on one thread, so its own fences order nothing more.
            Op::Fence(scope) if scope > Scope::Workgroup => w.statement(format_args!("fence seq_cst")),
            _ if inst.args.is_empty() || e.shapes.constants(value).is_some() => {}
            op if op.crosses_lanes() || op == Op::LaneBit => return e.cross_lane(value),
            _ => return e.rejoined(value).unwrap_or_else(|| e.lane_wise(value)),
        }
        Operands::new()
    }
}
