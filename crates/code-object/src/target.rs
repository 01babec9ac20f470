//! AMD's GPUs by name, and which code runs on which.

use std::{fmt, str::FromStr};

use crate::{Error, Result};

/// Processors that share an instruction set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Family {
    /// gfx900 to gfx906, gfx909 and gfx90c.
    Gcn5,
    /// gfx908.
    Cdna1,
    /// gfx90a.
    Cdna2,
    /// gfx940 to gfx942.
    Cdna3,
    /// gfx950.
    Cdna4,
    /// gfx101x.
    Rdna1,
    /// gfx103x.
    Rdna2,
    /// gfx11.
    Rdna3,
    /// gfx12.
    Rdna4,
}

impl Family {
    /// The major version: 9 to 12.
    pub fn generation(self) -> u32 {
        match self {
            Self::Gcn5 | Self::Cdna1 | Self::Cdna2 | Self::Cdna3 | Self::Cdna4 => 9,
            Self::Rdna1 | Self::Rdna2 => 10,
            Self::Rdna3 => 11,
            Self::Rdna4 => 12,
        }
    }

    /// Whether the hardware supplies a wave's scratch base, with no descriptor or offset register.
    pub fn has_architected_scratch(self) -> bool {
        matches!(self, Self::Cdna3 | Self::Cdna4 | Self::Rdna3 | Self::Rdna4)
    }

    /// Whether accumulator registers are the upper part of the vector register file.
    pub fn has_unified_accumulators(self) -> bool {
        matches!(self, Self::Cdna2 | Self::Cdna3 | Self::Cdna4)
    }

    /// Whether it has the `image_*` instructions.
    pub fn has_images(self) -> bool {
        !matches!(self, Self::Cdna3 | Self::Cdna4)
    }
}

macro_rules! processors {
    ($($variant:ident $name:literal $machine:literal $family:ident $($generic:ident)?;)*) => {
        /// A GPU, or a generic target that stands for several.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum Processor { $($variant),* }

        impl Processor {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The name that LLVM and HIP use.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name),* }
            }

            pub fn family(self) -> Family {
                match self { $(Self::$variant => Family::$family),* }
            }

            /// The generic target whose code this processor also runs.
            pub fn generic(self) -> Option<Self> {
                match self { $(Self::$variant => None$(.or(Some(Self::$generic)))?),* }
            }

            fn from_machine(machine: u8) -> Option<Self> {
                match machine { $($machine => Some(Self::$variant),)* _ => None }
            }
        }
    };
}

// The numbers are the low byte of ELF's `e_flags`.
processors! {
    Gfx900 "gfx900" 0x2c Gcn5 Gfx9Generic;
    Gfx902 "gfx902" 0x2d Gcn5 Gfx9Generic;
    Gfx904 "gfx904" 0x2e Gcn5 Gfx9Generic;
    Gfx906 "gfx906" 0x2f Gcn5 Gfx9Generic;
    Gfx908 "gfx908" 0x30 Cdna1;
    Gfx909 "gfx909" 0x31 Gcn5 Gfx9Generic;
    Gfx90a "gfx90a" 0x3f Cdna2;
    Gfx90c "gfx90c" 0x32 Gcn5 Gfx9Generic;
    Gfx942 "gfx942" 0x4c Cdna3 Gfx9_4Generic;
    Gfx940 "gfx940" 0x40 Cdna3;
    Gfx941 "gfx941" 0x4b Cdna3;
    Gfx950 "gfx950" 0x4f Cdna4 Gfx9_4Generic;
    Gfx1010 "gfx1010" 0x33 Rdna1 Gfx10_1Generic;
    Gfx1011 "gfx1011" 0x34 Rdna1 Gfx10_1Generic;
    Gfx1012 "gfx1012" 0x35 Rdna1 Gfx10_1Generic;
    Gfx1013 "gfx1013" 0x42 Rdna1 Gfx10_1Generic;
    Gfx1030 "gfx1030" 0x36 Rdna2 Gfx10_3Generic;
    Gfx1031 "gfx1031" 0x37 Rdna2 Gfx10_3Generic;
    Gfx1032 "gfx1032" 0x38 Rdna2 Gfx10_3Generic;
    Gfx1033 "gfx1033" 0x39 Rdna2 Gfx10_3Generic;
    Gfx1034 "gfx1034" 0x3e Rdna2 Gfx10_3Generic;
    Gfx1035 "gfx1035" 0x3d Rdna2 Gfx10_3Generic;
    Gfx1036 "gfx1036" 0x45 Rdna2 Gfx10_3Generic;
    Gfx1100 "gfx1100" 0x41 Rdna3 Gfx11Generic;
    Gfx1101 "gfx1101" 0x46 Rdna3 Gfx11Generic;
    Gfx1102 "gfx1102" 0x47 Rdna3 Gfx11Generic;
    Gfx1103 "gfx1103" 0x44 Rdna3 Gfx11Generic;
    Gfx1150 "gfx1150" 0x43 Rdna3 Gfx11Generic;
    Gfx1151 "gfx1151" 0x4a Rdna3 Gfx11Generic;
    Gfx1152 "gfx1152" 0x55 Rdna3 Gfx11Generic;
    Gfx1153 "gfx1153" 0x58 Rdna3 Gfx11Generic;
    Gfx1200 "gfx1200" 0x48 Rdna4 Gfx12Generic;
    Gfx1201 "gfx1201" 0x4e Rdna4 Gfx12Generic;
    Gfx9Generic "gfx9-generic" 0x51 Gcn5;
    Gfx9_4Generic "gfx9-4-generic" 0x5f Cdna3;
    Gfx10_1Generic "gfx10-1-generic" 0x52 Rdna1;
    Gfx10_3Generic "gfx10-3-generic" 0x53 Rdna2;
    Gfx11Generic "gfx11-generic" 0x54 Rdna3;
    Gfx12Generic "gfx12-generic" 0x59 Rdna4;
}

impl Processor {
    pub fn is_generic(self) -> bool {
        self.name().ends_with("-generic")
    }

    /// A real GPU that runs this processor's code: itself, or a generic target's first member.
    pub fn concrete(self) -> Self {
        Self::ALL.iter().copied().find(|member| member.generic() == Some(self)).unwrap_or(self)
    }

    /// The wave size that compilers choose unless told otherwise. A kernel's own is in its descriptor.
    pub fn default_wave_size(self) -> u32 {
        if self.family().generation() == 9 { 64 } else { 32 }
    }

    /// Major, minor and stepping: gfx90a is (9, 0, 10). A generic target has its first member's.
    pub fn version(self) -> (u32, u32, u32) {
        let name = self.concrete().name().as_bytes();
        let digit = |from_end: usize| char::from(name[name.len() - from_end]).to_digit(16).unwrap_or(0);
        (self.family().generation(), digit(2), digit(1))
    }

    /// Whether code for this processor can be built with `xnack` on or off.
    pub fn has_xnack(self) -> bool {
        self.family().generation() == 9 || self.family() == Family::Rdna1
    }

    /// Whether code for this processor can be built with `sramecc` on or off.
    pub fn has_sramecc(self) -> bool {
        self == Self::Gfx906 || (self.family().generation() == 9 && self.family() != Family::Gcn5)
    }
}

impl fmt::Display for Processor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Processor {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let named = |processor: &Self| processor.name().eq_ignore_ascii_case(text.trim());
        Self::ALL.iter().copied().find(named).ok_or_else(|| Error::UnknownTarget(text.into()))
    }
}

/// A processor and its modes, written `gfx90a:sramecc+:xnack-`. A mode of `None` agrees with either setting.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Target {
    pub processor: Processor,
    pub sramecc: Option<bool>,
    pub xnack: Option<bool>,
}

impl Target {
    pub(crate) fn from_elf_flags(flags: u32) -> Result<Self> {
        let processor = Processor::from_machine(flags as u8)
            .ok_or_else(|| Error::Unsupported(format!("the AMD GPU with ELF machine number {:#x}", flags as u8)))?;
        let mode = |shift: u32| [None, None, Some(false), Some(true)][(flags >> shift & 3) as usize];
        Ok(Self { processor, sramecc: mode(10), xnack: mode(8) })
    }

    /// How well code built for `self` suits `device`: higher is better, and `None` if it does not run there.
    pub fn fit(self, device: Self) -> Option<u32> {
        let mode = |code: Option<bool>, device: Option<bool>| match (code, device) {
            (Some(code), Some(device)) => (code == device).then_some(1),
            _ => Some(0),
        };
        let modes = mode(self.sramecc, device.sramecc)? + mode(self.xnack, device.xnack)?;
        if self.processor == device.processor {
            Some(modes + 3)
        } else {
            (Some(self.processor) == device.processor.generic()).then_some(modes)
        }
    }

    /// A real GPU that runs code built for `self`, with each of its modes set.
    pub fn complete(self, xnack: bool) -> Self {
        let processor = self.processor.concrete();
        Self {
            processor,
            sramecc: processor.has_sramecc().then(|| self.sramecc.unwrap_or(true)),
            xnack: processor.has_xnack().then(|| self.xnack.unwrap_or(xnack)),
        }
    }

    /// Whether code built for `self` runs on `device`.
    pub fn runs_on(self, device: Self) -> bool {
        self.fit(device).is_some()
    }
}

impl From<Processor> for Target {
    fn from(processor: Processor) -> Self {
        Self { processor, sramecc: None, xnack: None }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.processor)?;
        for (name, mode) in [("sramecc", self.sramecc), ("xnack", self.xnack)] {
            if let Some(on) = mode {
                write!(f, ":{name}{}", if on { '+' } else { '-' })?;
            }
        }
        Ok(())
    }
}

impl FromStr for Target {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let unknown = || Error::UnknownTarget(text.into());
        let mut parts = text.split(':');
        let processor: Processor = parts.next().unwrap_or_default().parse().map_err(|_| unknown())?;
        let mut target = Self::from(processor);
        for part in parts {
            match part.trim().to_ascii_lowercase().as_str() {
                "sramecc+" => target.sramecc = Some(true),
                "sramecc-" => target.sramecc = Some(false),
                "xnack+" => target.xnack = Some(true),
                "xnack-" => target.xnack = Some(false),
                _ => return Err(unknown()),
            }
        }
        Ok(target)
    }
}
