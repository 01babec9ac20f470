//! Types and operations. Pure operations are total: no operand makes one trap or gives an undefined result.

use crate::{Product, Stage};

/// The width of a value. Bits carry no meaning of their own: [`Binary::FAdd`] reads a `B32` as an `f32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    Void,
    Bool,
    B16,
    B32,
    B64,
    /// Two or more `B32` that one operation gives. Only [`Op::Extract`] may use it.
    Words(u8),
}

impl Type {
    #[inline(always)]
    pub const fn bits(self) -> u32 {
        match self {
            Type::Void => 0,
            Type::Bool => 1,
            Type::B16 => 16,
            Type::B32 => 32,
            Type::B64 => 64,
            Type::Words(count) => 32 * count as u32,
        }
    }

    /// The value with every bit set.
    #[inline(always)]
    pub const fn ones(self) -> u64 {
        if self.bits() >= 64 { u64::MAX } else { (1 << self.bits()) - 1 }
    }

    #[inline(always)]
    pub const fn sign_bit(self) -> u64 {
        self.ones() - (self.ones() >> 1)
    }

    /// Reads `bits` as a signed number of this width.
    #[inline(always)]
    pub const fn signed(self, bits: u64) -> i64 {
        let spare = 64 - self.bits();
        ((bits << spare) as i64) >> spare
    }

    #[inline(always)]
    pub const fn halved(self) -> Type {
        if matches!(self, Type::B64) { Type::B32 } else { Type::B16 }
    }

    #[inline(always)]
    pub const fn doubled(self) -> Type {
        if matches!(self, Type::B16) { Type::B32 } else { Type::B64 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// Zero-extended bits.
    Const(u64),
    /// Whatever a register held before the kernel started. Engines give zero; passes may pick any value.
    Undefined,
    /// One operand for each predecessor of the block, in their order.
    Phi,
    Input(Input),
    /// The `B32` at this offset, a multiple of 4, in the argument block. Zero past its end.
    Argument(u32),

    Unary(Unary),
    /// Both operands have the type of the result.
    Binary(Binary),
    /// `a * b + c`, rounded once.
    Fma,
    /// `[condition, if true, if false]`.
    Select,
    Compare(IntCondition),
    FCompare(FloatCondition),
    /// From the operand's type to the result's.
    Convert(Convert),
    /// `[low, high]` joined to a value twice as wide.
    Pack,
    /// The upper half of a `B32` or `B64`. [`Convert::Truncate`] gives the lower.
    High,
    /// One of the [`Type::Words`].
    Extract(u8),
    Compound(Compound),

    /// `[Bool]`: a uniform integer as wide as the wave, with a bit for each lane.
    Ballot,
    /// `[uniform integer as wide as the wave]`: each lane's own bit.
    LaneBit,
    /// `[Bool]`: whether it holds in some lane.
    Any,
    /// `[B32, uniform lane]`: that lane's entry. The lane counts modulo the wave size.
    ReadLane,
    /// `[mask, B32]`: the entry of the first lane in the mask, or any value if it is empty.
    ReadFirst,
    /// `[B32, lane]`: each lane reads the entry of the lane it names, modulo the wave size.
    Shuffle,
    /// On `B32` operands, giving `Words`.
    Matrix(Product, Stage),

    /// `[mask, address]`: a zero-extended `B32` for up to 4 bytes, else `Words`. Lanes outside the mask touch no
    /// memory and get any value.
    Load(Access),
    /// `[mask, address, B32...]`. Where lanes overlap, any one of them wins.
    Store(Access),
    /// `[mask, address, operand]`, and for [`AtomicOp::CompareSwap`] the expected value. Gives the old contents, of
    /// the operand's type. The address is aligned.
    Atomic(Space, AtomicOp),
    /// Orders this wave's earlier accesses before its later ones, as seen from the scope.
    Fence(Scope),
    /// Waits for each wave of the workgroup that has not ended, and is a workgroup fence.
    Barrier,
    /// The wave may be waiting for another: lets others run.
    Yield,
    /// A uniform `B64` that counts at [`crate::launch::CLOCK_HZ`].
    Clock,
    /// `[mask, B64 if any, B32...]`: hands its operands to whoever observes the interpreter, who gives the result:
    /// nothing, a `B32` or `Words`. It is done once if it is `uniform`, which all but its mask must then be.
    Probe {
        number: u32,
        uniform: bool,
    },
}

impl Op {
    /// Whether the result depends on the operands and the wave's identity alone.
    pub const fn is_pure(self) -> bool {
        !self.has_effect() && !matches!(self, Op::Load(_) | Op::Clock | Op::Phi)
    }

    /// Whether it must run even if its result is unused.
    pub const fn has_effect(self) -> bool {
        matches!(self, Op::Store(_) | Op::Atomic(..) | Op::Fence(_) | Op::Barrier | Op::Yield | Op::Probe { .. })
    }

    /// Whether a lane's result depends on another lane's operands.
    pub const fn crosses_lanes(self) -> bool {
        matches!(self, Op::Ballot | Op::Any | Op::ReadLane | Op::ReadFirst | Op::Shuffle | Op::Matrix(..))
    }

    /// Whether other waves may run before this one goes on.
    pub const fn suspends(self) -> bool {
        matches!(self, Op::Barrier | Op::Yield)
    }

    /// The memory it touches. Such an operation's first operands are its mask and its address.
    pub const fn space(self) -> Option<Space> {
        match self {
            Op::Load(access) | Op::Store(access) => Some(access.space),
            Op::Atomic(space, _) => Some(space),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Dimension {
    X,
    Y,
    Z,
}

impl Dimension {
    pub const ALL: [Dimension; 3] = [Dimension::X, Dimension::Y, Dimension::Z];
}

/// What a wave knows of itself and its launch. [`crate::launch::Dispatch`] has the fields of the same names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Input {
    /// The lane's number in its wave.
    Lane,
    /// The wave's number in its workgroup. Work-item `wave * size + lane` counts along x, then y, then z.
    Wave,
    /// Whether the lane holds a work-item: the last wave of a workgroup may be partial.
    Live,
    /// The work-item's place in its workgroup, below 1024 even in lanes that are not live.
    LocalId(Dimension),
    GroupId(Dimension),
    /// Work-items per workgroup.
    GroupSize(Dimension),
    ArgumentAddress,
    PacketAddress,
    QueueAddress,
    /// Where address 0 of the code object lies in device memory.
    ImageBase,
    DispatchId,
    LdsBytes,
    ScratchBytes,
}

impl Input {
    pub const fn ty(self) -> Type {
        match self {
            Input::Live => Type::Bool,
            Input::ArgumentAddress
            | Input::PacketAddress
            | Input::QueueAddress
            | Input::ImageBase
            | Input::DispatchId => Type::B64,
            _ => Type::B32,
        }
    }

    pub const fn is_uniform(self) -> bool {
        !matches!(self, Input::Lane | Input::Live | Input::LocalId(_))
    }
}

/// Floats follow IEEE 754, rounding to nearest even and keeping denormals. A NaN result is quiet, with any payload
/// and sign. Only `Not` applies to `Bool`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unary {
    Not,
    CountOnes,
    /// The type's width for zero.
    LeadingZeros,
    /// The type's width for zero.
    TrailingZeros,
    ReverseBits,
    /// Flips the sign bit, of a NaN too.
    FNeg,
    /// Clears the sign bit, of a NaN too.
    FAbs,
    Sqrt,
    Floor,
    Ceil,
    Trunc,
    RoundEven,
}

/// Integers wrap, and shift counts are taken modulo the width. Only `And`, `Or` and `Xor` apply to `Bool`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    /// `B32` only.
    MulHighU,
    /// `B32` only.
    MulHighS,
    And,
    Or,
    Xor,
    Shl,
    ShrU,
    ShrS,
    MinU,
    MinS,
    MaxU,
    MaxS,
    FAdd,
    FSub,
    FMul,
    FDiv,
    /// A number beats any NaN, and -0 is below +0.
    FMin,
    /// A number beats any NaN, and +0 is above -0.
    FMax,
}

impl Binary {
    pub const fn commutes(self) -> bool {
        !matches!(self, Binary::Sub | Binary::Shl | Binary::ShrU | Binary::ShrS | Binary::FSub | Binary::FDiv)
    }
}

/// Greater-than is less-than with the operands swapped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum IntCondition {
    Eq,
    Ne,
    LtU,
    LeU,
    LtS,
    LeS,
}

/// The set of outcomes for which a comparison holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FloatCondition(pub u8);

impl FloatCondition {
    pub const LESS: Self = Self(1);
    pub const EQUAL: Self = Self(2);
    pub const GREATER: Self = Self(4);
    pub const UNORDERED: Self = Self(8);

    pub const fn or(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub const fn negated(self) -> Self {
        Self(self.0 ^ 15)
    }

    #[inline(always)]
    pub const fn includes(self, outcome: Self) -> bool {
        self.0 & outcome.0 != 0
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Convert {
    /// To a wider integer, also from `Bool`.
    ZeroExtend,
    /// To a wider integer, also from `Bool`.
    SignExtend,
    /// To a narrower integer, never to `Bool`.
    Truncate,
    /// One step wider or narrower: `B16` and `B64` meet only through `B32`.
    Float,
    /// From a `B32` integer to a `B32` or `B64` float.
    SignedToFloat,
    /// From a `B32` integer to a `B32` or `B64` float.
    UnsignedToFloat,
    /// From a `B32` or `B64` float to a `B32` integer: toward zero, saturating, and 0 for NaN.
    FloatToSigned,
    /// From a `B32` or `B64` float to a `B32` integer: toward zero, saturating, and 0 for NaN.
    FloatToUnsigned,
}

/// Operations that stand for a sequence of the others, kept whole so that a pass can recognise them or a back end
/// can use an instruction of its own. The interpreter and the CPU see only their expansions.
///
/// The approximations are within 1 ULP. On `B32` they read denormal operands as zero and flush denormal results, as
/// the hardware does in every mode.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Compound {
    /// `[a, b, Bool]` on `B32`: `a + b + carry`.
    AddWithCarry,
    /// The `Bool` carry out of [`Compound::AddWithCarry`] of the same operands.
    CarryOut,
    /// `[a, b, Bool]` on `B32`: `a - b - borrow`.
    SubWithBorrow,
    /// The `Bool` borrow out of [`Compound::SubWithBorrow`] of the same operands.
    BorrowOut,
    /// `[a, b, c]` on `B32`: `c` plus the four products of the signed bytes of `a` and `b`, wrapping.
    DotSigned,
    /// The same, of unsigned bytes.
    DotUnsigned,
    /// Approximates `1 / x`, on `B32` or `B64`.
    Reciprocal,
    /// Approximates `1 / sqrt(x)`, on `B32` or `B64`.
    ReciprocalRoot,
    /// Approximates `sqrt(x)`, on `B32`.
    Root,
    /// Approximates `2^x`, on `B32`.
    Exp2,
    /// Approximates `log2(x)`, on `B32`.
    Log2,
    /// Approximates `sin(2 pi x)`, on `B32`, keeping denormals.
    SinTurns,
    /// Approximates `cos(2 pi x)`, on `B32`, keeping denormals.
    CosTurns,
    /// `[x, B32 mask]`: the `Bool` bit of the mask for the kind of float that `x` is. From bit 0: signalling NaN, quiet
    /// NaN, then from minus infinity through normal, denormal and zero, and back up to infinity.
    Class,
    /// `[x, signed B32 n]`: `x * 2^n`, rounded once, on `B32` or `B64`.
    Ldexp,
    /// `[x, denominator, numerator]`, where `x` is one of the other two: `x`, scaled so that the Newton steps of a
    /// division meet no denormal. On `B32` or `B64`, as are the other steps of division.
    DivScale,
    /// `[x, denominator, numerator]`: the `Bool` that says that [`Compound::DivScale`] changed the quotient.
    DivScaleFlag,
    /// `[a, b, c, Bool]`: `a * b + c`, with the scaling undone where the flag holds, rounded once.
    DivFmas,
    /// `[quotient, denominator, numerator]`: the quotient with its sign and special cases set right. Also on `B16`.
    DivFixup,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Space {
    /// The device's address space.
    Global,
    /// The workgroup's memory. Where a word of an access reaches past [`Input::LdsBytes`], it loads zero and is not
    /// stored. Its first contents are unspecified.
    Lds,
    /// The lane's own memory, of [`Input::ScratchBytes`]. An access past that gives any value, and harms nothing but
    /// this workgroup's scratch.
    Scratch,
}

impl Space {
    pub const fn address_type(self) -> Type {
        if matches!(self, Space::Global) { Type::B64 } else { Type::B32 }
    }
}

/// A load or store. Its address may have any alignment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    pub space: Space,
    /// 1, 2, or a multiple of 4 up to 64.
    pub bytes: u8,
    /// Other workgroups or the host may use the location meanwhile. The access then really happens each time, and
    /// in one piece if it is aligned to its size, of up to 16 bytes.
    pub coherent: bool,
}

impl Access {
    pub const WIDEST_PIECE: u32 = 16;

    pub const fn new(space: Space, bytes: u8) -> Self {
        Self { space, bytes, coherent: false }
    }

    /// Whether a store must happen in one piece if it is aligned. Before gfx942 nothing marks an atomic store, and
    /// look-back scans publish a flag and a value with one.
    pub const fn is_stored_whole(self) -> bool {
        self.coherent || (matches!(self.space, Space::Global) && matches!(self.bytes, 8 | 16))
    }

    /// The size of the largest equal pieces that it can be made in.
    pub fn natural_alignment(self) -> u32 {
        (1 << self.bytes.trailing_zeros()).min(Self::WIDEST_PIECE)
    }

    pub const fn words(self) -> usize {
        (self.bytes as usize).div_ceil(4)
    }

    pub const fn loaded_type(self) -> Type {
        if self.bytes <= 4 { Type::B32 } else { Type::Words(self.bytes / 4) }
    }
}

/// On `B32` or `B64`. [`crate::eval::atomic`] gives the value that each one stores.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AtomicOp {
    Swap,
    CompareSwap,
    /// Stores `old op operand`: `Add`, `Sub`, `And`, `Or`, `Xor`, a minimum or maximum, or `FAdd`.
    Binary(Binary),
    /// Counts up, and wraps to 0 past the operand.
    Increment,
    /// Counts down, and wraps to the operand at 0 or above it.
    Decrement,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Scope {
    Workgroup,
    Device,
    System,
}
