//! The ways that vector instructions address memory, and seeded addresses for them.
//!
//! In these cases, operand 0 is the memory and operand 1 each lane's offset into it.

use anyhip_tests::module::Target;
use fastrand::Rng;

use crate::harness::{Place, Type, Wave};

#[derive(Clone, Copy)]
pub struct Mode {
    pub prefix: &'static str,
    region: &'static str,
    setup: &'static str,
    /// The instruction's address operand, and what follows its data.
    address: &'static str,
    tail: &'static str,
    /// What the instruction adds to operand 1.
    pub offset: i128,
}

const POINTER: &str = "v_mad_u64_u32 v[4:5], VCC, {1}, 1, {0}\n";
const INTO_LDS: &str = "s_mov_b64 s[10:11], src_shared_base\nv_mov_b32 v4, {1}\nv_mov_b32 v5, s11\n";
const INTO_SCRATCH: &str = "s_mov_b64 s[10:11], src_private_base\nv_mov_b32 v4, {1}\nv_mov_b32 v5, s11\n";
const DESCRIPTOR: &str = "s_mov_b64 s[12:13], {0}\ns_mov_b32 s14, BYTES\ns_mov_b32 s15, RAW\n";

const fn mode(
    prefix: &'static str,
    region: &'static str,
    [setup, address, tail]: [&'static str; 3],
    offset: i128,
) -> Mode {
    Mode { prefix, region, setup, address, tail, offset }
}

pub const LDS: Mode = mode("ds", "lds", ["", "{1}", " offset:16"], 16);

/// The first with each prefix is the usual one.
pub const MODES: [Mode; 9] = [
    mode("global", "global", ["", "{1}", ", {0} offset:16"], 16),
    mode("global", "global", [POINTER, "v[4:5]", ", off offset:-24"], -24),
    mode("flat", "global", [POINTER, "v[4:5]", " offset:8"], 8),
    mode("flat", "lds", [INTO_LDS, "v[4:5]", " offset:8"], 8),
    mode("flat", "scratch", [INTO_SCRATCH, "v[4:5]", ""], 0),
    mode("scratch", "scratch", ["", "{1}", ", off offset:4"], 4),
    mode("scratch", "scratch", ["s_mov_b32 s10, 4\n", "{1}", ", s10"], 4),
    mode("buffer", "global", [DESCRIPTOR, "{1}", ", s[12:15], NONE offen offset:16"], 16),
    LDS,
];

impl Mode {
    pub fn is_usual(self) -> bool {
        MODES
            .iter()
            .find(|mode| mode.prefix == self.prefix)
            .is_some_and(|first| (first.setup, first.tail) == (self.setup, self.tail))
    }

    pub fn is_private(self) -> bool {
        self.region == "scratch"
    }

    /// The same, with no constant offset.
    pub fn with_tail(self, tail: &'static str) -> Self {
        Self { tail, offset: 0, ..self }
    }

    /// Declares the memory, with room for `bytes` in each lane, then the offsets, then `others`, and sets the address up.
    pub fn start(self, target: Target, element: Type, bytes: usize, written: bool, others: &str) -> String {
        let spare = if self.is_private() { 8 } else { 4 };
        let memory = element.times((8 * (bytes + spare) as u32).div_ceil(element.bits * element.count));
        let raw = if target.generation() >= 10 { "0x31016000" } else { "0x20000" };
        let setup = self.setup.replace("BYTES", &(4 * memory.words() * target.lanes).to_string()).replace("RAW", raw);
        format!("; {{{}{}:{memory}}} {{v:u32}} {others}\n{setup}", if written { "=" } else { "" }, self.region)
    }

    pub fn instruction(self, target: Target, name: &str, result: Option<&str>, data: Option<&str>) -> String {
        let operands = match self.prefix {
            "buffer" => [result.or(data), Some(self.address), None],
            _ => [result, Some(self.address), data],
        };
        let tail = self.tail.replace("NONE", if target.generation() >= 12 { "null" } else { "0" });
        format!("{name} {}{tail}", operands.into_iter().flatten().collect::<Vec<_>>().join(", "))
    }

    fn base(self, wave: &Wave) -> i128 {
        if wave.operand(0).place == Place::Lds { wave.operand(0).lds_address() as i128 } else { 0 }
    }

    /// Gives the lanes addresses for accesses of `size` bytes: in a row, shuffled, all the same, scattered, or running
    /// off the end where that is defined. Inactive lanes may point anywhere.
    pub fn scatter(self, wave: &mut Wave, random: &mut Rng, size: usize, aligned: bool) {
        let (lanes, length) = (wave.lanes, wave.operand(0).bytes.len());
        let (pattern, wild) = (random.u8(..6), random.bool());
        let skew = if aligned || random.bool() { 0 } else { random.usize(1..if self.is_private() { 4 } else { 16 }) };
        let first = self.offset.max(0) as usize + skew;
        let mut order: Vec<usize> = (0..lanes).collect();
        random.shuffle(&mut order);
        for lane in 0..lanes {
            let address = match pattern {
                _ if wild && !wave.is_active(lane) => 0x7654_0000,
                0..3 if self.is_private() => first,
                _ if self.is_private() => random.usize(4..=8),
                0 => first + order[lane] * size,
                1 => first + order[0] * size,
                2 => first + random.usize(..lanes) * size + if aligned { 0 } else { random.usize(..16) },
                3 if matches!(self.prefix, "ds" | "buffer") => length + lane * size - order[0] * size,
                _ => first + lane * size,
            };
            wave.set(1, lane, (self.base(wave) + address as i128 - self.offset) as u128);
        }
    }

    /// Where a byte of the lane's access lies in the wave's memory, unless it is out of range.
    pub fn position(self, wave: &Wave, lane: usize, byte: usize) -> Option<usize> {
        let address = (wave.get(1, lane) as i128 + self.offset - self.base(wave)) as usize + byte;
        let region = &wave.operand(0).bytes;
        if self.is_private() { Some(wave.position(0, lane, address)) } else { region.clone().nth(address) }
    }

    pub fn load(self, wave: &Wave, lane: usize, bytes: std::ops::Range<usize>) -> u128 {
        let byte = |byte| self.position(wave, lane, byte).map_or(0, |position| wave.memory[position]);
        bytes.rev().fold(0, |bits, place| bits << 8 | u128::from(byte(place)))
    }

    /// Stores each lane's bits at an offset from its address. Where lanes disagree, any may win.
    pub fn store(self, wave: &mut Wave, size: usize, values: impl IntoIterator<Item = (usize, usize, Option<u128>)>) {
        let mut written = std::collections::HashMap::new();
        for (lane, offset, bits) in values {
            for place in 0..size {
                let Some(position) = self.position(wave, lane, offset + place) else { continue };
                let byte = bits.map(|bits| (bits >> (8 * place)) as u8);
                let agreed = written.entry(position).or_insert(byte);
                *agreed = agreed.filter(|&earlier| Some(earlier) == byte);
                wave.poke(position, *agreed);
            }
        }
    }
}
