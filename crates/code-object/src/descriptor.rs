//! The 64-byte kernel descriptor: the state in which the hardware starts a wave.

use crate::Family;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Descriptor {
    /// LDS bytes for each workgroup. Dynamic shared memory follows them.
    pub lds_bytes: u32,
    /// Scratch bytes for each work-item; only a lower bound with a dynamic stack.
    pub scratch_bytes: u32,
    pub dynamic_stack: bool,
    /// 32 or 64.
    pub wave_size: u32,
    /// Vector registers allocated to each work-item, accumulators included where they are unified.
    pub vgpr_count: u32,
    /// Where accumulators are unified, the vector register that is `a0`.
    pub first_accumulator: Option<u32>,
    pub float_mode: FloatMode,
    pub registers: InitialRegisters,
    pub(crate) entry_offset: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FloatMode {
    pub rounding_f32: Rounding,
    pub rounding_f16_f64: Rounding,
    pub denormals_f32: Denormals,
    pub denormals_f16_f64: Denormals,
    /// Whether clamping turns NaN into 0. gfx12 has no such mode, and always does.
    pub dx10_clamp: bool,
    /// Whether signalling NaNs are quietened as IEEE 754 says. gfx12 has no such mode, and always does.
    pub ieee: bool,
    /// Whether an f16 result that overflows is the largest finite number, not infinity.
    pub saturate_f16: bool,
}

/// Numbered as in the MODE register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Rounding {
    NearestEven,
    Up,
    Down,
    TowardZero,
}

impl Rounding {
    /// Decodes the low two bits.
    pub fn from_bits(bits: u32) -> Self {
        [Self::NearestEven, Self::Up, Self::Down, Self::TowardZero][bits as usize & 3]
    }
}

/// Numbered as in the MODE register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Denormals {
    Flush,
    FlushResults,
    FlushOperands,
    Keep,
}

impl Denormals {
    /// Decodes the low two bits.
    pub fn from_bits(bits: u32) -> Self {
        [Self::Flush, Self::FlushResults, Self::FlushOperands, Self::Keep][bits as usize & 3]
    }
}

/// What a wave finds in its registers. Each `Option<u8>` is the first scalar register of an item that is enabled.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct InitialRegisters {
    /// Four registers: a buffer descriptor for scratch.
    pub scratch_buffer: Option<u8>,
    /// Two registers: the dispatch packet's address.
    pub dispatch_packet: Option<u8>,
    /// Two registers: the queue's address.
    pub queue: Option<u8>,
    /// Two registers: the arguments' address.
    pub arguments: Option<u8>,
    /// Two registers.
    pub dispatch_id: Option<u8>,
    /// Two registers: the base address of scratch.
    pub flat_scratch: Option<u8>,
    pub scratch_size: Option<u8>,
    pub preload: Option<Preload>,
    /// x, y and z. All `None` when `group_id_in_ttmp`.
    pub group_id: [Option<u8>; 3],
    /// Whether x is in ttmp9, and y and z in the low and high halves of ttmp7.
    pub group_id_in_ttmp: bool,
    /// Whether z is given in ttmp7. If not, the compiler reads all of it as y.
    pub group_z_in_ttmp: bool,
    pub group_info: Option<u8>,
    /// The wave's distance from the base of scratch.
    pub scratch_wave_offset: Option<u8>,
    /// How many work-item ids are given: 1 to 3.
    pub item_id_dimensions: u8,
    /// Whether the work-item ids share v0, ten bits each, or are in v0, v1 and v2.
    pub packed_item_ids: bool,
}

/// Arguments that are in scalar registers from the start. Such a kernel's body begins [`Self::PROLOGUE_BYTES`] after
/// its entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Preload {
    pub register: u8,
    pub dwords: u8,
    /// Where in the arguments they start, in dwords.
    pub first_dword: u16,
}

impl Preload {
    pub const PROLOGUE_BYTES: u64 = 256;
}

#[derive(Clone, Copy)]
struct Word(u32);

impl Word {
    fn bits(self, first: u32, count: u32) -> u32 {
        self.0 >> first & ((1 << count) - 1)
    }

    fn bit(self, index: u32) -> bool {
        self.bits(index, 1) != 0
    }
}

impl Descriptor {
    pub(crate) fn decode(bytes: &[u8; 64], family: Family) -> Result<Self, &'static str> {
        let word = |offset: usize| Word(u32::from_le_bytes(bytes.as_chunks().0[offset / 4]));
        let (rsrc3, rsrc1, rsrc2, properties) = (word(44), word(48), word(52), word(56));
        let wave32 = family.generation() >= 10 && properties.bit(10);
        let vgpr_granule = if wave32 || family.has_unified_accumulators() { 8 } else { 4 };
        Ok(Self {
            lds_bytes: word(0).0,
            scratch_bytes: word(4).0,
            dynamic_stack: properties.bit(11),
            wave_size: if wave32 { 32 } else { 64 },
            vgpr_count: (rsrc1.bits(0, 6) + 1) * vgpr_granule,
            first_accumulator: family.has_unified_accumulators().then(|| (rsrc3.bits(0, 6) + 1) * 4),
            float_mode: FloatMode {
                rounding_f32: Rounding::from_bits(rsrc1.bits(12, 2)),
                rounding_f16_f64: Rounding::from_bits(rsrc1.bits(14, 2)),
                denormals_f32: Denormals::from_bits(rsrc1.bits(16, 2)),
                denormals_f16_f64: Denormals::from_bits(rsrc1.bits(18, 2)),
                dx10_clamp: family.generation() >= 12 || rsrc1.bit(21),
                ieee: family.generation() >= 12 || rsrc1.bit(23),
                saturate_f16: rsrc1.bit(26),
            },
            registers: InitialRegisters::decode(rsrc2, properties, family)?,
            entry_offset: i64::from_le_bytes(bytes.as_chunks().0[2]),
        })
    }
}

impl InitialRegisters {
    fn decode(rsrc2: Word, properties: Word, family: Family) -> Result<Self, &'static str> {
        let place = |next: &mut u8, enabled: bool, count: u8| enabled.then(|| std::mem::replace(next, *next + count));
        let group_id_in_ttmp = family.generation() >= 12;
        let preloaded = if family.has_unified_accumulators() { properties.bits(16, 7) as u8 } else { 0 };
        // The hardware's own registers start at the declared count, which compilers may pad.
        let declared = rsrc2.bits(1, 5) as u8;
        let (mut user, mut system) = (0, declared);
        let registers = Self {
            scratch_buffer: place(&mut user, properties.bit(0), 4),
            dispatch_packet: place(&mut user, properties.bit(1), 2),
            queue: place(&mut user, properties.bit(2), 2),
            arguments: place(&mut user, properties.bit(3), 2),
            dispatch_id: place(&mut user, properties.bit(4), 2),
            flat_scratch: place(&mut user, properties.bit(5), 2),
            scratch_size: place(&mut user, properties.bit(6), 1),
            preload: place(&mut user, preloaded > 0, preloaded).map(|register| Preload {
                register,
                dwords: preloaded,
                first_dword: properties.bits(23, 9) as u16,
            }),
            group_id: [7, 8, 9].map(|bit| place(&mut system, rsrc2.bit(bit) && !group_id_in_ttmp, 1)),
            group_id_in_ttmp,
            group_z_in_ttmp: group_id_in_ttmp && rsrc2.bit(9),
            group_info: place(&mut system, rsrc2.bit(10), 1),
            scratch_wave_offset: place(&mut system, rsrc2.bit(0) && !family.has_architected_scratch(), 1),
            item_id_dimensions: (rsrc2.bits(11, 2) as u8 + 1).min(3),
            packed_item_ids: family.has_unified_accumulators() || family.generation() >= 11,
        };
        if user > declared {
            return Err("enables more scalar registers than its descriptor declares");
        }
        Ok(registers)
    }
}
