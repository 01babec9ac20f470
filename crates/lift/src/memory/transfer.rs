//! Moving data between registers and memory, wherever the address leads.

use anyhip_ir::{Access, Build, Space, Value};
use smallvec::{SmallVec, smallvec};

use super::Event;
use crate::{
    error::Result,
    kind::Kind,
    step::Step,
    syntax::{Modifier, Register},
    wave::{Wave, Words},
};

/// The size of an access, and where in a register a short one goes.
#[derive(Clone, Copy)]
pub struct Layout {
    pub bytes: u8,
    pub signed: bool,
    /// Which half of the register it uses, if it leaves the other alone: `true` for the high one.
    pub half: Option<bool>,
}

impl Layout {
    pub const fn whole(bytes: u8) -> Self {
        Self { bytes, signed: false, half: None }
    }

    const fn short(bytes: u8, signed: bool, half: Option<bool>) -> Self {
        Self { bytes, signed, half }
    }

    pub fn words(self) -> usize {
        usize::from(self.bytes).div_ceil(4)
    }
}

/// How mnemonics end: before gfx11, from gfx11 on, and for LDS.
pub type Endings = [&'static str; 3];

const WORDS: [(Endings, Layout); 4] = [
    (["dword", "b32", "b32"], Layout::whole(4)),
    (["dwordx2", "b64", "b64"], Layout::whole(8)),
    (["dwordx3", "b96", "b96"], Layout::whole(12)),
    (["dwordx4", "b128", "b128"], Layout::whole(16)),
];

pub fn loads() -> impl Iterator<Item = (Endings, Layout)> {
    WORDS.into_iter().chain([
        (["ubyte", "u8", "u8"], Layout::short(1, false, None)),
        (["sbyte", "i8", "i8"], Layout::short(1, true, None)),
        (["ushort", "u16", "u16"], Layout::short(2, false, None)),
        (["sshort", "i16", "i16"], Layout::short(2, true, None)),
        (["ubyte_d16", "d16_u8", "u8_d16"], Layout::short(1, false, Some(false))),
        (["sbyte_d16", "d16_i8", "i8_d16"], Layout::short(1, true, Some(false))),
        (["short_d16", "d16_b16", "u16_d16"], Layout::short(2, false, Some(false))),
        (["ubyte_d16_hi", "d16_hi_u8", "u8_d16_hi"], Layout::short(1, false, Some(true))),
        (["sbyte_d16_hi", "d16_hi_i8", "i8_d16_hi"], Layout::short(1, true, Some(true))),
        (["short_d16_hi", "d16_hi_b16", "u16_d16_hi"], Layout::short(2, false, Some(true))),
    ])
}

pub fn stores() -> impl Iterator<Item = (Endings, Layout)> {
    WORDS.into_iter().chain([
        (["byte", "b8", "b8"], Layout::whole(1)),
        (["short", "b16", "b16"], Layout::whole(2)),
        (["byte_d16_hi", "d16_hi_b8", "b8_d16_hi"], Layout::short(1, false, Some(true))),
        (["short_d16_hi", "d16_hi_b16", "b16_d16_hi"], Layout::short(2, false, Some(true))),
    ])
}

/// The lanes of an access that go to one address space, and the words that they move.
#[derive(Clone, Copy)]
pub struct Part {
    pub space: Space,
    pub mask: Value,
    pub address: Value,
    pub first_word: usize,
    pub bytes: u8,
}

impl Part {
    pub fn new(space: Space, mask: Value, address: Value, bytes: u8) -> Self {
        Self { space, mask, address, first_word: 0, bytes }
    }
}

/// Where each lane's access goes. The first part is of the whole width, and is global if any is.
pub struct Route {
    pub parts: SmallVec<[Part; 3]>,
    /// Whether an active lane may be in no part, and so load zero.
    pub has_gaps: bool,
}

impl From<Part> for Route {
    fn from(part: Part) -> Self {
        Self { parts: smallvec![part], has_gaps: false }
    }
}

impl Route {
    /// The event that stands for an access: the first if it may reach global memory, the second for scratch.
    fn event(&self, global: Event, scratch: Event) -> Event {
        match self.parts[0].space {
            Space::Global => global,
            Space::Scratch => scratch,
            Space::Lds => Event::OtherAccess,
        }
    }

    /// Merges what `access` gives for each part.
    pub fn gather(&self, b: &Wave, access: impl Fn(&Part) -> Words) -> Words {
        let mut words = Words::new();
        for part in &self.parts {
            for (index, word) in (part.first_word..).zip(access(part)) {
                match words.get_mut(index) {
                    Some(earlier) => *earlier = b.select(part.mask, word, *earlier),
                    None => words.push(if self.has_gaps { b.or_zero(part.mask, word) } else { word }),
                }
            }
        }
        words
    }

    pub fn load(&self, b: &Wave, coherent: bool) -> Words {
        b.note(self.event(Event::Load { coherent }, Event::Load { coherent: false }));
        self.load_unordered(b, coherent)
    }

    /// A load that the vector memory counter does not count.
    pub fn load_unordered(&self, b: &Wave, coherent: bool) -> Words {
        self.gather(b, |part| b.load(part.access(coherent), part.mask, part.address).into())
    }

    pub fn store(&self, b: &Wave, coherent: bool, words: &[Value]) {
        b.note(self.event(Event::Store { coherent }, Event::ScratchStore));
        for part in &self.parts {
            let access = part.access(coherent);
            b.store(access, part.mask, part.address, &words[part.first_word..][..access.words()]);
        }
    }

    pub fn note_atomic(&self, b: &Wave, returns: bool) {
        b.note(self.event(Event::Atomic { returns }, Event::ScratchStore));
    }
}

impl Part {
    fn access(&self, coherent: bool) -> Access {
        Access { space: self.space, bytes: self.bytes, coherent: coherent && self.space != Space::Scratch }
    }
}

/// What an instruction's cache bits say. Each family spells them differently.
pub struct Policy {
    pub coherent_load: bool,
    pub coherent_store: bool,
    pub atomic_returns: bool,
}

impl Policy {
    pub fn of(step: &Step) -> Self {
        use Modifier::*;
        let [glc, slc, dlc, scc, sc0, sc1, nt, _, scope, returns] =
            [Glc, Slc, Dlc, Scc, Sc0, Sc1, Nt, Nv, Scope, Th].map(|modifier| step.flag(modifier));
        let scoped = scc || sc0 || sc1 || scope;
        Self {
            coherent_load: scoped || glc || (dlc && !slc),
            // With slc or nt, the other bits ask for streaming.
            coherent_store: (scoped || glc || dlc) && !slc && !nt,
            atomic_returns: glc || sc0 || returns,
        }
    }
}

impl Step<'_> {
    /// The signed `offset:` modifier.
    pub fn offset(&self) -> i64 {
        (self.value_of(Modifier::Offset) as i32).into()
    }

    pub fn widen_loaded(&self, layout: Layout, mut words: Words) -> Words {
        if layout.signed {
            words[0] = self.extended_field(words[0], 0, 8 * u32::from(layout.bytes), true);
        }
        words
    }

    /// Puts what a load gave in the first operand.
    pub fn write_loaded(&self, layout: Layout, words: Words) -> Result<()> {
        let mut words = self.widen_loaded(layout, words);
        if let Some(high) = layout.half {
            words[0] = self.beside_other_half(self.destination(0, 1, false)?, high, self.low(words[0]));
        }
        self.write_vectors(0, self.exec(), &words)
    }

    /// What the register holds after a load into one of its halves.
    pub fn beside_other_half(&self, register: Register, high: bool, half: Value) -> Value {
        self.with_half(if self.half_loads_clear { self.u32(0) } else { self.get(register) }, high, half)
    }

    pub fn stored_words(&self, index: usize, layout: Layout) -> Result<Words> {
        let mut words = self.read_words(index, layout.words())?;
        if layout.half == Some(true) || self.operand(index)?.high {
            words[0] = self.shr_by(words[0], 16);
        }
        Ok(words)
    }

    pub fn loads_to_lds(&self) -> bool {
        self.flag(Modifier::Lds) || self.name().contains("_lds_")
    }

    /// As [`Self::write_loaded`], unless it goes to LDS: where M0 says, one lane after another.
    pub fn deliver(&self, layout: Layout, words: Words) -> Result<()> {
        if !self.loads_to_lds() {
            return self.write_loaded(layout, words);
        }
        let words = self.widen_loaded(layout, words);
        let base = self.plus(self.field(self.get(Register::M0), 0, 18), self.offset());
        let address = self.add(base, self.shl_by(self.lane(), if words.len() == 1 { 2 } else { 4 }));
        Route::from(Part::new(Space::Lds, self.exec(), address, 4 * words.len() as u8)).store(self, false, &words);
        Ok(())
    }

    /// The sum of 32-bit operands, leaving out those that are `off`.
    pub fn sum_of(&self, indices: &[usize], offset: i64) -> Result<Value> {
        let mut sum = None;
        for &index in indices {
            let term = self.read(index, Kind::U32)?;
            if self.constant_of(term) != Some(0) {
                sum = Some(sum.map_or(term, |sum| self.add(sum, term)));
            }
        }
        Ok(sum.map_or_else(|| self.u32(offset as u32), |sum| self.plus(sum, offset)))
    }
}
