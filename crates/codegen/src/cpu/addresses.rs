//! Addresses as pointers, in the forms that x86's accesses have room for: a base, a scaled index and a displacement.

use anyhip_ir::{Binary, Convert, Op, Space, Type, Value};

use super::values::Emitter;
use crate::writer::{I32, I64, Operand, Operands, PTR, Ty};

/// How many additions are looked through.
const TERMS: usize = 6;

/// Neighbouring lanes of one part, each at a constant distance in bytes from `start`.
pub struct Piece {
    pub start: Operand,
    pub offsets: Vec<i64>,
}

impl Piece {
    pub fn least(&self) -> i64 {
        self.offsets.iter().copied().min().unwrap_or(0)
    }

    /// From the least offset to the greatest.
    pub fn spread(&self) -> u64 {
        self.offsets.iter().copied().max().unwrap_or(0).abs_diff(self.least())
    }

    pub fn has_stride(&self, stride: usize) -> bool {
        self.offsets.windows(2).all(|pair| pair[1].wrapping_sub(pair[0]) == stride as i64)
    }
}

/// Where the window's lanes point if `holds`.
pub struct Expected {
    pub holds: Operand,
    pub pieces: Vec<Piece>,
}

/// Each lane points to `base + index * scale`.
pub struct Scattered {
    base: Operand,
    scale: u32,
    /// Signed, and 32 bits wide if they can be: a gather then takes twice as many.
    pub indices: Operands,
}

impl Scattered {
    /// The lower half of each pointer of a vector.
    pub fn low_words(&self, e: &Emitter, indices: Operand) -> Operand {
        let (w, base) = (e.w, e.w.cast("ptrtoint", self.base, I32));
        w.binary("add", w.with("mul", w.resize(indices, 32), self.scale.into()), w.splat(base, e.lanes()))
    }

    /// For one index, or a vector of them.
    pub fn at(&self, e: &Emitter, index: Operand) -> Operand {
        let ty = Ty { lanes: index.ty.lanes, ..PTR };
        e.w.value(ty, format_args!("getelementptr [{} x i8], {}, {index}", self.scale, self.base))
    }
}

impl Emitter<'_> {
    /// An offset into LDS or scratch is signed: a pattern's base may lie before them if its first lanes are inactive.
    pub fn pointer(&self, space: Space, address: Operand) -> Operand {
        match space {
            Space::Global => self.w.cast("inttoptr", address, Ty { lanes: address.ty.lanes, ..PTR }),
            Space::Lds => self.w.offset(PTR.named("%lds"), address),
            Space::Scratch => self.w.offset(self.scratch, address),
        }
    }

    /// For an address that has a pattern. A small constant is added to the pointer, so that it becomes a displacement.
    pub fn expected(&self, space: Space, whole_address: Value) -> Option<Expected> {
        let (inst, holds) = (&self.function[whole_address], self.holds(whole_address));
        self.shapes.pattern(whole_address)?;
        let displacement = (inst.op == Op::Binary(Binary::Add) && self.is_at_hand(whole_address))
            .then(|| i16::try_from(inst.ty.signed(self.function.constant(inst.args[1])?)).ok())
            .flatten();
        let address = if displacement.is_some() { inst.args[0] } else { whole_address };
        let pattern = self.shapes.pattern(address)?;
        let (run, width) = (pattern.run as usize, pattern.run.min(self.lanes()) as usize);
        let starts: Operands = self.bases(address, pattern.run).iter().map(|&x| self.pointer(space, x)).collect();
        let piece = |first: usize| {
            let offsets = pattern.offsets[first..][..width].iter();
            let offsets = offsets.map(|offset| offset.wrapping_add(displacement.unwrap_or(0).into())).collect();
            Piece { start: starts[first / run], offsets }
        };
        Some(Expected { holds, pieces: self.part_lanes().flatten().step_by(width).map(piece).collect() })
    }

    /// Tests whether each part's active lanes are `stride` bytes apart, as they mostly are when an address has no
    /// pattern only because it came through a division or a merge.
    pub fn probe(&self, space: Space, address: Value, flags: &[Operand], stride: usize) -> Option<Expected> {
        if self.is_irregular(address, TERMS) {
            return None;
        }
        let (w, scattered, lanes) = (self.w, self.scattered(space, address), u64::from(self.lanes()));
        let step =
            stride.is_multiple_of(scattered.scale as usize).then(|| stride as u64 / u64::from(scattered.scale))?;
        let ty = scattered.indices[0].ty.scalar();
        let steps = w.constants(ty, (0..lanes).map(|lane| lane * step));
        let firsts: Operands = scattered.indices.iter().map(|&part| w.extract(part, I32.constant(0))).collect();
        let strays = scattered.indices.iter().zip(&firsts).zip(flags).map(|((&indices, &first), &flags)| {
            w.binary("and", flags, w.compare("icmp ne", w.binary("sub", indices, steps), w.splat(first, self.lanes())))
        });
        let strays = w.cast("bitcast", strays.reduce(|x, y| w.binary("or", x, y))?, Ty::int(self.lanes()));
        let highest = ty.constant((1 << (ty.bits() - 1)) - lanes * step);
        let unwrapped = firsts.iter().map(|&first| w.compare("icmp slt", first, highest));
        let offsets = || (0..lanes as i64).map(|lane| lane * stride as i64).collect();
        Some(Expected {
            holds: self.all(unwrapped.chain([w.compare("icmp eq", strays, strays.ty.constant(0))])),
            pieces: firsts
                .iter()
                .map(|&first| Piece { start: scattered.at(self, first), offsets: offsets() })
                .collect(),
        })
    }

    /// Whether the lanes' values plainly come from their own data, or step by an amount that is not a constant.
    fn is_irregular(&self, value: Value, depth: usize) -> bool {
        let inst = &self.function[value];
        match inst.op {
            _ if !self.shapes.is_varying(value) => false,
            Op::Load(_) | Op::Atomic(..) => true,
            Op::Binary(Binary::Mul | Binary::Shl) if !inst.args.iter().any(|&arg| self.shapes.is_varying(arg)) => true,
            _ => depth > 0 && inst.args.iter().any(|&arg| self.is_irregular(arg, depth - 1)),
        }
    }

    pub fn scattered(&self, space: Space, address: Value) -> Scattered {
        let w = self.w;
        if space != Space::Global {
            return Scattered { base: self.pointer(space, I32.constant(0)), scale: 1, indices: self.parts(address) };
        }
        let operands = |value: Value, op| {
            (self.function[value].op == op && self.is_at_hand(value)).then(|| &self.function[value].args[..])
        };
        let (mut start, mut index) = (I64.constant(0), address);
        for _ in 0..TERMS {
            let Some(&[x, y]) = operands(index, Op::Binary(Binary::Add)) else { break };
            let Some((uniform, rest)) = [(x, y), (y, x)].into_iter().find(|&(x, _)| self.shapes.is_uniform(x)) else {
                break;
            };
            (start, index) = (w.binary("add", start, self.scalar(uniform)), rest);
        }
        let mut scale = 1;
        if let Some(&[x, count]) = operands(index, Op::Binary(Binary::Shl))
            && let Some(count @ ..=3) = self.function.constant(count)
        {
            (index, scale) = (x, 1 << count);
        }
        let narrow =
            |op| operands(index, Op::Convert(op)).map(|args| args[0]).filter(|&x| self.function[x].ty == Type::B32);
        let indices = match (narrow(Convert::SignExtend), narrow(Convert::ZeroExtend)) {
            (Some(signed), _) => self.parts(signed),
            (_, Some(small)) if self.shapes.known.get(small).max <= i32::MAX as u64 => self.parts(small),
            // An unsigned index is a signed one from the middle of its range.
            (_, Some(unsigned)) => {
                start = w.with("add", start, u64::from(scale) << 31);
                self.parts(unsigned).into_iter().map(|part| w.with("xor", part, 1 << 31)).collect()
            }
            _ => self.parts(index),
        };
        Scattered { base: self.pointer(space, start), scale, indices }
    }
}
