//! Phis, and views of them: an operation on a phi becomes a phi of that operation on its operands.
//!
//! This is how masks stay booleans, pairs stay 64 bits wide and spilled scalars stay scalars across edges.

use rustc_hash::FxHashMap;

use super::{Args, DEPTH, Info, Simplifier, lanes::Roles};
use crate::{
    Block, Build, Convert, Op, Type, Value,
    analysis::{Bits, formula::Formula},
};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum View {
    LaneBit(Value),
    LaneBitOfPair(Value, Value),
    Pack(Value, Value),
    ReadLane(Value, u32),
}

#[derive(Default)]
pub struct Views {
    made: FxHashMap<View, Value>,
    /// Phis whose operands wait until every block has been rebuilt.
    incomplete: Vec<(View, Value)>,
    /// Loop phis that have been packed, and the phis that hold both halves.
    packed: Vec<(Value, Value, Value)>,
}

impl Simplifier {
    pub(super) fn heads_loop(&self, block: Block) -> bool {
        self.function()[block].predecessors.iter().any(|&from| self.dominators.retreats(from, block))
    }

    pub(super) fn new_phi(&self, block: Block, ty: Type, info: Info) -> Value {
        self.record(self.builder.phi(block, ty), Info { home: block, formula: Formula::UNKNOWN, ..info })
    }

    /// The phi of these operands, in a block that heads no loop.
    pub(super) fn join(&self, block: Block, args: Args) -> Value {
        let defined = args.iter().copied().find(|&arg| self.op(arg) != Op::Undefined).unwrap_or(args[0]);
        let home = self.info(defined).home;
        if args.iter().all(|&arg| arg == defined || self.op(arg) == Op::Undefined)
            && home != block
            && self.dominators.dominates(home, block)
        {
            return defined;
        }
        let key = (Op::Phi, self.ty(defined), args);
        if let Some(phi) = self.results.borrow().get(&key).copied().filter(|&phi| self.info(phi).home == block) {
            return phi;
        }
        let either = |a: Info, b: Info| Info {
            bits: a.bits.either(b.bits),
            uniform: a.uniform && b.uniform,
            roles: a.roles.with(b.roles),
            ..a
        };
        let phi = self.new_phi(block, key.1, key.2.iter().map(|&arg| self.info(arg)).fold(self.info(defined), either));
        self.builder.function_mut()[phi].args = key.2.clone();
        self.results.borrow_mut().insert(key, phi);
        phi
    }

    pub(super) fn are_sibling_phis(&self, x: Value, y: Value) -> bool {
        self.op(x) == Op::Phi && self.op(y) == Op::Phi && self.info(x).home == self.info(y).home
    }

    pub(super) fn view(&self, view: View) -> Value {
        if let Some(&made) = self.views.borrow().made.get(&view) {
            return made;
        }
        let (View::LaneBit(phi) | View::LaneBitOfPair(phi, _) | View::Pack(phi, _) | View::ReadLane(phi, _)) = view;
        let info = self.info(phi);
        let result = if !self.function()[phi].args.is_empty()
            && !self.heads_loop(info.home)
            && self.depth.get() < DEPTH / 2
        {
            self.join(info.home, self.view_operands(view, info.home))
        } else {
            let (ty, bits, uniform, roles) = match view {
                View::LaneBit(_) | View::LaneBitOfPair(..) => {
                    (Type::Bool, Bits::any(Type::Bool), false, Roles::default())
                }
                View::Pack(low, high) => {
                    let ty = self.ty(low).doubled();
                    (ty, self.bits_of(Op::Pack, ty, &[low, high]), info.uniform && self.is_uniform(high), info.roles)
                }
                View::ReadLane(..) => (Type::B32, info.bits, true, Roles::default()),
            };
            let new = self.new_phi(info.home, ty, Info { bits, uniform, roles, ..info });
            let mut views = self.views.borrow_mut();
            views.incomplete.push((view, new));
            new
        };
        let mut views = self.views.borrow_mut();
        if let View::Pack(low, high) = view
            && self.op(result) == Op::Phi
            && self.info(result).home == info.home
        {
            views.packed.push((low, high, result));
        }
        views.made.insert(view, result);
        result
    }

    fn view_operands(&self, view: View, block: Block) -> Args {
        let sources = self.function()[block].predecessors.clone();
        let operand = |(edge, &from): (usize, &Block)| {
            let arg = |phi: Value| self.function()[phi].args[edge];
            self.at_end_of(from, || match view {
                View::LaneBit(phi) => self.lane_bit(arg(phi)),
                View::LaneBitOfPair(low, high) => self.lane_bit(self.pack(arg(low), arg(high))),
                View::Pack(low, high) => self.pack(arg(low), arg(high)),
                View::ReadLane(phi, lane) => self.read_lane(arg(phi), self.u32(lane)),
            })
        };
        sources.iter().enumerate().map(operand).collect()
    }

    pub(super) fn complete_views(&self) {
        // Completing one may ask for views of phis that are still incomplete themselves, which are older.
        for next in 0.. {
            let Some(&(view, phi)) = self.views.borrow().incomplete.get(next) else { break };
            let args = self.view_operands(view, self.info(phi).home);
            self.builder.function_mut()[phi].args = args;
        }
        // The halves are taken from the wide phi, so that a loop does not compute both forms.
        let mut function = self.builder.function_mut();
        for &(low, high, wide) in &self.views.borrow().packed {
            for (half, op) in [(low, Op::Convert(Convert::Truncate)), (high, Op::High)] {
                if function[half].op == Op::Phi && function[wide].op == Op::Phi {
                    function[half].op = op;
                    function[half].args = Args::from_slice(&[wide]);
                    let block = &mut function[self.info(half).home];
                    block.phis.retain(|&phi| phi != half);
                    block.body.insert(0, half);
                }
            }
        }
    }
}
