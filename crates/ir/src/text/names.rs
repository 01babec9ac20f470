//! How types and operations are spelt.

use std::fmt::{self, Display, Formatter};

use crate::{
    Access, AtomicOp, Binary, Compound, Convert, Dimension, Factor, FloatCondition, Input, IntCondition, Layout, Op,
    Product, Scope, Space, Stage, Trap, Type, Unary, WaveSize,
};

pub(super) trait Named: Sized {
    fn name(self) -> &'static str;
    fn named(name: &str) -> Option<Self>;
}

macro_rules! names {
    ($($ty:ident { $($variant:ident $(($axis:ident))? $name:literal),* $(,)? })*) => {$(
        impl Named for $ty {
            fn name(self) -> &'static str {
                match self { $($ty::$variant $((Dimension::$axis))? => $name),* }
            }

            fn named(name: &str) -> Option<Self> {
                match name { $($name => Some($ty::$variant $((Dimension::$axis))?),)* _ => None }
            }
        }
    )*};
}

names! {
    Unary {
        Not "not", CountOnes "count_ones", LeadingZeros "leading_zeros", TrailingZeros "trailing_zeros",
        ReverseBits "reverse_bits", FNeg "fneg", FAbs "fabs", Sqrt "sqrt", Floor "floor", Ceil "ceil", Trunc "ftrunc",
        RoundEven "round_even",
    }
    Binary {
        Add "add", Sub "sub", Mul "mul", MulHighU "mul_high_u", MulHighS "mul_high_s", And "and", Or "or", Xor "xor",
        Shl "shl", ShrU "shr_u", ShrS "shr_s", MinU "min_u", MinS "min_s", MaxU "max_u", MaxS "max_s", FAdd "fadd",
        FSub "fsub", FMul "fmul", FDiv "fdiv", FMin "fmin", FMax "fmax",
    }
    IntCondition { Eq "eq", Ne "ne", LtU "lt_u", LeU "le_u", LtS "lt_s", LeS "le_s" }
    Convert {
        ZeroExtend "zero_extend", SignExtend "sign_extend", Truncate "truncate", Float "resize_float",
        SignedToFloat "signed_to_float", UnsignedToFloat "unsigned_to_float", FloatToSigned "float_to_signed",
        FloatToUnsigned "float_to_unsigned",
    }
    Compound {
        AddWithCarry "add_with_carry", CarryOut "carry_out", SubWithBorrow "sub_with_borrow", BorrowOut "borrow_out",
        Reciprocal "reciprocal", ReciprocalRoot "reciprocal_root", Root "root", Exp2 "exp2", Log2 "log2",
        SinTurns "sin_turns", CosTurns "cos_turns", Ldexp "ldexp", DivScale "div_scale", DivScaleFlag "div_scale_flag",
        DotSigned "dot_signed", DotUnsigned "dot_unsigned", DivFmas "div_fmas", DivFixup "div_fixup",
        Class "class",
    }
    Input {
        Lane "lane", Wave "wave", Live "live",
        LocalId(X) "local_id.x", LocalId(Y) "local_id.y", LocalId(Z) "local_id.z",
        GroupId(X) "group_id.x", GroupId(Y) "group_id.y", GroupId(Z) "group_id.z",
        GroupSize(X) "group_size.x", GroupSize(Y) "group_size.y", GroupSize(Z) "group_size.z",
        ArgumentAddress "argument_address", PacketAddress "packet_address", QueueAddress "queue_address",
        ImageBase "image_base", DispatchId "dispatch_id", LdsBytes "lds_bytes", ScratchBytes "scratch_bytes",
    }
    Factor { I8 "i8", U8 "u8", F16 "f16", BF16 "bf16", F32 "f32", F64 "f64" }
    Layout { Mirrored "mirrored", Adjacent "adjacent", Striped "striped" }
    Stage { Whole "whole", Tile "tile", Tiled "tiled", Untile "untile", Spread "spread" }
    Space { Global "global", Lds "lds", Scratch "scratch" }
    Scope { Workgroup "workgroup", Device "device", System "system" }
    Trap { Abort "abort", BadJump "bad_jump", IllegalInstruction "illegal_instruction" }
    WaveSize { W32 "wave32", W64 "wave64" }
}

/// By the bits of a [`FloatCondition`]. A leading `u` adds "or unordered".
const FLOAT_CONDITIONS: [&str; 16] = [
    "never",
    "lt",
    "eq",
    "le",
    "gt",
    "ne",
    "ge",
    "ordered",
    "unordered",
    "ult",
    "ueq",
    "ule",
    "ugt",
    "une",
    "uge",
    "always",
];

impl Display for Type {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Type::Void => f.write_str("void"),
            Type::Bool => f.write_str("bool"),
            Type::Words(count) => write!(f, "b32x{count}"),
            _ => write!(f, "b{}", self.bits()),
        }
    }
}

pub(super) fn parse_type(name: &str) -> Option<Type> {
    Some(match name {
        "bool" => Type::Bool,
        "b16" => Type::B16,
        "b32" => Type::B32,
        "b64" => Type::B64,
        _ => Type::Words(name.strip_prefix("b32x")?.parse().ok()?),
    })
}

impl Display for Op {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let suffix = |access: Access| if access.coherent { ".coherent" } else { "" };
        let name = match *self {
            Op::Const(bits) => return write!(f, "const.{bits:#x}"),
            Op::Input(input) => return write!(f, "input.{}", input.name()),
            Op::Argument(offset) => return write!(f, "argument.{offset}"),
            Op::Compare(condition) => return write!(f, "cmp.{}", condition.name()),
            Op::FCompare(condition) => return write!(f, "fcmp.{}", FLOAT_CONDITIONS[usize::from(condition.0 & 15)]),
            Op::Extract(word) => return write!(f, "extract.{word}"),
            Op::Load(access) => return write!(f, "load.{}.{}{}", access.space.name(), access.bytes, suffix(access)),
            Op::Store(access) => return write!(f, "store.{}.{}{}", access.space.name(), access.bytes, suffix(access)),
            Op::Atomic(space, op) => return write!(f, "atomic.{}.{}", space.name(), atomic_name(op)),
            Op::Fence(scope) => return write!(f, "fence.{}", scope.name()),
            Op::Matrix(Product { layout, size, depth, groups, blocks, factors }, stage) => {
                let (stage, layout, [a, b]) = (stage.name(), layout.name(), factors.map(Factor::name));
                return write!(f, "matrix.{stage}.{layout}.{size}.{depth}.{groups}.{blocks}.{a}.{b}");
            }
            Op::Probe { number, .. } => return write!(f, "probe.{number}"),
            Op::Unary(op) => op.name(),
            Op::Binary(op) => op.name(),
            Op::Convert(op) => op.name(),
            Op::Compound(op) => op.name(),
            Op::Undefined => "undefined",
            Op::Phi => "phi",
            Op::Fma => "fma",
            Op::Select => "select",
            Op::Pack => "pack",
            Op::High => "high",
            Op::Ballot => "ballot",
            Op::LaneBit => "lane_bit",
            Op::Any => "any",
            Op::ReadLane => "read_lane",
            Op::ReadFirst => "read_first",
            Op::Shuffle => "shuffle",
            Op::Barrier => "barrier",
            Op::Yield => "yield",
            Op::Clock => "clock",
        };
        f.write_str(name)
    }
}

fn atomic_name(op: AtomicOp) -> &'static str {
    match op {
        AtomicOp::Swap => "swap",
        AtomicOp::CompareSwap => "compare_swap",
        AtomicOp::Binary(op) => op.name(),
        AtomicOp::Increment => "increment",
        AtomicOp::Decrement => "decrement",
    }
}

pub(super) fn parse_op(name: &str) -> Option<Op> {
    let Some((head, rest)) = name.split_once('.') else {
        use Op::*;
        let plain = [
            Undefined, Phi, Fma, Select, Pack, High, Ballot, LaneBit, Any, ReadLane, ReadFirst, Shuffle, Barrier,
            Yield, Clock,
        ];
        let families = [
            Named::named(name).map(Unary),
            Named::named(name).map(Binary),
            Named::named(name).map(Convert),
            Named::named(name).map(Compound),
        ];
        return families.into_iter().flatten().next().or_else(|| plain.into_iter().find(|op| op.to_string() == name));
    };
    Some(match head {
        "const" => Op::Const(parse_number(rest)?),
        "input" => Op::Input(Named::named(rest)?),
        "argument" => Op::Argument(rest.parse().ok()?),
        "cmp" => Op::Compare(Named::named(rest)?),
        "fcmp" => Op::FCompare(FloatCondition(FLOAT_CONDITIONS.iter().position(|&name| name == rest)? as u8)),
        "extract" => Op::Extract(rest.parse().ok()?),
        "load" => Op::Load(parse_access(rest)?),
        "store" => Op::Store(parse_access(rest)?),
        "atomic" => {
            let (space, name) = rest.split_once('.')?;
            let own = [AtomicOp::Swap, AtomicOp::CompareSwap, AtomicOp::Increment, AtomicOp::Decrement];
            let op = own.into_iter().find(|&op| atomic_name(op) == name);
            Op::Atomic(Space::named(space)?, op.or_else(|| Binary::named(name).map(AtomicOp::Binary))?)
        }
        "matrix" => parse_matrix(rest)?,
        "fence" => Op::Fence(Named::named(rest)?),
        _ => return None,
    })
}

fn parse_matrix(text: &str) -> Option<Op> {
    let [stage, layout, size, depth, groups, blocks, a, b] = text.split('.').collect::<Vec<_>>()[..] else {
        return None;
    };
    let [size, depth, groups, blocks] = [size, depth, groups, blocks].map(|count| count.parse().ok());
    let (layout, factors) = (Named::named(layout)?, [Named::named(a)?, Named::named(b)?]);
    let product = Product { layout, size: size?, depth: depth?, groups: groups?, blocks: blocks?, factors };
    Some(Op::Matrix(product, Named::named(stage)?))
}

fn parse_access(text: &str) -> Option<Access> {
    let plain = text.strip_suffix(".coherent");
    let (space, bytes) = plain.unwrap_or(text).split_once('.')?;
    Some(Access { space: Space::named(space)?, bytes: bytes.parse().ok()?, coherent: plain.is_some() })
}

pub(super) fn parse_number(text: &str) -> Option<u64> {
    text.strip_prefix("0x").map_or_else(|| text.parse(), |digits| u64::from_str_radix(digits, 16)).ok()
}
