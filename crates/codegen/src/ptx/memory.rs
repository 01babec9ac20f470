//! Loads, stores and atomics. AMD's may have any alignment and NVIDIA's fault, so what is not proved is tested.

use anyhip_ir::{Access, Convert, Function, Op, Space, Value, analysis::KnownBits, passes::Facts};

use super::thread::{Reach, Thread};
use crate::{
    arithmetic::word_type,
    writer::{I32, Odds, Operand, Operands, Ty},
};

pub struct Alignments {
    known: KnownBits,
    /// What would be known if all sizes and pitches among the arguments were round, as they often are.
    hoped: KnownBits,
}

impl Alignments {
    pub fn new(function: &Function, facts: &Facts) -> Self {
        let hopes = [facts.arguments.clone(), facts.hopes(function)].concat();
        Self { known: KnownBits::new(function, &facts.arguments), hoped: KnownBits::new(function, &hopes) }
    }

    /// The alignments to test an address for, best first, and the one that it is sure to have.
    fn of(&self, access: Access, address: Value) -> (Vec<u32>, u32) {
        let natural = access.natural_alignment();
        let [known, hoped] = [&self.known, &self.hoped].map(|it| 1 << it.get(address).low_zeros().min(natural.ilog2()));
        // The compiler also merges neighbouring words. An address made from a whole pointer and an index of words is
        // such a case, and testing it would mostly fail.
        let best = if known < 4 || access.coherent { natural } else { hoped };
        let mut tests = vec![best, natural.min(4)];
        tests.dedup();
        tests.retain(|&alignment| alignment > known);
        (tests, known)
    }
}

impl Thread<'_> {
    /// Makes all the stores for one lane, and then for the other.
    pub fn store(&self, stores: &[Value]) {
        for (lane, &store) in self.lanes().flat_map(|lane| stores.iter().map(move |store| (lane, store))) {
            let active = self.get(self.function[store].args[0], lane);
            self.w.either(active, Odds::Even, || self.perform(store, lane), Operands::new);
        }
    }

    /// A load or an atomic. Gives each lane's words together.
    pub fn access(&self, value: Value) -> Operands {
        let (w, inst) = (self.w, &self.function[value]);
        let lanes = if inst.op.has_effect() { self.lanes() } else { self.lanes_of(value) };
        let is_shared = lanes.len() < self.lanes().len();
        let words = match inst.op {
            Op::Load(access) => Operands::from_elem(I32.constant(0), access.words()),
            _ => Operands::from_slice(&[Ty::of(inst.ty).constant(0)]),
        };
        let active = |lane| if is_shared { self.in_any_own_lane(inst.args[0]) } else { self.get(inst.args[0], lane) };
        let branch = |lane| w.either(active(lane), Odds::Even, || self.perform(value, lane), || words.clone());
        lanes.flat_map(|lane| self.predicated_load(value, lane, active(lane)).unwrap_or_else(|| branch(lane))).collect()
    }

    /// Behind branches, a load would wait for all that LLVM moves in with the one before it.
    fn predicated_load(&self, value: Value, lane: usize, active: Operand) -> Option<Operands> {
        let (w, inst) = (self.w, &self.function[value]);
        let Op::Load(access @ Access { coherent: false, .. }) = inst.op else { return None };
        let (space, constraint) = match access.space {
            Space::Global if !self.sees_parameter => ("global", "l"),
            Space::Lds => ("shared", "r"),
            _ => return None,
        };
        let (tests, piece) = self.alignments.of(access, inst.args[1]);
        if !self.has_many_masks || self.function.constant(inst.args[0]).is_some() || !tests.is_empty() {
            return None;
        }
        let count = piece.div_ceil(4) as usize;
        let each = |text: fn(usize) -> String, between| (0..count).map(text).collect::<Vec<_>>().join(between);
        let (clear, results) = (each(|it| format!("mov.b32 ${it}, 0;"), " "), each(|it| format!("${it}"), ", "));
        let shape = if count == 1 { format!("u{}", 8 * piece) } else { format!("v{count}.u32") };
        let code = format!("{clear} @${count} ld.{space}.{shape} {{{results}}}, [${}];", count + 1);
        let pointer = self.pointer(access.space, self.get(inst.args[1], lane), lane);
        let load = |offset| {
            let operands = [(active, "b"), (w.at(pointer, offset), constraint)];
            self.assembly(&code, count, &operands, Reach::Memory)
        };
        Some((0..access.bytes.into()).step_by(piece as usize).flat_map(load).collect())
    }

    fn perform(&self, value: Value, lane: usize) -> Operands {
        let (w, inst) = (self.w, &self.function[value]);
        let data: Operands = inst.args[2..].iter().map(|&arg| self.get(arg, lane)).collect();
        let address = self.get(inst.args[1], lane);
        let pointer = |space| self.pointer(space, address, lane);
        // With all that is known of a piece's place, LLVM can join it to its neighbours.
        let known = self.alignments.known.get(inst.args[1]).low_zeros().min(Access::WIDEST_PIECE.ilog2());
        let stated = |piece: u32, offset: usize| piece.max(1 << known.min(offset.trailing_zeros()));
        match inst.op {
            Op::Load(access) => self.aligned(access, inst.args[1], lane, &|alignment| {
                if alignment < 4 && access.bytes >= 4 {
                    return self.load_across_words(access, address, lane);
                }
                let load = |offset| {
                    let place = w.at(pointer(access.space), offset);
                    w.unbundle(w.load_as(access.coherent, piece_type(alignment), place, stated(alignment, offset)))
                };
                let pieces = (0..access.bytes.into()).step_by(alignment as usize).flat_map(load);
                match pieces.map(|piece| w.resize(piece, 32)).collect::<Operands>() {
                    bytes if alignment == 1 && access.bytes == 2 => {
                        Operands::from_slice(&[w.binary("or", bytes[0], w.with("shl", bytes[1], 8))])
                    }
                    words => words,
                }
            }),
            Op::Store(access) => {
                // LLVM may fold a truncation into the store, however it reaches it.
                let may_truncate = |&arg: &Value| {
                    matches!(self.function[arg].op, Op::Convert(Convert::Truncate) | Op::Select | Op::Phi)
                };
                let is_narrowed = access.bytes == 4 && inst.args[2..].iter().any(may_truncate);
                let whole = Access { coherent: access.is_stored_whole(), ..access };
                self.aligned(whole, inst.args[1], lane, &|alignment| {
                    let shield = |&x| if is_narrowed || alignment < 4 { self.as_integer(x) } else { x };
                    let words: Operands = data.iter().map(shield).collect();
                    for offset in (0..access.bytes.into()).step_by(alignment as usize) {
                        let piece = match alignment as usize {
                            ..4 => w.resize(w.with("lshr", words[offset / 4], offset as u64 % 4 * 8), 8 * alignment),
                            bytes => w.bundle(&words[offset / 4..][..bytes / 4]),
                        };
                        w.store_as(
                            access.coherent,
                            piece,
                            w.at(pointer(access.space), offset),
                            stated(alignment, offset),
                        );
                    }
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

    /// Loads the aligned words that hold the bytes, and shifts them into place.
    fn load_across_words(&self, access: Access, address: Operand, lane: usize) -> Operands {
        let w = self.w;
        let holder = |offset: u8| {
            let word = w.with("and", w.with("add", address, offset.into()), !3);
            w.load_as(access.coherent, I32, self.pointer(access.space, word, lane), 4)
        };
        let words: Operands = (0..access.bytes).step_by(4).chain([access.bytes - 1]).map(holder).collect();
        let shift = w.with("shl", w.resize(address, 32), 3);
        words.windows(2).map(|pair| w.intrinsic(I32, "fshr", &[pair[1], pair[0], shift])).collect()
    }

    /// Makes the access with the best alignment that its address has. `perform` must make it in pieces of that size:
    /// LLVM would merge two that differ only in alignment into the slower.
    fn aligned(&self, access: Access, address: Value, lane: usize, perform: &dyn Fn(u32) -> Operands) -> Operands {
        let (tests, known) = self.alignments.of(access, address);
        self.tested(self.get(address, lane), &tests, &|alignment| perform(alignment.unwrap_or(known)))
    }

    fn tested(&self, address: Operand, tests: &[u32], perform: &dyn Fn(Option<u32>) -> Operands) -> Operands {
        let (w, Some((&alignment, rest))) = (self.w, tests.split_first()) else { return perform(None) };
        let low = w.with("and", w.resize(address, 32), (alignment - 1).into());
        let has_it = w.compare("icmp eq", low, I32.constant(0));
        w.either(has_it, Odds::Likely, || perform(Some(alignment)), || self.tested(address, rest, perform))
    }
}

fn piece_type(bytes: u32) -> Ty {
    if bytes <= 4 { word_type(bytes as u8) } else { I32.vector(bytes / 4) }
}
