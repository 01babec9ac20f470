//! Which compiled form of a kernel a launch needs, and what the compiler may then assume.

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed},
};

use anyhip_code_object::{ArgumentKind, Hidden, Kernel};
use anyhip_ir::{
    launch::{Dispatch, LDS_APERTURE, LDS_GRANULE, SCRATCH_APERTURE},
    passes::{Facts, KnownArgument},
};

/// Launches with equal variants share compiled code. Making one allocates nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Variant {
    /// Smaller than `workgroup` in a box of partial workgroups.
    group_size: [u32; 3],
    /// Zero in a [general](Self::general) variant.
    workgroup: [u16; 3],
    /// Whether the grid is a whole number of workgroups along each axis.
    whole: [bool; 3],
    scratch_bytes: u32,
    alignment: Alignment,
}

impl Variant {
    /// For one dispatch of a launch with this workgroup size, whose last workgroups have `remainder` work-items along
    /// each axis, or 0 where they are whole.
    pub fn new(dispatch: &Dispatch, workgroup: [u16; 3], remainder: [u16; 3]) -> Self {
        Self {
            group_size: dispatch.group_size,
            workgroup,
            whole: remainder.map(|items| items == 0),
            scratch_bytes: dispatch.scratch_bytes,
            alignment: Alignment(0),
        }
    }

    /// The workgroup that a kernel is most likely to be launched with.
    pub fn likely_workgroup(kernel: &Kernel) -> [u16; 3] {
        let size = kernel.required_group_size.unwrap_or([kernel.max_group_size.min(256), 1, 1]);
        size.map(|items| items.clamp(1, 1024) as u16)
    }

    /// For an ordinary launch of whole workgroups.
    pub fn typical(kernel: &Kernel, workgroup: [u16; 3]) -> Self {
        let scratch_bytes = kernel.descriptor.scratch_bytes.saturating_add(3) & !3;
        let dispatch = Dispatch { group_size: workgroup.map(u32::from), scratch_bytes, ..Dispatch::default() };
        Self::new(&dispatch, workgroup, [0; 3])
    }

    /// The variant that serves this launch and those of every other shape, more slowly. It is what can be compiled
    /// before any launch.
    pub fn general(self, kernel: &Kernel) -> Option<Self> {
        let most = kernel.max_group_size.clamp(1, 1024).next_multiple_of(kernel.descriptor.wave_size);
        let dispatch = Dispatch { group_size: [most, 1, 1], scratch_bytes: self.scratch_bytes, ..Dispatch::default() };
        (self.group_size.iter().product::<u32>() <= most).then(|| Self::new(&dispatch, [0; 3], [1; 3]))
    }

    fn is_general(&self) -> bool {
        self.workgroup == [0; 3]
    }

    pub fn with_alignment(self, alignment: Alignment) -> Self {
        Self { alignment, ..self }
    }

    pub fn facts(&self, kernel: &Kernel) -> Facts {
        let mut words = BTreeMap::new();
        let mut know = |offset: u32, mask: u8, bits: u8| {
            let (word, shift) = (offset & !3, offset % 4 * 8);
            let known = words.entry(word).or_insert(KnownArgument { offset: word, mask: 0, bits: 0 });
            known.mask |= u32::from(mask) << shift;
            known.bits |= u32::from(bits) << shift;
        };
        for (index, slot) in slots(kernel).enumerate() {
            match self.alignment.0 >> (2 * index) & TO_16 {
                TO_16 => know(slot.offset, 15, 0),
                TO_4 => know(slot.offset, 3, 0),
                _ => {}
            }
        }
        for argument in &kernel.arguments {
            if let ArgumentKind::Hidden(hidden) = argument.kind
                && let Some(value) = self.constant(hidden)
            {
                let bytes = (argument.offset..argument.offset + argument.size).zip(value.to_le_bytes());
                bytes.for_each(|(offset, byte)| know(offset, u8::MAX, byte));
            }
        }
        Facts {
            group_size: self.group_size,
            any_size: self.is_general(),
            least_lds_bytes: kernel.descriptor.lds_bytes.div_ceil(LDS_GRANULE).saturating_mul(LDS_GRANULE),
            scratch_bytes: self.scratch_bytes,
            arguments: words.into_values().collect(),
        }
    }

    fn constant(&self, hidden: Hidden) -> Option<u64> {
        match hidden {
            Hidden::GroupSize(axis) => (!self.is_general()).then(|| self.workgroup[axis].into()),
            Hidden::Remainder(axis) => self.whole[axis].then_some(0),
            Hidden::GlobalOffset(_) => Some(0),
            Hidden::GridDimensions => Some(3),
            Hidden::SharedBase => Some(LDS_APERTURE.into()),
            Hidden::PrivateBase => Some(SCRATCH_APERTURE.into()),
            _ => None,
        }
    }
}

/// How a kernel's pointers are aligned, in two bits for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Alignment(u64);

const TO_4: u64 = 0b01;
const TO_16: u64 = 0b11;
const ALL_TO_4: u64 = 0x5555_5555_5555_5555;

/// Eight bytes of the arguments that may hold a pointer.
#[derive(Clone, Copy)]
struct Slot {
    offset: u32,
    /// The metadata does not describe the fields of a struct.
    is_certain: bool,
}

/// The first 32 places for a pointer, the certain ones first.
fn slots(kernel: &Kernel) -> impl Iterator<Item = Slot> {
    let of_kind = |kind| {
        let arguments = kernel.arguments.iter().filter(move |it| it.kind == kind && it.offset.is_multiple_of(8));
        let offsets = arguments.flat_map(|it| (0..it.size / 8).map(|index| it.offset + 8 * index));
        offsets.map(move |offset| Slot { offset, is_certain: kind == ArgumentKind::Pointer })
    };
    of_kind(ArgumentKind::Pointer).chain(of_kind(ArgumentKind::Value)).take(32)
}

/// The alignment that one kernel's pointers have had in every launch so far.
///
/// It only shrinks, and in ever larger steps, so a kernel is compiled for at most [`Self::MOST_ALIGNMENTS`] of them.
pub struct AlignmentHistory {
    slots: Box<[Slot]>,
    held: AtomicU64,
    changes: AtomicU32,
}

impl AlignmentHistory {
    pub const MOST_ALIGNMENTS: usize = 7;

    pub fn new(kernel: &Kernel) -> Self {
        Self { slots: slots(kernel).collect(), held: AtomicU64::new(u64::MAX), changes: AtomicU32::new(0) }
    }

    /// What a first launch gives when its pointers come straight from `hipMalloc`.
    pub fn likely(kernel: &Kernel) -> Alignment {
        Self::new(kernel).observe(&vec![0; kernel.argument_bytes as usize])
    }

    /// Gives an alignment that holds for these arguments.
    pub fn observe(&self, arguments: &[u8]) -> Alignment {
        let mut found = 0;
        for (index, slot) in self.slots.iter().enumerate() {
            let Some(bytes) = arguments.get(slot.offset as usize..).and_then(<[u8]>::first_chunk) else { continue };
            let value = u64::from_le_bytes(*bytes);
            // Sizes and floats that happen to be round would only cause recompilation.
            if slot.is_certain || (1 << 40..1 << 48).contains(&value) {
                let level = match value.trailing_zeros() {
                    0..2 => 0,
                    2..4 => TO_4,
                    _ => TO_16,
                };
                found |= level << (2 * index);
            }
        }
        let held = self.held.load(Relaxed);
        if held & found == held {
            return Alignment(held);
        }
        let kept = match self.changes.fetch_add(1, Relaxed) {
            0..3 => found,
            3..5 => found & ALL_TO_4,
            _ => 0,
        };
        Alignment(self.held.fetch_and(kept, Relaxed) & kept)
    }
}

#[cfg(test)]
mod tests {
    use std::{collections::HashSet, fs};

    use anyhip_code_object::CodeObject;
    use anyhip_toolchain::Build;

    use super::*;

    /// Six pointers at 0 to 40, a pointer in a struct at 48, a size at 56, then the hidden arguments from 64.
    fn kernel() -> Kernel {
        let source = r#"
            struct Span { int* first; long length; };
            extern "C" __attribute__((global)) void k(int* a, int* b, int* c, int* d, int* e, int* f, Span s) {
                *a = __builtin_amdgcn_workgroup_size_x();
            }"#;
        let path = Build::text(source).flags(&["-nogpuinc"]).code_object().unwrap();
        CodeObject::parse(fs::read(path).unwrap()).unwrap().kernel("k").unwrap()
    }

    fn word(facts: &Facts, offset: u32) -> Option<(u32, u32)> {
        facts.arguments.iter().find(|known| known.offset == offset).map(|known| (known.mask, known.bits))
    }

    #[test]
    fn hidden_sizes_are_known_but_a_remainder_only_when_it_is_zero() {
        let dispatch = Dispatch { group_size: [5, 4, 2], ..Dispatch::default() };
        let facts = Variant::new(&dispatch, [32, 4, 2], [5, 0, 0]).facts(&kernel());
        assert_eq!(facts.group_size, [5, 4, 2]);
        assert_eq!(word(&facts, 64), None, "the block count varies");
        assert_eq!(word(&facts, 76), Some((!0, 4 << 16 | 32)));
        assert_eq!(word(&facts, 80), Some((0xffff, 2)));
        assert_eq!(word(&facts, 84), Some((!0, 0)));
    }

    #[test]
    fn pointers_are_known_to_be_as_aligned_as_they_are() {
        let kernel = kernel();
        let base = 0x7f00_0000_0000_u64;
        let arguments = [base, base + 4, base + 8, base + 2, 0, base + 1, base + 32, 4096].map(u64::to_le_bytes);
        let alignment = AlignmentHistory::new(&kernel).observe(arguments.as_flattened());
        let facts = Variant::typical(&kernel, [64, 1, 1]).with_alignment(alignment).facts(&kernel);
        let masks = [0, 8, 16, 24, 32, 40, 48, 56].map(|offset| word(&facts, offset).map_or(0, |(mask, _)| mask));
        assert_eq!(masks, [15, 3, 3, 0, 15, 0, 15, 0]);
    }

    #[test]
    fn alignments_are_always_true_and_few() {
        let kernel = kernel();
        for seed in 0..20 {
            let (mut random, history) = (fastrand::Rng::with_seed(seed), AlignmentHistory::new(&kernel));
            let mut seen = HashSet::new();
            for _ in 0..200 {
                let mut pointers = [0x7f00_0000_0000_u64; 8];
                pointers[random.usize(..8)] += 1 << random.u32(..6);
                let alignment = history.observe(pointers.map(u64::to_le_bytes).as_flattened());
                let facts = Variant::typical(&kernel, [1; 3]).with_alignment(alignment).facts(&kernel);
                for known in facts.arguments.iter().filter(|known| known.offset < 64) {
                    assert_eq!(pointers[known.offset as usize / 8] as u32 & known.mask, known.bits);
                }
                seen.insert(alignment);
            }
            assert!(seen.len() <= AlignmentHistory::MOST_ALIGNMENTS);
        }
    }
}
