//! One wave's operands for one case: what a model reads and writes.

use std::ops::Range;

use fastrand::Rng;

use super::{Case, Operand, Place, number::generate_mask, ones};

/// Operands are numbered as their placeholders are. A scalar operand is the same in every lane.
#[derive(Clone)]
pub struct Wave<'a> {
    pub lanes: usize,
    /// As the case starts.
    pub exec: u128,
    pub memory: Vec<u8>,
    /// The bytes that the hardware leaves unspecified.
    unspecified: Vec<bool>,
    operands: &'a [Operand],
}

impl<'a> Wave<'a> {
    pub fn generate(case: &'a Case, lanes: usize, random: &mut Rng) -> Self {
        let (memory, unspecified) = (vec![0; case.bytes()], vec![false; case.bytes()]);
        let mut wave = Self { lanes, exec: ones(lanes as u32), memory, unspecified, operands: &case.operands };
        for (index, operand) in case.operands.iter().enumerate() {
            let twin = case.operands[..index].iter().rposition(|other| other.ty == operand.ty);
            for (lane, element) in wave.elements(index) {
                let bits = match (operand.place, twin) {
                    (Place::Mask | Place::Vcc | Place::Exec, _) => generate_mask(random, lanes),
                    (Place::Scc, _) => random.bool().into(),
                    (_, Some(twin)) if random.u8(..10) == 0 => wave.element(twin, lane, element),
                    _ if operand.ty.bits < 8 => random.u128(..),
                    _ => operand.ty.generate(random),
                };
                wave.set_element(index, lane, element, bits);
            }
        }
        if let Some(exec) = case.operands.iter().position(|operand| operand.place == Place::Exec) {
            wave.exec = wave.get(exec, 0);
        }
        (case.prepare)(&mut wave, random);
        wave
    }

    pub fn is_active(&self, lane: usize) -> bool {
        self.exec >> lane & 1 == 1
    }

    pub fn active(&self) -> Vec<usize> {
        (0..self.lanes).filter(|&lane| self.is_active(lane)).collect()
    }

    pub fn operand(&self, index: usize) -> &'a Operand {
        &self.operands[index]
    }

    /// Where one of a lane's bytes lies in [`Self::memory`].
    pub fn position(&self, index: usize, lane: usize, byte: usize) -> usize {
        let operand = &self.operands[index];
        let offset = match operand.place {
            Place::Global | Place::Lds => lane * operand.bytes.len() / self.lanes + byte,
            Place::Vector | Place::Accumulator | Place::Scratch => (byte / 4 * self.lanes + lane) * 4 + byte % 4,
            _ => byte,
        };
        operand.bytes.start + offset
    }

    pub fn read(&self, index: usize, lane: usize, bytes: Range<usize>) -> u128 {
        bytes.rev().fold(0, |bits, byte| bits << 8 | u128::from(self.memory[self.position(index, lane, byte)]))
    }

    /// `None` leaves the bytes unspecified.
    pub fn write(&mut self, index: usize, lane: usize, bytes: Range<usize>, bits: Option<u128>) {
        for (place, byte) in bytes.enumerate() {
            self.poke(self.position(index, lane, byte), bits.map(|bits| (bits >> (8 * place)) as u8));
        }
    }

    pub fn poke(&mut self, position: usize, byte: Option<u8>) {
        self.memory[position] = byte.unwrap_or(0);
        self.unspecified[position] = byte.is_none();
    }

    fn all_bytes(&self, index: usize) -> Range<usize> {
        0..4 * self.operands[index].ty.words()
    }

    pub fn get(&self, index: usize, lane: usize) -> u128 {
        self.read(index, lane, self.all_bytes(index))
    }

    pub fn set(&mut self, index: usize, lane: usize, bits: impl Into<Option<u128>>) {
        self.write(index, lane, self.all_bytes(index), bits.into());
    }

    /// Sets the operand in each active lane, from the operands as they were before.
    pub fn update(&mut self, index: usize, value: impl Fn(&Self, usize) -> u128) {
        let values: Vec<_> = self.active().into_iter().map(|lane| (lane, value(self, lane))).collect();
        values.into_iter().for_each(|(lane, bits)| self.set(index, lane, bits));
    }

    /// Elements narrower than a byte are taken a byte at a time.
    fn element_bytes(&self, index: usize, element: usize) -> Range<usize> {
        let size = self.operands[index].ty.stride().div_ceil(8) as usize;
        element * size..(element + 1) * size
    }

    fn elements(&self, index: usize) -> impl Iterator<Item = (usize, usize)> + use<> {
        let lanes = if self.operands[index].place.is_per_lane() { self.lanes } else { 1 };
        let count = self.all_bytes(index).len() / self.element_bytes(index, 0).len();
        (0..lanes).flat_map(move |lane| (0..count).map(move |element| (lane, element)))
    }

    pub fn element(&self, index: usize, lane: usize, element: usize) -> u128 {
        self.read(index, lane, self.element_bytes(index, element))
    }

    pub fn set_element(&mut self, index: usize, lane: usize, element: usize, bits: impl Into<Option<u128>>) {
        self.write(index, lane, self.element_bytes(index, element), bits.into());
    }

    /// The first result that differs from those that a kernel left in `memory`, described with the operands `before`.
    pub fn difference(&self, before: &Self, memory: &[u8], tolerance: Option<u128>) -> Option<String> {
        if self.memory == memory {
            return None;
        }
        let mut got = Self { memory: memory.into(), ..self.clone() };
        (0..memory.len()).filter(|&byte| self.unspecified[byte]).for_each(|byte| got.poke(byte, None));
        self.operands.iter().enumerate().find_map(|(index, operand)| {
            let values = |(lane, element)| [&got, self].map(|wave| wave.element(index, lane, element));
            let wrong = |&place: &_| !operand.ty.agrees(values(place)[0], values(place)[1], tolerance);
            let (lane, element) = self.elements(index).find(wrong)?;
            let ([got, want], name) = (values((lane, element)), operand.text());
            let given = before.describe(lane);
            Some(format!(
                "{:?} {name}, lane {lane}, element {element}: {got:#x}, not {want:#x}; given {given}",
                operand.place
            ))
        })
    }

    fn describe(&self, lane: usize) -> String {
        let registers = self.operands.iter().enumerate().filter(|(_, operand)| operand.ty.words() <= 4);
        let values = registers.map(|(index, operand)| format!("{}={:#x}", operand.text(), self.get(index, lane)));
        values.collect::<Vec<_>>().join(" ")
    }
}
