//! Registers and constants.

use super::{argument_of, number};

/// A 32-bit register. Scalar registers come first, then vector registers, then accumulators.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Register(pub u16);

impl Register {
    pub const S0: Self = Self(0);
    pub const VCC: Self = Self(106);
    pub const TTMP0: Self = Self(108);
    pub const M0: Self = Self(124);
    pub const EXEC: Self = Self(126);
    const FLAT_SCRATCH: Self = Self(128);
    const XNACK_MASK: Self = Self(130);
    pub const V0: Self = Self(256);
    pub const A0: Self = Self(512);
    pub const END: Self = Self(768);

    pub const fn plus(self, count: usize) -> Self {
        Self(self.0 + count as u16)
    }

    pub fn is_scalar(self) -> bool {
        self < Self::V0
    }
}

/// A source that reads the state of the wave or the device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Special {
    Scc,
    VccIsZero,
    ExecIsZero,
    SharedBase,
    SharedLimit,
    PrivateBase,
    PrivateLimit,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    /// The first register, and how many.
    Registers(Register, u8),
    /// `null` or `off`: reads as zero, and ignores writes.
    Null,
    /// An inline integer, which is sign-extended to any width.
    Integer(i32),
    /// An inline float, which takes the format of its operand.
    Float(f64),
    /// Bits from the instruction stream.
    Literal(u32),
    Special(Special),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Operand {
    pub place: Place,
    /// Whether the upper 16 bits are named.
    pub high: bool,
    pub negate: bool,
    pub absolute: bool,
    pub sign_extend: bool,
}

impl From<Place> for Operand {
    fn from(place: Place) -> Self {
        Self { place, high: false, negate: false, absolute: false, sign_extend: false }
    }
}

impl Operand {
    pub(super) fn parse(mut text: &str, word: u32) -> Option<Self> {
        let mut peel = |inner: fn(&str) -> Option<&str>| inner(text).map(|inner| text = inner).is_some();
        let negate = peel(|text| {
            let minus = text.strip_prefix('-').filter(|rest| !rest.starts_with(|first: char| first.is_ascii_digit()));
            minus.or_else(|| argument_of("neg", text))
        });
        let absolute = peel(|text| text.strip_prefix('|')?.strip_suffix('|'));
        let sign_extend = peel(|text| argument_of("sext", text));
        let high = !peel(|text| text.strip_suffix(".l")) && peel(|text| text.strip_suffix(".h"));
        peel(|text| argument_of("lit", text));
        Some(Self { place: Place::parse(text, word)?, high, negate, absolute, sign_extend })
    }

    pub fn has_modifiers(self) -> bool {
        self.negate || self.absolute || self.sign_extend
    }

    /// How many registers it names.
    pub fn count(self) -> usize {
        match self.place {
            Place::Registers(_, count) => count.into(),
            _ => 0,
        }
    }
}

impl Place {
    fn parse(text: &str, word: u32) -> Option<Self> {
        match text.as_bytes() {
            [b'v', b'0'..=b'9' | b'[', ..] => Self::registers(&text[1..], Register::V0, 256),
            [b's', b'0'..=b'9' | b'[', ..] => Self::registers(&text[1..], Register::S0, 106),
            [b'a', b'0'..=b'9' | b'[', ..] => Self::registers(&text[1..], Register::A0, 256),
            [b't', b't', b'm', b'p', ..] => Self::registers(&text[4..], Register::TTMP0, 16),
            [b'0', b'x', ..] | [b'-', b'0', b'x', ..] => number(text).map(Self::Literal),
            [b'-' | b'0'..=b'9', ..] if text.contains('.') => text.parse().ok().map(Self::Float),
            [b'-' | b'0'..=b'9', ..] => text.parse().ok().map(Self::Integer),
            _ if text.starts_with("hwreg(") => Some(Self::Literal(word & 0xffff)),
            _ if text.starts_with("sendmsg(") => Some(Self::Literal(word & 0xff)),
            _ => match argument_of("gpr_idx", text) {
                Some(list) => Self::indexed_operands(list),
                None => Self::named(text),
            },
        }
    }

    fn registers(text: &str, file: Register, size: usize) -> Option<Self> {
        let range = text.strip_prefix('[').and_then(|text| text.strip_suffix(']')?.split_once(':'));
        let (first, last): (usize, usize) = match range {
            Some((first, last)) => (first.parse().ok()?, last.parse().ok()?),
            None => text.parse().ok().map(|only| (only, only))?,
        };
        let more = last.checked_sub(first).filter(|&more| more < 32 && last < size)?;
        Some(Self::Registers(file.plus(first), more as u8 + 1))
    }

    fn indexed_operands(list: &str) -> Option<Self> {
        let bit = |name| Some(1 << ["SRC0", "SRC1", "SRC2", "DST"].iter().position(|&known| known == name)?);
        list.split_terminator(',').try_fold(0, |bits, name| Some(bits | bit(name)?)).map(Self::Literal)
    }

    fn named(text: &str) -> Option<Self> {
        let (stem, offset, count) = match text.rsplit_once('_') {
            Some((stem, "lo")) => (stem, 0, 1),
            Some((stem, "hi")) => (stem, 1, 1),
            _ => (text, 0, 2),
        };
        let pair = |first: Register| Self::Registers(first.plus(offset), count);
        Some(match stem {
            "vcc" => pair(Register::VCC),
            "exec" => pair(Register::EXEC),
            "flat_scratch" => pair(Register::FLAT_SCRATCH),
            "xnack_mask" => pair(Register::XNACK_MASK),
            "m0" => Self::Registers(Register::M0, 1),
            "null" | "off" => Self::Null,
            "src_scc" => Self::Special(Special::Scc),
            "src_vccz" => Self::Special(Special::VccIsZero),
            "src_execz" => Self::Special(Special::ExecIsZero),
            "src_shared_base" => Self::Special(Special::SharedBase),
            "src_shared_limit" => Self::Special(Special::SharedLimit),
            "src_private_base" => Self::Special(Special::PrivateBase),
            "src_private_limit" => Self::Special(Special::PrivateLimit),
            _ => return None,
        })
    }
}
