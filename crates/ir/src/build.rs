//! Appending instructions to a function, and rewriting one function into another.

use std::cell::{Cell, Ref, RefCell, RefMut};

use cranelift_entity::SecondaryMap;

use crate::{
    Access, AtomicOp, Binary, Block, BlockData, Compound, Convert, FloatCondition, Function, Input, Inst, IntCondition,
    Op, Space, Terminator, Type, Unary, Value, analysis, eval,
};

macro_rules! shorthands {
    (unary: $($unary:ident $u:ident),*; binary: $($binary:ident $b:ident),*; convert: $($convert:ident $c:ident),*;) => {
        $(fn $unary(&self, x: Value) -> Value { self.unary(Unary::$u, x) })*
        $(fn $binary(&self, x: Value, y: Value) -> Value { self.binary(Binary::$b, x, y) })*
        $(fn $convert(&self, ty: Type, x: Value) -> Value {
            if self.ty(x) == ty { x } else { self.convert(Convert::$c, ty, x) }
        })*
    };
}

/// Something that instructions can be added to. Its methods take `&self`, so that calls nest.
pub trait Build {
    /// Gives a value equal to that instruction's, which need not be a new one.
    fn push(&self, op: Op, ty: Type, args: &[Value]) -> Value;

    /// The function so far. Drop it before the next `push`.
    fn function(&self) -> Ref<'_, Function>;

    fn ty(&self, value: Value) -> Type {
        self.function()[value].ty
    }

    fn constant_of(&self, value: Value) -> Option<u64> {
        self.function().constant(value)
    }

    /// Keeps the bits that fit the type.
    fn constant(&self, ty: Type, bits: u64) -> Value {
        self.push(Op::Const(bits & ty.ones()), ty, &[])
    }

    /// A constant of the same type as `other`.
    fn like(&self, other: Value, bits: u64) -> Value {
        self.constant(self.ty(other), bits)
    }

    fn bool(&self, value: bool) -> Value {
        self.constant(Type::Bool, value.into())
    }

    fn u32(&self, value: u32) -> Value {
        self.constant(Type::B32, value.into())
    }

    fn u64(&self, value: u64) -> Value {
        self.constant(Type::B64, value)
    }

    /// The nearest float of that width.
    fn float(&self, ty: Type, value: f64) -> Value {
        self.constant(ty, eval::float_bits(ty, value))
    }

    fn undefined(&self, ty: Type) -> Value {
        self.push(Op::Undefined, ty, &[])
    }

    fn input(&self, input: Input) -> Value {
        self.push(Op::Input(input), input.ty(), &[])
    }

    fn unary(&self, op: Unary, x: Value) -> Value {
        self.push(Op::Unary(op), self.ty(x), &[x])
    }

    fn binary(&self, op: Binary, x: Value, y: Value) -> Value {
        self.push(Op::Binary(op), self.ty(x), &[x, y])
    }

    fn convert(&self, op: Convert, ty: Type, x: Value) -> Value {
        self.push(Op::Convert(op), ty, &[x])
    }

    // The conversions here leave a value that already has the type as it is.
    shorthands! {
        unary: not Not, fneg FNeg, fabs FAbs;
        binary: add Add, sub Sub, mul Mul, and And, or Or, xor Xor, shl Shl, shr_u ShrU, shr_s ShrS, min_u MinU,
            min_s MinS, max_u MaxU, max_s MaxS, fadd FAdd, fsub FSub, fmul FMul, fdiv FDiv, fmin FMin, fmax FMax;
        convert: zero_extend ZeroExtend, sign_extend SignExtend, truncate Truncate, resize_float Float;
    }

    fn fma(&self, x: Value, y: Value, z: Value) -> Value {
        self.push(Op::Fma, self.ty(x), &[x, y, z])
    }

    fn select(&self, condition: Value, then: Value, otherwise: Value) -> Value {
        self.push(Op::Select, self.ty(then), &[condition, then, otherwise])
    }

    fn compare(&self, condition: IntCondition, x: Value, y: Value) -> Value {
        self.push(Op::Compare(condition), Type::Bool, &[x, y])
    }

    fn eq(&self, x: Value, y: Value) -> Value {
        self.compare(IntCondition::Eq, x, y)
    }

    fn ne(&self, x: Value, y: Value) -> Value {
        self.compare(IntCondition::Ne, x, y)
    }

    fn lt_u(&self, x: Value, y: Value) -> Value {
        self.compare(IntCondition::LtU, x, y)
    }

    fn lt_s(&self, x: Value, y: Value) -> Value {
        self.compare(IntCondition::LtS, x, y)
    }

    fn fcompare(&self, condition: FloatCondition, x: Value, y: Value) -> Value {
        self.push(Op::FCompare(condition), Type::Bool, &[x, y])
    }

    fn pack(&self, low: Value, high: Value) -> Value {
        self.push(Op::Pack, self.ty(low).doubled(), &[low, high])
    }

    fn low(&self, x: Value) -> Value {
        self.truncate(self.ty(x).halved(), x)
    }

    fn high(&self, x: Value) -> Value {
        self.push(Op::High, self.ty(x).halved(), &[x])
    }

    fn compound(&self, op: Compound, args: &[Value]) -> Value {
        let flag = matches!(op, Compound::CarryOut | Compound::BorrowOut | Compound::DivScaleFlag | Compound::Class);
        self.push(Op::Compound(op), if flag { Type::Bool } else { self.ty(args[0]) }, args)
    }

    fn ballot(&self, x: Value) -> Value {
        let ty = self.function().wave.mask_type();
        self.push(Op::Ballot, ty, &[x])
    }

    fn lane_bit(&self, mask: Value) -> Value {
        self.push(Op::LaneBit, Type::Bool, &[mask])
    }

    fn any(&self, x: Value) -> Value {
        self.push(Op::Any, Type::Bool, &[x])
    }

    fn read_lane(&self, x: Value, lane: Value) -> Value {
        self.push(Op::ReadLane, Type::B32, &[x, lane])
    }

    /// The entry of the first lane in the mask, or of lane 0 if it is empty.
    fn read_first(&self, mask: Value, x: Value) -> Value {
        self.select(self.any(mask), self.push(Op::ReadFirst, Type::B32, &[mask, x]), self.read_lane(x, self.u32(0)))
    }

    fn shuffle(&self, x: Value, lane: Value) -> Value {
        self.push(Op::Shuffle, Type::B32, &[x, lane])
    }

    /// `old`, with `x` in one lane. Passes follow spilled registers through this form.
    fn write_lane(&self, old: Value, lane: Value, x: Value) -> Value {
        self.select(self.eq(self.input(Input::Lane), lane), x, old)
    }

    /// Gives each word that was loaded.
    fn load(&self, access: Access, mask: Value, address: Value) -> Vec<Value> {
        let loaded = self.push(Op::Load(access), access.loaded_type(), &[mask, address]);
        match access.loaded_type() {
            Type::Words(count) => (0..count).map(|word| self.push(Op::Extract(word), Type::B32, &[loaded])).collect(),
            _ => vec![loaded],
        }
    }

    fn store(&self, access: Access, mask: Value, address: Value, words: &[Value]) {
        self.push(Op::Store(access), Type::Void, &[&[mask, address], words].concat());
    }

    fn atomic(&self, space: Space, op: AtomicOp, mask: Value, address: Value, operands: &[Value]) -> Value {
        self.push(Op::Atomic(space, op), self.ty(operands[0]), &[&[mask, address], operands].concat())
    }

    /// An operation with no operands and no result.
    fn effect(&self, op: Op) {
        self.push(op, Type::Void, &[]);
    }
}

/// Appends instructions as they are given, except that operations on constants are worked out.
pub struct Builder {
    function: RefCell<Function>,
    block: Cell<Block>,
    origin: Cell<u32>,
}

impl Builder {
    /// Starts at the end of the entry block.
    pub fn new(function: Function) -> Self {
        Self { function: RefCell::new(function), block: Cell::new(Function::ENTRY), origin: Cell::new(0) }
    }

    pub fn finish(self) -> Function {
        self.function.into_inner()
    }

    pub fn function_mut(&self) -> RefMut<'_, Function> {
        self.function.borrow_mut()
    }

    pub fn new_block(&self) -> Block {
        self.function_mut().blocks.push(BlockData::default())
    }

    pub fn block(&self) -> Block {
        self.block.get()
    }

    /// Goes on at the end of that block, before its terminator if it has one.
    pub fn switch_to(&self, block: Block) {
        self.block.set(block);
    }

    pub fn set_origin(&self, address: u32) {
        self.origin.set(address);
    }

    /// Ends the current block, once, and makes it a predecessor of its targets.
    pub fn terminate(&self, terminator: Terminator) {
        let terminator = match terminator {
            Terminator::Branch { then, otherwise, .. } if then == otherwise => Terminator::Jump(then),
            other => other,
        };
        let mut function = self.function_mut();
        function[self.block()].terminator = terminator;
        terminator.successors().for_each(|target| function[target].predecessors.push(self.block()));
    }

    /// A phi whose operands are set later.
    pub fn phi(&self, block: Block, ty: Type) -> Value {
        let value = self.create(Op::Phi, ty, &[]);
        self.function_mut()[block].phis.push(value);
        value
    }

    /// Adds exactly this instruction at the end of a block.
    pub fn append(&self, block: Block, op: Op, ty: Type, args: &[Value]) -> Value {
        let value = self.create(op, ty, args);
        self.function_mut()[block].body.push(value);
        value
    }

    /// Adds an instruction with no operands before all others.
    pub(crate) fn prepend(&self, op: Op, ty: Type) -> Value {
        let value = self.create(op, ty, &[]);
        self.function_mut()[Function::ENTRY].body.insert(0, value);
        value
    }

    /// Makes an instruction that no block lists yet.
    pub(crate) fn create(&self, op: Op, ty: Type, args: &[Value]) -> Value {
        self.function_mut().insts.push(Inst { op, ty, args: args.into(), origin: self.origin.get() })
    }
}

impl Build for Builder {
    fn push(&self, op: Op, ty: Type, args: &[Value]) -> Value {
        let folded = eval::fold(&self.function(), op, ty, args);
        match folded {
            Some(bits) => self.append(self.block(), Op::Const(bits), ty, &[]),
            None => self.append(self.block(), op, ty, args),
        }
    }

    fn function(&self) -> Ref<'_, Function> {
        self.function.borrow()
    }
}

/// Copies a function block by block. `replace` is given each value that is not a phi, with its operands as they are
/// in the copy, and gives the value that stands for it, or `None` to copy it.
pub fn rewrite(old: &Function, mut replace: impl FnMut(&Builder, Value, &Inst) -> Option<Value>) -> Function {
    let builder = Builder::new(old.outline());
    let order = analysis::reverse_postorder(old);
    let mut map = SecondaryMap::with_default(builder.undefined(Type::Bool));
    for &block in &order {
        builder.switch_to(block);
        for &phi in &old[block].phis {
            builder.set_origin(old[phi].origin);
            map[phi] = builder.phi(block, old[phi].ty);
        }
        for &value in &old[block].body {
            let inst = Inst { args: old[value].args.iter().map(|&arg| map[arg]).collect(), ..old[value] };
            builder.set_origin(inst.origin);
            map[value] = replace(&builder, value, &inst).unwrap_or_else(|| builder.push(inst.op, inst.ty, &inst.args));
        }
    }
    let mut new = builder.finish();
    for (block, data) in &old.blocks {
        new[block].terminator = data.terminator.map_condition(|condition| map[condition]);
    }
    for &phi in order.iter().flat_map(|&block| &old[block].phis) {
        new[map[phi]].args = old[phi].args.iter().map(|&arg| map[arg]).collect();
    }
    new.remove_unreachable();
    new
}
