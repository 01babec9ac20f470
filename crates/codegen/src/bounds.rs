//! Spells out the bounds of LDS and the layout of scratch, so that the emitters see plain offsets into a block of
//! memory.

use anyhip_ir::{
    Access, Build, Builder, Function, Input, Inst, Op, Space, Type, Value, analysis::KnownBits, passes::Facts, rewrite,
};
use rustc_hash::FxHashMap;

/// Scratch addresses are clamped to the lane's size, so each lane needs this much more for the widest access.
pub const SCRATCH_PADDING: u32 = 64;

#[derive(Clone, Copy, PartialEq)]
pub enum Threads {
    /// Each has its own block of scratch.
    OnePerLane,
    /// A wave's lanes share a block of scratch, and a load is quickest with no mask.
    OnePerGroup,
}

pub fn place_accesses(function: &Function, facts: &Facts, threads: Threads) -> Function {
    let known = KnownBits::new(function, &facts.arguments);
    let ignores_mask = |value: Value| {
        let reads_lds = matches!(function[value].op, Op::Load(access) if access.space == Space::Lds);
        // Which lanes read a fixed address tells a broadcast from a lane's own word.
        threads == Threads::OnePerGroup && reads_lds && function.constant(function[value].args[1]).is_none()
    };
    let address = |value: Value| match &function[value].args[..2] {
        &[mask, address] if !ignores_mask(value) => known.under(function, mask, address),
        args => known.get(args[1]),
    };
    let is_aligned =
        |value: Value, bytes: u32| known.get(function[value].args[1]).low_zeros() >= bytes.next_power_of_two().ilog2();
    // With the lanes' words side by side, an access at one address is a vector. Only aligned accesses stay in a word.
    let mut in_scratch = function.values().filter(|&value| function[value].op.space() == Some(Space::Scratch));
    let interleaved = threads == Threads::OnePerGroup
        && in_scratch.all(|value| {
            !matches!(function[value].op, Op::Atomic(..)) && is_aligned(value, size(&function[value]).min(4))
        });

    let clamped = |b: &Builder, address| b.min_u(address, b.u32(facts.scratch_bytes));
    let mut split: FxHashMap<Value, Vec<Value>> = FxHashMap::default();
    rewrite(function, |b, value, inst| {
        if let Op::Extract(word) = inst.op {
            return split.get(&function[value].args[0]).map(|words| words[usize::from(word)]);
        }
        let unmasked = ignores_mask(value).then(|| Inst { args: [b.bool(true), inst.args[1]][..].into(), ..*inst });
        let inst = unmasked.as_ref().unwrap_or(inst);
        let words = match inst.op.space()? {
            Space::Global => return None,
            Space::Lds if address(value).max + u64::from(size(inst)) <= facts.least_lds_bytes.into() => {
                moved(b, inst, inst.args[0], inst.args[1])
            }
            // The size is a multiple of the granule, so an aligned access is wholly inside or wholly outside.
            Space::Lds if is_aligned(value, size(inst)) || matches!(inst.op, Op::Atomic(..)) => within_lds(b, inst),
            Space::Lds => word_by_word(b, inst, |word| within_lds(b, word)),
            Space::Scratch if interleaved => word_by_word(b, inst, |word| {
                let (at, lanes) = (clamped(b, word.args[1]), b.u32(function.wave.lanes()));
                let row = b.add(b.mul(b.and(at, b.u32(!3)), lanes), b.and(at, b.u32(3)));
                moved(b, word, word.args[0], b.add(row, b.shl(b.input(Input::Lane), b.u32(2))))
            }),
            Space::Scratch => {
                let stride = b.u32(facts.scratch_bytes + SCRATCH_PADDING);
                let slot = if threads == Threads::OnePerGroup { b.input(Input::Lane) } else { b.u32(0) };
                moved(b, inst, inst.args[0], b.add(b.mul(slot, stride), clamped(b, inst.args[1])))
            }
        };
        Some(split.entry(value).or_insert(words)[0])
    })
}

fn size(inst: &Inst) -> u32 {
    match inst.op {
        Op::Load(access) | Op::Store(access) => access.bytes.into(),
        _ => inst.ty.bits() / 8,
    }
}

/// The same access under another mask and address. Gives its words, or the instruction itself if it has none.
fn moved(b: &Builder, inst: &Inst, mask: Value, address: Value) -> Vec<Value> {
    match inst.op {
        Op::Load(access) => b.load(access, mask, address),
        op => vec![b.push(op, inst.ty, &[&[mask, address], &inst.args[2..]].concat())],
    }
}

/// Both emitters load zero in the lanes that this takes out of the mask.
fn within_lds(b: &Builder, inst: &Inst) -> Vec<Value> {
    let (lds, bytes) = (b.input(Input::LdsBytes), b.u32(size(inst) - 1));
    let inside = b.lt_u(inst.args[1], b.sub(b.max_u(lds, bytes), bytes));
    let words = moved(b, inst, b.and(inst.args[0], inside), inst.args[1]);
    match inst.op {
        Op::Atomic(..) => vec![b.select(inside, words[0], b.like(words[0], 0))],
        _ => words,
    }
}

fn word_by_word(b: &Builder, inst: &Inst, place: impl Fn(&Inst) -> Vec<Value>) -> Vec<Value> {
    let (Op::Load(access) | Op::Store(access)) = inst.op else { unreachable!("atomics are never split") };
    let narrow = Access { bytes: access.bytes.min(4), ..access };
    let word = |index: usize| {
        let mut args = inst.args[..2].to_vec();
        args[1] = b.add(args[1], b.u32(4 * index as u32));
        args.extend(inst.args.get(2 + index));
        let (op, ty) =
            if inst.ty == Type::Void { (Op::Store(narrow), Type::Void) } else { (Op::Load(narrow), Type::B32) };
        place(&Inst { op, ty, args: args.into(), origin: inst.origin })[0]
    };
    (0..access.words()).map(word).collect()
}
