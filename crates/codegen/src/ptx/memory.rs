//! Loads, stores and atomics. AMD's may have any alignment and NVIDIA's fault, so what is not proved is tested.

use anyhip_ir::{Access, Convert, Op, Space, Value};

use super::thread::Thread;
use crate::{
    arithmetic::word_type,
    writer::{I32, Odds, Operand, Operands, Ty},
};

/// No access of the GPU is wider.
const WIDEST: u32 = 16;

fn natural_alignment(access: Access) -> u32 {
    (1 << access.bytes.trailing_zeros()).min(WIDEST)
}

impl Thread<'_> {
    /// Gives each lane's words together.
    pub fn access(&self, value: Value) -> Operands {
        let (w, inst) = (self.w, &self.function[value]);
        let lanes = if inst.op.has_effect() { self.lanes() } else { self.lanes_of(value) };
        let is_shared = lanes.len() < self.lanes().len();
        let words = match inst.op {
            Op::Load(access) => Operands::from_elem(I32.constant(0), access.words()),
            Op::Atomic(..) => Operands::from_slice(&[Ty::of(inst.ty).constant(0)]),
            _ => Operands::new(),
        };
        let active = |lane| if is_shared { self.in_any_own_lane(inst.args[0]) } else { self.get(inst.args[0], lane) };
        lanes
            .flat_map(|lane| w.either(active(lane), Odds::Even, || self.perform(value, lane), || words.clone()))
            .collect()
    }

    fn perform(&self, value: Value, lane: usize) -> Operands {
        let (w, inst) = (self.w, &self.function[value]);
        let data: Operands = inst.args[2..].iter().map(|&arg| self.get(arg, lane)).collect();
        let pointer = |space| self.pointer(space, self.get(inst.args[1], lane), lane);
        match inst.op {
            Op::Load(access) => {
                let unit = word_type(access.bytes);
                let ty = if access.words() == 1 { unit } else { unit.vector(access.words() as u32) };
                let load = |alignment| w.unbundle(w.load_as(access.coherent, ty, pointer(access.space), alignment));
                self.aligned(access, inst.args[1], lane, &load).into_iter().map(|x| w.resize(x, 32)).collect()
            }
            Op::Store(access) => {
                // LLVM may fold a truncation into the store, however it reaches it.
                let may_truncate = |&arg: &Value| {
                    matches!(self.function[arg].op, Op::Convert(Convert::Truncate) | Op::Select | Op::Phi)
                };
                let is_narrowed = access.bytes < 4 || (access.bytes == 4 && inst.args[2..].iter().any(may_truncate));
                let whole = Access { coherent: access.is_stored_whole(), ..access };
                self.aligned(whole, inst.args[1], lane, &|alignment| {
                    let shield = is_narrowed || alignment < natural_alignment(access);
                    let word =
                        |&x| w.resize(if shield { self.as_integer(x) } else { x }, word_type(access.bytes).bits());
                    let bundle = w.bundle(&data.iter().map(word).collect::<Operands>());
                    w.store_as(access.coherent, bundle, pointer(access.space), alignment);
                    Operands::new()
                })
            }
            Op::Atomic(Space::Scratch, op) => {
                let old = w.load(data[0].ty, pointer(Space::Scratch), 4);
                w.store(self.arithmetic().updated(op, old, &data), pointer(Space::Scratch), 4);
                Operands::from_slice(&[old])
            }
            Op::Atomic(space, op) => {
                let ordering = if space == Space::Lds { "syncscope(\"block\") monotonic" } else { "monotonic" };
                Operands::from_slice(&[self.arithmetic().atomic(op, pointer(space), &data, ordering)])
            }
            op => unreachable!("{op:?} is no access"),
        }
    }

    fn pointer(&self, space: Space, address: Operand, lane: usize) -> Operand {
        match space {
            Space::Global => self.w.cast("inttoptr", address, Ty::pointer(u32::from(!self.sees_parameter))),
            Space::Lds => self.w.offset(Ty::pointer(3).named("@lds"), address),
            Space::Scratch => self.w.offset(self.scratch[lane], address),
        }
    }

    /// Makes the access with the best alignment that its address has.
    fn aligned(&self, access: Access, address: Value, lane: usize, perform: &dyn Fn(u32) -> Operands) -> Operands {
        let w = self.w;
        let natural = natural_alignment(access);
        let known = 1 << self.known.get(address).low_zeros().min(WIDEST.ilog2());
        let try_with = |alignment: u32, otherwise: &dyn Fn() -> Operands| {
            let low = w.with("and", w.resize(self.get(address, lane), 32), (alignment - 1).into());
            w.either(w.compare("icmp eq", low, I32.constant(0)), Odds::Likely, || perform(alignment), otherwise)
        };
        let by_words =
            || if known >= natural.min(4) { perform(known) } else { try_with(natural.min(4), &|| perform(known)) };
        // The compiler also merges neighbouring words. An address made from a whole pointer and an index of words is
        // such a case, and testing it would mostly fail.
        let is_worth_testing = natural > 4 && known < natural && (known < 4 || access.coherent);
        if is_worth_testing { try_with(natural, &by_words) } else { by_words() }
    }
}
