//! The words that follow an instruction's operands, such as `clamp` and `offset:16`.

use smallvec::SmallVec;

use super::{NamedFormat, number};

macro_rules! modifiers {
    ($($variant:ident $name:literal)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Modifier { $($variant),* }

        impl Modifier {
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name),* }
            }

            fn from_name(name: &str) -> Option<Self> {
                match name { $($name => Some(Self::$variant),)* _ => None }
            }
        }
    };
}

modifiers! {
    Clamp "clamp" Mul "mul" Div "div" OpSel "op_sel" OpSelHi "op_sel_hi" NegLo "neg_lo" NegHi "neg_hi"
    ByteSel "byte_sel" BitOp3 "bitop3"
    DstSel "dst_sel" DstUnused "dst_unused" Src0Sel "src0_sel" Src1Sel "src1_sel"
    QuadPerm "quad_perm" RowShl "row_shl" RowShr "row_shr" RowRor "row_ror" RowMirror "row_mirror"
    RowHalfMirror "row_half_mirror" RowBcast "row_bcast" RowShare "row_share" RowNewBcast "row_newbcast"
    RowXmask "row_xmask" WaveShl "wave_shl" WaveShr "wave_shr" WaveRol "wave_rol" WaveRor "wave_ror" Dpp8 "dpp8"
    RowMask "row_mask" BankMask "bank_mask" BoundCtrl "bound_ctrl" Fi "fi"
    Offset "offset" Offset0 "offset0" Offset1 "offset1" Offen "offen" Idxen "idxen" Lds "lds" Gds "gds"
    Glc "glc" Slc "slc" Dlc "dlc" Scc "scc" Sc0 "sc0" Sc1 "sc1" Nt "nt" Nv "nv" Th "th" Scope "scope"
    Format "format" Dmask "dmask" Dim "dim" Unorm "unorm" Da "da" D16 "d16"
    Vmcnt "vmcnt" Expcnt "expcnt" Lgkmcnt "lgkmcnt"
    Cbsz "cbsz" Abid "abid" Blgp "blgp" Neg "neg" IndexKey "index_key"
}

/// Up to eight numbers below 8, as in `op_sel:[0,1,0]`: three bits for each, and their count in the top byte.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct List(pub u32);

impl List {
    fn parse(text: &str) -> Option<Self> {
        text.split(',').try_fold(Self(0), |list, item| {
            let item = item.parse::<u32>().ok().filter(|&item| item < 8 && list.len() < 8)?;
            Some(Self(list.0 + (item << (3 * list.len())) + (1 << 24)))
        })
    }

    fn len(self) -> usize {
        (self.0 >> 24).min(8) as usize
    }

    /// Zero past the end.
    pub fn get(self, index: usize) -> u32 {
        if index < self.len() { self.0 >> (3 * index) & 7 } else { 0 }
    }

    pub fn is_set(self, index: usize) -> bool {
        self.get(index) != 0
    }

    pub fn last_is_set(self) -> bool {
        self.is_set(self.len().saturating_sub(1))
    }
}

/// Each modifier that is present, with its value: 1 for a bare word, and the hardware's number for a name.
#[derive(Clone, Debug, Default)]
pub struct Modifiers(SmallVec<[(Modifier, u32); 2]>);

impl Modifiers {
    pub(super) fn parse(&mut self, text: &str, word: u32) -> Option<()> {
        let (name, value) = match text.split_once(':').or_else(|| text.strip_suffix(')')?.split_once('(')) {
            Some((name, value)) => (name, Self::value(value, word)?),
            None => (text, 1),
        };
        let modifier = Modifier::from_name(name)?;
        self.get(modifier).is_none().then(|| self.0.push((modifier, value)))
    }

    fn value(text: &str, word: u32) -> Option<u32> {
        if let Some(items) = text.strip_prefix('[') {
            let items = items.strip_suffix(']')?;
            return if items.starts_with("BUF_") { NamedFormat::parse(items) } else { Some(List::parse(items)?.0) };
        }
        if let Some(geometry) = text.strip_prefix("SQ_RSRC_IMG_") {
            return (0..)
                .zip(["1D", "2D", "3D", "CUBE", "1D_ARRAY", "2D_ARRAY"])
                .find(|it| it.1 == geometry)
                .map(|it| it.0);
        }
        number(text).or(match text {
            "BYTE_0" | "UNUSED_PAD" | "SCOPE_CU" => Some(0),
            "BYTE_1" | "UNUSED_SEXT" | "SCOPE_SE" => Some(1),
            "BYTE_2" | "UNUSED_PRESERVE" | "SCOPE_DEV" => Some(2),
            "BYTE_3" | "SCOPE_SYS" => Some(3),
            "WORD_0" => Some(4),
            "WORD_1" => Some(5),
            "DWORD" => Some(6),
            _ if text.starts_with("swizzle(") => Some(word & 0xffff),
            // Of a temporal hint, all that matters is whether an atomic operation returns a value.
            _ if text.starts_with("TH_") => Some(text.ends_with("_RETURN").into()),
            _ => None,
        })
    }

    pub fn get(&self, modifier: Modifier) -> Option<u32> {
        self.0.iter().find(|entry| entry.0 == modifier).map(|entry| entry.1)
    }

    pub fn entries(&self) -> impl Iterator<Item = (Modifier, u32)> {
        self.0.iter().copied()
    }
}
