//! A case: a few lines of assembly whose operands are placeholders, and what they should do.
//!
//! Each placeholder is an operand that gets seeded contents. A leading `=` makes it a result too.
//!
//! | placeholder | operand |
//! |---|---|
//! | `{v:f32}`, `{s:u64}`, `{a:f32x4}` | vector, scalar or accumulation registers of that [`Type`] |
//! | `{mask}` | a lane mask in scalar registers |
//! | `{vcc}`, `{exec}`, `{scc}`, `{m0}` | that register; a case with vector operands always has a partial EXEC |
//! | `{global:u32x4}` | that much memory for each lane, as the scalar registers that hold its address |
//! | `{lds:u32x4}` | the same at the very end of LDS, as its address |
//! | `{scratch:u32x4}` | the start of each lane's scratch, as its address |
//! | `{2}`, `{2.0-1}` | an earlier operand again, or some of its registers |
//!
//! Operands that an instruction does not name go after `;`. `s[10:15]` and `v[4:7]` are free to use.

use std::{ops::Range, sync::Arc};

use anyhip_tests::module::Target;
use fastrand::Rng;

use super::{Type, Wave};

/// A whole number of the pieces that LDS is handed out in, so that what follows is out of range.
pub const LDS_BYTES: usize = 5120;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Vector,
    Accumulator,
    Scalar,
    Mask,
    Vcc,
    Exec,
    Scc,
    M0,
    Global,
    Lds,
    Scratch,
}

impl Place {
    pub fn is_per_lane(self) -> bool {
        matches!(self, Place::Vector | Place::Accumulator | Place::Global | Place::Lds | Place::Scratch)
    }
}

#[derive(Clone, Debug)]
pub struct Operand {
    pub place: Place,
    pub ty: Type,
    pub is_result: bool,
    /// The first of the registers that hold it, or that it passes through.
    pub register: usize,
    /// Where it lies in the case's memory. A register has all its lanes together.
    pub bytes: Range<usize>,
}

impl Operand {
    pub fn registers(&self, words: Range<usize>) -> String {
        let file = match self.place {
            Place::Vector | Place::Lds | Place::Scratch => 'v',
            Place::Accumulator => 'a',
            _ => 's',
        };
        let (first, last) = (self.register + words.start, self.register + words.end - 1);
        if first == last { format!("{file}{first}") } else { format!("{file}[{first}:{last}]") }
    }

    pub fn lds_address(&self) -> usize {
        LDS_BYTES - self.bytes.len()
    }

    pub fn text(&self) -> String {
        match self.place {
            Place::Vcc => "VCC".into(),
            Place::Exec => "EXEC".into(),
            Place::Scc => "scc".into(),
            Place::M0 => "m0".into(),
            Place::Global => self.registers(0..2),
            Place::Lds => self.lds_address().to_string(),
            Place::Scratch => "0".into(),
            _ => self.registers(0..self.ty.words()),
        }
    }
}

type Prepare = dyn Fn(&mut Wave, &mut Rng);

#[derive(Clone)]
pub struct Case {
    subjects: String,
    pub text: String,
    pub operands: Vec<Operand>,
    /// In ULPs, beyond rounding to nearest.
    pub tolerance: Option<u128>,
    /// Whether it only varies the operands or modifiers of another case.
    pub is_variant: bool,
    pub prepare: Arc<Prepare>,
    pub model: Arc<dyn Fn(&mut Wave)>,
}

impl Case {
    /// `subjects` are the mnemonics that it tests, with spaces between them.
    pub fn new(target: Target, subjects: &str, template: &str, model: impl Fn(&mut Wave) + 'static) -> Self {
        let mut operands: Vec<Operand> = Vec::new();
        let mut pieces = template.split('{');
        let mut text = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let (placeholder, rest) = piece.split_once('}').expect("a placeholder ends");
            text += &match placeholder.split(['.', '-']).map(str::parse).collect::<Result<Vec<usize>, _>>().as_deref() {
                Ok(&[earlier]) => operands[earlier].text(),
                Ok(&[earlier, first, last]) => operands[earlier].registers(first..last + 1),
                _ => declare(&mut operands, placeholder, target.lanes).text(),
            };
            text += rest;
        }
        let has = |test: fn(Place) -> bool| operands.iter().any(|operand| test(operand.place));
        if has(|place| place == Place::Vector) && !has(|place| place == Place::Exec) {
            declare(&mut operands, "exec", target.lanes);
        }
        let tolerance = operands.iter().any(|operand| operand.ty.is_exact()).then_some(0);
        let (prepare, model) = (Arc::new(|_: &mut Wave, _: &mut Rng| ()), Arc::new(model));
        Self {
            subjects: subjects.into(),
            text: target.spell(&text),
            operands,
            tolerance,
            is_variant: false,
            prepare,
            model,
        }
    }

    /// Lets `prepare` change the seeded operands before they are used.
    pub fn prepared(&mut self, prepare: impl Fn(&mut Wave, &mut Rng) + 'static) -> &mut Self {
        self.prepare = Arc::new(prepare);
        self
    }

    pub fn subjects(&self) -> impl Iterator<Item = &str> {
        self.subjects.split(' ')
    }

    pub fn is_scalar(&self) -> bool {
        !self.operands.iter().any(|operand| operand.place.is_per_lane())
    }

    /// Among cases that begin with global memory, that is as aligned as an image must be.
    pub fn bytes(&self) -> usize {
        let is_global = self.operands.first().is_some_and(|first| first.place == Place::Global);
        end(&self.operands).next_multiple_of(if is_global { 256 } else { 1 })
    }
}

fn end(operands: &[Operand]) -> usize {
    operands.last().map_or(0, |last| last.bytes.end.next_multiple_of(16))
}

fn declare<'a>(operands: &'a mut Vec<Operand>, placeholder: &str, lanes: usize) -> &'a Operand {
    let (mask, name) = (format!("b{lanes}"), placeholder.trim_start_matches('='));
    let (place, ty) = match name.split_once(':').unwrap_or((name, "")) {
        ("v", ty) => (Place::Vector, ty),
        ("a", ty) => (Place::Accumulator, ty),
        ("s", ty) => (Place::Scalar, ty),
        ("global", ty) => (Place::Global, ty),
        ("lds", ty) => (Place::Lds, ty),
        ("scratch", ty) => (Place::Scratch, ty),
        ("mask", _) => (Place::Mask, &*mask),
        ("vcc", _) => (Place::Vcc, &*mask),
        ("exec", _) => (Place::Exec, &*mask),
        ("scc", _) => (Place::Scc, "b32"),
        ("m0", _) => (Place::M0, "b32"),
        _ => panic!("`{placeholder}` is not a placeholder"),
    };
    let ty = Type::named(ty);
    let in_vectors = |place: Place| place.is_per_lane() && place != Place::Global;
    let size = |place, ty: Type| if place == Place::Global { 2 } else { ty.words() };
    let free = match operands.iter().rfind(|other| in_vectors(other.place) == in_vectors(place)) {
        Some(last) => last.register + size(last.place, last.ty),
        None if in_vectors(place) => 8,
        None => 16,
    };
    let register = free.next_multiple_of(size(place, ty).next_power_of_two().min(4));
    let start = end(operands);
    let bytes = start..start + 4 * ty.words() * if place.is_per_lane() { lanes } else { 1 };
    operands.push(Operand { place, ty, is_result: placeholder.starts_with('='), register, bytes });
    &operands[operands.len() - 1]
}
