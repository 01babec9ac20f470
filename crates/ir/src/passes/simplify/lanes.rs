//! Masks as per-lane booleans, and cross-lane operations that cross no lanes.

use cranelift_entity::SecondaryMap;

use super::{Simplifier, phis::View};
use crate::{
    Binary, Build, Convert, Function, Input, IntCondition, Op, Type, Unary, Value, analysis::reverse_postorder,
};

/// What a register seems to be used for. Rules are right either way; this says where they pay.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Roles {
    mask: bool,
    /// It holds spilled scalars, one in each lane.
    spills: bool,
}

impl Roles {
    pub fn with(self, other: Self) -> Self {
        Self { mask: self.mask || other.mask, spills: self.spills || other.spills }
    }

    pub fn of(function: &Function, op: Op, args: &[Value], roles: impl Fn(Value) -> Self) -> Self {
        let inherited = || args.iter().fold(Self::default(), |all, &arg| all.with(roles(arg)));
        match op {
            Op::Ballot => Self { mask: true, spills: false },
            Op::Select if written_lane(function, args[0]).is_some() => Self { mask: false, spills: true },
            Op::Phi | Op::Select | Op::Pack | Op::High | Op::Convert(Convert::Truncate) | Op::Unary(Unary::Not) => {
                inherited()
            }
            Op::Binary(Binary::And | Binary::Or | Binary::Xor) => inherited(),
            _ => Self::default(),
        }
    }
}

pub fn roles(function: &Function) -> SecondaryMap<Value, Roles> {
    let order = reverse_postorder(function);
    let mut roles: SecondaryMap<Value, Roles> = SecondaryMap::with_capacity(function.insts.len());
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for value in order.iter().flat_map(|&block| function[block].values()) {
            let new = Roles::of(function, function[value].op, &function[value].args, |arg| roles[arg]);
            changed |= std::mem::replace(&mut roles[value], new) != new && function[value].op == Op::Phi;
        }
    }
    roles
}

/// The one lane in which a condition holds.
fn written_lane(function: &Function, condition: Value) -> Option<u64> {
    let inst = &function[condition];
    let is_lane_test = inst.op == Op::Compare(IntCondition::Eq) && function[inst.args[0]].op == Op::Input(Input::Lane);
    is_lane_test.then(|| function.constant(inst.args[1]))?
}

impl Simplifier {
    pub(super) fn cross_lane(&self, op: Op, ty: Type, args: &[Value]) -> Option<Value> {
        match (op, args) {
            (Op::LaneBit, &[mask]) => self.bit_of(mask),
            (Op::Ballot, &[x]) if self.is_uniform(x) => {
                Some(self.select(x, self.constant(ty, u64::MAX), self.constant(ty, 0)))
            }
            (Op::Ballot, &[x]) => self.operands(x, Op::LaneBit).map(|[mask]| mask),
            (Op::Any, &[x]) => self.some_lane(x),
            (Op::ReadFirst, &[_, x]) | (Op::ReadLane | Op::Shuffle, &[x, _]) if self.is_uniform(x) => Some(x),
            (Op::ReadFirst, &[mask, x]) if self.is_uniform(mask) => Some(self.read_lane(x, self.u32(0))),
            (Op::ReadLane, &[x, lane]) => self.entry_of(x, self.constant_of(lane)? % u64::from(self.lanes())),
            (Op::Shuffle, &[x, lane]) if self.is_uniform(lane) => Some(self.read_lane(x, lane)),
            (Op::Shuffle, &[x, lane]) => (self.op(lane) == Op::Input(Input::Lane)).then_some(x),
            _ => None,
        }
    }

    pub(super) fn lanes(&self) -> u32 {
        self.function().wave.lanes()
    }

    fn bit_of(&self, mask: Value) -> Option<Value> {
        let inst = self.function()[mask].clone();
        let bit = |index: usize| self.lane_bit(inst.args[index]);
        Some(match inst.op {
            Op::Ballot => inst.args[0],
            Op::Const(0) | Op::Undefined => self.bool(false),
            Op::Const(bits) if bits == inst.ty.ones() => self.bool(true),
            Op::Unary(Unary::Not) => self.not(bit(0)),
            Op::Binary(op @ (Binary::And | Binary::Or | Binary::Xor)) => self.binary(op, bit(0), bit(1)),
            Op::Select => self.select(inst.args[0], bit(1), bit(2)),
            Op::Phi => self.view(View::LaneBit(mask)),
            Op::Pack if self.are_sibling_phis(inst.args[0], inst.args[1]) => {
                self.view(View::LaneBitOfPair(inst.args[0], inst.args[1]))
            }
            _ => return None,
        })
    }

    fn some_lane(&self, x: Value) -> Option<Value> {
        if self.is_uniform(x) {
            return Some(x);
        }
        let inst = self.function()[x].clone();
        match inst.op {
            Op::Input(Input::Live) => Some(self.bool(true)),
            Op::Binary(op @ (Binary::And | Binary::Or)) if inst.args.iter().any(|&arg| self.is_uniform(arg)) => {
                Some(self.binary(op, self.any(inst.args[0]), self.any(inst.args[1])))
            }
            _ => None,
        }
    }

    /// A mask compared with zero.
    pub(super) fn vote(&self, condition: IntCondition, mask: Value, zero: Value) -> Option<Value> {
        let (info, whole) = (self.info(mask), self.function().wave.mask_type());
        if !(info.roles.mask && info.uniform && self.ty(mask) == whole && self.constant_of(zero) == Some(0)) {
            return None;
        }
        match condition {
            IntCondition::Ne => Some(self.any(self.lane_bit(mask))),
            IntCondition::Eq => Some(self.not(self.any(self.lane_bit(mask)))),
            _ => None,
        }
    }

    fn entry_of(&self, mut x: Value, lane: u64) -> Option<Value> {
        let (start, index) = (x, self.u32(lane as u32));
        while let Some([condition, new, old]) = self.operands(x, Op::Select)
            && let Some(written) = written_lane(&self.function(), condition)
        {
            x = if written == lane { new } else { old };
        }
        match self.op(x) {
            _ if x != start => Some(self.read_lane(x, index)),
            Op::Input(Input::Lane) => Some(index),
            Op::Phi if self.info(x).roles.spills => Some(self.view(View::ReadLane(x, lane as u32))),
            _ => None,
        }
    }

    /// The lane's number, counted as `v_mbcnt` does: the bits of a full mask below the lane's own.
    pub(super) fn lanes_below(&self, x: Value) -> Option<Value> {
        let own = match self.with_constant(x, Binary::Add) {
            Some((bit, minus_one)) if minus_one == self.ty(x).ones() => self.with_shifted(bit, 1)?,
            _ => self.with_shifted(self.operands::<1>(x, Op::Unary(Unary::Not))?[0], self.ty(x).ones())?,
        };
        Some(self.and(own, self.like(x, (self.ty(x).bits() - 1).into())))
    }

    fn with_shifted(&self, x: Value, bits: u64) -> Option<Value> {
        let [shifted, count] = self.operands(x, Op::Binary(Binary::Shl))?;
        (self.constant_of(shifted) == Some(bits)).then_some(count)
    }
}
