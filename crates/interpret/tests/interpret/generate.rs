//! Random kernels: every operation on every mix of uniform and varying operands, in a graph with arbitrary edges.

use anyhip_ir::{
    Access, AtomicOp, Binary, Build, Builder, Convert, Dimension, FloatCondition, Function, Input, IntCondition, Op,
    Space, Terminator, Type, Unary, Value, Variable, Variables, WaveSize, launch::Dispatch,
};
use fastrand::Rng;

const TYPES: [Type; 4] = [Type::Bool, Type::B16, Type::B32, Type::B64];
/// Of each type. The first few are uniform.
const VARIABLES: u32 = 6;
const UNIFORM_VARIABLES: u32 = 3;
const FUEL: Variable = Variable(TYPES.len() as u32 * VARIABLES);
const MAX_ITEMS: u32 = 192;
const SCRATCH_BYTES: u32 = 192;
/// Kernels work in this much global memory, and then store their variables after it.
const PLAYGROUND_BYTES: u32 = 8192;
pub const MEMORY_BYTES: u32 = PLAYGROUND_BYTES + FUEL.0 * MAX_ITEMS * 8;

struct Generator {
    b: Builder,
    variables: Variables,
    rng: std::cell::RefCell<Rng>,
}

pub fn kernel(seed: u64) -> (Function, Dispatch) {
    let mut rng = Rng::with_seed(seed);
    let wave = if rng.bool() { WaveSize::W32 } else { WaveSize::W64 };
    let dispatch = Dispatch {
        first_group: [3, 4, 5],
        group_count: [1; 3],
        group_size: [rng.u32(1..=16), rng.u32(1..=4), rng.u32(1..=3)],
        lds_bytes: 1024,
        scratch_bytes: SCRATCH_BYTES,
        ..Dispatch::default()
    };
    let b = Builder::new(Function::new("random", wave, 8));
    (Generator { b, variables: Variables::default(), rng: rng.into() }.function(), dispatch)
}

impl Generator {
    fn below(&self, end: u32) -> u32 {
        self.rng.borrow_mut().u32(..end)
    }

    fn pick<T: Copy>(&self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u32) as usize]
    }

    fn variable(&self, ty: Type, uniform: bool) -> Variable {
        let first = TYPES.iter().position(|&other| other == ty).unwrap() as u32 * VARIABLES;
        Variable(first + self.below(if uniform { UNIFORM_VARIABLES } else { VARIABLES }))
    }

    fn constant(&self, ty: Type) -> Value {
        let (small, any) = (self.below(70).into(), self.rng.borrow_mut().u64(..));
        self.b.constant(ty, self.pick(&[small, any, any, ty.ones(), ty.sign_bit()]))
    }

    fn value(&self, ty: Type, uniform: bool) -> Value {
        if self.below(6) == 0 {
            self.constant(ty)
        } else {
            self.variables.read(&self.b, self.variable(ty, uniform), ty)
        }
    }

    fn function(self) -> Function {
        let b = &self.b;
        let all = || (0..FUEL.0).map(|number| (Variable(number), TYPES[(number / VARIABLES) as usize]));
        for (variable, ty) in all() {
            let seed = if variable.0 % VARIABLES < UNIFORM_VARIABLES { b.input(Input::Wave) } else { self.item() };
            let bits = b.mul(b.zero_extend(Type::B64, b.add(seed, b.u32(7))), b.u64(self.rng.borrow_mut().u64(..)));
            let value = if ty == Type::Bool { b.lt_s(bits, b.u64(0)) } else { b.truncate(ty, bits) };
            self.variables.write(b, variable, value);
        }
        self.variables.write(b, FUEL, b.u32(25));
        for offset in (0..SCRATCH_BYTES).step_by(64) {
            b.store(Access::new(Space::Scratch, 64), b.bool(true), b.u32(offset), &[self.item(); 16]);
        }

        let (blocks, end): (Vec<_>, _) = ((0..=self.below(6)).map(|_| b.new_block()).collect(), b.new_block());
        let branch = |condition, then, otherwise| b.terminate(Terminator::Branch { condition, then, otherwise });
        branch(self.value(Type::Bool, true), self.pick(&blocks), self.pick(&blocks));
        for &block in &blocks {
            b.switch_to(block);
            (0..self.below(20)).for_each(|_| self.statement());
            let (fuel, onward) = (b.sub(self.variables.read(b, FUEL, Type::B32), b.u32(1)), b.new_block());
            self.variables.write(b, FUEL, fuel);
            branch(b.eq(fuel, b.u32(0)), end, onward);
            b.switch_to(onward);
            let (uniform, vote) = (self.value(Type::Bool, true), b.any(self.value(Type::Bool, false)));
            branch(self.pick(&[uniform, vote, b.not(vote)]), self.pick(&blocks), self.pick(&blocks));
        }

        b.switch_to(end);
        for (variable, ty) in all() {
            let value = b.zero_extend(Type::B64, self.variables.read(b, variable, ty));
            let offset = b.add(b.mul(self.item(), b.u32(8)), b.u32(PLAYGROUND_BYTES + variable.0 * MAX_ITEMS * 8));
            b.store(
                Access::new(Space::Global, 8),
                b.input(Input::Live),
                self.global(offset),
                &[b.low(value), b.high(value)],
            );
        }
        self.variables.finish(self.b)
    }

    fn item(&self) -> Value {
        let (b, lanes) = (&self.b, self.b.function().wave.lanes());
        b.add(b.mul(b.input(Input::Wave), b.u32(lanes)), b.input(Input::Lane))
    }

    fn global(&self, offset: Value) -> Value {
        let b = &self.b;
        let base = b.pack(b.push(Op::Argument(0), Type::B32, &[]), b.push(Op::Argument(4), Type::B32, &[]));
        match self.below(3) {
            0 => b.add(base, b.zero_extend(Type::B64, offset)),
            1 => b.add(b.add(b.sign_extend(Type::B64, b.sub(offset, b.u32(64))), base), b.u64(64)),
            _ => b.sub(b.sub(base, b.not(b.zero_extend(Type::B64, offset))), b.u64(1)),
        }
    }

    fn statement(&self) {
        let (ty, uniform) = (self.pick(&TYPES), self.below(3) == 0);
        match self.below(10) {
            0 => self.store(),
            // Swaps make cycles of phis.
            1 => {
                let pair = [self.variable(ty, uniform), self.variable(ty, uniform)];
                let uniform = |variable: Variable| variable.0 % VARIABLES < UNIFORM_VARIABLES;
                let [x, y] = pair.map(|variable| self.variables.read(&self.b, variable, ty));
                if uniform(pair[0]) == uniform(pair[1]) {
                    pair.into_iter().zip([y, x]).for_each(|(to, value)| self.variables.write(&self.b, to, value));
                }
            }
            _ => {
                let varying = Variable(self.variable(ty, true).0 + UNIFORM_VARIABLES);
                let variable = if uniform { self.variable(ty, true) } else { varying };
                let value = if ty == Type::Bool { self.boolean(uniform) } else { self.number(ty, uniform) };
                self.variables.write(&self.b, variable, value);
            }
        }
    }

    fn boolean(&self, uniform: bool) -> Value {
        use IntCondition::*;
        let (b, ty) = (&self.b, self.pick(&TYPES[1..]));
        let (flag, number) = (|| self.value(Type::Bool, uniform), || self.value(ty, uniform));
        let mask_type = b.function().wave.mask_type();
        match self.below(8) {
            0 => b.not(flag()),
            1 => b.binary(self.pick(&[Binary::And, Binary::Or, Binary::Xor]), flag(), flag()),
            2 => b.select(flag(), flag(), flag()),
            3 => b.any(self.value(Type::Bool, false)),
            4 if !uniform => b.lane_bit(self.value(mask_type, true)),
            4 | 5 => b.fcompare(FloatCondition(self.below(16) as u8), number(), number()),
            _ => b.compare(self.pick(&[Eq, Ne, LtU, LeU, LtS, LeS]), number(), number()),
        }
    }

    /// The IR leaves a NaN's payload open.
    fn without_nan(&self, x: Value) -> Value {
        self.b.select(self.b.fcompare(FloatCondition::UNORDERED, x, x), self.b.like(x, 1), x)
    }

    fn number(&self, ty: Type, uniform: bool) -> Value {
        use {Binary::*, Convert::*, Type::*, Unary::*};
        let b = &self.b;
        let of = |ty| self.value(ty, uniform);
        let x = || of(ty);
        match (self.below(14), ty) {
            (0, _) => b.unary(self.pick(&[Not, CountOnes, LeadingZeros, TrailingZeros, ReverseBits, FNeg, FAbs]), x()),
            (1, _) => self.without_nan(b.unary(self.pick(&[Sqrt, Floor, Ceil, Trunc, RoundEven]), x())),
            (2, _) => self.without_nan(b.binary(self.pick(&[FAdd, FSub, FMul, FDiv, FMin, FMax]), x(), x())),
            (3, _) => self.without_nan(b.fma(x(), x(), x())),
            (4, _) => b.select(of(Bool), x(), x()),
            (5, _) => match of(self.pick(&TYPES)) {
                from if b.ty(from).bits() > ty.bits() => b.truncate(ty, from),
                from => self.pick(&[b.zero_extend(ty, from), b.sign_extend(ty, from)]),
            },
            (6, B32) => self.without_nan(b.resize_float(ty, of(self.pick(&[B16, B64])))),
            (6, _) => self.without_nan(b.resize_float(ty, of(B32))),
            (7, B32) if self.below(2) == 0 => {
                b.convert(self.pick(&[FloatToSigned, FloatToUnsigned]), ty, of(self.pick(&[B32, B64])))
            }
            (7, B32 | B64) => b.convert(self.pick(&[SignedToFloat, UnsignedToFloat]), ty, of(B32)),
            (8, B32 | B64) => b.pack(of(ty.halved()), of(ty.halved())),
            (9, B16 | B32) => b.high(of(ty.doubled())),
            (9, B64) if !uniform => self.atomic(ty),
            (10, B32) => self.cross_lane(uniform),
            (10, B64) => b.zero_extend(ty, b.ballot(self.value(Bool, false))),
            (11, B32) if !uniform && self.below(3) == 0 => self.atomic(ty),
            (11, B32) => self.load(uniform),
            (12, B32) => b.binary(self.pick(&[MulHighU, MulHighS]), x(), x()),
            _ => b.binary(self.pick(&[Add, Sub, Mul, And, Or, Xor, Shl, ShrU, ShrS, MinU, MinS, MaxU, MaxS]), x(), x()),
        }
    }

    fn cross_lane(&self, uniform: bool) -> Value {
        let (b, x, axis) = (&self.b, self.value(Type::B32, false), self.pick(&Dimension::ALL));
        match self.below(if uniform { 3 } else { 5 }) {
            0 => b.read_lane(x, self.value(Type::B32, true)),
            1 => b.read_first(self.value(Type::Bool, false), x),
            2 => b.input(self.pick(&[Input::GroupId(axis), Input::GroupSize(axis), Input::LdsBytes])),
            3 => b.select(b.input(Input::Live), b.input(Input::LocalId(axis)), x),
            _ => b.shuffle(x, self.value(Type::B32, false)),
        }
    }

    fn mask(&self, uniform: bool) -> Value {
        self.pick(&[self.b.bool(true), self.value(Type::Bool, uniform)])
    }

    /// Scattered, consecutive or uniform. In LDS it may be past the end.
    fn address(&self, space: Space, bytes: u8, alignment: u32, uniform: bool) -> Value {
        let b = &self.b;
        let scattered = |uniform| {
            let reach = if space == Space::Scratch { 64 } else { 1024 };
            b.add(b.and(self.value(Type::B32, uniform), b.u32(reach - alignment)), b.u32(8 * self.below(8)))
        };
        let consecutive = b.add(b.mul(b.input(Input::Lane), b.u32(bytes.into())), scattered(true));
        let offset =
            if uniform || space == Space::Scratch || self.below(2) == 0 { scattered(uniform) } else { consecutive };
        let same_by_chance = b.or(b.and(b.input(Input::Lane), b.u32(0)), scattered(true));
        let offset = if !uniform && self.below(5) == 0 { same_by_chance } else { offset };
        let wrapping = b.add(b.sub(offset, b.u32(300)), b.u32(300));
        if space == Space::Global { self.global(offset) } else { self.pick(&[offset, wrapping]) }
    }

    fn access(&self, uniform: bool) -> Access {
        let space = self.pick(&[Space::Global, Space::Lds, Space::Scratch][..if uniform { 2 } else { 3 }]);
        Access { space, bytes: self.pick(&[1, 2, 4, 4, 8, 12, 16, 20, 64]), coherent: self.below(4) == 0 }
    }

    fn load(&self, uniform: bool) -> Value {
        let (access, mask) = (self.access(uniform), self.mask(uniform));
        let words = self.b.load(access, mask, self.address(access.space, access.bytes, self.pick(&[1, 4]), uniform));
        self.b.select(mask, self.b.add(self.pick(&words), self.pick(&words)), self.b.u32(0))
    }

    /// Where lanes overlap, the IR lets any win. The model and the interpreter agree as long as one step does the store.
    fn store(&self) {
        let access = self.access(false);
        let access = Access { bytes: access.bytes.min(16), ..access };
        let words: Vec<_> = (0..access.words()).map(|_| self.value(Type::B32, false)).collect();
        self.b.store(
            access,
            self.mask(false),
            self.address(access.space, access.bytes, self.pick(&[1, 4]), false),
            &words,
        );
    }

    fn atomic(&self, ty: Type) -> Value {
        use {AtomicOp::*, anyhip_ir::Binary::*};
        let (space, mask, bytes) = (self.access(false).space, self.mask(false), ty.bits() / 8);
        let op =
            self.pick(&[Swap, CompareSwap, Increment, Decrement, Binary(Add), Binary(Xor), Binary(MinS), Binary(MaxU)]);
        let operands = [self.value(ty, false), self.value(ty, false)];
        let address = self.address(space, bytes as u8, bytes, false);
        let old = self.b.atomic(space, op, mask, address, &operands[..if op == CompareSwap { 2 } else { 1 }]);
        self.b.select(mask, old, operands[0])
    }
}
